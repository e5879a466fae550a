"""The server's reading of large JSON against ijson. Usage: large_json.py [MEGABYTES]

Each reader turns a body into Python values, a window at a time, and throws them away. ijson runs
in its C backend, in both ways that a server could use it: it builds each row, or it gives bare
events. Nothing is done with those events here, so that figure is the least that it could cost.

Times are CPU time. A stall is the longest stretch in which the event loop would get no turn.
Memory is the peak beyond the body itself. Each figure comes from a process of its own.
"""

import asyncio
import base64
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tfsmith.serving.rest import streaming
from tfsmith.serving.rest.spools import Spool
from tfsmith.toolchain import pythons

IJSON = "ijson==3.6.0"
EDGE_CASES = {"NaN": "NaN", "the largest uint64": str(2**64 - 1)}


def rows_body(row, size):
    text = json.dumps(row)
    rows = ",".join([text] * max(size // len(text), 1))
    return f'{{"instances": [{rows}]}}'


def bodies(size):
    """Yield the name and the text of each shape of body."""
    rng = random.Random(0)
    floats = [round(rng.random(), 6) for _ in range(100)]
    yield "rows of floats", rows_body(floats, size)
    yield "one large row", rows_body([floats] * (size // len(json.dumps(floats))), size)
    yield "named inputs", rows_body({"ids": list(range(900, 920)), "age": 0.5, "tag": "ab"}, size)
    yield "short strings", rows_body('a "quoted" word, and a few more', size)
    yield "b64 images", rows_body({"b64": base64.b64encode(rng.randbytes(150_000)).decode()}, size)
    yield "one long string", rows_body("long text " * (size // 10), size)


class Clock:
    """Adds up CPU time, and keeps the longest stretch between two turns of the event loop."""

    def __init__(self):
        self.start = time.process_time()
        self.last = self.start
        self.stall = 0

    async def pause(self):
        now = time.process_time()
        self.stall = max(self.stall, now - self.last)
        self.last = now


async def read_ours(body, clock):
    async def drain(value):
        while (members := await value.next()) is not None:
            first = next(iter(members.values() if value.is_object else members))
            if isinstance(first, streaming.Long):
                await drain(first)

    await drain(streaming.document(body, clock.pause, last_use=False))


async def read_ijson(body, clock, *, rows):
    import ijson

    backend = ijson.get_backend("yajl2_c")
    found = ijson.sendable_list()
    if rows:
        parser = backend.items_coro(found, "instances.item", use_float=True)
    else:
        parser = backend.basic_parse_coro(found, use_float=True)
    for window in body.windows(streaming.WINDOW_BYTES):
        parser.send(window)
        found.clear()
        await clock.pause()
    parser.close()


READERS = {
    "tfsmith": read_ours,
    "ijson, rows": partial(read_ijson, rows=True),
    "ijson, events": partial(read_ijson, rows=False),
}


def megabytes(name):
    """Return one of this process's figures for memory, such as VmRSS."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{name}:")[2].split()[0]) / 1024


async def measure(reader, file):
    import ijson  # noqa: F401 (its import is no part of the figures)

    body = Spool(file.stat().st_size)
    with file.open("rb") as stream:
        while data := stream.read(streaming.WINDOW_BYTES):
            body.add(data)
    before = megabytes("VmRSS")
    clock = Clock()
    try:
        await READERS[reader](body, clock)
    except Exception as error:
        return f"refused: {str(error).splitlines()[0]}"
    await clock.pause()
    seconds = clock.last - clock.start
    peak = megabytes("VmHWM") - before
    return f"{seconds:6.2f} s  {peak:5.0f} MB  stall {clock.stall * 1e3:5.1f} ms"


def main(size, file):
    python = pythons.environment(pythons.resolve(sys.executable), [IJSON])
    (packages,) = python.path.parents[1].glob("lib/*/site-packages")
    env = {**os.environ, "PYTHONPATH": str(packages)}

    def compare(name, text):
        file.write_text(text)
        for reader in READERS:
            argv = [sys.executable, __file__, "--child", reader, file]
            figures = subprocess.check_output(argv, env=env, text=True).strip("\n")
            print(f"{name:20}{reader:15}{figures}", flush=True)

    for name, text in bodies(size):
        compare(name, text)
    for name, number in EDGE_CASES.items():
        compare(name, f'{{"instances": [{number}]}}')


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(asyncio.run(measure(sys.argv[2], Path(sys.argv[3]))))
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(int(sys.argv[1] if sys.argv[1:] else 32) << 20, Path(folder, "body.json"))
