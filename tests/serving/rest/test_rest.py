import gzip
import json
import math
from urllib.parse import quote

import pytest
import servers

pytestmark = pytest.mark.toolchain


def echo(server, dtype, value, status=200):
    return server.ask("echo:predict", {"signature_name": dtype, "inputs": value}, status)


def test_rows_and_columns_give_the_same_values(server):
    rows = [{"a": [1, 2, 3], "tag": "x"}, {"tag": "é", "a": [4, 5, 6]}]
    assert server.ask("forms:predict", {"instances": rows}) == {
        "predictions": [{"total": 6, "tag": "x!"}, {"total": 15, "tag": "é!"}]
    }
    columns = {"a": [[1, 2, 3], [4, 5, 6]], "tag": ["x", "é"]}
    assert server.ask("forms:predict", {"inputs": columns}) == {
        "outputs": {"total": [6, 15], "tag": ["x!", "é!"]}
    }


def test_one_input_and_one_output_need_no_name(server):
    for rows in ([[1, 2]], [{"x": [1, 2]}]):
        assert server.ask("scale:predict", {"instances": rows}) == {"predictions": [[3, 6]]}
    assert server.ask("forms:predict", {"signature_name": "scalar", "inputs": 1}) == {"outputs": 2}


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float32", [[0.2, -1e-7], [3.4e38, 1]]),
        ("float64", [0.1, 5e-324, 1.7976931348623157e308]),
        ("float16", [0.5, -65504]),
        ("bfloat16", [1.5, -256]),
        ("int8", [-128, 127]),
        ("int16", [-32768, 32767]),
        ("int32", 7),
        ("int64", [-(2**63), 2**63 - 1]),
        ("uint8", [[], []]),
        ("uint16", [65535]),
        ("uint32", [2**32 - 1]),
        ("uint64", [2**64 - 1]),
        ("bool", [[True], [False]]),
        ("string", [["", "null"], ["梨\0", "long " * 100]]),
        ("string", "alone"),
        ("string", []),
    ],
)
def test_each_dtype_comes_back_as_it_was_sent(server, dtype, value):
    assert echo(server, dtype, value) == {"outputs": value}


def test_nan_and_infinity_are_bare_words_both_ways(server):
    body = '{"signature_name": "float32", "instances": [NaN, Infinity, -Infinity, 0.2, 1]}'
    reply = server.send("/v1/models/echo:predict", body)
    assert reply == (200, b'{"predictions":[NaN,Infinity,-Infinity,0.2,1.0]}')
    assert math.isnan(echo(server, "float16", math.nan)["outputs"])


def test_binary_strings_travel_as_b64(server):
    sent = [{"b64": "/+8="}, {"b64": "_-8"}, "hi"]
    assert echo(server, "binary", sent)["outputs"] == [{"b64": "/+8="}] * 2 + [{"b64": "aGk="}]
    assert echo(server, "string", sent)["outputs"] == [{"b64": "/+8="}] * 2 + ["hi"]
    rows = {"signature_name": "string", "instances": [{"b64": "aGk="}]}
    assert server.ask("echo:predict", rows) == {"predictions": ["hi"]}


def test_a_default_fills_a_missing_input(server):
    for inputs, y in (([2], [6]), ({"x": [2], "gain": 5}, [10])):
        body = {"signature_name": "default", "inputs": inputs}
        assert server.ask("forms:predict", body) == {"outputs": y}


def test_ragged_and_sparse_tensors_are_served_as_their_components(server):
    def outputs(signature, inputs):
        return server.ask("forms:predict", {"signature_name": signature, "inputs": inputs})[
            "outputs"
        ]

    assert outputs("ragged_in", {"rows": [1, 2, 4], "rows_1": [0, 2, 3]}) == [3, 4]
    words = {"words.values": ["a", "b", "c"], "words.row_splits_0": [0, 2, 3]}
    assert outputs("ragged_out", ["a b", "c"]) == words
    found = {"set.indices": [[0, 1]], "set.values": [7], "set.dense_shape": [1, 2]}
    assert outputs("sparse_out", [[0, 7]]) == found


def test_classify_and_regress_take_examples_and_a_context(server):
    body = {"context": {"bias": 10}, "examples": [{"x": 0.5}, {"x": [2.0], "note": {"b64": "AA"}}]}
    assert server.ask("forms:regress", {**body, "signature_name": "regress"}) == {
        "results": [21, 24]
    }
    assert server.ask("forms:classify", {**body, "signature_name": "classify"}) == {
        "results": [[["plus", 10.5], ["minus", -10.5]], [["plus", 12], ["minus", -12]]]
    }


def test_a_table_is_filled_from_its_asset(server):
    reply = server.ask(quote("词 表") + ":predict", {"instances": ["pear", "plum", "梨"]})
    assert reply == {"predictions": [1, -1, 2]}


def test_versions_are_chosen_by_number_or_label(server):
    routes = ("scale", "scale/versions/2", "scale/versions/003", "scale/labels/stable")
    assert [server.factor(route) for route in routes] == [3, 2, 3, 2]
    assert server.states("scale") == {3: "AVAILABLE", 2: "AVAILABLE"}
    status = {"error_code": "OK", "error_message": ""}
    assert server.ask("scale/labels/stable") == {
        "model_version_status": [{"version": "2", "state": "AVAILABLE", "status": status}]
    }


def test_metadata_has_the_shape_that_serving_gives_it(server):
    reply = server.ask("scale/versions/2/metadata")
    assert reply["model_spec"] == {"name": "scale", "signature_name": "", "version": "2"}
    signature = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert signature["method_name"] == "tensorflow/serving/predict"
    dims = [{"size": "-1", "name": ""}, {"size": "2", "name": ""}]
    assert signature["inputs"]["x"] == {
        "dtype": "DT_FLOAT",
        "tensor_shape": {"dim": dims, "unknown_rank": False},
        "name": "serving_default_x:0",
    }


def forms(signature="", **body):
    return {"signature_name": signature, **body}


ROW = {"a": [1, 2, 3], "tag": "x"}
REFUSED = [
    ("scale:predict", {"instances": [[1, 2, 3]]}, "input 'x' has shape [1, 3], but must be [?, 2]"),
    ("scale:predict", {"instances": [1, 2]}, "input 'x' has shape [2]"),
    ("scale:predict", {"instances": [[1, 2], [3]]}, "input 'x' has ragged rows"),
    ("scale:predict", {"instances": [[1, 2], 3]}, "input 'x' has ragged rows"),
    ("scale:predict", {"instances": [[1, "2"]]}, "input 'x' has '2', which is not of type float32"),
    ("scale:predict", {"instances": [[1, True]]}, "input 'x' has True"),
    ("scale:predict", {"instances": [[1, None]]}, "input 'x' has None"),
    ("scale:predict", {"instances": [[1, 1e39]]}, "input 'x' has 1e+39, which is out of range"),
    ("scale:predict", {"instances": [[1, 10**400]]}, "out of range"),
    ("scale:predict", {"inputs": {"z": [[1, 2]]}}, "input 'z' is not in signature"),
    ("scale:predict", {"instances": []}, "one or more rows"),
    ("scale:predict", {"instances": [[1, 2]], "inputs": [[1, 2]]}, "either"),
    ("scale:predict", {}, "either"),
    ("scale:predict", forms("nope", inputs=1), "signature 'nope' is not in model 'scale'"),
    ("scale:predict", forms("__saved_model_init_op", inputs={}), "is not in model 'scale'"),
    ("scale:predict", forms(7, inputs=1), "'signature_name' must be a string"),
    ("scale:predict", '{"instances": [[1, 2]', "not valid JSON"),
    ("scale:predict", "", "not valid JSON"),
    ("scale:predict", b'{"inputs": "\xff"}', "not valid JSON"),
    ("scale:predict", "[NaN]", "must be a JSON object"),
    ("scale:predict", '{"inputs": ' + "[" * 50_000, "nested too deeply"),
    ("scale:predict", '{"inputs": ' + "[" * 33 + "]" * 33 + "}", "more than 32 dimensions"),
    ("scale:predict", {"inputs": [[]] * 70_000}, "has shape [70000, 0]"),
    ("scale/labels/canary:predict", {"inputs": 1}, "label 'canary' is not in model 'scale'"),
    ("scale:regress", {"examples": [{"x": 1}]}, "does not suit this method"),
    ("scale:explain", {}, "Malformed request"),
    ("forms:predict", {"instances": [[1, 2, 3]]}, "must name its inputs"),
    ("forms:predict", {"instances": [{"a": [1, 2, 3]}]}, "input 'tag' is missing"),
    ("forms:predict", {"instances": [ROW, {"a": [1, 2, 3]}]}, "instance 1 must have"),
    ("forms:predict", {"instances": [{**ROW, "a": [1, 2, 2**31]}]}, "input 'a' has 2147483648"),
    ("forms:predict", {"instances": [{**ROW, "a": [1, 2, 3.5]}]}, "input 'a' has 3.5"),
    ("forms:predict", {"instances": [{**ROW, "tag": 5}]}, "input 'tag' has 5"),
    ("forms:predict", {"instances": [{**ROW, "tag": {"b64": "*"}}]}, "input 'tag' has {'b64'"),
    ("forms:predict", forms("pick", instances=[9]), "indices[0] = 9 is not in [0, 2)"),
    ("forms:predict", forms("total", instances=[1]), "output 'y' is a scalar"),
    ("forms:predict", forms("ragged_out", instances=["a b"]), "output 'words' is ragged"),
    ("forms:predict", forms("handle", inputs=1), "'y' has dtype DT_VARIANT"),
    ("forms:regress", forms("regress", examples=[]), "no examples"),
    ("forms:regress", forms("regress", examples=[{"x": [1.0, "a"]}]), "feature 'x' has 'a'"),
    ("forms:regress", forms("regress", examples=[{"x": [[1.0]]}]), "feature 'x' has a list"),
    ("forms:regress", forms("regress", examples=[{"y": 1.0}]), "Feature: x"),
    ("forms:regress", forms("regress", context={"c": "c" * 9999}, examples=[{}] * 999), "limit"),
    ("echo:predict", forms("uint8", inputs=[-1]), "input 'x' has -1, which is out of range"),
    ("echo:predict", forms("complex64", inputs=[1]), "JSON cannot hold"),
    ("echo:predict", '{"signature_name": "string", "inputs": "\\ud800", "n": NaN}', "input 'x'"),
]


@pytest.mark.parametrize(("route", "body", "words"), REFUSED, ids=range(len(REFUSED)))
def test_a_bad_request_is_a_400_that_says_what_is_wrong(server, route, body, words):
    assert words in server.ask(route, body, status=400)["error"]


def test_an_unknown_model_or_version_is_a_404(server):
    missing = "Servable not found for request: "
    assert server.ask("half:predict", {}, 404) == {"error": missing + "Latest(half)"}
    assert server.ask("scale/versions/1", None, 404) == {"error": missing + "Specific(scale, 1)"}
    assert server.ask("../scale", None, 400)["error"].startswith("Malformed request")
    assert server.send("/")[0] == 404


def test_bodies_may_be_chunked_compressed_or_begin_with_a_bom(server):
    body, route = b'{"instances": [[1, 2]]}', "/v1/models/scale:predict"
    replies = {
        server.send(route, iter([body[:9], body[9:]])),
        server.send(route, gzip.compress(body), {"Content-Encoding": "gzip"}),
        server.send(route, b"\xef\xbb\xbf" + body + b"\r\n"),
    }
    assert replies == {(200, b'{"predictions":[[3.0,6.0]]}')}


def test_an_offer_of_http2_is_declined_and_the_body_is_kept(server):
    offer = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAMAAABk",
    }
    connection, body = server.connect(), b'{"instances": [[1, 2]]}'
    for sent in (body, iter([body]), body):
        connection.request("POST", "/v1/models/scale:predict", sent, offer)
        assert json.load(connection.getresponse()) == {"predictions": [[3, 6]]}


def test_a_body_over_the_limit_is_a_413_however_it_comes(server):
    large, route = b" " * (3 << 20), "/v1/models/scale:predict"
    for status, reply in (
        server.send(route, b"", {"Content-Length": str(1 << 40)}),
        server.send(route, large),
        server.send(route, iter([large])),
        server.send(route, gzip.compress(large), {"Content-Encoding": "gzip"}),
    ):
        assert status == 413
        assert "--max-request-mb" in json.loads(reply)["error"]


def test_metrics_count_requests_and_clients_cannot_add_series(server):
    series = 'tfsmith_requests_total{{api="rest",code="{}",method="predict",model="{}"}}'.format
    watched = series("OK", "scale"), series("NOT_FOUND", "")
    before = [float(server.metric(name)) for name in watched]
    server.factor("scale")
    server.ask("stranger:predict", {}, 404)
    assert [float(server.metric(name)) - 1 for name in watched] == before
    assert float(server.metric('tfsmith_model_version{model="scale",version="2"}')) == 1
    assert b"stranger" not in server.send("/metrics")[1]


def test_it_is_live_ready_and_on_loopback_only(server):
    assert [server.send(path)[0] for path in ("/livez", "/readyz")] == [200, 200]
    (worker,) = server.workers()
    listening = [line.laddr.ip for line in worker.net_connections() if line.status == "LISTEN"]
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
    assert not any("pywrap" in region.path for region in worker.memory_maps())


def test_a_taken_port_is_refused_and_not_shared(server, cli):
    for flag, other, taken in (
        ("--rest-port", "--grpc-port", "rest"),
        ("--grpc-port", "--rest-port", "grpc"),
    ):
        ports = [flag, server.ready[taken].split(":")[1], other, 0]
        ran = cli(
            "serve",
            servers.models() / "scale",
            "--tf",
            servers.RELEASE,
            "--json",
            *ports,
            status=1,
            timeout=60,
        )
        assert ran.ids == ["cannot-listen"]
        assert flag in ran.stderr
