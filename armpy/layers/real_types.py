"""The types in which images and matrices hold real numbers: floats, and quantized narrow integers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armpy.errors import LayerValidationException
from armpy.layers.base import require
from armpy.quantization import round_half_away, saturate
from armpy.value import Array, Value

_FLOATS = (np.dtype(np.float32), np.dtype(np.float16))
INTEGER_RANGES: dict[np.dtype[Any], range] = {
    np.dtype(np.int8): range(-128, 128),
    np.dtype(np.uint8): range(256),
    np.dtype(np.int16): range(-32768, 32768),
}


def is_float(value: Value) -> bool:
    return value.dtype in _FLOATS or value.dtype.type.__name__ == "bfloat16"


def check_float_or_quantized(value: Value, role: str) -> None:
    """Require a float, or a narrow integer with one usable scale and zero point."""
    stored_range, quantization = INTEGER_RANGES.get(value.dtype), value.quantization
    if stored_range is None:
        require(is_float(value), f"the {role} must be float32, float16, bfloat16, int8, uint8 or int16")
    elif not (quantization and quantization.per_tensor):
        raise LayerValidationException(f"the {role} needs one scale and zero point")
    elif not 0 < quantization.scale < math.inf:
        raise LayerValidationException(f"the {role}'s scale must be positive and finite")
    elif quantization.zero_point not in stored_range:
        raise LayerValidationException(f"the {role}'s zero point is outside its type's range")


def check_blendable(source: Value, result: Value) -> None:
    """The rule of layers that blend pixels. Where neither side has a scale, they work on plain narrow integers too."""
    if source.quantization or result.quantization or source.dtype not in INTEGER_RANGES:
        check_float_or_quantized(source, "input")
        check_float_or_quantized(result, "output")


def to_blendable(array: Array, source: Value) -> Array:
    """Floats in float32, or integers as their exact distances from the zero point."""
    return array.astype(np.float32, copy=False) if is_float(source) else array - np.float64(source.zero_point)


def from_blend(steps: Array, source: Value, result: Value) -> Array:
    """A blend of `to_blendable` in the result's type. As in LiteRT, halves round away from the stored zero."""
    if is_float(result):
        return steps
    return saturate(round_half_away(steps * (source.scale / result.scale) + result.zero_point), result.dtype)
