"""The inputs of a timed model, and the check of its outputs against another build's."""

import os
from typing import Any, Dict, List

import numpy as np

from tfsmith.bench.contenders.turns_script import Answer, Order
from tfsmith.shipped import inputs, outputs
from tfsmith.shipped.dtypes import Array


def inputs_of(order: Order, dtypes: Dict[str, Any]) -> Dict[str, Array]:
    """Return the user's arrays, or invented ones of these NumPy dtypes, in order of name."""
    names = sorted(dtypes)
    if order["inputs"]:
        given = np.load(order["inputs"])
        return {name: given[name] for name in names}
    random = inputs.seeded()
    shapes = order["shapes"]
    return {
        name: inputs.invent(random, dtypes[name], shapes[name], inputs.FOR_TIMING) for name in names
    }


def converted(array: Array, dtype: Any) -> Array:
    """Return an input in the dtype that the model takes, so that no timed run has to convert it."""
    if array.dtype.kind == "U":
        array = np.char.encode(array, "utf-8")
    return np.asarray(array, dtype)


def compared(first: Dict[str, Any], second: Dict[str, Any], record: str) -> List[Answer]:
    """Return how each output differs between two runs, and from the build that ran first.

    That build finds no file at `record`, and leaves its outputs there.
    """
    names = sorted(first)
    arrays = [outputs.storable(first[name]) for name in names]
    baseline = None
    if os.path.exists(record):
        baseline = np.load(record)
    else:
        np.savez(record, *arrays)

    answers = []
    for index, (name, array) in enumerate(zip(names, arrays)):
        is_narrow = np.asarray(first[name]).itemsize < 4
        answer = {
            "name": name,
            "coarse": outputs.is_exact(array) or is_narrow,
            "between_runs": outputs.difference(array, outputs.storable(second[name])),
            "between_builds": None,
        }
        if baseline is not None:
            answer["between_builds"] = outputs.difference(array, baseline[f"arr_{index}"])
        answers.append(answer)
    return answers
