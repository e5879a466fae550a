"""Runs TensorFlow's own C++ tests, named by label or by source file."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import msgspec

from tfsmith import process, progress
from tfsmith.host import platforms
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.source.plan import Plan
from tfsmith.source.running import stages
from tfsmith.source.running.calls import Caller

TESTS_FAILED = 3  # Bazel's exit status when all was built, and a test failed
NO_TESTS = 4
LOG_LINES = 40

_SUMMARY = re.compile(
    r"^(@?[\w.~-]*//\S+)\s+(\(cached\) )?(PASSED|FAILED|TIMEOUT|FLAKY)\b.*?([\d.]+)s$", re.MULTILINE
)


class Outcome(msgspec.Struct, frozen=True):
    """One test target. `cases` counts those that ran, and `failures` names those that failed."""

    label: str
    status: str
    cached: bool
    seconds: float
    cases: int
    failures: tuple[str, ...]
    log: Path


class Report(msgspec.Struct, frozen=True):
    """The outcomes, and what is wrong with them."""

    tests: tuple[Outcome, ...]
    diagnoses: tuple[Diagnosis, ...]
    warnings: tuple[Diagnosis, ...]


def is_label(name: str) -> bool:
    """Return whether a name is a Bazel label, and not a file."""
    return name.startswith(("//", "@"))


def relative(name: str, source: str) -> str:
    """Return a file's path in the tree, given from there or from the shell's folder."""
    path = Path(name.replace("\\", "/"))
    tree = Path(os.path.expanduser(source)).resolve()
    if path.exists() and path.resolve().is_relative_to(tree):
        path = path.resolve().relative_to(tree)
    return path.as_posix()


def run(plan: Plan, names: Sequence[str], only: str | None) -> Report:
    """Build and run tests; `only` is a GoogleTest filter. A failed build raises TfsmithError."""
    _check_files(plan, names)
    bazel = Caller(plan)
    with stages.prepared(plan):
        labels = _labels(bazel, names)
        with progress.step(f"Test {' '.join(labels)}"):
            arguments = ["--test_output=summary", "--test_summary=short"]
            arguments += [f"--test_filter={only}"] if only else []
            output = _bazel(bazel, "test", *arguments, *labels, allow=(TESTS_FAILED, NO_TESTS))
        tests = tuple(_outcome(plan, found) for found in _SUMMARY.finditer(output))
    return Report(tests, _judge(tests, only), tuple(bazel.warnings))


def debug(plan: Plan, names: Sequence[str], only: str | None) -> int:
    """Build one test and hand it to gdb. Returns gdb's exit status."""
    if not shutil.which("gdb"):
        fix = platforms.install_command(plan.platform, ["gdb"])
        raise TfsmithError.of("system-package-missing", fix=fix, program="gdb")
    _check_files(plan, names)
    bazel = Caller(plan)
    with stages.prepared(plan):
        labels = _query(bazel, f"tests({' + '.join(map(_quoted, _labels(bazel, names)))})")
        if len(labels) != 1:
            message = f"--gdb takes one test, and these are {len(labels)}"
            raise TfsmithError.of("bad-usage", labels[:10], message=message, command="tfsmith test")
        with progress.step(f"Build {labels[0]}"):
            _bazel(bazel, "build", *labels)
    tree = Path(stages.here(plan.bazel.tree))
    program = tree / "bazel-bin" / _folder(labels[0])
    runfiles = f"{program}.runfiles"
    env = os.environ | {"TEST_SRCDIR": runfiles, "TEST_WORKSPACE": "org_tensorflow"}
    # Debug information names sources relative to the execution root.
    argv = ["gdb", "--quiet", f"--directory={tree}", f"--directory={tree / 'bazel-tree'}", "--args"]
    argv += [str(program), *([f"--gtest_filter={only}"] if only else [])]
    return process.attach(argv, env=env, cwd=Path(runfiles, "org_tensorflow"))


def _check_files(plan: Plan, names: Sequence[str]) -> None:
    tree = Path(stages.here(plan.source_tree))
    for name in names:
        if not is_label(name) and not (tree / name).is_file() and not plan.pinned.patches:
            same = (tree / "tensorflow").rglob(PurePosixPath(name).name or "?")
            nearest = next((file.relative_to(tree).as_posix() for file in same), None)
            raise TfsmithError.of("test-not-found", file=name, nearest=nearest)


def _labels(bazel: Caller, names: Sequence[str]) -> list[str]:
    found = [[name] if is_label(name) else _tests_of(bazel, name) for name in names]
    return list(dict.fromkeys(label for labels in found for label in labels))


def _tests_of(bazel: Caller, file: str) -> list[str]:
    """Only Bazel knows the names that macros make. Each query loads one package and no more."""
    tree = Path(stages.here(bazel.plan.bazel.tree))
    packages = [
        folder.as_posix()
        for folder in PurePosixPath(file).parents[:-1]
        if any((tree / folder / name).is_file() for name in ("BUILD", "BUILD.bazel"))
    ]
    with progress.step(f"Ask Bazel which test is built from {file}"):
        sources = [f"//{each}:{file.removeprefix(f'{each}/')}" for each in packages[:1]]
        # A test can lie in a package above, and take the file through a filegroup.
        for package in packages:
            pattern = "|".join(map(re.escape, sources))
            users = f"attr(srcs, {_quoted(f'({pattern})[],]')}, {_quoted(f'//{package}:all')})"
            if tests := _query(bazel, f"kind(_test, {users})"):
                return tests
            sources += _query(bazel, f"kind(filegroup, {users})")
    raise TfsmithError.of("test-not-found", file=file)


def _quoted(word: str) -> str:
    """Bazel's query language has no escapes, and no label of TensorFlow's holds a quote."""
    return '"' + word.replace('"', "") + '"'


def _query(bazel: Caller, expression: str) -> list[str]:
    return re.findall(r"^@?[\w.~-]*//\S+:\S+$", _bazel(bazel, "query", expression), re.MULTILINE)


def _bazel(bazel: Caller, verb: str, *arguments: str, allow: tuple[int, ...] = ()) -> str:
    finished = bazel.run(bazel.plan.bazel.command(verb, *arguments), f"bazel {verb}", allow)
    return finished.output.replace("\r\n", "\n")


def _folder(label: str) -> str:
    return label.partition("//")[2].replace(":", "/")


def _outcome(plan: Plan, summary: re.Match[str]) -> Outcome:
    label, cached, status, seconds = summary.groups()
    folder = Path(stages.here(plan.bazel.tree), "bazel-testlogs", _folder(label)).resolve()
    cases, failures, log = 0, [], folder / "test.log"
    for shard in sorted(folder.glob("shard_*/test.log")) or [log]:
        with shard.open(encoding="utf-8", errors="replace") as lines:
            for line in lines:
                cases += line.startswith("[ RUN      ]")
                if failed := re.match(r"\[  FAILED  \] (\w\S*\.[^\s,]+).* ms\)", line):
                    failures.append(failed[1])
                    log = shard
        log = log if log.exists() else shard
    return Outcome(label, status.lower(), bool(cached), float(seconds), cases, tuple(failures), log)


def _judge(tests: tuple[Outcome, ...], only: str | None) -> tuple[Diagnosis, ...]:
    failed = [test for test in tests if test.status not in ("passed", "flaky")]
    if failed:
        first = failed[0]
        evidence = [*_failing_lines(first.log), f"whole log: {first.log}"]
        case = first.failures[0] if first.failures else "'*'"
        return (
            diagnose("tests-failed", evidence, count=len(failed), total=len(tests), filter=case),
        )
    if not tests or (only and not any(test.cases for test in tests)):
        return (diagnose("no-test-ran", filter=only),)
    return ()


def _failing_lines(log: Path) -> list[str]:
    """The output of the first case that failed or, if the program crashed, of the last to start."""
    from collections import deque

    case: deque[str] = deque(maxlen=LOG_LINES)
    with log.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if line.startswith("[ RUN      ]"):
                case.clear()
            case.append(line.rstrip()[:300])
            if line.startswith("[  FAILED  ]"):
                break
    return list(case)
