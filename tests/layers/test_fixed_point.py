import math
from fractions import Fraction

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy.fixed_point import quantize_multiplier, rescale, rescale_int64, rounding_shift

quick = settings(derandomize=True, max_examples=150, deadline=None)


def test_rescaling_rounds_twice_as_litert_does():
    assert rescale([-6, -5, -2, -1, 1, 2, 5], 0.25).tolist() == [-2, -1, -1, 0, 1, 1, 2]


def test_a_fraction_that_rounds_to_one_carries_into_the_shift():
    assert quantize_multiplier(1 - 2.0**-40) == (1 << 30, 1)


def test_tiny_and_zero_multipliers_give_zero():
    assert rescale(2**31 - 1, [0, 2.0**-40]).tolist() == [0, 0]


def test_huge_multipliers_keep_the_sign_and_do_not_wrap():
    for scaled in (rescale([-(2**30), 2**30], 1e20), rescale_int64([-(2**30), 2**30], 1e20)):
        assert scaled[0] <= -(2**29) and scaled[1] >= 2**29


@quick
@given(st.integers(-(2**31), 2**31 - 1), st.integers(0, 31))
def test_shifts_round_halves_away_from_zero(x, exponent):
    assert rounding_shift(x, exponent) == np.sign(x) * math.floor(Fraction(abs(x), 2**exponent) + Fraction(1, 2))


@quick
@given(st.integers(-(2**20), 2**20), st.floats(1e-9, 100))
def test_rescaling_is_within_a_step_of_the_product(x, real):
    assert abs(rescale(x, real) - x * real) < 1
    assert abs(rescale_int64(x, real) - x * real) <= 0.5 + abs(x * real) * 2**-14
