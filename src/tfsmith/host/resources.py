"""The cores, memory and disk that this process can really use, container limits included."""

import math
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_SELF = Path("/proc/self")


def cores() -> int:
    """Return the cores allowed by this process's affinity and its cgroups' CPU quotas."""
    limits = [_usable_cores()]
    for group in _cgroups("cpu"):
        limits += _core_limits(group)
    return max(1, min(limits))


def memory() -> int:
    """Return the machine's memory in bytes, or its cgroups' lowest limit if that is less."""
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _cgroups("memory"):
        limits += _memory_limits(group)
    return min(limits)


def free_memory() -> int:
    """Return the bytes that can be taken now: the machine's, or less if a cgroup has less left."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _cgroups("memory"):
        held = _held_memory(group)
        free += [limit - held for limit in _memory_limits(group)]
    return max(min(free), 0)


def free_disk(path: Path) -> int:
    """Return the free bytes on the disk that holds `path`, or would once it is made."""
    path = Path(os.path.realpath(path))
    nearest = next(filter(os.path.exists, (path, *path.parents)))
    return shutil.disk_usage(nearest).free


def _usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _core_limits(group: Path) -> Iterator[int]:
    version_2 = _numbers(group / "cpu.max")
    version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
    for numbers in (version_2, version_1):
        match numbers:
            case [quota, period] if period:
                yield math.ceil(quota / period)


def _held_memory(group: Path) -> int:
    """Return the bytes that a cgroup uses, less the cached files that the system can drop."""
    used = _numbers(group / "memory.current") or _numbers(group / "memory.usage_in_bytes")
    cached = re.findall(r"^(?:total_)?inactive_file (\d+)", _read(group / "memory.stat"), re.M)
    # Version 1 has two such lines. The last one counts the whole subtree.
    droppable = int(cached[-1]) if cached else 0
    return max(sum(used) - droppable, 0)


def _memory_limits(group: Path) -> list[int]:
    # Past memory.high a process is throttled almost to a halt, so it is a limit too.
    limits = []
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += _numbers(group / name)
    return limits


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of its parents, in versions 1 and 2."""
    memberships = _memberships(controller)
    for line in _read(_SELF / "mountinfo").splitlines():
        _, _, _, root, mount, *_, kind, _, options = line.split(" ")
        has_controller = kind == "cgroup2" or controller in options.split(",")
        if kind not in memberships or not has_controller:
            continue
        own = _path_in_mount(memberships[kind], root)
        for part in (own, *own.parents):
            yield Path(mount, part)


def _memberships(controller: str) -> dict[str, PurePosixPath]:
    """Return this process's cgroup for a controller, by the type of file system that shows it."""
    memberships = {}
    for line in _read(_SELF / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            memberships["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            memberships["cgroup"] = PurePosixPath(path)
    return memberships


def _path_in_mount(group: PurePosixPath, root: str) -> PurePosixPath:
    # A container's mount shows only its own part of the tree, which starts at `root`.
    if group.is_relative_to(root):
        return group.relative_to(root)
    return PurePosixPath()


def _numbers(file: Path) -> list[int]:
    """Return a file's limits. `max` and -1 mean that there is none."""
    return [int(word) for word in _read(file).split() if word.isdigit()]


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
