"""Fold the arithmetic that a graph does on shapes, where those are symbolic. Such a constant holds sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from armpy._kernels.sizes import Size, is_fixed, maximum, minimum, select
from armpy.layers.base import Movement
from armpy.layers.construction import SizeList, SizeListDescriptor
from armpy.layers.conversion import NO_SATURATION, Cast
from armpy.layers.elementwise import (
    BinaryOperation,
    Comparison,
    ComparisonOperation,
    ElementwiseBinary,
    ElementwiseUnary,
    Select,
    UnaryOperation,
)
from armpy.layers.gather import Gather
from armpy.layers.reduction import Reduce, ReduceOperation
from armpy.layers.shape import Rank, Shape
from armpy.network.graph import AnyLayer
from armpy.value import Array, Value, object_array

_MOST_ELEMENTS = 64

_B, _C, _R, _U = BinaryOperation, ComparisonOperation, ReduceOperation, UnaryOperation
_UNARY: dict[int, Callable[..., Any]] = {_U.Neg: operator.neg, _U.Abs: abs, _U.LogicalNot: lambda x: x == 0}
_BINARY: dict[int, Callable[..., Any]] = {
    _B.Add: operator.add,
    _B.Sub: operator.sub,
    _B.Mul: operator.mul,
    _B.Div: lambda a, b: select((a < 0) != (b < 0), -(abs(a) // abs(b)), abs(a) // abs(b)),
    _B.FloorDiv: operator.floordiv,
    _B.FloorMod: operator.mod,
    _B.Maximum: maximum,
    _B.Minimum: minimum,
    _B.LogicalAnd: minimum,
    _B.LogicalOr: maximum,
}
_COMPARISONS: dict[int, Callable[..., Any]] = {
    _C.Equal: operator.eq,
    _C.NotEqual: operator.ne,
    _C.Less: operator.lt,
    _C.LessOrEqual: operator.le,
    _C.Greater: operator.gt,
    _C.GreaterOrEqual: operator.ge,
}
_REDUCTIONS: dict[int, Callable[..., Any]] = {
    _R.Sum: operator.add,
    _R.Prod: operator.mul,
    _R.Max: maximum,
    _R.Min: minimum,
    _R.Any: maximum,
    _R.All: minimum,
}


def may_hold_sizes(value: Value) -> bool:
    return value.dtype.char in "ilq?" and not value.quantization


def is_short(value: Value) -> bool:
    return is_fixed(value.shape) and value.size <= _MOST_ELEMENTS


def fold_sizes(layer: AnyLayer) -> bool:
    """Turn the outputs into constants, if no size has to be pinned for that."""
    read = layer.inputs if layer.reads_data else []
    for value in (*filter(None, read), *layer.outputs):
        if not (may_hold_sizes(value) and is_short(value)):
            return False
    results = _computed(layer, [np.asarray(value.numbers, object) for value in read])
    if results is None:
        return False
    listed = [np.asarray(result, object).ravel().tolist() for result in results]
    if not all(map(_fit, listed, layer.outputs)):
        return False
    for numbers, output in zip(listed, layer.outputs, strict=True):
        stored = np.array(numbers, output.dtype) if is_fixed(numbers) else object_array(numbers)
        output.stored = stored.reshape(output.shape)
    return True


def _fit(numbers: list[int], output: Value) -> bool:
    if output.dtype != np.int32:
        return True
    return all(-(1 << 31) <= number < 1 << 31 for number in numbers)


def moved_sizes(layer: AnyLayer, arrays: list[Array]) -> list[Array] | None:
    """The results of a layer that only copies objects, from fixed places."""
    if isinstance(layer, Movement) and is_fixed(*layer.descriptor.fields().values()):
        results = [np.empty(output.shape, object) for output in layer.outputs]
        for destination, source in layer.moves([np.asarray(array, order="C") for array in arrays], results):
            destination[...] = source
        return results
    if isinstance(layer, Gather) and not layer.inputs[1].holds_sizes:
        return [layer.reference(arrays[0], layer.inputs[1].data)]
    return None


def _computed(layer: AnyLayer, arrays: list[Array]) -> list[Array] | None:
    if isinstance(layer, (Shape, Rank)):
        return [object_array(layer.input.shape if isinstance(layer, Shape) else [layer.input.rank])]
    if (moved := moved_sizes(layer, arrays)) is not None:
        return moved
    if isinstance(layer, Reduce) and layer.operation in _REDUCTIONS and layer.input.size:
        kept = [axis for axis in range(layer.input.rank) if axis not in layer.axes]
        lines = arrays[0].transpose(*kept, *layer.axes).reshape(-1, layer.count)
        return [np.frompyfunc(_REDUCTIONS[layer.operation], 2, 1).reduce(lines, 1)]
    if function := _elementwise(layer):
        flat = [np.broadcast_to(array, layer.output.shape).ravel().tolist() for array in arrays]
        return [object_array(list(map(function, *flat)))]
    return None


def _elementwise(layer: AnyLayer) -> Callable[..., Any] | None:
    if isinstance(layer, Cast):
        return (lambda x: x != 0) if layer.output.dtype == np.bool_ else operator.pos
    if isinstance(layer, Select) and layer.condition_shape == layer.input.shape:
        return select
    for kind, functions in ((ElementwiseUnary, _UNARY), (ElementwiseBinary, _BINARY), (Comparison, _COMPARISONS)):
        if isinstance(layer, kind):
            return functions.get(layer.operation)
    return None


class Listings:
    """Backends never see a constant that holds sizes: a SizeList layer makes it when the network runs."""

    def __init__(self) -> None:
        self._made: dict[Value, Value] = {}

    def listed(self, values: list[Value], layers: list[AnyLayer]) -> list[Value]:
        """The values that take the place of these. The new layers go into `layers`."""
        for value in values:
            if value.holds_sizes and value not in self._made:
                self._made[value] = _listed(value, layers)
        return [self._made.get(value, value) for value in values]


def _listed(value: Value, layers: list[AnyLayer]) -> Value:
    """Floats are listed if they are whole, and otherwise pinned."""
    numbers, is_real = value.numbers.ravel().tolist(), value.dtype.kind == "f"
    if is_real and not all(isinstance(number, (Size, int)) for number in numbers):
        return value.like(stored=value.data)
    listing = Value(value.shape, np.int64) if is_real else value.like()
    layers.append(SizeList(SizeListDescriptor(numbers, value.shape), [], [listing], value.name))
    if is_real:
        layers.append(Cast(NO_SATURATION, [listing], [value.like()], value.name))
    return layers[-1].output
