"""`tfsmith serve`, untuned, against FastAPI, mosec and LitServe on the same cores.

    python benchmarks/serve.py [batching] [plain] [lone] [grpc] [threads] [resnet] [start] [lite]

The load comes over loopback, from wrk for REST and from h2load for gRPC. Each peer has its best
number of workers and size of batch. `serve` has one worker.
"""

import argparse
import http.client
import json
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import serve_harness as harness
from measure import command, medians, report
from serve_harness import FLOAT

from tfsmith import installs
from tfsmith.host import resources
from tfsmith.runtime import capi, messages, sessions
from tfsmith.serving import protos
from tfsmith.toolchain import tensorflows

ROW = harness.row_of(16)
BODY = harness.in_json(ROW)
ECHO = """
import asyncio, sys, grpc, uvloop

async def echo(request, context):
    return request

async def run():
    methods = {"Predict": grpc.unary_unary_rpc_method_handler(echo)}
    service = grpc.method_handlers_generic_handler("tensorflow.serving.PredictionService", methods)
    server = grpc.aio.server(handlers=[service])
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
    await server.start()
    await asyncio.to_thread(sys.stdin.read)

uvloop.run(run())
"""
CONVERT = """
import sys, tensorflow as tf
open(sys.argv[2], "wb").write(tf.lite.TFLiteConverter.from_saved_model(sys.argv[1]).convert())
"""


def against_best(what, python, flags, kinds, times):
    small = harness.model(python, "small")
    for clients in (16, 64):
        peers = harness.peers(python, small, ROW, clients, kinds)
        best = harness.best_of(peers, clients)
        ours, theirs = harness.race(
            [(harness.ours(python, small, *flags), BODY), peers[best]], clients
        )
        title = f"{what}, {clients} clients"
        figure = (
            f"{ours[0] / theirs[0]:.2f} times ({ours[0]:,.0f} against {theirs[0]:,.0f} a second)"
        )
        report(f"{title}, against {best}", figure, f"{times} times", ours[0] >= times * theirs[0])
        figure = f"{ours[1]:.1f} against {theirs[1]:.1f} ms"
        report(f"{title}, p99", figure, "no worse", ours[1] <= theirs[1])
        print(f"        {title}, memory: {ours[2]:.0f} against {theirs[2]:.0f} MB")


def batching(python):
    against_best("batching on", python, ["--enable_batching"], ["mosec"], 1.3)


def plain(python):
    against_best("batching off", python, [], ["fastapi"], 5)


def lone(python):
    small = harness.model(python, "small")
    entrants = [
        (harness.ours(python, small, *flags), BODY) for flags in ([], ["--enable_batching"])
    ]
    off, on = (one[0] for one in harness.race(entrants, 1))
    figure = f"{off / on:.2f} times as long ({1e6 / on:.0f} against {1e6 / off:.0f} µs)"
    report("a lone client, batching on against off", figure, "1.15 times", off <= 1.15 * on)


def grpc_rate(port, body):
    argv = ["h2load", "-c16", "-D1", "-d", body, "-Hte: trailers"]
    argv += ["-Hcontent-type: application/grpc", f"http://127.0.0.1:{port}{harness.PREDICT}"]
    return float(re.search(r"([\d.]+) req/s", subprocess.check_output(argv, text=True))[1])


def require_answers(rest):
    """h2load reads no status, so the server's own counts say that the calls succeeded."""
    connection = http.client.HTTPConnection("127.0.0.1", rest)
    connection.request("GET", "/metrics")
    page = connection.getresponse().read().decode()
    counts = re.findall(r'requests_total{api="grpc",code="(\w+)".* (\S+)', page)
    # At its end, h2load cuts off the call that each client is making.
    assert {code for code, _ in counts} - {"CANCELLED", "INVALID_ARGUMENT"} == {"OK"}
    assert sum(float(n) for code, n in counts if code != "OK") <= 16 * 10, counts


def grpc(python):
    message = harness.in_protobuf(np.float32(ROW)).content
    small = harness.model(python, "small")
    with ExitStack() as stack:
        body = stack.enter_context(tempfile.NamedTemporaryFile())
        body.write(b"\0" + len(message).to_bytes(4, "big") + message)
        body.flush()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        echo = stack.enter_context(subprocess.Popen([sys.executable, "-c", ECHO], **pipes))
        ports = [int(echo.stdout.readline())]
        rests = []
        for flags in ([], ["--enable_batching"]):
            ports.append(harness.free_port())
            server = harness.ours(python, small, *flags, grpc_port=ports[-1])
            rests.append(stack.enter_context(harness.running(server, BODY))[1])
        rounds = [[grpc_rate(port, body.name) for port in ports] for _ in range(8)]
        for rest in rests:
            require_answers(rest)
    bare, off, on = map(statistics.median, zip(*rounds[1:], strict=True))
    for what, rate in (("off", off), ("on", on)):
        figure = f"{rate / bare:.2f} of a bare echo ({rate:,.0f} against {bare:,.0f} a second)"
        report(f"gRPC, batching {what}", figure, 0.7, rate >= 0.7 * bare)
    report("gRPC, batching on against off", f"{on / off:.2f} times", "never lower", on >= off)


def threads(python, names=("small", "wide", "transformer", "mobilenet")):
    cores = resources.cores()
    settings = {(1, 1), (1, cores), (cores, 1), (cores, cores)}
    for name in names:
        folder = harness.model(python, name)
        body = harness.body_for(harness.row_for(folder))
        entrants = [(harness.ours(python, folder), body)]
        for intra, inter in sorted(settings):
            flags = [f"--tensorflow_intra_op_parallelism={intra}"]
            flags += [f"--tensorflow_inter_op_parallelism={inter}"]
            entrants.append((harness.ours(python, folder, *flags), body))
        for clients in (1, 16):
            ours, *others = (one[0] for one in harness.race(entrants, clients, rounds=7))
            ratio = max(others) / ours
            figure = f"{ratio:.2f} times the best setting's time ({ours:,.0f} a second)"
            report(f"no flags, {name}, {clients} client(s)", figure, 1.15, ratio <= 1.15)


def resnet(python):
    folder = harness.model(python, "resnet")
    row = harness.row_of(224, 224, 3)
    body = harness.in_json(row)
    image = np.float32(row)
    port = harness.free_port()
    api, config = (
        capi.Api(installs.find(python.path).cc),
        messages.message("tensorflow.ConfigProto"),
    )
    session, graph = sessions.load(api, folder, ["serve"], config())
    signature = graph.signature_def["serving_default"]
    ends = signature.inputs["x"], signature.outputs["y"]
    call = sessions.Call(session, *([sessions.Endpoint(end.name, FLOAT)] for end in ends))
    message = harness.in_protobuf(image).content
    server = harness.ours(python, folder, grpc_port=port)
    with harness.running(server, body) as (_, rest, _), harness.predictor(port) as predict:
        connection = http.client.HTTPConnection("127.0.0.1", rest)

        def by_rest():
            connection.request("POST", harness.ROUTE, body.content)
            return connection.getresponse().read()

        (right,) = call.run([image])
        reply = protos.serving("PredictResponse").FromString(predict(message))
        assert np.allclose(json.loads(by_rest())["predictions"], right, rtol=1e-4)
        assert np.allclose(reply.outputs["y"].float_val, right, rtol=1e-4)
        bare, *times = medians(
            lambda: call.run([image]), by_rest, lambda: predict(message), rounds=60
        )
    for name, seconds in zip(("JSON", "gRPC"), times, strict=True):
        figure = f"{seconds / bare:.2f} times ({seconds * 1e3:.1f} against {bare * 1e3:.1f} ms)"
        report(f"ResNet-50 from {name}", figure, "1.15 times the bare call", seconds <= 1.15 * bare)


def start(python):
    small = harness.model(python, "small")
    servers = (harness.ours(python, small), harness.theirs(python, small, "fastapi"))
    (ours, _), (theirs, _) = harness.first_answers(servers, BODY)
    figure = f"{theirs / ours:.2f} times sooner ({ours:.2f} against {theirs:.2f} s)"
    report("the first answer", figure, "4 times", theirs >= 4 * ours)


def lite(python):
    for name in ("small", "mobilenet"):
        folder = harness.model(python, name)
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "m.tflite")
            command(python.path, "-c", CONVERT, folder, file)()
            servers = [harness.ours(python, model) for model in (file, folder)]
            ours, wheel = harness.first_answers(servers, harness.body_for(harness.row_for(folder)))
        figure = f"{ours[0] / wheel[0]:.2f} of the wheel's ({ours[0]:.2f} against {wheel[0]:.2f} s)"
        report(f"Lite's first answer, {name}", figure, 0.6, ours[0] <= 0.6 * wheel[0])
        figure = (
            f"{ours[1] / wheel[1]:.2f} of the wheel's ({ours[1]:.0f} against {wheel[1]:.0f} MB)"
        )
        report(f"Lite's memory, {name}", figure, 0.25, ours[1] <= 0.25 * wheel[1])


def main():
    every = (batching, plain, lone, grpc, threads, resnet, start, lite)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--tf", default="2.22.0")
    asked = parser.parse_args()
    python = tensorflows.provision(asked.tf)
    for name in asked.parts:
        parts[name](python)


if __name__ == "__main__":
    main()
