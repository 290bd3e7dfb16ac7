"""Fold a constant for each channel into the float layer before it: a bias, a scale, or both, as a batch norm has."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from armpy.constants import interned
from armpy.layers.convolution import Convolution
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.layers.matmul import FullyConnected
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.layers.weighted import Weighted
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.value import Array, Value, is_float32

_B = BinaryOperation
_MOST_SCALED_WEIGHTS = 1 << 22  # a copy of more costs more memory than the step costs time
_MILDEST_SCALE, _WILDEST_SCALE = 2.0**-40, 2.0**20  # any other might take a weight out of float32's range


@rule(ElementwiseBinary)
def affine_into_weights(layer: ElementwiseBinary, uses: Uses) -> Replacement:
    source, constant = layer.inputs
    operation = layer.operation
    if source.stored is not None and operation in (_B.Add, _B.Mul):
        source, constant = constant, source
    if constant.stored is None or operation not in (_B.Add, _B.Sub, _B.Mul, _B.Div) or not is_float32(constant):
        return None
    made = source
    while reshape := uses.private_maker(made, Reshape):
        made = reshape.input
    core: Weighted[Any] | None = uses.private_maker(made, (Convolution, FullyConnected))
    if not (core and core.weights.is_constant and core.bias.is_constant and is_float32(core.input, made)):
        return None
    channels = core.output_channels
    if constant.size != 1 and not (
        constant.size == channels and constant.shape[-1:] == source.shape[-1:] == (channels,)
    ):
        return None
    numbers, bias = constant.data.ravel(), core.real_bias
    if operation in (_B.Add, _B.Sub):
        weights, bias = core.weights, bias + numbers if operation == _B.Add else bias - numbers
    else:
        factors = numbers if operation == _B.Mul else 1 / numbers
        if not _can_scale(core.weights, factors):
            return None
        along_outputs = factors.reshape(-1, *[1] * (core.weights.rank - 1 - core.output_axis))
        weights, bias = Value.constant(interned(core.weights.data * along_outputs)), bias * factors
    folded = copy.copy(core)
    folded.descriptor = core.descriptor.replace(m_BiasEnabled=True)
    folded.inputs = [core.input, weights, Value.constant(interned(bias))]
    if made is source and source.rank == layer.output.rank:
        folded.outputs = layer.outputs
        return [folded]
    folded.outputs = [made.like()]
    return [folded, Reshape(ReshapeDescriptor(layer.output.shape), folded.outputs, layer.outputs, layer.name)]


def _can_scale(weights: Value, factors: Array) -> bool:
    if not is_float32(weights) or weights.quantized or weights.size > _MOST_SCALED_WEIGHTS:
        return False
    sizes = np.abs(factors)
    return bool(((sizes == 0) | (sizes >= _MILDEST_SCALE) & (sizes <= _WILDEST_SCALE)).all())
