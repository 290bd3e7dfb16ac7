"""What the lowerings of layers with constant weights share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armpy._kernels import packing
from armpy._kernels.signatures.gemm import PlainFilters
from armpy._kernels.sizes import maximum
from armpy.backends.compiler.weights import Filtered, centered_filters, real_bias, real_filters
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue, padded, repeating
from armpy.backends.cpu.geometry import Geometry
from armpy.backends.cpu.lowering import need
from armpy.layers.convolution import Convolution
from armpy.layers.weighted import LONGEST_EXACT_SUM
from armpy.value import Array, Value, is_bytes, is_float32

_LARGEST_ORDINARY_WEIGHT = 1 << 15
_WIDEST_PADDING = 1 << 12
FARTHEST_OFFSET = 1 << 30  # of an input from its window's start, in tables of 32 bits


class ZeroFilled(Value):
    """Weights in which a lowering has put zeros for taps that do not exist, and which must not pass on a NaN."""

    __slots__ = ()


def is_zero_filled(layer: Filtered) -> bool:
    return isinstance(layer.weights, ZeroFilled) and not layer.is_quantized


def plain_shape(layer: Filtered, runs: int) -> PlainFilters:
    return PlainFilters(runs=runs, run=layer.depth // runs, zero_filled=is_zero_filled(layer))


def plain_filters(builder: Builder, layer: Filtered) -> Array:
    """For the sums that are done again beside an outlier. Float32 weights are used where they lie."""
    key = "plain", layer.output_axis, layer.weights.quantization
    return builder.shared(layer.weights.stored, key, lambda: np.require(real_filters(layer), np.float32, ["C", "A"]))


def has_outlying_weights(builder: Builder, layer: Filtered) -> bool:
    """Winograd would spread such a weight over a patch, and a kernel that skips zero inputs would lose a NaN."""
    if layer.is_quantized:
        return False

    def look() -> bool:
        filters = np.asarray(real_filters(layer), np.float32)
        return not (filters.min() > -_LARGEST_ORDINARY_WEIGHT and filters.max() < _LARGEST_ORDINARY_WEIGHT)

    return builder.shared(layer.weights.stored, ("outlying", layer.weights.quantization), look)


def check_weighted(layer: Filtered) -> None:
    source, weights, bias, target = layer.input, layer.weights, layer.bias, layer.output
    need(weights.is_constant and bias.is_constant, "the weights and the bias must be constant")
    if layer.is_quantized:
        need(is_bytes(source) and is_bytes(weights) and is_bytes(target), "integer sums take 8-bit tensors")
        need(bias.dtype != np.int64, "an 8-bit layer's bias must be int32")
        longest = LONGEST_EXACT_SUM * (2 if weights.dtype == np.int8 and not weights.zero_point else 1)
        need(layer.depth <= longest, f"a sum of more than {longest} products could overflow 32 bits")
        scales = layer.weight_quantization.scales
        largest = scales.item(scales.argmax()) * source.scale / target.scale
        if largest >= 1:
            start = np.abs(bias.data, dtype=np.int64).max(initial=0) if bias else 0
            need(largest * (start + 255 * 255 * layer.depth) < 1 << 31, "a rescaled sum could overflow 32 bits")
    else:
        need(is_float32(source, target), "the only float type is float32")


def check_window(layer: Convolution) -> None:
    window = layer.window
    widest = maximum(*window.span, *window.stride, *window.before, *window.after)
    need(widest <= _WIDEST_PADDING, "the window is too large")
    row_bytes = math.prod(layer.input.shape[-2:]) * layer.input.dtype.itemsize
    need((window.span[-2] - 1) * row_bytes < FARTHEST_OFFSET, "a window's rows lie more than 1 GiB apart")


def column_sums(filters: Array) -> Array:
    sums = np.empty(len(filters), np.int32)
    packing.sum_rows(np.require(filters.reshape(len(filters), -1), requirements=["C", "A"]), sums)
    return sums


def weight_sums(builder: Builder, layer: Filtered) -> Array:
    key = "sums", layer.output_axis, layer.weights.quantization
    return builder.shared(layer.weights.stored, key, lambda: column_sums(centered_filters(layer)))


def integer_bias(builder: Builder, layer: Filtered, zero: int) -> Array:
    """The start of each sum, which takes out the inputs' zero point. After a ReLU there is usually none."""
    bias: Array = layer.bias.data.ravel().astype(np.int64) if layer.bias else np.zeros(layer.output_channels, np.int64)
    return bias - np.int64(zero) * weight_sums(builder, layer) if zero else bias


def column_terms(builder: Builder, layer: Filtered, zero: int) -> tuple[Array, Array | None]:
    """What each column's sum starts from, and what an integer one is then multiplied by."""
    return (integer_bias(builder, layer, zero), layer.multipliers) if layer.is_quantized else (real_bias(layer), None)


def weighted_fields(
    builder: Builder,
    epilogue: Epilogue[Filtered],
    geometry: Geometry,
    bias: Array | None,
    scales: Array | None,
    channels: int,
) -> dict[str, Any]:
    """Those of a `Weighted`, but for its source and weights."""
    fields: dict[str, Any] = geometry.fields
    fields["target"], fields["residual"], fields["table"] = epilogue.output, epilogue.residual, epilogue.table
    fields["finish"] = epilogue.finish(channels, builder.variant)
    if bias is not None:
        fields["bias"] = padded(bias, np.float32 if bias.dtype.kind == "f" else np.int32, builder.variant)
    if scales is not None:
        fields["scales"] = repeating(scales, builder.variant)
    return fields
