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

_B = BinaryOperation
_LONGEST_AFFINE = 4  # layers: a batch norm as it is defined


@rule(ElementwiseBinary)
def branches_into_convolution(joining: ElementwiseBinary, uses: Uses) -> Replacement:
    if joining.operation not in (_B.Add, _B.Sub) or not is_float32(joining.output):
        return None
    signed = list(zip(joining.inputs, (1, 1 if joining.operation == _B.Add else -1), strict=True))
    for (own, own_sign), (other, other_sign) in (signed, signed[::-1]):
        layer = _convolution_making(own, uses)
        if layer is None or not own.shape == other.shape == joining.output.shape:
            continue
        second = _convolution_making(other, uses)
        if added := (second and _as_part_of(layer, second)) or _scaled_input(layer, other, uses):
            merged = copy.copy(layer)
            merged.descriptor = layer.descriptor.replace(m_BiasEnabled=True)
            terms = zip((_real_weights(layer), layer.real_bias), added, strict=True)
            sums = (own_sign * first + other_sign * second for first, second in terms)
            merged.inputs = [layer.input, *(Value.constant(interned(each)) for each in sums)]
            merged.outputs = joining.outputs
            return [merged]
    return None


def _convolution_making(value: Value, uses: Uses) -> Convolution | None:
    """Depthwise layers on floats run in floats whatever their weights. Others would lose their int8 products."""
    layer: Convolution | None = uses.private_maker(value, (Convolution2d, DepthwiseConvolution2d))
    if not (layer and all_constant(layer.inputs[1:]) and is_float32(layer.input, *layer.inputs[2:])):
        return None
    weights = layer.weights
    is_quantized = weights.quantization or weights.quantized
    return layer if (isinstance(layer, DepthwiseConvolution2d) if is_quantized else is_float32(weights)) else None


def _real_weights(layer: Convolution) -> Array:
    return layer.weights.decode(layer.weights.data)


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
    weights[:, top:bottom, left:right] = _real_weights(other)
    return weights, other.real_bias


def _scaled_input(layer: Convolution, value: Value, uses: Uses) -> tuple[Array, Array] | None:
    """Weights and a bias that give the value, if it is a batch norm of the layer's input."""
    if value is layer.input and not isinstance(layer, DepthwiseConvolution2d):
        return None  # a GEMM adds that as it stores
    channels, window = layer.output_channels, layer.window
    affine = _affine_of(layer.input, value, channels, uses)
    if affine is None or layer.input.shape != layer.output.shape:
        return None
    top, left = map(int, window.before)
    if not window.stride == window.dilation == (1, 1) or top >= window.size[0] or left >= window.size[1]:
        return None
    weights, each = np.zeros(layer.weights.shape, np.float32), np.arange(channels)
    weights.transpose(layer.weight_axes)[each, top, left, each % layer.filter_shape[3]] = affine[0]
    return weights, affine[1]


def _affine_of(source: Value, value: Value, channels: int, uses: Uses) -> tuple[Array, Array] | None:
    """The scales and shifts by which layers with a constant for each channel make the value from the source."""
    scales, shifts = np.ones(1, np.float32), np.zeros(1, np.float32)
    for _ in range(_LONGEST_AFFINE):
        layer = uses.maker(value, ElementwiseBinary)
        if value is source or layer is None or layer.operation not in (_B.Add, _B.Sub, _B.Mul):
            break
        value, constant = layer.inputs
        if value.is_constant and layer.operation != _B.Sub:
            value, constant = constant, value
        if not (
            constant.is_constant and constant.size in (1, channels) and constant.shape[-1:] in ((), (constant.size,))
        ):
            return None
        numbers = constant.data.ravel()
        if layer.operation == _B.Mul:
            scales = scales * numbers
        else:
            shifts = shifts + scales * (numbers if layer.operation == _B.Add else -numbers)
    return (scales, shifts) if value is source else None
