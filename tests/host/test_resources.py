import os
import shutil
import subprocess
import sys

import psutil
import pytest

from tfsmith.host import resources


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Stands in for /proc/self and the cgroup mounts, on a machine with 64 cores."""
    monkeypatch.setattr(resources, "_SELF", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))

    def mount(membership, mounts, files):
        (tmp_path / "cgroup").write_text(membership)
        lines = [f"1 0 0:1 {r} {tmp_path / at} rw shared:4 - {k} x {o}\n" for r, at, k, o in mounts]
        (tmp_path / "mountinfo").write_text("".join(lines))
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return mount


def test_a_parents_limit_binds_in_version_2(cgroups):
    files = {
        "v2/pod/memory.max": "1000000\n",
        "v2/pod/job/memory.max": "max\n",
        "v2/pod/cpu.max": "250000 100000\n",
        "v2/pod/job/cpu.max": "max 100000\n",
        "v2/other/memory.max": "5\n",
    }
    cgroups("0::/pod/job\n", [("/", "v2", "cgroup2", "rw")], files)
    assert (resources.cores(), resources.memory()) == (3, 1000000)


def test_a_container_sees_its_own_group_at_the_mount_in_version_1(cgroups):
    mounts = [
        ("/docker/a", "cpu", "cgroup", "rw,cpu,cpuacct"),
        ("/docker/a", "memory", "cgroup", "rw,memory"),
    ]
    files = {
        "cpu/cpu.cfs_quota_us": "50000\n",
        "cpu/cpu.cfs_period_us": "100000\n",
        "memory/memory.limit_in_bytes": "2000000\n",
    }
    cgroups("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n", mounts, files)
    assert (resources.cores(), resources.memory()) == (1, 2000000)


def test_no_limit_leaves_the_whole_machine(cgroups):
    files = {
        "v1/cpu.cfs_quota_us": "-1\n",
        "v1/cpu.cfs_period_us": "100000\n",
        "v1/memory.limit_in_bytes": "9223372036854771712\n",
    }
    cgroups("2:cpu,memory:/\n", [("/", "v1", "cgroup", "rw,cpu,memory")], files)
    assert (resources.cores(), resources.memory()) == (64, psutil.virtual_memory().total)


def test_affinity_limits_the_cores():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from tfsmith.host import resources; print(resources.cores())"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"1\n"


def test_a_folder_yet_to_be_made_has_its_parents_disk(tmp_path):
    free = shutil.disk_usage(tmp_path).free
    assert resources.free_disk(tmp_path / "a/b") == pytest.approx(free, rel=0.2)


@pytest.mark.parametrize(
    ("membership", "kind", "limit", "usage", "stat"),
    [
        ("0::/job", "cgroup2", "max", "current", "inactive_file 1000"),
        ("4:memory:/job", "cgroup", "limit_in_bytes", "usage_in_bytes", "total_inactive_file 1000"),
    ],
)
def test_free_memory_is_the_limit_less_what_cannot_be_dropped(
    cgroups, membership, kind, limit, usage, stat
):
    files = {limit: "9000\n", usage: "5000\n", "stat": f"active_file 7\n{stat}\n"}
    named = {f"m/job/memory.{name}": text for name, text in files.items()}
    cgroups(f"{membership}\n", [("/", "m", kind, "rw,memory")], named)
    assert resources.free_memory() == 5000
