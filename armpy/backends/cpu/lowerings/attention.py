"""Attention on the fused kernel."""

from __future__ import annotations

import functools
import math
from typing import Any

from armpy._kernels.signatures import transformers as kernels
from armpy._kernels.sizes import is_fixed, select
from armpy.backends.compiler.attention import as_strided_attention
from armpy.backends.compiler.places import Buffer, Place
from armpy.backends.compiler.strided import View
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings.movement import place_of
from armpy.layers.attention import Attention
from armpy.rewrites.attention import HIDING_GAP, StridedAttention
from armpy.value import Value, divide_up, round_up

_MOST_DECODED_QUERIES = 8
_FEW_QUERIES = 3  # with more, and few keys, the sums across lanes cost more than idle lanes do
_PIECES = 8  # of the keys, where there are too few heads for threads to share. It must be a power of two.
_FEW_GROUPS = 16
_MANY_KEYS = 256
_MILD_BIAS = 1000
_OPERANDS = "target", "queries", "keys", "values", "mask", "lengths"
_KEYS, _VALUES, _MASK = 2, 3, 4


lowers(Attention)(as_strided_attention)


@lowers(StridedAttention)
def lower_strided_attention(layer: StridedAttention) -> Lowered:
    return functools.partial(_emit, layer=layer)


def _may_hide_keys(mask: Value) -> bool:
    """Not a constant bias by position, which then needs no scan."""
    if not (mask and mask.is_constant):
        return bool(mask)
    return not (-_MILD_BIAS < mask.data.min() <= mask.data.max() < _MILD_BIAS and mask.data.any())


def _visibility(builder: Builder, mask: Value, key_count: int, gap: float) -> Place:
    """Layers that share a mask share its scan, within one loop over images or outside all."""
    scans: list[tuple[int, Place]] = builder.derived.setdefault(("visibility", mask, gap, builder.loop), [])
    for count, place in scans:
        if count == key_count:
            return place
    rows = mask.size // key_count
    place = Place(Buffer(rows * divide_up(key_count, kernels.CHUNK_KEYS)))
    builder.add(
        "scan mask", kernels.MaskScan(target=place, source=mask, rows=rows, key_count=key_count, hiding_gap=gap)
    )
    scans.append((key_count, place))
    return place


def _pieces(layer: StridedAttention, groups: int, queries: int, lanes: int) -> int:
    """It depends on no thread count, since it changes the order of the sums."""
    is_dense = 1
    for rows in layer.operands[_KEYS : _VALUES + 1]:
        is_dense &= (rows.pitch == 1) | (rows.step == 1)
    is_decoding = is_dense & (queries <= min(max(lanes // 2, 3), _MOST_DECODED_QUERIES))
    is_decoding &= (queries <= _FEW_QUERIES) | (layer.key_count > 2 * lanes)
    return is_decoding * select((groups < _FEW_GROUPS) & (layer.key_count >= _MANY_KEYS), _PIECES, 1)


def _emit(builder: Builder, layer: StridedAttention) -> None:
    d, keys, values, lanes = layer.descriptor, layer.operands[_KEYS], layer.operands[_VALUES], builder.variant.lanes
    extents, mask = [extent for extent, _ in layer.loops], layer.inputs[3]
    groups, queries = layer.group_sizes
    *arrays, positions = zip(*(strides for _, strides in layer.loops), strict=True)
    strides = [[4 * stride for stride in array] for array in arrays]
    chunks = divide_up(layer.key_count, kernels.CHUNK_KEYS)
    is_scanned = _may_hide_keys(mask)
    strides.insert(_MASK + 1, [stride // layer.key_count * chunks * is_scanned for stride in arrays[_MASK]])
    # Where positions hide keys too, a row's highest bias may be on one of those.
    gap = math.inf if d.m_Causal or d.m_Window or layer.inputs[-1] else HIDING_GAP
    pieces = _pieces(layer, groups, queries, lanes)
    fields: dict[str, Any] = {
        name: place_of(builder, View(value, 4 * rows.view.offset, ()))
        for name, value, rows in zip(_OPERANDS, (layer.output, *layer.inputs), layer.operands, strict=False)
        if value
    }
    if is_scanned:
        fields["visibility"] = _visibility(builder, mask, layer.key_count, gap)
    if may_split := not is_fixed(pieces) or pieces > 1:
        size = 4 * groups * pieces * queries * (round_up(layer.value_depth, lanes) + 2)
        fields["partials"] = Place(Buffer((pieces > 1) * size))
    kernel = kernels.Attention(
        **fields,
        rank=len(extents) - 2,
        extents=extents,
        strides=[*strides, positions],
        key_count=layer.key_count,
        depth=layer.depth,
        value_depth=layer.value_depth,
        key_pitch=4 * keys.pitch,
        key_step=4 * keys.step,
        value_pitch=4 * values.pitch,
        value_step=4 * values.step,
        scale=d.m_Scale or 0.0,
        cap=d.m_LogitCap or 0.0,
        hiding_gap=gap,
        causal=bool(d.m_Causal),
        window=d.m_Window,
        first_position=-layer.length if d.m_FirstPosition is None else d.m_FirstPosition,
        counts_from_end=d.m_FirstPosition is None,
        zero_hidden_rows=bool(d.m_ZeroHiddenRows),
        pieces=pieces,
        may_round=builder.rounds_to_bfloat16,
    )
    products = groups * queries * layer.key_count * (layer.depth + layer.value_depth)
    builder.add("attention", kernel, multiply_adds=products)
    if may_split:
        with builder.when(pieces > 1):
            builder.add("merge attention", kernels.AttentionMerge(**vars(kernel)))
