"""Converts between nested JSON lists and arrays."""

import struct
from itertools import chain
from typing import Any

import numpy as np

from tfsmith.runtime import dtypes
from tfsmith.runtime.dtypes import STRING, Array, DType
from tfsmith.runtime.tensor_protos import MAX_RANK
from tfsmith.serving.inference.refusals import quoted
from tfsmith.serving.rest import documents

# For each kind of array: the JSON values that it takes, and its struct codes by size in bytes.
_KINDS: dict[str, tuple[set[type], dict[int, str]]] = {
    "b": ({bool}, {1: "?"}),
    "i": ({int}, {1: "b", 2: "h", 4: "i", 8: "q"}),
    "u": ({int}, {1: "B", 2: "H", 4: "I", 8: "Q"}),
    "f": ({int, float}, {2: "e", 4: "f", 8: "d"}),
}


def read(value: Any, dtype: DType) -> Array:
    """Return a JSON value's tensor. Raises ValueError, worded to follow the tensor's name."""
    shape, flat, types = _flattened(value)
    if dtype is STRING:
        return dtypes.strings(list(map(documents.to_bytes, flat))).reshape(shape)
    if dtype.numpy.kind not in _KINDS:
        raise ValueError(f"is {dtype.name}, which JSON cannot hold; use gRPC")
    accepted, codes = _KINDS[dtype.numpy.kind]
    if not types <= accepted:
        wrong = next(item for item in flat if type(item) not in accepted)
        raise ValueError(f"has {quoted(wrong)}, which is not of type {dtype.name}")
    code = codes[dtype.numpy.itemsize]
    try:
        # Unlike NumPy, struct refuses a number that does not fit, in every version.
        memory = struct.pack(f"={len(flat)}{code}", *flat)
    except (struct.error, OverflowError):
        wrong = next(item for item in flat if not _fits(item, code))
        raise ValueError(f"has {quoted(wrong)}, which is out of range for {dtype.name}") from None
    return np.ndarray(shape, dtype.numpy, memory)


def write(array: Array, *, binary: bool) -> Any:
    """Return a tensor as `documents.write` takes it. It must not be complex."""
    if array.dtype.hasobject:
        texts = (documents.from_bytes(value, binary) for value in array.flat)
        return np.fromiter(texts, object, array.size).reshape(array.shape).tolist()
    if array.dtype == np.float16:
        array = array.astype(np.float32)
    if not array.ndim:
        return array[()]
    return array


def _flattened(value: Any) -> tuple[list[int], list[Any], set[type]]:
    """Return the shape of nested lists, their elements in order, and the elements' types."""
    shape: list[int] = []
    flat = [value]
    types = {type(value)}
    while list in types:
        if len(types) > 1:
            raise _ragged(len(shape))
        sizes = set(map(len, flat))
        if len(sizes) > 1:
            raise _ragged(len(shape))
        if len(shape) == MAX_RANK:
            raise ValueError(f"has more than {MAX_RANK} dimensions")
        shape.append(sizes.pop())
        flat = flat[0] if len(flat) == 1 else list(chain.from_iterable(flat))
        types = set(map(type, flat))
    return shape, flat, types


def _ragged(depth: int) -> ValueError:
    return ValueError(f"has ragged rows: they differ in length at depth {depth}")


def _fits(number: float, code: str) -> bool:
    try:
        struct.pack(f"={code}", number)
    except (struct.error, OverflowError):
        return False
    return True
