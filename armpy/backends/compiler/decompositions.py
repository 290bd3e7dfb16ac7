"""Layers in terms of simpler ones, for a backend that has no kernel for them as they are."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from armpy._kernels.sizes import maximum
from armpy.backends.compiler.lowering import need, need_type
from armpy.layers.base import Movement
from armpy.layers.conversion import Dequantize, Quantize
from armpy.layers.descriptor import Descriptor
from armpy.layers.gather import Gather, GatherNd
from armpy.layers.joining import Concat
from armpy.layers.scatter import DynamicUpdateSlice
from armpy.layers.slicing import ReverseV2
from armpy.network.graph import AnyLayer
from armpy.value import Shape, Value, is_scaled


def in_float32(layer: AnyLayer, inputs: Iterable[int] = (0,)) -> list[AnyLayer]:
    """A quantized layer as its float32 form, between conversions."""
    inner, before = copy.copy(layer), []
    inner.inputs, inner.outputs = list(layer.inputs), [Value(layer.output.shape, np.float32)]
    need_type(is_scaled(layer.output), layer.output)
    for index in inputs:
        source = layer.inputs[index]
        need_type(is_scaled(source), source)
        if source.is_constant:
            inner.inputs[index] = Value.constant(source.decode(source.data))
        else:
            inner.inputs[index] = Value(source.shape, np.float32)
            before.append(Dequantize(Descriptor(), [source], [inner.inputs[index]], layer.name))
    return [*before, inner, Quantize(Descriptor(), inner.outputs, layer.outputs, layer.name)]


def plain_moves(layer: Movement[Any]) -> list[AnyLayer] | None:
    """None if strided copies do all of the layer's work. A Concat that rescales gets Quantize layers."""
    if isinstance(layer, (DynamicUpdateSlice, ReverseV2)):
        need(layer.inputs[-1].is_constant, "its last input, which says where to copy, is not constant")
    if not (isinstance(layer, Concat) and layer.rescaled_inputs):
        return None
    joined, conversions = copy.copy(layer), []
    joined.inputs = list(layer.inputs)
    for index in layer.rescaled_inputs:
        joined.inputs[index] = layer.output.like(layer.inputs[index].shape)
        conversions.append(Quantize(Descriptor(), [layer.inputs[index]], [joined.inputs[index]], layer.name))
    return [*conversions, joined]


def gather_geometry(layer: Gather | GatherNd) -> tuple[int, int, int, Shape]:
    """(batches, outer, picks, bounds)

    The table is [batches, outer, *bounds, slice], and the indices are [batches, picks, len(bounds)].
    """
    table, indices = layer.inputs
    if isinstance(layer, GatherNd):
        return 1, 1, math.prod(indices.shape[:-1]), table.shape[: indices.shape[-1]]
    batches, outer, size, _ = layer.extents
    outer = maximum(outer, 1)  # an empty table still has its indices checked
    return batches, outer, math.prod(indices.shape[layer.batch_dims :]), (size,)


def reduction_passes(shape: Shape, axes: tuple[int, ...]) -> list[tuple[int, int]]:
    """(count, inner) for each run of neighbouring axes to reduce, from the outermost."""
    passes = []
    for reduced, run in itertools.groupby(range(len(shape)), lambda axis: axis in axes):
        first, *_ = neighbours = list(run)
        if reduced:
            passes.append((math.prod(shape[first : neighbours[-1] + 1]), math.prod(shape[neighbours[-1] + 1 :])))
    return passes or [(1, math.prod(shape))]
