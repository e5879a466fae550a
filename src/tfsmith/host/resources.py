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
    limits = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for group in _cgroups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            match [number for name in names for number in _numbers(group / name)]:
                case [quota, period] if period:
                    limits.append(math.ceil(quota / period))
    return max(1, min(limits))


def memory() -> int:
    """Return the machine's memory in bytes, or its cgroups' lowest limit if that is less."""
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    return min(limits + [limit for group in _cgroups("memory") for limit in _memory_limits(group)])


def free_memory() -> int:
    """Return the bytes that can be taken now: the machine's, or less if a cgroup has less left."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _cgroups("memory"):
        used = _numbers(group / "memory.current") or _numbers(group / "memory.usage_in_bytes")
        # The system drops cached files before it kills. Version 1 lists the whole subtree's last.
        idle = re.findall(r"^(?:total_)?inactive_file (\d+)", _read(group / "memory.stat"), re.M)
        held = max(sum(used) - sum(map(int, idle[-1:])), 0)
        free += [limit - held for limit in _memory_limits(group)]
    return max(min(free), 0)


def free_disk(path: Path) -> int:
    """Return the free bytes on the disk that holds `path`, or would once it is made."""
    path = Path(os.path.realpath(path))
    return shutil.disk_usage(next(filter(os.path.exists, (path, *path.parents)))).free


def _memory_limits(group: Path) -> list[int]:
    # Past memory.high a process is throttled almost to a halt, so it is a limit too.
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    return [limit for name in names for limit in _numbers(group / name)]


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of its parents, in versions 1 and 2."""
    memberships = {}
    for line in _read(_SELF / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            memberships["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read(_SELF / "mountinfo").splitlines():
        fields = line.split(" ")
        root, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        if kind in memberships and (kind == "cgroup2" or controller in options.split(",")):
            # A container's mount shows only its own part of the tree.
            own = memberships[kind]
            inner = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount, part) for part in (inner, *inner.parents))


def _numbers(file: Path) -> list[int]:
    """Return a file's limits. `max` and -1 mean that there is none."""
    return [int(word) for word in _read(file).split() if word.isdigit()]


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
