"""Finds the variables and tables that a signature reads, but that loading the model never fills.

A session fills them by running the model's restore op, then its init op. Python's loader works
from other records, so such a model can seem to be whole until it is served.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from tfsmith.models.graphs import flow
from tfsmith.models.graphs.graph import Graph
from tfsmith.problems import Diagnosis, diagnose
from tfsmith.versions import version_key

_SHOWN = 5
_VARIABLES = frozenset({"VarHandleOp", "VariableV2", "Variable"})
_TABLES = frozenset({"HashTable", "HashTableV2"})
_ASSIGNMENTS = frozenset({"Assign", "AssignVariableOp"})
_TABLE_FILLERS = ("InitializeTable", "LookupTableImport")


def faults(graph: Graph) -> list[Diagnosis]:
    """Return a diagnosis for the unrestored variables, and one for the empty tables."""
    if graph.model.kind != "saved_model":
        return []
    serving = graph.ancestors(graph.outputs)
    loading = graph.ancestors(graph.load_ops)
    loaded = {_identity(node) for node, _ in graph.running(loading)}
    found = []
    if variables := _unfilled(_variables_only_read(serving), loaded):
        found.append(_not_restored(variables, graph))
    if tables := _unfilled(_tables_only_read(serving, graph), loaded):
        found.append(diagnose("table-not-initialized", _evidence("table", tables, graph)))
    return found


def _variables_only_read(serving: Sequence[Any]) -> list[Any]:
    # One signature can fill what another reads, as in a model that is trained where it runs.
    assignments = [node for node in serving if node.op in _ASSIGNMENTS and node.input]
    assigned = {flow.node_name(node.input[0]) for node in assignments}
    return [node for node in serving if node.op in _VARIABLES and node.name not in assigned]


def _tables_only_read(serving: Sequence[Any], graph: Graph) -> list[Any]:
    running = [node for node, _ in graph.running(serving)]
    if any(node.op.startswith(_TABLE_FILLERS) for node in running):
        return []
    return [node for node in running if node.op in _TABLES]


def _not_restored(names: Sequence[str], graph: Graph) -> Diagnosis:
    facts = {"variable": names[0]}
    # TensorFlow 2 refuses to save a variable that it cannot restore, unless Keras 3 owns it.
    if version_key(graph.model.saved_by or "") >= (2,):
        facts["keras_3"] = ""  # its presence chooses the catalogue's wording for Keras 3
    return diagnose("variable-not-restored", _evidence("variable", names, graph), None, **facts)


def _identity(node: Any) -> tuple[str, str]:
    """Return which resource a node is a handle of. Nodes with one `shared_name` share theirs."""
    shared_name = ""
    if "shared_name" in node.attr:
        shared_name = node.attr["shared_name"].s.decode(errors="replace")
    return node.op, shared_name or node.name


def _unfilled(nodes: Iterable[Any], loaded: set[tuple[str, str]]) -> list[str]:
    return sorted({node.name for node in nodes if _identity(node) not in loaded})


def _evidence(kind: str, names: Sequence[str], graph: Graph) -> list[str]:
    lines = [f"model     {graph.model.path.parent}"]
    lines += [f"{kind:9} {name}" for name in names[:_SHOWN]]
    if len(names) > _SHOWN:
        lines.append(f"and {len(names) - _SHOWN} more")
    return lines
