"""`tfsmith op test`."""

from collections.abc import Sequence
from pathlib import Path

import click

from tfsmith.cli import values
from tfsmith.cli.options import json_option, pythons_option, releases_option
from tfsmith.cli.output import print_diagnoses, print_json, print_table
from tfsmith.ops import installations as chosen
from tfsmith.ops import project
from tfsmith.ops.testing import runner
from tfsmith.problems import printable

_MARKS = {"passed": "ok", "failed": "FAILED", "skipped": "skipped", "crashed": "CRASHED"}


@click.command("test")
@click.argument("path", default=".", type=values.PATH)
@pythons_option
@releases_option
@click.option("-k", "selection", metavar="EXPRESSION", help="Run the tests that match, as pytest.")
@json_option
def command(
    path: Path,
    pythons: tuple[str, ...],
    releases: tuple[str, ...],
    selection: str | None,
    as_json: bool,
) -> int:
    """Build an op project, and test it with each TensorFlow named.

    PATH is the project's folder or file; the default is the current folder. If no TensorFlow is
    named and the active environment has none, the project's `tf` setting names the releases.
    """
    ops = project.read_all([path])
    installations = chosen.named(pythons, releases) or chosen.default(ops[0].tf)
    runs = [runner.run(ops, installation, selection) for installation in installations]
    diagnoses = list(dict.fromkeys(found for run in runs for found in run.diagnoses))
    if as_json:
        print_json({"passed": not diagnoses, "runs": runs, "diagnoses": diagnoses})
    else:
        _print_failures(runs)
        _print_grid(runs)
        print_diagnoses(diagnoses)
    return 1 if diagnoses else 0


def _print_failures(runs: Sequence[runner.Run]) -> None:
    """Print each failed test once, as the first release to fail it saw it."""
    shown = set()
    for run in runs:
        for one in run.tests:
            if one.detail and one.test not in shown:
                shown.add(one.test)
                click.secho(printable(f"{one.test}, with TensorFlow {run.tensorflow}"), bold=True)
                click.echo(printable(one.detail) + "\n")


def _print_grid(runs: Sequence[runner.Run]) -> None:
    columns = [{one.test: _MARKS[one.outcome] for one in run.tests} for run in runs]
    rows = [
        ["", *(run.tensorflow for run in runs)],
        ["build", *("ok" if run.library else "FAILED" for run in runs)],
    ]
    for test in dict.fromkeys(test for column in columns for test in column):
        rows.append([test, *(column.get(test, "-") for column in columns)])
    passed = [sum(one.outcome == "passed" for one in run.tests) for run in runs]
    rows.append(["passed", *(f"{n}/{len(run.tests)}" for n, run in zip(passed, runs, strict=True))])
    print_table(rows)
