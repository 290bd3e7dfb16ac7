"""Activations, arithmetic and reductions as simpler ones."""

from __future__ import annotations

import copy
import math

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.parts import Parts, floats
from armpy.errors import UnimplementedException
from armpy.export.decompositions.registry import decomposes, need_floats
from armpy.layers.activation import NORMAL_TAIL, Activation
from armpy.layers.activation import ActivationFunction as F
from armpy.layers.elementwise import BinaryOperation as B
from armpy.layers.elementwise import Comparison, ComparisonDescriptor, ElementwiseBinary, ElementwiseUnary, Select
from armpy.layers.elementwise import ComparisonOperation as C
from armpy.layers.elementwise import UnaryOperation as U
from armpy.layers.gather import Gather, GatherDescriptor
from armpy.layers.joining import Concat, CreateDescriptorForConcatenation
from armpy.layers.operands import INTEGER, kind_of
from armpy.layers.reduction import Reduce
from armpy.layers.reduction import ReduceOperation as R
from armpy.network.graph import AnyLayer
from armpy.value import Value, is_float32

_ARITHMETIC = (ElementwiseBinary, Comparison, Select)


def number_like(value: Value, number: float) -> Value:
    if value.dtype.kind in "iu":
        limits = np.iinfo(value.dtype)
        number = min(max(number, limits.min), limits.max)
    return Value.constant(np.array(number, value.dtype))


def _scaled(parts: Parts, x: Value, factor: float) -> Value:
    return x if factor == 1 else parts.binary(B.Mul, x, floats(factor))


def _shifted(parts: Parts, x: Value, term: float) -> Value:
    return x if term == 0 else parts.binary(B.Add, x, floats(term))


def _is(parts: Parts, x: Value, operation: C, number: float) -> Value:
    """1 or 0, in the type of x."""
    return parts.cast(parts.add(Comparison, ComparisonDescriptor(operation), x, number_like(x, number)), x.dtype)


@decomposes(Activation)
def clamp(layer: Activation) -> Parts:
    need(layer.bounds and (is_float32(layer.input) or kind_of(layer.input) == INTEGER), "it is no clamp")
    parts, x = Parts(layer), layer.input
    for operation, bound in zip((B.Maximum, B.Minimum), layer.bounds or (), strict=True):
        x = parts.binary(operation, x, number_like(x, bound)) if math.isfinite(bound) else x
    return parts.finish(x, layer.output)


@decomposes(Activation)
def activation(layer: Activation) -> Parts:
    need_floats(layer)
    parts, x, a, b = Parts(layer), layer.input, layer.descriptor.m_A, layer.descriptor.m_B
    match layer.function:
        case F.Linear:
            result = _shifted(parts, _scaled(parts, x, a), b)
        case F.TanH:
            result = _scaled(parts, parts.activated(F.TanH, _scaled(parts, x, b), 1, 1), a)
        case F.SoftReLu:
            small = parts.unary(U.Exp, parts.unary(U.Neg, parts.unary(U.Abs, x)))
            result = parts.binary(B.Add, parts.activated(F.ReLu, x), parts.unary(U.Log, _shifted(parts, small, 1)))
        case F.Elu:
            below = parts.activated(F.Elu, parts.binary(B.Minimum, x, floats(0)), 1)
            result = parts.binary(B.Add, parts.activated(F.ReLu, x), _scaled(parts, below, a))
        case F.Abs | F.Sqrt | F.Square:
            result = parts.unary(U[layer.function.name], x)
        case F.GeluTanh:
            cubic = parts.binary(B.Mul, x, parts.activated(F.Linear, parts.binary(B.Mul, x, x), 0.044715, 1))
            gate = parts.activated(F.Sigmoid, _scaled(parts, cubic, 2 * math.sqrt(2 / math.pi)))
            result = parts.binary(B.Mul, x, gate)
        case F.Gelu:
            result = _gelu(parts, x)
        case _:
            raise UnimplementedException("it has no simpler form")
    return parts.finish(result, layer.output)


def _gelu(parts: Parts, x: Value) -> Value:
    """relu(x) - |x| Q(|x|), with the reference's series for the normal distribution's tail Q."""
    size, (slope, *coefficients) = parts.unary(U.Abs, x), NORMAL_TAIL
    t, series = parts.binary(B.Div, floats(1), parts.activated(F.Linear, size, slope, 1)), floats(coefficients[-1])
    for coefficient in [*coefficients[-2::-1], 0]:
        series = _shifted(parts, parts.binary(B.Mul, t, series), coefficient)
    density = parts.unary(U.Exp, parts.activated(F.Linear, parts.binary(B.Mul, x, x), -0.5, -math.log(2 * math.pi) / 2))
    lost = parts.binary(B.Mul, size, parts.binary(B.Mul, series, density))
    return parts.binary(B.Sub, parts.activated(F.ReLu, x), lost)


@decomposes(ElementwiseUnary)
def unary(layer: ElementwiseUnary) -> Parts:
    parts, x = Parts(layer), layer.input
    need(is_float32(x) or kind_of(x) == INTEGER, "it is written out only in float32 and integers")
    match layer.operation:
        case U.Square:
            result = parts.binary(B.Mul, x, x)
        case U.Neg:
            result = parts.binary(B.Sub, number_like(x, 0), x)
        case U.Abs:
            result = parts.binary(B.Maximum, x, parts.unary(U.Neg, x))
        case U.Cos:
            half = parts.unary(U.Sin, _scaled(parts, x, 0.5))  # adding a quarter turn would round a large angle
            result = parts.activated(F.Linear, parts.binary(B.Mul, half, half), -2, 1)
        case U.Sign:
            result = parts.binary(B.Sub, _is(parts, x, C.Greater, 0), _is(parts, x, C.Less, 0))
        case U.Round:
            result = _rounded(parts, x)
        case _:
            raise UnimplementedException("it has no simpler form")
    return parts.finish(result, layer.output)


def _rounded(parts: Parts, x: Value) -> Value:
    """Measured from the even number below it, x passes 0.5 or reaches 1.5."""
    even = _scaled(parts, parts.unary(U.Floor, _scaled(parts, x, 0.5)), 2)
    rest = parts.binary(B.Sub, x, even)
    steps = parts.binary(B.Add, _is(parts, rest, C.Greater, 0.5), _is(parts, rest, C.GreaterOrEqual, 1.5))
    return parts.binary(B.Add, even, steps)


@decomposes(*_ARITHMETIC)
def with_axes_merged(layer: AnyLayer) -> Parts:
    """The inputs get one rank. Past rank 4, neighbouring axes that broadcast alike become one."""
    shapes = [value.shape for value in layer.inputs]
    if isinstance(layer, Select):
        shapes[0] = layer.condition_shape
    whole = layer.output.shape
    columns = list(zip(*[(1,) * (len(whole) - len(shape)) + shape for shape in (*shapes, whole)], strict=True))
    if len(whole) > 4:
        merged: list[tuple[int, ...]] = []
        for column in filter(lambda sizes: sizes[-1] != 1, columns):
            if merged and [size == 1 for size in merged[-1]] == [size == 1 for size in column]:
                column = tuple(map(math.prod, zip(merged.pop(), column, strict=True)))
            merged.append(column)
        columns = merged
    *shapes, shape = (tuple(column[index] for column in columns) for index in range(len(shapes) + 1))
    need(shapes != [value.shape for value in layer.inputs], "it has the fewest axes already")
    parts, inner = Parts(layer), copy.copy(layer)
    inner.inputs, inner.outputs = list(map(parts.viewed, layer.inputs, shapes)), [layer.output.like(shape)]
    parts.append(inner)
    return parts.finish(inner.output, layer.output)


@decomposes(ElementwiseBinary)
def binary(layer: ElementwiseBinary) -> Parts:
    parts, (x, y) = Parts(layer), layer.inputs
    is_integer = kind_of(x) == INTEGER
    need(is_float32(x) or is_integer, "it is written out only in float32 and integers")
    match layer.operation:
        case B.SqDiff:
            result = parts.unary(U.Square, parts.binary(B.Sub, x, y))
        case B.Prelu:
            below = parts.binary(B.Mul, parts.binary(B.Minimum, x, floats(0)), y)
            result = parts.binary(B.Add, parts.activated(F.ReLu, x), below)
        case B.FloorDiv if is_integer:
            quotient = parts.binary(B.Div, x, y)
            rest = parts.binary(B.Sub, x, parts.binary(B.Mul, quotient, y))
            result = parts.binary(
                B.Sub, quotient, _is(parts, parts.binary(B.Mul, rest, parts.unary(U.Sign, y)), C.Less, 0)
            )
        case B.FloorDiv:
            result = parts.unary(U.Floor, parts.binary(B.Div, x, y))
        case B.FloorMod:
            result = parts.binary(B.Sub, x, parts.binary(B.Mul, parts.binary(B.FloorDiv, x, y), y))
        case _:
            raise UnimplementedException("it has no simpler form")
    return parts.finish(result, layer.output)


@decomposes(Select)
def select_by_gathering(layer: Select) -> Parts:
    """Arithmetic would spread a NaN or an infinity from the side that is not chosen."""
    parts, (condition, *choices) = Parts(layer), layer.inputs
    flat = [layer.output.like((value.size,), value.data.ravel() if value.is_constant else None) for value in choices]
    for value, vector in zip(choices, flat, strict=True):
        if not value.is_constant:
            parts.finish(value, vector)
    both = parts.add(Concat, CreateDescriptorForConcatenation([vector.shape for vector in flat], 0), *flat)
    first, second = (np.arange(value.size, dtype=np.int32).reshape(value.shape) for value in choices)
    second = second + choices[0].size
    chosen = parts.cast(parts.viewed(condition, layer.condition_shape), np.int32)
    places = parts.binary(B.Mul, chosen, Value.constant(np.asarray(first - second)))
    places = parts.binary(B.Add, places, Value.constant(np.asarray(second)))
    return parts.finish(parts.add(Gather, GatherDescriptor(), both, places), layer.output)


@decomposes(Reduce)
def reduce(layer: Reduce) -> Parts:
    parts, x = Parts(layer), layer.input
    if not layer.axes:
        need(x.quantization == layer.output.quantization, "it rescales")
        return parts.finish(x, layer.output)
    need(layer.operation in (R.Any, R.All), "it has no simpler form")
    extreme = parts.reduced(R.Max if layer.operation == R.Any else R.Min, parts.cast(x, np.float32), layer.axes)
    return parts.finish(parts.add(Comparison, ComparisonDescriptor(C.Greater), extreme, floats(0)), layer.output)
