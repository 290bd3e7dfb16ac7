"""Operators that change a tensor's type."""

from collections.abc import Sequence

import numpy as np

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.activation import Activation, ActivationDescriptor, ActivationFunction
from armpy.layers.conversion import (
    NO_SATURATION,
    Cast,
    Dequantize,
    FakeQuantization,
    FakeQuantizationDescriptor,
    Quantize,
)
from armpy.network.graph import AnyLayer
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import translates
from armpy.tflite.storage import PACKED_BITS
from armpy.value import Value

_LAYERS: dict[str, type[AnyLayer]] = {"CAST": Cast, "DEQUANTIZE": Dequantize, "QUANTIZE": Quantize}


def _widened_weights(net: Translator, op: OperatorView) -> Value | None:
    """A float16 model has one of these operators for every constant."""
    stored, result = net.constant(op.inputs[0]) if len(op.inputs) == 1 else None, op.outputs[0].value
    is_widened = stored and stored.dtype.char == "e" and result.dtype.char == "f"
    return result.like(stored.shape, stored.stored) if stored and is_widened else None


@translates(*_LAYERS)
def convert(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    if op.code == "DEQUANTIZE" and not net.is_shown and (widened := _widened_weights(net, op)):
        return [net.slot(widened)]
    descriptor = NO_SATURATION if op.code == "CAST" else None
    output, converted = op.outputs[0], net.add(_LAYERS[op.code], descriptor, op.inputs, op.outputs)
    if output.type_name not in PACKED_BITS:
        return converted
    # A 4-bit or 2-bit tensor is held in bytes, so it saturates later than it should.
    count = 1 << PACKED_BITS[output.type_name]
    lowest = -count // 2 if output.value.dtype.kind == "i" else 0
    low, high = output.value.decode(np.array([lowest, lowest + count - 1])).tolist()
    return net.add(Activation, ActivationDescriptor(ActivationFunction.BoundedReLu, high, low), converted, op.outputs)


@translates("FAKE_QUANT")
def fake_quant(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    descriptor = FakeQuantizationDescriptor(*(op.options[name] for name in ("min", "max", "num_bits", "narrow_range")))
    return net.add(FakeQuantization, descriptor, op.inputs, op.outputs)
