"""Arithmetic, comparisons and logic."""

import functools
import math
from collections.abc import Callable

import numpy as np

from armpy.layers.elementwise import BinaryOperation as B
from armpy.layers.elementwise import UnaryOperation as U
from armpy.onnx.node import Node
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor

_LARGE = 2.0**26  # from here on, 1 is nothing beside a square


def log1p(x: Tensor) -> Tensor:
    """The quotient takes out the error of rounding 1 + x."""
    total = x + 1
    return (total.equal(1) | x.equal(np.inf)).where(x, total.log() * (x / (total - 1)))


def _expm1(x: Tensor) -> Tensor:
    half = (x * 0.5).tanh()
    return (abs(x) < 0.5).where(2 * half / (1 - half), x.exp() - 1)


def _cosh(x: Tensor) -> Tensor:
    root = (abs(x) * 0.5).exp()  # exp(x) itself overflows a little before the result does
    return root * 0.5 * root + 0.5 / root.square()


def _asinh(x: Tensor) -> Tensor:
    size, square = abs(x), x.square()
    return x.sign() * (size > _LARGE).where(size.log() + math.log(2), log1p(size + square / (1 + (square + 1).sqrt())))


def _acosh(x: Tensor) -> Tensor:
    return (x > _LARGE).where(x.log() + math.log(2), log1p(x - 1 + (x - 1).sqrt() * (x + 1).sqrt()))


def _other_side(x: Tensor) -> Tensor:
    """Of a right triangle whose hypotenuse is 1."""
    return ((1 - x) * (1 + x)).sqrt()


def _whole(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: x if x.dtype.kind in "iu" else function(x)


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "Abs": abs,
    "Neg": Tensor.__neg__,
    "Not": Tensor.__invert__,
    "Sign": Tensor.sign,
    "Ceil": _whole(Tensor.ceil),
    "Floor": _whole(Tensor.floor),
    "Round": _whole(Tensor.round),
    "Reciprocal": lambda x: 1 / x,
    "Sqrt": Tensor.sqrt,
    "Exp": Tensor.exp,
    "Expm1": _expm1,
    "Log": Tensor.log,
    "Log1p": log1p,
    "Erf": lambda x: x.unary(U.Erf),
    "Sin": Tensor.sin,
    "Cos": Tensor.cos,
    "Tan": lambda x: x.sin() / x.cos(),
    "Asin": lambda x: x.binary(B.Atan2, _other_side(x)),
    "Acos": lambda x: _other_side(x).binary(B.Atan2, x),
    "Atan": lambda x: x.binary(B.Atan2, 1),
    "Sinh": lambda x: x.tanh() * _cosh(x),
    "Cosh": _cosh,
    "Asinh": _asinh,
    "Acosh": _acosh,
    "Atanh": lambda x: x.sign() * 0.5 * log1p(2 * abs(x) / (1 - abs(x))),
    "Add": Tensor.__add__,
    "Sub": Tensor.__sub__,
    "Mul": Tensor.__mul__,
    "Div": Tensor.__truediv__,
    "And": Tensor.__and__,
    "Or": lambda x, y: x | y,
    "Xor": Tensor.__xor__,
    "BitwiseAnd": lambda x, y: x.binary(B.BitwiseAnd, y),
    "BitwiseOr": lambda x, y: x ^ y ^ x.binary(B.BitwiseAnd, y),
    "BitwiseXor": Tensor.__xor__,
    "BitwiseNot": lambda x: x ^ ~np.zeros((), x.dtype),
    "Sum": lambda *terms: functools.reduce(Tensor.__add__, terms),
    "Mean": lambda *terms: functools.reduce(Tensor.__add__, terms) / len(terms),
    "Max": lambda *terms: functools.reduce(Tensor.maximum, terms),
    "Min": lambda *terms: functools.reduce(Tensor.minimum, terms),
}
_PREDICATES: dict[str, Callable[..., Tensor]] = {
    "Equal": Tensor.equal,
    "Less": Tensor.__lt__,
    "LessOrEqual": Tensor.__le__,
    "Greater": Tensor.__gt__,
    "GreaterOrEqual": Tensor.__ge__,
    "IsNaN": lambda x: x.not_equal(x),
}


@operator(*_FUNCTIONS)
def function(node: Node, *operands: Tensor) -> Tensor:
    return _FUNCTIONS[node.op.code](*operands)


@operator(*_PREDICATES, gives=bool)
def predicate(node: Node, *operands: Tensor) -> Tensor:
    return _PREDICATES[node.op.code](*operands)


@operator("IsInf", gives=bool)
def is_inf(node: Node, x: Tensor) -> Tensor:
    x = x if x.dtype == np.float64 else x.cast(np.float32)
    above, below = (np.inf if node.get(f"detect_{side}", 1) else np.nan for side in ("positive", "negative"))
    return x.equal(above) | x.equal(-below)


@operator("Where", gives=1)
def where(node: Node, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return condition.where(x, y)


@operator("Pow")
def power(node: Node, x: Tensor, exponent: Tensor) -> Tensor:
    if x.dtype.kind in "iu" and not (
        exponent.dtype.kind in "iu" and exponent.is_constant and exponent.data.min(initial=0) >= 0
    ):
        x = x.cast(np.float64)
    return x ** exponent.cast(x.dtype)


@operator("Mod")
def mod(node: Node, x: Tensor, y: Tensor) -> Tensor:
    """With `fmod`, the result has the sign of x."""
    if not node.choice("fmod", 0, 1):
        return x % y
    if x.dtype.kind in "iu":
        return x - x / y * y
    rest = abs(x) % abs(y)
    return ((x < 0) | (1 / x < 0)).where(-rest, rest)


@operator("BitShift")
def bit_shift(node: Node, x: Tensor, bits: Tensor) -> Tensor:
    """A count that is negative, or past the type's width, shifts every bit out."""
    is_left = node.choice("direction", "LEFT", "RIGHT") == "LEFT"
    width = 8 * x.dtype.itemsize
    shifted = x.binary(B.LeftShift if is_left else B.RightShift, bits.clip(0, width - 1))
    return ((bits >= 0) & (bits < width)).where(shifted, 0 if is_left else -(x < 0).cast(x.dtype))
