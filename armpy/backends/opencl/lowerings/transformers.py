"""Fused attention and rotary embeddings, whose operands are views that the shared rewrites have found."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from armpy.backends.compiler.attention import as_strided_attention
from armpy.backends.compiler.lowering import need
from armpy.backends.opencl.abi import Attending
from armpy.backends.opencl.lowering import Lowered, lowers
from armpy.backends.opencl.schedule import Builder, LocalMemory
from armpy.backends.opencl.tiles import attention_tile
from armpy.layers.attention import Attention
from armpy.rewrites.attention import StridedAttention
from armpy.rewrites.rotary import Rotary
from armpy.value import Shape, divide_up

_TARGET, _QUERIES, _KEYS, _VALUES, _MASK, _LENGTHS, _POSITIONS = range(7)
_FARTHEST_POSITION = 1 << 29

lowers(Attention)(as_strided_attention)


def _walk(builder: Builder, loops: Sequence[tuple[int, Shape]], operands: Sequence[int]) -> tuple[Any, int]:
    return builder.walk([extent for extent, _ in loops], [tuple(each[i] for _, each in loops) for i in operands])


@lowers(StridedAttention)
def lower_attention(layer: StridedAttention) -> Lowered:
    need(abs(layer.descriptor.m_FirstPosition or 0) <= _FARTHEST_POSITION, "positions must stay well within 32 bits")
    return functools.partial(_emit_attention, layer=layer)


def _is_aligned(layer: StridedAttention, depth: int, *operands: int) -> bool:
    starts = [number for i in operands for number in (layer.operands[i].view.offset, layer.operands[i].pitch)]
    return math.gcd(depth, *starts, *(strides[i] for _, strides in layer.loops for i in operands)) % 4 == 0


def _emit_attention(builder: Builder, layer: StridedAttention) -> None:
    def located(*operands: int) -> tuple[Any, ...]:
        starts = [layer.operands[operand].view.offset for operand in operands]
        return (*starts, 0)[:4], *_walk(builder, layer.loops, operands)

    d, keys, values, (groups, queries) = layer.descriptor, *layer.operands[_KEYS:_MASK], layer.group_sizes
    tensors = [*map(builder.raw, (layer.output, *layer.inputs[:3])), *map(builder.real, layer.inputs[3:])]
    source_type, tiles, vec4s = tensors[_QUERIES].type, groups * divide_up(queries, 4), divide_up(layer.value_depth, 4)
    largest_group = builder.program("attention", SOURCE=source_type).largest_group
    tile = attention_tile(builder.device.capacity, tiles, layer.key_count, vec4s, largest_group)
    attending = Attending(
        *(groups, queries, layer.key_count, layer.depth, layer.value_depth),
        *(keys.pitch, keys.step, values.pitch, values.step),
        aligned_keys=keys.step == 1 and _is_aligned(layer, layer.depth, _QUERIES, _KEYS),
        aligned_values=values.step == 1 and _is_aligned(layer, layer.value_depth, _VALUES),
        splits=tile.splits,
        causal=bool(d.m_Causal),
        window=min(d.m_Window, 2 * _FARTHEST_POSITION),
        first_position=-layer.length if d.m_FirstPosition is None else d.m_FirstPosition,
        counts_from_end=d.m_FirstPosition is None,
        zero_hidden_rows=bool(d.m_ZeroHiddenRows),
        scale=d.m_Scale or 0.0,
        cap=d.m_LogitCap or 0.0,
    )
    builder.launch(
        "attention",
        (divide_up(vec4s, tile.lanes), divide_up(tiles, tile.tiles)),
        *tensors,
        *located(_TARGET, _QUERIES, _MASK, _POSITIONS),
        *located(_KEYS, _VALUES, _LENGTHS),
        attending,
        LocalMemory(tile.local_bytes),
        multiply_adds=groups * queries * layer.key_count * (layer.depth + layer.value_depth),
        group=(tile.lanes, tile.splits * tile.tiles),
        SOURCE=source_type,
    )


@lowers(Rotary)
def lower_rotary(layer: Rotary) -> Lowered:
    def emit(builder: Builder) -> None:
        tensors = [builder.real(value) for value in (layer.output, *layer.inputs)]
        starts = tuple(first.offset for first, _ in layer.halves)
        halves = tuple(second.offset - first.offset for first, second in layer.halves)
        steps = tuple(1 + half * layer.is_interleaved for half in halves)  # a table may have one entry for a pair
        walk, size = _walk(builder, [*layer.loops, (layer.count, steps)], range(4)), layer.output.size // 2
        builder.launch("rotary", [size], *tensors, starts, halves, *walk, *map(float, layer.factors), size)

    return emit
