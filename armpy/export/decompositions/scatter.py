"""ScatterNd, for a format that can only add to zeros, or not scatter at all."""

from __future__ import annotations

import math

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.parts import Parts
from armpy.export.decompositions.elementwise import number_like
from armpy.export.decompositions.registry import decomposes
from armpy.layers.elementwise import (
    BinaryOperation,
    Comparison,
    ComparisonDescriptor,
    ComparisonOperation,
    Select,
    SelectDescriptor,
)
from armpy.layers.reduction import ReduceOperation
from armpy.layers.scatter import ScatterNd, ScatterNdDescriptor, ScatterNdFunction
from armpy.value import Value, is_float32

_MOST_COMPARED = 1 << 24
_COMBINATIONS = {
    ScatterNdFunction.Add: (ReduceOperation.Sum, 0, BinaryOperation.Add),
    ScatterNdFunction.Sub: (ReduceOperation.Sum, 0, BinaryOperation.Sub),
    ScatterNdFunction.Mul: (ReduceOperation.Prod, 1, BinaryOperation.Mul),
    ScatterNdFunction.Max: (ReduceOperation.Max, -math.inf, BinaryOperation.Maximum),
    ScatterNdFunction.Min: (ReduceOperation.Min, math.inf, BinaryOperation.Minimum),
}


@decomposes(ScatterNd)
def scatter_into_zeros(layer: ScatterNd) -> Parts:
    parts, d, (first, indices, updates) = Parts(layer), layer.descriptor, layer.inputs
    need(d.m_Function in (ScatterNdFunction.Add, ScatterNdFunction.Sub), "it does not add")
    need(is_float32(updates) or updates.dtype == np.int32, "it is written out only in float32 and int32")
    shape, adds = (
        Value.constant(np.array(layer.output.shape, np.int32)),
        ScatterNdDescriptor(ScatterNdFunction.Add, False),
    )
    updates = parts.viewed(updates, indices.shape[:-1] + layer.output.shape[indices.shape[-1] :])
    sums = parts.add(ScatterNd, adds, shape, parts.cast(indices, np.int32), updates)
    start = first if d.m_InputEnabled else Value.constant(np.zeros((), updates.dtype))
    return parts.finish(parts.binary(BinaryOperation[d.m_Function.name], start, sums), layer.output)


@decomposes(ScatterNd)
def scatter_by_masks(layer: ScatterNd) -> Parts:
    """Each row of the result combines the updates that name it, among all of them."""
    parts, d, (first, indices, updates), shape = Parts(layer), layer.descriptor, layer.inputs, layer.output.shape
    need(is_float32(updates) or updates.dtype == np.int32, "it is written out only in float32 and int32")
    indexed, count = shape[: indices.shape[-1]], math.prod(indices.shape[:-1])
    rows, width = math.prod(indexed), math.prod(shape[len(indexed) :])
    need(0 < rows * count * width <= _MOST_COMPARED, "it is too large to compare each row with each update")

    def chosen(condition: Value, x: Value, otherwise: Value | float) -> Value:
        other = otherwise if isinstance(otherwise, Value) else number_like(x, otherwise)
        return parts.add(Select, SelectDescriptor(), condition, x, other)

    def equal(x: Value, y: Value) -> Value:
        return parts.add(Comparison, ComparisonDescriptor(ComparisonOperation.Equal), x, y)

    strides = Value.constant(np.array([math.prod(indexed[axis + 1 :]) for axis in range(len(indexed))], np.int32))
    steps = parts.binary(BinaryOperation.Mul, parts.viewed(parts.cast(indices, "i"), (1, count, len(indexed))), strides)
    every_row = Value.constant(np.arange(rows, dtype=np.int32).reshape(rows, 1, 1))
    names_row = equal(parts.reduced(ReduceOperation.Sum, steps, [2]), every_row)
    table = parts.viewed(first, (rows, 1, width)) if d.m_InputEnabled else number_like(updates, 0)
    updates = parts.viewed(updates, (1, count, width))
    if d.m_Function == ScatterNdFunction.Update:
        places = Value.constant(np.arange(count, dtype=np.int32).reshape(1, count, 1))
        last = parts.reduced(ReduceOperation.Max, chosen(names_row, places, -1), [1])
        newest = parts.reduced(ReduceOperation.Sum, chosen(equal(places, last), updates, 0), [1])
        return parts.finish(chosen(equal(last, number_like(last, -1)), table, newest), layer.output)
    reduction, identity, operation = _COMBINATIONS[d.m_Function]
    combined = parts.reduced(reduction, chosen(names_row, updates, identity), [1])
    return parts.finish(parts.binary(operation, table, combined), layer.output)
