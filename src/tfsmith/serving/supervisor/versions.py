"""Finds a model's versions on disk, and chooses those to serve."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from tfsmith import cache, disk
from tfsmith.problems import TfsmithError
from tfsmith.serving.options import Source
from tfsmith.serving.worker_protocol import Failure, Version

GRAPHS = ("saved_model.pb", "saved_model.pbtxt")
EXTRAS = ("batching_params.pbtxt", "model.tflite")
FOLDERS = ("variables", "assets", "assets.extra")
MAX_NUMBER = 2**63 - 1


def is_saved_model(folder: Path) -> bool:
    """Return whether a folder is one SavedModel, rather than a folder of versions."""
    return any(os.path.isfile(folder / name) for name in GRAPHS)


def number_of(name: str) -> int | None:
    """Return the version that a folder's name means, if it is one."""
    is_number = name.isascii() and name.isdigit()
    if is_number and int(name) <= MAX_NUMBER:
        return int(name)
    return None


def own_number(name: str) -> int:
    """Return the version of a SavedModel that is served alone: its folder's number, or else 1."""
    number = number_of(name)
    if number is None:
        return 1
    return number


def admitted(source: Source, numbers: Iterable[int]) -> list[int]:
    """Return the numbers that a model's policy admits, newest first."""
    if source.specific:
        numbers = [number for number in numbers if number in source.specific]
    return sorted(numbers, reverse=True)


def folders(source: Source) -> dict[int, Path]:
    """Return the versions of a local model that its policy admits, newest first."""
    found = _all_folders(Path(source.path))
    return {number: found[number] for number in admitted(source, found)}


def _all_folders(base: Path) -> dict[int, Path]:
    if is_saved_model(base):
        return {own_number(base.name): base}
    found = {}
    with suppress(OSError):
        for entry in sorted(base.iterdir()):
            number = number_of(entry.name)
            if number is not None and os.path.isdir(entry) and not is_empty(entry):
                found[number] = entry
    return found


def is_empty(folder: Path) -> bool:
    """Return whether a folder exists, and holds no file but hidden ones."""
    with suppress(OSError):
        visible = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
        return all(not entry.is_symlink() and is_empty(entry) for entry in visible)
    return False


def on_disk(source: Source) -> Iterator[Version]:
    """Yield the versions of a local model that its policy admits, newest first."""
    for number, folder in folders(source).items():
        yield Version(source.name, number, folder, stamp_of_all(_files(folder)))


def no_versions(source: Source) -> TfsmithError:
    """Return the error for a model with nothing to serve."""
    if os.path.isfile(source.path):
        return TfsmithError.of("not-a-saved-model", path=source.path)
    wanted = ", ".join(map(str, source.specific)) or None
    return TfsmithError.of("no-model-versions", path=source.path, wanted=wanted)


def stamp_of_all(files: Iterable[Path]) -> str:
    """Return a text that changes when one of the files changes, appears or disappears."""
    stamps = []
    for file in files:
        if stamp := disk.stamp(file):
            stamps.append((os.fsencode(file), stamp))
    return cache.key(sorted(stamps))


def is_intact(version: Version) -> bool:
    """Return whether a version's files are still as they were."""
    if version.url:  # its copy is the server's own
        return version.folder.exists()
    return stamp_of_all(_files(version.folder)) == version.stamp


def _files(folder: Path) -> Iterator[Path]:
    yield from (folder / name for name in (*GRAPHS, *EXTRAS))
    for name in FOLDERS:
        for parent, _, names in os.walk(folder / name):
            yield from (Path(parent, name) for name in names)


class _Failed(msgspec.Struct, frozen=True):
    failure: Failure
    due: float
    retries: int


class VersionTracker:
    """Remembers which versions have settled, and which have failed.

    A version is new when its files change, and is not loaded until it looks the same twice.
    `find` yields a model's versions, newest first.
    """

    def __init__(
        self,
        retry_seconds: float,
        max_retries: int | None = None,
        find: Callable[[Source], Iterable[Version]] = on_disk,
    ) -> None:
        self._retry_seconds = retry_seconds
        self._max_retries = max_retries
        self._find = find
        self._before: set[Version] | None = None  # the last look's; None if all count as settled
        self._seen: set[Version] = set()
        self._failed: dict[Version, _Failed] = {}
        self._now = time.monotonic()

    def next_look(self, *, settled: bool = False) -> None:
        """Begin a new look. If `settled`, as at the start, no version has to be seen twice."""
        self._failed = {key: value for key, value in self._failed.items() if key in self._seen}
        self._before = None if settled else self._seen
        self._seen = set()
        self._now = time.monotonic()

    def choose(self, source: Source, served: Sequence[Version]) -> tuple[Version, ...]:
        """Return the versions to serve, newest first. Only a fit one replaces those `served`."""
        chosen: list[Version] = []
        for version in self._find(source):
            self._seen.add(version)
            if version in served or self._is_fit(version):
                chosen.append(version)
            else:
                chosen += [old for old in served if old.number == version.number]
            if not source.specific and len(chosen) == source.latest:
                break
        return tuple(chosen or served)

    def fail(self, version: Version, failure: Failure) -> bool:
        """Pass over a version until it changes, or is due another try.

        Returns whether this failure differs from its last one, and so is worth reporting.
        """
        known = self._failed.get(version)
        retries = known.retries + 1 if known else 0
        due = time.monotonic() + self._retry_seconds
        if self._max_retries is not None and retries >= self._max_retries:
            due = math.inf
        self._failed[version] = _Failed(failure, due, retries)
        return not known or known.failure != failure

    def retry_all(self) -> None:
        """Make each failed version due another try, and count its retries from the start."""
        for version, failed in self._failed.items():
            self._failed[version] = _Failed(failed.failure, due=0, retries=-1)

    def failures(self, model: str) -> dict[int, Failure]:
        """Return why each of a model's wanted versions failed."""
        return {key.number: one.failure for key, one in self._failed.items() if key.model == model}

    def _is_fit(self, version: Version) -> bool:
        is_settled = self._before is None or version in self._before
        failed = self._failed.get(version)
        may_be_tried = failed is None or failed.due < self._now
        return is_settled and may_be_tried
