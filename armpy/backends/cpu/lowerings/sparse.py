"""Convolutions and fully connected layers whose input is expected to be mostly zeros."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy._kernels.codes import Arithmetic, Staging
from armpy.backends.cpu import panels
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.layout import Blocks, Form, Geometry
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.memory import round_up
from armpy.backends.cpu.step import Step
from armpy.backends.cpu.table import Builder
from armpy.backends.weights import real_filters
from armpy.value import Array, divide_up, is_float32

_LINE_COLUMNS = 16
_FEWEST_LINES, _MOST_LINES = 3, 6  # of a panel: enough sums in flight, and few enough for the registers
_CHUNK_BYTES = 20 << 10  # of weights, in the first cache
_LONGEST_CHUNK = 64
_BLOCK_PIXELS = 200
_FEWEST_PIXELS = 16
_DEEP_CHANNELS = 256
_PADDED_ENOUGH = 1.25


def sparse_cost(builder: Builder, layer: Any, geometry: Geometry) -> float | None:
    """The time beside the direct kernel's, or None where this one does not apply.

    In trained networks about half of a ReLU's outputs are zero, and two thirds in the deep, wide layers. With none
    the kernel takes a fifth longer than the direct one. It loads a vector for each product, which narrow ones cannot.
    """
    wide = layer.output_channels > (_FEWEST_LINES - 1) * _LINE_COLUMNS and geometry.channels >= _LONGEST_CHUNK
    if not wide or geometry.pixels < _FEWEST_PIXELS or builder.variant.lanes < 8:
        return None
    if is_float32(layer.weights):
        return (0.45 if geometry.channels >= _DEEP_CHANNELS else 0.7) if layer.input in builder.rectified else None
    # Four bytes are seldom all zero, so those gain only in the deep layers, where padding is a large part too.
    source, weights = layer.input, layer.weights
    exact = builder.variant.exact_quads and weights.dtype == np.int8 and not weights.quantization.zero_points.any()
    if not (exact and source.dtype == np.uint8 and source.zero_point == 0 and geometry.channels % 4 == 0):
        return None
    padded = geometry.extent(0, geometry.rows) * geometry.extent(1, geometry.columns)
    small = padded > _PADDED_ENOUGH * geometry.height * geometry.width
    return 0.8 if small and geometry.channels >= _DEEP_CHANNELS else None


def _panel_widths(columns: int) -> list[int]:
    lines = divide_up(columns, _LINE_COLUMNS)
    count = divide_up(lines, _MOST_LINES)
    count += count % 2 and lines >= 4 * (count + 1)  # so that two threads can share them
    widths = [(lines // count + (index < lines % count)) * _LINE_COLUMNS for index in range(count)]
    return [*widths[:-1], columns - sum(widths[:-1])]


def _arithmetic(layer: Any) -> int:
    return int(Arithmetic.QUADS if layer.is_quantized else Arithmetic.FLOATS)


def _pack(builder: Builder, layer: Any, widths: list[int]) -> tuple[Array, Array]:
    filters = (layer.filters if layer.is_quantized else real_filters(layer)).reshape(layer.output_channels, 1, -1)
    (words,), table = panels.as_words(filters, _arithmetic(layer), builder.variant), panels.panel_table(widths)
    every_step = np.ones((len(table), words.shape[1]), np.uint8)
    return table, panels.lay_out(words, every_step, table, _LINE_COLUMNS, builder.weights)


def emit_sparse(builder: Builder, epilogue: Epilogue, geometry: Geometry) -> None:
    layer, variant, channels = epilogue.core, builder.variant, epilogue.core.output_channels
    widths = _panel_widths(channels)
    key = "sparse", layer.type, layer.output_axis
    table, weights = builder.shared(layer.weights.stored, key, lambda: _pack(builder, layer, widths))
    itemsize, arithmetic = layer.input.dtype.itemsize, _arithmetic(layer)
    blocks = Blocks(geometry, Form(Staging.AS_IT_IS, itemsize, 0), _BLOCK_PIXELS, in_place=not geometry.reads_padding)
    row_bytes, run = round_up(4 * widths[0]), layer.depth * itemsize // 4 // geometry.runs()
    longest = min(_CHUNK_BYTES // row_bytes // _LINE_COLUMNS * _LINE_COLUMNS, _LONGEST_CHUNK)
    offsets = blocks.word_offsets(1, longest * 4 // itemsize)
    counts = np.tile(np.minimum(run - np.arange(0, run, longest, dtype=np.int32), longest), geometry.runs())
    work = geometry.pixels * layer.depth * itemsize * channels / variant.lanes / 8
    shares = weighted.panel_shares(builder, work, geometry.pixels, len(table), weights.nbytes)
    sums_offset = blocks.staged_bytes + round_up(8 * len(offsets) * blocks.pixels)
    parameters = {
        "layout": blocks.layout(),
        "finish": epilogue.finish(channels, variant),
        "quads": layer.is_quantized,
        "channels": channels,
        "image_bytes": layer.input.nbytes // geometry.images,
        "chunks": len(offsets),
        "panels": len(table),
        "shares": shares,
        "masks_offset": blocks.staged_bytes,
        "sums_offset": sums_offset,
    }
    bias, scales = weighted.column_terms(builder, layer, 0)
    operands = weighted.finish_operands(builder, epilogue, builder.operand(layer.input), weights, bias, scales)
    builder.add(
        Step(
            f"sparse product {Arithmetic(arithmetic).name.lower()}",
            variant.sparse.sparse(parameters),
            [*operands, table, np.stack([offsets, counts], 1), blocks.pixel_offsets()],
            shares * blocks.units,
            work,
            sums_offset + blocks.pixels * row_bytes,
            most_tasks=max(geometry.pixels // blocks.pixels, 1) if shares == 1 else 1,
            multiply_adds=layer.output.size * layer.depth,
            arithmetic=arithmetic,
            rows=weighted.rows_of(layer, geometry, weights.nbytes) if shares == 1 else None,
        )
    )
