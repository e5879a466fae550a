"""Runs TensorFlow's own C++ tests, named by label or by source file."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import msgspec

from tfsmith import process, progress
from tfsmith.host import platforms
from tfsmith.problems import Diagnosis, TfsmithError
from tfsmith.source.plan import Plan
from tfsmith.source.running import stages
from tfsmith.source.running.bazel_commands import BazelRunner
from tfsmith.source.testing import queries, results, targets, trimmed
from tfsmith.source.testing.results import TestResult

TESTS_FAILED = 3  # Bazel's exit status when all was built, and a test failed
NO_TESTS = 4


class TestReport(msgspec.Struct, frozen=True):
    """The outcomes, and what is wrong with them."""

    tests: tuple[TestResult, ...]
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


def run(plan: Plan, names: Sequence[str], only: str | None) -> TestReport:
    """Build and run tests; `only` is a GoogleTest filter. A failed build raises TfsmithError."""
    _check_files(plan, names)
    bazel = BazelRunner(plan)
    tests: list[TestResult] = []
    arguments = ["--test_output=summary", "--test_summary=short"]
    if only:
        arguments.append(f"--test_filter={only}")
    with stages.prepared(plan):
        for flags, labels in _groups(bazel, names).items():
            with progress.step(f"Test {' '.join(labels)}"):
                command = plan.bazel.command("test", *flags, *arguments, *labels)
                allowed = (TESTS_FAILED, NO_TESTS)
                finished, events = bazel.run_with_events(command, "bazel test", allowed)
            logs = Path(stages.resolve_placeholders(plan.bazel.tree), "bazel-testlogs")
            tests += results.read(logs, events.tests, finished.output.replace("\r\n", "\n"))
    return TestReport(tuple(tests), results.diagnoses_of(tuple(tests), only), tuple(bazel.warnings))


def debug(plan: Plan, names: Sequence[str], only: str | None) -> int:
    """Build one test and hand it to gdb. Returns gdb's exit status."""
    if not shutil.which("gdb"):
        fix = platforms.install_command(plan.platform, ["gdb"])
        raise TfsmithError.of("system-package-missing", fix=fix, program="gdb")
    _check_files(plan, names)
    bazel = BazelRunner(plan)
    with stages.prepared(plan):
        flags, label = _only_test(bazel, names)
        with progress.step(f"Build {label}"):
            queries.call(bazel, "build", *flags, label)
    tree = Path(stages.resolve_placeholders(plan.bazel.tree))
    program = tree / "bazel-bin" / queries.path_of(label)
    runfiles = f"{program}.runfiles"
    env = os.environ | {"TEST_SRCDIR": runfiles, "TEST_WORKSPACE": "org_tensorflow"}
    # Debug information names sources relative to the execution root.
    argv = ["gdb", "--quiet", f"--directory={tree}", f"--directory={tree / 'bazel-tree'}", "--args"]
    argv.append(str(program))
    if only:
        argv.append(f"--gtest_filter={only}")
    return process.attach(argv, env=env, cwd=Path(runfiles, "org_tensorflow"))


def _only_test(bazel: BazelRunner, names: Sequence[str]) -> tuple[tuple[str, ...], str]:
    """Return the flags and the label of a test. Raises TfsmithError unless exactly one is named."""
    groups = _groups(bazel, names)
    # A label that needs no flags can be a pattern or a suite.
    patterns = " + ".join(map(queries.quoted, groups.pop((), [])))
    labels = []
    if patterns:
        labels = queries.labels(bazel, f"tests({patterns})")
    for group in groups.values():
        labels += group
    if len(labels) != 1:
        message = f"--gdb takes one test, and these are {len(labels)}"
        raise TfsmithError.of("bad-usage", labels[:10], message=message, command="tfsmith test")
    return next(iter(groups), ()), labels[0]


def _check_files(plan: Plan, names: Sequence[str]) -> None:
    if plan.pinned.patches:
        return  # a patch can add the file
    tree = Path(stages.resolve_placeholders(plan.source_tree))
    for name in names:
        if is_label(name) or (tree / name).is_file():
            continue
        same_name = (tree / "tensorflow").rglob(PurePosixPath(name).name or "?")
        nearest = next((file.relative_to(tree).as_posix() for file in same_name), None)
        raise TfsmithError.of("test-not-found", file=name, nearest=nearest)


def _groups(bazel: BazelRunner, names: Sequence[str]) -> dict[tuple[str, ...], list[str]]:
    """Return the labels to test, by the further flags that they need."""
    groups: dict[tuple[str, ...], dict[str, None]] = {}
    for name in dict.fromkeys(names):
        flags: tuple[str, ...] = ()
        label = name
        if not is_label(name):
            flags, label = trimmed.buildable(bazel, name, targets.test_of(bazel, name))
        groups.setdefault(flags, {})[label] = None
    return {flags: list(labels) for flags, labels in groups.items()}
