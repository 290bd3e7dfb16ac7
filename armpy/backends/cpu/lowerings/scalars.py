"""The elementwise layers that the vector kernels lack: float16, 16-bit tables and the like."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable

import numpy as np

from armpy._kernels.signatures.elementwise import ComplexMagnitude, Int16Lookup
from armpy._kernels.signatures.reductions import IntegerReduction, RunningSums
from armpy.backends.compiler.decompositions import reduction_passes
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formulas import Formula
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.reductions import FOLDS
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.activation import Activation, ActivationFunction
from armpy.layers.base import Layer, Movement
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import (
    ElementwiseUnary,
    Select,
    SelectDescriptor,
    UnaryOperation,
)
from armpy.layers.gather import EmbeddingLookup, Gather, GatherNd
from armpy.layers.reduction import CumulativeSum, Reduce, ReduceOperation
from armpy.layers.shape import Bitcast
from armpy.layers.slicing import Slice, SliceDescriptor
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Composite
from armpy.value import Array, Value, is_float32, is_scaled

_U, _A, _R = UnaryOperation, ActivationFunction, ReduceOperation


def _computes_in_float16(layer: AnyLayer) -> bool:
    if not layer.inputs or layer.input.dtype.char != "e":
        return False
    return not isinstance(layer, (Movement, Formula, Cast, Dequantize, Gather, GatherNd, EmbeddingLookup))


@lowers(Layer, when=_computes_in_float16)
def lower_float16(layer: AnyLayer) -> Lowered:
    """The float32 form, between casts. Constants stay narrow where they are stored."""
    need(not isinstance(layer, Composite), "a float16 layer takes no epilogue")
    recipe, inner = Recipe(layer), copy.copy(layer)

    def widened(value: Value) -> Value:
        return Value(value.shape, np.float32, stored=value.stored) if value.dtype == np.float16 else value

    inner.inputs = [recipe.real(v) if v.dtype == np.float16 and not v.is_constant else widened(v) for v in layer.inputs]
    inner.outputs = list(map(widened, layer.outputs))
    recipe.append(inner)
    for result, target in zip(inner.outputs, layer.outputs, strict=True):
        if result is not target:
            recipe.finish_real(result, target)
    return recipe


@lowers(Bitcast)
def lower_bitcast(layer: Bitcast) -> Lowered:
    need(layer.output.dtype.itemsize <= layer.input.dtype.itemsize, "the input may not be aligned for a wider type")
    return Recipe(layer).finish(layer.input, layer.output)


@lowers(Quantize, when=lambda layer: layer.output.dtype == np.int32 and is_scaled(layer.input))
def lower_requantization_to_int32(layer: Quantize) -> Lowered:
    recipe, source, target = Recipe(layer), layer.input, layer.output
    ratio = source.scale / target.scale
    need(target.quantization and target.quantization.per_tensor, "it takes one scale")
    need(ratio * (1 << 8 * source.dtype.itemsize) + abs(target.zero_point) < 1 << 22, "the results do not fit float32")
    offset = target.zero_point - source.zero_point * ratio + 0.5
    floored = recipe.unary(_U.Floor, recipe.activated(_A.Linear, recipe.cast(source, np.float32), ratio, offset))
    return recipe.finish(recipe.cast(floored, np.int32), target)


@lowers(ElementwiseUnary, when=lambda layer: layer.input.dtype == np.complex64)
def lower_complex_part(layer: ElementwiseUnary) -> Lowered:
    recipe, size = Recipe(layer), layer.input.size
    if layer.operation == _U.Abs:
        return recipe.step("complex_abs", ComplexMagnitude(target=layer.output, source=layer.input, count=size))
    pairs, descriptor = (
        recipe.viewed(layer.input, (size, 2), np.float32),
        SliceDescriptor((0, int(layer.operation == _U.Imag)), (size, 1)),
    )
    return recipe.finish(recipe.add(Slice, descriptor, pairs), layer.output)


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


@lowers(Reduce, when=lambda layer: layer.operation in (_R.Any, _R.All))
def lower_logical_reduction(layer: Reduce) -> Lowered:
    recipe, fold = Recipe(layer), _R.Max if layer.operation == _R.Any else _R.Min
    extreme = recipe.reduced(fold, recipe.cast(layer.input, np.float32), layer.axes)
    return recipe.finish(recipe.cast(extreme, np.bool_), layer.output)


@lowers(Reduce, when=lambda layer: layer.input.dtype.char in "il" and not layer.input.quantization)
def lower_integer_reduction(layer: Reduce) -> Lowered:
    need(layer.operation != _R.Mean, "there is no kernel for the mean of integers")
    recipe, source = Recipe(layer), layer.input
    for count, inner in reduction_passes(source.shape, layer.axes):
        result = source.like((source.size // count,))
        kernel = IntegerReduction(
            target=result,
            source=source,
            outer=result.size // inner,
            count=count,
            inner=inner,
            fold=FOLDS[layer.operation],
            is_int64=source.dtype == np.int64,
        )
        recipe.step("reduce integers", kernel)
        source = result
    return recipe.finish(source, layer.output)


@lowers(CumulativeSum)
def lower_running_sums(layer: CumulativeSum) -> Lowered:
    d, source = layer.descriptor, layer.input
    need(source.dtype.char in "filq" and not source.quantization, "the kernel takes float32, int32 and int64")
    count, inner = source.shape[layer.axis], math.prod(source.shape[layer.axis + 1 :])
    kernel = RunningSums(
        target=layer.output,
        source=source,
        outer=math.prod(source.shape[: layer.axis]),
        count=count,
        inner=inner,
        real=is_float32(source),
        is_int64=source.dtype.itemsize == 8,
        exclusive=d.m_Exclusive,
        reverse=d.m_Reverse,
    )
    return Recipe(layer).step("running sums", kernel)
