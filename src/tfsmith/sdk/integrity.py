"""Checks a library in the cache against the record of the wheel or conda package that brought it.

Libraries outside the cache are not checked, because users strip and patch their own on purpose.
"""

import base64
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tfsmith import cache, disk
from tfsmith.problems import TfsmithError


class _Recorded(msgspec.Struct, frozen=True):
    record: Path
    size: int
    sha256: str


class _CondaPath(msgspec.Struct, frozen=True):
    path: str = msgspec.field(name="_path")
    size_in_bytes: int | None = None
    sha256: str | None = None
    sha256_in_prefix: str | None = None


class _CondaPaths(msgspec.Struct, frozen=True):
    paths: tuple[_CondaPath, ...] = ()


class _CondaRecord(msgspec.Struct, frozen=True):
    paths_data: _CondaPaths = _CondaPaths()


def check(library: Path, *, thorough: bool = False) -> None:
    """Raise TfsmithError if a library in the cache is not as it was installed.

    Hashing TensorFlow takes a second or two. So unless `thorough`, only the size is compared for
    a file that has not been written since its record was.
    """
    file = library.resolve()
    root = cache.root()
    if not file.is_relative_to(root):
        return
    recorded = next(_records(file, root), None)
    if not recorded:
        return
    status = file.stat()
    written_since = status.st_mtime_ns > recorded.record.stat().st_mtime_ns
    if status.st_size != recorded.size:
        evidence = f"it has {status.st_size:,} bytes, but was installed with {recorded.size:,}"
    elif (thorough or written_since) and disk.digest(file) != recorded.sha256:
        evidence = "its content has changed since it was installed"
    else:
        return
    entry = root.joinpath(*file.relative_to(root).parts[:2])
    raise TfsmithError.of("sdk-library-damaged", [evidence], library=file, entry=entry)


def _records(file: Path, root: Path) -> Iterator[_Recorded]:
    """Yield what is recorded of a file in each folder above it, up to its entry of the cache."""
    depth_in_entry = len(file.relative_to(root).parts) - 2
    for folder in file.parents[:depth_in_entry]:
        name = file.relative_to(folder).as_posix()
        yield from _wheel_records(folder, name)
        yield from _conda_records(folder, name)


def _wheel_records(folder: Path, name: str) -> Iterator[_Recorded]:
    line = re.compile(rf"^{re.escape(name)},sha256=([\w-]{{43}}),(\d+)".encode(), re.MULTILINE)
    for record in folder.glob("t[ef]*.dist-info/RECORD"):  # tensorflow and tf_nightly
        if match := line.search(record.read_bytes()):
            digest = base64.urlsafe_b64decode(match[1] + b"=").hex()
            yield _Recorded(record, int(match[2]), digest)


def _conda_records(folder: Path, name: str) -> Iterator[_Recorded]:
    for record in folder.glob("conda-meta/*.json"):
        content = record.read_bytes()
        if f'"{name}"'.encode() not in content:
            continue
        for one in msgspec.json.decode(content, type=_CondaRecord).paths_data.paths:
            installed = one.sha256_in_prefix or one.sha256
            if one.path == name and one.size_in_bytes and installed:
                yield _Recorded(record, one.size_in_bytes, installed)
