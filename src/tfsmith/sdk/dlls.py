"""Kits for Windows.

The DLL is chosen by what it exports, because names mislead: a wheel's tensorflow_cc.2.dll exports
none of the C API.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tfsmith.binaries import pe
from tfsmith.binaries.pe import Export, Pe
from tfsmith.installs import Installation
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.releases import version_key
from tfsmith.sdk import contents, import_library
from tfsmith.sdk.kit import LINK_NAMES, MARKER_FUNCTIONS, Api, Kit, Library, Target
from tfsmith.toolchain import tensorflows

_PREFIXES = ("TF_", "TFE_", "TfLite")
_PYTHON = re.compile(r"python\d+t?(_d)?\.dll", re.IGNORECASE)


def from_dll(path: Path, python: str | None = None, tf: str | None = None) -> Kit:
    """Return the kit of one DLL, with the headers in an include/ beside it or its folder.

    Without those, they come from the wheel of `python` or `tf`, or else of the release that the
    DLL states. Raises TfsmithError.
    """
    path = path.absolute()
    dll = pe.read(path)
    exports = list(dll.exports(*_PREFIXES))
    api = _api(exports)
    if not api:
        reason = f"it exports neither {' nor '.join(MARKER_FUNCTIONS.values())}"
        raise TfsmithError.of("sdk-incomplete", origin=path, reason=reason)
    stated = _stated_release(dll, exports)
    homes = [path.parent, path.parent.parent]
    includes = _includes_in(homes, api)
    release = stated or "unknown"
    if python or tf or not includes:
        wheel = _wheel_for_headers(path, stated, python, tf)
        includes = contents.includes(wheel.includes[0])
        if not contents.header(api, includes):
            raise TfsmithError.of("sdk-no-headers", library=path.name)
        release = stated or wheel.version
        homes += [wheel.package, wheel.includes[0]]
    kit = Kit(
        release=release,
        system="windows",
        origin=path.name,
        home=path,
        includes=includes,
        licences=contents.licences(*homes),
    )
    return _completed(kit, [dll], [path.parent], None)


def with_dlls(kit: Kit, folders: Sequence[Path], cxx_standard: int | None = None) -> Kit:
    """Return a kit with the DLLs in `folders`. With `cxx_standard`, it offers the C++ API too."""
    dlls = [pe.read(file) for file in _files(folders).values()]
    return _completed(kit, dlls, folders, cxx_standard)


def _stated_release(dll: Pe, exports: list[Export]) -> str | None:
    for export in exports:
        if export.name in ("TF_Version", "TfLiteVersion"):
            text = dll.returned_text(export)
            if text and re.match(r"\d+\.\d", text):
                return text
    return None


def _includes_in(homes: Sequence[Path], api: Api) -> tuple[Path, ...]:
    for home in homes:
        includes = contents.includes(home / "include")
        if contents.header(api, includes):
            return includes
    return ()


def _wheel_for_headers(
    dll: Path, stated: str | None, python: str | None, tf: str | None
) -> Installation:
    if not (python or tf):
        if not stated:
            raise TfsmithError.of("sdk-no-headers", library=dll.name)
        tf = stated
    wheel = tensorflows.installation(python, tf)
    if stated and version_key(stated)[:2] != wheel.release:
        raise TfsmithError.of(
            "sdk-headers-mismatch", library=dll.name, stated=stated, release=wheel.version
        )
    return wheel


def _completed(kit: Kit, dlls: list[Pe], folders: Sequence[Path], cxx_standard: int | None) -> Kit:
    """Return a kit with the APIs that some DLLs offer, and with what those need from `folders`."""
    targets, chosen = _targets(dlls, cxx_standard)
    needed = _dependencies(chosen, folders)
    warnings = _python_warnings([*chosen, *needed], kit.release)
    kit = msgspec.structs.replace(kit, targets=targets, warnings=warnings)
    kit = contents.with_dependencies(kit, kit.home)
    dependencies = tuple(Library(dll.path.name, dll.path) for dll in needed)
    return msgspec.structs.replace(kit, dependencies=dependencies)


def _targets(dlls: list[Pe], cxx_standard: int | None) -> tuple[tuple[Target, ...], list[Pe]]:
    """Return a target for each API, and the DLLs that were chosen for them."""
    targets: dict[Api, Target] = {}
    chosen = []
    # Prefer a DLL that stands alone to one that needs Python.
    for dll in sorted(dlls, key=lambda one: bool(_pythons(one))):
        exports = list(dll.exports(*_PREFIXES))
        api = _api(exports)
        if api and api not in targets:
            targets[api] = Target(api, _library(dll, api, exports))
            chosen.append(dll)
        if cxx_standard and dll.path.stem.lower().startswith(LINK_NAMES["cc"]):
            library = _library(dll, "cc", list(dll.exports()))
            targets["cc"] = Target("cc", library, ("NOMINMAX",), cxx_standard)
            chosen.append(dll)
    return tuple(targets.values()), chosen


def _dependencies(dlls: list[Pe], folders: Sequence[Path]) -> list[Pe]:
    """Return the other DLLs in `folders` that these need, at any depth."""
    nearby = _files(folders)
    every = list(dlls)
    for dll in every:  # The list grows while it is read.
        needed = {nearby[name.lower()] for name in dll.needed if name.lower() in nearby}
        every += map(pe.read, sorted(needed - {one.path for one in every}))
    return every[len(dlls) :]


def _files(folders: Sequence[Path]) -> dict[str, Path]:
    found = {}
    for folder in folders:
        for file in sorted(folder.glob("*")):
            if file.suffix.lower() in (".dll", ".pyd") and file.is_file():
                found[file.name.lower()] = file
    return found


def _api(exports: list[Export]) -> Api | None:
    own = {export.name for export in exports if not export.forwarded}
    for api, marker in MARKER_FUNCTIONS.items():
        if marker in own:
            return api
    return None


def _library(dll: Pe, api: Api, exports: list[Export]) -> Library:
    # Only the API's own names: the DLL also exports zlib, SQLite and much else that a program
    # may link a copy of.
    archive = import_library.build(dll.path.name, dll.machine_code, exports)
    return Library(dll.path.name, dll.path, LINK_NAMES[api], import_library=archive)


def _pythons(dll: Pe) -> list[str]:
    return sorted(filter(_PYTHON.fullmatch, dll.needed))


def _python_warnings(dlls: list[Pe], release: str) -> tuple[Diagnosis, ...]:
    for dll in dlls:
        if names := _pythons(dll):
            facts = {"library": dll.path.name, "python": " and ".join(names), "release": release}
            return (diagnose("sdk-needs-python", (), None, **facts),)
    return ()
