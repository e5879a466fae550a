import math
import random
from collections import Counter
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfsmith.bench import noise, rounds

NOISES = {
    "quiet": lambda dice: math.exp(dice.gauss(0, 0.01)),
    "loud": lambda dice: math.exp(dice.gauss(0, 0.3)),
    "skewed": lambda dice: 1 + dice.expovariate(5),
    "spikes": lambda dice: dice.uniform(1, 1.05) * (4 if dice.random() < 0.1 else 1),
    "two speeds": lambda dice: dice.uniform(1, 1.02) * dice.choice([1, 1.5]),
}
TIMES = st.lists(st.tuples(*[st.floats(1e-6, 1e3)] * 2), min_size=8, max_size=40)


def verdicts(kind, runs, slowdown, drift=0.0, trials=400):
    """Races two builds on a simulated machine, which slows by `drift` at each turn."""
    dice, found = random.Random(1), Counter()
    for _ in range(trials):
        times, load = ([], []), 1
        for who in (who for round_ in range(runs) for who in noise.order(round_, 2)):
            load *= 1 + drift
            times[who].append(load * NOISES[kind](dice) * (slowdown if who else 1))
        found[noise.compare(*times)[2]] += 1 / trials
    return found


@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize("runs", [8, 10, 30])
@pytest.mark.parametrize("drift", [0, 0.05])
def test_a_build_is_nearly_always_within_the_noise_of_itself(kind, runs, drift):
    assert verdicts(kind, runs, 1, drift)["within_noise"] > 0.975


@pytest.mark.parametrize(
    ("kind", "runs", "slowdown", "drift"),
    [
        ("quiet", 10, 1.05, 0),
        ("quiet", 10, 1.1, 0.03),
        ("loud", 30, 1.5, 0),
        ("skewed", 30, 1.3, 0),
        ("spikes", 30, 5, 0),
    ],
)
def test_a_real_slowdown_is_found(kind, runs, slowdown, drift):
    found = verdicts(kind, runs, slowdown, drift)
    assert found["slower"] > 0.9
    assert not found["faster"]


def test_one_disturbed_round_does_not_hide_a_difference():
    assert noise.compare([9.0] + [1.0] * 14, [1.2] * 15)[2] == "slower"


def test_a_steady_difference_of_one_percent_is_not_trusted():
    assert noise.compare([1.0] * 30, [1.01] * 30)[2] == "within_noise"


def test_too_few_runs_give_a_ratio_but_no_verdict():
    assert noise.compare([2.0] * 7, [1.0] * 7) == (2, None, "too_few_runs")
    assert noise.compare([2.0] * 8, [1.0] * 8) == (2, pytest.approx((2, 2)), "faster")


@pytest.mark.parametrize("pairs", [8, 9, 10, 13])
def test_the_critical_sum_is_that_of_counting_every_outcome(pairs):
    sums = [sum(ranks) for ranks in product(*((0, rank) for rank in range(1, pairs + 1)))]
    cut = noise._critical(pairs)
    chance = [2 * sum(one <= limit for one in sums) / len(sums) for limit in (cut, cut + 1)]
    assert chance[0] <= 0.01 < chance[1]


@given(TIMES)
def test_swapping_the_builds_inverts_the_answer(times):
    one, two = zip(*times, strict=True)
    ratio, (low, high), _ = noise.compare(one, two)
    inverse, interval, _ = noise.compare(two, one)
    assert low <= ratio <= high
    assert (inverse, *interval) == pytest.approx((1 / ratio, 1 / high, 1 / low))


@given(st.integers(1, 7), st.floats(0.01, 1000))
def test_each_contender_takes_each_place_equally_often(contenders, seconds):
    runs = rounds.planned_runs(seconds, contenders)
    places = Counter(
        pair for run in range(runs) for pair in enumerate(noise.order(run, contenders))
    )
    assert runs >= noise.FEWEST_RUNS
    assert places == dict.fromkeys(product(range(contenders), repeat=2), runs // contenders)


def test_no_contender_always_follows_the_same_one():
    follows = {pair for run in range(6) for pair in pairwise(noise.order(run, 3))}
    assert len(follows) == 6


def test_spread_is_the_middle_half_over_the_median():
    assert noise.spread([8, 9, 10, 12, 1000]) == pytest.approx(0.3)
    assert noise.spread([8]) is None
