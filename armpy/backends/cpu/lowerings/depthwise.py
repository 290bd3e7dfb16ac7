"""Depthwise convolution."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from armpy._kernels.codes import Arithmetic
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.layout import Geometry
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.convolution import emit_convolution
from armpy.backends.cpu.lowerings.movement import copy_step
from armpy.backends.cpu.machine import Variant, load_variant, runnable_instruction_sets
from armpy.backends.cpu.memory import round_up
from armpy.backends.cpu.table import Builder, Operand, Step
from armpy.backends.strided import View, merged_copy
from armpy.layers.convolution import DepthwiseConvolution2d
from armpy.network.graph import AnyLayer
from armpy.value import Array

_SUMS_BYTES = 16 << 10
_SCALED_SUM_LIMIT = 1 << 23  # signed bytes in pairs count 256 times
_MOST_INTEGER_TAPS = _SCALED_SUM_LIMIT // (128 * 255)
_ROWS_PER_LANE = {Arithmetic.FLOATS: 1, Arithmetic.PAIRS: 2, Arithmetic.QUADS: 4}


@lowers(DepthwiseConvolution2d)
def lower_depthwise(layer: AnyLayer) -> Lowered:
    epilogue = Epilogue(layer)
    core = epilogue.core
    weighted.check_weighted(core)
    weighted.check_window(core)
    if core.output_channels >= 8 * core.groups or (core.is_quantized and core.depth > _MOST_INTEGER_TAPS):
        return functools.partial(emit_convolution, epilogue=epilogue)
    need(core.is_quantized or not epilogue.residual, "the float kernel adds no residual")
    return functools.partial(_emit, epilogue=epilogue)


def _variant_for(channels: int, variant: Variant) -> Variant:
    """The fast tiles need a whole vector of channels, so few channels are better off with narrower vectors."""
    narrower = channels < variant.lanes and variant.name.startswith("avx512") and "avx2" in runnable_instruction_sets()
    return load_variant("avx2") if narrower else variant


def _pack(builder: Builder, filters: Array, arithmetic: int, lanes: int) -> Array:
    """From [channel][row][tap] to [vector][group of rows][tap][lane][row of the group]."""
    channels, rows, taps = filters.shape
    together = _ROWS_PER_LANE[arithmetic]
    whole = np.zeros((max(channels, lanes), round_up(rows, together), taps), ("f4", "i2", "i1")[arithmetic])
    whole[:channels, :rows] = filters
    if len(whole) % lanes:
        whole = np.concatenate([whole[: len(whole) // lanes * lanes], whole[-lanes:]])
    ordered = whole.reshape(-1, lanes, whole.shape[1] // together, together, taps).transpose(0, 2, 4, 1, 3)
    packed = builder.weights.take(whole.nbytes)
    packed[: whole.nbytes].view(whole.dtype).reshape(ordered.shape)[...] = ordered
    return packed


def _repeated_channels(builder: Builder, layer: Any) -> Operand:
    """The input with each channel once for each output channel that reads it."""
    source, itemsize = layer.input, layer.input.dtype.itemsize
    multiplier = layer.output_channels // layer.groups
    if multiplier == 1:
        return builder.operand(source)
    repeated = source.like((source.size, multiplier))
    views = View(repeated, 0, (multiplier * itemsize, itemsize)), View(source, 0, (itemsize, 0))
    builder.add(copy_step(builder, merged_copy(repeated.shape, *views)))
    return builder.place(repeated)


def _emit(builder: Builder, epilogue: Epilogue) -> None:
    layer, geometry = epilogue.core, Geometry.of(epilogue.core)
    channels, window = layer.output_channels, geometry.window
    variant = _variant_for(channels, builder.variant)
    (size_y, size_x), signed = window.size, layer.input.dtype == np.int8
    slides = channels >= variant.lanes and variant.depthwise.can_slide(size_x, window.stride[1], window.dilation[1])
    taps = size_x if slides else 1
    unscales = False
    if layer.is_quantized:
        filters = weighted.centered_filters(layer)
        quads = variant.exact_quads and filters.min() >= -128 and filters.max() <= 127
        arithmetic = Arithmetic.QUADS if quads else Arithmetic.PAIRS
        zero = layer.input.zero_point + 128 * quads * (signed - variant.signed_quad_inputs)
        bias, scales = weighted.integer_bias(layer, weighted.column_sums(filters), zero), layer.multipliers
        if signed and not quads:
            unscales = np.abs(bias).max() + 128 * 255 * layer.depth >= _SCALED_SUM_LIMIT
            bias, scales = (bias, scales) if unscales else (bias * 256, scales / 256)
    else:
        arithmetic, filters, bias, scales = (
            Arithmetic.FLOATS,
            weighted.real_filters(layer),
            weighted.real_bias(layer),
            None,
        )
    weights = builder.shared(
        layer.weights.stored,
        ("depthwise", variant.name, arithmetic, taps, layer.weights.quantization),
        lambda: _pack(builder, filters.reshape(channels, -1, taps), arithmetic, variant.lanes),
    )
    phases = window.dilation[1] if slides else 1
    widest = max(_SUMS_BYTES // (4 * channels), 16 * phases) if layer.is_quantized else 256
    blocks = -(-geometry.columns // widest)
    block_columns = min(round_up(-(-geometry.columns // blocks), 8 * phases), geometry.columns)
    blocks = -(-geometry.columns // block_columns)
    entries = block_columns * window.stride[1] + size_x if slides else block_columns
    table_bytes = round_up(8 * entries * (size_y * size_x // taps + 1))
    parameters = {
        "finish": epilogue.finish(channels, builder.variant),
        "arithmetic": arithmetic,
        "signed_input": signed,
        "unscales": unscales,
        **geometry._asdict(),
        "channels": channels,
        **dict(zip(("size_y", "size_x", "stride_y", "stride_x"), window.size + window.stride, strict=True)),
        **dict(zip(("dilation_y", "dilation_x", "top", "left"), window.dilation + window.before, strict=True)),
        "block_columns": block_columns,
        "blocks": blocks,
        "slides": slides,
        "sums_offset": table_bytes,
    }
    operands = weighted.finish_operands(builder, epilogue, _repeated_channels(builder, layer), weights, bias, scales)
    builder.add(
        Step(
            f"depthwise {size_y}x{size_x} {arithmetic.name.lower()}",
            variant.depthwise.depthwise(parameters),
            [*operands, np.full(channels, layer.input.zero_point, layer.input.dtype)],
            geometry.images * geometry.rows * blocks,
            layer.output.size / variant.lanes * (layer.depth + 6),
            table_bytes + 4 * block_columns * channels * layer.is_quantized,
            multiply_adds=layer.output.size * layer.depth,
            arithmetic=arithmetic,
        )
    )
