import random

import pytest

from tfsmith.serving.inference import metrics, paces
from tfsmith.serving.inference.paces import Costs, Pace


def paces_used(seconds, calls=1000, costs=None):
    """Each call takes its pace's time, and one in ten is held up."""
    noise = random.Random(0)
    costs = costs or Costs(tuple(Pace))
    used = []
    for _ in range(calls):
        used.append(costs.next_pace())
        costs.record(used[-1], seconds[used[-1]] * noise.choice([1] * 9 + [5]))
    return used


@pytest.mark.parametrize("best", Pace)
def test_nearly_every_call_gets_the_fastest_pace(best):
    seconds = {pace: 0.001 if pace is best else 0.0015 for pace in Pace}
    assert paces_used(seconds).count(best) > 950


def test_more_threads_must_gain_something():
    seconds = {Pace.ALONE: 0.001, Pace.IN_TURN: 0.00097, Pace.POOLED: 0.00095}
    assert paces_used(seconds).count(Pace.ALONE) > 950


def test_a_large_call_never_runs_on_fewer_cores():
    assert set(paces_used({Pace.POOLED: 0.1})) == {Pace.POOLED}


def test_a_call_is_tiny_only_while_it_is_seen_to_be():
    costs = Costs(tuple(Pace))
    assert not costs.may_be_tiny()
    paces_used(dict.fromkeys(Pace, 0.001), 5, costs)
    assert costs.may_be_tiny()
    costs.record_unshared(0.00002)
    costs.record_unshared(0.01)  # the system held it up
    assert costs.may_be_tiny()
    for _ in range(10):
        costs.record_unshared(0.001)
    assert not costs.may_be_tiny()


def test_a_slow_moment_is_forgotten_even_while_the_calls_crowd():
    costs = Costs(list(Pace))
    for _ in range(20):
        costs.record_unshared(10 * paces.TINY_SECONDS)
    assert not costs.may_be_tiny()
    for _ in range(paces.RETRY_EVERY):
        costs.record_crowded(2 * paces.TINY_SECONDS)
    assert costs.may_be_tiny()


@pytest.mark.parametrize("seed", range(20))
def test_values_that_are_counted_together_reach_their_own_buckets(tmp_path, seed):
    draw = random.Random(seed)
    values = [draw.choice([1, 2, 4, 1024, 5000, draw.uniform(0, 40)]) for _ in range(50)]
    recorder = metrics.Metrics(tmp_path)
    for value in values:
        recorder.series(metrics.BATCH_ROWS).observe(value)
        if draw.random() < 0.1:
            recorder.flush()
    recorder.flush()
    (stored,) = [one for one in recorder.read_all() if one.measure is metrics.BATCH_ROWS]
    *buckets, total = stored.cells
    for index, bound in enumerate(metrics.BATCH_ROWS.bounds):
        assert sum(buckets[: index + 1]) == sum(value <= bound for value in values)
    assert (sum(buckets), total) == (50, pytest.approx(sum(values)))
