"""Kits from the output of `tfsmith build --target clib|cclib|lite`."""

from pathlib import Path

import msgspec

from tfsmith import formats
from tfsmith.binaries import elf
from tfsmith.installs import package
from tfsmith.installs.libraries import MANIFEST, MANIFEST_VERSION
from tfsmith.problems import TfsmithError
from tfsmith.releases import System, version_key
from tfsmith.releases.compilers import cxx_standard
from tfsmith.sdk import contents, dlls
from tfsmith.sdk.kit import FRAMEWORK, LINK_NAMES, Api, Kit, Library, Target

TARGETS = ("clib", "cclib", "lite")


class _Manifest(msgspec.Struct):
    release: str
    target: str
    system: System


def from_build(folder: Path) -> Kit:
    """Return the kit in a build's output folder. Raises TfsmithError for any other folder."""
    folder = folder.absolute()
    manifest = _manifest(folder)
    lib = folder / "lib"
    kit = Kit(
        release=manifest.release,
        system=manifest.system,
        origin=f"a {manifest.target} build of {manifest.release}",
        home=folder,
        includes=contents.includes(folder / "include"),
        licences=contents.licences(folder),
    )
    if manifest.system == "windows":
        standard = None
        if manifest.target == "cclib":
            standard = cxx_standard(manifest.release)
        return dlls.with_dlls(kit, [lib], standard)
    framework = contents.find(lib, FRAMEWORK)
    cc = contents.find(lib, LINK_NAMES["cc"])
    targets = _c_targets(lib, cc)
    if cc:
        targets.append(_cxx_target(cc, framework, manifest))
    kit = msgspec.structs.replace(kit, targets=tuple(targets), framework=framework)
    return contents.with_dependencies(kit, folder)


def _c_targets(lib: Path, cc: Library | None) -> list[Target]:
    """Return the C APIs of TensorFlow and of Lite, of which a folder can have either."""
    candidates: dict[Api, Library | None] = {
        "c": contents.find(lib, LINK_NAMES["c"]) or cc,
        "lite": contents.find(lib, LINK_NAMES["lite"]),
    }
    targets = []
    for api, library in candidates.items():
        if library and contents.provides(library, api):
            targets.append(Target(api, library))
    return targets


def _cxx_target(cc: Library, framework: Library | None, manifest: _Manifest) -> Target:
    defines = [f"EIGEN_MAX_ALIGN_BYTES={package.EIGEN_ALIGNMENT}"]
    if manifest.system == "linux":
        defines.append(f"_GLIBCXX_USE_CXX11_ABI={_has_new_strings(framework or cc):d}")
    return Target("cc", cc, tuple(defines), cxx_standard(manifest.release))


def _manifest(folder: Path) -> _Manifest:
    def refuse(reason: str, fix: str | None = None) -> TfsmithError:
        return TfsmithError.of("not-a-library-build", (), fix, folder=folder, reason=reason)

    def unreadable(reason: str, fix: str | None) -> TfsmithError:
        return refuse(f"its {MANIFEST} cannot be read: {reason}", fix)

    if not (folder / MANIFEST).is_file():
        raise refuse(f"it has no {MANIFEST}")
    manifest = formats.read(folder / MANIFEST, _Manifest, MANIFEST_VERSION, unreadable)
    if manifest.target == "wheel":
        raise refuse("it holds a wheel", "give that wheel to --from-wheel")
    if manifest.target not in TARGETS or not version_key(manifest.release):
        raise refuse(f"it was built with --target {manifest.target} from {manifest.release}")
    return manifest


def _has_new_strings(library: Library) -> bool:
    return any("__cxx11" in name for name in elf.read(library.file).starting("_ZN10tensorflow"))
