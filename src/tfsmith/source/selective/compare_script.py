# mypy: ignore-errors
"""Runs models on generated inputs, with the built library and with the stock runtime.

It runs in the stock runtime's environment, in an empty folder. Its arguments are the job's file
and the answer's. run_lite.c and run_session.c describe the files that hold tensors. The variable
OP_LIBRARIES has the custom ops that the stock runtime needs, with one library on each line.
"""

import contextlib
import importlib
import json
import os
import statistics
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROUNDS, SECONDS = 3, 0.3
# A size that a signature leaves free, other than the batch's, is tried as each of these.
FREE_SIZES = (16, 224, 1)
# The share of an output's largest value by which it may differ, as kernels add in other orders.
TOLERANCE, HALF_TOLERANCE, QUANTIZED_TOLERANCE = 1e-3, 2e-2, 5e-2
# Quantized kernels also round in other ways, which some models magnify from layer to layer. So a
# result may differ by this many times what the stock runtime's own two sets of kernels differ by.
SPREADS = 2
TEXT = b"1"
STRING, BFLOAT16 = 7, 14
# By TensorFlow's numbers. A quantized type is its plain one, and bfloat16 is its bits.
DTYPES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", 7: "O", 8: "c8", 9: "i8", 10: "?"}
DTYPES |= {11: "i1", 12: "u1", 13: "i4", 14: "u2", 15: "i2", 16: "u2", 17: "u2", 18: "c16"}
DTYPES |= {19: "f2", 22: "u4", 23: "u8"}


class Failed(Exception):
    pass


def generate(random, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind in "fc":
        return random.uniform(-1, 1, shape).astype(dtype)
    if dtype.kind in "OS":
        return np.full(shape, TEXT, object)
    if dtype.kind in "iu" and dtype.itemsize == 1:  # pixels, or quantized values
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    return random.integers(0, 2, shape).astype(dtype)  # these are valid as any index or mask


def timed(argv):
    started = time.monotonic()
    done = subprocess.run(argv, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Failed(done.stderr.strip() or f"it ended with status {done.returncode}")
    figures = json.loads(done.stdout.splitlines()[-1])
    # When a delegate fails, its marks stay on the tensors although the model runs without it.
    dropped = "Restored original execution plan" in done.stderr
    return dict(figures, start=figures["answered"] - started, dropped=dropped)


def summary(rounds):
    names = {"start": "start_seconds", "call": "call_seconds", "memory": "memory"}
    found = {new: statistics.median(one[old] for one in rounds) for old, new in names.items()}
    return dict(found, memory=int(found["memory"]) or None)


def difference(found, expected):
    """The largest difference, as a share of the largest expected value."""
    if isinstance(expected, bytes) or found.shape != expected.shape or not expected.size:
        return 0.0 if np.array_equal(found, expected) else 1.0
    found, expected = found.astype("c16"), expected.astype("c16")
    finite = np.isfinite(expected)
    if not np.array_equal(finite, np.isfinite(found)):
        return 1.0
    scale = max(np.abs(expected[finite]).max(initial=0), 1e-6)
    return float(np.abs(found[finite] - expected[finite]).max(initial=0) / scale)


def compare(ours, stock, read_ours, tolerance):
    """`stock` gives figures and outputs. An output that differs between its own runs is random."""
    try:
        first, expected = stock()
    except Failed as error:
        return {"skipped": f"the stock runtime refuses generated inputs: {str(error)[-300:]}"}
    our_rounds, stock_rounds, steady = [], [first], range(len(expected))
    for _ in range(ROUNDS):
        try:
            our_rounds.append(timed(ours))
        except Failed as error:
            return {"failure": str(error)}
        found = read_ours(expected)
        figures, again = stock()
        stock_rounds.append(figures)
        steady = [n for n in steady if difference(again[n], expected[n]) <= tolerance]
    if not steady:
        return {"skipped": "it runs, but its outputs differ from run to run"}
    return {
        "difference": max(difference(found[n], expected[n]) for n in steady),
        "tolerance": tolerance,
        "delegated": bool(our_rounds[0]["delegated"]) and not our_rounds[0]["dropped"],
        "delegate_failed": our_rounds[0]["dropped"],
        "built": summary(our_rounds),
        "stock": summary(stock_rounds[1:]),
    }


def lite_bytes(array):
    if array.dtype.kind not in "OS":
        return array.tobytes()
    ends = np.cumsum([4 * (array.size + 2), *map(len, array.flat)])
    return struct.pack(f"<{array.size + 2}i", array.size, *ends) + b"".join(array.flat)


def run_stock_lite(path, kernels):
    """One run in a process of its own, so that its start counts as the built library's does."""
    started = time.monotonic()
    module = importlib.import_module("ai_edge_litert.interpreter")
    interpreter = module.Interpreter(
        path,
        num_threads=1,
        experimental_op_resolver_type=module.OpResolverType[kernels],
        experimental_delegates=[
            *map(module.load_delegate, os.environ["OP_LIBRARIES"].splitlines())
        ],
    )
    interpreter.allocate_tensors()
    start, random = time.monotonic() - started, np.random.default_rng(0)
    for number, found in enumerate(interpreter.get_input_details()):
        value = generate(random, found["dtype"], found["shape"])
        interpreter.set_tensor(found["index"], value)
        Path(f"in{number}").write_bytes(lite_bytes(value))
    times, end = [], 0
    while len(times) < 2 or time.monotonic() < end:
        before = time.monotonic()
        interpreter.invoke()
        times.append(time.monotonic() - before)
        if len(times) == 1:  # a model with state answers otherwise from now on
            end = time.monotonic() + SECONDS
            outputs = [interpreter.get_tensor(o["index"]) for o in interpreter.get_output_details()]
    details = interpreter.get_tensor_details()
    quantized = any(each["quantization_parameters"]["scales"].size for each in details)
    np.save("expected.npy", np.array([*outputs, None], object))
    figures = {"start": start + times[0], "call": statistics.median(times[1:]), "memory": 0}
    print(json.dumps(dict(figures, quantized=quantized)))


def lite(job, model):
    def stock(kernels="AUTO"):
        argv = [sys.executable, "-I", __file__, "lite", model["path"], kernels]
        done = subprocess.run(argv, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise Failed(done.stderr.strip().rpartition("\n")[2])
        outputs = np.load("expected.npy", allow_pickle=True)[:-1]
        outputs = [lite_bytes(one) if one.dtype.kind in "OS" else one for one in outputs]
        return json.loads(done.stdout.splitlines()[-1]), outputs

    def read_ours(expected):
        found = [Path(f"out{number}").read_bytes() for number in range(len(expected))]
        return [
            data
            if isinstance(like, bytes)
            else np.frombuffer(data, like.dtype).reshape(
                like.shape if len(data) == like.nbytes else -1
            )
            for data, like in zip(found, expected, strict=True)
        ]

    tolerance = TOLERANCE
    with contextlib.suppress(Failed):  # which `compare` then reports
        figures, usual = stock()
        if figures["quantized"]:
            tolerance = QUANTIZED_TOLERANCE
            plain = stock("BUILTIN_WITHOUT_DEFAULT_DELEGATES")[1]
            tolerance = max(tolerance, SPREADS * max(map(difference, plain, usual)))
    argv = [*job["built"], model["path"], str(SECONDS)]
    yield "", compare(argv, stock, read_ours, tolerance)


def write_feed(file, random, feed, free):
    shape = [size if size >= 0 else free if n else 1 for n, size in enumerate(feed["shape"])]
    if feed["dtype"] == BFLOAT16:
        data = (generate(random, "f4", shape).view("u4") >> 16).astype("u2").tobytes()
    elif feed["dtype"] == STRING:
        data = (struct.pack("q", len(TEXT)) + TEXT) * int(np.prod(shape))
    else:
        data = generate(random, DTYPES[feed["dtype"]], shape).tobytes()
    file.write_bytes(struct.pack(f"{2 + len(shape)}q", feed["dtype"], len(shape), *shape) + data)


def read_fetch(file):
    data = file.read_bytes()
    dtype, rank = struct.unpack_from("2q", data)
    if dtype == STRING or dtype not in DTYPES:
        return data
    values = np.frombuffer(data, DTYPES[dtype], offset=16 + 8 * rank)
    if dtype == BFLOAT16:
        values = (values.astype("u4") << 16).view("f4")
    return values.reshape(struct.unpack_from(f"{rank}q", data, 16))


def session_call(job, model, call):
    feeds, fetches = call["feeds"], call["fetches"]
    if call["obstacle"] or any(feed["dtype"] not in DTYPES for feed in feeds):
        return {"skipped": call["obstacle"] or "it takes a handle"}
    tags = "-" if model["tags"] is None else model["tags"]
    names = [*(feed["tensor"] for feed in feeds), *fetches]
    arguments = [model["path"], tags, str(SECONDS), str(len(feeds)), *names]
    tolerance = HALF_TOLERANCE if job["half"] else TOLERANCE

    def outputs(_=None):
        return [read_fetch(Path(f"out{number}")) for number in range(len(fetches))]

    def stock():
        return timed([*job["stock"], *arguments]), outputs()

    has_free_size = any(size < 0 for feed in feeds for size in feed["shape"][1:])
    for free in FREE_SIZES if has_free_size else FREE_SIZES[:1]:
        random = np.random.default_rng(0)
        for number, feed in enumerate(feeds):
            write_feed(Path(f"in{number}"), random, feed, free)
        result = compare([*job["built"], *arguments], stock, outputs, tolerance)
        if "skipped" not in result:
            break
    return result


def session(job, model):
    return ((call["name"], session_call(job, model, call)) for call in model["calls"])


def main(job_file, answer):
    job = json.loads(Path(job_file).read_bytes())
    results = [
        dict(result, model=model["path"], signature=signature)
        for model in job["models"]
        for signature, result in (session if job["stock"] else lite)(job, model)
    ]
    Path(answer).write_text(json.dumps(results), encoding="utf-8")


if sys.argv[1] == "lite":
    run_stock_lite(*sys.argv[2:])
else:
    main(*sys.argv[1:])
