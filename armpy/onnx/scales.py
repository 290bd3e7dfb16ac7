"""ONNX's scales and zero points, which are tensors of their own, as the Quantization of a value."""

from __future__ import annotations

import numpy as np

from armpy.quantization import Quantization
from armpy.value import Array, Value, is_bytes


def weight_scaling(weights: Value, scales: Array, zero_points: Array | None, axis: int) -> Quantization | None:
    """None unless the weights are bytes with one positive scale, or one for each slice along the axis."""
    zero_points = np.zeros(1, weights.dtype) if zero_points is None else zero_points
    if not (is_bytes(weights) and 0 <= axis < weights.rank and weights.size and zero_points.dtype == weights.dtype):
        return None
    count = max(scales.size, zero_points.size)
    if not {scales.size, zero_points.size} <= {1, weights.shape[axis]} or not (
        0 < scales.min() <= scales.max() < np.inf
    ):
        return None
    return Quantization(np.broadcast_to(scales.ravel(), count), zero_points.ravel(), axis)
