"""`tfsmith-sdk.json`, which lets a later run tell the SDK's own files from a user's edits."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tfsmith import cache, disk, formats
from tfsmith.problems import TfsmithError
from tfsmith.sdk.kit import Api
from tfsmith.sdk.pieces import files_in
from tfsmith.systems import System

NAME = "tfsmith-sdk.json"
VERSION = 2
_HASHED_IN_VERSION_1 = 1 << 20


class Manifest(msgspec.Struct):
    """`paths` has the fingerprint of each piece of the SDK."""

    version: int
    release: str
    system: System
    apis: tuple[Api, ...]
    paths: dict[str, str]

    def encode(self) -> bytes:
        """Return the content of the file."""
        return msgspec.json.format(msgspec.json.encode(self), indent=2) + b"\n"


def fingerprint(path: Path) -> str:
    """Return a digest of everything at a path. A link counts as its text, and is not followed."""
    return cache.key(list(_contents(str(path), "")))


def unchanged(output: Path) -> dict[str, str]:
    """Return the paths that an earlier run wrote and nobody changed, with their fingerprints."""
    manifest = _read(output / NAME)
    if not manifest:
        return {}
    root = output.resolve()
    written = (output / NAME).stat().st_mtime_ns
    found = {NAME: ""}
    for name, recorded in manifest.paths.items():
        if not _stays_inside(root, name):
            continue
        if manifest.version > 1:
            current = fingerprint(output / name)
        else:
            current = _fingerprint_1(output / name, written)
        if current == recorded:
            found[name] = recorded
    return found


def _stays_inside(root: Path, name: str) -> bool:
    return ".." not in Path(name).parts and (root / name).parent.resolve().is_relative_to(root)


def _read(file: Path) -> Manifest | None:
    for version in (VERSION, 1):
        try:
            return formats.read(file, Manifest, version, lambda *_: TfsmithError())
        except TfsmithError:
            continue
    return None


def _contents(path: str, name: str) -> Iterator[tuple[str, str]]:
    if os.path.islink(path):
        yield name, f"-> {os.readlink(path)!a}"
    elif os.path.isdir(path):
        for inner in sorted(os.listdir(path)):
            yield from _contents(os.path.join(path, inner), f"{name}/{inner!a}")
    elif os.path.isfile(path):
        yield name, disk.digest(Path(path))


def _fingerprint_1(path: Path, written: int) -> str:
    """Return a path's fingerprint as version 1 of the manifest has it, or "" if it was edited.

    That version kept only the sizes of large files and of the files in folders. So any of those
    that is newer than the manifest counts as edited.
    """
    if path.is_symlink():
        return cache.key(os.readlink(path))
    if path.is_dir():
        files = [(name, file.stat()) for name, file in files_in(path)]
        if any(status.st_mtime_ns > written for _, status in files):
            return ""
        return cache.key([(name, status.st_size) for name, status in files])
    if not path.is_file():
        return ""
    status = path.stat()
    if status.st_size <= _HASHED_IN_VERSION_1:
        return cache.key(status.st_size, disk.digest(path))
    if status.st_mtime_ns > written:
        return ""
    return cache.key(status.st_size, "")
