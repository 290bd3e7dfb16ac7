"""Arm NN's Cast saturates. It becomes a clamp and casts that do not, so a backend needs only one kind of cast."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from armpy.layers.activation import Activation, ActivationDescriptor, ActivationFunction
from armpy.layers.conversion import NO_SATURATION, Cast
from armpy.network.graph import AnyLayer
from armpy.value import UNKNOWN_SHAPE, Value

_LARGEST_FLOAT16 = float(np.finfo(np.float16).max)


def saturated(layer: AnyLayer) -> Iterator[AnyLayer]:
    """Yield the layer, after a clamp if it is a Cast that needs one. Each must be inferred before the next is made."""
    if isinstance(layer, Cast) and layer.descriptor != NO_SATURATION and layer.inputs and layer.outputs:
        layer.descriptor, source = NO_SATURATION, layer.input
        if bounds := _bounds(source, layer.output):
            plain = Value(UNKNOWN_SHAPE, np.float32 if layer.output.dtype == np.float16 else source.dtype)
            if source.quantization or source.dtype != plain.dtype:
                yield Cast(NO_SATURATION, [source], [plain], layer.name)
                source = plain
            layer.inputs[0] = plain.like(UNKNOWN_SHAPE)
            clamp = ActivationDescriptor(ActivationFunction.BoundedReLu, m_A=bounds[1], m_B=bounds[0])
            yield Activation(clamp, [source], [layer.input], layer.name)
    yield layer


def _bounds(source: Value, target: Value) -> tuple[float, float] | None:
    """The target's range, if the source can leave it. From floats to integers, any cast saturates."""
    if target.dtype == np.float16:
        fits = source.dtype.char in "?bBheO"
        return None if fits else (-_LARGEST_FLOAT16, _LARGEST_FLOAT16)
    if source.dtype.kind in "iu" and target.dtype.kind in "iu" and not np.can_cast(source.dtype, target.dtype):
        return np.iinfo(target.dtype).min, np.iinfo(target.dtype).max
    return None
