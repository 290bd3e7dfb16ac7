"""Large strided convolutions of a picture, as many networks start with.

Space-to-depth comes first, so that 3 channels become 12 and the window 4x4 with no stride, which suits Winograd.
"""

from __future__ import annotations

import numpy as np

from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings.convolution import lower_convolution
from armpy.backends.cpu.lowerings.weighted import ZeroFilled
from armpy.backends.cpu.lowerings.winograd import clamp_magnifies_rounding
from armpy.backends.cpu.recipe import Recipe, core_of
from armpy.layers.convolution import Convolution2d, Convolution2dDescriptor
from armpy.layers.descriptor import DataLayout
from armpy.layers.padding import Pad, PadDescriptor
from armpy.network.graph import AnyLayer
from armpy.value import Array, Value, is_float32

_MOST_CHANNELS = 4
_FEWEST_OUTPUTS = 32  # channels, which share the cost of regrouping the picture
_FEWEST_PIXELS = 256


def _padding(layer: Convolution2d) -> list[tuple[int, int]]:
    """What makes the picture exactly as large as 8x8 windows need."""
    sides = zip(layer.input.shape[1:3], layer.output.shape[1:3], layer.window.before, strict=True)
    return [(before, 2 * outputs + 6 - before - size) for size, outputs, before in sides]


def _is_first_layer(layer: Convolution2d) -> bool:
    window, (_, rows, columns, outputs) = layer.window, layer.output.shape
    if window.size not in ((7, 7), (8, 8)) or (window.stride, window.dilation, layer.groups) != ((2, 2), (1, 1), 1):
        return False
    fits = layer.input.shape[3] <= _MOST_CHANNELS and outputs >= _FEWEST_OUTPUTS and rows * columns >= _FEWEST_PIXELS
    plain = is_float32(layer.input, layer.weights) and layer.weights.is_constant
    return fits and plain and all(after >= 0 for _, after in _padding(layer))


def _regrouped_filters(layer: Convolution2d) -> Array:
    outputs, size, _, channels = layer.filters.shape
    whole = np.zeros((outputs, 8, 8, channels), np.float32)
    whole[:, :size, :size] = layer.filters
    return whole.reshape(outputs, 4, 2, 4, -1).transpose(0, 1, 3, 2, 4).reshape(outputs, 4, 4, -1)


@lowers(Convolution2d, when=_is_first_layer)
def lower_first_layer(fused: AnyLayer) -> Lowered:
    layer: Convolution2d = core_of(fused)
    recipe = Recipe(fused)
    if clamp_magnifies_rounding(Epilogue(fused)):
        return lower_convolution(fused)
    padded = recipe.add(Pad, PadDescriptor([(0, 0), *_padding(layer), (0, 0)]), layer.input)
    images, height, width, channels = padded.shape
    pairs = recipe.viewed(padded, (images * (height // 2), 2, width // 2, 2 * channels))
    squares = recipe.viewed(recipe.transposed(pairs, (0, 2, 1, 3)), (images, height // 2, width // 2, 4 * channels))
    kind = Value if layer.window.size == (8, 8) else ZeroFilled
    like = kind((layer.output_channels, 4, 4, 4 * channels), np.float32)
    weights = recipe.derived(layer.weights, "space to depth", like, lambda: _regrouped_filters(layer))
    descriptor = Convolution2dDescriptor(
        m_StrideX=1, m_StrideY=1, m_BiasEnabled=bool(layer.bias), m_DataLayout=DataLayout.NHWC
    )
    recipe.add(Convolution2d, descriptor, squares, weights, *layer.inputs[2:])
    return recipe.finish(recipe.take_epilogue(fused), fused.output)
