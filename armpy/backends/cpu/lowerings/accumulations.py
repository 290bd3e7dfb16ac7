"""Running sums, and the reductions that float32 cannot hold: of integers and float64, and quantized products."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.signatures.rare import StepwiseProduct
from armpy._kernels.signatures.reductions import PlainReduction, RunningSums
from armpy.backends.compiler.decompositions import reduction_passes
from armpy.backends.cpu.formats import number_type
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.reductions import FOLDS
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.construction import SizeList, SizeListDescriptor
from armpy.layers.elementwise import BinaryOperation
from armpy.layers.operands import INTEGER, QUANTIZED, kind_of
from armpy.layers.reduction import CumulativeSum, Reduce, ReduceOperation
from armpy.value import Value, is_scaled

_R = ReduceOperation
_LONGEST_INT16_SUM = 1 << 16  # that fits int32


def widened_integers(recipe: Recipe, source: Value) -> Value:
    """As int32 or int64, in which only uint64 wraps. Floats stay as they are."""
    if source.dtype.kind not in "iu":
        return source
    return recipe.cast(source, np.int32 if np.can_cast(source.dtype, np.int32) else np.int64)


def _folded(recipe: Recipe, layer: Reduce, source: Value, like: Value) -> Value:
    """The totals have the type of `like`: the source's own, or one that the kernel widens it to."""
    for count, inner in reduction_passes(source.shape, layer.axes):
        result = like.like((source.size // count,))
        kernel = PlainReduction(
            target=result,
            source=source,
            outer=result.size // inner,
            count=count,
            inner=inner,
            fold=FOLDS[layer.operation],
            element_type=number_type(source.dtype),
            widens=result.dtype != source.dtype,
        )
        recipe.step("reduce", kernel)
        source = result
    return source


@lowers(Reduce, when=lambda layer: kind_of(layer.input) == INTEGER or layer.input.dtype.char == "d")
def lower_plain_reduction(layer: Reduce) -> Lowered:
    recipe, source, averages = Recipe(layer), layer.input, layer.operation == _R.Mean
    need(source.dtype != np.uint64 or layer.operation not in (_R.Max, _R.Min), "the kernel does not order uint64")
    source = widened_integers(recipe, source)
    source = _folded(recipe, layer, source, Value((), np.int64) if averages and kind_of(source) == INTEGER else source)
    if averages:
        divisor = recipe.add(SizeList, SizeListDescriptor([layer.count], ()), like=Value((), np.int64))
        source = recipe.binary(BinaryOperation.Div, source, recipe.cast(divisor, source.dtype))
    return recipe.finish(recipe.cast(source, layer.output.dtype), layer.output)


def _folds_stored_int16(layer: Reduce) -> bool:
    source = layer.input
    if not (source.dtype == np.int16 and is_scaled(source) and is_scaled(layer.output)):
        return False
    if layer.operation == _R.Sum:
        return not source.zero_point and bool(layer.count <= _LONGEST_INT16_SUM)
    return layer.operation in (_R.Max, _R.Min)


@lowers(Reduce, when=_folds_stored_int16)
def lower_int16_reduction(layer: Reduce) -> Lowered:
    recipe, source = Recipe(layer), layer.input
    return recipe.finish_real(_folded(recipe, layer, source, Value((), np.int32, source.quantization)), layer.output)


@lowers(Reduce, when=lambda layer: layer.operation == _R.Prod and kind_of(layer.input) == QUANTIZED)
def lower_quantized_product(layer: Reduce) -> Lowered:
    recipe, source, target = Recipe(layer), layer.input, layer.output
    if not layer.descriptor.m_AsLiteRt:
        product = recipe.reduced(_R.Prod, recipe.cast(recipe.real(source), np.float64), layer.axes)
        return recipe.finish_real(recipe.cast(product, np.float32), target)
    need(np.uint16 not in (source.dtype, target.dtype), "the kernel does not take uint16")
    order = sorted(range(source.rank), key=layer.axes.__contains__)
    rows = source if order == sorted(order) else recipe.transposed(source, order)
    products, limits = Value(target.shape, np.int16), np.iinfo(target.dtype)
    kernel = StepwiseProduct(
        target=products,
        source=recipe.cast(rows, np.int16),
        rows=target.size,
        count=layer.count,
        source_scale=source.scale,
        target_scale=target.scale,
        source_zero=source.zero_point,
        target_zero=target.zero_point,
        low=limits.min,
        high=limits.max,
    )
    return recipe.step("product", kernel).finish(recipe.cast(products, target.dtype), target)


@lowers(CumulativeSum)
def lower_running_sums(layer: CumulativeSum) -> Lowered:
    d, recipe, target, shape = layer.descriptor, Recipe(layer), layer.output, layer.input.shape
    is_quantized = kind_of(target) == QUANTIZED
    source = recipe.real(layer.input) if is_quantized else widened_integers(recipe, layer.input)
    sums = source.like()
    kernel = RunningSums(
        target=sums,
        source=source,
        outer=math.prod(shape[: layer.axis]),
        count=shape[layer.axis],
        inner=math.prod(shape[layer.axis + 1 :]),
        element_type=number_type(source.dtype),
        exclusive=d.m_Exclusive,
        reverse=d.m_Reverse,
    )
    recipe.step("running sums", kernel)
    return recipe.finish_real(sums, target) if is_quantized else recipe.finish(recipe.cast(sums, target.dtype), target)
