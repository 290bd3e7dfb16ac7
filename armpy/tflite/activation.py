"""The activation that an operator's options fuse into it."""

from __future__ import annotations

from armpy.errors import ParseException
from armpy.layers.activation import Activation, ActivationDescriptor, ActivationFunction
from armpy.network.slots import IOutputSlot
from armpy.tflite.translation import Translator
from armpy.tflite.view import OperatorView

# By the schema's ActivationFunctionType.
_CLAMPS = {
    1: ActivationDescriptor(ActivationFunction.ReLu),
    2: ActivationDescriptor(ActivationFunction.BoundedReLu, 1.0, -1.0),
    3: ActivationDescriptor(ActivationFunction.BoundedReLu, 6.0, 0.0),
}
_NONE, _TANH, _SIGN_BIT = 0, 4, 5


def activated(net: Translator, op: OperatorView, slots: list[IOutputSlot], clamps: bool = True) -> list[IOutputSlot]:
    """Put the operator's fused activation after the first slot. It keeps that slot's type and quantization.

    Most of LiteRT's kernels can only clamp, and ignore TANH and SIGN_BIT. `clamps` is false for the others.
    """
    code = op.options.get("fused_activation_function", 0)
    if code in _CLAMPS:
        descriptor = _CLAMPS[code]
    elif code == _NONE or (clamps and code in (_TANH, _SIGN_BIT)):
        return slots
    elif code == _TANH:
        descriptor = ActivationDescriptor(ActivationFunction.TanH, 1.0, 1.0)
    else:
        raise ParseException(f"fused activation {code} is not NONE, RELU, RELU_N1_TO_1, RELU6 or TANH")
    return net.add(Activation, descriptor, slots[:1], [slots[0].declared]) + slots[1:]
