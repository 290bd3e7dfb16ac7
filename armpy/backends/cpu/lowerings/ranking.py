"""The largest elements of rows and of tiles, and the distinct ones, with their places."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.signatures.reductions import Buckets, Distinct, TopIndices
from armpy._kernels.signatures.windows import PoolWithTaps, Unpool
from armpy.backends.compiler.lowering import need_type
from armpy.backends.cpu.builder import Fault
from armpy.backends.cpu.formats import number_type
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.accumulations import widened_integers
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.elementwise import BinaryOperation, UnaryOperation
from armpy.layers.gather import Gather, GatherDescriptor
from armpy.layers.reduction import ArgMinMax, ArgMinMaxFunction
from armpy.layers.search import Bucketize, TopK, Unique
from armpy.layers.unpooling import MaxPoolWithIndices, MaxUnpool
from armpy.value import Value


def _keys(recipe: Recipe, source: Value) -> Value:
    need_type(source.dtype != np.uint64, source)
    return widened_integers(recipe, source)


def _top_indices(recipe: Recipe, keys: Value, count: int) -> Value:
    *rows, width = keys.shape
    need(width < 1 << 31, "32 bits cannot number the elements")
    found, type = Value((*rows, count), np.int32), number_type(keys.dtype)
    kernel = TopIndices(target=found, source=keys, outer=math.prod(rows), count=width, kept=count, element_type=type)
    recipe.step("top", kernel)
    return found


@lowers(TopK)
def lower_top(layer: TopK) -> Lowered:
    recipe, source, (values, indices) = Recipe(layer), layer.input, layer.outputs
    found = _top_indices(recipe, _keys(recipe, source), layer.descriptor.m_K)
    recipe.finish(recipe.add(Gather, GatherDescriptor(-1, source.rank - 1), source, found), values)
    return recipe.finish(recipe.cast(found, indices.dtype), indices)


@lowers(ArgMinMax, when=lambda layer: layer.input.dtype.char not in "?bBhfeE")
def lower_wide_search(layer: ArgMinMax) -> Lowered:
    """The usual kernel compares in float32, which cannot hold these."""
    recipe, (axis,) = Recipe(layer), layer.axes
    keys = _keys(recipe, recipe.viewed(layer.input, layer.input.shape, layer.input.dtype))
    if layer.operation == ArgMinMaxFunction.Min and keys.dtype.kind == "f":
        keys = recipe.unary(UnaryOperation.Neg, keys)
    elif layer.operation == ArgMinMaxFunction.Min:
        keys = recipe.binary(BinaryOperation.Sub, Value.constant(np.array(-1, keys.dtype)), keys)
    keys = recipe.transposed(keys, [*range(axis), *range(axis + 1, keys.rank), axis])
    return recipe.finish(recipe.cast(_top_indices(recipe, keys, 1), layer.output.dtype), layer.output)


@lowers(Unique)
def lower_unique(layer: Unique) -> Lowered:
    recipe, source, (values, indices, found) = Recipe(layer), layer.input, layer.outputs
    need(source.size < 1 << 31, "32 bits cannot number the elements")
    places, size = Value(source.shape, np.int32), source.dtype.itemsize
    infinity = 0 if source.dtype.kind in "iu" else int(np.array(np.inf, source.dtype).view(f"u{size}"))
    kernel = Distinct(
        target=values, source=source, places=places, found=found, count=source.size, itemsize=size, infinity=infinity
    )
    return recipe.step("unique", kernel).finish(recipe.cast(places, indices.dtype), indices)


@lowers(Bucketize)
def lower_buckets(layer: Bucketize) -> Lowered:
    recipe, source, boundaries = Recipe(layer), layer.input, layer.descriptor.m_Boundaries
    source = recipe.real(source) if source.quantization else _keys(recipe, source)
    kernel = Buckets(
        target=layer.output,
        source=source,
        boundaries=np.array([*boundaries, np.inf], np.float32).astype(np.float64),  # never empty
        element_type=number_type(source.dtype),
        count=source.size,
        boundary_count=len(boundaries),
    )
    return recipe.step("buckets", kernel)


def _tiling(layer: MaxPoolWithIndices | MaxUnpool, pooled: Value) -> dict[str, int]:
    d, (batch, rows, columns, channels) = layer.descriptor, pooled.shape
    return {
        "rows": batch * rows,
        "columns": columns,
        "channels": channels,
        "size_y": d.m_PoolHeight,
        "size_x": d.m_PoolWidth,
    }


@lowers(MaxPoolWithIndices)
def lower_pool_with_indices(layer: MaxPoolWithIndices) -> Lowered:
    recipe, source, tiling = Recipe(layer), layer.input, _tiling(layer, layer.output)
    for axis, size in ((1, tiling["size_y"]), (2, tiling["size_x"])):
        length, extent = layer.output.shape[axis] * size, source.shape[axis]
        if length != extent:  # repeat or drop the edges
            places = (np.arange(length) - max(length - extent, 0) // 2).clip(0, extent - 1)
            source = recipe.add(Gather, GatherDescriptor(axis), source, Value.constant(places))
    return recipe.step(
        "pool with indices", PoolWithTaps(target=layer.output, source=source, taps=layer.outputs[1], **tiling)
    )


@lowers(MaxUnpool)
def lower_unpool(layer: MaxUnpool) -> Lowered:
    tiling = _tiling(layer, layer.input)
    fault = f"an index is out of range for a window of {tiling['size_y']} x {tiling['size_x']}"
    kernel = Unpool(target=layer.output, source=layer.input, taps=layer.inputs[1], **tiling)
    return Recipe(layer).step("unpool", kernel, Fault(fault))
