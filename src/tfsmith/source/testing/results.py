"""Reads each test's result from Bazel's build events and its test.xml, and says what is wrong."""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import msgspec

from tfsmith.problems import Diagnosis, diagnose
from tfsmith.source.running.events import TestSummary
from tfsmith.source.testing import queries

LOG_LINES = 40

_PRINTED = re.compile(
    r"^(@?[\w.~-]*//\S+)\s+(\(cached\) )?(PASSED|FAILED|TIMEOUT|FLAKY)\b.*?([\d.]+)s$", re.MULTILINE
)
_STARTED = "[ RUN      ]"
_FAILED_CASE = re.compile(r"^\[  FAILED  \] (\w\S*\.[^\s,]+).* ms\)")


class TestResult(msgspec.Struct, frozen=True):
    """One test target. `cases` counts those that ran, and `failures` names those that failed."""

    label: str
    status: str
    cached: bool
    seconds: float
    cases: int
    failures: tuple[str, ...]
    log: Path


class _Outcome(NamedTuple):
    label: str
    status: str
    cached: bool
    seconds: float


def read(logs: Path, summaries: dict[str, TestSummary], output: str) -> Iterator[TestResult]:
    """Yield the outcomes. `logs` is bazel-testlogs. A Bazel with no events has only `output`."""
    for outcome in list(_from_events(summaries)) or _from_output(output):
        folder = (logs / queries.path_of(outcome.label)).resolve()
        shards = sorted(folder.glob("shard_*/")) or [folder]
        cases = 0
        failures: list[str] = []
        log = shards[0] / "test.log"
        for shard in shards:
            ran, failed = _cases(shard)
            cases += ran
            failures += failed
            if failed:
                log = shard / "test.log"
        yield TestResult(*outcome, cases, tuple(failures), log)


def diagnoses_of(tests: tuple[TestResult, ...], only: str | None) -> tuple[Diagnosis, ...]:
    """Return the problem, if a test failed or none ran. `only` is the filter that was given."""
    failed = [test for test in tests if test.status not in ("passed", "flaky")]
    if failed:
        first = failed[0]
        evidence = [*_failing_lines(first.log), f"whole log: {first.log}"]
        case = first.failures[0] if first.failures else "'*'"
        return (
            diagnose("tests-failed", evidence, count=len(failed), total=len(tests), filter=case),
        )
    filter_matched_nothing = only and not any(test.cases for test in tests)
    if not tests or filter_matched_nothing:
        return (diagnose("no-test-ran", filter=only),)
    return ()


def _from_events(summaries: dict[str, TestSummary]) -> Iterator[_Outcome]:
    for label, summary in sorted(summaries.items()):
        cached = 0 < summary.total_run_count == summary.total_num_cached
        seconds = round(int(summary.total_run_duration_millis) / 1000, 1)
        yield _Outcome(label, summary.overall_status.lower(), cached, seconds)


def _from_output(output: str) -> Iterator[_Outcome]:
    for label, cached, status, seconds in _PRINTED.findall(output):
        yield _Outcome(label, status.lower(), bool(cached), float(seconds))


def _cases(shard: Path) -> tuple[int, list[str]]:
    """Return how many cases ran, and which failed.

    For a program that crashed, or that wrote no test.xml, Bazel writes one with no class name.
    Then only the log shows how far it came.
    """
    try:
        listed = ElementTree.parse(shard / "test.xml").findall(".//testcase[@classname]")
    except (OSError, ElementTree.ParseError):
        listed = []
    ran = [case for case in listed if case.get("status") != "notrun"]
    if not ran:
        return _cases_in_log(shard / "test.log")
    failed = [case for case in ran if case.find("failure") is not None]
    return len(ran), [f"{case.get('classname')}.{case.get('name')}" for case in failed]


def _cases_in_log(log: Path) -> tuple[int, list[str]]:
    count = 0
    failures = []
    for line in _lines(log):
        if line.startswith(_STARTED):
            count += 1
        failures += _FAILED_CASE.findall(line)
    return count, failures


def _failing_lines(log: Path) -> list[str]:
    """Return the output of the first case that failed or, after a crash, of the last to start."""
    case: deque[str] = deque(maxlen=LOG_LINES)
    for line in _lines(log):
        if line.startswith(_STARTED):
            case.clear()
        case.append(line.rstrip()[:300])
        if line.startswith("[  FAILED  ]"):
            break
    return list(case)


def _lines(log: Path) -> Iterator[str]:
    if log.exists():  # a test that could not be built has none
        with log.open(encoding="utf-8", errors="replace") as lines:
            yield from lines
