"""Fully connected layers with a float input and 4-bit weights, which stay packed."""

from __future__ import annotations

import functools

import numpy as np

from armpy._kernels.signatures.gemm import Int4Gemm
from armpy.backends.compiler.weights import real_bias
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.lowering import Lowered, emit, lowers
from armpy.backends.cpu.lowerings.convolution import emit_convolution, lower_convolution, quantized_rows
from armpy.backends.cpu.recipe import core_of
from armpy.layers.matmul import FullyConnected
from armpy.network.graph import AnyLayer
from armpy.value import Array, is_float32, round_up

_RUN = 8  # the inputs whose weights share a lane
_FEWEST_WEIGHTS = 1 << 15  # below this floats are as fast, and more exact
_FEW_ROWS = 3  # with more, weights that have one scale for each column are faster as bytes
_SAMPLED_WEIGHTS = 256


def _block_size(layer: FullyConnected) -> int:
    scaling = layer.weights.quantization
    return (scaling and scaling.block_size) or layer.depth


def _fits_int4(weights: Array) -> bool:
    return bool(weights.min() >= -8 and weights.max() <= 7)


def _may_be_int4(layer: FullyConnected) -> bool:
    """Only a sample of the weights is looked at, since asking must be cheap."""
    weights, scaling = layer.weights, layer.weights.quantization
    if not (scaling and weights.is_constant and weights.dtype == np.int8 and is_float32(layer.input)):
        return False
    suits = layer.output_axis == 0 and _block_size(layer) % _RUN == 0 and weights.size >= _FEWEST_WEIGHTS
    suits = suits and not scaling.zero_points.any() and _fits_int4(layer.filters[0, :_SAMPLED_WEIGHTS])
    return suits and bool(scaling.block_size or layer.rows <= _FEW_ROWS)


def _pack(builder: Builder, layer: FullyConnected, width: int) -> tuple[Array, Array] | None:
    """The panels, and the real sum of each column's weights."""
    filters, scaling, block_size = layer.filters, layer.weights.quantization, _block_size(layer)
    if not (scaling and _fits_int4(filters)):
        return None
    blocks, runs, columns = layer.depth // block_size, block_size // _RUN, round_up(len(filters), width)
    scales = np.zeros((columns, blocks), np.float32)
    scales[: len(filters)] = scaling.scales.reshape(-1, blocks)
    halves = (filters + 8).reshape(-1).view(np.uint32).reshape(len(filters), blocks, runs, 2)
    words = np.zeros((columns, blocks, runs + 1), np.uint32)
    words[: len(filters), :, :runs] = halves[..., 0] | halves[..., 1] << 4
    words[..., runs] = scales.view(np.uint32)
    packed = builder.allocator.take(words.nbytes)[: words.nbytes]
    packed.view(np.uint32).reshape(columns // width, -1, width)[...] = words.reshape(columns // width, width, -1).mT
    block_sums = filters.reshape(len(filters), blocks, block_size).sum(2, np.int32)
    return packed, (block_sums * scales[: len(filters)]).sum(1)


def _emit(builder: Builder, fused: AnyLayer) -> None:
    layer: FullyConnected = core_of(fused)
    variant = builder.variant
    width, block_size = variant.int4.PANEL_VECTORS * variant.lanes, _block_size(layer)
    key = "int4", layer.weights.quantization
    if not (found := builder.shared(layer.weights.stored, key, lambda: _pack(builder, layer, width))):
        emit_convolution(builder, Epilogue(fused))
        return
    columns, blocks = layer.output_channels, layer.depth // block_size
    terms = np.zeros((2, round_up(columns, width)), np.float32)
    terms[:, :columns] = found[1], real_bias(layer)
    source, encodings = quantized_rows(builder, layer.input, layer.depth, signed=True)
    by_panel = terms.reshape(2, -1, width).swapaxes(0, 1).copy()
    kernel = Int4Gemm(
        target=layer.output,
        source=source,
        row_encodings=encodings,
        weights=found[0],
        column_terms=by_panel,
        rows=layer.rows,
        columns=columns,
        blocks=blocks,
        block_size=block_size,
    )
    builder.add("GEMM int4", kernel, multiply_adds=layer.output.size * layer.depth)
    emit(builder, *getattr(fused, "parts", ())[1:])


@lowers(FullyConnected, when=_may_be_int4)
def lower_int4(fused: AnyLayer) -> Lowered:
    lower_convolution(fused)  # for its refusals: it takes over if a weight turns out to be wider
    return functools.partial(_emit, fused=fused)
