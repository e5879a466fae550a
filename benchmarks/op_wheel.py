"""A second `op wheel` against the first, and what the loader adds to an import.

Usage: python benchmarks/op_wheel.py
"""

import statistics
import subprocess
import tempfile
import zipfile
from pathlib import Path

from measure import TFSMITH, command, medians, report

from tfsmith.ops.build.builder import Options
from tfsmith.toolchain import tensorflows
from tfsmith.wheels import sysroot

RELEASES = ("2.14.1", "2.18.1", "2.22.0")
ROUNDS = 3

# Only the first load in a process costs anything, so each sample is a new process.
TIMING = """
import glob, os, sys, time
import tensorflow as tf

library = os.path.abspath(sorted(glob.glob("_ops/*/*.so"))[-1])
start = time.perf_counter()
__import__("_ops") if sys.argv[1] == "loader" else tf.load_op_library(library)
print(1000 * (time.perf_counter() - start))
"""


def loader(kind, project, python):
    (wheel,) = project.glob("dist/*.whl")
    zipfile.ZipFile(wheel).extractall(project / "unpacked")
    package = project / "unpacked" / project.name
    command(python, "-m", "compileall", package)()  # as pip does
    samples = {"loader": [], "by hand": []}
    for job in [*samples] * ROUNDS:
        argv = [python, "-c", TIMING, job]
        said = subprocess.run(argv, cwd=package, capture_output=True, text=True, check=True)
        samples[job].append(float(said.stdout))
    ours, by_hand = map(statistics.median, samples.values())
    figure = f"{ours:.1f} ms, of which tf.load_op_library takes {by_hand:.1f} ms"
    report(f"the loader of a {kind} op", figure, "adds under 20 ms", ours - by_hand < 20)


def main():
    pythons = [tensorflows.provision(release).path for release in RELEASES]
    sysroot.options(Options(), portable=False)  # downloads are no part of the first run
    with tempfile.TemporaryDirectory() as name:
        classic, portable = Path(name, "classic"), Path(name, "portable")
        command(TFSMITH, "op", "new", classic, "--kind", "basic")()
        wheel = command(TFSMITH, "op", "wheel", classic, *(f"--tf={one}" for one in RELEASES))
        (first,) = medians(wheel, rounds=1, warm_up=False)
        (second,) = medians(wheel, rounds=ROUNDS, warm_up=False)
        figure = f"{second:.2f} s against {first:.1f} s, {first / second:.0f} times faster"
        report("op wheel for three releases, again", figure, "10 times", first >= 10 * second)

        command(TFSMITH, "op", "new", portable)()
        command(TFSMITH, "op", "wheel", portable)()
        loader("classic", classic, pythons[-1])
        loader("portable", portable, pythons[-1])


if __name__ == "__main__":
    main()
