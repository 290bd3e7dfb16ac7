"""Fold a Pad into the window that reads it."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from armpy._kernels.sizes import maximum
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


def _absorbing(layer: _Windowed, pad: Pad) -> _Windowed:
    d, (_, (top, bottom), (left, right), _) = layer.descriptor, pad.descriptor.m_PadList
    descriptor = d.replace(
        m_PadTop=d.m_PadTop + top,
        m_PadBottom=d.m_PadBottom + bottom,
        m_PadLeft=d.m_PadLeft + left,
        m_PadRight=d.m_PadRight + right,
    )
    return type(layer)(descriptor, [pad.input, *layer.inputs[1:]], layer.outputs, layer.name)


@rule(Convolution2d, DepthwiseConvolution2d)
def pad_into_convolution(layer: Convolution, uses: Uses) -> Replacement:
    found = _spatial_pad(layer, uses)
    return [_absorbing(layer, found[0])] if found and found[1] == layer.input.zero_point else None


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
