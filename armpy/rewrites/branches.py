"""Merge float branches that are linear in one input into a single convolution.

RepVGG, MobileOne and FastViT train with such branches, and are often exported with them.
"""

from __future__ import annotations

import copy

import numpy as np

from armpy.constants import interned
from armpy.layers.convolution import Convolution, Convolution2d, DepthwiseConvolution2d
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.value import Array, Value, all_constant, is_float32


@rule(ElementwiseBinary)
def branches_into_convolution(addition: ElementwiseBinary, uses: Uses) -> Replacement:
    if addition.operation != BinaryOperation.Add or not is_float32(addition.output):
        return None
    for own, other in (addition.inputs, addition.inputs[::-1]):
        layer = _convolution_making(own, uses)
        if layer is None or not own.shape == other.shape == addition.output.shape:
            continue
        second = _convolution_making(other, uses)
        if added := _as_part_of(layer, second) if second else _scaled_input(layer, other, uses):
            merged = copy.copy(layer)
            merged.descriptor = layer.descriptor.replace(m_BiasEnabled=True)
            sums = layer.weights.data + added[0], _bias(layer) + added[1]
            merged.inputs = [layer.input, *(Value.constant(interned(each)) for each in sums)]
            merged.outputs = addition.outputs
            return [merged]
    return None


def _convolution_making(value: Value, uses: Uses) -> Convolution | None:
    layer: Convolution | None = uses.private_maker(value, (Convolution2d, DepthwiseConvolution2d))
    is_plain = layer and all_constant(layer.inputs[1:]) and is_float32(*layer.inputs) and not layer.weights.quantized
    return layer if is_plain else None


def _bias(layer: Convolution) -> Array:
    return layer.bias.data.ravel() if layer.bias else np.zeros(layer.output_channels, np.float32)


def _as_part_of(layer: Convolution, other: Convolution) -> tuple[Array, Array] | None:
    """The other's weights in the layer's window, if they lie within it, and its bias."""
    if other.input is not layer.input or type(other) is not type(layer) or other.groups != layer.groups:
        return None
    window, inner = layer.window, other.window
    if window.stride != inner.stride or not window.dilation == inner.dilation == (1, 1):
        return None
    top, left = (int(whole - own) for whole, own in zip(window.before, inner.before, strict=True))
    bottom, right = top + inner.size[0], left + inner.size[1]
    if min(top, left) < 0 or bottom > window.size[0] or right > window.size[1]:
        return None
    weights = np.zeros(layer.weights.shape, np.float32)
    weights[:, top:bottom, left:right] = other.weights.data
    return weights, _bias(other)


def _scaled_input(layer: Convolution, value: Value, uses: Uses) -> tuple[Array, Array] | None:
    """Weights and a bias that give the value, if it is a batch norm of the layer's input."""
    channels, window = layer.output_channels, layer.window
    value, shifts = _without_constant(value, BinaryOperation.Add, channels, uses)
    value, scales = _without_constant(value, BinaryOperation.Mul, channels, uses)
    if scales is None or value is not layer.input or value.shape != layer.output.shape:
        return None
    top, left = map(int, window.before)
    if not window.stride == window.dilation == (1, 1) or top >= window.size[0] or left >= window.size[1]:
        return None
    weights, each = np.zeros(layer.weights.shape, np.float32), np.arange(channels)
    weights.transpose(layer.weight_axes)[each, top, left, each % layer.filter_shape[3]] = scales
    return weights, np.zeros(1, np.float32) if shifts is None else shifts


def _without_constant(
    value: Value, operation: BinaryOperation, channels: int, uses: Uses
) -> tuple[Value, Array | None]:
    """What the operation combines with a constant for each channel to make the value, and that constant."""
    layer = uses.private_maker(value, ElementwiseBinary)
    if layer and layer.operation == operation:
        for source, constant in (layer.inputs, layer.inputs[::-1]):
            if constant.is_constant and constant.size == channels and constant.shape[-1:] == (channels,):
                return source, constant.data.ravel()
    return value, None
