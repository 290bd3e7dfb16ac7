"""Fold a Pad into the window that reads it, and drop the taps of a window that read nothing but padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from armpy._kernels.sizes import maximum, minimum
from armpy.constants import interned
from armpy.layers.activation import Activation
from armpy.layers.convolution import Convolution, Convolution2d, DepthwiseConvolution2d
from armpy.layers.padding import Pad, PaddingMode
from armpy.layers.pooling import OutputShapeRounding, Pooling, Pooling2d, PoolingAlgorithm
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.value import Value

_WIDEST_ABSORBED = 256  # backends refuse very large windows, and the fused layer has no parts to fall back on
_Windowed = TypeVar("_Windowed", Convolution, Pooling)


def _spatial_pad(layer: Convolution | Pooling, uses: Uses) -> tuple[Pad, float] | None:
    """The layer's Pad, if it fills only around the image, and the stored value that it fills with."""
    pad = uses.maker(layer.input, Pad)
    if pad is None or pad.descriptor.m_PaddingMode != PaddingMode.Constant:
        return None
    (batch, rows, columns, channels), window = pad.descriptor.m_PadList, layer.window
    if not pad.input.size or maximum(*rows, *columns) + maximum(*window.before, *window.after) > _WIDEST_ABSORBED:
        return None
    filler = pad.optional_input(1)
    if any((*batch, *channels)) or not filler.is_constant or pad.input.quantization != pad.output.quantization:
        return None
    return pad, filler.data.item() if filler else pad.descriptor.m_PadValue


def _padded_more(layer: _Windowed, rows: Sequence[int], columns: Sequence[int], inputs: list[Value]) -> _Windowed:
    d = layer.descriptor
    descriptor = d.replace(
        m_PadTop=d.m_PadTop + rows[0],
        m_PadBottom=d.m_PadBottom + rows[1],
        m_PadLeft=d.m_PadLeft + columns[0],
        m_PadRight=d.m_PadRight + columns[1],
    )
    return type(layer)(descriptor, inputs, layer.outputs, layer.name)


def _absorbing(layer: _Windowed, pad: Pad) -> _Windowed:
    _, rows, columns, _ = pad.descriptor.m_PadList
    return _padded_more(layer, rows, columns, [pad.input, *layer.inputs[1:]])


@rule(Convolution2d, DepthwiseConvolution2d)
def pad_into_convolution(layer: Convolution, uses: Uses) -> Replacement:
    found = _spatial_pad(layer, uses)
    return [_absorbing(layer, found[0])] if found and found[1] == layer.input.zero_point else None


@rule(Convolution2d, DepthwiseConvolution2d)
def without_unused_taps(layer: Convolution, uses: Uses) -> Replacement:
    """Atrous pyramids have dilations wider than a small image. In a sequence each length could cost a plan."""
    window, weights = layer.window, layer.weights
    if window.dilation == (1, 1) or 1 in window.size or weights.stored is None or not layer.input.size:
        return None
    if weights.quantization and (weights.quantization.block_size or layer.input.dtype.kind == "f"):
        return None  # a dynamic-range layer quantizes its input by its window
    rows, columns = (min(_unused_taps(layer, axis), (window.size[axis] - 1) // 2) for axis in range(2))
    if not (rows or columns):
        return None
    kept = interned(weights.stored[:, rows : window.size[0] - rows, columns : window.size[1] - columns].copy())
    down, across = rows * window.dilation[0], columns * window.dilation[1]
    inputs = [layer.input, weights.like(kept.shape, kept), *layer.inputs[2:]]
    return [_padded_more(layer, (-down, -down), (-across, -across), inputs)]


def _unused_taps(layer: Convolution, axis: int) -> int:
    """How many at each end of the axis lie in the padding at every position."""
    window, extent = layer.window, layer.input.shape[1 + axis]
    size, dilation, before = window.size[axis], window.dilation[axis], window.before[axis]
    last_start = (layer.output.shape[1 + axis] - 1) * window.stride[axis]
    for tap in range(size):
        is_outside = (last_start + tap * dilation < before) & ((size - 1 - tap) * dilation - before >= extent)
        if not is_outside & ((tap + 1) * dilation <= minimum(before, window.after[axis])):
            return tap
    return size


@rule(Pooling2d)
def pad_into_max_pool(pool: Pooling2d, uses: Uses) -> Replacement:
    """A pool ignores its own padding, which is the same only where the filler can never win."""
    d, found = pool.descriptor, _spatial_pad(pool, uses)
    plain = d.m_PoolType == PoolingAlgorithm.Max and d.m_OutputShapeRounding == OutputShapeRounding.Floor
    if not (found and plain and d.m_StrideX and found[1] <= _lowest(found[0].input, uses)):
        return None
    padded = _absorbing(pool, found[0])
    return None if padded.has_empty_window else [padded]


def _lowest(value: Value, uses: Uses) -> float:
    if value.dtype.kind in "iu":
        return np.iinfo(value.dtype).min
    activation = uses.maker(value, Activation)
    return activation.bounds[0] if activation and activation.bounds else -np.inf
