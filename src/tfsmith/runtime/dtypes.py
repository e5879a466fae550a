"""The element types that the runtime moves. Their table is shared with child scripts."""

import numpy as np

from tfsmith.shipped.dtypes import BFLOAT16, DTYPES, STRING, Array, DType, from_bytes, to_bytes

__all__ = ["BFLOAT16", "DTYPES", "STRING", "Array", "DType", "from_bytes", "strings", "to_bytes"]


def strings(values: list[bytes]) -> Array:
    """Return the flat array of a tensor of strings."""
    return np.fromiter(values, object, len(values))
