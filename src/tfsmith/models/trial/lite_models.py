"""The trial of a .tflite file."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tfsmith.models.formats import tflite
from tfsmith.models.formats.tflite import FLEX, LiteModel
from tfsmith.models.report import Signature, Trial
from tfsmith.models.trial import child, effects, judging, planning, samples
from tfsmith.models.trial.child import Limits
from tfsmith.models.trial.inventing import Slot
from tfsmith.models.trial.planning import Callee, Unfed
from tfsmith.problems import Diagnosis
from tfsmith.shipped.dtypes import BFLOAT16, DTYPES, STRING

if TYPE_CHECKING:
    from tfsmith.models.lite.interpreters import LiteRuntime

_DTYPES = {dtype.name: dtype for dtype in DTYPES.values() if dtype is not BFLOAT16}


def run(
    file: Path,
    model: LiteModel,
    runtime: "LiteRuntime",
    libraries: Sequence[Path],
    inputs: Path | None,
    limits: Limits,
) -> tuple[dict[str, Trial], list[Diagnosis]]:
    """Return what became of each signature, and why the model cannot answer, if it cannot."""
    if not runtime.python:
        passed_over = Trial("not tried", None, "the library is for another processor")
        return dict.fromkeys(model.signatures, passed_over), []
    planned, calls = planning.plan(model.signatures, partial(callee, model), inputs)
    order = {
        "path": str(file.absolute()),
        "module": runtime.module,
        "runtime": runtime.library and str(runtime.library.absolute()),
        "libraries": [str(library.absolute()) for library in libraries],
        "calls": calls,
    }
    events = child.run(runtime.python, "lite_script.py", order, limits, file.stat().st_size)
    return judging.outcomes(file, planned, events, limits)


def plan(file: Path, warm_up: Path | None) -> judging.Plan:
    """Return the plan of a server's trial. `warm_up` is a folder that may have warm-up requests."""
    model = tflite.read(file)
    return planning.plan(model.signatures, partial(callee, model), None, warm_up)


def first_graph(model: LiteModel) -> Callee:
    """Return the call that a program makes if it names no signature. Raises Unfed."""
    inputs = {str(number): tensor for number, tensor in enumerate(model.inputs)}
    return _taking(model, Signature("", inputs, {}))


def callee(model: LiteModel, name: str) -> Callee:
    """Return what a signature takes and does. Raises Unfed."""
    return _taking(model, model.signatures[name])


def _taking(model: LiteModel, signature: Signature) -> Callee:
    slots = {}
    for key, tensor in signature.inputs.items():
        if tensor.dtype not in _DTYPES:
            raise Unfed(f"its input {key} is {tensor.dtype}, which NumPy lacks")
        dtype = _DTYPES[tensor.dtype]
        shape = tuple(-1 if size is None else size for size in tensor.shape or ())
        slots[key] = [Slot(dtype.numpy, shape, samples.TEXTS if dtype is STRING else ())]
    flex = [op.name.removeprefix(FLEX) for op in model.ops if op.custom]
    is_sized = all(None not in (tensor.shape or ()) for tensor in signature.inputs.values())
    order = {"feeds": list(slots), "is_sized": is_sized and len(model.signatures) == 1}
    return Callee(signature, slots, order, effects.among(flex))
