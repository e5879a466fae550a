"""One graph: its signatures, and its nodes by op, those inside functions included."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from tfsmith.models.formats import files
from tfsmith.models.graphs import flow
from tfsmith.models.report import Model, Signature, Tensor
from tfsmith.runtime import messages

_RENAMED = {"float": "float32", "double": "float64", "half": "float16"}
_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")  # the loader takes the first
_REFERENCE = 100  # what TensorFlow adds to a dtype's number for its reference form


class Graph:
    """One graph of a model's file. `meta` is its MetaGraphDef.

    Raises TfsmithError if the path holds no model.
    """

    def __init__(self, path: Path, tags: Collection[str] | None = None) -> None:
        file = files.locate(path)
        kind, self.meta = files.read(file, tags)
        library = self.meta.graph_def.library.function
        self._functions = {function.signature.name: function for function in library}
        self.nodes: dict[str, list[Any]] = defaultdict(list)
        for body in (self.meta.graph_def.node, *(function.node_def for function in library)):
            for node in body:
                self.nodes[node.op].append(node)
        # A node can call a function by giving its name for the op.
        self.nodes = {op: used for op, used in self.nodes.items() if op not in self._functions}
        info = self.meta.meta_info_def
        signatures = {
            name: Signature(found.method_name, _tensors(found.inputs), _tensors(found.outputs))
            for name, found in sorted(self.meta.signature_def.items())
            if not name.startswith("__saved_model_")
        }
        saved_by, ops = info.tensorflow_version or None, tuple(sorted(self.nodes))
        self.model = Model(file, kind, tuple(info.tags), saved_by, signatures, ops)

    @property
    def binary(self) -> bool:
        """Whether its file is in protobuf's binary form, and not text."""
        return files.is_binary(self.model.path)

    @property
    def outputs(self) -> list[str]:
        """The tensors that its signatures give. With no signature, any node may be asked for."""
        if not self.model.signatures:
            return [node.name for node in self.meta.graph_def.node]
        signatures = (self.meta.signature_def[name] for name in self.model.signatures)
        infos = (info for signature in signatures for info in signature.outputs.values())
        return [name for info in infos for name in flow.tensor_names(info)]

    @property
    def load_ops(self) -> list[str]:
        """The nodes that a session runs as it loads the model: the restore op and the init op."""
        signatures, collections = self.meta.signature_def, self.meta.collection_def
        names = [self.meta.saver_def.restore_op_name]
        if _INIT_SIGNATURE in signatures:
            return names + [info.name for info in signatures[_INIT_SIGNATURE].outputs.values()]
        key = next((key for key in _INIT_COLLECTIONS if key in collections), None)
        return names + (list(collections[key].node_list.value) if key else [])

    def ancestors(self, references: Iterable[str]) -> list[Any]:
        """Return the nodes of the main graph that these tensors or nodes depend on."""
        return flow.ancestors(self.meta.graph_def.node, references)

    def running(self, nodes: Iterable[Any]) -> Iterator[flow.Running]:
        """Yield these nodes of the main graph, and those of the functions that they call."""
        return flow.with_callees(nodes, self._functions)

    def needing_kernels(self) -> list[flow.Running]:
        """Return the nodes that a session places: the main graph, and the functions that run."""
        main = [flow.Running(node, None) for node in self.meta.graph_def.node]
        inner = self.running(self.ancestors([*self.outputs, *self.load_ops]))
        return [one for one in (*main, *inner) if one.node.op not in self._functions]

    def saved_definition(self, op: str) -> Any:
        """Return an op's OpDef as it was when the model was saved, or None."""
        saved = self.meta.meta_info_def.stripped_op_list.op
        return next((definition for definition in saved if definition.name == op), None)

    def loaded_ops(self) -> set[str]:
        """Return the ops of the main graph and of the functions that it calls, at any depth.

        A SavedModel also keeps functions that only Python's loader can reach.
        """
        ops: set[str] = set()
        left, bodies = dict(self._functions), [self.meta.graph_def.node]
        while bodies:
            for node in bodies.pop():
                ops.add(node.op)
                called = (node.op, *flow.called_by(node.attr))
                bodies += [left.pop(name).node_def for name in called if name in left]
        return ops

    def absent_files(self) -> list[Path]:
        """Return the variables and assets that a SavedModel names, but its folder lacks."""
        if self.model.kind != "saved_model":
            return []
        folder, assets = self.model.path.parent, list(self.meta.asset_file_def)
        if not assets and "saved_model_assets" in self.meta.collection_def:
            packed = self.meta.collection_def["saved_model_assets"].any_list.value
            asset = messages.message("tensorflow.AssetFileDef")
            assets = [asset.FromString(one.value) for one in packed]
        wanted = [folder / "assets" / one.filename for one in assets]
        if self.meta.HasField("saver_def") and {"VarHandleOp", "VariableV2"} & set(self.nodes):
            wanted.append(folder / "variables" / "variables.index")
        return [file for file in wanted if not file.exists()]


def dtype_name(number: int) -> str:
    """Return a dtype as Python users write it, such as `float32`."""
    return _dtype_names().get(number % _REFERENCE, f"dtype {number}")


@cache
def _dtype_names() -> dict[int, str]:
    names = {n: name[3:].lower() for name, n in messages.enum("tensorflow.DataType").items()}
    return {number: _RENAMED.get(name, name) for number, name in names.items()}


def _tensors(infos: Any) -> dict[str, Tensor]:
    return {name: _tensor(info) for name, info in sorted(infos.items())}


def _tensor(info: Any) -> Tensor:
    if not info.HasField("composite_tensor"):
        sparse = info.HasField("coo_sparse")
        return Tensor(
            dtype_name(info.dtype), _shape(info.tensor_shape), "sparse" if sparse else "dense"
        )
    # The state of a ragged or sparse spec starts with its shape and its dtype.
    spec = info.composite_tensor.type_spec
    classes = messages.enum("tensorflow.TypeSpecProto.TypeSpecClass")
    ragged = spec.type_spec_class == classes["RAGGED_TENSOR_SPEC"]
    state = spec.type_state.tuple_value.values
    if len(state) < 2 or not (ragged or spec.type_spec_class == classes["SPARSE_TENSOR_SPEC"]):
        return Tensor(spec.type_spec_class_name or "unknown", None, "composite")
    dtype, shape = dtype_name(state[1].tensor_dtype_value), _shape(state[0].tensor_shape_value)
    return Tensor(dtype, shape, "ragged" if ragged else "sparse")


def _shape(shape: Any) -> tuple[int | None, ...] | None:
    return None if shape.unknown_rank else tuple(None if d.size < 0 else d.size for d in shape.dim)
