"""Arithmetic, logical, bitwise and comparison operators."""

from typing import Any

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.tensors import Tensor
from armpy.value import Shape

_QUANTIZED = ["qint8", "quint8", "qint16"]
_NARROW = ["float16", "bfloat16"]
_ARITHMETIC = ["ADD", "SUB", "MUL", "DIV"]
_ORDERINGS = ["GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
_EQUALITIES = ["EQUAL", "NOT_EQUAL"]
_ROOTS_AND_LOGARITHM = ["LOG", "RSQRT", "SQRT"]
_BROADCASTS = [
    ((), ()),
    ((3, 37), (3, 37)),
    ((2, 3, 4, 19), (19,)),
    ((), (5, 7)),
    ((2, 5, 3, 17), (2, 1, 1, 17)),
    ((4, 1), (3, 1, 9)),
    ((2, 1, 3, 1, 2), (3, 1, 4, 2)),
    ((0, 3), (1, 3)),
]


@case(code=["ABS", "CEIL", "COS", "EXP", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE"], type=["float32"])
@case(code=["COS", "SIN"], type=["float16"])
@case(code=["FLOOR", "NEG", "ROUND"], type=_NARROW)
@case(code=["SIGN"], type=["float64", "int32"])
@case(code=["ABS"], type=["int16", "int32", "qint8", "qint16"])
@case(code=["NEG"], type=["int8", "int16", "int32", "int64", "qint8", "qint16"])
@case(code=["EXP"], type=["qint8", "qint16"], tolerance="approximated")
@case(code=["LOGICAL_NOT"], type=["bool"])
def unary(m: ModelBuilder, code: str, type: str) -> None:
    for shape in ((), (3, 67), m.shape(5)):
        m.op(code, [m.input(shape, type, low=-5, high=5)], m.tensor(type, low=-5, high=150 if code == "EXP" else 5))


@case(
    code=_ROOTS_AND_LOGARITHM,
    type=["float32", "qint8", "qint16"],
    tolerance="approximated",
    seeds=2,
    accelerated="CpuAcc",
)
def unary_on_positives(m: ModelBuilder, code: str, type: str) -> None:
    m.op(code, [m.input((4, 131), type, low=0, high=9)], m.tensor(type, low=-6, high=6))


@case(code=["LOG", "RSQRT"], tolerance="approximated", accelerated="CpuAcc")
def sixteen_bits_next_to_a_pole(m: ModelBuilder, code: str) -> None:
    m.op(code, [m.input(np.arange(400), "qint16", scale=1e-3)], m.tensor("qint16", scale=1e-3))


@case(type=["qint8", "qint16"], tolerance="approximated", accelerated="CpuAcc")
def quantized_logarithm_of_negatives(m: ModelBuilder, type: str) -> None:
    m.op("LOG", [m.input((200,), type)], m.tensor(type, low=-6, high=1))


@case(code=[*_ROOTS_AND_LOGARITHM, "ABS", "CEIL", "EXP", "FLOOR", "ROUND", "SIGN"], accelerated="CpuAcc")
def unary_at_the_edges(m: ModelBuilder, code: str) -> None:
    m.op(code, [m.input(np.array([-np.inf, -2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, np.inf, np.nan], np.float32))])


@case(code=["REAL", "IMAG", "COMPLEX_ABS"], bits=[64, 128])
def parts_of_complex_numbers(m: ModelBuilder, code: str, bits: int) -> None:
    m.op(code, [m.input(m.shape(3), f"complex{bits}")], f"float{bits // 2}")


def _nonzero(m: ModelBuilder, shape: Shape, type: str) -> Tensor:
    """An input that is safe to divide by, with both signs."""
    divisor = m.tensor(type, shape)
    data = divisor.random()
    small = np.abs(divisor.value.decode(data)) < 0.25
    return m.input(np.where(small, divisor.value.encode(np.array(1)), data), divisor)


def _binary(m: ModelBuilder, code: str, type: str, shapes: tuple[Shape, Shape], **options: Any) -> None:
    # LiteRT's quantized division shifts by more than 31 bits where the dividend is a step or two.
    x = _nonzero(m, shapes[0], type) if code == "DIV" else m.input(shapes[0], type)
    y = _nonzero(m, shapes[1], type) if code in ("DIV", "FLOOR_DIV", "FLOOR_MOD") else m.input(shapes[1], type)
    m.op(code, [x, y], "bool" if code in _ORDERINGS + _EQUALITIES else m.tensor(type, low=-4, high=7), **options)


@case(code=[*_ARITHMETIC, "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"], type=["float32", "qint8"], shapes=_BROADCASTS)
@case(code=["ADD", "MUL", "LESS"], type=["int32"], shapes=_BROADCASTS)
def broadcast(m: ModelBuilder, code: str, type: str, shapes: tuple[Shape, Shape]) -> None:
    _binary(m, code, type, shapes)


@case(code=[*_ARITHMETIC, "MAXIMUM", "MINIMUM"], type=["quint8", "qint16", "int32"])
@case(code=["ADD", "MUL"], type=["float16", "int16", "int64"])
@case(code=["MUL"], type=["complex64"])
@case(code=["SUB"], type=["int64"])
@case(code=["SQUARED_DIFFERENCE"], type=["int32"])
@case(code=["MAXIMUM", "MINIMUM"], type=[*_NARROW, "int8", "uint8", "int16", "int64"])
@case(code=["FLOOR_DIV", "FLOOR_MOD"], type=["float32", "int8", "int16", "int32", "qint16"])
@case(code=["FLOOR_MOD"], type=["int64"])
@case(code=["LOGICAL_AND", "LOGICAL_OR", *_EQUALITIES], type=["bool"])
@case(code=["BITWISE_XOR", "RIGHT_SHIFT"], type=["int8", "uint8", "int16", "uint16", "int32", "uint32"])
@case(code=_ORDERINGS + _EQUALITIES, type=["float32", "float16", *_QUANTIZED, "int32", "int64"])
@case(code=["GREATER", "LESS"], type=["bfloat16", "int16"])
@case(code=_EQUALITIES, type=["string"])
def binary(m: ModelBuilder, code: str, type: str) -> None:
    _binary(m, code, type, ((3, 67), (3, 67)))
    _binary(m, code, type, ((2, 1, 5), (3, 1, 4, 1)))


@case(code=_ARITHMETIC, type=["float32", "qint8", "int32"], activation=["RELU", "RELU6", "RELU_N1_TO_1"])
def fused_activation(m: ModelBuilder, code: str, type: str, activation: str) -> None:
    _binary(m, code, type, ((5, 21), (21,)), fused_activation_function=activation)


@case(
    code=["ADD", "SUB", "MUL"], type=["float32", *_QUANTIZED], shape=[(), (23,)], first=[False, True], accelerated=True
)
def constant_operand(m: ModelBuilder, code: str, type: str, shape: Shape, first: bool) -> None:
    x, constant = m.input((2, 4, 23), type), m.constant(shape, type)
    m.op(code, [constant, x] if first else [x, constant], m.tensor(type, low=-4, high=4))


@case(code=["ADD", "SUB", "MUL", "SQUARED_DIFFERENCE"], scale=[1e-4, 2e-3, 0.3], accelerated=True)
def extreme_output_scale(m: ModelBuilder, code: str, scale: float) -> None:
    x, y = (m.input((400,), "qint8", scale=step, low=-0.2, high=0.2) for step in (0.02, 0.031))
    m.op(code, [x, y], m.tensor("qint8", scale=scale))


@case(code=["ADD", "SUB"], pot=[False, True], accelerated=True)
def sixteen_bits_with_power_of_two_scales(m: ModelBuilder, code: str, pot: bool) -> None:
    x, y = (m.input((99,), "qint16", scale=scale) for scale in (2**-12, 2**-15))
    m.op(code, [x, y], pot_scale_int16=pot)


@case(type=["qint8", "quint8"], accelerated=True)
def product_of_sixteen_bits_into_eight(m: ModelBuilder, type: str) -> None:
    x, y = (m.input((99,), "qint16", scale=2**-15) for _ in range(2))
    m.op("MUL", [x, y], m.tensor(type, scale=2**-7, zero_point=128 * (type == "quint8")))


@case(code=["MAXIMUM", "MINIMUM", *_ORDERINGS, *_EQUALITIES], type=_QUANTIZED, tolerance="exact")
def shared_scale(m: ModelBuilder, code: str, type: str) -> None:
    """Steps this small are where LiteRT's comparisons take neighbours for equal."""
    x = m.input((3, 50), type, scale=1e-3, zero_point=20 * (type == "quint8"), low=-0.01, high=0.01)
    m.op(code, [x, m.input((50,), x)], None if code.startswith("M") else "bool")


@case(code=["ADD", "SUB", "MAXIMUM", "MINIMUM", "FLOOR_MOD", *_ORDERINGS, *_EQUALITIES])
def sixty_four_bits_stay_exact(m: ModelBuilder, code: str) -> None:
    x, y = (m.input(2**61 + m.rng.integers(-2, 3, 40)) for _ in range(2))
    m.op(code, [x, y], "bool" if code in _ORDERINGS + _EQUALITIES else None)


@case(code=["ADD", "MUL"], type=["int16", "int32"])
@case(code=["MUL"], type=["uint32"])
def integers_wrap(m: ModelBuilder, code: str, type: str) -> None:
    m.op(code, [m.input((50,), type, low=-(2**32), high=2**32) for _ in range(2)])


@case(type=["float32", "int32"])
def power(m: ModelBuilder, type: str) -> None:
    m.op("POW", [m.input((4, 33), type, low=1, high=6), m.input((33,), type, low=0, high=5)])
    m.op("POW", [m.input((33,), type, low=-6, high=6), m.constant(3, type)])


@case(type=["float32", "float64", *_NARROW])
def atan2(m: ModelBuilder, type: str) -> None:
    m.op("ATAN2", [m.input((3, 41), type) for _ in range(2)])


@case(kernels="xnnpack", accelerated=True)  # the other kernels clamp infinity to the largest float
def floats_divide_by_zero(m: ModelBuilder) -> None:
    m.op("DIV", [m.input([1.0, -1.0, 0.0, 3.0]), m.input([0.0, 0.0, 0.0, 2.0])])


@case(type=["float32", "int32"], count=[2, 5], accelerated=True)
def add_n(m: ModelBuilder, type: str, count: int) -> None:
    m.op("ADD_N", [m.input((3, 7), type) for _ in range(count)])


@case(
    code=["SELECT", "SELECT_V2"],
    type=["float32", *_NARROW, *_QUANTIZED, "int32", "uint32", "int64", "bool"],
    tolerance="exact",
    accelerated="CpuAcc",
)
def select(m: ModelBuilder, code: str, type: str) -> None:
    x = m.input((3, 3), type)
    for shape in ((3, 3), (3,), ()):
        m.op(code, [m.input(shape, "bool"), x, m.input(x.shape, x)], x)


@case(
    shapes=[((2, 1, 4), (3, 1), ()), ((), (), ()), ((2, 1, 2, 1, 3), (4, 1, 5, 1), (3,))],
    tolerance="exact",
    accelerated=True,
)
def select_broadcasts(m: ModelBuilder, shapes: tuple[Shape, Shape, Shape]) -> None:
    m.op("SELECT_V2", [m.input(shapes[0], "bool"), m.input(shapes[1]), m.input(shapes[2])], "float32")


@case(accelerated=True)
def resized_operands(m: ModelBuilder) -> None:
    x, y = m.input((2, 3), later=[(4, 1, 3), (1,)]), m.input((3,), later=[(5, 1), (2, 6)])
    m.op("ABS", [m.op("SUB", [x, y], fused_activation_function="RELU_N1_TO_1")])
