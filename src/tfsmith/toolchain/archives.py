"""Unpacks tar, zip and deb files. No entry can land, or point, outside the folder."""

import io
import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, NamedTuple

from tfsmith import progress
from tfsmith.problems import TfsmithError

# TensorFlow's source has under 50,000 entries and 1 GB.
MAX_ENTRIES = 1_000_000
MAX_BYTES = 20 * 10**9

Prefixes = str | tuple[str, ...]

_AR_MAGIC = b"!<arch>\n"
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, ValueError)


class _Entry(NamedTuple):
    """One member of an archive.

    A file has `data`, a symbolic link has `link`, and a hard link has `twin`, the name of the
    member that it repeats. A folder has none of these.
    """

    name: str
    size: int = 0
    mode: int = 0
    data: IO[bytes] | None = None
    link: str | None = None
    twin: str | None = None


def unpack(archive: Path, folder: Path, *, strip: int = 0, only: Prefixes = "") -> None:
    """Unpack the entries under `only` into `folder`, less their first `strip` path parts.

    Raises TfsmithError for an archive that is damaged, unsafe or past the limits.
    """
    folder.mkdir(parents=True, exist_ok=True)
    folder = folder.resolve()
    try:
        links = _write_files(archive, folder, strip, only)
    except (*_DAMAGE, OSError) as error:
        # gzip and bz2 report damage as an OSError with no number. One with a number is the disk's.
        if isinstance(error, OSError) and error.errno:
            raise
        lines = str(error).splitlines() or ["it ends early"]
        raise TfsmithError.of("archive-damaged", archive=archive.name, reason=lines[0]) from None
    _make_links(archive, folder, links)


def _write_files(archive: Path, folder: Path, strip: int, only: Prefixes) -> dict[Path, _Entry]:
    """Write the files and hard links. Returns the symbolic links, which are still to be made."""

    def place(name: str) -> Path:
        _check_name(archive, name)
        return folder.joinpath(*PurePosixPath(name).parts[strip:])

    links = {}
    total_bytes = 0
    for count, entry in enumerate(_entries(archive, only)):
        total_bytes += entry.size
        _check_limits(archive, count, total_bytes)
        path = place(entry.name)
        if path == folder:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.link is not None:
            links[path] = entry
        elif entry.twin is not None:
            shutil.copy(place(entry.twin), path)
        elif entry.data:
            _write_file(path, entry.data, entry.mode)
        progress.update(f"{count} files")
    return links


def _check_name(archive: Path, name: str) -> None:
    # Windows' rules take both kinds of slash, so they catch the escapes of every system.
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts:
        raise TfsmithError.of("archive-unsafe", [f"entry  {name}"], archive=archive.name)


def _check_limits(archive: Path, count: int, total_bytes: int) -> None:
    if count >= MAX_ENTRIES or total_bytes > MAX_BYTES:
        limit = f"{MAX_ENTRIES:,} entries or {MAX_BYTES // 10**9} GB"
        raise TfsmithError.of("archive-too-large", archive=archive.name, limit=limit)


def _write_file(path: Path, data: IO[bytes], mode: int) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(data, file)
    if mode & stat.S_IXUSR:
        path.chmod(0o755)


def _make_links(archive: Path, folder: Path, links: dict[Path, _Entry]) -> None:
    """Make the symbolic links. They come last, so that no file is written through one."""

    def refuse(entry: _Entry) -> TfsmithError:
        evidence = [f"entry  {entry.name} -> {entry.link}"]
        return TfsmithError.of("archive-unsafe", evidence, archive=archive.name)

    for path, entry in links.items():
        if os.path.lexists(path):  # entries lie beneath it
            raise refuse(entry)
        path.symlink_to(entry.link or "")
    for path, entry in links.items():
        if not Path(os.path.realpath(path)).is_relative_to(folder):
            path.unlink()
            raise refuse(entry)


def _entries(archive: Path, only: Prefixes) -> Iterator[_Entry]:
    with archive.open("rb") as file:
        magic = file.read(len(_AR_MAGIC))
        file.seek(0)
        if magic == _AR_MAGIC:
            found = _tar_entries(_deb_data(file))
        elif magic.startswith(b"PK"):
            found = _zip_entries(file, only)
        else:
            found = _tar_entries(file)
        for entry in found:
            if entry.name.removeprefix("./").startswith(only):
                yield entry


def _tar_entries(file: IO[bytes]) -> Iterator[_Entry]:
    with tarfile.open(fileobj=file) as tar:
        while member := tar.next():
            if member.issym():
                yield _Entry(member.name, link=member.linkname)
            elif member.islnk():
                yield _Entry(member.name, twin=member.linkname)
            elif member.isfile():
                yield _Entry(member.name, member.size, member.mode, tar.extractfile(member))
            elif member.isdir():
                yield _Entry(member.name)
        # The checksum of a compressed stream is tested only at its end.
        while tar.fileobj and tar.fileobj.read(1 << 20):
            pass


def _zip_entries(file: IO[bytes], only: Prefixes) -> Iterator[_Entry]:
    with zipfile.ZipFile(file) as zipped:
        for member in zipped.infolist():
            mode = member.external_attr >> 16
            if member.is_dir() or not member.filename.startswith(only):
                yield _Entry(member.filename)
            elif stat.S_ISLNK(mode):
                yield _Entry(member.filename, link=os.fsdecode(zipped.read(member)))
            else:
                with zipped.open(member) as data:
                    yield _Entry(member.filename, member.file_size, mode, data)


def _deb_data(file: IO[bytes]) -> IO[bytes]:
    """Return the tar file in a deb.

    A deb is an ar file: each member has a 60-byte header with its name and its size.
    """
    file.seek(len(_AR_MAGIC))
    while header := file.read(60):
        size = int(header[48:58])
        if header.startswith(b"data.tar"):
            return io.BytesIO(file.read(size))
        file.seek(size + size % 2, os.SEEK_CUR)
    raise ValueError("it has no data.tar")
