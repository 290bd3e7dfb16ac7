"""Compute, while planning, the layers whose results are known by then."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armpy.constants import dequantized, interned, is_worth_deferring
from armpy.limits import FOLDING_ALLOWANCE
from armpy.network.graph import AnyLayer
from armpy.value import Value, is_bytes

_WIDENING = ("Dequantize", "Cast")


def fold(layer: AnyLayer) -> bool:
    """Turn the outputs into constants, unless that costs too much. The inputs are constants, or are not read."""
    if not layer.reads_data:
        arrays = [np.broadcast_to(np.zeros((), value.dtype), value.shape) for value in layer.inputs]
    elif not layer.has_reference:
        return False
    elif layer.type in _WIDENING and (layer.input.dtype, layer.output.dtype) == (np.float16, np.float32):
        layer.output.stored = layer.input.stored
        return True
    elif layer.type == "Dequantize" and _are_large_weights(layer.input) and layer.output.dtype == np.float32:
        layer.output.stored, layer.output.quantized = dequantized(layer.input), layer.input
        return True
    elif not layer.dynamic and _bytes(layer.outputs) > 16 * _bytes(layer.inputs) + FOLDING_ALLOWANCE:
        return False
    else:
        arrays = [value.data for value in layer.inputs]
    for output, result in zip(layer.outputs, layer.compute(arrays), strict=True):
        output.stored = interned(result if layer.dynamic else result.reshape(output.shape))
        output.shape = output.stored.shape
    if layer.type == "Dequantize":
        layer.output.quantized = layer.input
    return True


def _are_large_weights(value: Value) -> bool:
    as_matrix = (*value.shape[:1], math.prod(value.shape[1:]))
    return is_bytes(value) and bool(value.quantization) and is_worth_deferring(as_matrix)


def _bytes(values: Sequence[Value]) -> int:
    return sum(value.nbytes for value in values)
