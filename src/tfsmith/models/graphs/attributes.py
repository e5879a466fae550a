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
        for name in names.difference(declared):
            # A leading underscore marks a note for the runtime, which no op declares.
            if not name.startswith("_"):
                unknown.add(Attribute(definition.name, name))
    for name, attribute in declared.items():
        for value in _refused_values(nodes, attribute):
            unknown.add(Attribute(definition.name, name, value))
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
    defaults = []
    if saved:
        defaults = [one.default_value for one in saved.attr if one.name == name]
    return all(node.attr[name] in defaults for node in nodes if name in node.attr)


def dtypes_in(value: Any) -> Sequence[int]:
    """Return the dtypes in an AttrValue, which holds one or a list of them."""
    if value.HasField("type"):
        return [value.type]
    dtypes: Sequence[int] = value.list.type
    return dtypes


def _refused_values(nodes: Sequence[Any], declared: Any) -> set[str]:
    """Return the values that the nodes give an attribute, but that its AttrDef does not allow."""
    if not declared.HasField("allowed_values"):
        return set()
    name = declared.name
    given = (node.attr[name] for node in nodes if name in node.attr)
    distinct = {value.SerializeToString(): value for value in given}
    used: set[str] = set()
    for value in distinct.values():
        used.update(_values(value))
    return used.difference(_values(declared.allowed_values))


def _values(value: Any) -> Iterator[str]:
    """Yield the dtypes and strings in an AttrValue: the two kinds that an op can restrict."""
    yield from map(dtype_name, dtypes_in(value))
    texts = value.list.s
    if value.HasField("s"):
        texts = [value.s]
    for text in texts:
        yield repr(text.decode(errors="replace"))
