"""Comparisons of quantized values that have to be rescaled first."""

from __future__ import annotations

import numpy as np

from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.recipe import Recipe
from armpy.backends.cpu.terms import compares_as_stored
from armpy.layers.elementwise import Comparison, ComparisonDescriptor
from armpy.layers.gather import Gather, GatherDescriptor
from armpy.rewrites.fused import Lookup
from armpy.rewrites.tables import EVERY_BYTE
from armpy.value import Array, Value, is_bytes


@lowers(Comparison, when=lambda layer: not compares_as_stored(layer))
def lower_rescaled_comparison(layer: Comparison) -> Lowered:
    """For bytes, tables from the reference give each value's rank among those of both inputs, or the answers."""
    recipe, target = Recipe(layer), layer.output
    varying = [value for value in layer.inputs if not (value.is_constant and value.size == 1)]
    if len(varying) == 1 and is_bytes(x := varying[0]):
        (table,) = layer.compute([EVERY_BYTE.view(x.dtype) if v is x else v.data.reshape(1) for v in layer.inputs])
        return [Lookup(table, x, target, layer.name)]
    sides = _ranked(recipe, layer) if layer.input.dtype.itemsize == 1 else [recipe.real(x) for x in layer.inputs]
    return recipe.finish(recipe.add(Comparison, ComparisonDescriptor(layer.operation), *sides), target)


def _ranked(recipe: Recipe, layer: Comparison) -> list[Value]:
    tables = np.stack([layer.comparable(value, EVERY_BYTE.view(value.dtype)) for value in layer.inputs])
    distinct, ranks = np.unique(tables, return_inverse=True)
    ranks = (ranks.reshape(tables.shape) - 128).astype(np.int8 if len(distinct) <= 256 else np.int32)
    return [_looked_up(recipe, value, table) for value, table in zip(layer.inputs, ranks, strict=True)]


def _looked_up(recipe: Recipe, source: Value, table: Array) -> Value:
    """The table is indexed by the stored values, read as unsigned."""
    if source.is_constant:
        return Value.constant(np.asarray(table[source.data.view(np.uint8)]))
    if table.dtype == np.int8:
        recipe.append(Lookup(table, source, result := Value(source.shape, np.int8), recipe.name))
        return result
    indices = recipe.cast(recipe.viewed(source, source.shape, np.uint8), np.int32)
    return recipe.add(Gather, GatherDescriptor(0), Value.constant(table), indices)
