"""Convolutions, products and pools, without the options that a format lacks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.parts import Parts, floats
from armpy.export.decompositions.movement import joined, sliced
from armpy.export.decompositions.registry import decomposes, need_floats
from armpy.layers.convolution import (
    Convolution,
    Convolution2d,
    DepthwiseConvolution2d,
    DepthwiseConvolution2dDescriptor,
    TransposeConvolution,
)
from armpy.layers.descriptor import DataLayout
from armpy.layers.elementwise import BinaryOperation, Select, SelectDescriptor
from armpy.layers.matmul import BatchMatMul, BatchMatMulDescriptor, FullyConnected
from armpy.layers.padding import Pad, PadDescriptor
from armpy.layers.pooling import (
    POOL_FIELDS,
    OutputShapeRounding,
    Pooling2d,
    Pooling2dDescriptor,
    Pooling3d,
    PoolingAlgorithm,
)
from armpy.layers.slicing import Slice, SliceDescriptor
from armpy.layers.window import AFTER_FIELDS, BEFORE_FIELDS, DILATION_FIELDS, STRIDE_FIELDS, Window
from armpy.value import Shape, Value, is_float32


def padded(parts: Parts, image: Value, before: Shape, after: Shape, filler: float) -> Value:
    if not any(before + after):
        return image
    return parts.add(Pad, PadDescriptor([(0, 0), *zip(before, after, strict=True), (0, 0)], filler), image)


def _by_axis(names: Sequence[str], values: Sequence[int]) -> dict[str, int]:
    return dict(zip(names[-len(values) :], values, strict=True))


def _unpadded(layer: Any) -> dict[str, int]:
    nothing = [0] * (layer.input.rank - 2)
    return _by_axis(BEFORE_FIELDS, nothing) | _by_axis(AFTER_FIELDS, nothing)


@decomposes(Convolution2d)
def as_depthwise(layer: Convolution2d) -> Parts:
    need(layer.groups > 1 and layer.filter_shape[-1] == 1, "it is not depthwise")
    parts = Parts(layer)
    weights, descriptor = (
        parts.transposed(layer.weights, (3, 1, 2, 0)),
        DepthwiseConvolution2dDescriptor(**layer.descriptor.fields()),
    )
    result = parts.add(DepthwiseConvolution2d, descriptor, layer.input, weights, *layer.inputs[2:], like=layer.output)
    return parts.finish(result, layer.output)


@decomposes(Convolution)
def with_padding_apart(layer: Convolution) -> Parts:
    parts, window = Parts(layer), layer.window
    need(any(window.before + window.after) and not isinstance(layer, TransposeConvolution), "it has no padding")
    image = padded(parts, layer.input, window.before, window.after, layer.input.zero_point)
    result = parts.add(
        type(layer), layer.descriptor.replace(**_unpadded(layer)), image, *layer.inputs[1:], like=layer.output
    )
    return parts.finish(result, layer.output)


@decomposes(Convolution)
def by_groups(layer: Convolution) -> Parts:
    need(layer.groups > 1 and not isinstance(layer, DepthwiseConvolution2d), "it has one group")
    parts, inputs, outputs, results = Parts(layer), layer.filter_shape[-1], layer.output_channels // layer.groups, []
    for group in range(layer.groups):
        operands = [sliced(parts, layer.input, layer.input.rank - 1, group * inputs, inputs)]
        operands.append(sliced(parts, layer.weights, layer.output_axis, group * outputs, outputs))
        if layer.bias:
            operands.append(sliced(parts, parts.viewed(layer.bias, (layer.bias.size,)), 0, group * outputs, outputs))
        results.append(parts.add(type(layer), layer.descriptor, *operands, like=layer.output))
    return parts.finish(joined(parts, results, -1), layer.output)


@decomposes(TransposeConvolution)
def without_dilation(layer: TransposeConvolution) -> Parts:
    window, weights, parts = layer.window, layer.weights, Parts(layer)
    need(max(window.dilation) > 1 and weights.is_constant, "it has no constant weights to spread")
    outputs, *_, inputs = layer.filter_shape
    zeros = layer.weight_zero_points.astype(weights.dtype).reshape(-1, *[1] * (weights.rank - 1))
    filters = np.broadcast_to(zeros, (outputs, *window.span, inputs)).copy()
    filters[:, *(slice(None, None, step) for step in window.dilation)] = weights.data.transpose(layer.weight_axes)
    spread = np.ascontiguousarray(filters.transpose(np.argsort(layer.weight_axes)))
    descriptor = layer.descriptor.replace(**_by_axis(DILATION_FIELDS, [1] * len(window.size)))
    operands = layer.input, weights.like(spread.shape, spread), *layer.inputs[2:]
    return parts.finish(parts.add(type(layer), descriptor, *operands, like=layer.output), layer.output)


@decomposes(TransposeConvolution)
def with_cropping_apart(layer: TransposeConvolution) -> Parts:
    """More zeros in the input reach the far ends that no tap does."""
    parts, window, x = Parts(layer), layer.window, layer.input
    need(any(window.before + window.after), "it crops nothing")
    more = tuple(max(-(after // stride), 0) for after, stride in zip(window.after, window.stride, strict=True))
    image = padded(parts, x, (0,) * len(more), more, x.zero_point)
    descriptor = layer.descriptor.replace(**_unpadded(layer), m_OutputShapeEnabled=False, m_OutputShape=[])
    whole = parts.add(type(layer), descriptor, image, *layer.inputs[1:], like=layer.output)
    return parts.finish(
        parts.add(Slice, SliceDescriptor([0, *window.before, 0], layer.output.shape), whole), layer.output
    )


@decomposes(FullyConnected)
def on_rows(layer: FullyConnected) -> Parts:
    """A matrix of rows, times [outputs, inputs] weights."""
    parts, d = Parts(layer), layer.descriptor
    need(d.m_KeepNumDims or not d.m_TransposeWeightMatrix, "it has that form")
    weights = layer.weights if d.m_TransposeWeightMatrix else parts.transposed(layer.weights, (1, 0))
    rows = parts.viewed(layer.input, (layer.rows, layer.depth))
    descriptor = d.replace(m_KeepNumDims=False, m_TransposeWeightMatrix=True)
    return parts.finish(
        parts.add(FullyConnected, descriptor, rows, weights, *layer.inputs[2:], like=layer.output), layer.output
    )


@decomposes(BatchMatMul)
def on_the_last_axes(layer: BatchMatMul) -> Parts:
    parts, d, rank = Parts(layer), layer.descriptor, layer.output.rank
    need(layer.channels_last, "its matrices are the last axes")
    operands = [parts.transposed(v, (*range(v.rank - 3), v.rank - 1, v.rank - 3, v.rank - 2)) for v in layer.inputs]
    descriptor = BatchMatMulDescriptor(d.m_TransposeX, d.m_TransposeY, d.m_AdjointX, d.m_AdjointY)
    product = parts.add(BatchMatMul, descriptor, *operands, like=layer.output)
    return parts.finish(parts.transposed(product, (*range(rank - 3), rank - 2, rank - 1, rank - 3)), layer.output)


def pool_with_padding_apart(layer: Pooling2d, filler: float) -> Parts:
    """An average counts the padding, and a factor for each position then corrects that."""
    parts, window, algorithm = Parts(layer), layer.window, layer.descriptor.m_PoolType
    fields = _unpadded(layer) | _by_axis(POOL_FIELDS, window.size) | _by_axis(STRIDE_FIELDS, window.stride)
    descriptor = layer.descriptor.replace(**fields, m_OutputShapeRounding=OutputShapeRounding.Floor)
    image = padded(parts, layer.input, window.before, window.after, filler)
    result = parts.add(Pooling2d, descriptor, image, like=layer.output)
    if result.shape != layer.output.shape:
        result = parts.add(Slice, SliceDescriptor([0] * 4, layer.output.shape), result)
    if algorithm == PoolingAlgorithm.Max and layer.has_empty_window:
        need_floats(layer)
        is_covered = Value.constant(layer.covered((0, 0), (0, 0))[..., np.newaxis] > 0)
        result = parts.add(Select, SelectDescriptor(), is_covered, result, floats(0))
    elif algorithm != PoolingAlgorithm.Max and (layer.divisors != math.prod(window.size)).any():
        need_floats(layer)
        factors = math.prod(window.size) / np.maximum(layer.divisors, 1)[..., np.newaxis]
        result = parts.binary(
            BinaryOperation.Mul, result, floats(factors ** (1 if algorithm == PoolingAlgorithm.Average else 0.5))
        )
    return parts.finish(result, layer.output)


@decomposes(Pooling2d)
def pool(layer: Pooling2d) -> Parts:
    x, window = layer.input, layer.window
    need(
        any(window.before + window.after) or window.positions(x.shape[1:-1]) != layer.output.shape[1:-1],
        "it has no padding",
    )
    if layer.descriptor.m_PoolType != PoolingAlgorithm.Max:
        return pool_with_padding_apart(layer, x.zero_point)
    return pool_with_padding_apart(layer, np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -math.inf)


@decomposes(Pooling3d)
def pool_in_two_passes(layer: Pooling3d) -> Parts:
    """Over each plane, and then over the depth."""
    parts, d, window = Parts(layer), layer.descriptor, layer.described
    need(
        is_float32(layer.input) or (d.m_PoolType == PoolingAlgorithm.Max and not layer.has_empty_window),
        "it would round twice",
    )
    need(layer.input.quantization == layer.output.quantization, "it rescales")

    def pooled(image: Value, pick: slice, more: Window) -> Value:
        fields: dict[str, Any] = {}
        for names, own, other in zip(
            (POOL_FIELDS, STRIDE_FIELDS, BEFORE_FIELDS, AFTER_FIELDS),
            (window.size, window.stride, window.before, window.after),
            (more.size, more.stride, more.before, more.after),
            strict=True,
        ):
            fields |= _by_axis(names, own[pick] + other)
        kinds = {name: getattr(d, name) for name in ("m_PoolType", "m_OutputShapeRounding", "m_PaddingMethod")}
        return parts.add(Pooling2d, Pooling2dDescriptor(**fields, **kinds, m_DataLayout=DataLayout.NHWC), image)

    batch, depth, *plane, channels = layer.input.shape
    planes = pooled(
        parts.viewed(layer.input, (batch * depth, *plane, channels)), slice(1, 3), Window((), (), (), (), ())
    )
    stacked = parts.viewed(planes, (batch, depth, math.prod(planes.shape[1:3]), channels))
    return parts.finish(pooled(stacked, slice(0, 1), Window((1,), (1,), (1,), (0,), (0,))), layer.output)
