"""Measures how far two outputs of a model are from each other."""

from typing import Any

import numpy as np

from tfsmith.shipped.dtypes import Array

UNRELATED = 1.0
"""The difference of outputs that rounding cannot explain, such as NaN and a number."""


def difference(ours: Array, theirs: Array, smallest_scale: float = 0.0) -> float:
    """Return how much two outputs differ, from 0 for equal ones up to 2.

    For real numbers, it is the largest gap as a share of the largest value, or of `smallest_scale`
    if that is larger. NaN equals only NaN, and an infinity only the same infinity.

    For integers, bools and strings, it is the share of the elements that differ, however little:
    class 5001 is no nearer to class 5000 than any other. So pass quantized outputs through
    `as_real` first.
    """
    if ours.shape != theirs.shape:
        return UNRELATED
    if not ours.size:
        return 0.0
    if is_exact(ours) or is_exact(theirs):
        return float(np.mean(ours != theirs))
    return _relative_gap(as_real(ours), as_real(theirs), smallest_scale)


def is_exact(array: Array) -> bool:
    """Return whether an array holds integers, bools or strings, which are never rounded."""
    return array.dtype.kind in "biuOSU"


def as_real(array: Array) -> Array:
    """Return an array's numbers as 64-bit floats, or as complex numbers made of those."""
    if array.dtype.kind == "c":
        return array.astype(np.complex128)
    return array.astype(np.float64)


def storable(value: Any) -> Array:
    """Return an output as an array that every NumPy can save and load without pickle."""
    array = np.asarray(value)
    if array.dtype.kind == "O":
        return array.astype(np.bytes_)
    if array.dtype.kind in "biufcSU":
        return array
    return array.astype(np.float32)  # a type that NumPy itself lacks, such as bfloat16


def _relative_gap(ours: Array, theirs: Array, smallest_scale: float) -> float:
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not _identical(ours[~finite], theirs[~finite]):
        return UNRELATED
    ours = ours[finite]
    theirs = theirs[finite]
    if np.array_equal(ours, theirs):
        return 0.0
    scale = max(np.abs(ours).max(), np.abs(theirs).max(), smallest_scale)
    # Scaled first, since the gap between two finite values can overflow.
    return float(np.abs(ours / scale - theirs / scale).max())


def _identical(ours: Array, theirs: Array) -> bool:
    for part in (np.real, np.imag):
        both_nan = np.isnan(part(ours)) & np.isnan(part(theirs))
        equal = part(ours) == part(theirs)
        if not np.all(equal | both_nan):
            return False
    return True
