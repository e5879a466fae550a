"""Takes pinned files from folders, in place of downloading them. A file counts by its hash."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from tfsmith import cache, disk, progress
from tfsmith.problems import diagnose
from tfsmith.source import steps
from tfsmith.source.steps import Download, Stage
from tfsmith.toolchain import downloads

# Where a tree pins what Bazel downloads.
PINNING = ("WORKSPACE", "tensorflow/*.bzl", "third_party/**/*.bzl")

_ARCHIVE = re.compile(r"\.(tar|tgz|gz|xz|bz2|zst|zip|whl|jar|deb)$", re.IGNORECASE)
_HASH = re.compile(rb"\b[0-9a-f]{64}\b")


def wanted(stages: Iterable[Stage]) -> Iterator[Download]:
    """Yield the downloads that these stages would still do."""
    waiting = (stage for stage in stages if not stage.provided())
    for step in steps.of_kind(Download, waiting):
        if not downloads.has(step.urls[0], step.sha256):
            yield step


def adopt(stages: Iterable[Stage], folders: Sequence[str]) -> None:
    """Put in the cache each of these stages' downloads that one of the folders holds."""
    if not folders:
        return
    for step in wanted(stages):
        _adopt(step, folders)


def fill_repository_cache(repository_cache: Path, tree: Path, folders: Sequence[str]) -> None:
    """Put the archives that a tree pins in Bazel's cache of downloads.

    Bazel's own --distdir wants the last part of the URL for a name, and a browser gives another.
    """
    archives = _archives(folders)
    if not archives:
        return
    pins = _pins(tree)
    for archive in archives:
        sha256 = _digest(archive)
        target = repository_cache / "content_addressable/sha256" / sha256 / "file"
        if sha256 in pins and not target.exists():
            with disk.replacing(target) as draft:
                shutil.copyfile(archive, draft)


def _adopt(step: Download, folders: Sequence[str]) -> None:
    name = downloads.file_name(step.urls[0])
    same_name = [Path(folder, name) for folder in folders if Path(folder, name).is_file()]
    sha256 = step.sha256
    if not sha256 and same_name and step.sha256_url:
        sha256 = _hash_beside(same_name[0])
    if not sha256:
        return
    for file in (*same_name, *_archives(folders)):
        if _digest(file) == sha256:
            downloads.adopt(step.urls[0], step.sha256, file)
            return
    if same_name:
        _warn_of_mismatch(same_name[0], sha256)


def _warn_of_mismatch(file: Path, expected: str) -> None:
    evidence = [f"expected  {expected}", f"found     {_digest(file)}"]
    progress.warn(diagnose("distdir-mismatch", evidence, file=file))


def _pins(tree: Path) -> set[str]:
    """Return every SHA-256 in the files that pin a tree's downloads."""
    pins: set[str] = set()
    for pattern in PINNING:
        for file in tree.glob(pattern):
            if file.is_file():
                pins.update(found.decode() for found in _HASH.findall(file.read_bytes()))
    return pins


def _archives(folders: Sequence[str]) -> list[Path]:
    files = []
    for folder in folders:
        files += sorted(Path(folder).iterdir())
    return [file for file in files if _ARCHIVE.search(file.name) and file.is_file()]


def _hash_beside(file: Path) -> str | None:
    """Return the hash in FILE.sha256, which Bazel publishes for releases that have no pin here."""
    published = file.with_name(f"{file.name}.sha256")
    if not published.is_file():
        return None
    if found := _HASH.search(published.read_bytes().lower()):
        return found[0].decode()
    return None


@lru_cache(maxsize=1)
def _digests(root: Path) -> Path:
    """Return the folder of remembered hashes. `root` only keys the memo, as the cache can move."""
    return cache.obtain("probes", "distdirs", lambda _: None, resume=True)


def _digest(file: Path) -> str:
    """Return a file's SHA-256. It is remembered on disk, as a folder can hold gigabytes."""
    # A stamp does not tell two file systems apart, and a path does.
    record = _digests(cache.root()) / cache.key(os.fsencode(file), disk.stamp(file))
    if not record.exists():
        disk.write(record, disk.digest(file))
    return record.read_text(encoding="ascii")
