"""Float convolutions and fully connected layers whose input is expected to be mostly zeros."""

from __future__ import annotations

import numpy as np

from armpy._kernels.signatures.codes import Arithmetic, Staging
from armpy._kernels.signatures.gemm import Form, SparseGemm
from armpy._kernels.sizes import select
from armpy.backends.compiler.weights import Filtered, real_filters
from armpy.backends.cpu import panels
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.formats import labelled
from armpy.backends.cpu.geometry import Geometry
from armpy.backends.cpu.lowerings import weighted
from armpy.value import Array, divide_up, is_float32

_LINE_COLUMNS = 16
_FEWEST_LINES, _MOST_LINES = 3, 8  # of a panel, whose weights for a chunk must fit L1
_MOST_VECTORS = 12
_FEWEST_CHANNELS = 64
_FEWEST_PIXELS = 16
_PERCENT = 60


def sparse_percent(builder: Builder, layer: Filtered, geometry: Geometry) -> int:
    """The time beside the direct kernel's, or 100 where this one does not apply.

    In trained networks half to two thirds of a ReLU's outputs are zero. With none
    the kernel takes a twentieth longer than the direct one. Narrow vectors cannot load one for each product.
    """
    large = layer.output_channels >= _FEWEST_LINES * _LINE_COLUMNS and geometry.channels >= _FEWEST_CHANNELS
    if not (large and is_float32(layer.weights) and layer.input in builder.rectified) or builder.variant.lanes < 8:
        return 100
    # One row waits for its weights, so it gains by those that it leaves unread. Float16 ones are as few bytes.
    is_lone = (geometry.pixels == 1) & (layer.filters.dtype == np.float32)
    return select(is_lone | (geometry.pixels >= _FEWEST_PIXELS), _PERCENT, 100)


def _panel_widths(columns: int, lanes: int) -> tuple[int, ...]:
    lines = divide_up(columns, _LINE_COLUMNS)
    count = divide_up(lines, min(_MOST_LINES, _MOST_VECTORS * lanes // _LINE_COLUMNS))
    count += count % 2 and lines >= 4 * (count + 1)  # so that two threads can share them
    return panels.even_widths(columns, _LINE_COLUMNS, count)


def _pack(builder: Builder, layer: Filtered, widths: tuple[int, ...]) -> tuple[Array, Array]:
    filters = real_filters(layer).reshape(layer.output_channels, 1, -1)
    (words,), table = panels.as_words(filters, Arithmetic.FMA_F32, builder.variant), panels.panel_table(widths)
    return table, panels.lay_out_every_word(words, table, _LINE_COLUMNS, builder.variant, builder.allocator)


def emit_sparse(builder: Builder, epilogue: Epilogue[Filtered], geometry: Geometry) -> None:
    layer, channels = epilogue.core, epilogue.core.output_channels
    widths = _panel_widths(channels, builder.variant.lanes)
    key = "sparse", layer.type, layer.output_axis
    table, weights = builder.shared(layer.weights.stored, key, lambda: _pack(builder, layer, widths))
    arithmetic, (bias, scales) = Arithmetic.FMA_F32, weighted.column_terms(builder, layer, 0)
    kernel = SparseGemm(
        **weighted.weighted_fields(builder, epilogue, geometry, bias, scales, channels),
        source=layer.input,
        weights=weights,
        panels=table,
        form=Form(staging=Staging.AS_IT_IS, itemsize=layer.input.dtype.itemsize, padding=0),
        outputs=channels,
        runs=geometry.runs(),
        panel_count=len(table),
        weight_bytes=weights.nbytes,
    )
    builder.add(
        labelled("sparse GEMM", arithmetic),
        kernel,
        rows=geometry.rows_of(layer.input, layer.output),
        multiply_adds=layer.output.size * layer.depth,
        arithmetic=arithmetic,
    )
