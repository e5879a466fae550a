"""The cost of calling a portable kernel, against the same kernel written as a classic op.

Both are what `op new` writes. Usage: python benchmarks/portable_call.py [RELEASE]
"""

import json
import subprocess
import sys
from pathlib import Path

from measure import report

from tfsmith import cache, disk, installs
from tfsmith.ops import project, skeletons
from tfsmith.ops.build.builder import build
from tfsmith.toolchain import tensorflows

TIMING = """
import json, statistics, sys, time
import tensorflow as tf

portable, classic = map(tf.load_op_library, sys.argv[1:3])
ops = (portable.portable_call, classic.classic_call)

def eager(op, x):
    return lambda: [op(x) for _ in range(200)]

def chain(op, x):
    def run(x):
        for _ in range(200):
            x = op(x)
        return x
    traced = tf.function(run, autograph=False).get_concrete_function(x)
    return lambda: traced(x)

found = []
for name, style, size in [
    ("an eager call, 16 elements", eager, 16),
    ("a call in a graph, 16 elements", chain, 16),
    ("a call in a graph, 10,000 elements", chain, 10_000),
]:
    jobs, times = [style(op, tf.ones([size])) for op in ops], ([], [])
    for turn in range(300):
        for at in (turn % 2, 1 - turn % 2):
            start = time.perf_counter()
            jobs[at]()
            times[at].append((time.perf_counter() - start) / 200 * 1e6)
    found.append([name, *(statistics.median(one) for one in times)])
print(json.dumps(found))
"""


def library(name, kind, installation):
    template = Path(skeletons.__file__).with_name(kind) / "kernel.cc.j2"
    entry = f"{name}-{disk.digest(template)[:8]}"
    folder = cache.obtain("benchmarks", entry, lambda at: skeletons.write(at / name, kind))
    return build(project.read([folder / name]), installation).library


def main():
    installation = installs.find(tensorflows.provision(*sys.argv[1:2] or ["2.22.0"]).path)
    libraries = [
        library("portable_call", "portable", installation),
        library("classic_call", "basic", installation),
    ]
    argv = [installation.python, "-c", TIMING, *libraries]
    timed = subprocess.run(argv, capture_output=True, text=True, check=True)
    for name, portable, classic in json.loads(timed.stdout):
        figure = f"{portable:.2f} µs against {classic:.2f} µs, {portable / classic:.2f} times"
        report(name, figure, "within 10% of a classic kernel", portable <= 1.1 * classic)


if __name__ == "__main__":
    main()
