"""Reads what Bazel did from its build events, which are one JSON object on each line."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

_SUMMARY = re.compile(r"^INFO: \d+ process(?:es)?[:,] (.*?)\.?\r?$", re.MULTILINE)
_PLACES = {"remote cache hit": "remote_cache", "disk cache hit": "disk_cache", "remote": "remote"}
_BOOKKEEPING = ("total", "internal", "action cache hit")


class Actions(msgspec.Struct, frozen=True):
    """How many of a command's actions came from each cache, and how many ran where."""

    remote_cache: int = 0
    disk_cache: int = 0
    remote: int = 0
    local: int = 0


class TestSummary(msgspec.Struct, frozen=True, rename="camel"):
    """One test target, over all its shards and runs. JSON has a 64-bit number as text."""

    overall_status: str = "NO_STATUS"
    total_run_count: int = 0
    total_num_cached: int = 0
    total_run_duration_millis: str = "0"


class _Runner(msgspec.Struct, frozen=True):
    name: str = ""
    count: int = 0


class _ActionSummary(msgspec.Struct, frozen=True, rename="camel"):
    runner_count: tuple[_Runner, ...] = ()


class _Metrics(msgspec.Struct, frozen=True, rename="camel"):
    action_summary: _ActionSummary = _ActionSummary()


class _Target(msgspec.Struct, frozen=True):
    label: str


class _Id(msgspec.Struct, frozen=True, rename="camel"):
    test_summary: _Target | None = None


class _Event(msgspec.Struct, frozen=True, rename="camel"):
    id: _Id = _Id()
    build_metrics: _Metrics | None = None
    test_summary: TestSummary | None = None


class Events(msgspec.Struct, frozen=True):
    """`tests` has each test's summary by its label."""

    actions: Actions
    tests: dict[str, TestSummary]


def read(file: Path, output: str) -> Events:
    """Return what one command did. Where its events hold no counts, its `output` gives them."""
    runners = []
    tests = {}
    for event in _events(file):
        if event.build_metrics:
            counted = event.build_metrics.action_summary.runner_count
            runners = [(each.name, each.count) for each in counted]
        if event.id.test_summary and event.test_summary:
            tests[event.id.test_summary.label] = event.test_summary
    if runners:
        return Events(_actions(runners), tests)
    return Events(count(output), tests)


def count(output: str) -> Actions:
    """Return the counts in the summary that Bazel prints, which is all that one before 5 has."""
    summaries = _SUMMARY.findall(output)
    if not summaries:
        return Actions()
    found = re.findall(r"(\d+) ([\w -]+)", summaries[-1])
    return _actions([(kind, int(number)) for number, kind in found])


def _events(file: Path) -> Iterator[_Event]:
    """Yield the events about tests and runners. The many that describe files are not decoded."""
    if not file.exists():
        return
    decoder = msgspec.json.Decoder(_Event)
    with file.open("rb") as lines:
        for line in lines:
            is_wanted = b'"testSummary"' in line or b'"runnerCount"' in line
            # A Bazel that was killed leaves its last line unfinished.
            if is_wanted and line.endswith(b"\n"):
                yield decoder.decode(line)


def _actions(runners: list[tuple[str, int]]) -> Actions:
    """Add up the runners' counts, less Bazel's own bookkeeping, which no cache holds."""
    counts = dict.fromkeys(Actions.__struct_fields__, 0)
    for name, number in runners:
        if name not in _BOOKKEEPING:
            counts[_PLACES.get(name, "local")] += number
    return Actions(**counts)
