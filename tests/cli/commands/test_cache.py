import os
import subprocess
import sys
import time

import pytest

from tfsmith import cache

MAKE = """import sys
from tfsmith import cache
for name in sys.argv[1:]:
    cache.obtain("kind", name, lambda folder: (folder / "file").write_bytes(bytes(1000)))"""


@pytest.fixture
def entries(empty_cache):
    """Three entries of 1 kB, last used 40, 10 and 1 days ago by a process that has ended."""
    ages = {"old": 40, "middle": 10, "new": 1}
    subprocess.run([sys.executable, "-c", MAKE, *ages], check=True)
    for name, days in ages.items():
        os.utime(empty_cache / ".state/kind" / name / "ready", (time.time() - days * 86400,) * 2)
    return empty_cache / "kind"


def test_it_lists_the_newest_first(cli, entries):
    listing = cli("cache", "list", "--json").json
    assert [(one["name"], one["size"]) for one in listing["entries"]] == [
        ("new", 1000),
        ("middle", 1000),
        ("old", 1000),
    ]
    assert "10 d ago" in cli("cache", "list").stdout
    assert cli("cache", "dir").stdout == f"{entries.parent}\n"


@pytest.mark.parametrize(
    ("arguments", "left"),
    [
        ([], ["middle", "new"]),
        (["--older-than", "1W"], ["new"]),
        (["--max-size", "1.5 kB"], ["new"]),
        (["--all"], []),
        (["--all", "--dry-run"], ["middle", "new", "old"]),
    ],
)
def test_it_prunes_the_oldest(cli, entries, arguments, left):
    cli("cache", "prune", *arguments)
    assert sorted(os.listdir(entries)) == left


def test_what_is_in_use_stays_with_or_without_a_lock(cli, entries):
    cache.obtain("kind", "old", lambda _: None)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=entries / "middle"):
        pruned = cli("cache", "prune", "--all", "--json").json
    assert (
        sorted(os.listdir(entries))
        == sorted(one["name"] for one in pruned["in_use"])
        == ["middle", "old"]
    )


@pytest.mark.parametrize(
    "arguments", [["--older-than", "3"], ["--older-than", "1m"], ["--max-size", "-1GB"]]
)
def test_an_unclear_amount_removes_nothing(cli, entries, arguments):
    cli("cache", "prune", *arguments, status=2)
    assert len(os.listdir(entries)) == 3


def test_an_empty_cache_is_no_error(cli, empty_cache):
    assert cli("cache", "prune", "--all", "--json").json["freed"] == 0
    assert cli("cache", "list").stdout.startswith("0 B")


def test_a_size_is_remembered_until_its_entry_is_used_again(cli, entries):
    def sizes():
        return {one["name"]: one["size"] for one in cli("cache", "list", "--json").json["entries"]}

    assert sizes() == {"old": 1000, "middle": 1000, "new": 1000}
    for name in ("old", "new"):
        (entries / name / "more").write_bytes(bytes(500))
    subprocess.run([sys.executable, "-c", MAKE, "new"], check=True)
    assert sizes() == {"old": 1000, "middle": 1000, "new": 1500}
    assert cli("cache", "prune", "--json").json["freed"] == 1500


def test_a_shared_file_passes_to_the_entry_that_stays(cli, entries):
    (entries / "new/file").unlink()
    os.link(entries / "old/file", entries / "new/file")
    assert cli("cache", "list", "--json").json["size"] == 2000
    cli("cache", "prune")
    assert cli("cache", "list", "--json").json["size"] == 2000
