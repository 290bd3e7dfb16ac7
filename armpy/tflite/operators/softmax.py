"""Softmax operators."""

from collections.abc import Sequence

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.softmax import LogSoftmax, Softmax, SoftmaxDescriptor
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import translates


@translates("SOFTMAX")
def softmax(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    return net.add(Softmax, SoftmaxDescriptor(op.options["beta"], m_AsLiteRt=True), op.inputs, op.outputs)


@translates("LOG_SOFTMAX")
def log_softmax(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    return net.add(LogSoftmax, SoftmaxDescriptor(), op.inputs, op.outputs)
