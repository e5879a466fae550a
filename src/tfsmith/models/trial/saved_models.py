"""The trial of a SavedModel."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tfsmith.installs import Installation
from tfsmith.models.graphs.graph import Graph
from tfsmith.models.report import Trial
from tfsmith.models.trial import child, effects, judging, planning
from tfsmith.models.trial.child import Limits
from tfsmith.models.trial.inventing import Slot
from tfsmith.models.trial.planning import Callee, Unfed
from tfsmith.models.trial.texts import Texts
from tfsmith.problems import Diagnosis
from tfsmith.runtime import tensor_protos
from tfsmith.shipped import graphs
from tfsmith.shipped.dtypes import DTYPES, STRING

_INT64 = 9
_REFERENCE = 100  # added to a dtype's number for a 1.x variable


def run(
    graph: Graph,
    install: Installation,
    libraries: Sequence[Path],
    custom_ops: Collection[str],
    *,
    inputs: Path | None = None,
    limits: Limits = child.DEFAULT_LIMITS,
) -> tuple[dict[str, Trial], list[Diagnosis]]:
    """Return what became of each signature, and why the model cannot answer, if it cannot.

    Raises TfsmithError if the file `inputs` does not fit the model.
    """
    signatures = graph.model.signatures
    if obstacle := _obstacle(graph, install, allowed=inputs is not None):
        return dict.fromkeys(signatures, Trial("not tried", None, obstacle)), []
    folder = graph.model.path.parent.absolute()
    planned, calls = plan(graph, custom_ops, inputs=inputs)
    order = {
        "path": str(folder),
        "tags": list(graph.model.tags),
        "runtime": str(install.cc),
        "libraries": [str(library.absolute()) for library in libraries],
        "calls": calls,
    }
    size = sum(file.stat().st_size for file in folder.glob("variables/*") if file.is_file())
    if install.cc and install.system != "windows":
        events = child.run(Path(sys.executable), "library_script.py", order, limits, size)
    else:
        assert install.python
        events = child.run(install.python, "session_script.py", order, limits, size)
    return judging.outcomes(graph.model.path.parent, planned, events, limits)


def plan(graph: Graph, custom_ops: Collection[str], *, inputs: Path | None = None) -> judging.Plan:
    """Return what is to be done with each signature, and the calls. Raises TfsmithError."""
    folder = graph.model.path.parent
    return planning.plan(graph.model.signatures, describer(graph, custom_ops), inputs, folder)


def describer(graph: Graph, custom_ops: Collection[str]) -> Callable[[str], Callee]:
    """Return a function that says what a signature takes and does. That one raises Unfed."""
    return partial(_callee, graph, cache(partial(Texts, graph)), custom_ops)


def require_harmless_load(graph: Graph) -> None:
    """Raise Unfed if a model is to be loaded only with the user's own inputs."""
    if ops := effects.of_loading(graph):
        reason = f"loading it can act outside its process ({', '.join(ops)})"
        raise Unfed(f"{reason}; {judging.GIVE_INPUTS}")


def _obstacle(graph: Graph, install: Installation, *, allowed: bool) -> str | None:
    if graph.model.kind != "saved_model":
        return "it is not a SavedModel"
    if not (install.cc or install.python) or "python2" in str(install.site_packages):
        return "this TensorFlow has no Python 3 to run it in"
    if not allowed:
        try:
            require_harmless_load(graph)
        except Unfed as reason:
            return str(reason)
    return None


def _callee(graph: Graph, texts: Any, custom_ops: Collection[str], name: str) -> Callee:
    definition = graph.meta.signature_def[name]
    signature = graph.model.signatures[name]
    fetches = list(graphs.dense_outputs(definition).values())
    if not fetches:
        raise Unfed("it has no outputs")
    slots: dict[str, list[Slot]] = {}
    feeds = []
    for key, info in sorted(definition.inputs.items()):
        slots[key] = []
        for tensor, number, shape, fixed in _parts(key, info, signature.inputs[key]):
            dtype = DTYPES.get(number % _REFERENCE)
            if dtype is None:
                raise Unfed(f"its input {key} is a handle")
            if key in definition.defaults:
                fixed = tensor_protos.read(definition.defaults[key], dtype)
            if fixed is not None:
                fixed = np.asarray(fixed, dtype.numpy)
            words = texts().for_input(tensor, fetches) if dtype is STRING else ()
            slots[key].append(Slot(dtype.numpy, shape, words, fixed))
            feeds.append((tensor, dtype.number))
    order = {"feeds": feeds, "fetches": fetches}
    return Callee(signature, slots, order, effects.of_call(graph, fetches, custom_ops))


def _parts(key: str, info: Any, tensor: Any) -> Iterator[tuple[str, int, Any, Any]]:
    """Yield the name, dtype, shape and fixed value of each dense tensor in an input.

    A ragged or sparse input gets one row, with one value.
    """
    names = graphs.tensor_names(info)
    if tensor.kind == "dense":
        yield names[0], info.dtype, _shape(info), None
        return
    if tensor.kind == "composite":
        raise Unfed(f"its input {key} is neither dense, ragged nor sparse")
    parts = info.composite_tensor.components
    if tensor.kind == "ragged":
        values, *splits = parts
        yield values.name, values.dtype, _shape(values), None
        yield from ((split.name, split.dtype, (2,), [0, 1]) for split in splits)
        return
    values, indices, sizes = names
    dtype = info.dtype
    if parts:
        indices, values, sizes = names
        dtype = parts[1].dtype
    dense_shape = [size or 1 for size in tensor.shape or (1, 1)]
    yield values, dtype, (1,), None
    yield indices, _INT64, (1, len(dense_shape)), [[0] * len(dense_shape)]
    yield sizes, _INT64, (len(dense_shape),), dense_shape


def _shape(info: Any) -> tuple[int, ...] | None:
    if not info.HasField("tensor_shape") or info.tensor_shape.unknown_rank:
        return None
    return tuple(dim.size for dim in info.tensor_shape.dim)
