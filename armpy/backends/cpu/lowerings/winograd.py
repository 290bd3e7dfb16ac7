"""3x3 and 4x4 convolutions with fewer multiplications."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armpy._kernels import packing
from armpy._kernels.codes import Arithmetic
from armpy.backends.cpu import panels
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.layout import Blocks, Form, Geometry
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.machine import Variant
from armpy.backends.cpu.memory import round_up, temporary
from armpy.backends.cpu.step import Step
from armpy.backends.cpu.table import Builder
from armpy.backends.weights import centered_filters, real_filters
from armpy.layers.window import Window
from armpy.value import divide_up

_POINTS, _FRACTIONS = (0, 1, -1, 2, -2), [1 / 4, -1 / 6, -1 / 6, 1 / 24, 1 / 24, 1]
# For each patch size: the filter transform in whole numbers, and the fraction that each of its rows leaves out.
_FILTER_TRANSFORMS = {
    2: ([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], [1 / 2] * 4),
    3: ([*([1, p, p**2, p**3] for p in _POINTS), [0, 0, 0, 1]], _FRACTIONS),
    4: ([*([1, p, p**2] for p in _POINTS), [0, 0, 1]], _FRACTIONS),
}
_PATCH_SIZES = {(3, 3): (2, 4), (4, 4): (3,)}  # for each window
_EXACT_SUM_BITS = {2: 29, 4: 25}  # what the output transform's scaling leaves of 31
_CYCLES_TO_STREAM_A_BYTE = 0.19  # from memory: the transformed weights of a network rarely fit the last cache
_USUAL_PATCHES, _MOST_PATCHES = 24, 64  # in a block
_TRANSFORM_CYCLES = 2.2  # for one vector at one position, in or out


def _span(size: int) -> int:
    return len(_FILTER_TRANSFORMS[size][0])


def _patches(geometry: Geometry, size: int) -> Geometry:
    window = Window((_span(size),) * 2, (size,) * 2, (1, 1), geometry.window.before, (0, 0))
    return geometry._replace(
        rows=divide_up(geometry.rows, size), columns=divide_up(geometry.columns, size), window=window
    )


def best_patch_size(epilogue: Epilogue, geometry: Geometry, variant: Variant, rival: float) -> int:
    """The size with the lowest estimate of cycles, or 0 if none beats `rival` times the direct kernel's."""
    layer, window = epilogue.core, geometry.window
    if window.size not in _PATCH_SIZES or window.stride != (1, 1) or window.dilation != (1, 1):
        return 0
    if layer.is_quantized and (window.size != (3, 3) or (variant.exact_quads and variant.signed_quad_inputs)):
        return 0  # on Arm a product of pairs costs four of bytes
    inputs, outputs = geometry.channels, divide_up(layer.output_channels, variant.lanes)
    steps = divide_up(inputs, 2) if layer.is_quantized else inputs
    direct_steps = divide_up(inputs, 4) if layer.is_quantized and variant.exact_quads else steps
    cycles = 0.64 if layer.is_quantized and not variant.exact_quads else 0.5

    def estimate(rows: int, positions: int, depth: int, overhead: float) -> float:
        weight_bytes = positions * depth * outputs * variant.vector_bytes
        streaming = geometry.images * weight_bytes * _CYCLES_TO_STREAM_A_BYTE * (weight_bytes > variant.cache_bytes)
        return max(rows * positions * outputs * (depth + 4) * cycles, streaming) + rows * positions * overhead

    costs = {0: rival * estimate(geometry.pixels, 1, math.prod(window.size) * direct_steps, 0)}
    for size in _PATCH_SIZES[window.size]:
        overhead = _TRANSFORM_CYCLES * (divide_up(steps, variant.lanes) + outputs) + 1
        if _USUAL_PATCHES * _span(size) ** 2 * outputs * variant.vector_bytes > variant.cache_bytes:
            overhead *= 3  # a block's products leave the second cache
        costs[size] = 1.1 * estimate(_patches(geometry, size).pixels, _span(size) ** 2, steps, overhead)
    if not layer.is_quantized and clamp_magnifies_rounding(epilogue):
        costs = {size: cost for size, cost in costs.items() if size <= 2}
    return next(size for size in sorted(costs, key=costs.__getitem__) if not size or _is_exact(layer, size))


def clamp_magnifies_rounding(epilogue: Epilogue) -> bool:
    """Large patches err by about 1e-5 of a typical sum, which is too much beside results clamped far below that."""
    reach = max(-epilogue.low, epilogue.high)
    if reach == np.inf:
        return False
    filters = real_filters(epilogue.core)
    return bool(np.square(filters, dtype=np.float32).sum() / len(filters) > (3 * reach) ** 2)


def _is_exact(layer: Any, size: int) -> bool:
    """Whether no input can make an integer sum wrap once the output transform has scaled it."""
    if not layer.is_quantized or 255 * 255 * layer.depth < 1 << _EXACT_SUM_BITS[size]:
        return True
    filters = centered_filters(layer)
    positive = weighted.column_sums(np.maximum(filters, 0, out=temporary(filters.shape, filters.dtype)))
    largest = max(positive.max(), (positive - weighted.column_sums(filters)).max())
    return bool(255 * int(largest) < 1 << _EXACT_SUM_BITS[size])


def _pack(builder: Builder, layer: Any, size: int, tile_rows: int) -> panels.Panels:
    """The panels lie position by position, and so does their table."""
    variant, (whole, fractions) = builder.variant, _FILTER_TRANSFORMS[size]
    if layer.is_quantized:
        filters, matrix = temporary(layer.filter_shape, np.int16), np.array(whole, np.int16)
        filters[...] = centered_filters(layer)
    else:
        filters = weighted.plain_filters(builder, layer)
        matrix = (np.array(whole) * np.array(fractions)[:, np.newaxis]).astype(np.float32)
    outputs, inputs, span = len(filters), filters.shape[3], _span(size)
    transformed = temporary((span, span, outputs, inputs), filters.dtype)
    packing.transform_filters(filters, matrix, transformed)
    arithmetic = Arithmetic.PAIRS if layer.is_quantized else Arithmetic.FLOATS
    words = panels.as_words(transformed.reshape(-1, 1, inputs), arithmetic, variant)
    table = panels.panel_table(panels.panel_widths(outputs, tile_rows, variant) * span**2)
    packed = panels.pack(words, table, 1, variant, builder.weights)
    packed.table[:, panels.COLUMN] %= outputs
    return packed


def emit_winograd(builder: Builder, epilogue: Epilogue, geometry: Geometry, size: int) -> None:
    layer, variant, patches = epilogue.core, builder.variant, _patches(geometry, size)
    arithmetic = Arithmetic.PAIRS if layer.is_quantized else Arithmetic.FLOATS
    tile_rows, positions, channels = min(patches.rows * patches.columns, 5), _span(size) ** 2, layer.output_channels
    tile_rows = max(tile_rows, 2)
    key = "winograd", layer.type, size, tile_rows, layer.is_quantized, layer.weights.quantization
    packed = builder.shared(layer.weights.stored, key, lambda: _pack(builder, layer, size, tile_rows))
    form = Form.of(layer.input, arithmetic, variant)
    position_bytes = round_up(geometry.channels * form.itemsize, variant.vector_bytes)
    padded_channels = round_up(channels, variant.lanes)
    fitting = variant.cache_bytes // 2 // (positions * (position_bytes + 4 * padded_channels))
    small_weights = packed.weights.nbytes < variant.cache_bytes // 4
    blocks = Blocks(patches, form, min(max(fitting, 16), _MOST_PATCHES) if small_weights else 49, in_place=False)
    panel_count = len(packed.table) // positions
    work = patches.pixels * positions * (padded_channels // variant.lanes) * (position_bytes / 4 + 12)
    threads = builder.threads_for(work)
    shares = min(threads, panel_count) if patches.pixels < 32 * threads and not small_weights else 1
    # An odd number of cache lines between patches keeps a tile's rows in different sets.
    patch_bytes = round_up(positions * position_bytes) | 64
    product_bytes = round_up(positions * 4 * padded_channels) | 64
    products_offset = blocks.staged_bytes + blocks.pixels * patch_bytes
    sums_offset = products_offset + blocks.pixels * product_bytes
    parameters = {
        "layout": blocks.layout(),
        "finish": epilogue.finish(channels, variant),
        "plain": weighted.plain_shape(layer, geometry.runs()),
        "multiply": variant.tiles.multiplier(arithmetic),
        "integer": layer.is_quantized,
        "size": size,
        "height": geometry.rows,
        "width": geometry.columns,
        "channels": channels,
        "image_bytes": layer.input.nbytes // geometry.images,
        "patch_bytes": patch_bytes,
        "position_bytes": position_bytes,
        "panels": panel_count,
        "shares": shares,
        "products_offset": products_offset,
        "product_bytes": product_bytes,
        "sums_offset": sums_offset,
    }
    bias, scales = weighted.column_terms(builder, layer, form.zero)
    operands = [
        *weighted.finish_operands(builder, epilogue, builder.operand(layer.input), packed.weights, bias, scales),
        packed.table,
        4 * packed.steps,
        blocks.pixel_offsets(),
        np.arange(blocks.pixels, dtype=np.int32) * patch_bytes,
        None if layer.is_quantized else weighted.plain_filters(builder, layer),
    ]
    builder.add(
        Step(
            f"winograd {size}x{size} {arithmetic.name.lower()}",
            variant.winograd.winograd(parameters),
            operands,
            shares * blocks.units,
            work,
            sums_offset + 4 * size * size * blocks.columns * padded_channels,
            most_tasks=max(patches.pixels // blocks.pixels, 1) if shares == 1 else 1,
            multiply_adds=layer.output.size * layer.depth,
            arithmetic=arithmetic,
        )
    )
