"""The elementwise layers that the vector kernels lack: casts from floats, powers, 16-bit tables and the like."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable

import numpy as np

from armpy._kernels.signatures.codes import ScalarFunction, ScalarOperation
from armpy._kernels.signatures.elementwise import Int16Lookup, ScalarBinary, ScalarUnary
from armpy._kernels.signatures.reductions import IntegerReduction, RunningSums
from armpy.backends.compiler.decompositions import reduction_passes
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formats import broadcast_walk
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.reductions import FOLDS
from armpy.backends.cpu.recipe import Recipe, floats
from armpy.layers.activation import Activation, ActivationFunction
from armpy.layers.base import Layer, Movement
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import (
    BinaryOperation,
    Comparison,
    ComparisonDescriptor,
    ComparisonOperation,
    ElementwiseBinary,
    ElementwiseUnary,
    Select,
    SelectDescriptor,
    UnaryOperation,
)
from armpy.layers.gather import EmbeddingLookup, Gather, GatherNd
from armpy.layers.operands import BOOLEAN, INTEGER, kind_of
from armpy.layers.reduction import CumulativeSum, Reduce, ReduceOperation
from armpy.layers.shape import Bitcast
from armpy.layers.slicing import Slice, SliceDescriptor
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Composite, WithEpilogue
from armpy.value import Array, Value, is_float32, is_scaled

_U, _B, _A, _R = UnaryOperation, BinaryOperation, ActivationFunction, ReduceOperation
_UNARY = {_U.Round: ScalarFunction.ROUND, _U.Sign: ScalarFunction.SIGN}
_BINARY = {
    _B.Power: ScalarOperation.POWER,
    _B.Atan2: ScalarOperation.ATAN2,
    _B.FloorDiv: ScalarOperation.FLOOR_QUOTIENT,
    _B.FloorMod: ScalarOperation.FLOOR_REMAINDER,
}
_ROOTS = {0.5: _U.Sqrt, -0.5: _U.Rsqrt}


def _mapped(recipe: Recipe, function: ScalarFunction, source: Value, target: Value) -> Recipe:
    kernel = ScalarUnary(target=target, source=source, count=target.size, function=function)
    if function == ScalarFunction.TO_INTEGER:
        limits = np.iinfo(target.dtype)
        kernel = kernel.replace(
            target_bytes=target.dtype.itemsize, low=limits.min, limit=limits.max + 1, highest=limits.max
        )
    return recipe.step(function.name.lower(), kernel)


def _zero(like: Value) -> Value:
    return Value.constant(np.zeros((), like.dtype))


def _changes_a_float(layer: AnyLayer) -> bool:
    source, target = layer.input.dtype, layer.output.dtype
    return source != target and (source.char in "ef" or target.char == "e")


@lowers(
    Cast,
    Dequantize,
    when=lambda layer: _changes_a_float(layer) and (layer.type == "Cast" or not layer.input.quantization),
)
def lower_float_cast(layer: AnyLayer) -> Lowered:
    recipe, source, target = Recipe(layer), layer.input, layer.output
    if source.dtype == np.float16 and is_float32(target):
        return _mapped(recipe, ScalarFunction.FROM_HALF, source, target)
    real = recipe.cast(source, np.float32)
    if target.dtype == np.float16:
        return _mapped(recipe, ScalarFunction.TO_HALF, real, target)
    if target.dtype == np.bool_:
        differs = recipe.add(Comparison, ComparisonDescriptor(ComparisonOperation.NotEqual), real, floats(0))
        return recipe.finish(differs, target)
    need(target.dtype.kind in "iu" and target.dtype != np.uint64, f"there is no kernel that casts to {target.dtype}")
    return _mapped(recipe, ScalarFunction.TO_INTEGER, real, target)


def _computes_in_float16(layer: AnyLayer) -> bool:
    if not layer.inputs or layer.input.dtype != np.float16:
        return False
    return not isinstance(layer, (Movement, Cast, Dequantize, Gather, GatherNd, EmbeddingLookup))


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


@lowers(Cast, when=lambda layer: layer.input.dtype in (np.int64, np.uint32, np.uint16) and is_float32(layer.output))
def lower_large_integer_cast(layer: Cast) -> Lowered:
    recipe = Recipe(layer)
    return _mapped(recipe, ScalarFunction.FROM_INT64, recipe.cast(layer.input, np.int64), layer.output)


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


@lowers(ElementwiseUnary, when=lambda layer: is_float32(layer.input) and layer.operation in _UNARY)
def lower_rounding(layer: ElementwiseUnary) -> Lowered:
    return _mapped(Recipe(layer), _UNARY[layer.operation], layer.input, layer.output)


@lowers(ElementwiseUnary, when=lambda layer: layer.input.dtype == np.complex64)
def lower_complex_part(layer: ElementwiseUnary) -> Lowered:
    recipe, size = Recipe(layer), layer.input.size
    if layer.operation == _U.Abs:
        return _mapped(recipe, ScalarFunction.COMPLEX_ABS, layer.input, layer.output)
    pairs, descriptor = (
        recipe.viewed(layer.input, (size, 2), np.float32),
        SliceDescriptor((0, int(layer.operation == _U.Imag)), (size, 1)),
    )
    return recipe.finish(recipe.add(Slice, descriptor, pairs), layer.output)


@lowers(ElementwiseUnary, when=lambda layer: kind_of(layer.input) in (INTEGER, BOOLEAN) and layer.operation != _U.Sign)
def lower_integer_function(layer: ElementwiseUnary) -> Lowered:
    recipe, x = Recipe(layer), layer.input
    if layer.operation == _U.LogicalNot:
        result = recipe.add(Comparison, ComparisonDescriptor(ComparisonOperation.Equal), x, _zero(x))
    elif layer.operation == _U.Square:
        result = recipe.binary(_B.Mul, x, x)
    elif layer.operation == _U.Neg:
        result = recipe.binary(_B.Sub, _zero(x), x)
    else:
        result = x if x.dtype.kind == "u" else recipe.binary(_B.Maximum, x, recipe.binary(_B.Sub, _zero(x), x))
    return recipe.finish(result, layer.output)


@lowers(ElementwiseBinary, when=lambda layer: is_float32(layer.input) and layer.operation in _BINARY)
def lower_library_function(layer: ElementwiseBinary) -> Lowered:
    need(not isinstance(layer, WithEpilogue), "the kernel has no epilogue")
    recipe, (x, y), target = Recipe(layer), layer.inputs, layer.output
    exponent = y.data.item() if layer.operation == _B.Power and y.is_constant and y.size == 1 else None
    if exponent in _ROOTS:
        return recipe.finish(recipe.unary(_ROOTS[exponent], x), target)
    if exponent in (2, 3, 4):
        square = recipe.binary(_B.Mul, x, x)
        return recipe.finish(
            square if exponent == 2 else recipe.binary(_B.Mul, square, x if exponent == 3 else square), target
        )
    function, walk = _BINARY[layer.operation], broadcast_walk(target.shape, [target, x, y])
    return recipe.step(
        function.name.lower(), ScalarBinary(target=target, left=x, right=y, walk=walk, function=function)
    )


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
    need(source.dtype.char in "fi" and not source.quantization, "the kernel takes float32 and int32")
    count, inner = source.shape[layer.axis], math.prod(source.shape[layer.axis + 1 :])
    kernel = RunningSums(
        target=layer.output,
        source=source,
        outer=math.prod(source.shape[: layer.axis]),
        count=count,
        inner=inner,
        real=is_float32(source),
        exclusive=d.m_Exclusive,
        reverse=d.m_Reverse,
    )
    return Recipe(layer).step("running sums", kernel)
