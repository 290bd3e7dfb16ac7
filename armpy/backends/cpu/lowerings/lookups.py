"""Layers whose places come from a tensor, beyond gathering and scattering."""

from __future__ import annotations

import functools
import math

import numpy as np

from armpy._kernels.signatures.movement import Update
from armpy._kernels.signatures.rare import KeyLookup, Projection, SparseEmbedding
from armpy._kernels.sizes import same
from armpy.backends.compiler.embeddings import dequantized_rows_in_parts, embedding_in_parts, takes_dequantized_rows
from armpy.backends.compiler.strided import StridedCopy, View, dense_strides, merge_axes
from armpy.backends.cpu.formats import walk
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.indexing import out_of_range, wide_indices
from armpy.backends.cpu.lowerings.movement import emit_move
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.base import wrap_axis
from armpy.layers.construction import OneHot, Range, RangeDescriptor
from armpy.layers.elementwise import Comparison, ComparisonDescriptor, Select, SelectDescriptor
from armpy.layers.gather import EmbeddingLookup, Gather
from armpy.layers.scatter import DynamicUpdateSlice
from armpy.layers.segments import Combiner, EmbeddingLookupSparse
from armpy.layers.tables import HashtableLookup
from armpy.layers.text import LshProjection, LshProjectionType
from armpy.value import Value, object_array


@lowers(OneHot)
def lower_one_hot(layer: OneHot) -> Lowered:
    recipe, (indices, on, off), shape = Recipe(layer), layer.inputs, layer.output.shape
    axis = wrap_axis(layer.descriptor.m_Axis, len(shape))
    need(shape[axis] <= np.iinfo(indices.dtype).max, f"{indices.dtype} cannot count to the depth")
    indices = recipe.cast(
        recipe.viewed(indices, indices.shape, indices.dtype),
        np.int64 if indices.dtype.itemsize < 4 or indices.dtype.kind == "u" else indices.dtype,
    )
    places = recipe.add(Range, RangeDescriptor(0, shape[axis], 1), like=indices)
    places = recipe.viewed(places, (shape[axis], *[1] * (len(shape) - axis - 1)))
    indices = recipe.viewed(indices, (*shape[:axis], 1, *shape[axis + 1 :]), indices.dtype)
    hot = recipe.add(Comparison, ComparisonDescriptor(), indices, places)
    chosen = recipe.add(Select, SelectDescriptor(), hot, recipe.viewed(on, ()), recipe.viewed(off, ()))
    return recipe.finish(chosen, layer.output)


lowers(Gather, when=takes_dequantized_rows)(dequantized_rows_in_parts)
lowers(EmbeddingLookup)(embedding_in_parts)


@lowers(EmbeddingLookupSparse)
def lower_sparse_embedding(layer: EmbeddingLookupSparse) -> Lowered:
    recipe, (ids, coordinates, weights, table) = Recipe(layer), layer.inputs
    bags, sums = tuple(layer.descriptor.m_DenseShape[:-1]), Value(layer.output.shape, np.float32)
    index_type = np.dtype(np.int32 if ids.dtype == coordinates.dtype == np.int32 else np.int64)
    kernel = SparseEmbedding(
        target=sums,
        source=recipe.real(table),
        ids=recipe.cast(wide_indices(recipe, ids), index_type),
        coordinates=recipe.cast(wide_indices(recipe, coordinates), index_type),
        weights=recipe.real(weights),
        index_bytes=index_type.itemsize,
        picks=ids.size,
        table_rows=table.shape[0],
        width=math.prod(table.shape[1:]),
        bags=math.prod(bags),
        rank=len(bags) + 1,
        bag_strides=dense_strides(bags, 1),
        norm=[Combiner.Sum, Combiner.Mean, Combiner.SqrtN].index(layer.descriptor.m_Combiner),
    )
    return recipe.step("sparse embedding", kernel, out_of_range(table.shape[:1])).finish_real(sums, layer.output)


@lowers(HashtableLookup)
def lower_key_lookup(layer: HashtableLookup) -> Lowered:
    (queries, keys, rows), (found, hits) = layer.inputs, layer.outputs
    need(found.dtype == rows.dtype and hits.dtype.itemsize == 1, "it copies rows as they are, and a hit is a byte")
    need(rows.rank == 1 or not rows.dtype.hasobject, "a row of strings must have one")
    kernel = KeyLookup(
        target=found,
        source=rows,
        queries=queries,
        keys=keys,
        hits=hits,
        blank=object_array([b""]) if rows.dtype.hasobject else None,
        count=queries.size,
        key_count=keys.size,
        row_bytes=math.prod(rows.shape[1:]) * rows.dtype.itemsize,
    )
    return Recipe(layer).step("lookup", kernel)


@lowers(LshProjection)
def lower_projection(layer: LshProjection) -> Lowered:
    recipe, seeds, rows, weights = Recipe(layer), layer.input, layer.inputs[1], layer.optional_input(2)
    is_sparse = layer.descriptor.m_Type == LshProjectionType.Sparse
    kernel = Projection(
        target=layer.output,
        source=rows,
        seeds=seeds,
        row_weights=recipe.real(weights) if weights else None,
        count=layer.output.size,
        bits=seeds.shape[1] if is_sparse else 1,
        rows=rows.shape[0],
        row_bytes=math.prod(rows.shape[1:]) * rows.dtype.itemsize,
        is_numbered=is_sparse,
    )
    return recipe.step("projection", kernel)


@lowers(DynamicUpdateSlice, when=lambda layer: not layer.inputs[2].is_constant and layer.input.rank)
def lower_update(layer: DynamicUpdateSlice) -> Lowered:
    recipe, (source, update, start), target = Recipe(layer), layer.inputs, layer.output
    need(start.dtype in (np.int32, np.int64), "the start must be int32 or int64")
    size, strides = target.dtype.itemsize, dense_strides(target.shape, target.dtype.itemsize)
    whole = StridedCopy((target.size,), View(target, 0, (size,)), View(source, 0, (size,)))
    recipe.append(functools.partial(emit_move, move=whole, may_share=False))
    if not update.size:
        return recipe
    extents, merged = merge_axes((*update.shape, size), [(*strides, 1), (*dense_strides(update.shape, size), 1)])
    if not same(merged[0][-1:], (1,)):  # single bytes that lie apart
        extents, merged = (*extents, 1), [(*each, 1) for each in merged]
    latest = [limit - extent for limit, extent in zip(target.shape, update.shape, strict=True)]
    kernel = Update(
        target=target,
        source=update,
        start=start,
        walk=walk(extents, merged),
        rank=target.rank,
        index_bytes=start.dtype.itemsize,
        latest=latest,
        strides=strides,
    )
    return recipe.step("update", kernel)
