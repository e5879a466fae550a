"""Picks headers, licences and shared libraries out of a folder, on Linux and macOS."""

import sys
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tfsmith import cache
from tfsmith.binaries import elf, formats, loader
from tfsmith.host import platforms
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.sdk import integrity
from tfsmith.sdk.kit import MARKER_FUNCTIONS, Api, Kit, Library

HEADERS: dict[Api, tuple[str, ...]] = {
    "c": ("tensorflow/c/c_api.h",),
    "cc": ("tensorflow/cc/saved_model/loader.h",),
    "lite": ("tensorflow/lite/c/c_api.h", "tensorflow/lite/experimental/c/c_api.h"),
}


def header(api: Api, includes: Iterable[Path]) -> str | None:
    """Return an API's main header as `#include` names it, if these entries of include/ have it."""
    roots = [entry.parent for entry in includes if entry.name == "tensorflow"]
    for name in HEADERS[api]:
        if any((root / name).is_file() for root in roots):
            return name
    return None


def includes(folder: Path) -> tuple[Path, ...]:
    """Return the entries of an include folder."""
    entries = sorted(folder.glob("[!.]*"))
    # Upstream's install_headers rule puts protobuf's headers where no #include finds them.
    if not (folder / "google").exists():
        entries.append(folder / "src/google")
    return tuple(entry for entry in entries if entry.exists())


def licences(*folders: Path) -> tuple[tuple[str, Path], ...]:
    """Return the licence and notice files in some folders. Of two with one name, the first wins."""
    found: dict[str, Path] = {}
    for folder in folders:
        for pattern in ("LICENSE*", "THIRD_PARTY*", "NOTICE*"):
            for file in filter(Path.is_file, sorted(folder.glob(pattern))):
                found.setdefault(file.name, file)
    return tuple(found.items())


def find(folder: Path, link: str) -> Library | None:
    """Return the library `link` of a folder, under whichever of its names is there."""
    patterns = (
        f"lib{link}.so.[0-9]",
        f"lib{link}.[0-9].dylib",
        f"lib{link}.so*",
        f"lib{link}.*dylib",
    )
    for pattern in patterns:
        for file in sorted(folder.glob(pattern)):
            if file.is_file():
                return library(file, link)
    return None


def library(file: Path, link: str) -> Library:
    """Return a library under the name that programs will ask for. Raises if it is damaged."""
    integrity.check(file)
    if not _is_elf(file):
        return Library(file.name, file, link)
    soname = elf.read(file).soname
    return Library(Path(soname or file.name).name, file, link, has_soname=bool(soname))


def provides(found: Library, api: Api) -> bool:
    """Return whether a library exports an API. A Mach-O file is trusted to match its name."""
    return not _is_elf(found.file) or elf.read(found.file).defines(MARKER_FUNCTIONS[api])


def with_dependencies(kit: Kit, root: Path) -> Kit:
    """Return the kit with the dependencies of its libraries, from under `root` or the cache.

    Raises TfsmithError if it offers no API, or lacks an API's headers.
    """
    if not kit.targets:
        reason = "no library there exports TensorFlow's or TensorFlow Lite's API"
        raise TfsmithError.of("sdk-incomplete", origin=kit.home, reason=reason)
    usable = tuple(target for target in kit.targets if header(target.api, kit.includes))
    if not usable:
        reason = f"it has no include/{HEADERS[kit.targets[0].api][0]}"
        raise TfsmithError.of("sdk-incomplete", origin=kit.home, reason=reason)
    kit = msgspec.structs.replace(kit, targets=usable)
    if kit.system != "linux":
        return kit
    dependencies, warnings = _closure(kit.libraries, (root.resolve(), cache.root()))
    return msgspec.structs.replace(kit, dependencies=dependencies, warnings=kit.warnings + warnings)


def _closure(
    own: tuple[Library, ...], roots: tuple[Path, ...]
) -> tuple[tuple[Library, ...], tuple[Diagnosis, ...]]:
    """Return what libraries need from under `roots`, and a warning for each need not found."""
    binaries = [elf.read(one.file) for one in own]
    process = loader.Process(None, binaries[0].machine)
    warnings = []
    runs_here = sys.platform == "linux" and process.machine == platforms.current().machine
    # The framework library goes first, so that the others find it by its name.
    for binary in reversed(binaries):
        _, missing = process.open(binary)
        if runs_here:
            warnings += [_missing(asker, name) for asker, name in missing]
    return _loaded_from(roots, process, own), tuple(dict.fromkeys(warnings))


def _missing(asker: elf.Elf, name: str) -> Diagnosis:
    return diagnose("shared-library-missing", library=asker.path.name, missing=name)


def _loaded_from(
    roots: tuple[Path, ...], process: loader.Process, own: tuple[Library, ...]
) -> tuple[Library, ...]:
    own_names = {one.name for one in own}
    found = []
    for name, binary in sorted(process.loaded.items()):
        if name in own_names or "/" in name:
            continue
        if any(binary.path.resolve().is_relative_to(root) for root in roots):
            found.append(Library(name, binary.path))
    return tuple(found)


def _is_elf(file: Path) -> bool:
    # Anything but Mach-O counts, so that the ELF reader reports a damaged file.
    return formats.system_of(file) != "macos"
