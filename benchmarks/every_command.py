"""The seconds of each command and public function, on a small input and a large one.

    python benchmarks/every_command.py [WORD...]

Each runs twice in a new process: on inputs that it has never seen, and again. Tools and releases
are in the cache already. A function's time leaves out the import of TensorFlow. With words, only
the rows that start with one of them run.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import explain
import serve_harness as harness
from measure import TFSMITH, command

from tfsmith.toolchain import tensorflows

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import runtime_models
import serving_checkouts

KERNEL = """
TFSMITH_OP("{name}").input("x: float").output("y: float").shape(tfsmith::same_as_input)
    .kernel([](tfsmith::Context& context) {{
  auto x = context.input<float>(0);
  auto y = context.output<float>(0, x.shape());
  for (int64_t i = 0; i < x.size(); ++i) y[i] = {factor}f * x[i];
}});
"""
TIMED = """
import json, sys, time
from pathlib import Path
sys.path += json.loads(sys.argv[1])
{before}
start = time.perf_counter()
import tfsmith
tfsmith.{call}
print(time.perf_counter() - start)
"""
LITE = ("2.14.1", "--from=debian", "--target=lite")
TESTED = ("scanner", "numbers", "str_util", "strcat", "stringprintf", "path", "hash", "mutex")


class Size(NamedTuple):
    sources: int
    layers: int
    log_parts: int
    lite_models: int
    cache_entries: int
    test_files: int


SIZES = (Size(1, 3, 0, 1, 1, 1), Size(24, 1000, 20, 100, 2000, 8))
OPS_IN_A_SOURCE = 5


class Inputs:
    """The files of one size, in `folder`. Each job is a function that returns its seconds."""

    def __init__(self, folder, size, python):
        self.folder = folder
        self.size = size
        self.python = python
        self.choice = f"--python={python.path}"
        folder.mkdir()
        command(TFSMITH, "op", "build", self.ops("ops"), "-o", "ops.so", self.choice, cwd=folder)()
        script = Path(__file__).with_name("every_command_model.py")
        command(python.path, script, "model", folder / "ops.so", size.layers, cwd=folder)()
        log = explain.sample(colour=False) * size.log_parts + explain.CAUSE
        (folder / "build.log").write_bytes(log)
        serving_checkouts.make(folder / "serving")
        models = sorted(runtime_models.of_layers().glob("*.tflite"))[: size.lite_models]
        self.lite_models = list(map(str, models))

    def ops(self, name):
        """Write sources that no cache has seen, and return their folder."""
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(self.size.sources):
            names = [f"Scale{number}x{index}" for index in range(OPS_IN_A_SOURCE)]
            kernels = [KERNEL.format(name=one, factor=1 + random.random()) for one in names]
            text = "".join(["#include <tfsmith/op.h>\n", *kernels])
            (self.folder / name / f"op{number}.cc").write_text(text)
        return name

    def project(self, name):
        command(TFSMITH, "op", "new", name, cwd=self.folder)()
        self.ops(f"{name}/kernels")
        return name

    def full_cache(self):
        """Return the variables for a cache with many entries."""
        env = {**os.environ, "TFSMITH_CACHE": str(self.folder / "cache")}
        code = f"""from tfsmith import cache
for n in range({self.size.cache_entries}):
    cache.obtain("ops", f"n{{n}}", lambda made: (made / "file").write_text("x"))"""
        command(sys.executable, "-c", code, env=env)()
        return env

    def run(self, *words, **options):
        def job():
            start = time.perf_counter()
            command(TFSMITH, *words, cwd=self.folder, **options)()
            return time.perf_counter() - start

        return job

    def call(self, call, *, in_tensorflow=False):
        code = TIMED.format(call=call, before="import tensorflow" if in_tensorflow else "")
        python = self.python.path if in_tensorflow else sys.executable
        argv = [python, "-c", code, json.dumps(sys.path)]
        env = {**os.environ, "TFSMITH_PYTHON": str(self.python.path), "TF_CPP_MIN_LOG_LEVEL": "3"}

        def job():
            done = subprocess.run(argv, cwd=self.folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return float(done.stdout.split()[-1])

        return job

    def first_answer(self):
        server = harness.ours(self.python, self.folder / "model", "--ops", self.folder / "ops.so")
        with harness.running(server, harness.in_json(harness.row_of(128))) as (_, _, seconds):
            return seconds


def rows(one):
    """Return how to make each row's job, by name."""
    python = f"python={str(one.python.path)!r}"
    model = ("model", "--ops=ops.so", one.choice)
    lite = [f"--for={path}" for path in one.lite_models]
    lite_call = f"'2.14.1', origin='debian', target='lite', models={one.lite_models}"
    tests = [f"tensorflow/tsl/platform/{name}_test.cc" for name in TESTED[: one.size.test_files]]
    names = (f"new{number}" for number in range(2))
    inline = f"''.join(map(Path.read_text, Path({one.ops('k')!r}).iterdir()))"
    return {
        "plan": lambda: one.run("plan", *LITE, *lite),
        "plan_build": lambda: one.call(f"plan_build({lite_call})"),
        "build": lambda: one.run("build", *LITE, *lite, "-o", "lite"),
        "run_build": lambda: one.call(f"run_build({lite_call}, output='lite')"),
        "test": lambda: one.run("test", "2.14.1", "--from=debian", *tests),
        "bench": lambda: one.run("bench", "--model", *model, "--runs=8"),
        "op build": lambda: one.run("op", "build", one.ops("a"), "-o", "a.so", one.choice),
        "build_op": lambda: one.call(f"build_op({one.ops('b')!r}, output='b.so', {python})"),
        "load": lambda: one.call(f"load({one.ops('c')!r})", in_tensorflow=True),
        "load_inline": lambda: one.call(f"load_inline({inline})", in_tensorflow=True),
        "op check": lambda: one.run("op", "check", "ops.so", one.choice),
        "check_op": lambda: one.call(f"check_op('ops.so', {python})"),
        "op port": lambda: one.run("op", "port", one.ops("d"), one.choice),
        "op new": lambda: lambda: one.run("op", "new", next(names))(),
        "op test": lambda: one.run("op", "test", one.project("e"), "--tf=2.22.0"),
        "op wheel": lambda: one.run("op", "wheel", one.project("f"), "--tf=2.22.0"),
        "flags": lambda: one.run("flags", one.choice),
        "compile_flags": lambda: one.call(f"compile_flags({python})"),
        "sdk": lambda: one.run("sdk", "-o", "sdk", one.choice),
        "model check": lambda: one.run("model", "check", *model),
        "check_model": lambda: one.call(f"check_model('model', ops='ops.so', {python})"),
        "model tune": lambda: one.run("model", "tune", *model, "-o", "tuned"),
        "tune_model": lambda: one.call(f"tune_model('model', 'tuned', ops='ops.so', {python})"),
        "convert_to_lite": lambda: one.call(
            "convert_to_lite('model', ops='ops')", in_tensorflow=True
        ),
        "serve": lambda: one.first_answer,
        "overlay": lambda: one.run("overlay", "serving", "--ops=ops"),
        "explain": lambda: one.run("explain", "build.log"),
        "explain_log": lambda: one.call("explain_log(Path('build.log'))"),
        "explain_candidates": lambda: one.call("explain_candidates(Path('build.log'))"),
        "doctor": lambda: one.run("doctor", one.choice),
        "cache dir": lambda: one.run("cache", "dir"),
        "cache list": lambda: one.run("cache", "list", env=one.full_cache()),
        "cache prune": lambda: one.run("cache", "prune", "--all", env=one.full_cache()),
        "completion": lambda: one.run("completion", "bash"),
    }


def main(folder, words):
    python = tensorflows.provision("2.22.0")
    tables = [rows(Inputs(folder / str(size.layers), size, python)) for size in SIZES]
    print(*SIZES, "| | Small | Again | Large | Again |", sep="\n")
    for name in tables[0]:
        if words and not name.startswith(tuple(words)):
            continue
        jobs = [table[name]() for table in tables]
        seconds = [f"{job():.2f}" for job in jobs for _ in range(2)]
        print(f"| `{name}` | {' | '.join(seconds)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
