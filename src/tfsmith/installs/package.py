"""Reads one TensorFlow package folder, of any system."""

import mmap
import re
from pathlib import Path

from tfsmith.binaries import formats
from tfsmith.installs import metadata
from tfsmith.installs.installation import Installation
from tfsmith.problems import TfsmithError
from tfsmith.releases.compilers import cxx_standard
from tfsmith.systems import System
from tfsmith.versions import version_key

NAMES = ("tensorflow_core", "tensorflow")
"""From 1.15 to 2.1 the files are in the first, and the second only forwards to it."""

EIGEN_ALIGNMENT = 64  # fixed by TensorFlow's BUILD file for Eigen, on every processor
_PYWRAPS = (
    "_pywrap_tensorflow_common.dll",
    "lib_pywrap_tensorflow_common.so",
    "lib_pywrap_tensorflow_common.dylib",
    "_pywrap_tensorflow_internal.pyd",
    "_pywrap_tensorflow_internal.so",
)
_TAKES_A_STRING = b"_ZN10tensorflow12OpDefBuilder4AttrE"


def is_built(folder: Path) -> bool:
    """Return whether a folder is a compiled TensorFlow, not a checkout or an empty leftover."""
    return bool(_pywrap(folder) or library_in("framework", folder))


def read(folder: Path, python: Path | None = None) -> Installation:
    """Return the installation in a `tensorflow` folder, or in the unpacked wheel that holds one.

    Raises TfsmithError if the folder is not a whole TensorFlow package.
    """
    package = _package_in(folder.absolute())
    name, distribution_version = _identity(package)
    version, _, local_version = distribution_version.partition("+")
    release = version_key(version)[:2]
    homes = [package]
    includes = [package / "include"]
    prefix = _conda_prefix(package)
    if prefix:
        homes.append(prefix / "lib")
        includes.append(prefix / "include")
    framework = library_in("framework", *homes)
    pywrap = _pywrap(package)
    binary = framework or pywrap
    assert binary
    system = _system(binary)
    abi = system == "linux" and _has_new_abi(binary, release)
    standard = cxx_standard(version)
    build = _text(package / "python/platform/build_info.py")
    return Installation(
        version=version,
        local_version=local_version or None,
        distribution=name,
        package=package,
        site_packages=package.parent,
        system=system,
        includes=tuple(includes),
        compile_flags=_compile_flags(package, abi, standard),
        link_flags=_link_flags(package, framework, system, release),
        cxx11_abi=abi,
        cxx_standard=standard,
        framework=framework,
        cc=library_in("cc", *homes),
        pywrap=pywrap,
        cuda=_setting(build, "is_cuda_build") == "True",
        cuda_version=_setting(build, "cuda_version(?:_number)?"),
        cudnn_version=_setting(build, "cudnn_version(?:_number)?"),
        cuda_capabilities=tuple(re.findall(r"\b(?:sm|compute)_\d+[a-z]?\b", build)),
        conda_prefix=prefix,
        python=python,
    )


def header_version(folder: Path) -> str:
    """Return the release that the headers in a folder's `include` state, or an empty text."""
    public = folder / "include/tensorflow/core/public"
    text = _text(public / "version.h") + _text(public / "release_version.h")
    return ".".join(re.findall(r"#define TF_(?:MAJOR|MINOR|PATCH)_VERSION (\d+)", text)[:3])


def _package_in(folder: Path) -> Path:
    candidates = [folder]
    if folder.name == "tensorflow":
        candidates.append(folder.parent / "tensorflow_core")
    for parent in (folder, *folder.glob("*.data/purelib")):
        candidates += [parent / name for name in NAMES]
    for candidate in candidates:
        if is_built(candidate):
            return candidate
    raise TfsmithError.of("tensorflow-damaged", folder=folder, reason="it has no libraries")


def _conda_prefix(package: Path) -> Path | None:
    """Return the conda environment that holds part of a package's libraries and headers.

    Only conda's own build keeps them there. A wheel has them all, wherever it is installed.
    """
    prefix = next((up for up in package.parents[:4] if (up / "conda-meta").is_dir()), None)
    if not prefix:
        return None
    framework = library_in("framework", package, prefix / "lib")
    has_own_framework = framework and framework.resolve().parent == package.resolve()
    if has_own_framework and _has_abseil(package):
        return None
    return prefix


def _identity(package: Path) -> tuple[str, str]:
    """Return the distribution's name and version."""
    stated = header_version(package)
    site_packages = package.parent
    if site_packages.name == "purelib":  # in an unpacked wheel
        site_packages = package.parents[2]
    found = metadata.in_folder(site_packages)
    # Of two that overwrote each other, the headers tell whose files are there.
    for distribution in found:
        if not stated or version_key(distribution.version)[:3] == version_key(stated):
            return distribution.name, distribution.version
    if not stated:
        raise TfsmithError.of("tensorflow-damaged", folder=package, reason="it states no version")
    if found:
        return found[0].name, stated
    return "tensorflow", stated


def _pywrap(package: Path) -> Path | None:
    return next(filter(Path.is_file, (package / "python" / name for name in _PYWRAPS)), None)


def library_in(part: str, *folders: Path) -> Path | None:
    """Return libtensorflow_framework or libtensorflow_cc, by the last part of its name."""
    shapes = ("lib{}.so.2", "lib{}.so.1", "lib{}.2.dylib", "lib{}.1.dylib", "lib{}.so", "{}.2.dll")
    files = (folder / shape.format(f"tensorflow_{part}") for folder in folders for shape in shapes)
    return next(filter(Path.is_file, files), None)


def _has_abseil(package: Path) -> bool:
    return (package / "include/absl/base/config.h").is_file()


def _system(binary: Path) -> System:
    if binary.stat().st_size < 4:
        reason = f"{binary.name} is empty"
        raise TfsmithError.of("tensorflow-damaged", folder=binary.parent, reason=reason)
    return formats.system_of(binary) or "macos"


def _has_new_abi(binary: Path, release: tuple[int, ...]) -> bool:
    """Return whether a binary has the new `std::string`, from the name of a function with one."""
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(_TAKES_A_STRING)
        if start < 0:
            return release >= (2, 9)
        return b"__cxx11" in data[start : data.find(b"\0", start)]


def _compile_flags(package: Path, abi: bool, standard: int) -> tuple[str, ...]:
    # Its own sysconfig.py shows which flags this release gives.
    sysconfig = _text(package / "python/platform/sysconfig.py")
    flags = [f"-I{package / 'include'}", f"-D_GLIBCXX_USE_CXX11_ABI={abi:d}"]
    if "CXX_VERSION" in sysconfig:
        flags.append(f"--std=c++{standard}")
    if "get_eigen_max_align_bytes" in sysconfig:
        flags.append(f"-DEIGEN_MAX_ALIGN_BYTES={EIGEN_ALIGNMENT}")
    return tuple(flags)


def _link_flags(
    package: Path, framework: Path | None, system: System, release: tuple[int, ...]
) -> tuple[str, ...]:
    if not framework or system == "windows":
        return ()
    if release < (1, 14):
        return f"-L{package}", "-ltensorflow_framework"
    if system == "macos":
        return f"-L{package}", f"-ltensorflow_framework.{release[0]}"
    return f"-L{package}", f"-l:libtensorflow_framework.so.{release[0]}"


def _setting(build_info: str, name: str) -> str | None:
    """Return a value of build_info.py, which is assignments, a dict or a list of pairs."""
    match = re.search(rf"""\b{name}['"]?\s*[=:,]\s*['"]?([\w.]+)""", build_info)
    return match[1] if match else None


def _text(file: Path) -> str:
    if not file.is_file():
        return ""
    return file.read_text(encoding="utf-8", errors="replace")
