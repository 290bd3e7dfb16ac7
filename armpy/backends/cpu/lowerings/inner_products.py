"""Convolutions and fully connected layers whose groups have too few outputs for the GEMM tiles."""

from __future__ import annotations

import numpy as np

from armpy._kernels.signatures.codes import Arithmetic
from armpy._kernels.signatures.gemm import InnerProducts
from armpy._kernels.sizes import holds
from armpy.backends.compiler.weights import Filtered, real_filters
from armpy.backends.cpu import panels
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.formats import labelled
from armpy.backends.cpu.geometry import Geometry, form_of
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.dynamic_range import quantizes_images, quantizes_rows
from armpy.backends.cpu.machine import Variant
from armpy.value import Array, divide_up, is_bytes

_DOT_WIDTH = 4
# In multiply-add instructions:
_LONE_VECTOR_COST = 1.6  # of a GEMM tile that is one vector wide, and so loads an input for each
_WORD_PAIR_COST = 1.2  # where it loads two at once, and fills most of a wide vector
_FOLD_COST = 4  # for each output
_LOAD_COST = 2.5  # of a vector of inputs, which seldom lies in one cache line


def _word(layer: Filtered) -> int:
    return 4 if layer.is_quantized else 1


def _weight_offset(layer: Filtered) -> int:
    """What each weight is more than its stored byte, once that is made signed."""
    return 128 * (layer.weights.dtype == np.uint8) - layer.weights.zero_point if layer.is_quantized else 0


def _group_lanes(layer: Filtered, geometry: Geometry, groups: int, variant: Variant) -> int:
    """The lanes that a group takes in a shuffle panel, or 0 if it does not suit one."""
    size = layer.output_channels // groups
    if groups == 1 or size != geometry.channels // groups or size & (size - 1) or _weight_offset(layer):
        return 0
    if 2 * geometry.channels <= _word(layer) * variant.lanes and size > _DOT_WIDTH:  # half the lanes are idle
        return 0
    return size // _word(layer) if 1 < size < variant.lanes else 0


def _has_arithmetic(layer: Filtered, geometry: Geometry, groups: int, variant: Variant) -> bool:
    """Plain floats, or bytes to bytes with one zero point for the weights."""
    if not layer.is_quantized:
        is_dynamic = quantizes_images(layer, geometry, variant) or (groups == 1 and quantizes_rows(layer, geometry))
        return not (is_dynamic or weighted.is_zero_filled(layer))
    zero_points = layer.weight_quantization.zero_points
    return variant.exact_dot_i8 and is_bytes(layer.output) and bool((zero_points == zero_points[0]).all())


def suits_inner_products(layer: Filtered, geometry: Geometry, groups: int, variant: Variant) -> bool:
    outputs = layer.output_channels // groups
    if outputs > variant.lanes and not (layer.is_quantized and layer.weights.zero_point):
        return False
    if not _has_arithmetic(layer, geometry, groups, variant):
        return False
    if _group_lanes(layer, geometry, groups, variant):
        return True
    words = divide_up(layer.depth // geometry.runs(groups), _word(layer))
    vectors = geometry.runs(groups) * divide_up(words, variant.lanes)
    is_long = groups == 1 or outputs > variant.lanes
    if is_long and _weight_offset(layer) and vectors > 2 and holds(geometry.pixels == 1):
        return True  # reading the weights is all the work, and the tiles' would take 9 bits
    count = divide_up(outputs, _DOT_WIDTH) + bool(_weight_offset(layer))
    dots = vectors * (outputs + _LOAD_COST * count) + _FOLD_COST * (outputs + count)
    cost = _WORD_PAIR_COST if outputs > 2 * _DOT_WIDTH and words % 2 == 0 else _LONE_VECTOR_COST
    return bool(outputs <= variant.lanes and dots < geometry.runs(groups) * words * cost)


def _stored_filters(layer: Filtered) -> Array:
    if not layer.is_quantized:
        return real_filters(layer).astype(np.float32, copy=False)
    return np.asarray(layer.filters if layer.weights.dtype == np.int8 else (layer.filters ^ 128).view(np.int8))


def _dot_panels(filters: Array, groups: int, size: int) -> tuple[Array, list[Array]]:
    """From [output][run][input], with `size` inputs in a vector. The panels of one width come as one array."""
    outputs, runs, run = filters.shape
    whole = np.zeros((groups, outputs // groups, runs, divide_up(run, size) * size), filters.dtype)
    whole.reshape(outputs, runs, -1)[..., :run] = filters
    count, rest = divmod(outputs // groups, _DOT_WIDTH)
    table = panels.panel_table(([_DOT_WIDTH] * count + [rest] * bool(rest)) * groups)
    table[:, panels.WEIGHTS] = table[:, panels.COLUMN] * whole[0, 0].nbytes
    table[:, panels.OFFSETS] = table[:, panels.COLUMN] // (outputs // groups) * run * filters.itemsize
    vectors = whole[0, 0].size // size
    wide = whole[:, : count * _DOT_WIDTH].reshape(groups, count, _DOT_WIDTH, vectors, size)
    narrow = whole[:, count * _DOT_WIDTH :].reshape(groups, 1, rest, vectors, size)
    return table, [part.swapaxes(2, 3).reshape(groups, part.size // groups) for part in (wide, narrow)]


def _shuffle_panels(filters: Array, group_lanes: int, variant: Variant) -> tuple[Array, list[Array]]:
    """From [output][tap][input]."""
    outputs, taps, slots = filters.shape
    word = slots // group_lanes
    size = word * variant.lanes
    count = divide_up(outputs, size)
    whole = np.zeros((count, size, taps, group_lanes, word), filters.dtype)
    whole.reshape(-1, taps, slots)[:outputs] = filters
    slot, lane = np.ogrid[:slots, : variant.lanes]
    picked = whole[:, word * (lane ^ slot % group_lanes) + slot // group_lanes, :, lane % group_lanes]
    table = panels.panel_table([size] * (count - 1) + [outputs - size * (count - 1)])
    table[:, panels.WEIGHTS] = np.arange(count) * whole[0].nbytes
    table[:, panels.OFFSETS] = np.arange(count) * variant.vector_bytes
    return table, [picked.transpose(2, 3, 0, 1, 4).reshape(count, -1)]


def emit_inner_products(builder: Builder, epilogue: Epilogue[Filtered], geometry: Geometry, groups: int) -> None:
    layer, variant, runs = epilogue.core, builder.variant, geometry.runs(groups)
    arithmetic = Arithmetic.DOT_I8 if layer.is_quantized else Arithmetic.FMA_F32
    outputs, run, offset = layer.output_channels, layer.depth // runs, _weight_offset(layer)
    group_lanes = _group_lanes(layer, geometry, groups, variant)

    def pack() -> tuple[Array, Array]:
        filters = _stored_filters(layer).reshape(outputs, runs, run)
        if group_lanes:
            table, parts = _shuffle_panels(filters, group_lanes, variant)
        else:
            table, parts = _dot_panels(filters, groups, _word(layer) * variant.lanes)
        nbytes = sum(part.nbytes for part in parts)
        packed = builder.allocator.take(nbytes)[:nbytes]
        np.concatenate(parts, 1, out=packed.view(filters.dtype).reshape(len(parts[0]), -1))
        return table, packed

    key = "inner products", layer.type, layer.output_axis, layer.is_quantized, layer.weights.quantization, runs, groups
    table, packed = builder.shared(layer.weights.stored, key, pack)
    form, zero = form_of(layer.input, arithmetic, variant)
    kernel = InnerProducts(
        **weighted.weighted_fields(builder, epilogue, geometry, *weighted.column_terms(builder, layer, zero), outputs),
        source=layer.input,
        weights=packed,
        panels=table,
        ones=np.ones(packed.nbytes // outputs, np.int8) if offset else None,
        form=form,
        outputs=outputs,
        runs=runs,
        run=run,
        panel_count=len(table),
        weight_bytes=packed.nbytes,
        arithmetic=arithmetic,
        group_lanes=group_lanes,
        weight_offset=offset,
    )
    builder.add(
        labelled("GEMM", arithmetic) + (" shuffled groups" if group_lanes else " dot products"),
        kernel,
        rows=geometry.rows_of(layer.input, layer.output),
        multiply_adds=layer.output.size * layer.depth,
        arithmetic=arithmetic,
    )
