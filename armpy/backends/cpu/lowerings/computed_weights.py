"""Convolutions whose weights or bias are computed, as in trackers that correlate one image with another."""

from __future__ import annotations

import functools

import numpy as np

from armpy.backends.compiler.strided import View, dense_strides, merged_copy
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.depthwise import emit_depthwise
from armpy.backends.cpu.lowerings.movement import emit_move
from armpy.backends.cpu.recipe import Recipe, core_of, floats
from armpy.layers.construction import Range, RangeDescriptor
from armpy.layers.convolution import Convolution, Convolution2d, DepthwiseConvolution2d, TransposeConvolution2d
from armpy.layers.elementwise import BinaryOperation
from armpy.layers.joining import Stack, StackDescriptor
from armpy.layers.matmul import BatchMatMul, BatchMatMulDescriptor, FullyConnected, FullyConnectedDescriptor
from armpy.layers.padding import Pad, PadDescriptor
from armpy.layers.shape import BroadcastTo, BroadcastToDescriptor
from armpy.layers.stablehlo import Combiner, ScatterSlices, SlicesDescriptor
from armpy.layers.weighted import LONGEST_FLOAT32_SUM
from armpy.network.graph import AnyLayer
from armpy.quantization import Quantization
from armpy.value import Value, is_bytes, is_float32


def _is_computed(layer: Convolution) -> bool:
    return not (layer.weights.is_constant and layer.bias.is_constant) and layer.input.dtype != np.float16


def _patches(recipe: Recipe, layer: Convolution, source: Value) -> Value:
    """[groups, output pixels, depth]: the inputs of each window, side by side."""
    window, groups, size = layer.window, layer.groups, source.dtype.itemsize
    if any(window.before + window.after):
        margins = [(0, 0), *zip(window.before, window.after, strict=True), (0, 0)]
        source = recipe.add(Pad, PadDescriptor(margins, source.zero_point), source)
    image, row, pixel, _ = dense_strides(source.shape, size)
    extents = groups, *layer.output.shape[:3], *layer.filter_shape[1:]
    (stride_y, stride_x), (dilation_y, dilation_x) = window.stride, window.dilation
    strides = pixel // groups, image, row * stride_y, pixel * stride_x, row * dilation_y, pixel * dilation_x, size
    patches = source.like((groups, layer.output.size // layer.output_channels, layer.depth))
    move = merged_copy(extents, View(patches, 0, dense_strides(extents, size)), View(source, 0, strides))
    recipe.append(functools.partial(emit_move, move=move))
    return patches


def _starts(recipe: Recipe, layer: Convolution, axis: int) -> Value:
    """[height, width]: where on one axis of a transposed convolution's output each input pixel's window starts."""
    image, stride, before = layer.input.shape[1:3], layer.window.stride[axis], layer.window.before[axis]
    descriptor = RangeDescriptor(-before, image[axis] * stride - before, stride)
    line = recipe.viewed(recipe.add(Range, descriptor, like=Value((), np.int64)), (image[axis], *[1] * (1 - axis)))
    return recipe.add(BroadcastTo, BroadcastToDescriptor(image), line)


def _transposed_sums(recipe: Recipe, layer: Convolution, source: Value, weights: Value) -> Value:
    """Each input pixel times the weights gives a window, and the windows are added where they overlap."""
    need(layer.window.dilation == (1, 1), "a transposed convolution with computed weights takes no dilation")
    outputs, *size, inputs = layer.filter_shape
    pixels = recipe.viewed(source, (source.size // inputs, inputs))
    filters = recipe.viewed(recipe.transposed(weights, (1, 2, 0, 3)), (weights.size // inputs, inputs))
    products = recipe.add(BatchMatMul, BatchMatMulDescriptor(m_TransposeY=True), pixels, filters)
    windows = recipe.viewed(products, (*source.shape[:3], *size, outputs))
    corners = recipe.add(Stack, StackDescriptor(2, 2, source.shape[1:3]), *(_starts(recipe, layer, a) for a in (0, 1)))
    zeros = recipe.add(BroadcastTo, BroadcastToDescriptor(layer.output.shape), floats(0))
    layout = SlicesDescriptor((0, 3, 4, 5), (), (1, 2), 2, m_Function=Combiner.Add)
    return recipe.add(ScatterSlices, layout, zeros, corners, windows)


def _float_sums(recipe: Recipe, layer: Convolution, source: Value, weights: Value) -> Value:
    """With no bias. Constant weights go the same way: Winograd would not see a clamp that magnifies its rounding."""
    descriptor, (outputs, *size, inputs) = layer.descriptor.replace(m_BiasEnabled=False), layer.filter_shape
    if isinstance(layer, DepthwiseConvolution2d):
        return recipe.add(type(layer), descriptor, source, weights)
    if isinstance(layer, TransposeConvolution2d):
        return _transposed_sums(recipe, layer, source, weights)
    if inputs == 1 and layer.groups > 1:
        taps = recipe.transposed(recipe.viewed(weights, (outputs, layer.depth)), (1, 0))
        return recipe.add(DepthwiseConvolution2d, descriptor, source, recipe.viewed(taps, (1, *size, outputs)))
    filters = recipe.viewed(weights, (layer.groups, outputs // layer.groups, layer.depth))
    sums = recipe.add(BatchMatMul, BatchMatMulDescriptor(m_TransposeY=True), _patches(recipe, layer, source), filters)
    return recipe.viewed(recipe.transposed(sums, (1, 0, 2)), layer.output.shape)


def _in_steps(value: Value) -> Value:
    """One of its shape and type whose real numbers are its steps from the zero point."""
    return Value(value.shape, value.dtype, Quantization(1, value.zero_point))


def _steps(recipe: Recipe, value: Value) -> Value:
    if value.is_constant:
        return floats(value.data.astype(np.float32) - value.zero_point)
    unscaled = _in_steps(value)
    return recipe.finish(value, unscaled).real(unscaled)


def _lower_quantized(layer: Convolution) -> Lowered:
    recipe, bias = Recipe(layer), layer.bias
    if isinstance(layer, Convolution2d) and layer.groups == 1 and is_bytes(layer.input):
        need(not layer.weights.is_constant, "a computed bias needs computed weights or floats")
        filters = recipe.viewed(layer.weights, (layer.output_channels, layer.depth))
        descriptor = FullyConnectedDescriptor(m_BiasEnabled=bool(bias), m_TransposeWeightMatrix=True)
        rows = recipe.viewed(_patches(recipe, layer, layer.input), (layer.output.size // filters.shape[0], layer.depth))
        sums = recipe.add(FullyConnected, descriptor, rows, filters, *layer.inputs[2:], like=layer.output)
        return recipe.finish(sums, layer.output)
    need(not is_bytes(layer.input) or layer.depth <= LONGEST_FLOAT32_SUM, "float32 could not hold the sums exactly")
    need((layer.weight_zero_points == layer.weights.zero_point).all(), "the weights have several zero points")
    sums = _float_sums(recipe, layer, _steps(recipe, layer.input), _steps(recipe, layer.weights))
    if bias:
        start = recipe.viewed(bias, (bias.size,), bias.dtype)
        sums = recipe.binary(BinaryOperation.Add, sums, recipe.cast(start, np.float32))
    scaled = recipe.binary(BinaryOperation.Mul, sums, floats(layer.multipliers))
    return recipe.finish(recipe.encoded(scaled, _in_steps(layer.output)), layer.output)


@lowers(Convolution2d, DepthwiseConvolution2d, TransposeConvolution2d, when=_is_computed)
def lower_computed_convolution(fused: AnyLayer) -> Lowered:
    layer, recipe = core_of(fused), Recipe(fused)
    weighted.check_window(layer)
    if isinstance(layer, DepthwiseConvolution2d) and is_float32(layer.input, layer.weights) and layer.bias.is_constant:
        epilogue: Epilogue[Convolution] = Epilogue(fused)
        need(not epilogue.residual, "the float kernel adds no residual")
        return functools.partial(emit_depthwise, epilogue=epilogue)
    need(fused is layer, "a convolution with computed weights has no epilogue")
    if layer.is_quantized:
        return _lower_quantized(layer)
    stored = layer.weights
    weights = floats(stored.decode(stored.data)) if stored.is_constant else recipe.real(stored)
    sums = _float_sums(recipe, layer, recipe.real(layer.input), weights)
    if layer.bias:
        sums = recipe.binary(BinaryOperation.Add, sums, recipe.real(recipe.viewed(layer.bias, (layer.bias.size,))))
    return recipe.finish_real(sums, layer.output)
