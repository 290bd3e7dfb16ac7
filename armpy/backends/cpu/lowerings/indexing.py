"""Layers that read a table where a tensor of indices says."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.signatures import movement as kernels
from armpy._kernels.signatures.combining import Reversal
from armpy.backends.compiler.decompositions import gather_geometry
from armpy.backends.compiler.lowering import need_type
from armpy.backends.cpu.builder import Builder, Fault
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.base import wrap_axis
from armpy.layers.gather import Gather, GatherNd, WeightedGather
from armpy.layers.slicing import ReverseSequence
from armpy.value import Shape, Value, is_float32


def out_of_range(bounds: Shape) -> Fault:
    return Fault("an index is out of range for {}", bounds)


def wide_indices(recipe: Recipe, indices: Value) -> Value:
    """As int32 or int64."""
    need(indices.dtype != np.uint64, "the indices must fit int64")
    return indices if indices.dtype == np.int32 else recipe.cast(indices, np.int64)


def _check_indices(indices: Value) -> None:
    need(indices.dtype in (np.int16, np.int32, np.int64), "the indices must be int16, int32 or int64")


@lowers(Gather, GatherNd)
def lower_gather(layer: Gather | GatherNd) -> Lowered:
    (table, indices), target = layer.inputs, layer.output
    _check_indices(indices)
    batches, outer, picks, bounds = gather_geometry(layer)
    slices = batches * outer * picks

    def emit_gather(builder: Builder) -> None:
        if slices:
            kernel = kernels.Gather(
                target=target,
                source=table,
                indices=indices,
                batches=batches,
                outer=outer,
                picks=picks,
                depth=len(bounds),
                bounds=bounds,
                slice_bytes=target.nbytes // slices,
                index_bytes=indices.dtype.itemsize,
            )
            builder.add("gather", kernel, fault=out_of_range(bounds))

    return emit_gather


@lowers(WeightedGather)
def lower_weighted_gather(layer: WeightedGather) -> Lowered:
    (batches, outer, bound, inner), indices = layer.extents, layer.inputs[1]
    need_type(is_float32(layer.input), layer.input)
    kernel = kernels.Blend(
        target=layer.output,
        source=layer.input,
        indices=indices,
        weights=layer.optional_input(2) or None,
        batches=batches,
        outer=outer,
        bound=bound,
        inner=inner,
        picks=math.prod(indices.shape[layer.batch_dims : -1]),
        taps=indices.shape[-1],
    )
    return Recipe(layer).step("weighted gather", kernel)


@lowers(ReverseSequence)
def lower_reverse_sequence(layer: ReverseSequence) -> Lowered:
    d, recipe, shape = layer.descriptor, Recipe(layer), layer.input.shape
    batch, steps = (wrap_axis(axis, len(shape)) for axis in (d.m_BatchAxis, d.m_SequenceAxis))
    (first, second), lengths = sorted((batch, steps)), wide_indices(recipe, layer.inputs[1])
    itemsize = min(layer.input.dtype.itemsize, 8)
    kernel = Reversal(
        target=layer.output,
        source=layer.input,
        indices=lengths,
        index_bytes=lengths.dtype.itemsize,
        itemsize=itemsize,
        batch_first=batch < steps,
        outer=math.prod(shape[:first]),
        first=shape[first],
        middle=math.prod(shape[first + 1 : second]),
        second=shape[second],
        run=math.prod(shape[second + 1 :]) * (layer.input.dtype.itemsize // itemsize),
    )
    return recipe.step("reverse", kernel, Fault("a length is more than the sequences' {} steps", (shape[steps],)))
