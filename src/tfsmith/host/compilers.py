"""Finds C and C++ compilers."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tfsmith import process, progress
from tfsmith.host.windows import visual_studios
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.systems import CompilerFamily
from tfsmith.versions import version_key

PROBE_SECONDS = 10
_PAIRS = (("clang", "clang++"), ("gcc", "g++"), ("cc", "c++"))
_LAUNCHERS = ("ccache", "sccache", "distcc")
_VERSIONED = re.compile(r"(?:g|clang)\+\+-?(\d+(?:\.\d+)*)")
# The first _MSC_VER of each Visual Studio.
_MSC_YEARS = {1950: "2026", 1930: "2022", 1920: "2019", 1910: "2017", 1900: "2015", 1800: "2013"}


class Compiler(msgspec.Struct, frozen=True):
    """A C compiler with its C++ one. MSVC's version is Visual Studio's year."""

    family: CompilerFamily
    version: str
    cc: Path
    cxx: Path

    def __str__(self) -> str:
        return f"{self.family} {self.version}"


def describe(path: Path | str) -> Compiler | None:
    """Return the compiler whose C or C++ driver is `path`; None if it cannot compile C++."""
    found = shutil.which(path)
    if not found:
        return None
    # Not resolved: a driver picks its language, and ccache its compiler, by the link's name.
    driver = Path(os.path.abspath(found))
    if driver.stem.lower() == "cl":
        return _describe_msvc(driver)
    if driver.name.lower().startswith("clang-cl"):
        return _describe_clang_cl(driver)
    return _describe_gnu(driver)


def candidates() -> Iterator[Compiler]:
    """Yield each working compiler once: that of CC and CXX, the default, then newest first.

    Each is probed only when it is asked for.
    """
    seen = set()
    if chosen := _from_environment():
        seen.add(os.path.realpath(chosen.cxx))
        yield chosen
    for name in _drivers():
        found = shutil.which(name)
        if not found:
            continue
        identity = _identity(found)
        if identity in seen:
            continue
        seen.add(identity)
        if compiler := describe(found):
            yield compiler


def install_command() -> str:
    """Return the command that gives this machine a C++ compiler."""
    from tfsmith.host import platforms

    platform = platforms.current()
    if platform.system == "windows":
        workload = "--passive --add Microsoft.VisualStudio.Workload.VCTools --includeRecommended"
        return f'winget install Microsoft.VisualStudio.2022.BuildTools --override "{workload}"'
    if platform.system == "macos":
        return "xcode-select --install"
    package = "g++" if platform.installer == "apt" else "gcc-c++"
    return platforms.install_command(platform, [package])


def _identity(driver: str) -> str:
    """Return a driver's real file. Links to a launcher are each a different compiler."""
    real = Path(driver).resolve()
    if real.stem in _LAUNCHERS:
        return driver
    return str(real)


def _from_environment() -> Compiler | None:
    cc = _program("CC")
    cxx = _program("CXX")
    named = cxx or cc
    if not named:
        return None
    compiler = describe(named)
    if not compiler:
        variable = "CXX" if cxx else "CC"
        evidence = [f"{variable} names it, but it does not compile C++"]
        progress.warn(diagnose("compiler-missing", evidence, compiler=named))
        return None
    if not (cc and cxx):
        return compiler
    if found := shutil.which(cc):
        return msgspec.structs.replace(compiler, cc=Path(os.path.abspath(found)))
    return compiler


def _program(variable: str) -> str | None:
    """Return the compiler in a variable, whose value can be as long as `ccache gcc -m64`."""
    value = os.environ.get(variable, "").strip()
    if not value:
        return None
    if shutil.which(value):
        return value
    try:
        words = shlex.split(value)
    except ValueError:
        return value
    return next((word for word in words if Path(word).stem not in _LAUNCHERS), value)


def _pair(driver: Path) -> tuple[Path, Path]:
    """Return the C and C++ drivers. One with no sibling stands for both."""
    for c_name, cxx_name in _PAIRS:
        if cc := _sibling(driver, cxx_name, c_name):
            return cc, driver
        if cxx := _sibling(driver, c_name, cxx_name):
            return driver, cxx
    return driver, driver


def _sibling(driver: Path, own_name: str, other_name: str) -> Path | None:
    """Return the driver beside this one that has the same prefix and suffix: gcc-9 for g++-9."""
    match = re.fullmatch(rf"(.*-)?{re.escape(own_name)}([^a-z+].*)?", driver.name)
    if not match:
        return None
    prefix, suffix = match.groups("")
    sibling = driver.with_name(f"{prefix}{other_name}{suffix}")
    if not sibling.exists():
        return None
    return sibling


def _drivers() -> Iterator[str]:
    if sys.platform == "win32":
        yield from _windows_drivers()
    else:
        yield from _default_drivers()
        yield from _versioned_drivers()


def _windows_drivers() -> Iterator[str]:
    yield "cl"
    for studio in visual_studios():
        if studio.tools_version:
            yield str(studio.vc / f"Tools/MSVC/{studio.tools_version}/bin/Hostx64/x64/cl.exe")
        else:
            yield str(studio.vc / "bin/amd64/cl.exe")
    yield "clang-cl"
    programs = os.environ.get("PROGRAMFILES", "C:/Program Files")
    yield str(Path(programs, "LLVM/bin/clang-cl.exe"))


def _default_drivers() -> Iterator[str]:
    names = ("g++", "clang++")
    if sys.platform == "linux":
        # c++ is most often a link. Its target's own name comes first, as nvcc and Bazel go by that.
        default = os.path.realpath(shutil.which("c++") or "")
        for name in names:
            if os.path.realpath(shutil.which(name) or name) == default:
                yield name
    yield "c++"
    yield from names


def _versioned_drivers() -> list[str]:
    """Return drivers such as g++-12, and those of Red Hat's toolsets, newest first."""
    versions = {}
    for folder in os.get_exec_path():
        for path in Path(folder).glob("*++*"):
            if match := _VERSIONED.fullmatch(path.name):
                versions[str(path)] = version_key(match[1])
    for path in Path("/opt/rh").glob("*toolset-*/root/usr/bin/g++"):
        toolset = path.parts[3]
        versions[str(path)] = version_key(toolset)
    return sorted(versions, key=lambda driver: versions[driver], reverse=True)


def _describe_gnu(driver: Path) -> Compiler | None:
    """Describe a gcc or a clang by the macros that it defines."""
    cc, cxx = _pair(driver)
    argv: process.Argv = [cxx, "-x", "c++", "-dM", "-E", os.devnull]
    output = process.probe(argv, timeout=PROBE_SECONDS) or ""
    macros = dict(re.findall(r"^#define (\w+) (\d+)\s*$", output, re.M))
    family: CompilerFamily
    if "__clang__" in macros:
        family = "xcode" if "__apple_build_version__" in macros else "clang"
        parts = ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
    elif "__GNUC__" in macros:
        family = "gcc"
        parts = ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
    else:
        return None
    version = ".".join(macros.get(part, "0") for part in parts)
    return Compiler(family, version, cc, cxx)


def _describe_clang_cl(driver: Path) -> Compiler | None:
    output = process.probe([driver, "--version"], timeout=PROBE_SECONDS) or ""
    match = re.search(r"clang version (\d+(?:\.\d+)*)", output)
    if not match:
        return None
    return Compiler("clang-cl", match[1], driver, driver)


def _describe_msvc(driver: Path) -> Compiler | None:
    try:
        banner = process.run([driver], timeout=PROBE_SECONDS).output
    except TfsmithError:
        return None
    # The banner is translated, so only its number can be relied on.
    match = re.search(r"(\d\d)\.(\d\d)\.\d{5}", banner)
    if not match:
        return None
    msc_ver = int(match[1] + match[2])
    for first, year in _MSC_YEARS.items():
        if msc_ver >= first:
            return Compiler("msvc", year, driver, driver)
    return None
