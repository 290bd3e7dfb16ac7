"""The logistic function, tanh and the inverse square root in fixed point, with the bits that LiteRT gives.

Qm.n is a number with m integer bits and n fractional ones. The first two functions return Q0.15.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from armpy.fixed_point import Integers, doubling_high_multiply, rounding_shift
from armpy.value import Array

ONE = 32767
"""The Q0.15 number that stands for 1."""
MOST_TANH_BITS = 6


def saturate16(x: Array) -> Array:
    return np.minimum(np.maximum(x, -ONE - 1), ONE)


def multiply16(a: Array, b: Array | int) -> Array:
    """A 16-bit number times a Q0.15 one. Halves round up."""
    return np.right_shift(a * b + (1 << 14), 15)


def shift16(x: Array, exponent: int) -> Array:
    """x * 2 ** exponent, rounded and saturated."""
    return saturate16(x << exponent) if exponent >= 0 else rounding_shift(x, -exponent)


def _exp_of_negative(x: Array, integer_bits: int) -> Array:
    """e ** -x for x > 0: a Taylor series for the part below a quarter, then a factor for each higher bit."""
    quarter = 1 << (13 - integer_bits)
    rest = (-x & (quarter - 1)) - quarter
    t = (rest << integer_bits) + (1 << 12)  # the distance from -1/8, where the series is centred
    t2 = multiply16(t, t)
    high_terms = multiply16(shift16(multiply16(t2, t2), -2) + multiply16(t2, t), _q15(1 / 3))
    centre = _q15(math.exp(-1 / 8))
    result = saturate16(centre + multiply16(t + shift16(high_terms + t2, -1), centre))
    quarters = x + rest
    for exponent in range(-2, integer_bits):
        scaled = multiply16(result, _q15(math.exp(-(2.0**exponent))))
        result = np.where(quarters & (quarter << (exponent + 2)), scaled, result)
    return result


def _two_over_one_plus(x: Array) -> Array:
    """2 / (1 + x) in Q2.13, by Newton's method, for x from 0 to 1."""
    half_sum = (x + ONE + 1) >> 1
    estimate = round(48 / 17 * (1 << 13)) + multiply16(half_sum, round(-32 / 17 * (1 << 13)))
    for _ in range(3):
        estimate = estimate + shift16(multiply16(estimate, (1 << 13) - multiply16(half_sum, estimate)), 2)
    return estimate


def _q15(real: float) -> int:
    return round(real * (1 << 15))


def _table(on_positive: Array, at_zero: int, on_negative: Array) -> Array:
    """Both arrays are for the magnitudes from 1 to 32768."""
    table = np.concatenate([[at_zero], on_positive[:-1], on_negative[::-1]]).astype(np.int16)
    table.flags.writeable = False
    return table


@functools.cache
def logistic_table() -> Array:
    """The function of each Q3.12 number. Index it with the number, or with its 16 bits taken as unsigned."""
    rising = shift16(_two_over_one_plus(_exp_of_negative(np.arange(1, ONE + 2, dtype=np.int32), 3)), 1)
    return _table(rising, 1 << 14, ONE - rising)


@functools.cache
def tanh_table(integer_bits: int) -> Array:
    """As `logistic_table`, for numbers with 0 to `MOST_TANH_BITS` integer bits."""
    decay = _exp_of_negative(np.arange(1, ONE + 2, dtype=np.int32), integer_bits + 1)
    rising = shift16(_two_over_one_plus(decay) - (1 << 13), 2)
    return _table(rising, 0, -rising)


def inverse_square_root(x: Integers) -> tuple[Integers, Integers]:
    """A multiplier and a shift for 1 / sqrt(x), by five of Newton's steps in Q3.28. Below 2, x counts as 1."""
    pairs = (29 - np.frexp(np.maximum(x, 2))[1]) // 2  # brings x between 2 ** 27 and 2 ** 29
    half = rounding_shift(np.where(pairs < 0, x >> 2, x << np.maximum(2 * pairs, 0)) >> 1, 1)
    root = np.full_like(x, 1 << 28)
    for _ in range(5):
        cube = np.minimum(doubling_high_multiply(doubling_high_multiply(root, root), root) << 6, (1 << 31) - 1)
        root = (doubling_high_multiply(3 << 27, root) - doubling_high_multiply(half, cube)) << 3
    multiplier = doubling_high_multiply(root, round(math.sqrt(0.5) * (1 << 31))) << np.maximum(pairs - 11, 0)
    return np.where(x < 2, (1 << 31) - 1, multiplier), np.where(x < 2, 0, np.minimum(pairs - 11, 0))
