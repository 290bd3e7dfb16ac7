"""Operators that put other elements around, or between, those of a tensor."""

from armpy.frontend.translation import Translator, late_layer
from armpy.frontend.view import OperatorView
from armpy.layers.padding import Dilate, DilateDescriptor, Pad, PadDescriptor, PaddingMode
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import describes, translates
from armpy.value import Array, Value


@translates("PAD", "PADV2")
def pad(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    """A padding value that is computed stays an input, so that a new one needs no new plan."""
    computed = any(tensor is not None and not tensor.value.is_constant for tensor in op.inputs[2:])
    return late_layer(net, op, Pad, _constant_padding, reads=[1] if computed else [1, 2], any_type=[2])


def _constant_padding(op: OperatorView, x: Value, amounts: Array, value: Array | Value | None = None) -> PadDescriptor:
    if isinstance(value, Value):
        return PadDescriptor(amounts.tolist(), m_ValueFromInput=True)
    return PadDescriptor(amounts.tolist(), op.outputs[0].value.zero_point if value is None else value.item())


@describes(Pad, "MIRROR_PAD", reads=[1])
def mirror_pad(op: OperatorView, x: Value, amounts: Array) -> PadDescriptor:
    mode = PaddingMode.Symmetric if op.options["mode"] else PaddingMode.Reflect
    return PadDescriptor(amounts.tolist(), m_PaddingMode=mode)


@describes(Dilate, "DILATE", reads=[1])
def dilate(op: OperatorView, x: Value, dilations: Array, value: Value) -> DilateDescriptor:
    return DilateDescriptor(dilations.tolist())
