"""What is read from a model's file, and how its nodes are judged."""

import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tfsmith import models
from tfsmith.models import Attribute
from tfsmith.models.check import verdict
from tfsmith.models.graphs.graph import Graph
from tfsmith.problems import TfsmithError
from tfsmith.runtime import messages

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
SAVED = """
meta_graphs { meta_info_def { tags: "train" } graph_def { node { op: "Trains" } } }
meta_graphs {
  meta_info_def {
    tags: "serve" tensorflow_version: "2.99.0"
    stripped_op_list { op { name: "NoOp" attr { name: "fresh" default_value { i: 1 } } } }
  }
  graph_def { node { op: "NoOp" attr { key: "fresh" value { i: %d } } } }
}
"""


def test_ops_in_functions_count_and_calls_of_functions_do_not(install, graph):
    text = """library {
      function { signature { name: "outer" } node_def { op: "inner" } }
      function { signature { name: "inner" } node_def { op: "Deep" } node_def { op: "outer" } }
    }"""
    assert verdict.check([graph("outer", text=text)], install).missing_ops == ("Deep",)


def test_a_well_known_op_names_its_package(install, graph):
    model = graph("CaseFoldUTF8", "TFText>Utf8Binarize", "Addons>Resampler", "Mine")
    fixes = [found.fix for found in verdict.check([model], install).diagnoses]
    assert len(fixes) == 3
    assert "tensorflow-addons" in fixes[0]
    assert "tensorflow-text==2.14.*" in fixes[1]
    assert "--ops PATH" in fixes[2]


def test_unknown_attributes_and_values_are_listed(install, graph):
    text = f"""
      node {{ op: "Abs" {FLOAT} attr {{ key: "_note" value {{ }} }}
              attr {{ key: "new" value {{ }} }} }}
      node {{ op: "Abs" attr {{ key: "T" value {{ type: DT_STRING }} }} }}
      node {{ op: "Abs" attr {{ key: "T" value {{ placeholder: "T" }} }} }}
      node {{ op: "BiasAdd" {FLOAT} attr {{ key: "data_format" value {{ s: "WHNC" }} }} }}
    """
    report = verdict.check([graph(text=text)], install)
    assert report.missing_attributes == (
        Attribute("Abs", "T", "string"),
        Attribute("Abs", "new"),
        Attribute("BiasAdd", "data_format", "'WHNC'"),
    )
    assert {found.id for found in report.diagnoses} == {"model-newer-than-runtime"}


def test_a_library_with_another_version_of_the_op_is_named(install, graph, library):
    changed = library("a.so", 'define("Alpha", "size: int"); kernel("Alpha", "CPU");')
    model = graph(text='node { op: "Alpha" attr { key: "count" value { i: 1 } } }')
    first, second = verdict.check([model], install, [changed]).diagnoses
    assert first.id == second.id == "op-definition-differs"
    assert "count" in first.summary
    assert "size" in second.summary


def test_an_unknown_attribute_at_its_default_is_only_a_warning(install, tmp_path):
    (tmp_path / "saved_model.pbtxt").write_text(SAVED % 1)
    report = verdict.check([tmp_path], install)
    assert (len(report.warnings), report.diagnoses) == (1, ())
    (tmp_path / "saved_model.pbtxt").write_text(SAVED % 2)
    (found,) = verdict.check([tmp_path], install).diagnoses
    assert "--tf 2.99.0" in found.fix


def test_tags_choose_the_graph(tmp_path):
    (tmp_path / "saved_model.pbtxt").write_text(SAVED % 1)
    assert Graph(tmp_path).model.ops == ("NoOp",)
    assert Graph(tmp_path, ["train"]).model.ops == ("Trains",)
    with pytest.raises(TfsmithError, match="it has: train"):
        Graph(tmp_path, ["gpu"])


def test_the_highest_numbered_version_is_read(tmp_path):
    for version in ("9", "0010", "11"):
        (tmp_path / version).mkdir()
    for version in ("9", "0010"):
        (tmp_path / version / "saved_model.pbtxt").write_text(SAVED % 1)
    assert models.locate(tmp_path) == tmp_path / "0010/saved_model.pbtxt"


@pytest.mark.parametrize("name", ["模型 a.pbtxt", "graph.pb", "GRAPH"])
def test_text_is_read_under_any_name_and_as_windows_saves_it(tmp_path, name):
    (tmp_path / name).write_bytes('\ufeff# 图\r\n\r\nnode {\r\n  op: "Abs"\r\n}\r\n'.encode())
    assert Graph(tmp_path / name).model.ops == ("Abs",)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("saved_model.pb", b"", "it is empty"),
        ("saved_model.pb", b"\x08\x01\x12\xff\x7f\x0a", "neither a whole binary"),
        ("saved_model.pb", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("saved_model.pbtxt", b"meta_graphs {\n graph_def { node { op: 3 } } }", "2:"),
        ("page.pb", b"<html>Not found</html>", "holds no graph"),
        ("model.keras", b"PK", "model.export"),
    ],
)
def test_what_is_not_a_model_is_bad_input(cli, install, tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    ran = cli("model", "check", tmp_path / name, "--python", install.python, status=2)
    assert said in ran.stderr


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.booleans(), st.integers(0, 300), st.integers(0, 300), st.binary(max_size=3))
def test_a_damaged_file_is_read_or_refused(tmp_path, binary, start, length, patch):
    text = SAVED % 1
    parsed = messages.parse_text("tensorflow.SavedModel", text)
    data = parsed.SerializeToString() if binary else text.encode()
    start %= len(data)
    (tmp_path / "saved_model.pb").write_bytes(data[:start] + patch + data[start + length :])
    with contextlib.suppress(TfsmithError):
        assert Graph(tmp_path).model.ops
