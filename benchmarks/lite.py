"""The lite library against ai-edge-litert: its time for a call, and its size for one model.

    python benchmarks/lite.py [speed] [size] [layers] [public] [tuned] [flex]

`layers` times Keras layers as today's converter writes them, and `public` MediaPipe's models.
`flex` gives the size of a library with one Flex op.
`tuned` adds libraries built with `--cpu native` and with the system's gcc. Each library is
built first, which takes minutes. The runtimes take short turns, and a figure is the median of the
ratios within a round. Each has its own process, and waits while the last one's idle threads spin.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from measure import report
from runtime_builds import build, models, print_cpu, runtime_models

from tfsmith import releases
from tfsmith.releases import selective
from tfsmith.toolchain import pythons

ROUNDS, SECONDS, PAUSE = 50, 0.04, 0.015
MODELS = ("mobilenet", "mobilenet_int8", "prelu", "transformer")
LIMIT, WORST = 1.1, 1.3
PLAIN = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
QUANTIZED_TOLERANCE = 0.02
TOLERANCE = 1e-3  # of the largest output
TUNED = {"--cpu native": ["--cpu", "native"], "gcc": ["--compiler", shutil.which("gcc")]}
LIBRARY = "lib/libtensorflowlite_c.so"


class Runner(subprocess.Popen):
    """A process that holds one model on one runtime."""

    def __init__(self, python, runtime, model, threads):
        argv = [python, Path(__file__).with_name("lite_calls.py"), runtime, str(threads)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        super().__init__(argv, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, **pipes)
        self.load(model)

    def load(self, model):
        print(model, file=self.stdin, flush=True)
        self.answer = [float(word) for word in self.stdout.readline().split()]

    def time(self, seconds=SECONDS, pause=PAUSE):
        time.sleep(pause)
        print(seconds, file=self.stdin, flush=True)
        return float(self.stdout.readline())


def differs(found, expected):
    return max(abs(a - b) for a, b in zip(found, expected, strict=True)) / max(map(abs, expected))


def litert():
    """Return the stock runtime's name, and the interpreter of an environment that has it."""
    stock = selective.lite_runtime(releases.resolve("2.14.1"), "linux").stock
    return stock, pythons.environment(pythons.resolve(None), [stock]).path


def speed(libraries):
    stock, python = litert()
    for name, threads in ((name, threads) for name in MODELS for threads in (1, 2)):
        model = models("large") / f"{name}.tflite"
        with ExitStack() as stack:
            # An untrained int8 model magnifies rounding, so LiteRT's other kernels set the scale.
            plain, *runners = (
                stack.enter_context(Runner(python, runtime, model, threads))
                for runtime in (PLAIN, "AUTO", *libraries.values())
            )
            theirs, *others = zip(
                *([each.time() for each in runners] for _ in range(ROUNDS)), strict=True
            )
        expected = runners[0].answer
        for what, runner, ours in zip(libraries, runners[1:], others, strict=True):
            difference = differs(runner.answer, expected)
            if difference > max(TOLERANCE, 1.5 * differs(plain.answer, expected)):
                sys.exit(f"{what} answers {name} otherwise than {stock}, by {difference:.1%}")
            ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
            both = ", ".join(f"{statistics.median(each) * 1e3:.2f} ms" for each in (ours, theirs))
            figure = f"{ratio:.2f} times ({both}), answers within {difference:.1g}"
            report(f"{what}, {name}, {threads} thread(s)", figure, LIMIT, ratio <= LIMIT)


def many(what, library, files):
    """Times each model on one thread, and reports the geometric mean and the slowest."""
    stock, python = litert()
    ratios = {}
    with ExitStack() as stack:
        plain, theirs, ours = (
            stack.enter_context(Runner(python, runtime, files[0], 1))
            for runtime in (PLAIN, "AUTO", library)
        )
        core = {min(os.sched_getaffinity(0))}  # two virtual cores can differ in speed for seconds
        for runner in (theirs, ours):
            os.sched_setaffinity(runner.pid, core)
        for file in files:
            for runner in (theirs, ours):
                runner.load(file)
            allowed = TOLERANCE
            if file.stem.endswith(("dynamic", "int8", "int16")):
                plain.load(file)
                allowed = max(QUANTIZED_TOLERANCE, 2 * differs(plain.answer, theirs.answer))
            if differs(ours.answer, theirs.answer) > allowed:
                sys.exit(f"the library answers {file.name} otherwise than {stock}")
            rounds = (ours.time(0.005, 0) / theirs.time(0.005, 0) for _ in range(15))
            ratios[file.stem] = statistics.median(rounds)
    mean = statistics.geometric_mean(ratios.values())
    report(f"{len(files)} {what}: the geometric mean", f"{mean:.2f} times", LIMIT, mean <= LIMIT)
    slowest = sorted(ratios, key=ratios.get, reverse=True)
    figure = ", ".join(f"{name} {ratios[name]:.2f}" for name in slowest[:8])
    report(f"{what}: the slowest", figure, WORST, ratios[slowest[0]] <= WORST)


def flex(work):
    found = build(work / "flex", "lite", models=[models("small") / "flex.tflite"])["comparison"]
    report("Lite with one Flex op", f"{found['size'] / 1e6:.1f} MB", "20 MB", found["size"] <= 20e6)


def size(work):
    model = models("large") / "mobilenet.tflite"
    for what, options in (("without XNNPACK", ["--without", "xnnpack"]), ("with XNNPACK", [])):
        found = build(work / "small", "lite", *options, models=[model])["comparison"]
        figure = f"{found['size'] / 1e6:.2f} MB; LiteRT's is {found['stock_size'] / 1e6:.1f} MB"
        if options:
            report(f"--for mobilenet, {what}", figure, "1.25 MB", found["size"] <= 1.25e6)
        else:
            print(f"        --for mobilenet, {what}: {figure}")


def main(*parts):
    print_cpu()
    with tempfile.TemporaryDirectory() as folder:
        work, libraries = Path(folder), {}
        default = work / "default" / LIBRARY
        if {"speed", "layers", "public"}.intersection(parts):
            build(work / "default", "lite")
        if "speed" in parts:
            libraries["the default build"] = default
        if "layers" in parts:
            many("layers", default, sorted(runtime_models.of_layers().glob("*.tflite")))
        if "public" in parts:
            many("public models", default, runtime_models.public())
        if "flex" in parts:
            flex(work)
        # Only the kernels that are timed need to be compiled again.
        for number, (what, options) in enumerate(TUNED.items() if "tuned" in parts else ()):
            files = [models("large") / f"{name}.tflite" for name in MODELS]
            build(work / str(number), "lite", *options, models=files)
            libraries[what] = work / str(number) / LIBRARY
        if libraries:
            speed(libraries)
        if "size" in parts:
            size(work)


if __name__ == "__main__":
    main(*sys.argv[1:] or ("speed", "size"))
