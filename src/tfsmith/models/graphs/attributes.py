"""Compares the nodes of one op with the definition that would run them."""

from collections.abc import Iterator, Sequence
from typing import Any

from tfsmith.models.graphs.graph import dtype_name
from tfsmith.models.report import Attribute

# Recent releases set this on every variable.
_LABELS = (Attribute("VarHandleOp", "debug_name"),)


def compare(nodes: Sequence[Any], definition: Any) -> tuple[list[Attribute], list[str]]:
    """Return what the nodes use that the definition lacks, and what it needs that they lack."""
    declared = {attribute.name: attribute for attribute in definition.attr}
    required = {name for name, one in declared.items() if not one.HasField("default_value")}
    unknown: set[Attribute] = set()
    unset: set[str] = set()
    for names in {frozenset(node.attr) for node in nodes}:
        unset |= required - names
        # A leading underscore marks a note for the runtime, which no op declares.
        unknown |= {Attribute(definition.name, n) for n in names - set(declared) if n[:1] != "_"}
    for name, attribute in declared.items():
        if attribute.HasField("allowed_values"):
            allowed = set(_values(attribute.allowed_values))
            given = (node.attr[name] for node in nodes if name in node.attr)
            distinct = {value.SerializeToString(): value for value in given}
            used = {one for value in distinct.values() for one in _values(value)}
            unknown |= {Attribute(definition.name, name, value) for value in used - allowed}
    return sorted(unknown), sorted(unset)


def can_be_ignored(attribute: Attribute, nodes: Sequence[Any], saved: Any) -> bool:
    """Return whether the nodes compute the same without an attribute.

    They do if it is only a label, or is everywhere at the default of the `saved` definition.
    """
    if attribute.value:
        return False
    if attribute in _LABELS:
        return True
    name = attribute.name
    defaults = [one.default_value for one in saved.attr if one.name == name] if saved else []
    return all(node.attr[name] in defaults for node in nodes if name in node.attr)


def _values(value: Any) -> Iterator[str]:
    """Yield the dtypes and strings in an AttrValue: the two kinds that an op can restrict."""
    yield from map(dtype_name, [value.type] if value.HasField("type") else value.list.type)
    for text in [value.s] if value.HasField("s") else value.list.s:
        yield repr(text.decode(errors="replace"))
