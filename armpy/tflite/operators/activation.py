"""Activation operators."""

from collections.abc import Sequence

import numpy as np

from armpy.frontend.translation import Source, Translator
from armpy.frontend.view import OperatorView
from armpy.layers.activation import Activation, ActivationDescriptor, Prelu
from armpy.layers.activation import ActivationFunction as F
from armpy.layers.conversion import Quantize
from armpy.network.slots import IOutputSlot
from armpy.quantization import Quantization
from armpy.tflite.registry import translates
from armpy.value import UNKNOWN_SHAPE, Value

_FUNCTIONS = {
    "ELU": (F.Elu, 1.0, 0.0),
    "GELU": (F.Gelu, 0.0, 0.0),
    "HARD_SWISH": (F.HardSwish, 0.0, 0.0),
    "LEAKY_RELU": (F.LeakyReLu, 0.0, 0.0),
    "LOGISTIC": (F.Sigmoid, 0.0, 0.0),
    "RELU": (F.ReLu, 0.0, 0.0),
    "RELU6": (F.BoundedReLu, 6.0, 0.0),
    "RELU_0_TO_1": (F.BoundedReLu, 1.0, 0.0),
    "RELU_N1_TO_1": (F.BoundedReLu, 1.0, -1.0),
    "TANH": (F.TanH, 1.0, 1.0),
}


@translates(*_FUNCTIONS)
def activation(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    function, a, b = _FUNCTIONS[op.code]
    if op.code == "GELU" and op.options["approximate"]:
        function = F.GeluTanh
    elif op.code == "LEAKY_RELU":
        a = op.options["alpha"]
    return net.add(Activation, ActivationDescriptor(function, a, b, m_AsLiteRt=True), op.inputs, op.outputs)


@translates("PRELU")
def prelu(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    x, alpha = op.inputs
    slope: Source = alpha
    if x and alpha and (x.value.dtype, alpha.value.dtype) == (np.int16, np.int8):
        widened = Value(UNKNOWN_SHAPE, np.int16, Quantization(alpha.value.scale))
        (slope,) = net.add(Quantize, None, [alpha], [widened])
    return net.add(Prelu, None, [x, slope], op.outputs)
