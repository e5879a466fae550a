"""A portable op's call under XLA and in Lite, against the same kernel written by hand for each.

Run: python benchmarks/portable_runtimes.py
"""

import json
import subprocess
import tempfile
from pathlib import Path

from measure import command, report

from tfsmith.ops import lite, project
from tfsmith.ops.build.builder import build
from tfsmith.source.request import BuildRequest
from tfsmith.source.routes import origins
from tfsmith.source.running import stages
from tfsmith.toolchain import pythons, tensorflows

HERE = Path(__file__).with_suffix("")
NAMES = {"xla": "XLA", "lite": "Lite"}


def compare(runtime, python, libraries, folder):
    argv = [python, HERE / "timing_script.py", runtime, *libraries]
    said = subprocess.run(argv, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    for count, size, ours, theirs in json.loads(said):
        what = f"{NAMES[runtime]}, a model of {count} op{'s' * (count > 1)} on {size:,} elements"
        figure = f"{ours / theirs:.2f} times ({ours:,.0f} ns against {theirs:,.0f} ns for each op)"
        report(what, figure, "1.10 times", ours <= 1.1 * theirs)


def main(folder):
    installation = tensorflows.installation(None, "2.22.0")
    portable, by_hand = (project.read([HERE / name]) for name in ("portable.cc", "by_hand_xla.cc"))
    libraries = [build(one, installation).library for one in (portable, by_hand)]
    compare("xla", installation.python, libraries, folder)

    tree = stages.provide(origins.locate(BuildRequest("2.14.1", origin="debian")).stage)
    made = folder / "by_hand.so"
    command("g++", "-O2", "-shared", "-fPIC", f"-I{tree}", HERE / "by_hand_lite.cc", "-o", made)()
    litert = pythons.environment(pythons.resolve(None), ["ai-edge-litert==2.4.1"]).path
    compare("lite", litert, [lite.build(portable).library, made], folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
