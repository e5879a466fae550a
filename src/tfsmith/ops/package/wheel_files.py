"""Takes the op libraries out of a wheel file, so that `--ops` can use it without installing it."""

import re
import zipfile
import zlib
from pathlib import Path

import msgspec

from tfsmith import cache, disk
from tfsmith.installs import Installation
from tfsmith.ops.package import manifest
from tfsmith.ops.support import is_shared_library
from tfsmith.problems import TfsmithError
from tfsmith.toolchain import archives

KIND = "op-wheel"


class Unpacked(msgspec.Struct, frozen=True):
    """A wheel's shared libraries, unpacked in `folder`.

    If tfsmith made the wheel, `libraries` are those that importing it would load, in that order.
    For any other wheel the list is empty, and the caller searches the folder.
    """

    folder: Path
    libraries: list[Path]


def is_wheel(path: Path) -> bool:
    """Return whether a path has the name of a wheel file."""
    return path.suffix.lower() == ".whl" and not path.is_dir()


def unpack(wheel: Path, install: Installation) -> Unpacked:
    """Return a wheel's libraries, unpacked in the cache at paths that depend on its content.

    Raises TfsmithError if the wheel is damaged, is for another system, holds no library, or was
    made by tfsmith for other TensorFlow releases.
    """
    members = _members(wheel)
    _require_this_platform(wheel)
    distribution = wheel.name.split("-")[0]
    with cache.workspace(KIND, f"{distribution[:40]}-{disk.digest(wheel)[:16]}") as top:
        folder = top / "files"
        # Every file is compared with the wheel, so a damaged or half-written copy is replaced.
        if not all(_is_intact(folder / member.filename, member) for member in members):
            disk.remove_tree(folder)
            archives.unpack(wheel, folder, only=tuple(member.filename for member in members))
    libraries = []
    for member in filter(_is_manifest, members):
        libraries += manifest.libraries(folder / member.filename, install, shown=wheel)
    return Unpacked(folder, libraries)


def _members(wheel: Path) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        reason = "it is damaged, or is not a zip file"
        raise TfsmithError.of("not-an-op-wheel", wheel=wheel, reason=reason) from None
    libraries = [one for one in members if is_shared_library(one.filename)]
    if not libraries:
        raise TfsmithError.of("not-an-op-wheel", wheel=wheel, reason="it holds no shared library")
    return [*libraries, *filter(_is_manifest, members)]


def _is_manifest(member: zipfile.ZipInfo) -> bool:
    return Path(member.filename).name == manifest.NAME


def _require_this_platform(wheel: Path) -> None:
    from packaging import tags, utils

    # A browser saves a second download as "NAME (1).whl".
    name = re.sub(r" ?\(\d+\)$", "", wheel.stem.lower())
    try:
        *_, wheel_tags = utils.parse_wheel_filename(f"{name}.whl")
    except ValueError:  # It was renamed. Loading its libraries will show whether they fit.
        return
    wanted = {tag.platform for tag in wheel_tags}
    if wanted.isdisjoint(("any", *tags.platform_tags())):
        reason = f"it is for {', '.join(sorted(wanted))}, which this machine cannot run"
        raise TfsmithError.of("not-an-op-wheel", wheel=wheel, reason=reason)


def _is_intact(file: Path, member: zipfile.ZipInfo) -> bool:
    if not file.is_file() or file.stat().st_size != member.file_size:
        return False
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum == member.CRC
