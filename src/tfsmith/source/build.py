"""Runs a plan to its end: compile, package, verify, deliver."""

import time
from pathlib import Path

import msgspec

from tfsmith import progress
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.source.plan import Plan
from tfsmith.source.results import delivery
from tfsmith.source.results.manifest import Manifest
from tfsmith.source.running import bazel_commands, events, stages
from tfsmith.source.selective import comparison
from tfsmith.source.selective.comparison import Comparison
from tfsmith.source.steps import Run


class Built(msgspec.Struct, frozen=True):
    """`verified` is what the program that used the result printed; a label's is not run.

    `comparison` is that of a build for some models with the stock runtime.
    """

    folder: Path
    manifest: Manifest
    verified: str | None
    log: Path
    actions: events.Actions
    bazel_seconds: float
    warnings: tuple[Diagnosis, ...]
    comparison: Comparison | None = None


def preflight(plan: Plan) -> tuple[Diagnosis, ...]:
    """Try the toolchain, and compile no more. Returns the warnings. Raises TfsmithError."""
    bazel = bazel_commands.BazelRunner(plan)
    with stages.prepared(plan) as workspace:
        stages.run(plan.preflight, workspace, bazel.perform)
    return tuple(bazel.warnings)


def build(plan: Plan, folder: Path) -> Built:
    """Build into `folder`. Raises TfsmithError, with the log of a program that failed.

    If packaging or verification fails, what was compiled is first put in `folder`/unverified.
    """
    delivery.check(folder)
    bazel = bazel_commands.BazelRunner(plan)
    stock, warnings = _stock_runtime(plan)
    compared = None
    compiling, packaging, *verifying = plan.building
    (command,) = compiling.steps
    assert isinstance(command, Run)
    with stages.prepared(plan) as workspace:
        start = time.monotonic()
        try:
            stages.run(plan.preflight, workspace, bazel.perform)
        except TfsmithError as error:
            # A bundle holds what its target needs, which for a label can be less than the trial's.
            if error.diagnoses[0].id != "bundle-incomplete":
                raise
        with progress.step(compiling.title):
            actions = bazel.run_with_events(command, f'"{compiling.title}"')[1].actions
        seconds = round(time.monotonic() - start, 1)
        with delivery.keeping_unverified(plan, folder, packaged=False):
            stages.run(packaging, workspace)
        with delivery.keeping_unverified(plan, folder, packaged=True):
            said = [stages.run(stage, workspace) for stage in verifying]
            if plan.runtime and stock:
                compared = comparison.compare(plan, plan.runtime, stock)
                warnings += compared.warnings()
        for warning in warnings:
            progress.warn(warning)
        manifest = delivery.deliver(plan, Path(stages.resolve_placeholders(plan.product)), folder)
    log = Path(stages.resolve_placeholders(plan.bazel.log))
    every = (*bazel.warnings, *warnings)
    verified = said[-1] if said else None
    return Built(folder, manifest, verified, log, actions, seconds, every, compared)


def _stock_runtime(plan: Plan) -> tuple[comparison.Stock | None, list[Diagnosis]]:
    """A machine on which the stock runtime cannot be installed may well be why one builds."""
    if not plan.runtime:
        return None, []
    reason = "--offline cannot install the stock runtime"
    if not plan.site.bundle:
        try:
            return comparison.provision(plan, plan.runtime), []
        except TfsmithError as error:
            reason = error.diagnoses[0].summary
    return None, [diagnose("model-not-compared", [reason], what="each model")]
