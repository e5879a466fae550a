"""Writes an SDK whole or not at all, and never over files that it did not write."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path

import msgspec

from tfsmith import cache, disk, formats, progress
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.releases import System
from tfsmith.sdk import layout, packing
from tfsmith.sdk.kit import Api, Kit
from tfsmith.sdk.layout import Alias, Piece

MANIFEST = "tfsmith-sdk.json"
VERSION = 1
SHOWN = 5
HASHED_UP_TO = 1 << 20
_DRAFT = ".tfsmith-draft-"


class Sdk(msgspec.Struct, frozen=True):
    """An SDK that has been written. A `linked` one points into `source`."""

    output: Path
    release: str
    system: System
    origin: str
    source: Path
    linked: bool
    apis: tuple[Api, ...]
    warnings: tuple[Diagnosis, ...]


class _Manifest(msgspec.Struct):
    """`paths` holds a fingerprint of each piece, by which a later run knows it as its own."""

    version: int
    release: str
    system: System
    apis: tuple[Api, ...]
    paths: dict[str, str]


def write(kit: Kit, output: Path, *, copy: bool = False, force: bool = False) -> Sdk:
    """Write a kit to a folder, or to an archive if `output` is named like one.

    A folder may be empty or hold an earlier SDK. With `force` it may hold anything: the SDK's own
    paths are replaced and the rest is kept. Raises TfsmithError, or OSError, leaving all as it was.
    """
    output = Path(os.path.abspath(output))
    archive = packing.is_archive(output) and not output.is_dir()
    linked = not (copy or archive or os.name == "nt")  # there, a link needs a privilege
    pieces = layout.pieces(kit, linked=linked)
    apis = tuple(target.api for target in kit.targets)
    manifest = _Manifest(VERSION, kit.release, kit.system, apis, {})
    if os.path.lexists(output) and not output.is_dir() and not (archive and force):
        fix = None if archive else "name a folder, or an archive such as sdk.tar.gz"
        raise TfsmithError.of("sdk-output-exists", (), fix, output=output)
    if archive:
        with progress.step(f"Pack {output.name}"):
            packing.pack({**pieces, MANIFEST: _encode(manifest)}, output)
    else:
        with nullcontext() if linked else progress.step(f"Copy to {output.name}"):
            _folder(pieces, manifest, output, linked=linked, force=force)
    warnings = kit.warnings + ((diagnose("sdk-without-cuda"),) if kit.nvidia and not linked else ())
    return Sdk(output, kit.release, kit.system, kit.origin, kit.home, linked, apis, warnings)


def _folder(
    pieces: Mapping[str, Piece], manifest: _Manifest, output: Path, *, linked: bool, force: bool
) -> None:
    earlier = _earlier(output)
    _refuse_overlap(pieces, [*pieces, *earlier], output)
    if not force and (others := list(islice(_others(output, output, earlier), SHOWN))):
        raise TfsmithError.of("sdk-output-not-empty", others, output=output)
    made = [folder for folder in (output, *output.parents) if not folder.exists()]
    draft = output / f"{_DRAFT}{os.getpid()}"
    try:
        for left in output.glob(f"{_DRAFT}*"):  # by a run that was killed
            disk.remove_tree(left)
        for done, (name, piece) in enumerate(pieces.items()):
            progress.update(name, done, len(pieces))
            # Licences are always copied, as they must outlive the environment.
            _place(piece, draft / name, linked=linked and not name.startswith("licenses/"))
            manifest.paths[name] = _fingerprint(draft / name)
        (draft / MANIFEST).write_bytes(_encode(manifest))
        for name in pieces:
            (output / name).parent.mkdir(parents=True, exist_ok=True)
        # Only renames from here on; what they displace goes with the draft.
        for index, name in enumerate(dict.fromkeys([*earlier, *pieces, MANIFEST])):
            if os.path.lexists(output / name) and name != MANIFEST:
                os.rename(output / name, draft / f".old-{index}")
            if name in pieces or name == MANIFEST:
                os.replace(draft / name, output / name)
        made = []
    finally:
        disk.remove_tree(draft)
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def _place(piece: Piece, path: Path, *, linked: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(piece, bytes):
        path.write_bytes(piece)
    elif isinstance(piece, Alias):
        path.symlink_to(piece.of)
    elif linked:
        path.symlink_to(piece)
    elif piece.is_file():
        shutil.copyfile(piece, path)
    else:
        for name, file in packing.files_in(piece):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, path / name)
        path.mkdir(exist_ok=True)


def _earlier(output: Path) -> list[str]:
    """Return the paths that an earlier run wrote here, and that nobody has changed since."""
    try:
        manifest = formats.read(output / MANIFEST, _Manifest, VERSION, lambda *_: TfsmithError())
    except TfsmithError:  # then nothing here is known to be ours
        return []
    root = output.resolve()
    return [MANIFEST] + [
        name
        for name, fingerprint in manifest.paths.items()
        if ".." not in Path(name).parts
        and (root / name).parent.resolve().is_relative_to(root)
        and _fingerprint(output / name) == fingerprint
    ]


def _others(folder: Path, output: Path, earlier: list[str]) -> Iterator[str]:
    """Yield what a folder holds besides the earlier SDK."""
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        name = path.relative_to(output).as_posix()
        if name in earlier or name.startswith(_DRAFT):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _others(path, output, earlier)
        else:
            yield name


def _refuse_overlap(pieces: Mapping[str, Piece], names: list[str], output: Path) -> None:
    """Even --force must not replace, or write inside, what the SDK is made from."""
    sources = {piece.resolve() for piece in pieces.values() if isinstance(piece, Path)}
    sources |= {p.parent.resolve() / p.name for p in pieces.values() if isinstance(p, Path)}
    above = {parent for source in sources for parent in source.parents}
    for name in names:
        place = (output / name).parent.resolve() / Path(name).name
        if place in above or not sources.isdisjoint((place, *place.parents)):
            raise TfsmithError.of("sdk-output-is-input", [str(place)], output=output)


def _fingerprint(path: Path) -> str:
    if path.is_symlink():
        return cache.key(os.readlink(path))
    if path.is_dir():
        return cache.key([(name, file.stat().st_size) for name, file in packing.files_in(path)])
    if not path.is_file():
        return ""
    size = path.stat().st_size
    return cache.key(size, disk.digest(path) if size <= HASHED_UP_TO else "")


def _encode(manifest: _Manifest) -> bytes:
    return msgspec.json.format(msgspec.json.encode(manifest), indent=2) + b"\n"
