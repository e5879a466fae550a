import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfsmith.shipped import outputs


@pytest.mark.parametrize(
    ("ours", "theirs", "gap"),
    [
        ([100.0, 1e-9], [100.0, 2e-9], 1e-11),
        ([0.0, np.nan, np.inf], [0.0, np.nan, np.inf], 0),
        ([1.0, np.nan], [1.0, 1.0], 1),
        ([np.inf], [-np.inf], 1),
        ([np.nan], [np.inf], 1),
        ([complex(np.nan, 0)], [complex(np.inf, np.nan)], 1),
        ([1.7e308], [-1.7e308], 2),
        ([4j], [3j], 0.25),
        ([1.0], [1.0, 1.0], 1),
        ([1, 2, 3, 4], [1, 2, 3, 5], 0.25),
        ([5001], [5000], 1),
        ([2**62 + 1], [2**62], 1),
        ([True, True], [True, False], 0.5),
        ([b"a", b"b"], [b"a", b"bc"], 0.5),
        ([], [], 0),
        (2.0, 1.0, 0.5),
    ],
)
def test_outputs_are_compared_on_their_own_scale(ours, theirs, gap):
    assert outputs.difference(np.array(ours), np.array(theirs)) == pytest.approx(gap)


def test_noise_near_zero_can_be_measured_against_a_floor():
    noise = np.array([1e-12])
    assert outputs.difference(noise, np.zeros(1)) == 1
    assert outputs.difference(noise, np.zeros(1), smallest_scale=1e-6) == pytest.approx(1e-6)


def exact_difference(pairs):
    """The rule for floats, value by value, in arithmetic that does not round."""
    gap = scale = Fraction(0)
    for one, other in pairs:
        if math.isfinite(one) and math.isfinite(other):
            gap = max(gap, abs(Fraction(one) - Fraction(other)))
            scale = max(scale, abs(Fraction(one)), abs(Fraction(other)))
        elif repr(one) != repr(other):
            return 1
    return float(gap / (scale or 1))


def pairs_of(values):
    same = values.map(lambda value: (value, value))
    return st.lists(same | st.tuples(values, values), min_size=1, max_size=6)


@pytest.mark.parametrize("width", [16, 32, 64])
@given(data=st.data())
def test_floats_differ_by_their_largest_gap_over_their_largest_value(width, data):
    special = st.sampled_from([math.nan, math.inf, -math.inf])
    pairs = data.draw(pairs_of(st.floats(width=width, allow_nan=False) | special))
    ours, theirs = np.array(pairs, f"float{width}").T
    assert outputs.difference(ours, theirs) == pytest.approx(exact_difference(pairs))
    assert outputs.difference(theirs, ours) == outputs.difference(ours, theirs)


@given(st.lists(st.tuples(st.integers(-(2**62), 2**62), st.integers(-1, 1)), min_size=1))
def test_integers_differ_by_how_many_do_and_not_by_how_much(values_and_steps):
    values, steps = np.array(values_and_steps, np.int64).T
    assert outputs.difference(values, values + steps) == np.count_nonzero(steps) / len(steps)
