"""Orders the turns, and tells a real difference from noise."""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement

from tfsmith.bench.report import Verdict

CONFIDENCE = 0.99
FEWEST_RUNS = 8
"""With fewer rounds, even winning them all is too likely by chance."""
MARGIN = 1.02
"""A smaller ratio counts as noise. A process's memory layout shifts all of its rounds alike, so
no number of rounds can reveal that error."""


def order(round_: int, contenders: int) -> list[int]:
    """Return who runs when. Each takes every place in turn, and every other cycle is reversed."""
    cycle, first = divmod(round_, contenders)
    rotated = [(first + place) % contenders for place in range(contenders)]
    if cycle % 2:
        rotated.reverse()
    return rotated


def spread(seconds: Sequence[float]) -> float | None:
    """Return the interquartile range as a share of the median. One value has none."""
    if len(seconds) < 2:
        return None
    low, median, high = statistics.quantiles(seconds, n=4, method="inclusive")
    return (high - low) / median


def compare(
    baseline: Sequence[float], other: Sequence[float]
) -> tuple[float, tuple[float, float] | None, Verdict]:
    """Return how many times as fast `other` is, the confidence interval of that, and the verdict.

    The interval inverts Wilcoxon's signed-rank test on each round's log ratio. Pairing by round
    cancels drift. Ranks assume no distribution, and one disturbed round hardly moves them.
    """
    ratio = statistics.median(baseline) / statistics.median(other)
    logs = [math.log(one / two) for one, two in zip(baseline, other, strict=True)]
    if len(logs) < FEWEST_RUNS:
        return ratio, None, "too_few_runs"
    means = sorted((one + two) / 2 for one, two in combinations_with_replacement(logs, 2))
    cut = _critical(len(logs))
    low = min(math.exp(means[cut]), ratio)
    high = max(math.exp(means[-1 - cut]), ratio)
    return ratio, (low, high), _verdict(low, high)


def _verdict(low: float, high: float) -> Verdict:
    if low > MARGIN:
        return "faster"
    if high < 1 / MARGIN:
        return "slower"
    return "within_noise"


@cache
def _critical(pairs: int) -> int:
    """Return the largest signed-rank sum that is significant, from its exact distribution."""
    # For each sum, the number of sets of ranks that have it.
    ways = [1] + [0] * (pairs * (pairs + 1) // 4)
    for rank in range(1, pairs + 1):
        for total in range(len(ways) - 1, rank - 1, -1):
            ways[total] += ways[total - rank]
    tail = ways[0]
    cut = -1
    while 2 * tail / 2**pairs <= 1 - CONFIDENCE:
        cut += 1
        tail += ways[cut + 1]
    return cut
