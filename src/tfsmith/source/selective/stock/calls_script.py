"""Lists the ways to call a model, as the fields of `needs.Call`."""

from typing import Any

from tensorflow.python.framework import op_def_registry

from tfsmith.shipped import graphs

Call = dict[str, Any]


def of_saved_model(meta: Any) -> list[Call]:
    """Return a call for each signature of a MetaGraphDef."""
    return [_of_signature(name, found) for name, found in graphs.signatures(meta).items()]


def of_frozen_graph(graph: Any) -> Call:
    """Return the one call of a GraphDef: it takes its placeholders, and gives its last nodes."""
    used = {graphs.node_name(name) for node in graph.node for name in node.input}
    feeds = []
    fetches = []
    for node in graph.node:
        tensor = node.name + ":0"
        if node.op == "Placeholder":
            feeds.append(_feed(tensor, node.attr["dtype"].type, node.attr["shape"].shape))
        is_last = node.name not in used
        if is_last and node.input and _has_output(node):
            fetches.append(tensor)
    return {"name": "", "feeds": feeds, "fetches": fetches}


def _of_signature(name: str, signature: Any) -> Call:
    feeds = []
    obstacle = None
    for _, info in sorted(signature.inputs.items()):
        if info.name:
            feeds.append(_feed(info.name, info.dtype, info.tensor_shape))
        else:
            obstacle = "it takes a sparse or ragged input"
    fetches = list(graphs.dense_outputs(signature).values())
    return {"name": name, "feeds": feeds, "fetches": fetches, "obstacle": obstacle}


def _feed(tensor: str, dtype: int, shape: Any) -> dict[str, Any]:
    return {"tensor": tensor, "dtype": dtype, "shape": [each.size for each in shape.dim]}


def _has_output(node: Any) -> bool:
    """An op that is not known is taken to have one."""
    definition = op_def_registry.get(node.op)
    return definition is None or bool(definition.output_arg)
