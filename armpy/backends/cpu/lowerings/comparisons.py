"""Comparisons of quantized values that have to be rescaled first."""

from __future__ import annotations

import numpy as np

from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings.scalars import through_table
from armpy.backends.cpu.recipe import Recipe
from armpy.backends.cpu.terms import compares_as_stored
from armpy.layers.elementwise import Comparison, ComparisonDescriptor
from armpy.layers.gather import Gather, GatherDescriptor
from armpy.rewrites.fused import Lookup
from armpy.rewrites.tables import EVERY_BYTE
from armpy.value import Array, Value, is_bytes


@lowers(Comparison, when=lambda layer: not compares_as_stored(layer))
def lower_rescaled_comparison(layer: Comparison) -> Lowered:
    """Tables from the reference give each value's rank among those of both inputs, or the answers themselves."""
    recipe, target, size = Recipe(layer), layer.output, layer.input.dtype.itemsize
    varying = [value for value in layer.inputs if not (value.is_constant and value.size == 1)]
    if len(varying) == 1 and is_bytes(x := varying[0]):
        (table,) = layer.compute([EVERY_BYTE.view(x.dtype) if v is x else v.data.reshape(1) for v in layer.inputs])
        return [Lookup(table, x, target, layer.name)]
    codes = np.arange(1 << 8 * size, dtype=f"u{size}")
    tables = np.stack([layer.comparable(value, codes.view(value.dtype)) for value in layer.inputs])
    distinct, ranks = np.unique(tables, return_inverse=True)
    ranks = (ranks.reshape(tables.shape) - len(codes) // 2).astype(f"i{size if len(distinct) <= len(codes) else 4}")
    sides = [_looked_up(recipe, value, table) for value, table in zip(layer.inputs, ranks, strict=True)]
    return recipe.finish(recipe.add(Comparison, ComparisonDescriptor(layer.operation), *sides), target)


def _looked_up(recipe: Recipe, source: Value, table: Array) -> Value:
    """The table is indexed by the stored values, read as unsigned."""
    unsigned, result = np.dtype(f"u{source.dtype.itemsize}"), Value(source.shape, table.dtype)
    if source.is_constant:
        return Value.constant(np.asarray(table[source.data.view(unsigned)]))
    if table.dtype == np.int8:
        recipe.append(Lookup(table, source, result, recipe.name))
    elif table.dtype == np.int16:
        through_table(recipe, source, result, lambda _: table)
    else:
        indices = recipe.cast(recipe.viewed(source, source.shape, unsigned), np.int32)
        result = recipe.add(Gather, GatherDescriptor(0), Value.constant(table), indices)
    return result
