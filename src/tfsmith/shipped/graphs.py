"""Walks a graph: from tensors back to the nodes that compute them, and from nodes into functions.

The messages can be TensorFlow's own or tfsmith's, since both have the same fields.
"""

from typing import Any, Dict, Iterable, Iterator, List, Mapping

MUST_COMPILE = "_XlaMustCompile"
"""The attribute that `jit_compile=True` sets on a function, and on the nodes that call it."""

_INTERNAL_SIGNATURES = "__saved_model_"
_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")  # the loader takes the first


def node_name(reference: str) -> str:
    """Return the node in an input such as `^init` or `dense/BiasAdd:0`."""
    return reference.lstrip("^").partition(":")[0]


def is_set(attributes: Any, name: str) -> bool:
    """Return whether a bool attribute is present and true."""
    return name in attributes and bool(attributes[name].b)


def functions_of(graph: Any) -> Dict[str, Any]:
    """Return the functions of a GraphDef, by name."""
    return {function.signature.name: function for function in graph.library.function}


def all_nodes(graph: Any) -> Iterator[Any]:
    """Yield the nodes of a GraphDef, and those of every function in it, called or not."""
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def ancestors(body: Iterable[Any], references: Iterable[str]) -> List[Any]:
    """Return the nodes of one graph or function that these tensors or nodes depend on."""
    unseen = {node.name: node for node in body}
    stack = list(references)
    found = []
    while stack:
        node = unseen.pop(node_name(stack.pop()), None)
        if node is not None:
            found.append(node)
            stack += node.input
    return found


def callees(node: Any) -> Iterator[str]:
    """Yield the names of the functions that a node may call.

    The first is its op, since a node can call a function by giving its name for the op.
    """
    yield node.op
    yield from _functions_in(node.attr)


def with_function_bodies(nodes: Iterable[Any], functions: Mapping[str, Any]) -> List[Any]:
    """Return these nodes, and every node of the functions that they call, at any depth."""
    unseen = dict(functions)
    found = list(nodes)
    for node in found:  # the list grows
        for name in callees(node):
            if name in unseen:
                found += unseen.pop(name).node_def
    return found


def tensor_names(info: Any) -> List[str]:
    """Return the dense tensors that a TensorInfo is made of."""
    if info.HasField("composite_tensor"):
        names = []
        for part in info.composite_tensor.components:
            names += tensor_names(part)
        return names
    if info.HasField("coo_sparse"):
        sparse = info.coo_sparse
        parts = (
            sparse.values_tensor_name,
            sparse.indices_tensor_name,
            sparse.dense_shape_tensor_name,
        )
        return [name for name in parts if name]
    return [info.name]


def dense_outputs(signature: Any) -> Dict[str, str]:
    """Return the graph's name for each dense tensor that a SignatureDef gives, by its label.

    The parts of a sparse or ragged output `y` have the labels `y`, `y[1]` and so on.
    """
    found = {}
    for key, info in sorted(signature.outputs.items()):
        for index, name in enumerate(tensor_names(info)):
            label = f"{key}[{index}]" if index else key
            found[label] = name
    return found


def signatures(meta: Any) -> Dict[str, Any]:
    """Return the signatures of a MetaGraphDef that are meant to be called, in order of name."""
    return {
        name: signature
        for name, signature in sorted(meta.signature_def.items())
        if not name.startswith(_INTERNAL_SIGNATURES)
    }


def load_ops(meta: Any) -> List[str]:
    """Return the nodes that a session runs as it loads a model: the restore op and the init op.

    The first name is empty if the model has nothing to restore.
    """
    return [meta.saver_def.restore_op_name, *_init_ops(meta)]


def _init_ops(meta: Any) -> List[str]:
    if _INIT_SIGNATURE in meta.signature_def:
        return [info.name for info in meta.signature_def[_INIT_SIGNATURE].outputs.values()]
    for key in _INIT_COLLECTIONS:
        if key in meta.collection_def:
            return list(meta.collection_def[key].node_list.value)
    return []


def _functions_in(attributes: Any) -> Iterator[str]:
    for value in attributes.values():
        functions = [value.func] if value.HasField("func") else value.list.func
        for function in functions:
            yield function.name
            yield from _functions_in(function.attr)
