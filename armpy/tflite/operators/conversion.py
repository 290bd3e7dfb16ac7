"""Operators that change a tensor's type."""

from collections.abc import Sequence

from armpy.layers.conversion import Cast, Dequantize, FakeQuantization, FakeQuantizationDescriptor, Quantize
from armpy.network.slots import IOutputSlot
from armpy.tflite.translation import Translator, translates
from armpy.tflite.view import OperatorView

_LAYERS = {"CAST": Cast, "DEQUANTIZE": Dequantize, "QUANTIZE": Quantize}


@translates(*_LAYERS)
def convert(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    return net.add(_LAYERS[op.code], None, op.inputs, op.outputs)


@translates("FAKE_QUANT")
def fake_quant(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    descriptor = FakeQuantizationDescriptor(*(op.options[name] for name in ("min", "max", "num_bits", "narrow_range")))
    return net.add(FakeQuantization, descriptor, op.inputs, op.outputs)
