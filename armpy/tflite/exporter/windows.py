"""Convolutions, products, pools and resizing as operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.errors import UnimplementedException
from armpy.export.target import need_one_scale
from armpy.layers import convolution, matmul
from armpy.layers.pooling import Pooling2d, PoolingAlgorithm
from armpy.layers.resize import Resize, ResizeMethod
from armpy.layers.weighted import Weighted
from armpy.layers.window import AFTER_FIELDS, BEFORE_FIELDS, Window
from armpy.quantization import Quantization
from armpy.tflite.exporter.registry import QUANTIZED_TYPES, TFLITE, Operator, need_rank, need_types, operator
from armpy.tflite.spatial import SAME, VALID, window_fields
from armpy.value import ABSENT, Shape, Value, is_float32

_REAL = f"float32 {QUANTIZED_TYPES}"
_BLOCK_MULTIPLE = 32
_POOLS = {
    PoolingAlgorithm.Max: "MAX_POOL_2D",
    PoolingAlgorithm.Average: "AVERAGE_POOL_2D",
    PoolingAlgorithm.L2: "L2_POOL_2D",
}


def padding_of(window: Window, image: Shape, positions: Shape) -> int | None:
    """SAME or VALID, if either puts this many windows in the same places."""
    for padding in (VALID, SAME):
        fields = window_fields(padding, image, window.span, window.stride)
        before, after = (
            tuple(fields[name] for name in names[-len(image) :]) for names in (BEFORE_FIELDS, AFTER_FIELDS)
        )
        spare = [n + b + a - span for n, b, a, span in zip(image, before, after, window.span, strict=True)]
        if before == window.before and positions == tuple(
            n // s + 1 for n, s in zip(spare, window.stride, strict=True)
        ):
            return padding
    return None


def _window_options(window: Window, image: Value, positions: Value, dilates: bool = True) -> dict[str, Any]:
    if (padding := padding_of(window, image.shape[1:-1], positions.shape[1:-1])) is None:
        raise UnimplementedException("its padding is neither SAME nor VALID")
    need(dilates or max(window.dilation) == 1, "the operator has no dilation")
    axes = list(zip("dhw"[-len(window.size) :], window.stride, window.dilation, strict=True))
    options = {"padding": padding} | {f"stride_{axis}": stride for axis, stride, _ in axes}
    return options | {f"dilation_{axis}_factor": dilation for axis, _, dilation in axes if dilates}


def _weights(layer: Weighted[Any], takes_dynamic_range: bool = True) -> Value:
    x, weights, scaling = layer.input, layer.weights, layer.weights.quantization
    need_types([x, layer.output], _REAL)
    need(x.dtype == layer.output.dtype, "the operator keeps its type")
    if scaling is None:
        need_types([weights], "float32")
    elif x.dtype == np.uint8:
        need_types([weights], "quint8")
    else:
        need(weights.dtype == np.int8 and not scaling.zero_points.any(), "its weights are not symmetric int8")
        need(layer.is_quantized or (takes_dynamic_range and weights.is_constant), "the operator takes float weights")
        if scaling.block_size:
            fits = (
                weights.rank == 2 and layer.output_channels >= 4 and weights.data.min() >= -8 and weights.data.max() < 8
            )
            exact = np.array_equal(scaling.scales, scaling.scales.astype(np.float16))
            need(fits and exact and scaling.block_size % _BLOCK_MULTIPLE == 0, "the operator takes no such blocks")
        elif scaling.per_tensor and weights.rank > 2 and not layer.is_quantized:  # those kernels read a scale each
            return Value.constant(weights.data, Quantization(layer.weight_scales, 0, layer.output_axis), weights.name)
    return weights


def _bias(layer: Weighted[Any], is_required: bool = True) -> Value:
    """An integer bias gets the scale that LiteRT checks for."""
    bias, count = layer.bias, layer.output_channels
    if not (bias or is_required):
        return ABSENT
    if not layer.is_quantized:
        need(is_float32(bias), "its bias is not float32")
        if bias.shape == (count,):
            return bias
    need(bias.is_constant, "its bias is computed")
    data = bias.data.ravel() if bias else np.zeros(count)
    if not layer.is_quantized:
        return Value.constant(data.astype(np.float32), None, bias.name)
    dtype = np.int64 if layer.input.dtype == np.int16 and bias.dtype != np.int32 else np.int32
    need(np.array_equal(data, data.astype(dtype)), "its bias does not fit 32 bits")
    scales = layer.weight_quantization.scales * np.float32(layer.input.scale)
    return Value.constant(data.astype(dtype, copy=False), Quantization(scales), bias.name)


@TFLITE.writes(convolution.Convolution2d, convolution.DepthwiseConvolution2d, convolution.Convolution3d)
def forward(layer: convolution.Convolution) -> list[Operator]:
    code, options = "CONV_2D", _window_options(layer.window, layer.input, layer.output)
    if isinstance(layer, convolution.DepthwiseConvolution2d):
        code, options["depth_multiplier"] = "DEPTHWISE_CONV_2D", layer.output_channels // layer.groups
    elif isinstance(layer, convolution.Convolution3d):
        code = "CONV_3D"
        need(is_float32(layer.input, layer.weights) and layer.groups == 1, "the operator takes float32 and one group")
    elif layer.groups > 1:
        need(layer.filter_shape[-1] > 1 and layer.weights.dtype == layer.input.dtype, "it is depthwise, or mixes types")
    return operator(layer, code, layer.input, _weights(layer), _bias(layer), **options)


@TFLITE.writes(convolution.TransposeConvolution)
def transposed(layer: convolution.TransposeConvolution) -> list[Operator]:
    is_3d = layer.input.rank == 5
    need(not is_3d or is_float32(layer.input), "the operator takes float32")
    options = _window_options(layer.window, layer.output, layer.input, dilates=is_3d)
    operands = layer.output.shape, _weights(layer, False), layer.input, _bias(layer)
    return operator(layer, "CONV_3D_TRANSPOSE" if is_3d else "TRANSPOSE_CONV", *operands, **options)


@TFLITE.writes(matmul.FullyConnected)
def fully_connected(layer: matmul.FullyConnected) -> list[Operator]:
    need(layer.descriptor.m_TransposeWeightMatrix, "the operator takes [outputs, inputs] weights")
    weights, is_dynamic = _weights(layer), not layer.is_quantized and bool(layer.weights.quantization)
    options = {"keep_num_dims": bool(layer.descriptor.m_KeepNumDims), "asymmetric_quantize_inputs": is_dynamic}
    return operator(layer, "FULLY_CONNECTED", layer.input, weights, _bias(layer, False), **options)


@TFLITE.writes(matmul.BatchMatMul)
def batch_matmul(layer: matmul.BatchMatMul) -> list[Operator]:
    d, values = layer.descriptor, [*layer.inputs, layer.output]
    need(layer.is_plain, "the operator multiplies the last two axes, with no adjoint")
    need_rank(values, 5)
    is_dynamic = is_float32(layer.input) and layer.weights.is_constant and not layer.weights.zero_point
    need(is_dynamic or len({value.dtype for value in values}) == 1, "the operator keeps its type")
    need_types(values, "float32 qint8" if is_dynamic else "float32 qint8 qint16")
    return operator(layer, "BATCH_MATMUL", adj_x=bool(d.m_TransposeX), adj_y=bool(d.m_TransposeY))


@TFLITE.writes(Pooling2d)
def pool(layer: Pooling2d) -> list[Operator]:
    window, algorithm = layer.window, PoolingAlgorithm(layer.descriptor.m_PoolType)
    need_types([layer.input, layer.output], "float32" if algorithm == PoolingAlgorithm.L2 else _REAL)
    need_one_scale(layer)
    counts_padding = algorithm != PoolingAlgorithm.Max and any(window.counted_before + window.counted_after)
    need(not counts_padding and not layer.has_empty_window, "the operator does not count padding")
    height, width = window.size
    options = _window_options(window, layer.input, layer.output, dilates=False)
    return operator(layer, _POOLS[algorithm], filter_height=height, filter_width=width, **options)


@TFLITE.writes(Resize)
def resize(layer: Resize) -> list[Operator]:
    d, is_bilinear = layer.descriptor, layer.descriptor.m_Method == ResizeMethod.Bilinear
    need_one_scale(layer)
    need_types(
        [layer.input], "float32 qint8 quint8 int8 uint8" + " qint16 int16" * (d.m_FixedPointStep or not is_bilinear)
    )
    code = "RESIZE_BILINEAR" if is_bilinear else "RESIZE_NEAREST_NEIGHBOR"
    options = {"align_corners": bool(d.m_AlignCorners), "half_pixel_centers": bool(d.m_HalfPixelCenters)}
    return operator(layer, code, layer.input, layer.output.shape[1:3], **options)
