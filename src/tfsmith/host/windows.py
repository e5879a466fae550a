"""Finds Visual Studio and MSYS2, which a build on Windows needs."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tfsmith import process
from tfsmith.versions import version_key

_YEARS = {14: "2015", 15: "2017", 16: "2019", 17: "2022", 18: "2026"}


class VisualStudio(msgspec.Struct, frozen=True):
    """An installation with the C++ tools. `vc` and `tools_version` are what Bazel asks for."""

    year: str
    version: str
    vc: Path
    tools_version: str | None


class _Instance(msgspec.Struct, rename="camel"):
    installation_path: str
    installation_version: str


def visual_studios() -> tuple[VisualStudio, ...]:
    """Return the installations that vswhere lists and that have the C++ tools, newest first."""
    vswhere = _vswhere()
    if not vswhere:
        return ()
    found: set[VisualStudio] = set()
    # `-products *` adds the Build Tools. `-legacy`, for 2015, cannot be combined with it.
    for selection in (["-products", "*"], ["-legacy"]):
        listing = process.probe([vswhere, *selection, "-format", "json", "-utf8"])
        found.update(_studios(listing or "[]"))
    return tuple(sorted(found, key=lambda studio: version_key(studio.version), reverse=True))


def msys2() -> Path | None:
    """Return MSYS2's root folder. Git's bash does not count, as it has no pacman."""
    shells = filter(None, (os.environ.get("BAZEL_SH"), shutil.which("pacman.exe")))
    roots = [Path(shell).parent.parent.parent for shell in shells]
    if sys.platform == "win32":
        drive = os.environ.get("SYSTEMDRIVE", "C:")
        roots += [Path(f"{drive}/msys64"), Path(f"{drive}/tools/msys64")]
    return next(filter(_is_msys2, roots), None)


def _is_msys2(root: Path) -> bool:
    return (root / "usr/bin/bash.exe").is_file() and (root / "usr/bin/pacman.exe").is_file()


def _vswhere() -> str | None:
    programs = os.environ.get("PROGRAMFILES(X86)", "C:/Program Files (x86)")
    bundled = Path(programs, "Microsoft Visual Studio/Installer/vswhere.exe")
    if bundled.is_file():
        return str(bundled)
    return shutil.which("vswhere")


def _studios(listing: str) -> Iterator[VisualStudio]:
    try:
        instances = msgspec.json.decode(listing, type=list[_Instance])
    except msgspec.MsgspecError:
        return
    for instance in instances:
        version = instance.installation_version
        numbers = version_key(version)
        if not numbers or numbers[0] not in _YEARS:
            continue
        vc = Path(instance.installation_path, "VC")
        toolsets = [path.name for path in vc.glob("Tools/MSVC/*")]
        newest_tools = max(toolsets, key=version_key, default=None)
        has_cxx = newest_tools or (vc / "vcvarsall.bat").is_file()
        if has_cxx:
            yield VisualStudio(_YEARS[numbers[0]], version, vc, newest_tools)
