"""Measures the cache, and removes its least recently used entries."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from tfsmith import cache, disk, progress

_SIZE = "size"


class Entry(msgspec.Struct, frozen=True):
    """One entry. A file that several entries hold by hard links is shared out among them."""

    kind: str
    name: str
    size: int
    last_used: float
    in_use: bool


class Pruned(msgspec.Struct, frozen=True):
    """The entries that were removed, and those that stayed only because they are in use."""

    removed: list[Entry]
    in_use: list[Entry]


class _Limits(msgspec.Struct, frozen=True):
    """What a prune asks for. None sets no limit, and an age of 0 takes every entry."""

    older_than: float | None
    max_size: float | None
    now: float

    def is_too_old(self, entry: Entry) -> bool:
        if self.older_than is None:
            return False
        return self.older_than == 0 or self.now - entry.last_used >= self.older_than

    def is_too_large(self, total: int) -> bool:
        return self.max_size is not None and total > self.max_size


def entries() -> list[Entry]:
    """Return every entry, least recently used first.

    A big cache has a million files, so a size is remembered until its entry is next used.
    """
    found = _unmeasured()
    sizes = {}
    for entry in found:
        size = _recalled_size(entry)
        if size is not None:
            sizes[entry] = size
    sizes |= _measure([entry for entry in found if entry not in sizes])
    return _with_sizes(found, sizes)


def prune(older_than: float | None, max_size: float | None, *, dry_run: bool = False) -> Pruned:
    """Remove what is unused for `older_than` seconds, then more until `max_size` bytes are left."""
    if not dry_run:
        cache.empty_trash()
    limits = _Limits(older_than, max_size, time.time())
    found = _unmeasured()
    if max_size is None:
        found = list(filter(limits.is_too_old, found))
    # No remembered size is used, since an entry's share of a file changes as others come and go.
    found = _with_sizes(found, _measure(found))
    if dry_run or not found:
        return _remove(found, limits, dry_run=True)
    with progress.step("Remove entries"):
        pruned = _remove(found, limits, dry_run=False)
    if pruned.removed:
        _forget_sizes()
    return pruned


def _remove(found: list[Entry], limits: _Limits, *, dry_run: bool) -> Pruned:
    pruned = Pruned(removed=[], in_use=[])
    total = sum(entry.size for entry in found)
    for done, entry in enumerate(found):
        must_go = limits.is_too_old(entry) or limits.is_too_large(total)
        if not must_go:
            continue
        progress.update(f"{entry.kind}/{entry.name}", done, len(found))
        if entry.in_use:
            pruned.in_use.append(entry)
        elif dry_run or cache.evict(entry.kind, entry.name):
            pruned.removed.append(entry)
            total -= entry.size
        else:  # a process has begun to use it since it was listed
            pruned.in_use.append(entry)
    return pruned


def _unmeasured() -> list[Entry]:
    """Return every entry with a size of 0, least recently used first."""
    occupied = _occupied()
    found = []
    for kind, name, last_used in cache.last_uses():
        with cache.idle(kind, name) as free:
            in_use = not free or (kind, name) in occupied
        found.append(Entry(kind, name, size=0, last_used=last_used, in_use=in_use))
    return sorted(found, key=lambda entry: entry.last_used)


def _measure(found: list[Entry]) -> dict[Entry, int]:
    if not found:
        return {}
    sizes = {}
    with progress.step("Measure the cache"):
        for done, entry in enumerate(found):
            progress.update(f"{entry.kind}/{entry.name}", done, len(found))
            sizes[entry] = _size(cache.root() / entry.kind / entry.name)
            _remember_size(entry, sizes[entry])
    return sizes


def _with_sizes(found: list[Entry], sizes: dict[Entry, int]) -> list[Entry]:
    return [msgspec.structs.replace(entry, size=sizes[entry]) for entry in found]


def _is_settled(entry: Entry) -> bool:
    """Return whether the entry cannot grow without a new time of last use."""
    return not entry.in_use and cache.ready(entry.kind, entry.name)


def _remember_size(entry: Entry, size: int) -> None:
    if not _is_settled(entry):
        return
    record = msgspec.json.encode((entry.last_used, size))
    with suppress(OSError):  # a read-only cache
        disk.write(cache.note(entry.kind, entry.name, _SIZE), record)


def _recalled_size(entry: Entry) -> int | None:
    with suppress(OSError, msgspec.MsgspecError):
        record = cache.note(entry.kind, entry.name, _SIZE).read_bytes()
        used, size = msgspec.json.decode(record, type=tuple[float, int])
        if used == entry.last_used and _is_settled(entry):
            return size
    return None


def _forget_sizes() -> None:
    for kind, name, _ in cache.last_uses():
        cache.note(kind, name, _SIZE).unlink(missing_ok=True)


def _occupied() -> set[tuple[str, str]]:
    """Return the entries that a process runs from or has loaded, though it holds no lock.

    A user can start an environment's Python by hand, and a Bazel server outlives its build.
    """
    root = re.escape(os.path.join(cache.root(), ""))
    kind_and_name = re.compile(root + r"([^/\\]+)[/\\]([^/\\\s:]+)")
    occupied: set[tuple[str, str]] = set()
    for text in _paths_of_processes():
        occupied.update(kind_and_name.findall(text))
    return occupied


def _paths_of_processes() -> list[str]:
    """Return the program, folder, arguments and mapped files of each process that shows them."""
    import psutil

    texts = []
    for running in psutil.process_iter(["exe", "cwd", "cmdline"]):
        texts.append(running.info["exe"])
        texts.append(running.info["cwd"])
        texts += running.info["cmdline"] or ()
        with suppress(psutil.Error, OSError, AttributeError):  # macOS cannot list mappings
            texts += [mapping.path for mapping in running.memory_maps()]
    return [text for text in texts if text]


def _size(folder: Path) -> int:
    total = 0.0
    for parent, _, files in os.walk(folder):
        for file in files:
            with suppress(OSError):
                status = os.lstat(os.path.join(parent, file))
                total += status.st_size / max(1, status.st_nlink)
    return round(total)
