"""Layers that combine slices into a table where indices say, and StableHLO's gather, which is their inverse."""

from __future__ import annotations

import functools
import math
from typing import Any, cast

import numpy as np

from armpy._kernels.signatures import movement
from armpy._kernels.signatures.codes import Fold
from armpy._kernels.signatures.combining import FloatScatter, QuantizedScatter, Scatter, Slices
from armpy._kernels.signatures.reductions import SegmentCount
from armpy._kernels.sizes import holds
from armpy.backends.compiler.strided import StridedCopy, View, dense_strides
from armpy.backends.cpu.builder import Fault
from armpy.backends.cpu.formats import COMBINER_FOLDS, combining
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.indexing import out_of_range, wide_indices
from armpy.backends.cpu.lowerings.movement import emit_copy
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.construction import SizeList, SizeListDescriptor
from armpy.layers.elementwise import BinaryOperation, UnaryOperation
from armpy.layers.scatter import ScatterNd, ScatterNdFunction, SparseToDense
from armpy.layers.segments import BAD_RUNS, CountSegments, UnsortedSegment, empty_segment
from armpy.layers.shape import BroadcastTo, BroadcastToDescriptor
from armpy.layers.stablehlo import Combiner, GatherSlices, ScatterSlices
from armpy.rewrites.segments import GatheredSegments
from armpy.value import Shape, Value, is_bytes, is_float32

_F = ScatterNdFunction
_FOLDS = {_F.Update: None, _F.Add: Fold.SUM, _F.Sub: Fold.SUM, _F.Max: Fold.MAX, _F.Min: Fold.MIN, _F.Mul: Fold.PRODUCT}
_FARTHEST_START = 1 << 62  # to which an offset can still be added
_MOST_SUMMED_BYTES = 1 << 23  # that cannot overflow int32


def _start_from(recipe: Recipe, table: Value, first: Value) -> None:
    """Copy a tensor or a scalar to the table, which is then changed in place."""
    size = table.dtype.itemsize
    move = StridedCopy((table.size,), View(table, 0, (size,)), View(first, 0, (size if first.rank else 0,)))
    recipe.append(functools.partial(emit_copy, move=move))


def _scatter(
    recipe: Recipe,
    table: Value,
    updates: Value,
    indices: Value,
    bounds: Shape,
    fold: Fold | None,
    kind: type[Scatter] | None = None,
    **fields: Any,
) -> Scatter:
    indices = wide_indices(recipe, indices)
    kind = kind or (FloatScatter if fold is not None and is_float32(table) else Scatter)
    return kind(
        **combining(table, fold),
        **fields,
        target=table,
        source=updates,
        indices=indices,
        index_bytes=indices.dtype.itemsize,
        run=math.prod(table.shape[len(bounds) :]),
        depth=len(bounds),
        bounds=bounds,
    )


def _check_shape(recipe: Recipe, given: Value, shape: Shape) -> None:
    """Fail unless a tensor holds this shape: the differences must be indices into a table of one element."""
    given = wide_indices(recipe, given)
    expected = recipe.add(SizeList, SizeListDescriptor(shape, given.shape), like=given)
    differences = recipe.binary(BinaryOperation.Sub, given, expected)
    kernel = movement.Gather(
        indices=differences, picks=given.size, depth=1, bounds=[1], slice_bytes=0, index_bytes=given.dtype.itemsize
    )
    recipe.step("check", kernel, Fault("the shape differs from the output's, {}", shape))


def _sums_quantized_bytes(layer: ScatterNd) -> bool:
    d, updates, table = layer.descriptor, layer.inputs[2], layer.output
    if d.m_Function != _F.Add or d.m_InputEnabled or d.m_OnStoredValues or not is_bytes(table):
        return False
    has_one_scale = bool(table.quantization and table.quantization.per_tensor)
    return has_one_scale and (updates.dtype, updates.quantization) == (table.dtype, table.quantization)


@lowers(ScatterNd)
def lower_scatter(layer: ScatterNd) -> Lowered:
    d, recipe, (first, indices, updates), table = layer.descriptor, Recipe(layer), layer.inputs, layer.output
    if not (d.m_InputEnabled or first.is_constant):
        _check_shape(recipe, first, table.shape)
    bounds, picks = table.shape[: indices.shape[-1]], math.prod(indices.shape[:-1])
    if _sums_quantized_bytes(layer) and picks < _MOST_SUMMED_BYTES:
        kernel = _scatter(
            recipe,
            table,
            updates,
            indices,
            bounds,
            Fold.SUM,
            QuantizedScatter,
            picks=picks,
            zero_point=table.zero_point,
        )
        return recipe.step("scatter", kernel, out_of_range(bounds))
    if (updates.quantization and not d.m_OnStoredValues) or updates.dtype == np.float16:
        table, updates = Value(table.shape, np.float32), recipe.real(updates)
        first = recipe.real(first) if d.m_InputEnabled else first
    if d.m_Function == _F.Sub:
        updates = recipe.unary(UnaryOperation.Neg, updates)
    _start_from(recipe, table, first if d.m_InputEnabled else Value.constant(np.zeros((), table.dtype)))
    kernel = _scatter(recipe, table, updates, indices, bounds, _FOLDS[d.m_Function], picks=picks)
    recipe.step("scatter", kernel, out_of_range(bounds))
    return recipe if table is layer.output else recipe.finish_real(table, layer.output)


@lowers(SparseToDense)
def lower_sparse_to_dense(layer: SparseToDense) -> Lowered:
    recipe, (indices, values, default), table = Recipe(layer), layer.inputs, layer.output
    picks = indices.size // table.rank
    if not values.rank:
        values = recipe.add(BroadcastTo, BroadcastToDescriptor((picks,)), values)
    _start_from(recipe, table, recipe.viewed(default, ()))
    kernel = _scatter(recipe, table, values, indices, table.shape, None, picks=picks)
    return recipe.step("scatter", kernel, out_of_range(table.shape))


def _segments(recipe: Recipe, layer: UnsortedSegment, data: Value, ids: Value) -> Scatter:
    table, function = layer.output, layer.descriptor.m_Function
    _start_from(recipe, table, Value.constant(empty_segment(function, table.dtype)))
    return _scatter(recipe, table, data, ids, table.shape[:1], _FOLDS[function], picks=ids.size, skips_negative=True)


@lowers(UnsortedSegment)
def lower_segments(layer: UnsortedSegment) -> Lowered:
    recipe = Recipe(layer)
    kernel = _segments(recipe, layer, *layer.inputs)
    return recipe.step("segments", kernel, Fault("a segment is out of range for {}", layer.output.shape[:1]))


@lowers(GatheredSegments)
def lower_gathered_segments(fused: GatheredSegments) -> Lowered:
    recipe, (data, rows, ids) = Recipe(fused), fused.inputs
    need(rows.dtype == ids.dtype, "the indices and the ids differ in type")
    kernel = _segments(recipe, cast("UnsortedSegment", fused.parts[1]), data, ids)
    kernel = kernel.replace(rows=wide_indices(recipe, rows), row_count=data.shape[0])
    fault = Fault("an index or its segment is out of range for {}", (data.shape[0], fused.output.shape[0]))
    return recipe.step("segments", kernel, fault)


@lowers(CountSegments)
def lower_segment_count(layer: CountSegments) -> Lowered:
    recipe = Recipe(layer)
    ids = wide_indices(recipe, layer.input)
    kernel = SegmentCount(target=layer.output, source=ids, count=ids.size, itemsize=ids.dtype.itemsize)
    return recipe.step("count", kernel, Fault(BAD_RUNS))


def _slice_fields(layer: GatherSlices | ScatterSlices, shape: Shape) -> dict[str, Any]:
    """Those of a `Slices` that say how slices of this shape lie in the table."""
    d, indices, gathers = layer.descriptor, layer.inputs[1], isinstance(layer, GatherSlices)
    extents, bounds = list(shape), list(layer.input.shape)
    strides = list(dense_strides(indices.shape, 1))
    pitch = strides.pop(d.m_IndexVectorAxis) if d.m_IndexVectorAxis < indices.rank else 0
    for axis in d.m_WindowAxes:
        strides.insert(axis, 0)
    windows = dict(zip(layer.open_axes(), d.m_WindowAxes, strict=True))
    starts = {axis: number * pitch for number, axis in enumerate(d.m_IndexedAxes)}

    def end_together() -> bool:
        return windows.get(len(bounds) - 1) == len(extents) - 1

    run = 1
    while end_together() and len(bounds) - 1 not in starts and holds(extents[-1] == bounds[-1]):
        run *= extents.pop()
        bounds.pop()
    span = 1
    if end_together():
        span = extents.pop()
        del windows[len(bounds) - 1]
    axes = range(len(bounds))
    return {
        "gathers": gathers,
        "spans": math.prod(extents),
        "span": span,
        "run": run,
        "rank": len(extents),
        "extents": extents,
        "index_strides": strides[: len(extents)],
        "table_rank": len(bounds),
        "bounds": bounds,
        "starts": [starts.get(axis, -1) for axis in axes],
        "lowest": [0 if gathers else -_FARTHEST_START for _ in axes],
        "highest": [bounds[axis] - d.m_SliceSizes[axis] if gathers else _FARTHEST_START for axis in axes],
        "windows": [windows.get(axis, -1) for axis in axes],
    }


@lowers(GatherSlices, ScatterSlices)
def lower_slices(layer: GatherSlices | ScatterSlices) -> Lowered:
    recipe, (table, indices, *updates), target = Recipe(layer), layer.inputs, layer.output
    function = layer.descriptor.m_Function if updates else Combiner.Replace
    need(function not in (Combiner.All, Combiner.Any) or table.dtype == np.bool_, "logical folds take booleans")
    kernel = Slices(
        **combining(table, COMBINER_FOLDS.get(function)),
        **_slice_fields(layer, updates[0].shape if updates else target.shape),
        target=target,
        source=updates[0] if updates else table,
        indices=indices,
        index_bytes=indices.dtype.itemsize,
    )
    if updates:
        _start_from(recipe, target, table)
    return recipe.step("scatter" if updates else "gather", kernel)
