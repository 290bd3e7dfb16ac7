"""Softmax operators."""

from collections.abc import Sequence

from armpy.layers.softmax import LogSoftmax, Softmax, SoftmaxDescriptor
from armpy.network.slots import IOutputSlot
from armpy.tflite.translation import Translator, translates
from armpy.tflite.view import OperatorView


@translates("SOFTMAX")
def softmax(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    return net.add(Softmax, SoftmaxDescriptor(op.options["beta"], m_AsLiteRt=True), op.inputs, op.outputs)


@translates("LOG_SOFTMAX")
def log_softmax(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    return net.add(LogSoftmax, SoftmaxDescriptor(), op.inputs, op.outputs)
