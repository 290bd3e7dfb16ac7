"""LiteRT's approximation of a function on 16-bit values: straight lines through a table of 513 results.

Where the function bends sharply, as a logarithm does near zero, that is hundreds of steps from the true result.
A TFLite model gets it all the same, through `m_AsLiteRt`, so that both engines give one answer.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from armpy.quantization import round_half_away, saturate
from armpy.value import Array, Value

_SEGMENTS = 512
_SEGMENT_BITS = 7


def interpolated(function: Callable[[Array], Array], source: Value, target: Value, x: Array) -> Array:
    """`function` of the int16 array `x`, in steps of `target`, whose zero point is 0."""
    table = _table(function, source, target).astype(np.int64)
    segment, offset = (x >> _SEGMENT_BITS) + _SEGMENTS // 2, x & ((1 << _SEGMENT_BITS) - 1)
    rise = (table[segment + 1] - table[segment]) * offset
    return np.asarray(table[segment] + ((rise + (1 << (_SEGMENT_BITS - 1))) >> _SEGMENT_BITS))


def _table(function: Callable[[Array], Array], source: Value, target: Value) -> Array:
    """Each entry is moved by half of its segment's error at the middle."""
    first, last = source.decode(np.array([-32768, 32767]))
    results = function(first + np.arange(2 * _SEGMENTS + 1, dtype=np.float32) * ((last - first) / (2 * _SEGMENTS)))
    steps = np.nan_to_num(results * (65536 / 65535 / target.scale), posinf=32767.5, neginf=-32768.5)
    entries, middles = round_half_away(steps[::2]), round_half_away(steps[1::2])
    entries[:-1] -= round_half_away((round_half_away((entries[:-1] + steps[2::2]) / 2) - middles) / 2)
    return saturate(entries, target.dtype)
