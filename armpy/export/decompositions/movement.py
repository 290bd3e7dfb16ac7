"""Layers that copy, as simpler ones."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.backends.compiler.decompositions import plain_moves
from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.parts import Parts
from armpy.export.decompositions.registry import decomposes
from armpy.layers.base import Movement
from armpy.layers.blocks import ChannelShuffle
from armpy.layers.construction import OneHot
from armpy.layers.elementwise import (
    Comparison,
    ComparisonDescriptor,
    ComparisonOperation,
    Select,
    SelectDescriptor,
)
from armpy.layers.gather import Gather, GatherDescriptor, GatherNd
from armpy.layers.joining import Concat, CreateDescriptorForConcatenation, Splitter, Stack
from armpy.layers.padding import Dilate, Pad
from armpy.layers.permutation import Transpose
from armpy.layers.regions import stored_scalar
from armpy.layers.scatter import DynamicUpdateSlice, ScatterNd, ScatterNdFunction
from armpy.layers.shape import BroadcastTo, Reshape, Tile, TileDescriptor
from armpy.layers.slicing import Slice, SliceDescriptor
from armpy.network.graph import AnyLayer
from armpy.rewrites.channels import taken
from armpy.rewrites.transposes import ranked
from armpy.value import Value, all_constant, is_scaled

_MOST_GATHERED = 1 << 22  # the indices are in the file


def copied_inputs(layer: AnyLayer) -> Sequence[int]:
    """The inputs whose elements reach the output. The others say where."""
    if isinstance(layer, (Concat, Stack, Pad, Dilate)):
        return range(len(layer.inputs))
    return (1, 2) if isinstance(layer, Select) else (0, 1) if isinstance(layer, DynamicUpdateSlice) else (0,)


def copied_values(layer: AnyLayer) -> list[Value]:
    return [*(layer.inputs[index] for index in copied_inputs(layer)), *layer.outputs]


def relabelled(parts: Parts, value: Value, like: Value) -> Value:
    """The same stored values, with another's scale."""
    if value.quantization == like.quantization:
        return value
    parts.finish(value, target := like.like(value.shape))
    return target


def joined(parts: Parts, values: Sequence[Value], axis: int) -> Value:
    return parts.add(Concat, CreateDescriptorForConcatenation([value.shape for value in values], axis), *values)


def sliced(parts: Parts, value: Value, axis: int, start: int, count: int) -> Value:
    begin, size = [0] * value.rank, list(value.shape)
    begin[axis], size[axis] = start, count
    if value.is_constant and (scaling := value.quantization) and not scaling.per_tensor:
        return taken(value, axis, np.arange(start, start + count))
    return parts.add(Slice, SliceDescriptor(begin, size), value)


@decomposes(Movement, Gather, GatherNd, Select)
def in_one_scale(layer: Any) -> Sequence[AnyLayer]:
    if isinstance(layer, Concat) and layer.rescaled_inputs:
        return plain_moves(layer) or ()
    need(not isinstance(layer, Reshape) and len({v.quantization for v in copied_values(layer)}) > 1, "it has one scale")
    plain = next((value for value in copied_values(layer)[::-1] if is_scaled(value)), Value((), layer.output.dtype))
    parts, inner, copied = Parts(layer), copy.copy(layer), copied_inputs(layer)
    inner.inputs = [relabelled(parts, v, plain) if i in copied else v for i, v in enumerate(layer.inputs)]
    inner.outputs = [plain.like(value.shape) for value in layer.outputs]
    parts.append(inner)
    for result, output in zip(inner.outputs, layer.outputs, strict=True):
        parts.finish(result, output)
    return parts


@decomposes(Splitter)
def splitter(layer: Splitter) -> Parts:
    parts, d = Parts(layer), layer.descriptor
    for origin, size, output in zip(d.m_ViewOrigins, d.m_ViewSizes, layer.outputs, strict=True):
        parts.finish(parts.add(Slice, SliceDescriptor(origin, size), layer.input, like=layer.input), output)
    return parts


@decomposes(Stack)
def stack(layer: Stack) -> Parts:
    parts, shape, axis = Parts(layer), list(layer.output.shape), layer.descriptor.m_Axis % layer.output.rank
    shape[axis] = 1
    slabs = [relabelled(parts, parts.viewed(value, tuple(shape)), layer.output) for value in layer.inputs]
    return parts.finish(joined(parts, slabs, axis), layer.output)


@decomposes(Concat)
def concat_of_vectors(layer: Concat) -> Parts:
    need(not all(value.rank for value in layer.inputs), "it joins no scalar")
    parts, inner = Parts(layer), copy.copy(layer)
    inner.inputs = [parts.viewed(value, value.shape or (1,)) for value in layer.inputs]
    parts.append(inner)
    return parts


@decomposes(ChannelShuffle)
def channel_shuffle(layer: ChannelShuffle) -> Parts:
    parts, shape, groups = Parts(layer), layer.input.shape, layer.descriptor.m_NumGroups
    axis = layer.descriptor.m_Axis % len(shape)
    grouped = (math.prod(shape[:axis]), groups, shape[axis] // groups, math.prod(shape[axis + 1 :]))
    return parts.finish(parts.transposed(parts.viewed(layer.input, grouped), (0, 2, 1, 3)), layer.output)


@decomposes(BroadcastTo)
def broadcast_to(layer: BroadcastTo) -> Parts:
    parts, wanted = Parts(layer), layer.output.shape or (1,)
    shape = (1,) * (len(wanted) - layer.input.rank) + layer.input.shape
    multiples = [whole if size == 1 else 1 for size, whole in zip(shape, wanted, strict=True)]
    return parts.finish(parts.add(Tile, TileDescriptor(multiples), parts.viewed(layer.input, shape)), layer.output)


@decomposes(Transpose)
def transpose_with_fewer_axes(layer: Transpose) -> Parts:
    """Axes that stay neighbours become one."""
    shape, order = layer.input.shape, [axis for axis in layer.order if layer.input.shape[axis] != 1]
    places = ranked(ranked(order))
    starts = [i for i, place in enumerate(places) if not i or place != places[i - 1] + 1]
    runs = [order[start:end] for start, end in zip(starts, [*starts[1:], len(order)], strict=False)]
    need(len(runs) < len(shape), "it has the fewest axes already")
    parts, source = Parts(layer), sorted(runs)
    merged = parts.viewed(layer.input, tuple(math.prod(shape[axis] for axis in run) for run in source))
    return parts.finish(
        parts.transposed(merged, list(map(source.index, runs))) if len(runs) > 1 else merged, layer.output
    )


@decomposes(Movement, ScatterNd)
def as_a_gather(layer: AnyLayer) -> Parts:
    """Run on the positions of its inputs' elements, the layer says where each output element comes from."""
    copied = (0, 2) if isinstance(layer, ScatterNd) else copied_inputs(layer)
    d, sources = layer.descriptor, [layer.inputs[index] for index in copied]
    if isinstance(layer, ScatterNd):
        need(d.m_Function == ScatterNdFunction.Update and d.m_InputEnabled, "it does not only copy")
    need(len({value.quantization for value in sources + layer.outputs}) == 1, "it copies between different scales")
    need(all_constant(v for i, v in enumerate(layer.inputs) if i not in copied), "its positions are not constant")
    need(not isinstance(layer, (Reshape, Slice)) or layer.input.rank > 1, "it has no simpler form")
    need(0 < sum(value.size for value in sources + layer.outputs) <= _MOST_GATHERED, "it is too large to list")
    probe, start = copy.copy(layer), 1
    probe.inputs, probe.outputs = list(layer.inputs), [Value(value.shape, np.int32) for value in layer.outputs]
    for index, value in zip(copied, sources, strict=True):
        probe.inputs[index] = Value.constant(np.arange(start, start + value.size, dtype=np.int32).reshape(value.shape))
        start += value.size
    filler = layer.output.zero_point if "Batch" in layer.type else getattr(d, "m_PadValue", 0)
    if isinstance(layer, Pad):
        probe.descriptor = d.replace(m_PadValue=0)
    parts = Parts(layer)
    first = layer.output.like((1,), stored_scalar(filler, layer.output.dtype).reshape(1))
    table = joined(parts, [first, *(parts.viewed(value, (value.size,)) for value in sources)], 0)
    for places, output in zip(probe.compute([value.data for value in probe.inputs]), layer.outputs, strict=True):
        parts.finish(parts.add(Gather, GatherDescriptor(), table, Value.constant(places.ravel())), output)
    return parts


@decomposes(OneHot)
def one_hot(layer: OneHot) -> Parts:
    parts, (indices, on, off), shape = Parts(layer), layer.inputs, layer.output.shape
    axis = layer.descriptor.m_Axis % len(shape)
    steps = np.arange(shape[axis], dtype=indices.dtype).reshape(-1, *[1] * (len(shape) - axis - 1))
    spread = parts.viewed(indices, (*shape[:axis], 1, *shape[axis + 1 :]))
    hot = parts.add(Comparison, ComparisonDescriptor(ComparisonOperation.Equal), spread, Value.constant(steps))
    return parts.finish(
        parts.add(Select, SelectDescriptor(), hot, parts.viewed(on, ()), parts.viewed(off, ())), layer.output
    )
