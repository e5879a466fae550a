"""`tfsmith serve` against FastAPI with uvicorn, on the same cores with as many workers.

    python benchmarks/serve.py [small] [resnet] [start] [--workers N] [--tf VERSION]

The load comes from wrk, over loopback.
"""

import argparse
import http.client
import json
import os
import random
import re
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from measure import TFSMITH, command, report

from tfsmith import cache, disk
from tfsmith.toolchain import pythons, tensorflows

HERE = Path(__file__).parent
ROUTE = "/v1/models/m:predict"
SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body.json"):read("*a")
done = function(summary, latency)
  local e = summary.errors
  io.write(string.format("RESULT %f %f %d\\n", summary.requests / summary.duration * 1e6,
    latency:percentile(99) / 1e3, e.status + e.connect + e.read + e.write + e.timeout))
end
"""


def models(python):
    script = HERE / "serve_models.py"
    name = "serve-" + cache.key(python.path, disk.digest(script))
    return cache.obtain("benchmark", name, lambda folder: command(python.path, script, folder)())


def ours(python, model, workers):
    flags = ["--python", python.path, "--name", "m", "--workers", workers, "--grpc-port", 0]
    return [TFSMITH, "serve", model, *flags, "--rest-port"], {}


def theirs(python, model, workers):
    packages = pythons.environment(python, ["fastapi", "uvicorn[standard]"]).path.parents[1]
    env = {"PYTHONPATH": next(packages.glob("lib/*/site-packages")), "SERVE_MODEL": model}
    env["SERVE_IN_THREADS"] = "1" if model.name == "resnet" else ""
    flags = ["--app-dir", HERE, "--workers", workers, "--no-access-log", "--port"]
    return [python.path, "-m", "uvicorn", "serve_baseline:app", *flags], env


def post(port, body):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("POST", ROUTE, body)
        return json.load(connection.getresponse())["predictions"]
    finally:
        connection.close()


@contextmanager
def running(server, body):
    """Yield a server's process, its port, and the seconds from its start to its first answer."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv, env = server
    env = {**os.environ, **{name: str(value) for name, value in env.items()}}
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([*map(str, argv), str(port)], env=env, stdout=log, stderr=log)
        try:
            while process.poll() is None:
                try:
                    post(port, body)
                    break
                except ConnectionError:
                    time.sleep(0.01)
            else:
                log.seek(0)
                raise SystemExit(log.read())
            yield process, port, time.perf_counter() - start
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait()


def megabytes(process):
    """Return the resident memory of a server's processes. Shared pages count in each."""
    return sum(one.memory_info().rss for one in (process, *process.children(True))) / 1e6


def load(port, body, connections, seconds):
    """Return the requests a second, and the 99th percentile in milliseconds."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body.json").write_text(body)
        Path(folder, "post.lua").write_text(SCRIPT)
        flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-spost.lua"]
        argv = ["wrk", *flags, f"http://127.0.0.1:{port}{ROUTE}"]
        output = subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=True).stdout
    rate, p99, errors = re.search(r"RESULT (\S+) (\S+) (\d+)", output).groups()
    assert errors == "0", output
    return float(rate), float(p99)


def body_of(*shape):
    def values(sizes):
        return [values(sizes[1:]) for _ in range(sizes[0])] if sizes else round(random.random(), 6)

    random.seed(0)
    return json.dumps({"instances": values([1, *shape])})


def throughput(name, servers, body, connections, seconds, times):
    with running(servers[0], body) as first, running(servers[1], body) as second:
        ports = first[1], second[1]
        (mine,), (other,) = (post(port, body) for port in ports)
        assert all(abs(a - b) < 1e-5 for a, b in zip(mine, other, strict=True))
        rounds = [[load(port, body, connections, seconds) for port in ports] for _ in range(4)]
        memory, their_memory = megabytes(first[0]), megabytes(second[0])
    (rate, p99), (their_rate, their_p99) = (
        map(statistics.median, zip(*side, strict=True)) for side in zip(*rounds[1:], strict=True)
    )
    figure = f"{rate / their_rate:.2f} times ({rate:.1f} against {their_rate:.1f})"
    report(f"{name}, requests a second", figure, f"{times} times", rate >= times * their_rate)
    if name == "small":
        report(
            f"{name}, p99", f"{p99:.1f} against {their_p99:.1f} ms", "no worse", p99 <= their_p99
        )
    figure = f"{memory:.0f} against {their_memory:.0f} MB"
    report(f"{name}, memory", figure, "less", memory < their_memory)


def first_answer(servers, body):
    samples = [[], []]
    for _ in range(6):
        for server, times in zip(servers, samples, strict=True):
            with running(server, body) as (_, _, seconds):
                times.append(seconds)
    mine, other = (statistics.median(times[1:]) for times in samples)
    figure = f"{other / mine:.2f} times sooner ({mine:.2f} against {other:.2f} s)"
    report("small, first answer", figure, "4 times", other >= 4 * mine)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["small", "resnet", "start"])
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--tf", default="2.22.0")
    asked = parser.parse_args()
    python = tensorflows.provision(asked.tf)
    small, resnet = (
        [make(python, models(python) / name, asked.workers) for make in (ours, theirs)]
        for name in ("small", "resnet")
    )
    if "small" in asked.parts:
        throughput("small", small, body_of(16), connections=16, seconds=2, times=3)
    if "resnet" in asked.parts:
        throughput("resnet", resnet, body_of(224, 224, 3), connections=4, seconds=5, times=1)
    if "start" in asked.parts:
        first_answer(small, body_of(16))


if __name__ == "__main__":
    main()
