"""Structured inputs. Noise hides what these show: cancellation, ties, empty ranges and quiet outputs."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from armpy.value import Array, Shape

_TONE_PERIOD = 16  # elements: a whole number of periods fits a transform
_WAVES: dict[str, Callable[[Array], Array]] = {
    "tone": lambda index: np.sin(2 * np.pi / _TONE_PERIOD * index),
    "silence": lambda index: 0 * index,
    "ramp": lambda index: np.linspace(-1, 1, index.size),
    "constant": lambda index: 0 * index + 0.71,
    "spike": lambda index: 1.0 * (index == index.size // 3),
}
PATTERNS = tuple(_WAVES)


def patterned(pattern: str, shape: Shape, low: float, high: float) -> Array:
    """Numbers from `low` to `high`, in storage order. They rest at zero, or as near to it as that range allows."""
    wave, rest = _WAVES[pattern](np.arange(math.prod(shape))).reshape(shape), min(max(0, low), high)
    return np.asarray(rest + wave * np.where(wave < 0, rest - low, high - rest))
