"""The wheel for this processor against PyPI's: its size, five kinds of work, and single kernels.

    python benchmarks/built_wheel.py [work] [kernels]

The wheel is built first, which takes hours. Each has its own process, and they take short turns. A
figure is the median of the ratios within a round, and counts only if the answers agree.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measure import report
from runtime_builds import built_wheels, print_cpu

ROUNDS, PAUSE = 15, 0.02
TOLERANCE = 1e-3
LIMIT = 1.1


class Runner(subprocess.Popen):
    """A process that holds one wheel."""

    def __init__(self, python):
        argv = [python, "-P", Path(__file__).with_name("built_wheel_work.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        super().__init__(argv, text=True, **pipes)
        self.names = json.loads(self.stdout.readline())

    def run(self, name):
        """Return the seconds of a call, and its answer."""
        time.sleep(PAUSE)
        print(name, file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())


def ratio_of(name, ours, stock):
    rounds = [(ours.run(name), stock.run(name)) for _ in range(ROUNDS)]
    (_, found), (_, expected) = rounds[0]
    if abs(found - expected) > TOLERANCE * abs(expected):
        sys.exit(f"{name} gives {found}, and {expected} on PyPI's wheel")
    ratio = statistics.median(first[0] / second[0] for first, second in rounds)
    theirs = statistics.median(second[0] for _, second in rounds)
    report(name, f"{ratio:.2f} times PyPI's {theirs * 1e3:.1f} ms", LIMIT, ratio <= LIMIT)
    return ratio


def main(*groups):
    print_cpu()
    python, size = built_wheels.native()
    report("the wheel's size", f"{size / 1e6:.0f} MB", "120 MB", size <= 120e6)
    with Runner(python) as ours, Runner(built_wheels.stock()) as stock:
        for group in groups:
            ratios = [ratio_of(name, ours, stock) for name in ours.names[group]]
            mean = statistics.geometric_mean(ratios)
            report(f"the geometric mean of the {group}", f"{mean:.2f} times", "under 1", mean < 1)


if __name__ == "__main__":
    main(*sys.argv[1:] or ("work", "kernels"))
