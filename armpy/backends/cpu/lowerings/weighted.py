"""What the lowerings of layers with constant weights share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armpy._kernels.signatures.codes import WeightType
from armpy._kernels.signatures.gemm import Gemm, PlainFilters, Winograd
from armpy._kernels.sizes import maximum
from armpy.backends.compiler.weights import Filtered, centered_filters, real_filters
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue, byte_table, padded, repeating
from armpy.backends.cpu.geometry import Geometry
from armpy.backends.cpu.lowering import need
from armpy.backends.cpu.machine import Variant
from armpy.layers.convolution import Convolution
from armpy.layers.weighted import LONGEST_EXACT_SUM
from armpy.value import Array, Value, in_order, is_bytes, is_float32

_LARGEST_ORDINARY_WEIGHT = 1 << 15
_WEIGHT_TYPES = {"f": WeightType.FLOAT32_WEIGHTS, "e": WeightType.FLOAT16_WEIGHTS, "b": WeightType.INT8_WEIGHTS}
_WIDEST_PADDING = 1 << 12
FARTHEST_OFFSET = 1 << 30  # of an input from its window's start, in tables of 32 bits


class ZeroFilled(Value):
    """Weights in which a lowering has put zeros for taps that do not exist, and which must not pass on a NaN."""

    __slots__ = ()


def is_zero_filled(layer: Filtered) -> bool:
    return isinstance(layer.weights, ZeroFilled) and not layer.is_quantized


def _plain_filters(layer: Filtered) -> Array:
    """Float32, float16 or symmetric int8 filters where they lie, if they lie in order. Others become float32."""
    filters, scaling = layer.filters, layer.weights.quantization
    if filters.dtype.char not in _WEIGHT_TYPES or (scaling and (scaling.block_size or scaling.zero_points.any())):
        filters = real_filters(layer).astype(np.float32, copy=False)
    return in_order(filters)


def add_plain_filters(builder: Builder, kernel: Gemm | Winograd, layer: Filtered, runs: int) -> None:
    """For the sums that are done again beside an outlier."""
    key = "plain", layer.output_axis, layer.weights.quantization
    kernel.plain_filters = filters = builder.shared(layer.weights.stored, key, lambda: _plain_filters(layer))
    kind = _WEIGHT_TYPES[filters.dtype.char]
    run, groups = layer.depth // runs, layer.groups
    pieces = run // layer.filters.shape[-1] if groups > 1 else 1
    kernel.plain = PlainFilters(
        runs=runs, run=run, groups=groups, pieces=pieces, type=kind, zero_filled=is_zero_filled(layer)
    )
    if kind == WeightType.INT8_WEIGHTS:
        kernel.scales = repeating(layer.weight_scales, builder.variant)


def has_outlying_weights(builder: Builder, layer: Filtered) -> bool:
    """Winograd would spread such a weight over a patch, and a kernel that skips zero inputs would lose a NaN."""
    if layer.is_quantized:
        return False

    def look() -> bool:
        if scaling := layer.weights.quantization:
            steps = (1 << 8 * layer.weights.dtype.itemsize) + np.abs(scaling.zero_points).max()
            if np.abs(scaling.scales).max() * steps < _LARGEST_ORDINARY_WEIGHT:
                return False
        filters = real_filters(layer).ravel("K")
        filters = in_order(filters if filters.dtype.char in "ef" else filters.astype(np.float32))
        limit = np.array(_LARGEST_ORDINARY_WEIGHT, filters.dtype).view(f"u{filters.itemsize}").item()
        return bool(builder.variant.packing.peak_bits(filters) >= limit)

    return builder.shared(layer.weights.stored, ("outlying", layer.weights.quantization), look)


def _largest_sum(layer: Filtered) -> int:
    """For any input. Partial sums may wrap, since they come back."""
    magnitudes = np.abs(centered_filters(layer), dtype=np.int16).reshape(layer.output_channels, -1)
    start = np.abs(layer.bias.data, dtype=np.int64).ravel() if layer.bias else 0
    reach = 128 + abs(layer.input.zero_point - 128 * (layer.input.dtype == np.uint8))
    return int((reach * magnitudes.sum(1, np.int64) + start).max())


def check_weighted(layer: Filtered) -> None:
    source, weights, bias, target = layer.input, layer.weights, layer.bias, layer.output
    need(weights.is_constant and bias.is_constant, "the weights and the bias must be constant")
    if layer.is_quantized:
        need(is_bytes(source) and is_bytes(weights) and is_bytes(target), "integer sums take 8-bit tensors")
        need(bias.dtype.itemsize != 8, "an 8-bit layer's bias must be int32")
        longest = LONGEST_EXACT_SUM * (2 if weights.dtype.char == "b" and not weights.zero_point else 1)
        if layer.depth > longest:
            need(_largest_sum(layer) < 1 << 31, "a sum of its products could overflow 32 bits")
        largest = layer.weight_quantization.largest_scale * source.scale / target.scale
        if largest >= 1:
            start = np.abs(bias.data, dtype=np.int64).max(initial=0) if bias else 0
            need(largest * (start + 255 * 255 * layer.depth) < 1 << 31, "a rescaled sum could overflow 32 bits")
    else:
        need(is_float32(source, target), "the only float type is float32")


def check_window(layer: Convolution) -> None:
    window = layer.window
    span = window.span
    widest = maximum(*span, *window.stride, *window.before, *window.after)
    need(widest <= _WIDEST_PADDING, "the window is too large")
    row_bytes = math.prod(layer.input.shape[-2:]) * layer.input.dtype.itemsize
    need((span[-2] - 1) * row_bytes < FARTHEST_OFFSET, "a window's rows lie more than 1 GiB apart")


def column_sums(filters: Array, variant: Variant) -> Array:
    sums = np.empty(len(filters), np.int32)
    variant.packing.sum_rows(in_order(filters), sums)
    return sums


def weight_sums(builder: Builder, layer: Filtered) -> Array:
    """Of each filter less its zero point."""

    def add_up() -> Array:
        assert layer.weights.quantization
        sums, zero_points = column_sums(layer.filters, builder.variant), layer.weights.quantization.zero_points
        return (sums - layer.depth * zero_points).astype(np.int32) if np.count_nonzero(zero_points) else sums

    return builder.shared(layer.weights.stored, ("sums", layer.output_axis, layer.weights.quantization), add_up)


def integer_bias(builder: Builder, layer: Filtered, zero: int) -> Array:
    """The start of each sum, which takes out the inputs' zero point. After a ReLU there is usually none."""
    bias: Array = layer.bias.data.ravel().astype(np.int64) if layer.bias else np.zeros(layer.output_channels, np.int64)
    if zero:
        bias -= weight_sums(builder, layer).astype(np.int64) * zero
    return bias


def column_terms(builder: Builder, layer: Filtered, zero: int) -> tuple[Array, Array | None]:
    """What each column's sum starts from, and what an integer one is then multiplied by."""
    return (integer_bias(builder, layer, zero), layer.multipliers) if layer.is_quantized else (layer.real_bias, None)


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
    fields["target"], fields["residual"] = epilogue.output, epilogue.residual
    fields["finish"] = epilogue.finish(channels, builder.variant)
    if epilogue.table is not None:
        fields["table"] = byte_table(epilogue.table, builder.variant)
    if bias is not None:
        fields["bias"] = padded(bias, np.float32 if bias.dtype.kind == "f" else np.int32, builder.variant)
    if scales is not None:
        fields["scales"] = repeating(scales, builder.variant)
    return fields
