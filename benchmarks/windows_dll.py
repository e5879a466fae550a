"""The DLL of `--target clib --for` under Wine, against the Linux library for the same model.

Both are built with `--cpu avx2`, which takes most of an hour at first. Each `build` compares the
answers with the stock runtime's. The C program that it verifies with is then timed, by turns.
"""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from measure import report
from runtime_builds import models, print_cpu

from tfsmith.source import build, prepare
from tfsmith.source.request import BuildRequest
from tfsmith.source.running import stages

ROUNDS, LIMIT = 21, 1.25


def built(model, cross, folder):
    """Returns the library's size, and a function that gives the seconds of one call."""
    request = BuildRequest(
        "2.14.1", "clib", "debian", cpu="avx2", models=(str(model),), cross=cross
    )
    plan = prepare.plan_from_tree(request)
    size = build.build(plan, folder).comparison.size
    runtime = stages.resolve_placeholders(plan.runtime)
    scratch = Path(runtime.link.cwd, "comparison")
    (call,) = json.loads((scratch / "job.json").read_text())["calls"]
    fed = [name for name, _ in call["feeds"]]
    argv = [*runtime.runner, model, "serve", "0.5", str(len(fed)), *fed, *call["fetches"]]

    def seconds():
        said = subprocess.check_output(argv, cwd=scratch, stderr=subprocess.DEVNULL)
        return json.loads(said.splitlines()[-1])["call"]

    return size, seconds


def main(work):
    print_cpu()
    for name in ("dense", "conv"):
        model = models("small") / name
        size, on_windows = built(model, "windows", work / "windows")
        _, on_linux = built(model, None, work / "linux")
        if name == "dense":
            report("dense: the DLL", f"{size / 1e6:.1f} MB", "25 MB", size <= 25e6)
        rounds = [(on_windows(), on_linux()) for _ in range(ROUNDS)]
        ratio = statistics.median(windows / linux for windows, linux in rounds)
        both = ", ".join(
            f"{statistics.median(each) * 1e6:.1f} µs" for each in zip(*rounds, strict=True)
        )
        report(f"{name}: a call", f"{ratio:.2f} times ({both})", LIMIT, ratio <= LIMIT)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
