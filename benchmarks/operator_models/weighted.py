"""Convolutions, matrix products and recurrent operators."""

import struct
from typing import Any

from armpy.conformance.gemm_operands import Operands, operands
from armpy.conformance.operators import recurrent
from armpy.value import Shape
from operator_models.recipes import Sample, recipe


def _operands(s: Sample, x: Shape, weights: Shape, axis: int = 0) -> Operands:
    schemes = {
        ("float32", "float32"): "float32",
        ("float32", "qint8"): "dynamic_per_channel",
        ("qint8", "qint8"): "int8_per_channel",
        ("quint8", "quint8"): "uint8",
        ("qint16", "qint8"): "16x8",
        ("qint16", "qint16"): "16x16",
    }
    return operands(s.model, schemes[s.type, s.weights], x, weights, axis)


def _sliding(stride: int, axes: str = "hw", dilated: bool = True) -> dict[str, Any]:
    dilations = {f"dilation_{axis}_factor": 1 for axis in axes if dilated}
    return {"padding": "SAME", **{f"stride_{axis}": stride for axis in axes}, **dilations}


@recipe("CONV_2D")
def convolution(s: Sample) -> None:
    given = _operands(s, s.image, (s.channels, 3, 3, s.channels))
    s.op(given[:3], given.output, **_sliding(1), **given.options)


@recipe("DEPTHWISE_CONV_2D")
def depthwise(s: Sample) -> None:
    given = _operands(s, s.image, (1, 3, 3, s.channels), 3)
    s.op(given[:3], given.output, depth_multiplier=1, **_sliding(1))


@recipe("Convolution2DTransposeBias TRANSPOSE_CONV")
def transposed(s: Sample) -> None:
    given = _operands(s, (1, s.side // 2, s.side // 2, s.channels), (s.channels, 4, 4, s.channels))
    given.output.shape = s.image
    if s.code == "TRANSPOSE_CONV":
        s.op([s.image, given.weights, given.x, given.bias], given.output, **_sliding(2, dilated=False), **given.options)
    else:
        s.model.kernels = "xnnpack"
        s.op(given[:3], given.output, custom_options=struct.pack("<3i", 1, 2, 2))


@recipe("CONV_3D CONV_3D_TRANSPOSE")
def convolution_3d(s: Sample) -> None:
    side, channels = s.side // 2, s.channels // 2
    given = _operands(s, (1, 4, side, side, channels), (3, 3, 3, channels, channels), 4)
    inputs = given[:3] if s.code == "CONV_3D" else [given.x.shape, given.weights, given.x, given.bias]
    s.op(inputs, given.output, **_sliding(1, "dhw"))


@recipe("FULLY_CONNECTED")
def dense(s: Sample) -> None:
    given = _operands(s, (s.side, 4 * s.channels), (4 * s.channels, 4 * s.channels))
    s.op(given[:3], given.output, **given.options)


@recipe("BATCH_MATMUL")
def product(s: Sample) -> None:
    shape = (s.side // 4, s.channels, s.channels)
    a = s.input(shape)
    if s.weights == s.type:
        b = s.input(shape)
    else:
        b = s.model.constant(shape, s.weights, symmetric=True)
        s.model.tolerance = "dynamic-range" if s.type == "float32" else "type"
    s.op([a, b], "int32" if s.type == "int8" else s.model.tensor(s.type, low=-s.side, high=s.side))


@recipe("odml.scaled_dot_product_attention")
def attention(s: Sample) -> None:
    s.model.kernels, shape = "xnnpack", (1, 2 * s.side, s.side // 4, s.channels)
    s.op([s.input(shape) for _ in range(3)], s.model.tensor(s.type, shape), scale=0.125)


def _sequence(s: Sample) -> tuple[recurrent.Sizes, str]:
    s.model.tolerance = "recurrent" if s.weights == s.type else "dynamic-range"
    units = 2 * s.channels
    return recurrent.Sizes(s.side, 1, s.channels, units, units), "batch-major" if "SEQUENCE" in s.code else "step"


@recipe("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(s: Sample) -> None:
    m, (sizes, order) = s.model, _sequence(s)
    if s.type == "quint8":
        recurrent.basic_lstm(m, "variable", s.type)  # this form has the conformance case's size
    elif s.type == "qint8":
        hidden = m.tensor("qint8", low=-0.7, high=1)
        recurrent.add_integer_lstm(m, order, "", sizes, -11, hidden, [*(m.tensor() for _ in range(4)), hidden])
    else:
        recurrent.add_lstm(m, s.input(sizes.sequence(order)), sizes, order, "", s.weights)


@recipe("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(s: Sample) -> None:
    sizes, order = _sequence(s)
    cells = [tensor for _ in "fb" for tensor in recurrent.cell_tensors(s.model, sizes, "", s.weights)]
    states = [tensor for _ in "fb" for tensor in recurrent.float_states(s.model, sizes)]
    inputs = [s.input(sizes.sequence(order)), *cells, *states, *[None] * 9]
    s.op(inputs, [s.type] * 2, **recurrent.lstm_options(order, ""))


@recipe("BIDIRECTIONAL_SEQUENCE_RNN RNN UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(s: Sample) -> None:
    (sizes, order), both = _sequence(s), s.code.startswith("BI")
    cells = [tensor for _ in range(1 + both) for tensor in recurrent.rnn_tensors(s.model, sizes, s.weights)]
    inputs = [s.input(sizes.sequence(order)), *cells, *[None] * (3 * both)]
    s.op(inputs, [s.type] * (1 + both), **recurrent.lstm_options(order, ""))


@recipe("SVDF")
def svdf(s: Sample) -> None:
    m, ((memory, _, features, units, _), _) = s.model, _sequence(s)
    if s.type == "qint8":
        state = m.variable((1, units * memory), "qint16", low=-3, high=3)
        taps = m.constant((units, memory), "qint16", scale=2.0**-12, low=-0.4, high=0.4)
    else:
        state, taps = m.variable((1, units * memory)), recurrent.matrix(m, (units, memory), s.weights)
    inputs = [s.input((1, features)), recurrent.matrix(m, (units, features), s.weights), taps, None, state]
    s.op(inputs, s.type, rank=1, fused_activation_function="RELU")
