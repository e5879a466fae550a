"""`--target clib --for` against the wheel's two libraries, in the same C program.

It builds for a dense model and then for a convolutional one, which takes most of an hour at first.
`build` itself runs both libraries in turn and compares their answers. The default library is held
to the wheel with its oneDNN ops off. With the argument `mkl`, the library is built with --mkl, and
each side's better setting counts.
"""

import os
import statistics
import sys
import tempfile

from measure import report
from runtime_builds import build, models, print_cpu

ROUNDS = 5
WITH_ONEDNN = "mkl" in sys.argv
# For each model, the most that a call may take, as a multiple of the wheel's time.
CALL_LIMITS = {"dense": 1, "conv": 1.1}


def figures(model, folder):
    """Returns a comparison, and a function that gives our figure and the wheel's."""
    runs = {"0": [], "1": []} if WITH_ONEDNN else {"0": []}
    options = ["--mkl"] if WITH_ONEDNN else []
    for onednn in (*runs,) * ROUNDS:
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = onednn
        comparison = build(folder, "clib", *options, models=[model])["comparison"]
        runs[onednn] += comparison["runs"]

    def best(side, figure):
        return min(statistics.median(run[side][figure] for run in each) for each in runs.values())

    return comparison, lambda figure: (best("built", figure), best("stock", figure))


print_cpu()
for name, limit in CALL_LIMITS.items():
    with tempfile.TemporaryDirectory() as work:
        found, both = figures(models("small") / name, work)
    size = f"{found['size'] / 1e6:.1f} MB, against {found['stock_size'] / 1e6:.0f} MB"
    report(f"{name}: lib/", size, "59 MB", found["size"] <= 59e6)
    ours, theirs = both("start_seconds")
    sooner = f"{theirs / ours:.1f} times sooner ({ours * 1e3:.0f} ms, {theirs * 1e3:.0f} ms)"
    report(f"{name}: the first answer", sooner, "3", 3 * ours <= theirs)
    ours, theirs = both("memory")
    share = f"{ours / theirs:.2f} of the wheel's ({ours / 1e6:.0f} MB, {theirs / 1e6:.0f} MB)"
    report(f"{name}: memory", share, "0.33", 3 * ours <= theirs)
    ours, theirs = both("call_seconds")
    ratio = f"{ours / theirs:.2f} times ({ours * 1e6:.1f} µs, {theirs * 1e6:.1f} µs)"
    report(f"{name}: each call", ratio, limit, ours <= limit * theirs)
