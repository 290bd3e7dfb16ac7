"""Operators that work on each element alone."""

import numpy as np

from armpy.conformance.operators.activation import unit_output
from operator_models.recipes import Sample, recipe


@recipe("ABS CEIL COS ELU EXP FLOOR GELU LOGICAL_NOT NEG ROUND SIGN SIN SQUARE ZEROS_LIKE")
def unary(s: Sample) -> None:
    s.op([s.input()], s.type)


@recipe("HARD_SWISH RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1")
def clamp(s: Sample) -> None:
    s.op([s.input(low=-8, high=8)])


@recipe("LOG RSQRT SQRT")
def positive(s: Sample) -> None:
    s.op([s.input(low=0.25, high=4)], s.type)


@recipe("LOGISTIC TANH")
def bounded(s: Sample) -> None:
    s.op([s.input(low=-6, high=6)], unit_output(s.model, s.type, s.code == "TANH"))


@recipe("LEAKY_RELU")
def leaky_relu(s: Sample) -> None:
    s.op([s.input()], alpha=0.2)


@recipe("PRELU")
def prelu(s: Sample) -> None:
    s.op([s.input(), s.model.constant((s.channels,), "qint8" if s.type == "qint16" else s.type, low=-1, high=1)])


@recipe("COMPLEX_ABS IMAG REAL")
def complex_part(s: Sample) -> None:
    s.op([s.input()], "float32" if s.type == "complex64" else "float64")


@recipe("ADD MUL SQUARED_DIFFERENCE SUB")
def arithmetic(s: Sample) -> None:
    s.op([s.input(), s.input()], s.model.tensor(s.type, low=-4, high=4))


@recipe("STABLEHLO_ADD STABLEHLO_AND STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY")
def stablehlo(s: Sample) -> None:
    s.op([s.input(), s.input()])


@recipe("ATAN2 BITWISE_XOR LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM")
def binary(s: Sample) -> None:
    x = s.input()
    s.op([x, s.model.input(x.shape, x)])


@recipe("DIV FLOOR_DIV FLOOR_MOD")
def division(s: Sample) -> None:
    x = s.input(low=1, high=9)  # LiteRT's quantized kernel saturates where the quotient is very small
    s.op([x, s.model.input(x.shape, x)])


@recipe("POW")
def power(s: Sample) -> None:
    s.op([s.input(low=1, high=9), s.input(low=0, high=3)])


@recipe("RIGHT_SHIFT STABLEHLO_SHIFT_LEFT")
def shift(s: Sample) -> None:
    s.op([s.input(), s.input(low=0, high=7)])


@recipe("ADD_N")
def add_n(s: Sample) -> None:
    s.op([s.input() for _ in range(3)])


@recipe("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL")
def comparison(s: Sample) -> None:
    x = s.input()
    s.op([x, s.model.input(x.shape, x)], "bool")


@recipe("SELECT SELECT_V2")
def select(s: Sample) -> None:
    condition, x = s.model.input(s.image, "bool"), s.input()
    s.op([condition, x, s.model.input(x.shape, x)], x)


@recipe("CAST")
def cast(s: Sample) -> None:
    s.op([s.input()], "int32" if s.type == "float32" else "float32")


@recipe("BITCAST")
def bitcast(s: Sample) -> None:
    s.op([s.input((s.rows * s.channels, 4 // np.dtype(s.type).itemsize))], "int32" if s.type != "int32" else "float32")


@recipe("QUANTIZE")
def quantize(s: Sample) -> None:
    x = s.input(low=-2, high=2, scale=1e-5 if s.type == "qint32" else None)
    s.op([x], "quint8" if s.type == "qint8" else "qint8")


@recipe("DEQUANTIZE")
def dequantize(s: Sample) -> None:
    s.op([s.input()], "float32")


@recipe("FAKE_QUANT")
def fake_quant(s: Sample) -> None:
    s.op([s.input()], min=-1.5, max=1.5, num_bits=8)


@recipe("BUCKETIZE")
def bucketize(s: Sample) -> None:
    s.op([s.input(low=-9, high=9)], "int32", boundaries=np.arange(-8.0, 9).tolist())
