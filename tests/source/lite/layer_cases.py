"""Each way of converting each Keras layer, in tfsmith's Lite. The oracle is ai-edge-litert."""

import os
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import interpreter as stock
from tflite_runtime import interpreter as ours

MODELS = sorted(Path(os.environ["LAYERS"]).glob("*.tflite"))
PUBLIC = list(map(Path, os.environ["PUBLIC"].splitlines()))
PLAIN = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


def load(runtime, path, kernels):
    resolver = runtime.OpResolverType[kernels]
    return runtime.Interpreter(str(path), experimental_op_resolver_type=resolver)


def answers(model, batch=None):
    details = model.get_input_details()
    for each in details:
        if batch and each["shape_signature"][0] == -1:
            model.resize_tensor_input(each["index"], [batch, *each["shape"][1:]])
    model.allocate_tensors()
    random = np.random.default_rng(batch or 0)
    for each in model.get_input_details():
        is_float = np.issubdtype(each["dtype"], np.floating)
        values = random.uniform(*((-1, 1) if is_float else (0, 100)), each["shape"])
        model.set_tensor(each["index"], values.astype(each["dtype"]))
    model.invoke()
    return [model.get_tensor(each["index"]).astype(float) for each in model.get_output_details()]


def distance(found, expected):
    """The largest difference, as a share of its output's largest value."""
    assert [each.shape for each in found] == [each.shape for each in expected]
    pairs = zip(found, expected, strict=True)
    return max(np.abs(a - b).max() / max(np.abs(b).max(), 1e-6) for a, b in pairs)


def last_op(model):
    """The op that gives the model's output."""
    outputs = {each["index"] for each in model.get_output_details()}
    nodes = [node for node in model._get_ops_details() if outputs & set(node["outputs"])]
    return nodes[-1]["op_name"]


@pytest.mark.parametrize("kernels", ["AUTO", PLAIN])
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_layer_answers_as_in_litert_at_each_batch_size(path, kernels):
    model = load(ours, path, kernels)
    for batch in (1, 3, 2):
        usual, plain = (answers(load(stock, path, each), batch) for each in ("AUTO", PLAIN))
        allowed = 1e-5
        if not path.stem.endswith(("float", "float16")):  # LiteRT's two sets of kernels differ too
            allowed = max(0.02, 2 * distance(plain, usual))
        found = answers(model, batch)
        assert min(distance(found, usual), distance(found, plain)) <= allowed


@pytest.mark.parametrize("name", ["dense_rows", "transformer", "transposed", "excited", "lstm"])
@pytest.mark.parametrize("way", ["float", "dynamic", "int8"])
def test_xnnpack_takes_a_model_with_a_free_batch_size(name, way):
    model = load(ours, Path(os.environ["LAYERS"], f"{name}-{way}.tflite"), "AUTO")
    for batch in (1, 3):
        answers(model, batch)
        assert last_op(model) == "DELEGATE"


@pytest.mark.parametrize("name", ["dense_rows", "einsum", "transformer"])
def test_nan_reaches_the_same_outputs_without_xnnpack(name):
    found = []
    for runtime in (ours, stock):
        model = load(runtime, Path(os.environ["LAYERS"], f"{name}-float.tflite"), PLAIN)
        model.allocate_tensors()
        (given,) = model.get_input_details()
        values = np.ones(given["shape"], np.float32)
        values.flat[0] = np.nan
        model.set_tensor(given["index"], values)
        model.invoke()
        found.append(np.isnan(model.get_tensor(model.get_output_details()[0]["index"])))
    assert found[1].any() and np.array_equal(*found)


@pytest.mark.parametrize("path", PUBLIC, ids=lambda path: path.stem)
def test_a_public_model_answers_as_in_litert(path):
    expected = answers(load(stock, path, "AUTO"))
    assert distance(answers(load(ours, path, "AUTO")), expected) < 2e-3


def test_a_transposed_convolution_of_mediapipes_needs_no_xnnpack():
    (path,) = (each for each in PUBLIC if each.stem == "selfie_segmentation")
    assert b"Convolution2DTransposeBias" in path.read_bytes()
    expected = answers(load(stock, path, "AUTO"))
    assert distance(answers(load(ours, path, PLAIN)), expected) < 2e-3
