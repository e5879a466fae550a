"""Finds the nodes that run on a CPU inside a graph's functions, and which of them XLA compiles."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tfsmith.shipped.graphs import MUST_COMPILE, ancestors, callees, is_set, node_name

__all__ = ["Running", "node_name", "with_callees"]


class Running(NamedTuple):
    """A node that runs. `compiled_in` names the function around it that XLA compiles, if any."""

    node: Any
    compiled_in: str | None


def with_callees(nodes: Iterable[Any], functions: Mapping[str, Any]) -> Iterator[Running]:
    """Yield these nodes, and those that run in the functions that they call, at any depth."""
    stack = [Running(node, None) for node in nodes]
    entered: set[tuple[str, bool]] = set()
    while stack:
        caller = stack.pop()
        if caller.node.op not in functions:  # a node can call a function by its name for the op
            yield caller
        for name in callees(caller.node):
            function = functions.get(name)
            if function is None or _only_for_gpu(function):
                continue
            compiled_in = _compiled_in(caller, function)
            visit = (name, bool(compiled_in))
            if visit not in entered:
                entered.add(visit)
                stack += (Running(node, compiled_in) for node in _needed_nodes(function))


def _compiled_in(caller: Running, function: Any) -> str | None:
    """Return the outermost function that XLA compiles, when `caller` calls `function`."""
    if caller.compiled_in:
        return caller.compiled_in
    if is_set(caller.node.attr, MUST_COMPILE) or is_set(function.attr, MUST_COMPILE):
        return str(function.signature.name)
    return None


def _needed_nodes(function: Any) -> list[Any]:
    results = [*function.ret.values(), *function.control_ret.values()]
    return ancestors(function.node_def, results)


def _only_for_gpu(function: Any) -> bool:
    """Keras 2 saves a second form of a recurrent layer, which runs only if there is a GPU."""
    name = "api_preferred_device"
    return name in function.attr and bool(function.attr[name].s == b"GPU")
