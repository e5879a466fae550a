"""Writes the typed stub of a package's `_ops`, with the signatures that TensorFlow generates."""

import keyword
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfsmith import templates
from tfsmith.ops.definitions import Definition, Value
from tfsmith.ops.package import function_name
from tfsmith.problems import printable

_TYPES = {
    "tensor": "_TensorLike",
    "string": "str | bytes",
    "int": "int",
    "float": "float",
    "bool": "bool",
    "type": "_DTypeLike",
    "shape": "_ShapeLike",
    "func": "Any",
}


def render(definitions: Sequence[Definition]) -> str:
    """Return the text of `_ops/__init__.pyi`."""
    ops = []
    for op in sorted(definitions, key=lambda op: op.name):
        if not _reserved(function_name(op.name)):  # TensorFlow makes no function of such an op
            ops.append(_template_values(op))
    return templates.render(Path(__file__).with_name("stub.pyi.j2"), ops=ops)


def _template_values(op: Definition) -> dict[str, object]:
    fields = []
    if len(op.outputs) > 1:
        fields = [(_name(output), _output(output)) for output in op.outputs]
    return {
        "function": function_name(op.name),
        "raw": op.name.replace(">", "_"),
        "parameters": _parameters(op),
        "fields": fields,
        "returns": _returns(op),
        "doc": _docstring(op),
    }


def _reserved(name: str) -> bool:
    return keyword.iskeyword(name) or name in ("exec", "print")


def _name(value: Value) -> str:
    if _reserved(value.name):
        return f"{value.name}_"
    return value.name


def _ordered(op: Definition) -> list[Value]:
    return [*op.inputs, *sorted(op.attributes, key=lambda attribute: attribute.has_default)]


def _parameters(op: Definition) -> str:
    return ", ".join([*map(_parameter, _ordered(op)), "name: str | None = ..."])


def _parameter(value: Value) -> str:
    annotation = _TYPES[value.type]
    if value.is_list:
        annotation = f"Sequence[{annotation}]"
    if value.has_default:
        return f"{_name(value)}: {annotation} = ..."
    return f"{_name(value)}: {annotation}"


def _output(value: Value) -> str:
    return "list[tf.Tensor]" if value.is_list else "tf.Tensor"


def _returns(op: Definition) -> str:
    if not op.outputs:
        return "tf.Operation | None"
    if len(op.outputs) == 1:
        return _output(op.outputs[0])
    return f"_{op.name.replace('>', '_')}Output"


def _docstring(op: Definition) -> str:
    text = op.doc or f"The {op.name} op."
    text += _section("Args", _ordered(op))
    text += _section("Returns", op.outputs)
    quoted = printable(text).replace("\\", "\\\\").replace('"', '\\"')
    return textwrap.indent(f'"""{quoted}\n"""', "    ")


def _section(title: str, values: Iterable[Value]) -> str:
    entries = [f"{_name(one)}: {one.doc}".replace("\n", "\n    ") for one in values if one.doc]
    if not entries:
        return ""
    return f"\n\n{title}:\n" + textwrap.indent("\n".join(entries), "    ")
