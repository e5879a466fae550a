"""Definitions and stubs, against what TensorFlow itself makes of the same ops."""

import ast
import json
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfsmith import installs
from tfsmith.ops import definitions, package, project
from tfsmith.ops.build.builder import Options, build
from tfsmith.ops.package import function_name
from tfsmith.problems import TfsmithError
from tfsmith.wheels import stubs

SOURCE = r"""#include <tfsmith/op.h>
TFSMITH_OP("Text>Split2DRows")
    .input("in: N * T").input("rest: Types").input("fixed : float")
    .output("pieces: M * T").output("sizes: int64")
    .attr("mode: {'a=b', \"}\"} = 'a=b'").attr("T: {float, int32} = DT_FLOAT").attr("N: int >= 1")
    .attr("Types: list(type)").attr("M: int >= 0").attr("weights: list(float) = [1]")
    .attr("out: numbertype").attr("size: shape").attr("kinds: list({'x', 'y'}) >= 1")
    .doc(R"(
        Splits "rows", \n and all.

        Note: this is no argument.

        in: The rows,
          on two lines.
        sizes: Their sizes.
    )");
TFSMITH_OP("HTTPGetV2").output("same: Types").attr("Types: list(type)");
TFSMITH_OP("Nothing");
TFSMITH_OP("Print2").input("x: string");
"""


@pytest.fixture(scope="module")
def installation(tensorflow):
    return installs.find(tensorflow("2.14.1"))


@pytest.fixture(scope="module")
def library(installation, tmp_path_factory):
    (source := tmp_path_factory.mktemp("stubs") / "shapes.cc").write_text(SOURCE)
    return build(project.read([source]), installation, Options()).library


def functions(stub):
    return {node.name: node for node in ast.parse(stub).body if isinstance(node, ast.FunctionDef)}


def test_our_reading_of_specs_is_tensorflows(library, installation):
    def bare(ops):
        values = [(op.name, *op.inputs, *op.outputs, *op.attributes) for op in ops]
        return [
            [name, *((v.name, v.type, v.is_list, v.has_default) for v in rest)]
            for name, *rest in values
        ]

    assert bare(definitions.described(library)) == bare(definitions.loaded(library, installation))


def test_the_stub_has_the_loaders_names_and_signatures(library, installation, run, tmp_path):
    ops = definitions.described(library)
    package.write(tmp_path / "ops", {"shapes": {None: library}}, [op.name for op in ops])
    code = """import inspect, json, ops
def read(function):
    parameters = inspect.signature(function).parameters.values()
    return [(one.name, one.default is not one.empty) for one in parameters]
with open("real.json", "w") as file:
    json.dump({name: read(one) for name, one in vars(ops).items() if name[0] != "_"}, file)"""
    run(installation.python, "-c", code, cwd=tmp_path)
    real = json.loads((tmp_path / "real.json").read_text())
    stubbed = functions(stubs.render(ops))
    assert stubbed.keys() == real.keys()
    for op in ops:
        arguments = stubbed[function_name(op.name)].args
        first = len(arguments.args) - len(arguments.defaults)
        ours = [[one.arg, at >= first] for at, one in enumerate(arguments.args)]
        assert ours == real[function_name(op.name)]


def test_the_stub_carries_the_documentation(library):
    stub = functions(stubs.render(definitions.described(library)))["text_split2d_rows"]
    assert ast.get_docstring(stub) == (
        'Splits "rows", \\n and all.\n\nNote: this is no argument.\n\n'
        "Args:\n    in_: The rows,\n        on two lines.\n\nReturns:\n    sizes: Their sizes."
    )


def test_a_type_checker_takes_the_stub_and_finds_a_wrong_call(library, run, tmp_path):
    (tmp_path / "ops.pyi").write_text(stubs.render(definitions.described(library)))
    (tmp_path / "use.py").write_text("import ops\nops.print2('a')\nops.http_get_v2(Types=7)\n")
    argv = ["-m", "mypy", "--ignore-missing-imports", "--no-site-packages", "use.py"]
    errors = [
        line
        for line in run(sys.executable, *argv, cwd=tmp_path, status=1).splitlines()
        if ": error" in line
    ]
    assert len(errors) == 1 and errors[0].startswith("use.py:3")


def test_function_names_are_those_of_all_of_tensorflows_ops(installation):
    text = "".join(
        one.read_text() for one in Path(installation.package, "python/ops").glob("gen_*.py")
    )
    pairs = re.findall(r'"raw_ops\.(\w+)"\)\(_ops\.to_raw_op\(_?(\w+)\)\)', text)
    assert len(pairs) > 1000
    assert [pair for pair in pairs if function_name(pair[0]) != pair[1]] == []


@given(st.text(st.characters(codec="utf-8", exclude_characters="\x1e")))
def test_any_documentation_stays_text(doc):
    ops = definitions.parse(f"op\x1fOne\x1einput\x1fx: float\x1edoc\x1f{doc}\x1e")
    assert [type(node) for node in functions(stubs.render(ops))["one"].body] == [ast.Expr]


@given(st.sampled_from(["input", "output", "attr"]), st.text("xNT:*{}'= (),list", max_size=20))
def test_any_spec_is_read_or_refused(kind, spec):
    try:
        (op,) = definitions.parse(f"op\x1fOne\x1e{kind}\x1f{spec}\x1e")
    except TfsmithError as error:
        assert error.diagnoses[0].id == "bad-op-spec"
    else:
        assert "one" in functions(stubs.render([op]))
