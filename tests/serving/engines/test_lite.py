"""`serve` runs .tflite files, with no TensorFlow."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import built_lite
import numpy as np
import pytest
import runtime_models
import saved_models
import servers
from servers import eventually, predict_request

from tfsmith.models.formats import tflite

pytestmark = pytest.mark.toolchain


def lite(name):
    return runtime_models.of_engines() / f"{name}.tflite"


def put(base, number, name):
    (base / "draft").mkdir()
    shutil.copy(lite(name), base / "draft/model.tflite")
    return (base / "draft").rename(base / str(number))


def serving(*arguments):
    return servers.serving(*arguments, python=sys.executable)  # which has no TensorFlow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    paths = {name: lite(name) for name in ("dense", "lookup", "counter", "lstm", "plus_one")}
    paths |= {name: runtime_models.of_calls() / f"{name}.tflite" for name in ("two", "words")}
    paths["types"] = runtime_models.of_calls() / "types.tflite"
    paths["unnamed"] = next(one for one in runtime_models.public() if "selfie" in one.name)
    config = tmp_path_factory.mktemp("lite") / "config"
    config.write_text(servers.config_of(**paths))
    with serving(f"--model_config_file={config}", "--ops", saved_models.PORTABLE) as running:
        yield running


def test_each_batch_size_gets_the_saved_models_answer(server):
    rows = np.random.default_rng(0).normal(size=(9, 2)).tolist()
    with servers.serving(lite("dense").with_suffix("")) as original:
        right = original.ask("dense:predict", {"instances": rows})["predictions"]

    def ask(count):
        return server.ask("dense:predict", {"instances": rows[:count]})["predictions"]

    counts = [1, 9, 2, 2, 7, 1] * 10
    for count, answer in zip(counts, ThreadPoolExecutor(6).map(ask, counts), strict=True):
        assert np.allclose(answer, right[:count], atol=1e-6)
    series = 'tfsmith_requests_total{api="rest",code="OK",method="predict",model="dense"}'
    assert server.metric(series) == "60"


def test_no_tensorflow_is_loaded(server):
    (worker,) = server.workers()
    assert not [one.path for one in worker.memory_maps() if "libtensorflow_" in one.path]


def test_signatures_are_described_and_called_by_name(server):
    signatures = server.ask("two/metadata")["metadata"]["signature_def"]["signature_def"]
    sizes = [dim["size"] for dim in signatures["mix"]["inputs"]["a"]["tensor_shape"]["dim"]]
    assert (sorted(signatures), sizes) == (["mix", "scale"], ["-1", "4"])
    one = {"dtype": 1, "float_val": [1]}
    request = predict_request("two", "mix", a={**one, "shape": [2, 4]}, b={**one, "shape": [4]})
    request.output_filter.append("sum")
    assert {key: y.float_val for key, y in server.predict(request).outputs.items()} == {
        "sum": [2] * 8
    }


def test_strings_and_scalars_pass(server):
    assert server.ask("words:predict", {"inputs": ["梨", "a\0"]}) == {"outputs": ["a\0", "梨"]}
    assert server.ask("types:predict", {"signature_name": "scalar", "inputs": 4}) == {"outputs": 5}


def test_a_model_with_no_signature_has_the_default_one(server):
    signatures = server.ask("unnamed/metadata")["metadata"]["signature_def"]["signature_def"]
    ((key, given),) = signatures["serving_default"]["inputs"].items()
    shape = [int(dim["size"]) for dim in given["tensor_shape"]["dim"]]
    request = predict_request("unnamed", **{key: {"dtype": 1, "shape": shape, "float_val": [0.5]}})
    (mask,) = server.predict(request).outputs.values()
    assert len(mask.float_val) == shape[1] * shape[2]


def test_a_bad_request_is_refused_and_harms_no_later_one(server):
    right = server.ask("lookup:predict", {"instances": [[0, 1, 49]]})
    assert (
        "out of bounds" in server.ask("lookup:predict", {"instances": [[0, 1, 50]]}, 400)["error"]
    )
    assert "must be [?, 3]" in server.ask("lookup:predict", {"instances": [[0]]}, 400)["error"]
    assert server.ask("lookup:predict", {"instances": [[0, 1, 49]]}) == right


def test_a_fused_lstm_keeps_nothing_of_the_last_request(server):
    assert tflite.read(lite("lstm")).is_recurrent
    first, second = (server.ask("lstm:predict", {"instances": [[[1, 2]] * 3]}) for _ in range(2))
    assert first == second


def test_a_variable_has_one_copy_which_the_trial_has_not_changed(server):
    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(server.factor, ["counter"] * 30)) == list(range(2, 32))


def test_a_portable_op_is_built_for_lite(server):
    assert server.factor("plus_one") == 2


def test_a_missing_op_stops_the_start(cli):
    ran = cli("serve", lite("plus_one"), "--rest-port=0", "--grpc-port=0", "--json", status=1)
    assert ran.ids == ["lite-op-unresolved"]


def test_versions_swap_and_a_cut_one_is_passed_over(tmp_path):
    put(tmp_path, 1, "times2")
    with serving(tmp_path, "--name=m") as server, server.traffic("m") as factors:
        file = put(tmp_path, 2, "times3") / "model.tflite"
        eventually(lambda: factors[-1] == 3)
        file.write_bytes(file.read_bytes()[:200])
        eventually(lambda: "lite-model-unreadable" in server.log)
    assert set(factors) == {2, 3}


def test_only_the_worker_loads_numpy():
    with serving(lite("times2"), "--name=m") as server:
        assert server.factor("m") == 2
        (worker,) = server.workers()
        assert any("numpy" in one.path for one in worker.memory_maps())
        assert not any("numpy" in one.path for one in server.process.memory_maps())


def test_a_file_that_is_written_over_is_loaded_again(tmp_path):
    file = shutil.copy(lite("times2"), tmp_path / "我的 模型.TFLITE")
    with serving(file, "--name=m") as server, server.traffic("m") as factors:
        shutil.copy(lite("times3"), file)
        eventually(lambda: factors[-1] == 3)
    assert set(factors) == {2, 3}


@pytest.mark.parametrize(("flags", "factor"), [((), 1), (("--prefer_tflite_model",), 3)])
def test_a_file_beside_a_saved_model_is_run_only_if_it_is_preferred(tmp_path, flags, factor):
    shutil.copy(lite("times3"), servers.put(tmp_path, 1) / "model.tflite")
    with servers.serving(tmp_path, "--name=m", *flags) as server:
        assert server.factor("m") == factor


def test_it_is_merged_only_if_its_owner_vouches_for_it():
    for flags, batches in (((), "0"), (("--batch-signature=serving_default",), "1")):
        with serving(lite("times2"), "--enable_batching", *flags) as server:
            assert server.factor("times2") == 2
            assert server.metric("tfsmith_batch_rows_count") == batches


def test_a_built_library_is_the_engine(tmp_path):
    library = tmp_path / "lib/libtensorflowlite_c.so"
    library.parent.mkdir()
    shutil.copy(built_lite.whole() / "tflite_runtime" / library.name, library)
    (tmp_path / "tfsmith-manifest.json").write_text('{"version": 1, "release": "2.14.1"}')
    with serving(lite("plus_one"), "--runtime", tmp_path, "--ops", saved_models.PORTABLE) as server:
        assert server.factor("plus_one") == 2
        assert str(library) in [one.path for one in server.workers()[0].memory_maps()]


def test_its_image_has_lite_and_no_tensorflow(cli):
    text = cli("serve", lite("plus_one"), "--ops", saved_models.PORTABLE, "--dockerfile").stdout
    assert "ai-edge-litert==" in text and '"--for-lite"' in text
    assert "tensorflow" not in text
