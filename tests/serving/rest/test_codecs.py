"""The tensor codecs, against TensorFlow's own."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tfsmith.runtime import dtypes, messages, tensor_protos
from tfsmith.runtime.dtypes import DTYPES, STRING
from tfsmith.serving.rest import documents, tensors

TensorProto = messages.message("tensorflow.TensorProto")
PLAIN = [dtype for dtype in DTYPES.values() if not dtype.name.startswith("q")]
NUMBERS = [dtype for dtype in PLAIN if dtype.numpy.kind in "biuf"]
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)


@pytest.fixture(scope="module")
def oracle(tensorflow):
    argv = [tensorflow("2.22.0"), Path(__file__).with_name("codec_script.py")]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def ask(*question):
            print(json.dumps(question), file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        yield ask


@st.composite
def tensors_of(draw, kinds, shapes=SHAPES):
    dtype = draw(st.sampled_from(kinds))
    if dtype is STRING:
        return dtype, draw(arrays.arrays(object, shapes, elements=st.binary(max_size=40)))
    # A NaN's payload is not kept on the way through Python, so all are made the same.
    array = draw(arrays.arrays(dtype.numpy, shapes))
    if dtype.numpy.kind in "fc":
        array[np.isnan(array)] = np.nan
    return dtype, array


def facts(array, dtype):
    strings = dtype is STRING and [item.hex() for item in array.flat]
    memory = strings if dtype is STRING else dtypes.to_bytes(array, dtype).hex()
    return list(array.shape), memory


@settings(max_examples=250)
@given(tensors_of(PLAIN))
def test_messages_mean_the_same_to_both_sides(oracle, tensor):
    dtype, array = tensor
    tensor_protos.write(ours := TensorProto(), array, dtype)
    answer = oracle("parse", ours.SerializeToString().hex())
    assert (answer["shape"], answer["memory"]) == facts(array, dtype)
    theirs = TensorProto.FromString(bytes.fromhex(answer["proto"]))
    assert facts(tensor_protos.read(theirs, dtype), dtype) == facts(array, dtype)


@settings(max_examples=200)
@given(tensors_of(PLAIN, st.tuples(st.integers(0, 3))), st.integers(0, 3))
def test_too_few_values_are_filled_as_tensorflow_fills_them(oracle, tensor, more):
    dtype, array = tensor
    tensor_protos.write(proto := TensorProto(), array, dtype)
    proto.tensor_shape.dim[0].size += more
    answer = oracle("parse", proto.SerializeToString().hex())
    filled = tensor_protos.read(proto, dtype)
    assert facts(filled, dtype) == (answer["shape"], answer["memory"])
    assert tensor_protos.declared_bytes(proto, dtype) >= filled.size * dtype.size


@settings(max_examples=250)
@given(tensors_of(NUMBERS, arrays.array_shapes(min_dims=0, max_dims=3, max_side=3)))
def test_json_is_read_as_tensorflow_reads_it_and_loses_nothing(oracle, tensor):
    dtype, array = tensor
    text = documents.write({"x": tensors.write(array, binary=False)})
    ours = tensors.read(documents.parse(text)["x"], dtype)
    assert facts(ours, dtype) == facts(array, dtype)
    # In a list, since TensorFlow caches scalars, and takes -0.0 there for 0.0.
    answer = oracle("constant", [json.loads(text)["x"]], dtype.name)
    assert facts(ours, dtype) == (answer["shape"][1:], answer["memory"])


@given(st.lists(st.binary()), st.booleans())
def test_any_bytes_survive_json(values, binary):
    text = documents.write({"x": tensors.write(dtypes.strings(values), binary=binary)})
    assert tensors.read(documents.parse(text)["x"], STRING).tolist() == values


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
VALUES = st.recursive(
    LEAVES, lambda v: st.lists(v, max_size=3) | st.dictionaries(st.just("b64"), v), max_leaves=12
)


@given(VALUES, st.sampled_from(PLAIN))
def test_any_json_is_a_tensor_of_its_own_shape_or_is_refused(value, dtype):
    try:
        array = tensors.read(value, dtype)
    except ValueError as fault:
        assert str(fault).startswith(("has ", "is "))
    else:
        assert array.shape == np.array(value, object).shape
