"""Activation operators."""

from typing import Any

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.tensors import Tensor

_CLAMPS = ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"]
_CURVES = ["ELU", "GELU", "HARD_SWISH", "LOGISTIC", "TANH"]
_BYTES = ["qint8", "quint8"]


def unit_output(m: ModelBuilder, type: str, signed: bool = False) -> Tensor:
    """The fixed quantization that LiteRT demands for results from 0 to 1, or from -1 to 1."""
    if type not in _BYTES:
        return m.tensor(type, scale=2**-15 if type == "qint16" else None)
    return m.tensor(type, scale=(1 + signed) / 256, zero_point=128 * (signed - (type == "qint8")))


def _activate(m: ModelBuilder, code: str, x: Tensor, **options: Any) -> None:
    bounded = code in ("LOGISTIC", "TANH")
    m.op(code, [x], unit_output(m, x.type, code == "TANH") if bounded else m.tensor(x.type, high=6), **options)


@case(code=_CLAMPS + _CURVES, shape=[(), (0, 3), (67,), (2, 3, 4, 5), (2, 1, 3, 2, 1, 3)], accelerated=True)
def floats(m: ModelBuilder, code: str, shape: tuple[int, ...]) -> None:
    _activate(m, code, m.input(shape, low=-8, high=8))


@case(code=_CLAMPS + _CURVES, accelerated=True)
def far_from_zero(m: ModelBuilder, code: str) -> None:
    for reach in (20, 100, 1e4, 1e30):
        _activate(m, code, m.input(np.array([-reach, reach, 0], np.float32)))


@case(code=["LOGISTIC", "TANH"], type=["float16", "bfloat16"])
@case(code=["GELU"], type=["float16"])
def narrow_floats(m: ModelBuilder, code: str, type: str) -> None:
    _activate(m, code, m.input((3, 37), type, low=-5, high=5))


@case(code=[*_CLAMPS, "GELU", "LOGISTIC", "TANH"], type=_BYTES, seeds=2, accelerated=True)
@case(code=["ELU"], type=["qint8"], accelerated=True)
@case(code=["HARD_SWISH"], type=_BYTES, seeds=3, steps=0, accelerated=True)
def every_byte(m: ModelBuilder, code: str, type: str) -> None:
    _activate(m, code, m.input(np.arange(256).astype(type[1:]), type, low=-7, high=7))


@case(code=["RELU", "RELU6"], seeds=2, accelerated="CpuAcc")
@case(code=["GELU", "LOGISTIC", "TANH"], seeds=2, tolerance="approximated", accelerated="CpuAcc")
def sixteen_bits(m: ModelBuilder, code: str) -> None:
    _activate(m, code, m.input((5, 201), "qint16", low=-8, high=8))


@case(code=_CLAMPS, type=_BYTES, tolerance="exact", accelerated=True)
def clamp_that_keeps_its_scale(m: ModelBuilder, code: str, type: str) -> None:
    m.op(code, [m.input((3, 50), type, low=-8, high=8)])


@case(type=["float32", *_BYTES, "qint16"], tolerance="approximated", accelerated="CpuAcc")
def approximate_gelu(m: ModelBuilder, type: str) -> None:
    _activate(m, "GELU", m.input((4, 77), type, low=-6, high=6), approximate=True)


@case(type=["float32", *_BYTES, "qint16"], alpha=[0.2, -0.5, 1.5], accelerated=True)
def leaky_relu(m: ModelBuilder, type: str, alpha: float) -> None:
    _activate(m, "LEAKY_RELU", m.input((3, 45), type), alpha=alpha)


@case(type=["float32", *_BYTES, "qint16"], alpha=[(1,), (19,), (1, 1, 19), (3, 4, 1), (2, 3, 4, 19)], accelerated=True)
def prelu(m: ModelBuilder, type: str, alpha: tuple[int, ...]) -> None:
    slopes = m.constant(alpha, "qint8" if type == "qint16" else type, low=-1, high=1)
    m.op("PRELU", [m.input((2, 3, 4, 19), type), slopes], type)


@case(type=["float32", "qint8"], accelerated=True)
def prelu_with_computed_slopes(m: ModelBuilder, type: str) -> None:
    m.op("PRELU", [m.input((2, 5, 6), type), m.input((6,), type)], type)
