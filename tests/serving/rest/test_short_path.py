"""The short path of a small prediction answers as the long one does."""

import json
import random
import socket
from types import SimpleNamespace

import numpy as np
import pytest
from servers import predict_request

from tfsmith.runtime import tensor_protos
from tfsmith.runtime.dtypes import DTYPES
from tfsmith.serving import protos
from tfsmith.serving.inference.schemas import Schema
from tfsmith.serving.inference.signatures import Spec
from tfsmith.serving.rest import documents, predict

NUMBERS = [
    "0",
    "-0",
    "1",
    "-1",
    "255",
    "256",
    "0.1",
    "1e3",
    "-0.0",
    "65519",
    "65520",
    "3.4028235e38",
    "3.5e38",
    "1e999",
    "NaN",
    "true",
    "null",
]
NUMBERS += [str(2**24 + 1), str(2**53 + 1), str(2**63 - 1), str(2**63), str(2**64), '"1"', "[1]"]
FORMS = (
    '{"instances": V}',
    '{"inputs": V}',
    '{"signature_name": "serving_default", "instances": V}',
    '{"instances": V, "instances": V}',
    '{"instances": V, "inputs": V}',
    '{"instances": [], "inputs": V}',
    '{"signature_name": "", "signature_name": "", "inputs": V}',
)
HEAD = b"POST /v1/models/scale:predict HTTP/1.1\r\nHost: a\r\nContent-Length: 23\r\n\r\n"


@pytest.mark.parametrize("number", [1, 2, 3, 4, 9, 19, 23])
def test_what_the_schema_reads_is_what_the_general_reader_does(number):
    spec = Spec("x:0", DTYPES[number], (-1, 2))
    signature = SimpleNamespace(inputs={"x": spec}, required=["x"], strict=True)
    signature.input = signature.inputs.get
    schema = Schema(signature)
    draw = random.Random(number)
    taken = 0
    for _ in range(3000):
        pool = draw.choice([NUMBERS[:5], NUMBERS])
        rows = [draw.choices(pool, k=draw.choice([2] * 6 + [1])) for _ in range(draw.randrange(3))]
        tensor = "[" + ",".join(f"[{','.join(row)}]" for row in rows) + "]"
        body = draw.choice(FORMS).replace("V", tensor).encode()
        if found := schema.read(body):
            given, as_rows = predict.read(documents.parse(body), signature)
            assert (found[1]["x"].tobytes(), found[2]) == (given["x"].tobytes(), as_rows), body
            assert found[1]["x"].shape == given["x"].shape
            taken += 1
    assert taken > 100


def reply_on(replies, read=json.loads):
    status = int(replies.readline().split()[1])
    headers = dict(row.split(b": ") for row in iter(replies.readline, b"\r\n"))
    return status, read(replies.read(int(headers[b"content-length"])))


@pytest.mark.toolchain
def test_a_head_that_was_seen_before_frames_its_body_as_ever(server):
    def request(x):
        return HEAD + b'{"instances": [[%d, 1]]}' % x

    with socket.create_connection(server.address) as line, line.makefile("rb") as replies:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for sent, wanted in [
            (request(1), [1]),
            (request(2), [2]),
            (request(3) + request(4), [3, 4]),
            (request(5) + request(6)[:-5], [5]),
            (request(6)[-5:], [6]),
            (request(7), [7]),
        ]:
            line.sendall(sent)
            for x in wanted:
                assert reply_on(replies) == (200, {"predictions": [[3 * x, 3]]})
        line.sendall(HEAD + b"?" * 23)
        assert reply_on(replies)[0] == 400


@pytest.mark.toolchain
def test_a_prediction_can_be_sent_as_a_message(server):
    kind = {"Content-Type": "application/x-protobuf"}
    x = {"dtype": 1, "shape": [2, 2], "float_val": [1, 2, 3, 4]}
    body = predict_request("another", x=x).SerializeToString()
    status, reply = server.send("/v1/models/scale/labels/stable:predict", body, kind)
    response = protos.serving("PredictResponse").FromString(reply)
    assert (status, response.model_spec.name, response.model_spec.version.value) == (
        200,
        "scale",
        2,
    )
    assert np.array_equal(tensor_protos.read(response.outputs["y"], DTYPES[1]), [[2, 4], [6, 8]])
    status, reply = server.send("/v1/models/scale:predict", b"{}", kind)
    assert status == 400 and b"not a valid PredictRequest" in reply


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("rows", "sent"), [(1, 2), (2000, 4000), (20_000, 40_000), (100_000, 1), (1 << 17, 1)]
)
def test_messages_of_any_size_are_answered_again_and_again(server, rows, sent):
    """The last value that is sent fills the tensor, so a short body can ask for a long answer."""
    x = {"dtype": 1, "shape": [rows, 2], "float_val": [2] * sent}
    body = predict_request("", x=x).SerializeToString()
    head = HEAD.replace(b"23", b"%d\r\nContent-Type: Application/X-Protobuf; a=b" % len(body))
    with socket.create_connection(server.address) as line, line.makefile("rb") as replies:
        for _ in range(3):
            line.sendall(head + body)
            status, response = reply_on(replies, protos.serving("PredictResponse").FromString)
            y = tensor_protos.read(response.outputs["y"], DTYPES[1])
            assert status == 200 and np.array_equal(y, np.full((rows, 2), 6))


@pytest.mark.toolchain
def test_the_bytes_of_a_known_head_are_given_back(server):
    """All of these together are more than the 8 MiB that this server may hold."""
    body = b'{"instances": [[1, 1]]}'.ljust(30_000)
    with socket.create_connection(server.address) as line, line.makefile("rb") as replies:
        for _ in range(400):
            line.sendall(HEAD.replace(b"23", b"30000") + body)
            assert reply_on(replies) == (200, {"predictions": [[3, 3]]})
