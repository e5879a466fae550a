"""Packs an SDK as an archive with one top folder. The same pieces give the same bytes."""

import io
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from tfsmith import disk, progress
from tfsmith.sdk.pieces import Alias, Leaf, Piece, leaves

SUFFIXES = (".tar.gz", ".tgz", ".tar.xz", ".tar", ".zip")
# On a gigabyte of code, higher levels take several times as long to save a few percent.
LEVEL = 3
# The earliest date that a zip file can hold.
DATE = (1980, 1, 1, 0, 0, 0)
EPOCH = 315532800
_UNIX = 3  # tells an unpacker that a zip member's attributes hold a file mode


def is_archive(path: Path) -> bool:
    """Return whether a path is named like an archive."""
    return path.name.lower().endswith(SUFFIXES)


def pack(pieces: Mapping[str, Piece], archive: Path) -> None:
    """Write the archive. If that fails, no file is left."""
    suffix = next(one for one in SUFFIXES if archive.name.lower().endswith(one))
    top = archive.name[: -len(suffix)] or "sdk"
    entries: dict[str, Leaf] = {}
    for name, piece in sorted(pieces.items()):
        entries.update(leaves(f"{top}/{name}", piece, linked=False))
    with disk.replacing(archive) as draft, draft.open("wb") as file:
        if suffix == ".zip":
            _zip(entries, file)
        else:
            _tar(entries, file, suffix)


def _opened(entries: Mapping[str, Leaf]) -> Iterator[tuple[str, Leaf, IO[bytes], int]]:
    for done, (name, piece) in enumerate(entries.items()):
        progress.update(name, done, len(entries))
        if isinstance(piece, Path):
            with piece.open("rb") as stream:
                yield name, piece, stream, piece.stat().st_size
        elif isinstance(piece, Alias):
            original = piece.of.encode()
            yield name, piece, io.BytesIO(original), len(original)
        else:
            yield name, piece, io.BytesIO(piece), len(piece)


def _tar(entries: Mapping[str, Leaf], file: IO[bytes], suffix: str) -> None:
    import gzip
    import lzma
    import tarfile

    with ExitStack() as stack:
        sink: IO[bytes] | gzip.GzipFile = file
        if suffix == ".tar.xz":
            sink = stack.enter_context(lzma.LZMAFile(file, "wb", preset=LEVEL))
        elif suffix != ".tar":
            sink = stack.enter_context(gzip.GzipFile("", "wb", LEVEL, file, mtime=0))
        tar = stack.enter_context(tarfile.TarFile(mode="w", fileobj=sink, copybufsize=1 << 20))
        for name, piece, stream, size in _opened(entries):
            info = tarfile.TarInfo(name)
            info.mtime = EPOCH
            if isinstance(piece, Alias):
                info.type = tarfile.SYMTYPE
                info.linkname = piece.of
            else:
                info.size = size
            tar.addfile(info, stream)


def _zip(entries: Mapping[str, Leaf], file: IO[bytes]) -> None:
    import zipfile

    with zipfile.ZipFile(file, "w") as zipped:
        for name, piece, stream, size in _opened(entries):
            info = zipfile.ZipInfo(name, DATE)
            info.compress_type = zipfile.ZIP_DEFLATED
            info.file_size = size
            info.create_system = _UNIX
            mode = stat.S_IFREG | 0o644
            if isinstance(piece, Alias):
                mode = stat.S_IFLNK | 0o777
            info.external_attr = mode << 16
            with zipped.open(info, "w") as member:
                shutil.copyfileobj(stream, member, 1 << 20)
