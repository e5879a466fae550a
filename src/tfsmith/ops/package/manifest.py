"""`tfsmith-ops.json`, which lists an op package's binaries. The loader reads it too."""

from pathlib import Path

import msgspec

from tfsmith import formats
from tfsmith.installs import Installation
from tfsmith.installs.installation import numbers
from tfsmith.problems import TfsmithError

NAME = "tfsmith-ops.json"
VERSION = 1


class Binary(msgspec.Struct, frozen=True):
    """A file, relative to the manifest, and its release. A portable one has none."""

    file: str
    tensorflow: str | None = None


class Manifest(msgspec.Struct, frozen=True):
    """The binaries, and the ops that each defines."""

    version: int
    libraries: tuple[Binary, ...] = ()
    ops: tuple[str, ...] = ()


def libraries(file: Path, install: Installation) -> list[Path]:
    """Return a manifest's binaries for that release, or its newest patch, or every release.

    Raises TfsmithError if it is damaged, or has none of these.
    """

    def unreadable(reason: str, fix: str | None = None) -> TfsmithError:
        return TfsmithError.of("op-manifest-unreadable", fix=fix, file=file, reason=reason)

    manifest = formats.read(file, Manifest, VERSION, unreadable)
    releases = {one.tensorflow for one in manifest.libraries}
    patches = [one for one in releases if one and numbers(one)[:2] == install.release]
    for release in (install.version, *sorted(patches, key=numbers, reverse=True), None):
        if release in releases:
            files = [
                file.parent / one.file for one in manifest.libraries if one.tensorflow == release
            ]
            if not all(map(Path.is_file, files)):
                raise unreadable("a library that it lists is absent")
            return files
    raise TfsmithError.of(
        "built-for-another-release",
        fix=f"tfsmith op wheel --tf {install.version}",
        library=file.parent,
        release=install.version,
        built_for=", ".join(sorted(map(str, releases))),
    )
