"""Starts real servers for tests, on free loopback ports, and exports the models that they serve."""

import functools
import http.client
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import psutil
import saved_models

from tfsmith import cache, disk, process
from tfsmith.serving import protos
from tfsmith.toolchain import tensorflows

HERE = Path(__file__).parent
RELEASE = "2.22.0"
HAZARD = HERE / "hazard.cc"
PATIENCE = 90


@functools.cache
def models():
    """Return the folder of export_script.py's models. Do not edit them."""
    script = HERE / "export_script.py"

    def export(folder):
        question = {"folder": folder, "hazard": saved_models.library(HAZARD, RELEASE)}
        python = tensorflows.provision(RELEASE).path
        process.ask(python, script, question, type(None), what="exporting the models")

    key = cache.key(disk.digest(script), disk.digest(HAZARD))
    return cache.obtain("test-models", f"serving-{key}", export)


def put(base, number, model="scale", source=None):
    """Copy a version into a base path. Version N of `scale` multiplies by N."""
    return Path(shutil.copytree(models() / model / str(source or number), base / str(number)))


def config_of(**paths):
    entries = (f'config {{ name: "{name}" base_path: "{path}" }}' for name, path in paths.items())
    return f"model_config_list {{ {' '.join(entries)} }}"


def eventually(condition, seconds=PATIENCE):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.05)
    return found


def predict_request(model, signature="", **inputs):
    """Each input is a TensorProto's fields, with `shape` for its tensor_shape."""
    request = protos.serving("PredictRequest")()
    request.model_spec.name, request.model_spec.signature_name = model, signature
    for key, fields in inputs.items():
        shape = {"dim": [{"size": size} for size in fields["shape"]]}
        rest = {name: value for name, value in fields.items() if name != "shape"}
        request.inputs[key].CopyFrom(type(request.inputs[key])(tensor_shape=shape, **rest))
    return request


def is_worker(child):
    try:
        return "tfsmith.serving.worker" in child.cmdline()
    except psutil.NoSuchProcess:
        return False


class Server:
    def __init__(self, child, log):
        self.process, self._log = child, log
        lines = []
        while (line := child.stdout.readline()) and lines.append(line) is None and line != "}\n":
            pass
        self.ready = json.loads("".join(lines) or "{}")
        assert "rest" in self.ready, self.log

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def address(self):
        host, _, port = self.ready["rest"].rpartition(":")
        return host, int(port)

    @functools.cached_property
    def channel(self):
        options = {"grpc.enable_http_proxy": 0, "grpc.max_reconnect_backoff_ms": 200}
        return grpc.insecure_channel(self.ready["grpc"], list(options.items()))

    def workers(self):
        """Return the live workers. A server has other children while it checks a model."""
        return [child for child in self.process.children() if is_worker(child)]

    def connect(self):
        return http.client.HTTPConnection(*self.address, timeout=PATIENCE)

    def send(self, path, body=None, headers=None):
        """Return the status and the bytes of a GET or, if there is a body, a POST."""
        connection = self.connect()
        try:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def ask(self, route, document=None, status=200):
        """Return the JSON of a route under /v1/models/."""
        body = json.dumps(document) if isinstance(document, dict) else document
        found, reply = self.send(f"/v1/models/{route}", body)
        assert found == status, reply
        return json.loads(reply)

    def states(self, model):
        versions = self.ask(model)["model_version_status"]
        return {int(version["version"]): version["state"] for version in versions}

    def factor(self, route):
        """Return what a version of `scale` multiplies by."""
        return self.ask(f"{route}:predict", {"instances": [[1, 1]]})["predictions"][0][0]

    def predict(self, request, **options):
        call = self.channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
        body = request if isinstance(request, bytes) else request.SerializeToString()
        reply = call(body, **{"timeout": PATIENCE, **options})
        return protos.serving("PredictResponse").FromString(reply)

    def metric(self, series):
        rows = (row.rpartition(" ") for row in self.send("/metrics")[1].decode().splitlines())
        return {name: value for name, _, value in rows}.get(series, "0.0")

    @contextmanager
    def traffic(self, model, grpc_too=True):
        """Ask a model of `scale`'s shape all the while, by both protocols. No request may fail."""
        factors, errors, stop = [], [], threading.Event()
        connection = self.connect()
        request = predict_request(model, x={"dtype": 1, "shape": [1, 2], "float_val": [1]})

        def by_rest():
            connection.request("POST", f"/v1/models/{model}:predict", '{"instances": [[1, 1]]}')
            return json.load(connection.getresponse())["predictions"][0][0]

        def repeat(ask):
            try:
                while not stop.wait(0.005):
                    factors.append(ask())
            except Exception as error:
                errors.append(error)

        asks = by_rest, lambda: self.predict(request).outputs["y"].float_val[0]
        threads = [threading.Thread(target=repeat, args=[ask]) for ask in asks[: 1 + grpc_too]]
        for thread in threads:
            thread.start()
        try:
            eventually(lambda: len(factors) > 5 or errors)
            yield factors
        finally:
            stop.set()
            for thread in threads:
                thread.join()
            connection.close()
        assert not errors, errors


@contextmanager
def serving(*arguments, python=None, connection_seconds=3):
    """Connections age quickly, so that a worker is soon replaced. None leaves the default."""
    argv = [sys.executable, "-m", "tfsmith", "serve", "--json"]
    argv += ["--python", python or tensorflows.provision(RELEASE).path]
    argv += ["--file_system_poll_wait_seconds=0.1"]
    if connection_seconds:  # a later flag wins
        argv += [f"--grpc_channel_arguments=grpc.max_connection_age_ms={connection_seconds}000"]
    for ours, theirs in (("--rest-port", "--rest_api_port"), ("--grpc-port", "--port")):
        if not any(str(word).startswith(theirs) for word in arguments):
            argv += [ours, "0"]
    with tempfile.NamedTemporaryFile() as log:
        child = psutil.Popen(
            list(map(str, [*argv, *arguments])), stdout=subprocess.PIPE, stderr=log, text=True
        )
        try:
            server = Server(child, log)
            yield server
            assert "Traceback" not in server.log, server.log
        finally:
            if child.poll() is None:
                child.terminate()
                child.wait(PATIENCE)
            child.stdout.close()
            sys.stderr.write(Path(log.name).read_text())
