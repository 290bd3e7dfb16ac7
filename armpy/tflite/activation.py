"""The activation that an operator's options fuse into it."""

from __future__ import annotations

import math

from armpy.errors import ParseException
from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.activation import Activation, ActivationDescriptor, ActivationFunction
from armpy.layers.real_types import INTEGER_RANGES
from armpy.network.slots import IOutputSlot
from armpy.value import Value, is_scaled

# By the schema's ActivationFunctionType.
_CLAMPS = {
    1: ActivationDescriptor(ActivationFunction.ReLu),
    2: ActivationDescriptor(ActivationFunction.BoundedReLu, 1.0, -1.0),
    3: ActivationDescriptor(ActivationFunction.BoundedReLu, 6.0, 0.0),
}
_NONE, _TANH, _SIGN_BIT = 0, 4, 5
_MARGIN = 0.25  # of a step: a bound this near to the end of the range rounds to it


def _saturates_within(value: Value, clamp: ActivationDescriptor) -> bool:
    """Whether the clamp changes no stored value. Converters mostly choose the scale so that it does not."""
    if not (is_scaled(value) and 0 < value.scale < math.inf and value.zero_point in INTEGER_RANGES[value.dtype]):
        return False
    stored = INTEGER_RANGES[value.dtype]
    low, high = (clamp.m_B, clamp.m_A) if clamp.m_Function == ActivationFunction.BoundedReLu else (0, math.inf)
    lowest, highest = stored[0] - value.zero_point + _MARGIN, stored[-1] - value.zero_point - _MARGIN
    return low <= lowest * value.scale and high >= highest * value.scale


def activated(net: Translator, op: OperatorView, slots: list[IOutputSlot], clamps: bool = True) -> list[IOutputSlot]:
    """Put the operator's fused activation after the first slot. It keeps that slot's type and quantization.

    Most of LiteRT's kernels can only clamp, and ignore TANH and SIGN_BIT. `clamps` is false for the others.
    """
    code = op.options.get("fused_activation_function", 0)
    if code in _CLAMPS:
        descriptor = _CLAMPS[code]
        if not net.is_shown and _saturates_within(slots[0].declared, descriptor):
            return slots
    elif code == _NONE or (clamps and code in (_TANH, _SIGN_BIT)):
        return slots
    elif code == _TANH:
        descriptor = ActivationDescriptor(ActivationFunction.TanH, 1.0, 1.0)
    else:
        raise ParseException(f"fused activation {code} is not NONE, RELU, RELU_N1_TO_1, RELU6 or TANH")
    return net.add(Activation, descriptor, slots[:1], [slots[0].declared]) + slots[1:]
