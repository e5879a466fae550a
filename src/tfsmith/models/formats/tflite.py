"""Reads the ops and signatures of a TensorFlow Lite model, without loading its weights.

Field numbers are those of TensorFlow Lite's schema.fbs, which only ever appends.
"""

import mmap
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from tfsmith.models.formats.flatbuffer import Table
from tfsmith.models.report import Signature, Tensor
from tfsmith.problems import TfsmithError

IDENTIFIER = b"TFL3"
MAX_OP_CODES = 10_000
MAX_SUBGRAPHS = 100_000
MAX_ITEMS = 1_000_000  # operators, or buffers
MAX_SIGNATURE_TENSORS = 20_000
MAX_RANK = 64
UNNAMED_SIGNATURE = "main"
"""What the inputs and outputs of a model that declares no signature are listed under."""

_MAX_LAYER_INPUTS = 16
_UNNAMED = "builtin op "
_CUSTOM = 32
_OP_CODES, _SUBGRAPHS, _BUFFERS, _METADATA, _SIGNATURES = 1, 2, 4, 6, 7  # of a Model
_OLD_CODE, _CUSTOM_NAME, _VERSION, _CODE = range(4)  # of an OperatorCode
_DATA, _OFFSET, _SIZE = range(3)  # of a Buffer
_TENSORS, _GRAPH_SIDES, _OPERATORS = 0, (1, 2), 3  # of a SubGraph
_OP_INDEX, _INPUTS = 0, 1  # of an Operator
_SIDES, _SIGNATURE_NAME, _SIGNATURE_GRAPH = (0, 1), 2, 4  # of a SignatureDef
_KEY, _INDEX = 0, 1  # of a TensorMap, and of a Metadata
_SHAPE, _TYPE, _NAME, _FREE_SHAPE = 0, 1, 3, 7  # of a Tensor
_DTYPES = (
    *("float32", "float16", "int32", "uint8", "int64", "string", "bool", "int16", "complex64"),
    *("int8", "float64", "complex128", "uint64", "resource", "variant", "uint32", "uint16", "int4"),
    "bfloat16",
)
_FLOAT32, _INT8 = _DTYPES.index("float32"), _DTYPES.index("int8")
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


class LiteOp(msgspec.Struct, frozen=True, order=True):
    """An op at the version that a model needs. A Flex op is a custom one named Flex..."""

    name: str
    version: int
    custom: bool

    def __str__(self) -> str:
        return f"{self.name} version {self.version}"


class LiteModel(msgspec.Struct, frozen=True):
    """`dynamic_range` says that some layer has int8 weights and a float input.

    `oldest_runtime` is the oldest release of Lite that the converter said can run the model.
    """

    ops: tuple[LiteOp, ...]
    dynamic_range: bool
    signatures: dict[str, Signature] = {}
    oldest_runtime: str | None = None


def builtin_code(op: LiteOp) -> int:
    """Return the number of a built-in op."""
    names = _builtin_names()
    return names.index(op.name) if op.name in names else int(op.name.removeprefix(_UNNAMED))


def is_model(file: Path) -> bool:
    """Return whether a file says that it is a TensorFlow Lite model, whatever its name."""
    with file.open("rb") as stream:
        return stream.read(8)[4:] == IDENTIFIER


def read(file: Path) -> LiteModel:
    """Return what an interpreter must have for a model. Raises TfsmithError for a damaged file."""
    if not is_model(file):
        with file.open("rb") as stream:
            start = stream.read(24)
        if start.startswith(b"version https://git-lfs"):
            raise _unreadable(file, "it is a Git LFS pointer", "git lfs pull")
        raise _unreadable(
            file, "it does not start with the mark of that format" if start else "it is empty"
        )
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            return _read(Table(data, 0))
        except (struct.error, ValueError, IndexError):
            raise _unreadable(
                file, "it is cut short or damaged, or it declares too many parts"
            ) from None


def _read(model: Table) -> LiteModel:
    ops = list(map(_op, model.tables(_OP_CODES, MAX_OP_CODES)))
    graphs = list(model.tables(_SUBGRAPHS, MAX_SUBGRAPHS))
    if not graphs or sum(graph.vector(_OPERATORS, 4)[1] for graph in graphs) > MAX_ITEMS:
        raise ValueError
    for buffer in model.distinct_tables(_BUFFERS, MAX_ITEMS):
        buffer.vector(_DATA, 1)
        # The weights of a model above 2 GB follow the FlatBuffer.
        if buffer.number(_OFFSET, "Q") + buffer.number(_SIZE, "Q") > len(model.data):
            raise ValueError
    layers = {layer for graph in graphs for layer in _layer_types(graph, ops)}
    return LiteModel(
        tuple(sorted(set(ops))),
        (_FLOAT32, _INT8) in layers,
        _signatures(model, graphs),
        _oldest_runtime(model),
    )


def _layer_types(graph: Table, ops: list[LiteOp]) -> Iterator[tuple[int, ...]]:
    """Yield the types of the input and the weights of each layer that has weights."""
    for operator in graph.distinct_tables(_OPERATORS, MAX_ITEMS):
        if ops[operator.number(_OP_INDEX, "I")].name in _WEIGHTED:
            indices = operator.integers(_INPUTS, _MAX_LAYER_INPUTS)[:2]
            yield tuple(graph.item(_TENSORS, index).number(_TYPE, "b") for index in indices)


def _op(table: Table) -> LiteOp:
    code = max(table.number(_OLD_CODE, "b"), table.number(_CODE, "i"))
    version = table.number(_VERSION, "i", default=1)
    if code == _CUSTOM:
        return LiteOp(table.text(_CUSTOM_NAME), version, custom=True)
    names = _builtin_names()
    name = names[code] if 0 <= code < len(names) else f"{_UNNAMED}{code}"
    return LiteOp(name, version, custom=False)


def _signatures(model: Table, graphs: list[Table]) -> dict[str, Signature]:
    declared = list(model.tables(_SIGNATURES, MAX_SIGNATURE_TENSORS))
    if sum(one.vector(side, 4)[1] for one in declared for side in _SIDES) > MAX_SIGNATURE_TENSORS:
        raise ValueError
    signatures = {}
    for signature in declared:
        graph = graphs[signature.number(_SIGNATURE_GRAPH, "I")]
        inputs, outputs = (
            {
                entry.text(_KEY): _tensor(graph.item(_TENSORS, entry.number(_INDEX, "I")))
                for entry in signature.tables(side, MAX_SIGNATURE_TENSORS)
            }
            for side in _SIDES
        )
        signatures[signature.text(_SIGNATURE_NAME)] = Signature("", inputs, outputs)
    return dict(sorted(signatures.items())) or {UNNAMED_SIGNATURE: _main_signature(graphs[0])}


def _main_signature(graph: Table) -> Signature:
    sides = (graph.integers(side, MAX_SIGNATURE_TENSORS) for side in _GRAPH_SIDES)
    tensors = ([graph.item(_TENSORS, index) for index in side] for side in sides)
    inputs, outputs = ({one.text(_NAME): _tensor(one) for one in side} for side in tensors)
    return Signature("", inputs, outputs)


def _tensor(table: Table) -> Tensor:
    sizes = table.integers(_FREE_SHAPE, MAX_RANK) or table.integers(_SHAPE, MAX_RANK)
    code = table.number(_TYPE, "B")
    dtype = _DTYPES[code] if code < len(_DTYPES) else f"dtype {code}"
    return Tensor(dtype, tuple(None if size < 0 else size for size in sizes))


def _oldest_runtime(model: Table) -> str | None:
    for entry in model.tables(_METADATA, MAX_OP_CODES):
        if entry.text(_KEY) == "min_runtime_version":
            return model.item(_BUFFERS, entry.number(_INDEX, "I")).text(_DATA).rstrip("\0") or None
    return None


@cache
def _builtin_names() -> list[str]:
    """In the order of their codes."""
    return Path(__file__).with_name("tflite_ops.txt").read_text(encoding="ascii").split()


def _unreadable(file: Path, reason: str, fix: str | None = None) -> TfsmithError:
    return TfsmithError.of("lite-model-unreadable", fix=fix, path=file, reason=reason)
