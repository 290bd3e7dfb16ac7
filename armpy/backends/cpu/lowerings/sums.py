"""Exact integer sums in a tensor of their own, then rescaled: for 16-bit inputs and for computed weights."""

from __future__ import annotations

import copy
import functools
from typing import Any

import numpy as np

from armpy._kernels.signatures.elementwise import ByteType, ExactAddition
from armpy._kernels.signatures.gemm import Int16Depthwise, Rescaling
from armpy._kernels.signatures.rare import Int16Dots
from armpy._kernels.sizes import is_fixed
from armpy.backends.compiler.matrices import matrix_views
from armpy.backends.compiler.strided import StridedCopy, View
from armpy.backends.compiler.weights import Filtered, centered_filters
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue, padded
from armpy.backends.cpu.geometry import Geometry
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.convolution import emit_convolution
from armpy.backends.cpu.lowerings.matmul import emit_byte_gemm, emit_thin_gemm, is_thin, last_axes_swapped
from armpy.backends.cpu.lowerings.movement import emit_copy
from armpy.backends.cpu.machine import chosen_variant
from armpy.backends.cpu.recipe import Recipe
from armpy.fixed_point import quantize_multiplier
from armpy.layers.convolution import Convolution, Convolution2d, DepthwiseConvolution2d
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.layers.matmul import BatchMatMul, BatchMatMulDescriptor, FullyConnected
from armpy.layers.weighted import LONGEST_EXACT_SUM, Weighted
from armpy.quantization import Quantization
from armpy.rewrites.fused import WithEpilogue
from armpy.value import ABSENT, Array, Value, divide_up, is_bytes, is_scaled

_HEAVIEST_FILTER = (1 << 16) - 1  # the sum of its weights' magnitudes, for which 16-bit inputs cannot overflow
_SHORTEST_PERIOD = 256
_SHORT_ADDITION = 256
_FEW_COLUMNS, _MANY_ROWS = 8, 48


def emit_sums(builder: Builder, layer: Filtered, source: Value, bias: Value = ABSENT) -> Value:
    """The layer's sums for this input, less its zero point, with constant weights. The caller rules out overflow."""
    raw = copy.copy(layer)
    raw.inputs, raw.outputs = [source, layer.weights, bias], [Value(layer.output.shape, np.int32)]
    emit_convolution(builder, Epilogue(raw))
    sums: Value = raw.output
    return sums


def _emit_rescaling(builder: Builder, target: Value, sums: Value, high: Value, bias: Array, multipliers: Array) -> None:
    copies, limits = divide_up(_SHORTEST_PERIOD, len(multipliers)), np.iinfo(target.dtype)
    terms = [
        np.tile(np.broadcast_to(term, len(multipliers)).astype(np.float64), copies) for term in (bias, multipliers)
    ]
    kernel = Rescaling(
        target=target,
        source=sums,
        high_sums=high,
        bias=terms[0],
        multipliers=terms[1],
        count=target.size,
        period=len(terms[0]),
        target_bytes=target.dtype.itemsize,
        zero=target.zero_point,
        low=limits.min,
        high=limits.max,
    )
    builder.add("rescale", kernel)


def _constant_bias(layer: Weighted[Any]) -> Array:
    return np.asarray(layer.bias.data.ravel() if layer.bias and layer.bias.is_constant else 0)


def _multipliers(layer: Weighted[Any]) -> Array:
    """LiteRT's convolutions, and its layers with 16-bit weights, keep only 15 bits of theirs for 64-bit sums."""
    keeps_all = isinstance(layer, FullyConnected) and is_bytes(layer.weights)
    if keeps_all or (layer.bias and layer.bias.dtype == np.int32):
        return np.asarray(layer.multipliers)
    mantissa, shift = quantize_multiplier(layer.multipliers)
    return np.asarray(np.ldexp(np.minimum((mantissa + (1 << 15)) >> 16, 0x7FFF), np.minimum(shift - 15, -1)))


def _byte_of(builder: Builder, source: Value, high: bool) -> Value:
    part = Value(source.shape, np.int8 if high else np.uint8, Quantization(1))
    whole = Value((2 * source.size,), part.dtype)
    builder.share_memory(whole, 0, source, 0, source.nbytes)
    emit_copy(builder, StridedCopy((source.size,), View(part, 0, (1,)), View(whole, int(high), (2,))))
    return part


def _depthwise_sums(builder: Builder, layer: Convolution) -> Value:
    geometry, sums = Geometry.of(layer.input, layer.output, layer.window), Value(layer.output.shape, np.int32)
    taps = centered_filters(layer).reshape(geometry.channels, -1).T.astype(np.uint16).ravel()
    kernel = Int16Depthwise(
        target=sums, source=layer.input, weights=padded(taps, np.int32, builder.variant), **geometry.fields
    )
    builder.add("depthwise int16", kernel, multiply_adds=sums.size * layer.depth)
    return sums


def _is_light(layer: Filtered) -> bool:
    magnitudes = np.abs(centered_filters(layer), dtype=np.int16)
    return bool(weighted.column_sums(magnitudes, chosen_variant()).max() <= _HEAVIEST_FILTER)


def _emit_int16_result(builder: Builder, layer: Filtered) -> None:
    source, high, key = layer.input, ABSENT, ("light", layer.type, layer.output_axis, layer.weights.quantization)
    if is_bytes(source):
        sums = emit_sums(builder, layer, source)
    elif not builder.shared(layer.weights.stored, key, lambda: _is_light(layer)):
        sums, high = (emit_sums(builder, layer, _byte_of(builder, source, half)) for half in (False, True))
    elif isinstance(layer, DepthwiseConvolution2d) and layer.groups == layer.output_channels:
        sums = _depthwise_sums(builder, layer)
    else:
        sums = emit_sums(builder, layer, source)
    _emit_rescaling(builder, layer.output, sums, high, _constant_bias(layer), _multipliers(layer))


def _has_wide_products(layer: FullyConnected) -> bool:
    if not layer.input.dtype.char == layer.output.dtype.char == "h":
        return False
    return not (is_bytes(layer.weights) and layer.weights.is_constant)


@lowers(FullyConnected, when=_has_wide_products)
def lower_wide_products(layer: FullyConnected) -> Lowered:
    """16-bit inputs by weights that are 16-bit too, or computed."""
    need(not isinstance(layer, WithEpilogue), "a GEMM with 64-bit sums has no epilogue")
    need(not (layer.input.zero_point or layer.weight_zero_points.any()), "64-bit sums need zero points of 0")
    recipe = Recipe(layer)
    filters = recipe.transposed(layer.weights, (1, 0)) if layer.output_axis else layer.weights
    kernel = Int16Dots(
        target=layer.output,
        source=layer.input,
        filters=recipe.cast(filters, np.int16),
        wide_bias=recipe.cast(layer.bias, np.int64) if layer.bias else None,
        factors=_multipliers(layer),
        rows=layer.rows,
        columns=layer.output_channels,
        depth=layer.depth,
        zero=layer.output.zero_point,
    )
    return recipe.step("GEMM int64", kernel)


def _is_int16_result(layer: Weighted[Any]) -> bool:
    return bool(layer.output.dtype == np.int16 and layer.weights.is_constant)


@lowers(Convolution2d, DepthwiseConvolution2d, FullyConnected, when=_is_int16_result)
def lower_int16_result(layer: Filtered) -> Lowered:
    need(layer.bias.is_constant and not layer.input.is_constant, "the bias must be constant, and the input not")
    need(is_bytes(layer.weights), "16-bit weights have no kernel")
    need(is_bytes(layer.input) or not layer.input.zero_point, "a 16-bit input must have zero point 0")
    need(layer.depth <= LONGEST_EXACT_SUM, f"a sum of more than {LONGEST_EXACT_SUM} products could overflow 32 bits")
    if not isinstance(layer, FullyConnected):
        weighted.check_window(layer)
    return functools.partial(_emit_int16_result, layer=layer)


def _distinct_multipliers(layer: Weighted[Any]) -> Array:
    """A single one where that will do, since the number of columns may be symbolic."""
    if layer.weight_quantization.per_tensor and not (layer.bias and layer.bias.is_constant):
        return np.array([layer.weights.scale * layer.input.scale / layer.output.scale])
    return np.asarray(layer.multipliers)


def _byte_product(recipe: Recipe, x: Value, y: Value, like: Value, x_depth_last: bool, y_depth_last: bool) -> Value:
    """The int32 sums or, if `like` is bytes and the kernel can rescale, the finished result."""
    x, (*batch, rows, columns) = x if x_depth_last else last_axes_swapped(recipe, x), like.shape
    sums = Value(like.shape, np.int32)
    matmul = BatchMatMul(BatchMatMulDescriptor(m_TransposeY=y_depth_last), [x, y], [sums], recipe.name)
    need(matmul.depth <= LONGEST_EXACT_SUM, f"a sum of more than {LONGEST_EXACT_SUM} products could overflow 32 bits")
    views = matrix_views(matmul, [])
    if x.dtype == y.dtype and is_thin(matmul, *views[:2]):
        recipe.append(lambda builder: emit_thin_gemm(builder, matmul, *views))
        return sums
    # The tiles' lanes are columns, so a few long ones are better off as rows.
    swaps = is_fixed(columns) and columns <= _FEW_COLUMNS and (rows >= _MANY_ROWS) & (matmul.depth >= _MANY_ROWS)
    if swaps:
        x, y, y_depth_last = y if y_depth_last else last_axes_swapped(recipe, y), x, True
    result = like.like((*batch, columns, rows) if swaps else like.shape)
    product = BatchMatMul(BatchMatMulDescriptor(m_TransposeY=y_depth_last), [x, y], [result], recipe.name)
    recipe.append(functools.partial(emit_byte_gemm, matmul=product))
    return last_axes_swapped(recipe, result) if swaps else result


def _int8_matmul(
    recipe: Recipe, layer: FullyConnected | BatchMatMul, x: Value, x_depth_last: bool, y_depth_last: bool
) -> Recipe:
    need(
        (layer.weight_quantization.zero_points == layer.weights.zero_point).all(),
        "the weights have several zero points",
    )
    shape = layer.output.shape if isinstance(layer, BatchMatMul) else (layer.rows, layer.output_channels)
    multipliers = _distinct_multipliers(layer)
    rescales = is_bytes(layer.output) and not layer.bias and len(multipliers) == 1 and 2**-100 < multipliers[0] < 1
    like = layer.output.like(shape) if rescales else Value(shape, np.int32)
    sums = _byte_product(recipe, x, layer.weights, like, x_depth_last, y_depth_last)
    if is_bytes(sums):
        return recipe.finish(sums, layer.output)
    if not layer.bias.is_constant:
        need(layer.bias.dtype == np.int32, "a computed bias must be int32")
        sums = recipe.binary(BinaryOperation.Add, sums, recipe.viewed(layer.bias, (layer.bias.size,), np.int32))
    recipe.append(
        lambda builder: _emit_rescaling(builder, layer.output, sums, ABSENT, _constant_bias(layer), multipliers)
    )
    return recipe


def _multiplies_bytes(layer: Weighted[Any]) -> bool:
    return is_bytes(layer.input) and is_bytes(layer.weights) and is_scaled(layer.output)


def _is_batched_int8_matmul(layer: BatchMatMul) -> bool:
    packable = layer.weights.is_constant and layer.weights.rank == 2 and not layer.descriptor.m_TransposeX
    return layer.is_plain and _multiplies_bytes(layer) and not packable


@lowers(BatchMatMul, when=_is_batched_int8_matmul)
def lower_byte_matmul(layer: BatchMatMul) -> Lowered:
    d = layer.descriptor
    return _int8_matmul(Recipe(layer), layer, layer.input, not d.m_TransposeX, d.m_TransposeY)


@lowers(BatchMatMul, when=lambda layer: layer.output.dtype == np.int32 and not layer.channels_last)
def lower_raw_matmul(layer: BatchMatMul) -> Lowered:
    """The sums of the stored values."""
    d, recipe = layer.descriptor, Recipe(layer)
    x, y = (recipe.viewed(value, value.shape, np.int8) for value in layer.inputs)
    return recipe.finish(_byte_product(recipe, x, y, layer.output, not d.m_TransposeX, d.m_TransposeY), layer.output)


@lowers(FullyConnected, when=lambda layer: not layer.weights.is_constant)
def lower_computed_weights(layer: FullyConnected) -> Lowered:
    need(not isinstance(layer, WithEpilogue), "a GEMM with computed weights has no epilogue")
    recipe, depth_last = Recipe(layer), layer.output_axis == 0
    rows = recipe.viewed(layer.input, (layer.rows, layer.depth))
    if _multiplies_bytes(layer):
        return _int8_matmul(recipe, layer, rows, True, depth_last)
    need(not layer.is_quantized, "computed weights need a float or an 8-bit input")
    descriptor = BatchMatMulDescriptor(m_TransposeY=depth_last)
    result = recipe.add(BatchMatMul, descriptor, recipe.real(rows), recipe.real(layer.weights))
    if layer.bias:
        result = recipe.binary(BinaryOperation.Add, result, recipe.real(recipe.viewed(layer.bias, (layer.bias.size,))))
    return recipe.finish_real(result, layer.output)


def _is_short_addition(layer: ElementwiseBinary) -> bool:
    first, second, target = *layer.inputs, layer.output
    adds = is_bytes(target) and is_scaled(target) and layer.operation == BinaryOperation.Add
    short = adds and target.size <= _SHORT_ADDITION and first.size == second.size == target.size
    return bool(short and max(first.scale, second.scale) < 4096 * target.scale)


@lowers(ElementwiseBinary, when=_is_short_addition)
def lower_short_addition(layer: ElementwiseBinary) -> Lowered:
    """Float32 cannot tell which way a near tie rounds, and in an unrolled recurrent cell that error is amplified.

    On so few elements the exact sum costs next to nothing.
    """
    need(not isinstance(layer, WithEpilogue), "the exact sum has no epilogue")
    target, (left, right) = layer.output, layer.inputs
    kernel = ExactAddition(
        target=target,
        left=left,
        right=right,
        count=target.size,
        target_type=_byte_type(target),
        left_type=_byte_type(left),
        right_type=_byte_type(right),
    )
    return Recipe(layer).step("add", kernel)


def _byte_type(value: Value) -> ByteType:
    flip = 128 * (value.dtype == np.int8)
    return ByteType(scale=value.scale, zero=value.zero_point + flip, flip=flip)
