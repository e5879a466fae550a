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
    serving, loading = graph.ancestors(graph.outputs), graph.ancestors(graph.load_ops)
    running = [node for node, _ in graph.running(serving)]
    loaded = {_identity(node) for node, _ in graph.running(loading)}
    # One signature can fill what another reads, as in a model that is trained where it runs.
    assigned = {flow.node_name(n.input[0]) for n in serving if n.op in _ASSIGNMENTS and n.input}
    variables = [n for n in serving if n.op in _VARIABLES and n.name not in assigned]
    fills_tables = any(node.op.startswith(_TABLE_FILLERS) for node in running)
    tables = [node for node in running if node.op in _TABLES and not fills_tables]

    found = []
    if names := _unfilled(variables, loaded):
        # TensorFlow 2 refuses to save a variable that it cannot restore, unless Keras 3 owns it.
        keras_3 = "" if version_key(graph.model.saved_by or "") >= (2,) else None
        evidence = _evidence("variable", names, graph)
        found.append(
            diagnose("variable-not-restored", evidence, variable=names[0], keras_3=keras_3)
        )
    if names := _unfilled(tables, loaded):
        found.append(diagnose("table-not-initialized", _evidence("table", names, graph)))
    return found


def _identity(node: Any) -> tuple[str, str]:
    """Two nodes with one `shared_name` are handles of the same resource."""
    shared = node.attr["shared_name"].s if "shared_name" in node.attr else b""
    return node.op, shared.decode(errors="replace") or node.name


def _unfilled(nodes: Iterable[Any], loaded: set[tuple[str, str]]) -> list[str]:
    return sorted({node.name for node in nodes if _identity(node) not in loaded})


def _evidence(kind: str, names: Sequence[str], graph: Graph) -> list[str]:
    lines = [f"model     {graph.model.path.parent}", *(f"{kind:9} {n}" for n in names[:_SHOWN])]
    return lines + [f"and {len(names) - _SHOWN} more"] * (len(names) > _SHOWN)
