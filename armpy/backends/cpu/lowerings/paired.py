"""Float convolutions and fully connected layers by Winograd's inner product, for cores whose adders would be idle."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from armpy._kernels.signatures.codes import Arithmetic, Result
from armpy._kernels.signatures.gemm import PairedGemm
from armpy._kernels.sizes import is_fixed, select
from armpy.backends.compiler.weights import Filtered, real_filters
from armpy.backends.cpu import panels
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.formats import labelled
from armpy.backends.cpu.geometry import PLAIN_FLOATS, Geometry
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.direct import FEW_ROWS
from armpy.backends.cpu.machine import on_threads
from armpy.value import Array, divide_up, is_float32, round_up

_PANEL_VECTORS = 3
_DEEPEST_SECTION = 768  # so that two panels and a block of rows stay in L2
_FEWEST_INPUTS = 48  # with fewer, storing the sums is most of the work
_WORTHWHILE_PERCENT = 90
_MOST_SMALL_WEIGHTS, _MOST_LIKENESS = 1 / 8, 0.4


class _Packed(NamedTuple):
    table: Array
    weights: Array
    section_depth: int
    input_scales: Array
    column_scales: Array
    column_products: Array


def _words(builder: Builder, layer: Filtered) -> Array:
    filters = real_filters(layer).reshape(layer.output_channels, 1, -1)
    return panels.as_words(filters, Arithmetic.FMA_F32, builder.variant)[0]


def _looks_like_noise(builder: Builder, layer: Filtered) -> bool:
    """As trained weights do.

    Every input of a row adds to the rounding error of all its outputs. So a matrix with many zeros stays direct, and so
    does a bank of smooth filters, such as a Fourier transform, whose quiet outputs matter.
    """

    def look() -> bool:
        small, likeness = builder.variant.packing.describe_weights(_words(builder, layer))
        return bool(small <= _MOST_SMALL_WEIGHTS and likeness <= _MOST_LIKENESS)

    return builder.shared(layer.weights.stored, ("noisy", layer.output_axis), look)


def paired_percent(builder: Builder, layer: Filtered, geometry: Geometry) -> int:
    """The time beside the direct kernel's, or 100 where this one does not apply."""
    if not builder.variant.has_idle_adders or not is_float32(layer.weights) or weighted.is_zero_filled(layer):
        return 100
    inputs, outputs = layer.depth, layer.output_channels
    if inputs < _FEWEST_INPUTS:
        return 100
    # The tiles, and the scaling: of each input, of each sum and of each row.
    percent = 77 + (700 * inputs + 200 * outputs + 100_000) // (inputs * outputs)
    # All row counts share one packed copy, unless few rows keep the weights in float16.
    pays = percent < _WORTHWHILE_PERCENT and (layer.filters.dtype != np.float16 or geometry.pixels > FEW_ROWS)
    if (is_fixed(pays) and not pays) or not _looks_like_noise(builder, layer):
        return 100
    return select(pays, percent, 100)


def _pack(builder: Builder, layer: Filtered) -> _Packed:
    words, packing, lanes = _words(builder, layer), builder.variant.packing, builder.variant.lanes
    columns, depth = words.shape
    section_depth = min(round_up(divide_up(depth, divide_up(depth, _DEEPEST_SECTION)), 3 * lanes), depth)
    sections = [(first, min(section_depth, depth - first)) for first in range(0, depth, section_depth)]
    widths = panels.even_widths(columns, lanes, divide_up(columns, _PANEL_VECTORS * lanes))
    table = np.array([panels.panel_table(widths)] * len(sections))
    live = np.ones((*table.shape[:2], divide_up(section_depth, 3)), np.uint8)
    live[-1, :, divide_up(sections[-1][1], 3) :] = 0
    every_panel = table.reshape(-1, table.shape[2])
    weights = builder.allocator.take(
        packing.place_panels(every_panel, live.reshape(len(every_panel), -1), lanes, 3 * 4)
    )
    input_scales = np.zeros(depth + 2 * lanes, np.float32)
    scales, products = np.zeros((2, len(sections) * columns + lanes), np.float32)
    packing.find_input_scales(words, input_scales)

    def pack_some(first: int, end: int) -> None:
        for number, section in enumerate(sections):
            terms = scales[number * columns :], products[number * columns :]
            packing.pack_paired_panels(words, *section, table[number, first:end], input_scales, weights, *terms)

    on_threads(pack_some, len(widths), weights.nbytes, builder.threads)
    return _Packed(table, weights, section_depth, input_scales, scales, products)


def emit_paired(builder: Builder, epilogue: Epilogue[Filtered], geometry: Geometry) -> None:
    layer, channels = epilogue.core, epilogue.core.output_channels
    packed = builder.shared(layer.weights.stored, ("paired", layer.output_axis), lambda: _pack(builder, layer))
    sections, panel_count = packed.table.shape[:2]
    bias = np.zeros(sections * channels, np.float32)
    bias[:channels] = layer.real_bias
    kernel = PairedGemm(
        **weighted.weighted_fields(builder, epilogue, geometry, bias, None, channels),
        source=layer.input,
        weights=packed.weights,
        panels=packed.table,
        scales=packed.column_scales,
        column_terms=packed.column_products,
        input_scales=packed.input_scales,
        form=PLAIN_FLOATS,
        outputs=channels,
        runs=geometry.runs(),
        panel_count=panel_count,
        weight_bytes=packed.weights.nbytes,
        arithmetic=Arithmetic.FMA_F32,
        result=Result.REAL,
        word_length=3,
        word_count=divide_up(packed.section_depth, 3),
        sections=sections,
        section_depth=packed.section_depth,
        target_pitch=4 * channels,
    )
    builder.add(
        labelled("paired GEMM", Arithmetic.FMA_F32),
        kernel,
        rows=geometry.rows_of(layer.input, layer.output),
        multiply_adds=layer.output.size * layer.depth,
        arithmetic=Arithmetic.FMA_F32,
    )
