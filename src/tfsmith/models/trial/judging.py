"""Tells a model that cannot answer from one that only refuses invented inputs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfsmith.models.report import Source, Trial
from tfsmith.models.trial.child import Event, Limits
from tfsmith.problems import Diagnosis, diagnose, quoted
from tfsmith.shipped.trials import LOAD

GIVE_INPUTS = "give it real inputs with --inputs FILE"
# What a runtime says at the first call, of a thing that it lacks whatever the inputs are.
_LACKS = re.compile(
    r"current platform \S+ is not among|XlaCallModuleOp with version|Cannot deserialize computation"
    r"|No (registered .* )?OpKernel|Op type not registered|Detected unsupported operations"
    r"|only supports? (the )?NHWC|NCHW.* not supported|tfsmith built this TensorFlow without"
    r"|unresolved custom op|Select TensorFlow op|Didn't find op for|lacks data"
    r"|Table not initialized|uninitialized value|Could not find variable|Resource .* does not exist"
    r"|is stateful, and XLA cannot|must feed a value for placeholder"
    r"|iterator has not been initialized"
)
_PATH = re.compile(r"(?<![\w/])/[\w.-]+/[^\s'\":;,]*")
_ORIGINS = {"given": "yours", "warm-up": "those of its warm-up requests", "generated": "invented"}
_SHOWN = 4


class Planned(NamedTuple):
    """What a trial means to do with a signature: call it, or pass it over for a `reason`."""

    source: Source | None
    reason: str = ""
    takes_inputs: bool = True


Plan = tuple[dict[str, Planned], list[dict[str, Any]]]
"""What is to be done with each signature, and the calls for the child."""


def outcomes(
    model: Path | str,
    planned: Mapping[str, Planned],
    events: Mapping[str, list[Event]],
    limits: Limits,
) -> tuple[dict[str, Trial], list[Diagnosis]]:
    """Return what became of each signature, and a diagnosis for each step that failed."""
    diagnoses = []
    loading = events[LOAD][-1]
    if loading.state != "answered":
        diagnoses.append(_failure(model, loading, None, limits))
    trials = {}
    for name, plan in planned.items():
        happened = events.get(name)
        if loading.state != "answered":
            trials[name] = Trial("failed", None, "the model does not load")
        elif not happened:
            trials[name] = Trial(
                "not tried", None, plan.reason or "an earlier call ended the trial"
            )
        elif happened[-1].state == "answered":
            trials[name] = Trial("answered", plan.source)
        elif fault := _models_own_fault(happened, plan):
            diagnoses.append(_failure(model, fault, plan.source, limits))
            trials[name] = Trial("failed", plan.source, f"see {diagnoses[-1].id}")
        else:
            said = _lines(happened[0].message)[:1] or ["with no message"]
            reason = f"it refuses invented inputs ({said[0][:160]}); {GIVE_INPUTS}"
            trials[name] = Trial("not tried", None, reason)
    return trials, diagnoses


def _models_own_fault(events: Sequence[Event], plan: Planned) -> Event | None:
    """Return the event that shows that a signature cannot answer, if one does."""
    last = events[-1]
    if last.state != "refused" or plan.source != "generated" or not plan.takes_inputs:
        return last
    for event in events:
        if _LACKS.search(event.message):
            return event
    if all(event.code == "NOT_FOUND" and _absent_file(event) for event in events):
        return last
    return None


def _absent_file(event: Event) -> bool:
    """Return whether an error names a path that is not here. No invented input is such a path."""
    first_line = event.message.partition("\n")[0]
    paths = [path for path in _PATH.findall(first_line) if not path.startswith("/job")]
    return any(not Path(path.rstrip(".")).exists() for path in paths)


def _failure(model: Path | str, event: Event, source: Source | None, limits: Limits) -> Diagnosis:
    doing = "as it loads" if event.step == LOAD else f"in {event.step}"
    evidence = _lines(event.message)
    if source and event.state != "broken":
        evidence.append(f"the inputs were {_ORIGINS[source]}")
    facts = {"path": model, "doing": doing}
    if event.state == "hung":
        return diagnose("model-hangs", evidence, None, seconds=f"{limits.seconds:g}", **facts)
    if event.state == "memory":
        return diagnose("model-takes-all-memory", evidence, None, **facts)
    if event.state == "crashed":
        return diagnose("model-crashes", evidence, None, how=event.code, **facts)
    if event.state == "refused" and source != "generated" and not _LACKS.search(event.message):
        return diagnose("model-refuses-inputs", evidence, None, **facts)
    return diagnose("model-cannot-answer", evidence, None, **facts)


def _lines(message: str) -> list[str]:
    """Return the first lines of a runtime's error, without its marks for Python's traceback."""
    plain = re.sub(r"\{\{function_node \S+\}\} ?", "", message)
    return quoted(plain)[:_SHOWN]
