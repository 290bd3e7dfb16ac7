"""LiteRT's fixed-point rescaling, on arrays. Arguments broadcast, and results are int64."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armpy.quantization import round_half_away

Integers: TypeAlias = NDArray[np.int64]

_INT32_MAX = (1 << 31) - 1


def quantize_multiplier(real: ArrayLike) -> tuple[Integers, Integers]:
    """A 31-bit multiplier and a shift, with real = multiplier * 2 ** (shift - 31). Below 2 ** -32 both are zero."""
    fraction, exponent = np.frexp(np.asarray(real, np.float64))
    multiplier = round_half_away(fraction * (1 << 31)).astype(np.int64)
    carry = (multiplier > _INT32_MAX).astype(np.int64)
    shift = exponent + carry
    kept = shift >= -31
    return np.asarray((multiplier >> carry) * kept), np.asarray(shift * kept)


def doubling_high_multiply(a: ArrayLike, b: ArrayLike) -> Integers:
    """a * b / 2 ** 31 for 32-bit values. Halves round up, and the one product that overflows saturates."""
    return np.asarray(np.minimum((np.asarray(a, np.int64) * np.asarray(b, np.int64) + (1 << 30)) >> 31, _INT32_MAX))


def rounding_shift(x: ArrayLike, exponent: ArrayLike) -> Integers:
    """x / 2 ** exponent. Halves round away from zero."""
    x, exponent = np.asarray(x, np.int64), np.asarray(exponent, np.int64)
    half = (1 << exponent) >> 1
    return np.asarray((x + half - ((x < 0) & (half > 0))) >> exponent)


def multiply_by_quantized_multiplier(x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike) -> Integers:
    """Rescale 32-bit values, rounding twice. A left shift saturates where LiteRT's would overflow."""
    x, shift = np.asarray(x, np.int64), np.asarray(shift, np.int64)
    if np.count_nonzero(shift > 0):
        x = np.clip(x << np.clip(shift, 0, 31), -_INT32_MAX - 1, _INT32_MAX)
    return rounding_shift(doubling_high_multiply(x, multiplier), np.maximum(-shift, 0))


def rescale(x: ArrayLike, real: ArrayLike) -> Integers:
    """32-bit values times a real number, as 8-bit kernels compute it."""
    return multiply_by_quantized_multiplier(x, *quantize_multiplier(real))


def rescale_int64(x: ArrayLike, real: ArrayLike) -> Integers:
    """48-bit sums times a real number, as 16-bit kernels compute it: 15 bits of multiplier and one rounding."""
    multiplier, shift = quantize_multiplier(real)
    narrow = np.minimum((multiplier + (1 << 15)) >> 16, 0x7FFF)
    bits = np.maximum(15 - shift, 1)  # from 2 ** 14 up, all but the smallest sums saturate anyway
    return np.asarray((np.asarray(x, np.int64) * narrow + (1 << (bits - 1))) >> bits)
