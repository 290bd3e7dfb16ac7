"""Softmax operators."""

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.operators.activation import unit_output

_SHAPES = [(1,), (3, 10), (2, 3, 4, 21), (2, 300)]


@case(type=["float32", "float16", "qint8", "quint8"], shape=_SHAPES, beta=[1.0, 0.4], accelerated="CpuAcc")
@case(type=["qint16"], shape=_SHAPES, beta=[1.0, 2.5], tolerance="approximated", accelerated="CpuAcc")
def softmax(m: ModelBuilder, type: str, shape: tuple[int, ...], beta: float) -> None:
    m.op("SOFTMAX", [m.input(shape, type, low=-6, high=6)], unit_output(m, type), beta=beta)


@case(tolerance="approximated", accelerated="CpuAcc")
def sixteen_bits_with_one_clear_winner(m: ModelBuilder) -> None:
    x = m.input([[30000] + [-30000] * 999], "qint16", scale=1e-3)
    m.op("SOFTMAX", [x], unit_output(m, "qint16"), beta=1.0)


@case(type=["qint8", "quint8"], kernels="builtin", accelerated=True)
def eight_bits_into_sixteen(m: ModelBuilder, type: str) -> None:
    m.op("SOFTMAX", [m.input((3, 10), type)], m.tensor("qint16", scale=2**-16, zero_point=-32768), beta=1.0)


@case(type=["float32", "qint8", "quint8"], shape=_SHAPES, accelerated=True)
def log_softmax(m: ModelBuilder, type: str, shape: tuple[int, ...]) -> None:
    output = type if type == "float32" else m.tensor(type, scale=1 / 16, zero_point=np.iinfo(type[1:]).max)
    m.op("LOG_SOFTMAX", [m.input(shape, type, low=-6, high=6)], output)


@case(accelerated=True)
def large_and_masked_inputs(m: ModelBuilder) -> None:
    x = m.input(np.array([[1000, 999, -1000], [-1e4, -1e4, -10001], [0, -np.inf, 1]], np.float32))
    m.op("SOFTMAX", [x], beta=1.0)
    m.op("LOG_SOFTMAX", [x])
