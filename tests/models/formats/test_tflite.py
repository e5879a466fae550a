"""The reader of .tflite files, on models that TensorFlow's converter wrote."""

import json
import subprocess

import pytest
import runtime_models
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tfsmith import TfsmithError
from tfsmith.models.formats import tflite

pytestmark = pytest.mark.toolchain

NAMES = ["dense", "dense_dynamic", "conv", "conv_int8", "flex"]
WITH_THE_SCHEMA = """
import json, sys
from tensorflow.lite.python import schema_py_generated as schema
names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
def ops(file):
    model = schema.ModelT.InitFromPackedBuf(open(file, "rb").read(), 0)
    return sorted([(op.customCode or b"").decode() or names[op.builtinCode], op.version]
                  for op in model.operatorCodes)
print(json.dumps([list(map(ops, sys.argv[1:])), [names[code] for code in sorted(names)]]))
"""
reusing_the_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def model(name):
    return runtime_models.folder("small") / f"{name}.tflite"


def test_it_reads_what_tensorflows_own_schema_reads(tensorflow):
    argv = [tensorflow("2.14.1"), "-c", WITH_THE_SCHEMA, *map(model, NAMES)]
    expected, names = json.loads(subprocess.check_output(argv))
    found = [[[op.name, op.version] for op in tflite.read(model(name)).ops] for name in NAMES]
    assert found == expected
    assert tflite._builtin_names()[: len(names)] == names


def test_only_int8_weights_on_float_inputs_are_dynamic_range():
    assert [name for name in NAMES if tflite.read(model(name)).dynamic_range] == ["dense_dynamic"]


@given(st.floats(0, 0.999))
@reusing_the_folder
def test_a_model_that_is_cut_anywhere_is_refused(tmp_path, share):
    data = model("conv").read_bytes()
    (tmp_path / "cut").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(TfsmithError, match="lite-model-unreadable"):
        tflite.read(tmp_path / "cut")


@given(st.dictionaries(st.integers(-2500, 400), st.integers(0, 255), min_size=1, max_size=30))
@reusing_the_folder
def test_a_damaged_model_is_read_or_refused_and_never_crashes(tmp_path, changes):
    data = bytearray(model("conv").read_bytes())
    for at, value in changes.items():  # the tables lie at both ends, around the weights
        data[at] = value
    (tmp_path / "damaged").write_bytes(data)
    try:
        assert isinstance(tflite.read(tmp_path / "damaged"), tflite.LiteModel)
    except TfsmithError as error:
        assert error.diagnoses[0].id == "lite-model-unreadable"
