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
from armpy.backends.cpu.step import Operand, Rows, Step
from armpy.backends.cpu.table import Builder
from armpy.backends.strided import View, merged_copy
from armpy.layers.convolution import DepthwiseConvolution2d
from armpy.network.graph import AnyLayer
from armpy.value import Array

_SUMS_BYTES = 32 << 10
_MANY_CHANNELS = 128  # more are cut into blocks, in preference to narrower strips
_FLOAT_COLUMNS = 64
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


def _blocks(geometry: Geometry, channels: int, quantized: bool) -> int:
    """Into how many blocks a row is cut. Integer sums wait in the first cache, so they take narrower ones."""
    widest = max(_SUMS_BYTES // (4 * min(channels, _MANY_CHANNELS)), 8) if quantized else _FLOAT_COLUMNS
    return max(round(geometry.columns / (widest * geometry.window.dilation[1])), 1)


def _can_sweep(geometry: Geometry, columns: int) -> bool:
    """A sweep meets padding only in its first and last turns, and a strip must be long enough to have both."""
    window = geometry.window
    size, stride, dilation = window.size[1], window.stride[1], window.dilation[1]
    right = geometry.extent(1, geometry.columns) - window.before[1] - geometry.width
    return (
        window.size in ((3, 3), (5, 5))
        and (stride == 1 or (stride, dilation) == (2, 1))
        and max(window.before[1], right) <= (size - 1) // 2 * dilation
        and columns // dilation >= (size - 1) // stride + (size - 1) // 2 * (stride == 1)
    )


def _emit(builder: Builder, epilogue: Epilogue) -> None:
    layer, geometry = epilogue.core, Geometry.of(epilogue.core)
    channels, window = layer.output_channels, geometry.window
    variant = _variant_for(channels, builder.variant)
    (size_y, size_x), signed = window.size, layer.input.dtype == np.int8
    blocks = _blocks(geometry, channels, layer.is_quantized)
    sweeps = channels >= variant.lanes and _can_sweep(geometry, geometry.columns // blocks)
    taps = size_x if sweeps else 1
    unscales = False
    if layer.is_quantized:
        filters = weighted.centered_filters(layer)
        quads = variant.exact_quads and filters.min() >= -128 and filters.max() <= 127
        arithmetic = Arithmetic.QUADS if quads else Arithmetic.PAIRS
        zero = layer.input.zero_point + 128 * quads * (signed - variant.signed_quad_inputs)
        bias, scales = weighted.integer_bias(builder, layer, zero), layer.multipliers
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
    block_columns = -(-geometry.columns // blocks)
    table_bytes = round_up(8 * (size_y if sweeps else block_columns * round_up(size_y * size_x, 4)))
    if layer.is_quantized:
        parts = -(-4 * block_columns * channels // (2 * _SUMS_BYTES if channels <= _MANY_CHANNELS else _SUMS_BYTES))
        block_channels = round_up(-(-channels // parts), variant.vector_bytes)
    else:
        block_channels = channels
    parameters = {
        "finish": epilogue.finish(channels, builder.variant),
        "arithmetic": arithmetic,
        "signed_input": signed,
        "unscales": unscales,
        **geometry._asdict(),
        "channels": channels,
        **dict(zip(("size_y", "size_x", "stride_y", "stride_x"), window.size + window.stride, strict=True)),
        **dict(zip(("dilation_y", "dilation_x", "top", "left"), window.dilation + window.before, strict=True)),
        "block_channels": block_channels,
        "blocks": blocks,
        "sweep": variant.depthwise.sweeper(arithmetic) if sweeps else 0,
        "sums_offset": table_bytes,
    }
    padding = np.full(
        (geometry.width if sweeps else 1) * channels + variant.lanes, layer.input.zero_point, layer.input.dtype
    )
    by_rows = channels == layer.groups and (geometry.rows, geometry.columns) == layer.output.shape[1:3]
    operands = weighted.finish_operands(builder, epilogue, _repeated_channels(builder, layer), weights, bias, scales)
    builder.add(
        Step(
            f"depthwise {size_y}x{size_x} {arithmetic.name.lower()}",
            variant.depthwise.depthwise(parameters),
            [*operands, padding],
            geometry.images * geometry.rows * blocks,
            layer.output.size / variant.lanes * (layer.depth + 6),
            table_bytes + 4 * block_columns * (block_channels + variant.lanes) * layer.is_quantized,
            multiply_adds=layer.output.size * layer.depth,
            arithmetic=arithmetic,
            rows=Rows.windowed(layer.output, layer.input, window) if by_rows else None,
        )
    )
