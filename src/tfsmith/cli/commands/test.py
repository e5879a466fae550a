"""`tfsmith test`."""

import posixpath
from typing import TYPE_CHECKING, Any

import click
import msgspec
from msgspec.structs import replace

from tfsmith.cli import output, values
from tfsmith.cli.build_command import BuildCommand
from tfsmith.cli.build_options import build_options, offline_option
from tfsmith.cli.build_values import library_options
from tfsmith.source.job import BuildJob

if TYPE_CHECKING:
    from tfsmith.source.testing.results import TestResult


@click.command(cls=BuildCommand)
@click.argument("source", type=values.SOURCE)
@click.argument("tests", nargs=-1, type=values.PATH_TEXT, required=True)
@click.option(
    "--filter", "only", metavar="PATTERN", help="Run these cases, such as 'Scanner*.Any'."
)
@click.option("--gdb", is_flag=True, help="Build one test with symbols, and start it in gdb.")
@offline_option
@build_options
def command(
    source: str,
    tests: tuple[str, ...],
    only: str | None,
    gdb: bool,
    as_json: bool,
    **options: Any,
) -> int:
    """Run TensorFlow's own C++ tests.

    SOURCE is as for build. TESTS are labels or source files. Arguments after -- go to Bazel.
    """
    from tfsmith.source import testing

    if gdb and as_json:
        raise click.UsageError("--gdb is interactive, so it cannot go with --json")
    names = [_label_or_relative_path(test, source) for test in tests]
    plan = _job(source, names, options, gdb).runnable()
    output.print_diagnoses(plan.warnings, "warning")
    if gdb:
        return min(testing.debug(plan, names, only), 1)
    report = testing.run(plan, names, only)
    if as_json:
        warnings = plan.warnings + report.warnings
        output.print_json(msgspec.structs.asdict(report) | {"warnings": warnings})
    else:
        output.print_table([_row(test) for test in report.tests])
        output.print_diagnoses(report.diagnoses)
    return output.exit_status(report.diagnoses)


def _label_or_relative_path(test: str, source: str) -> str:
    from tfsmith.source import testing

    if testing.is_label(test):
        return test
    return testing.relative(test, source)


def _job(source: str, names: list[str], options: dict[str, Any], gdb: bool) -> BuildJob:
    """Return a build of the first test's package. Only its plan is used, to drive the tests."""
    folders = [_folder(name) for name in names]
    package = folders[0].replace(" ", "")
    job = BuildJob.of(source, library_options(options | {"target": f"//{package}:all"}))
    if not (gdb or job.request.debug):
        return job
    debug_in = (*job.request.debug_in, *folders)
    return replace(job, request=replace(job.request, debug=True, debug_in=debug_in))


def _folder(name: str) -> str:
    from tfsmith.source.testing import is_label

    if is_label(name):
        _, _, in_repository = name.partition("//")
        package, _, _ = in_repository.partition(":")
        return package.removesuffix("/...")
    return posixpath.dirname(name)


def _row(test: "TestResult") -> tuple[str, ...]:
    cases = f"{test.cases - len(test.failures)} of {test.cases} cases"
    took = "cached" if test.cached else f"{test.seconds} s"
    return test.status.upper(), test.label, cases, took
