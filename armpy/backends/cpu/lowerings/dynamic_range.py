"""The inputs of dynamic-range layers, which are quantized as they run."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.signatures.reductions import RowQuantization
from armpy._kernels.sizes import holds
from armpy.backends.compiler.places import Buffer, Place
from armpy.backends.compiler.weights import Filtered
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import padded
from armpy.backends.cpu.formats import element
from armpy.backends.cpu.geometry import Geometry, aligned_rows
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.machine import Variant
from armpy.value import Array, Value, is_bytes

_SHALLOWEST = 48  # inputs of a window. With fewer, quantizing them costs what it saves.
_WORTH_QUANTIZING = 1 << 14  # multiply-adds, below which floats are as fast and more exact
_FEWEST_WEIGHTS = 1 << 10  # with fewer, a row's products take less time than finding its range
_NARROWEST_GROUP = 8  # inputs and outputs. With fewer, most of a dot product is idle.
_DEEPEST = 1 << 15


def is_worth_quantizing(rows: int, weights: int) -> bool:
    return weights >= _FEWEST_WEIGHTS and bool(rows * weights >= _WORTH_QUANTIZING)


def quantizes_rows(layer: Filtered, geometry: Geometry) -> bool:
    """Not with zero-filled weights, since a row's scale would carry a NaN to every column."""
    if layer.is_quantized or not (is_bytes(layer.weights) and geometry.is_pointwise and layer.depth < _DEEPEST):
        return False
    if layer.weight_quantization.block_size or weighted.is_zero_filled(layer):
        return False
    return is_worth_quantizing(geometry.pixels, layer.weights.size)


def quantizes_images(layer: Filtered, geometry: Geometry, variant: Variant) -> bool:
    """Whether a dynamic-range window takes int8 dot products. Inexact ones lose to Winograd in floats."""
    if layer.is_quantized or layer.weights.dtype != np.int8 or geometry.is_pointwise or not variant.exact_dot_i8:
        return False
    scaling = layer.weight_quantization  # with one scale, LiteRT rounds the input in another way, and may come nearer
    if scaling.per_tensor or scaling.block_size or scaling.zero_points.any() or weighted.is_zero_filled(layer):
        return False
    if layer.groups > 1 and min(geometry.channels, layer.output_channels) // layer.groups < _NARROWEST_GROUP:
        return False
    return _SHALLOWEST <= layer.depth < _DEEPEST


def quantized_rows(
    builder: Builder, source: Value, channels: int, signed: bool, by_image: bool = False
) -> tuple[Value, Place]:
    """The input of a dynamic-range layer as bytes, and the scale and zero point of each row, or each image."""
    key = "quantized rows", source, channels, signed, by_image
    if key not in builder.derived:
        rows, count = (
            (source.shape[0], math.prod(source.shape[1:])) if by_image else (source.size // channels, channels)
        )
        quantized = Value(source.shape, np.int8 if signed else np.uint8)
        encodings = Place(Buffer(8 * rows))
        kernel = RowQuantization(
            target=quantized,
            source=source,
            encodings=encodings,
            outer=rows,
            count=count,
            channels=channels,
            element=element(quantized),
        )
        is_by_row = not by_image and holds(source.shape[-1] == channels)
        builder.add("quantize rows", kernel, rows=aligned_rows(quantized, source, 1 << 1) if is_by_row else None)
        builder.derived[key] = quantized, encodings
    found: tuple[Value, Place] = builder.derived[key]
    return found


def terms_of_columns(
    builder: Builder, layer: Filtered, zero: int, is_dynamic: bool
) -> tuple[Array, Array | None, Array | None]:
    """The `bias`, `scales` and `column_terms` of a kernel that may be a dynamic-range one."""
    if not is_dynamic:
        return *weighted.column_terms(builder, layer, zero), None
    sums = weighted.weight_sums(builder, layer)
    terms = np.concatenate([sums, layer.real_bias.view(np.int32)])
    return sums * np.int64(-zero), layer.weight_scales, padded(terms, np.int32, builder.variant)
