"""The format of a bundle: a zip file with these folders, and an index that users keep for years."""

import zipfile
from pathlib import Path

import msgspec

from tfsmith import cache
from tfsmith.problems import TfsmithError
from tfsmith.source.request import Request

NAME = "tfsmith-bundle.json"
VERSION = 1
MAX_BYTES = 64 << 20

DOWNLOADS = "downloads"  # tfsmith's own, as --distdir takes them
CONDA = "conda"
WHEELS = "wheels"
BAZEL = "bazel"  # a --repository_cache
REPOSITORIES = "repositories"  # those that pip made, which pass Bazel's cache by
SOURCE = "source"  # unless the source is a download


class Environment(msgspec.Struct, frozen=True):
    """The files under CONDA that `specs` were solved to."""

    specs: tuple[str, ...]
    files: tuple[str, ...]


class Index(msgspec.Struct, frozen=True):
    """`request` is the build that was gathered, and `asked` its source and ref as they were typed.

    `requirements` lists each set of Python packages whose wheels are there.
    """

    version: int
    release: str
    system: str
    machine: str
    glibc: str | None
    request: Request
    asked: tuple[str, str | None]
    conda: tuple[Environment, ...]
    requirements: tuple[tuple[str, ...], ...]
    repositories: tuple[str, ...]


class _Header(msgspec.Struct):
    version: int


def read(file: Path) -> tuple[Index, str]:
    """Return a bundle's index, and a digest of its content. Raises TfsmithError."""
    try:
        with zipfile.ZipFile(file) as bundle:
            members = {each.filename: (each.file_size, each.CRC) for each in bundle.infolist()}
            if members.get(NAME, (MAX_BYTES,))[0] >= MAX_BYTES:
                raise TfsmithError.of("bad-bundle", file=file, reason=f"it has no usable {NAME}")
            text = bundle.read(NAME)
        if (version := msgspec.json.decode(text, type=_Header).version) != VERSION:
            reason = f"it has version {version}, and this tfsmith reads {VERSION}"
            raise TfsmithError.of("bad-bundle", fix="upgrade tfsmith", file=file, reason=reason)
        return msgspec.json.decode(text, type=Index), cache.key(members)
    except zipfile.BadZipFile:
        reason = "it is not a whole zip file"
    except (msgspec.MsgspecError, RecursionError, OSError) as error:
        reason = getattr(error, "strerror", None) or str(error)
    raise TfsmithError.of("bad-bundle", file=file, reason=reason)
