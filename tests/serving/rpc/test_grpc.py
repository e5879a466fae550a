import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import grpc
import pytest
import servers
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from servers import predict_request

from tfsmith import process
from tfsmith.runtime.dtypes import DTYPES
from tfsmith.serving import protos
from tfsmith.toolchain import conda, pythons, tensorflows

pytestmark = pytest.mark.toolchain

NAMES = [dtype.name for dtype in DTYPES.values() if not dtype.name.startswith("q")]
FLOAT, INT32, UINT8, STRING, BOOL = 1, 3, 4, 7, 10


@pytest.fixture(scope="module")
def real_client(server, tmp_path_factory):
    """What tensorflow-serving-api got from the server, and a warm-up file that it wrote."""
    python = tensorflows.provision(servers.RELEASE)
    packages = tmp_path_factory.mktemp("packages")
    only_it = ("--no-deps", "--target", str(packages))
    pythons.install(python, ["tensorflow-serving-api==2.21.0"], *only_it)
    warm_up = tmp_path_factory.mktemp("client") / "tf_serving_warmup_requests"
    question = {"address": server.ready["grpc"], "dtypes": NAMES, "warm_up": warm_up}
    script, env = (
        Path(__file__).with_name("client_script.py"),
        {**os.environ, "PYTHONPATH": str(packages)},
    )
    return process.ask(python.path, script, question, dict, what="the client", env=env), warm_up


def test_the_real_client_works_unchanged(real_client):
    latest, stable = (["scale", n, "serving_default", [n, n]] for n in (3, 2))
    assert real_client[0] == {
        "echoed": dict.fromkeys(NAMES, True),
        "versions": [latest, stable, stable],
        "classes": [["plus", 0.5], ["minus", -0.5]],
        "values": [21, 21],
        "both": ["plus", 1],
        "input": "serving_default_x:0",
        "status": [[3, True], [2, True]],
        "codes": ["NOT_FOUND", "INVALID_ARGUMENT", "UNIMPLEMENTED"],
    }


def test_warm_up_requests_run_before_a_version_is_served(real_client, tmp_path):
    for number, model in ((1, "forms"), (2, "scale")):  # they do not suit the second
        extra = servers.put(tmp_path, number, model, 1) / "assets.extra"
        extra.mkdir()
        shutil.copy(real_client[1], extra)
    with servers.serving(tmp_path, "--name=m") as server:
        failed, served = server.ask("m")["model_version_status"]
    assert (served["version"], served["state"], failed["state"]) == ("1", "AVAILABLE", "END")
    assert "warm-up request 1 failed: signature 'classify'" in failed["status"]["error_message"]


@pytest.mark.parametrize("kind", ["session_run_log", "predict_streamed_log"])
def test_a_warm_up_request_of_a_kind_that_is_not_served_is_named(kind, tmp_path):
    servers.put(tmp_path, 1)
    extra = servers.put(tmp_path, 2) / "assets.extra"
    extra.mkdir()
    record = protos.serving("PredictionLog")(**{kind: {}}).SerializeToString()
    framed = struct.pack("<Q4x", len(record)) + record + bytes(4)
    (extra / "tf_serving_warmup_requests").write_bytes(framed)
    with servers.serving(tmp_path, "--name=m") as server:
        failed, _ = server.ask("m")["model_version_status"]
    assert "cannot be replayed" in failed["status"]["error_message"]


def test_reflection_describes_the_features_of_an_example(server):
    database = ProtoReflectionDescriptorDatabase(server.channel)
    file = database.FindFileContainingSymbol("tensorflow.serving.PredictionService.Classify")
    assert file.name == "tensorflow_serving/apis/prediction_service.proto"
    pool = descriptor_pool.DescriptorPool(database)
    examples = pool.FindMessageTypeByName("tensorflow.serving.ExampleList").fields[0]
    assert "features" in examples.message_type.fields_by_name


def test_grpcurl_needs_only_reflection(server):
    def grpcurl(*words, request=None):
        given = ["-d", json.dumps(request)] if request else []
        argv = [conda.environment(["grpcurl"]) / "bin/grpcurl", "-plaintext", *given]
        return subprocess.check_output([*argv, server.ready["grpc"], *words], env={}, text=True)

    assert "tensorflow.serving.ModelService" in grpcurl("list").split()
    example = {"features": {"feature": {"x": {"float_list": {"value": [2]}}}}}
    spec = {"name": "forms", "signature_name": "classify"}
    request = {"model_spec": spec, "input": {"example_list": {"examples": [example]}}}
    reply = json.loads(grpcurl("tensorflow.serving.PredictionService/Classify", request=request))
    assert reply["result"]["classifications"][0]["classes"][0] == {"label": "plus", "score": 2}
    health = grpcurl("grpc.health.v1.Health/Check", request={"service": "PredictionService"})
    assert json.loads(health) == {"status": "SERVING"}


def test_strings_travel_in_tensor_content_both_ways():
    content = b"\x02\x00\xc8\x01hi" + b"x" * 200  # the three lengths, and then the bytes
    flag = "--enable_serialization_as_tensor_content"
    with servers.serving(servers.models() / "echo", flag) as server:

        def echo(data):
            x = {"dtype": STRING, "shape": [3], "tensor_content": data}
            return server.predict(predict_request("echo", "string", x=x)).outputs["y"]

        assert echo(content).tensor_content == content
        for damaged in (content[:-1], content + b"x", b"\x80"):
            with pytest.raises(grpc.RpcError, match="not 3 lengths and their strings"):
                echo(damaged)


def test_the_last_value_fills_a_tensor(server):
    request = predict_request("scale", x={"dtype": FLOAT, "shape": [2, 2], "float_val": [1, 2]})
    assert server.predict(request).outputs["y"].float_val == [3, 6, 6, 6]


def test_a_filter_chooses_outputs(server):
    a, tag = {"dtype": INT32, "shape": [1, 3], "int_val": [2]}, {"dtype": STRING, "shape": [1]}
    request = predict_request("forms", a=a, tag=tag)
    request.output_filter.append("total")
    assert {key: y.int_val for key, y in server.predict(request).outputs.items()} == {"total": [6]}
    request.output_filter.append("rest")
    with pytest.raises(grpc.RpcError, match="output 'rest' is not in signature"):
        server.predict(request)


@pytest.mark.parametrize(
    ("signature", "x", "words"),
    [
        ("float32", {"dtype": INT32, "shape": [1]}, "has dtype DT_INT32, but must be DT_FLOAT"),
        ("float32", {"dtype": FLOAT, "shape": [-1]}, "has a shape that is not fully known"),
        ("float32", {"dtype": FLOAT, "shape": [1] * 33}, "has more than 32 dimensions"),
        ("float32", {"dtype": FLOAT, "shape": [2**40], "float_val": [1]}, "declares more than"),
        ("float32", {"dtype": FLOAT, "shape": [2**62, 0, 2**62]}, "declares more than"),
        ("float32", {"dtype": FLOAT, "shape": [1], "float_val": [1, 2]}, "has 2 values"),
        ("float32", {"dtype": FLOAT, "shape": [1], "double_val": [1]}, "has values in double_val"),
        ("float32", {"dtype": FLOAT, "shape": [2], "tensor_content": b"123"}, "has 3 bytes"),
        ("uint8", {"dtype": UINT8, "shape": [1], "int_val": [256]}, "has the value 256"),
        ("bool", {"dtype": BOOL, "shape": [3], "tensor_content": b"\0\2\1"}, "has a bool"),
        ("string", {"dtype": STRING, "shape": [999], "string_val": [b"a" * 9999]}, "declares"),
        ("binary", {"dtype": STRING, "shape": [1, 1]}, "has shape [1, 1], but must be [?]"),
    ],
)
def test_a_bad_tensor_is_an_invalid_argument_that_names_the_input(server, signature, x, words):
    with pytest.raises(grpc.RpcError) as raised:
        server.predict(predict_request("echo", signature, x=x))
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert raised.value.details().startswith(f"input 'x' {words}")


@pytest.mark.parametrize("body", [b"\xff\xff", b""], ids=["garbage", "empty"])
def test_a_bad_message_is_refused(server, body):
    with pytest.raises(grpc.RpcError) as raised:
        server.predict(body)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_deadline_stops_the_graph(server):
    rounds = {"dtype": INT32, "shape": [1], "int_val": [2**31 - 1]}
    with pytest.raises(grpc.RpcError) as raised:
        server.predict(predict_request("forms", "spin", rounds=rounds), timeout=0.5)
    assert raised.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    (worker,) = server.workers()
    servers.eventually(lambda: worker.cpu_percent(0.5) < 4, seconds=20)


def test_health_answers_for_the_server_and_for_each_model(server):
    request, response = protos.health("HealthCheckRequest"), protos.health("HealthCheckResponse")
    coding = request.SerializeToString, response.FromString
    check = server.channel.unary_unary("/grpc.health.v1.Health/Check", *coding)
    assert [check(request(service=name)).status for name in ("", "scale")] == [1, 1]
    with pytest.raises(grpc.RpcError) as raised:
        check(request(service="absent"))
    assert raised.value.code() == grpc.StatusCode.NOT_FOUND
    updates = server.channel.unary_stream("/grpc.health.v1.Health/Watch", *coding)(request())
    assert next(updates).status == 1
    updates.cancel()
