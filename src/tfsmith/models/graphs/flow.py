"""Follows a graph backwards from some of its tensors, to the nodes that run to compute them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

_MUST_COMPILE = "_XlaMustCompile"


class Running(NamedTuple):
    """A node that runs. `compiled_in` names the function around it that XLA compiles, if any."""

    node: Any
    compiled_in: str | None


def ancestors(body: Iterable[Any], references: Iterable[str]) -> list[Any]:
    """Return the nodes of one graph or function that these tensors or nodes depend on."""
    left, found, stack = {node.name: node for node in body}, [], list(references)
    while stack:
        if (node := left.pop(node_name(stack.pop()), None)) is not None:
            found.append(node)
            stack += node.input
    return found


def with_callees(nodes: Iterable[Any], functions: Mapping[str, Any]) -> Iterator[Running]:
    """Yield these nodes, and those that run in the functions that they call, at any depth."""
    stack = [Running(node, None) for node in nodes]
    entered: set[tuple[str, bool]] = set()
    while stack:
        node, compiled_in = running = stack.pop()
        if node.op not in functions:  # a node can call a function by giving its name for the op
            yield running
        for name in (node.op, *called_by(node.attr)):
            if (function := functions.get(name)) is None or _only_for_gpu(function):
                continue
            asked = _is_set(node.attr, _MUST_COMPILE) or _is_set(function.attr, _MUST_COMPILE)
            within = compiled_in or (name if asked else None)
            if (name, bool(within)) not in entered:
                entered.add((name, bool(within)))
                results = [*function.ret.values(), *function.control_ret.values()]
                stack += (Running(one, within) for one in ancestors(function.node_def, results))


def called_by(attributes: Any) -> Iterator[str]:
    """Yield the names of the functions in a node's attributes."""
    for value in attributes.values():
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield function.name
            yield from called_by(function.attr)


def node_name(reference: str) -> str:
    """Return the node in an input such as `^init` or `dense/BiasAdd:0`."""
    return reference.lstrip("^").partition(":")[0]


def tensor_names(info: Any) -> list[str]:
    """Return the dense tensors that a TensorInfo is made of."""
    if info.HasField("composite_tensor"):
        return [name for part in info.composite_tensor.components for name in tensor_names(part)]
    if info.HasField("coo_sparse"):
        sparse = info.coo_sparse
        return [sparse.values_tensor_name, sparse.indices_tensor_name]
    return [info.name]


def _is_set(attributes: Any, name: str) -> bool:
    return name in attributes and bool(attributes[name].b)


def _only_for_gpu(function: Any) -> bool:
    """Keras 2 saves a second form of a recurrent layer, which runs only if there is a GPU."""
    name = "api_preferred_device"
    return name in function.attr and bool(function.attr[name].s == b"GPU")
