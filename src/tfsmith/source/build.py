"""Runs a plan to its end: compile, package, verify, deliver."""

import time
from pathlib import Path

import msgspec

from tfsmith import progress
from tfsmith.problems import Diagnosis
from tfsmith.source import delivery
from tfsmith.source.manifest import Manifest
from tfsmith.source.plan import Plan
from tfsmith.source.running import calls, stages
from tfsmith.source.steps import Run


class Built(msgspec.Struct, frozen=True):
    """`verified` is what the program that used the result printed; a label's is not run."""

    folder: Path
    manifest: Manifest
    verified: str | None
    log: Path
    actions: calls.Actions
    bazel_seconds: float
    warnings: tuple[Diagnosis, ...]


def build(plan: Plan, folder: Path) -> Built:
    """Build into `folder`. Raises TfsmithError, with the log of a program that failed."""
    delivery.check(folder)
    bazel = calls.Caller(plan)
    compiling, *finishing = plan.building
    (command,) = compiling.steps
    assert isinstance(command, Run)
    with stages.prepared(plan) as workspace:
        start = time.monotonic()
        with progress.step(compiling.title):
            actions = calls.count(bazel.run(command, f'"{compiling.title}"').output)
        seconds = round(time.monotonic() - start, 1)
        said = [stages.run(stage, workspace) for stage in finishing]
        manifest = delivery.deliver(plan, Path(stages.here(plan.product)), folder)
    verified = None if plan.pinned.label else said[-1]
    log = Path(stages.here(plan.bazel.log))
    return Built(folder, manifest, verified, log, actions, seconds, tuple(bazel.warnings))
