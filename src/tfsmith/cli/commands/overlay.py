"""`tfsmith overlay`."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfsmith.cli import options, values
from tfsmith.cli.output import print_diagnoses, print_json
from tfsmith.problems import printable

if TYPE_CHECKING:
    from tfsmith.overlay import Plan

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("overlay")
@click.argument("checkout", metavar="SERVING_CHECKOUT", type=values.FOLDER)
@click.argument("more_ops", metavar="", nargs=-1, type=values.PATH)
@options.ops_option
@click.option(
    "--target", metavar="LABEL", help="The binary to link the ops into. Default: the model server."
)
@click.option("--dep", multiple=True, metavar="LABEL", help="Another Bazel dependency of the ops.")
@click.option("--undo", is_flag=True, help="Remove every op that this command added.")
@click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")
@click.option("-y", "--yes", is_flag=True, help="Make the changes without asking.")
@options.json_option
def command(
    checkout: Path,
    more_ops: tuple[Path, ...],
    ops: tuple[Path, ...],
    target: str | None,
    dep: tuple[str, ...],
    undo: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Add custom ops to a TensorFlow Serving checkout.

    It shows the diff first, and ends with the command that builds the server. Running it again
    brings the ops' copies up to date.
    """
    from tfsmith import overlay

    checkout = checkout.resolve()
    if undo:
        _check_undo(ops + more_ops, target, dep)
        plan = overlay.plan_undo(checkout)
    elif ops:
        plan = overlay.plan(checkout, ops + more_ops, target or overlay.MODEL_SERVER, dep)
    else:
        raise click.UsageError("Give --ops PATH, or --undo.")

    diff = "".join(change.diff() for change in plan.changes)
    if not as_json:
        _print_preview(plan, diff)
    applying = bool(plan.changes) and not dry_run
    if applying:
        if not _confirmed(without_asking=yes or as_json):
            return 1
        overlay.apply(checkout, plan.changes)

    if as_json:
        _print_json(plan, diff, applying)
    else:
        _print_outcome(diff, applying)
        _print_build_command(plan, checkout)
    return 0


def _check_undo(ops: tuple[Path, ...], target: str | None, dep: tuple[str, ...]) -> None:
    if ops or target or dep:
        raise click.UsageError(
            "--undo removes every op, so it cannot be used with --ops, --target or --dep."
        )


def _confirmed(*, without_asking: bool) -> bool:
    interactive = os.isatty(0) and os.isatty(1)
    if without_asking or not interactive:
        return True
    return click.confirm("Make these changes?", default=True)


def _print_preview(plan: "Plan", diff: str) -> None:
    for line in printable(diff).splitlines():
        click.secho(line, fg=_COLOURS.get(line[:1]))
    print_diagnoses(plan.warnings, "warning")


def _print_json(plan: "Plan", diff: str, applied: bool) -> None:
    print_json(
        {
            "changed": applied,
            "files": [change.path for change in plan.changes],
            "diff": diff,
            "labels": plan.labels,
            "command": plan.command,
            "warnings": plan.warnings,
            "diagnoses": [],
        }
    )


def _print_outcome(diff: str, applied: bool) -> None:
    if diff:
        click.echo()
    if applied:
        click.echo("Done.")
    elif diff:
        click.echo("Nothing was changed.")
    else:
        click.echo("Nothing to change.")


def _print_build_command(plan: "Plan", checkout: Path) -> None:
    if plan.command:
        build = f"cd {shlex.quote(str(checkout))} && {shlex.join(plan.command)}"
        click.echo(f"Build it with:\n  {printable(build)}")
