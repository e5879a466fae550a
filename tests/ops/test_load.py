import json
import sys

import op_sources
import pytest
from op_sources import portable, write

import tfsmith

SESSION = """
sys.path += json.loads(sys.argv[1])
import pathlib, tfsmith
source, edited, renamed, built_in, broken = pathlib.Path(sys.argv[2]), *sys.argv[3:]

def outcome(job):
    try:
        return job()
    except tfsmith.TfsmithError as error:
        return error.diagnoses[0].id

first = tfsmith.load(source)
answer = {"first": first.add_amount([1.0]).numpy().tolist()}
answer["same"] = tfsmith.load([str(source)]) is first
original = source.read_text()
source.write_text(original + "// a comment")
answer["comment"] = tfsmith.load(source) is first
source.write_text(edited)
answer["edited"] = outcome(lambda: tfsmith.load(source))
source.write_text(original)
answer["undone"] = tfsmith.load(source) is first
second = tfsmith.load_inline(renamed, defines="AMOUNT=5")
answer["renamed"] = second.add_more([1.0]).numpy().tolist()
answer["built_in"] = outcome(lambda: tfsmith.load_inline(built_in))
answer["broken"] = outcome(lambda: tfsmith.load_inline(broken))
answer["sanitized"] = outcome(lambda: tfsmith.load_inline("int a;", flags="-g -fsanitize=address"))
answer["after"] = [first.add_amount([2.0]).numpy().tolist(), tf.abs(-1.0).numpy().tolist()]
"""


def test_a_notebook_never_runs_old_code_silently(installed, tmp_path):
    source = write(tmp_path, {"add.cc": portable()}) / "add.cc"
    codes = [portable(amount=2), portable("AddMore", "AMOUNT"), portable("Abs"), "not C++"]
    paths = json.dumps(sys.path)
    assert op_sources.answer(installed().python, SESSION, paths, source, *codes) == {
        "first": [2],
        "same": True,
        "comment": True,
        "edited": "restart-needed",
        "undone": True,
        "renamed": [6],
        "built_in": "duplicate-registration",
        "broken": "op-compile-failed",
        "sanitized": "sanitizer-not-preloaded",
        "after": [[3], 1],
    }


def test_without_tensorflow_it_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(tfsmith.TfsmithError, match="tensorflow-not-installed"):
        tfsmith.load_inline(portable())
