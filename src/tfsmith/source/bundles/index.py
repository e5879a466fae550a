"""The format of a bundle: a zip file with these folders, and an index that users keep for years."""

import zipfile
import zlib
from pathlib import Path

import msgspec

from tfsmith import cache, formats
from tfsmith.problems import TfsmithError
from tfsmith.source import routes
from tfsmith.source.request import BuildRequest

NAME = "tfsmith-bundle.json"
VERSION = 1

DOWNLOADS = "downloads"  # tfsmith's own, as --distdir takes them
CONDA = "conda"
WHEELS = "wheels"
BAZEL = "bazel"  # a --repository_cache
REPOSITORIES = "repositories"  # those that pip made, which are not in Bazel's cache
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
    request: BuildRequest
    asked: tuple[str, str | None]
    conda: tuple[Environment, ...]
    requirements: tuple[tuple[str, ...], ...]
    repositories: tuple[str, ...]


def read(file: Path) -> tuple[Index, str]:
    """Return a bundle's index, and a digest of its content. Raises TfsmithError."""

    def refuse(reason: str, fix: str | None = None) -> TfsmithError:
        return TfsmithError.of("bad-bundle", fix=fix, file=file, reason=reason)

    try:
        with zipfile.ZipFile(file) as bundle, bundle.open(NAME) as member:
            content = member.read(formats.MAX_BYTES + 1)
            members = {each.filename: (each.file_size, each.CRC) for each in bundle.infolist()}
    except KeyError:
        raise refuse(f"it has no {NAME}") from None
    except (zipfile.BadZipFile, zlib.error):
        raise refuse("it is not a whole zip file") from None
    except OSError as error:
        raise refuse(error.strerror or str(error)) from None
    found = formats.decode(content, Index, VERSION, refuse)
    request = routes.as_stored(found.request)
    return msgspec.structs.replace(found, request=request), cache.key(members)
