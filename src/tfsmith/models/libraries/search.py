"""Finds the files that may be op libraries, without loading any."""

import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from tfsmith import cache, disk, installs
from tfsmith.installs import Installation
from tfsmith.ops.package import manifest
from tfsmith.problems import Diagnosis, TfsmithError

_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd)$", re.IGNORECASE)
# What a library must import, or look up, to register an op or a kernel: in C++, then in C.
_MARKS = (b"OpDefBuilder", b"OpKernelRegistrar", b"TF_RegisterOpDef", b"TF_RegisterKernelBuilder")
_HEAD = 32 << 20  # the names of imports come first in a file, and some libraries are gigabytes
_OWN = ("tensorflow", "tensorflow_core")
_KIND = "op-search"


class Installed(msgspec.Struct, frozen=True):
    """An environment's op libraries. `unusable` says why an op wheel gave none."""

    libraries: list[Path] = []
    unusable: dict[Path, tuple[Diagnosis, ...]] = {}


def shared_libraries(folder: Path) -> list[Path]:
    """Return the shared libraries under a folder, outside hidden ones."""
    files = (Path(parent, name) for parent, _, names in _walk(folder) for name in sorted(names))
    return [file for file in files if _LIBRARY.search(file.name)]


def is_portable(library: Path) -> bool:
    """Return whether a library was built from a portable op."""
    return mentions(library, [b"tfsmith_ops_v1"], _HEAD)


def mentions(file: Path, words: Iterable[bytes], within: int | None = None) -> bool:
    """Return whether a file holds any of the words."""
    if not file.is_file():
        return False
    try:
        with file.open("rb") as stream:
            data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):  # unreadable or empty
        return False
    with data:
        return any(data.find(word, 0, within or len(data)) >= 0 for word in words)


def in_folder(folder: Path, install: Installation) -> list[Path]:
    """Return the op libraries under a folder. Of an op wheel's, only those for this release.

    Raises TfsmithError if an op wheel has none.
    """
    return [library for file in _scan(folder) for library in _libraries(file, install)]


def siblings(library: Path, install: Installation) -> list[Path]:
    """Return all the libraries of the op wheel that a library belongs to, if there is one."""
    for folder in library.parents[:3]:
        with suppress(TfsmithError):
            if (folder / manifest.NAME).is_file():
                listed = manifest.libraries(folder / manifest.NAME, install)
                return listed if library in listed else []
    return []


def installed(install: Installation) -> Installed:
    """Return the op libraries of the packages in an installation's environment."""
    search = installs.search_path(install.python) if install.python else (install.site_packages,)
    files = []
    for folder in dict.fromkeys(search):
        if folder.name in ("site-packages", "dist-packages") and folder.is_dir():
            files += _scan_site_packages(folder)
        elif folder != Path.cwd() and not (folder / "os.py").exists():
            # An editable install, or PYTHONPATH: only what can be imported from there.
            for marker in sorted(folder.glob("*/__init__.py")):
                files += _scan(marker.parent)
    files += _scan(install.package / "contrib")  # 1.x loads these only when contrib is imported
    found = Installed()
    for file in files:
        try:
            found.libraries.extend(_libraries(file, install))
        except TfsmithError as error:  # it must not stop the models that do not use it
            found.unusable[file] = error.diagnoses
    return found


def _walk(folder: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
        yield parent, folders, names


def _scan(folder: Path) -> Iterator[Path]:
    """Yield the op libraries under a folder, and the manifests that stand for others."""
    for parent, folders, names in _walk(folder):
        if manifest.NAME in names:
            folders.clear()
            yield Path(parent, manifest.NAME)
        elif os.path.basename(parent) in _OWN and Path(parent, "python/framework").is_dir():
            folders.clear()
        else:
            yield from _op_libraries(parent, names)


def _op_libraries(folder: str | Path, names: Iterable[str]) -> Iterator[Path]:
    files = (Path(folder, name) for name in sorted(filter(_LIBRARY.search, names)))
    return (file for file in files if mentions(file, _MARKS, _HEAD))


def _scan_site_packages(folder: Path) -> list[Path]:
    """Walk it once for each state: installing or removing anything changes the folder's date."""
    entry, state = cache.key(folder), str(folder.stat().st_mtime_ns)
    record = cache.root() / _KIND / entry / "files.json"
    with suppress(OSError, msgspec.DecodeError, KeyError):
        known = msgspec.json.decode(record.read_bytes(), type=dict[str, list[str]])[state]
        if all(map(os.path.exists, known)):
            return list(map(Path, known))
    names = sorted(os.listdir(folder))
    found = list(_op_libraries(folder, names))
    for package in filter(str.isidentifier, names):
        found += _scan(folder / package)
    with suppress(OSError), cache.workspace(_KIND, entry):
        disk.write(record, msgspec.json.encode({state: list(map(str, found))}))
    return found


def _libraries(file: Path, install: Installation) -> list[Path]:
    """Return a library itself, or those of a manifest that fit the release best."""
    return manifest.libraries(file, install) if file.name == manifest.NAME else [file]
