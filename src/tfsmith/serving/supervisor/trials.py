"""Runs the trial of `model check` on a version, in a worker that no client can reach yet."""

import os
import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from tfsmith import cache, disk, process, progress
from tfsmith.models.formats import tflite
from tfsmith.models.report import Trial
from tfsmith.models.trial import child, effects, judging
from tfsmith.problems import Diagnosis, TfsmithError
from tfsmith.runtime.capi import Code
from tfsmith.serving.engines import DEFAULT_SIGNATURE
from tfsmith.serving.engines.steady import are_steady
from tfsmith.serving.options import Options
from tfsmith.serving.supervisor.checks import Needs
from tfsmith.serving.supervisor.children import Child, Lost, Unfit, load_into
from tfsmith.serving.worker_protocol import Brief, Plan, Try, Version, Way

_LOOP_OPS = {"While", "StatelessWhile", "LoopCond", "For", "ReduceDataset"}
_ABOUT_INPUTS = ("model-hangs", "model-takes-all-memory", "model-crashes")
_ADVICE = (
    "if it needs certain inputs, put them in assets.extra/tf_serving_warmup_requests; "
    "--no-trial serves it untried"
)


class _Subject(NamedTuple):
    """A model of either engine. `stateful` has the ops by which each signature could change it.

    `plan` takes the folder of the warm-up requests, if they are to be used.
    """

    plan: Callable[[Path | None], judging.Plan]
    stateful: Mapping[str, Sequence[str]]
    steady: tuple[str, ...]
    loops: bool = False


class Trials:
    """Tries each version once. `folder` keeps the inputs with which the workers warm one up."""

    def __init__(self, options: Options, folder: Path) -> None:
        self._options = options
        self._folder = folder
        self._passed: dict[str, Brief] = {}

    def passed(self, version: Version) -> Brief | None:
        """Return what the workers need to know of a version, if it has had its trial."""
        return self._passed.get(_key(version))

    def forget(self) -> None:
        """Have every version tried again, as with other libraries."""
        self._passed = {}

    def keep_only(self, served: Collection[Version]) -> None:
        """Forget all other versions."""
        kept = set(map(_key, served))
        self._passed = {key: brief for key, brief in self._passed.items() if key in kept}
        for file in self._folder.glob("*"):
            if file.name not in kept:
                file.unlink()

    def run(
        self, version: Version, worker: Child, libraries: tuple[Path, ...], needs: Needs
    ) -> None:
        """Load a version in a worker, and call each signature. Raises Unfit.

        The worker keeps its copy only if the calls cannot have changed it.
        """
        try:
            way = needs.ways[version]
            if way.is_lite:
                subject = _lite(way, partial(self._plan_in, worker, version, way.model))
            else:
                subject = self._saved_model(way, needs.custom_ops)
            brief = Brief(way, subject.loops, subject.steady, bool(subject.stateful))
            load_into([worker], libraries, version, brief)
            self._note_state(version, subject.stateful)
            if self._options.runtime.tries:
                calls = self._try(version, subject, worker)
                brief = replace(brief, rehearsal=self._folder / _key(version))
                disk.write(self._folder / _key(version), pickle.dumps(calls))
        except TfsmithError as error:
            raise Unfit(version, error, Code.FAILED_PRECONDITION) from None
        except OSError as error:
            fault = TfsmithError.of("file-error", path=error.filename, reason=error.strerror)
            raise Unfit(version, fault, Code.UNAVAILABLE) from None
        self._passed[_key(version)] = brief

    def _saved_model(self, way: Way, custom_ops: Collection[str]) -> _Subject:
        from tfsmith.models.graphs.graph import Graph
        from tfsmith.models.trial import planning, saved_models

        graph = Graph(way.model, self._options.runtime.tags)
        steady = [name for name in graph.model.signatures if are_steady(graph.ops_of(name))]
        describe = saved_models.describer(graph, custom_ops)
        return _Subject(
            partial(planning.plan, graph.model.signatures, describe, None),
            effects.changing_state(graph),
            steady=() if way.settings.engine == "xla" else tuple(steady),  # XLA may compile again
            loops=not _LOOP_OPS.isdisjoint(graph.loaded_ops()),
        )

    def _plan_in(
        self, worker: Child, version: Version, model: Path, warm_up: Path | None
    ) -> judging.Plan:
        file = self._folder / _key(version)
        worker.tell(Plan(model, warm_up, file))
        try:
            failure = worker.outcome().failure
        except Lost as how:
            raise Unfit.because(version, f"the worker {how} in its trial", Code.INTERNAL) from None
        if failure:
            raise Unfit.because(version, failure.message, failure.code)
        plan: judging.Plan = pickle.loads(file.read_bytes())
        return plan

    def _try(self, version: Version, subject: _Subject, worker: Child) -> list[dict[str, Any]]:
        """Return the calls that warm a copy up. Raises TfsmithError if a signature fails."""
        stateful = subject.stateful
        warms_up = bool(self._options.runtime.warm_up)
        planned, calls = subject.plan(version.folder if warms_up else None)
        limits = child.Limits(max(child.SECONDS, self._options.limits.timeout))
        start = partial(_in_worker, worker, version, keep=not stateful)
        events = child.conduct(start, {"calls": calls}, limits)
        trials, failures = judging.outcomes(version.location, planned, events, limits)
        if failures:
            raise TfsmithError(*map(_with_advice, failures))
        _note_untried(version, trials)
        if not warms_up:
            return []
        return [_rehearsal(call, events, trials, stateful) for call in calls]

    def _note_state(self, version: Version, stateful: Mapping[str, Sequence[str]]) -> None:
        workers = self._options.worker_count
        for name, ops in stateful.items():
            if workers > 1 and (writers := list(filter(effects.writes_state, ops))):
                progress.note(
                    f"{version.title}: signature {name!r} changes the model ({writers[0]}), and "
                    f"each of the {workers} workers has its own copy; with --workers 1 there is one"
                )


def _lite(way: Way, plan: Callable[[Path | None], judging.Plan]) -> _Subject:
    model = tflite.read(way.model)
    stateful = {}
    if model.has_variables:
        stateful = dict.fromkeys(model.signatures, ("AssignVariableOp",))
    steady: tuple[str, ...] = ()
    if are_steady(op.name for op in model.ops) and not any(op.custom for op in model.ops):
        steady = (*model.signatures, DEFAULT_SIGNATURE)
    return _Subject(plan, stateful, steady)


def _key(version: Version) -> str:
    return cache.key(os.fsencode(version.folder), version.stamp)


def _in_worker(
    worker: Child, version: Version, folder: Path, _patience: float, *, keep: bool
) -> process.Finished:
    worker.tell(Try(version, folder, keep))
    try:
        worker.outcome()
    except Lost:
        return process.Finished(worker.process.returncode, "")
    return process.Finished(0, "")


def _with_advice(failure: Diagnosis) -> Diagnosis:
    """The catalogue's advice names options of `model check`."""
    if failure.id in _ABOUT_INPUTS:
        return replace(failure, fix=_ADVICE)
    return failure


def _note_untried(version: Version, trials: Mapping[str, Trial]) -> None:
    for name, trial in trials.items():
        if trial.outcome != "answered":
            reason = trial.reason.removesuffix(f"; {judging.GIVE_INPUTS}")
            progress.note(f"{version.title}: signature {name!r} was not tried, as {reason}")


def _rehearsal(
    call: Mapping[str, Any],
    events: Mapping[str, Sequence[child.Event]],
    trials: Mapping[str, Trial],
    stateful: Collection[str],
) -> dict[str, Any]:
    """Return a call with just the inputs that it answered, or with none if it may not run."""
    name = call["name"]
    if name in stateful or trials[name].outcome != "answered":
        return {**call, "attempts": []}
    refused = len(events[name]) - 1
    return {**call, "attempts": [call["attempts"][refused]]}
