"""TensorFlow's element types, and the NumPy arrays that stand for them.

A string tensor is an array of `bytes` objects. NumPy has no bfloat16, so such a tensor is an array
of float32, which holds each of its values exactly. A quantized tensor is an array of its levels.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Optional, Union

import numpy as np

if TYPE_CHECKING:
    Array = np.ndarray[Any, np.dtype[Any]]
else:
    Array = np.ndarray

_QUIET_NAN_BIT = 0x400000


class DType(NamedTuple):
    """An element type. `field` is where a TensorProto lists its values; `size` is in bytes."""

    number: int
    name: str
    numpy: "np.dtype[Any]"
    field: str
    size: int

    @property
    def quantized(self) -> bool:
        """Whether its integers stand for real numbers."""
        return self.name.startswith("q")


def _plain(number: int, name: str, field: str, numpy: Optional[str] = None) -> DType:
    held = np.dtype(numpy or name)
    return DType(number, name, held, field, held.itemsize)


STRING = DType(7, "string", np.dtype(object), "string_val", 24)  # the size of a TF_TString
BFLOAT16 = DType(14, "bfloat16", np.dtype("float32"), "half_val", 2)
DTYPES = {
    dtype.number: dtype
    for dtype in (
        STRING,
        BFLOAT16,
        _plain(1, "float32", "float_val"),
        _plain(2, "float64", "double_val"),
        _plain(3, "int32", "int_val"),
        _plain(4, "uint8", "int_val"),
        _plain(5, "int16", "int_val"),
        _plain(6, "int8", "int_val"),
        _plain(8, "complex64", "scomplex_val"),
        _plain(9, "int64", "int64_val"),
        _plain(10, "bool", "bool_val"),
        _plain(11, "qint8", "int_val", "int8"),
        _plain(12, "quint8", "int_val", "uint8"),
        _plain(13, "qint32", "int_val", "int32"),
        _plain(15, "qint16", "int_val", "int16"),
        _plain(16, "quint16", "int_val", "uint16"),
        _plain(17, "uint16", "int_val"),
        _plain(18, "complex128", "dcomplex_val"),
        _plain(19, "float16", "half_val"),
        _plain(22, "uint32", "uint32_val"),
        _plain(23, "uint64", "uint64_val"),
    )
}


def to_bytes(array: Array, dtype: DType) -> bytes:
    """Return the memory of a tensor of numbers. bfloat16 is rounded to the nearest even."""
    if dtype is not BFLOAT16:
        return array.tobytes()
    flat = array.ravel()
    bits = flat.view(np.uint32)
    is_odd = bits >> 16 & 1
    rounded = np.where(np.isnan(flat), bits | _QUIET_NAN_BIT, bits + 0x7FFF + is_odd)
    return (rounded >> 16).astype(np.uint16).tobytes()


def from_bytes(memory: Union[bytes, memoryview], dtype: DType) -> Array:
    """Return the flat array of a tensor of numbers."""
    if dtype is BFLOAT16:
        upper_halves = np.frombuffer(memory, np.uint16).astype(np.uint32)
        return (upper_halves << 16).view(np.float32)
    return np.frombuffer(memory, dtype.numpy)
