"""8-bit 3x3 and 5x5 depthwise convolutions, on CPUs with exact byte products."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from armpy._kernels.codes import Arithmetic
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.layout import Geometry
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.machine import Variant
from armpy.backends.cpu.memory import round_up
from armpy.backends.cpu.step import Rows, Step
from armpy.backends.cpu.table import Builder
from armpy.backends.weights import centered_filters
from armpy.value import Array, Value, divide_up

_BAND_ROWS = 32
_MOST_PHASES = 24  # of a bundle of several pixels
_PHASE_COST = 0.3  # fetching one more phase's weights, in strips
_WIDEST = 5


def fits_strips(layer: Any, geometry: Geometry, variant: Variant) -> bool:
    window, channels = geometry.window, layer.output_channels
    if not (layer.is_quantized and variant.exact_quads and window.size in ((3, 3), (5, 5))):
        return False
    if window.stride[0] > 2 or window.stride[0] > 1 < window.dilation[0]:
        return False
    if min(geometry.columns, geometry.width) * channels < variant.vector_bytes:
        return False
    bundle = _bundle(geometry.columns, channels, window.stride[1], variant.vector_bytes)
    if _overreach(geometry, channels, bundle, variant) > geometry.width * channels:
        return False
    return int(centered_filters(layer).max()) < 255  # two rounds of bytes reach 254


@functools.lru_cache(256)
def _bundle(columns: int, channels: int, stride: int, vector_bytes: int) -> int:
    """The number of pixels whose strips cover a row most cheaply."""

    def cost(bundle: int) -> float:
        phases = divide_up(bundle * channels, vector_bytes)
        joins = 0 if stride == 1 or bundle == 1 else 0.3 * bundle
        return divide_up(columns, bundle) * (phases + joins) + _PHASE_COST * phases + (bundle > 1)

    fewest = divide_up(vector_bytes, channels)
    return min(range(fewest, max(min(columns, _MOST_PHASES * vector_bytes // channels), fewest) + 1), key=cost)


def _overreach(geometry: Geometry, channels: int, bundle: int, variant: Variant) -> int:
    stride = geometry.window.stride[1]
    return 0 if bundle == 1 else variant.vector_bytes + (variant.vector_bytes + channels) * (stride - 1)


@functools.lru_cache(64)
def _lane_channels(channels: int, bundle: int, lanes: int) -> Array:
    """The channel of each [phase][part][lane], in the order that zipping gives."""
    size, run = 4 * lanes, bundle * channels
    grouped = np.arange(size).reshape(-1, 4, 4).transpose(1, 0, 2).ravel()
    return np.add.outer(np.minimum(np.arange(0, run, size), run - size), grouped) % channels


def _pack(builder: Builder, layer: Any, zero: int, bundle: int) -> tuple[Array, Array]:
    """Each phase's terms and weights, and whether it needs the second round."""
    channels, size = layer.output_channels, layer.window.size[0]
    filters = centered_filters(layer).reshape(channels, size, size)
    first = filters if filters.dtype == np.int8 else filters.clip(-128, 127)
    rounds = [first] if first is filters else [first, filters - first]
    taps = np.zeros((len(rounds), size, channels, round_up(size, 4)), np.int8)
    for part, weights in zip(taps, rounds, strict=True):
        part[..., :size] = weights.transpose(1, 0, 2)
        if size == _WIDEST:
            part[3, :, 4:] = weights[:, 3::-1, 4]
    quads = taps.view(np.int32).transpose(0, 1, 3, 2)
    words = np.empty((2 + quads.size // channels, channels), np.int32)
    words[0], words[1].view(np.float32)[:] = weighted.integer_bias(builder, layer, zero), layer.multipliers
    words[2:] = quads.reshape(-1, channels)
    by_phase = words.take(_lane_channels(channels, bundle, builder.variant.lanes), 1).transpose(1, 0, 2)
    packed = builder.weights.take(by_phase.nbytes)[: by_phase.nbytes].view(np.int32).reshape(by_phase.shape)
    packed[...] = by_phase
    return packed, np.asarray(packed[:, 2 + quads[0].size // channels :].any((1, 2)))


def _inside(geometry: Geometry, tap: int) -> tuple[int, int]:
    """The range of output columns for which a tap is not in the padding."""
    window = geometry.window
    start = window.before[1] - tap * window.dilation[1]
    return divide_up(start, window.stride[1]), divide_up(start + geometry.width, window.stride[1])


def emit_strips(builder: Builder, epilogue: Epilogue, source: Value, geometry: Geometry) -> None:
    layer, window, variant = epilogue.core, geometry.window, builder.variant
    channels, size, signed = layer.output_channels, window.size[0], source.dtype == np.int8
    shift = 128 * (signed - variant.signed_quad_inputs)
    bundle = _bundle(geometry.columns, channels, window.stride[1], variant.vector_bytes)
    overreach, row_bytes = _overreach(geometry, channels, bundle, variant), geometry.width * channels
    packed, second_rounds = _pack(builder, layer, source.zero_point + shift, bundle)
    lines_bytes = round_up(8 * (_BAND_ROWS * window.stride[0] + size))
    parameters = {
        "finish": epilogue.finish(channels, variant),
        "sweep": variant.strips.sweeper(size, window.stride[0]),
        "flip": abs(shift),
        "padding": source.zero_point + shift,
        **geometry._asdict(),
        "channels": channels,
        **dict(zip(("size", "stride_y", "stride_x"), (size, *window.stride), strict=True)),
        **dict(zip(("dilation_y", "dilation_x", "top", "left"), window.dilation + window.before, strict=True)),
        "inside": [[column * channels for column in _inside(geometry, tap)] for tap in range(_WIDEST)],
        "bundle": bundle,
        "phases": len(packed),
        "phase_bytes": packed[0].nbytes,
        "band_rows": _BAND_ROWS * window.dilation[0],
        "overreach": overreach,
        "copies_offset": lines_bytes,
    }
    operands = [
        *(builder.place(epilogue.output), builder.operand(source), builder.operand(epilogue.residual), packed),
        *(None, None, epilogue.table, np.full(row_bytes + 2 * overreach, source.zero_point, source.dtype)),
        second_rounds,
    ]
    by_rows = source is layer.input and (geometry.rows, geometry.columns) == layer.output.shape[1:3]
    builder.add(
        Step(
            f"depthwise {size}x{size} strips",
            variant.strips.strips(parameters),
            operands,
            geometry.images * geometry.rows,
            layer.output.size / variant.lanes * (layer.depth / 2 + 3),
            lines_bytes + (2 * (row_bytes + overreach) if overreach else 0),
            multiply_adds=layer.output.size * layer.depth,
            arithmetic=Arithmetic.QUADS,
            rows=Rows.windowed(layer.output, layer.input, window) if by_rows else None,
        )
    )
