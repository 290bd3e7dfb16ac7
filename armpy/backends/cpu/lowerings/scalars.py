"""Layers that go through another type: 16-bit floats, bit casts, 16-bit tables and the like."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable

import numpy as np

from armpy._kernels.signatures.elementwise import Int16Lookup
from armpy.backends.compiler.strided import StridedCopy, View
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formats import is_half
from armpy.backends.cpu.formulas import Formula
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.movement import emit_copy
from armpy.backends.cpu.recipe import Recipe, floats
from armpy.layers.activation import Activation, ActivationFunction
from armpy.layers.base import Layer, Movement
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import (
    BinaryOperation,
    Comparison,
    ElementwiseBinary,
    ElementwiseUnary,
    Select,
    SelectDescriptor,
    UnaryOperation,
)
from armpy.layers.gather import EmbeddingLookup, Gather, GatherNd
from armpy.layers.shape import Bitcast
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Composite
from armpy.value import Array, Value, is_scaled

_U, _A = UnaryOperation, ActivationFunction
_TAKE_HALVES = (
    *(Movement, Gather, GatherNd, EmbeddingLookup, Bitcast, Formula, Cast, Dequantize),
    *(Activation, Comparison, ElementwiseBinary, ElementwiseUnary),
)


def _computes_in_halves(layer: AnyLayer) -> bool:
    if not layer.inputs or layer.input.dtype.char not in "eE":
        return False
    return not isinstance(layer, _TAKE_HALVES)


def _widened(value: Value) -> Value:
    """Float16 constants stay narrow where they are stored."""
    if not is_half(value):
        return value
    stays = value.stored is None or value.dtype == np.float16
    return Value(value.shape, np.float32, stored=value.stored if stays else value.decode(value.data))


@lowers(Layer, when=_computes_in_halves)
def lower_halves(layer: AnyLayer) -> Lowered:
    """The float32 form, between casts."""
    need(not isinstance(layer, Composite), "a layer of 16-bit floats takes no epilogue")
    recipe, inner = Recipe(layer), copy.copy(layer)
    inner.inputs = [
        recipe.cast(v, np.float32) if is_half(v) and not v.is_constant else _widened(v) for v in layer.inputs
    ]
    inner.outputs = list(map(_widened, layer.outputs))
    recipe.append(inner)
    for result, target in zip(inner.outputs, layer.outputs, strict=True):
        if result is not target:
            recipe.finish_real(result, target)
    return recipe


@lowers(Bitcast)
def lower_bitcast(layer: Bitcast) -> Lowered:
    """To a wider type it is a copy, since the input may not be aligned for that."""
    source, target, size = layer.input, layer.output, layer.output.dtype.itemsize
    if size <= source.dtype.itemsize:
        return Recipe(layer).finish(source, target)
    move = StridedCopy((target.size,), View(target, 0, (size,)), View(source, 0, (size,)))
    return functools.partial(emit_copy, move=move)


@lowers(Quantize, when=lambda layer: layer.output.dtype == np.int32 and is_scaled(layer.input))
def lower_requantization_to_int32(layer: Quantize) -> Lowered:
    recipe, source, target = Recipe(layer), layer.input, layer.output
    ratio = source.scale / target.scale
    need(target.quantization and target.quantization.per_tensor, "it takes one scale")
    need(ratio * (1 << 8 * source.dtype.itemsize) + abs(target.zero_point) < 1 << 22, "the results do not fit float32")
    offset = target.zero_point - source.zero_point * ratio + 0.5
    floored = recipe.unary(_U.Floor, recipe.activated(_A.Linear, recipe.cast(source, np.float32), ratio, offset))
    return recipe.finish(recipe.cast(floored, np.int32), target)


@lowers(Dequantize, when=lambda layer: layer.input.quantization and not layer.input.quantization.per_tensor)
def lower_scales_by_channel(layer: Dequantize) -> Lowered:
    recipe, source, scaling = Recipe(layer), layer.input, layer.input.quantization
    assert scaling
    need(source.dtype.itemsize <= 2 or not scaling.zero_points.any(), "the zero points may not fit float32")
    if block := scaling.block_size:
        source = recipe.viewed(source, (scaling.scales.size, block), source.dtype)
        scales, zero_points = scaling.scales.reshape(-1, 1), scaling.zero_points.reshape(-1, 1)
    else:
        scales, zero_points = scaling.broadcast(source.rank)
    steps = recipe.cast(source, np.float32)
    if zero_points.any():
        steps = recipe.binary(BinaryOperation.Sub, steps, floats(zero_points))
    return recipe.finish_real(recipe.binary(BinaryOperation.Mul, steps, floats(scales)), layer.output)


def through_table(recipe: Recipe, source: Value, target: Value, function: Callable[[Array], Array]) -> Recipe:
    """Any function from int16 to int16."""

    def emit(builder: Builder) -> None:
        table = np.ascontiguousarray(function(np.arange(1 << 16, dtype=np.uint16).view(np.int16)), np.int16)
        builder.add("table int16", Int16Lookup(target=target, source=source, lookup_table=table, count=target.size))

    recipe.append(emit)
    return recipe


def _is_approximated(layer: Activation | ElementwiseUnary) -> bool:
    if not (layer.input.dtype == np.int16 and is_scaled(layer.input)):
        return False
    if isinstance(layer, Activation):
        return layer.function in (_A.Gelu, _A.GeluTanh, _A.SoftReLu)
    return layer.operation in (_U.Exp, _U.Log, _U.Rsqrt, _U.Sqrt)


@lowers(Activation, ElementwiseUnary, when=_is_approximated)
def lower_as_int16_table(layer: AnyLayer) -> Lowered:
    """The table comes from the reference, which follows LiteRT's interpolation."""
    return through_table(Recipe(layer), layer.input, layer.output, lambda every: layer.compute([every])[0])


@lowers(Select, when=lambda layer: layer.condition_shape != layer.input.shape)
def lower_row_selection(layer: Select) -> Lowered:
    recipe = Recipe(layer)
    condition = recipe.viewed(layer.input, layer.condition_shape)
    return recipe.finish(recipe.add(Select, SelectDescriptor(), condition, *layer.inputs[1:]), layer.output)
