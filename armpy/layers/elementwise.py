"""Functions of one, two or three tensors, element by element, with NumPy's broadcasting.

Backends need to know ElementwiseUnary, ElementwiseBinary, Comparison and Select. The rest only fix an `operation`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.fixed_point import rescale
from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.interpolation import interpolated
from armpy.layers.operands import (
    BOOLEAN,
    COMPLEX,
    FLOAT,
    INTEGER,
    NUMBER,
    QUANTIZED,
    REAL,
    STRING,
    broadcast_shape,
    centered,
    from_centered,
    from_real,
    kind_of,
    require_kind,
    require_same_type,
    scale_ratio,
    to_real,
)
from armpy.quantization import round_half_away
from armpy.value import Array, Shape, Value


class UnaryOperation(IntEnum):
    Abs = 0
    Exp = 1
    Sqrt = 2
    Rsqrt = 3
    Neg = 4
    LogicalNot = 5
    Log = 6
    Sin = 7
    Ceil = 8
    Floor = 9
    Round = 10
    """Halves go to the even neighbour."""
    Cos = 11
    Square = 12
    Sign = 13
    Real = 14
    Imag = 15
    Erf = 16


class BinaryOperation(IntEnum):
    Add = 0
    Div = 1
    """Integers round towards zero."""
    Maximum = 2
    Minimum = 3
    Mul = 4
    Sub = 5
    SqDiff = 6
    Power = 7
    FloorDiv = 8
    FloorMod = 9
    Atan2 = 10
    Prelu = 11
    LogicalAnd = 12
    LogicalOr = 13
    BitwiseAnd = 14
    BitwiseXor = 15
    LeftShift = 16
    RightShift = 17


class LogicalBinaryOperation(IntEnum):
    LogicalAnd = 0
    LogicalOr = 1


class ElementwiseUnaryDescriptor(Descriptor):
    m_Operation: UnaryOperation = UnaryOperation.Abs
    m_AsLiteRt: bool = False
    """Whether quantized Sqrt rounds down, and 16-bit Exp, Log and Rsqrt are interpolated."""


class ElementwiseBinaryDescriptor(Descriptor):
    m_Operation: BinaryOperation = BinaryOperation.Add


class LogicalBinaryDescriptor(Descriptor):
    m_Operation: LogicalBinaryOperation = LogicalBinaryOperation.LogicalAnd


_U = UnaryOperation
_UNARY: dict[UnaryOperation, tuple[Callable[[Array], Array], tuple[str, ...]]] = {
    _U.Abs: (np.abs, (*NUMBER, COMPLEX)),
    _U.Exp: (np.exp, REAL),
    _U.Sqrt: (np.sqrt, REAL),
    _U.Rsqrt: (lambda x: 1 / np.sqrt(x), REAL),
    _U.Neg: (np.negative, NUMBER),
    _U.LogicalNot: (np.logical_not, (BOOLEAN,)),
    _U.Log: (np.log, REAL),
    _U.Sin: (np.sin, REAL),
    _U.Ceil: (np.ceil, REAL),
    _U.Floor: (np.floor, REAL),
    _U.Round: (np.rint, REAL),
    _U.Cos: (np.cos, REAL),
    _U.Square: (np.square, NUMBER),
    _U.Sign: (np.sign, NUMBER),
    _U.Real: (np.real, (COMPLEX,)),
    _U.Imag: (np.imag, (COMPLEX,)),
    _U.Erf: (lambda x: np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype), REAL),
}


class ElementwiseUnary(Layer[ElementwiseUnaryDescriptor]):
    """Quantized types have no NaN, so their roots and logarithms take a negative number for zero."""

    @property
    def operation(self) -> UnaryOperation:
        return UnaryOperation(self.descriptor.m_Operation)

    def default_output(self, index: int) -> Value:
        return Value((), np.finfo(self.input.dtype).dtype) if kind_of(self.input) == COMPLEX else self.input

    def infer(self) -> list[Shape]:
        operands = [self.input] if kind_of(self.input) == COMPLEX else [self.input, self.output]
        require_kind(operands, _UNARY[self.operation][1])
        return [self.input.shape]

    def reference(self, x: Array) -> Array:
        operation, source, output = self.operation, self.input, self.output
        if kind_of(source) == QUANTIZED and operation in (_U.Exp, _U.Log, _U.Rsqrt, _U.Sqrt):
            if self.descriptor.m_AsLiteRt and operation == _U.Sqrt:
                return from_centered(output, np.trunc(self._without_nan(source.decode(x)) / output.scale))
            if self.descriptor.m_AsLiteRt and x.dtype == np.int16:
                return from_centered(output, interpolated(self._without_nan, source, output, x))
            return output.encode(self._without_nan(source.decode(x)))
        return from_real(output, _UNARY[operation][0](to_real(source, x)))

    def _without_nan(self, real: Array) -> Array:
        return _UNARY[self.operation][0](real if self.operation == _U.Exp else np.maximum(real, 0))


class Floor(ElementwiseUnary):
    operation = UnaryOperation.Floor


def divide(x: Array, y: Array) -> Array:
    """Division as in C: integers round towards zero."""
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


def _floor_divide(x: Array, y: Array) -> Array:
    return x // y if x.dtype.kind in "iu" else np.floor(x / y.astype(np.float64))


_B = BinaryOperation
_BINARY: dict[BinaryOperation, tuple[Callable[[Array, Array], Array], tuple[str, ...]]] = {
    _B.Add: (np.add, (*NUMBER, COMPLEX, BOOLEAN)),
    _B.Div: (divide, (*NUMBER, COMPLEX)),
    _B.Maximum: (np.maximum, (*NUMBER, BOOLEAN)),
    _B.Minimum: (np.minimum, (*NUMBER, BOOLEAN)),
    _B.Mul: (np.multiply, (*NUMBER, COMPLEX, BOOLEAN)),
    _B.Sub: (np.subtract, (*NUMBER, COMPLEX)),
    _B.SqDiff: (lambda x, y: np.square(x - y), NUMBER),
    _B.Power: (np.power, NUMBER),
    _B.FloorDiv: (_floor_divide, NUMBER),
    _B.FloorMod: (np.mod, NUMBER),
    _B.Atan2: (np.arctan2, (FLOAT,)),
    _B.Prelu: (lambda x, alpha: np.where(x >= 0, x, x * alpha), REAL),
    _B.LogicalAnd: (np.logical_and, (BOOLEAN,)),
    _B.LogicalOr: (np.logical_or, (BOOLEAN,)),
    _B.BitwiseAnd: (np.bitwise_and, (INTEGER, BOOLEAN)),
    _B.BitwiseXor: (np.bitwise_xor, (INTEGER, BOOLEAN)),
    _B.LeftShift: (np.left_shift, (INTEGER,)),
    _B.RightShift: (lambda x, bits: x >> np.clip(bits, 0, 8 * x.itemsize - 1), (INTEGER,)),
}


class ElementwiseBinary(Layer[ElementwiseBinaryDescriptor]):
    """Both inputs and the output have one type. Quantized ones each have their own scale. Plain integers wrap."""

    required_inputs = 2

    @property
    def operation(self) -> BinaryOperation:
        operation = self.descriptor.m_Operation
        return operation if type(operation) is BinaryOperation else BinaryOperation(operation)

    @property
    def can_fail(self) -> bool:
        """Whether some values of the second input are an error. `check` then finds them."""
        kind = kind_of(self.input)
        if self.operation in (_B.Div, _B.FloorDiv, _B.FloorMod):
            return kind in (INTEGER, QUANTIZED)
        return self.operation == _B.Power and kind == INTEGER

    def check(self, y: Array) -> None:
        if self.operation == _B.Power:
            if (y < 0).any():
                raise InvalidArgumentException(f"an integer cannot be raised to the negative power {y.min()}")
        elif (y == (self.inputs[1].zero_point if kind_of(self.input) == QUANTIZED else 0)).any():
            raise InvalidArgumentException("integer division by zero")

    def infer(self) -> list[Shape]:
        require_same_type(*self.inputs)
        require_kind((*self.inputs, self.output), _BINARY[self.operation][1])
        return [broadcast_shape(self.inputs)]

    def reference(self, x: Array, y: Array) -> Array:
        if self.can_fail:
            self.check(y)
        first, second = self.inputs
        if kind_of(first) == QUANTIZED and self.operation in (_B.Add, _B.Sub, _B.Mul, _B.SqDiff, _B.Prelu):
            return from_centered(self.output, self._steps(centered(first, x), centered(second, y)))
        return from_real(self.output, _BINARY[self.operation][0](to_real(first, x), to_real(second, y)))

    def _steps(self, x: Array, y: Array) -> Array:
        """The result in steps of the output, from steps of the inputs, rounded as LiteRT rounds it."""
        operation, (first, second), output = self.operation, self.inputs, self.output
        if operation in (_B.Mul, _B.Prelu):
            product = rescale(x * y, scale_ratio(first, output, second.scale))
            return product if operation == _B.Mul else np.where(x < 0, product, rescale(x, scale_ratio(first, output)))
        if operation == _B.SqDiff and first.dtype.itemsize == 1:
            unit = max(first.scale, second.scale) / 64
            difference = rescale(x << 7, first.scale / unit / 128) - rescale(y << 7, second.scale / unit / 128)
            return rescale(difference * difference, unit * unit / output.scale)
        # Float64 is exact here, and LiteRT keeps so many bits that it agrees.
        return round_half_away(_BINARY[operation][0](x * first.scale, y * second.scale) / output.scale)


class Addition(ElementwiseBinary):
    operation = BinaryOperation.Add


class Subtraction(ElementwiseBinary):
    operation = BinaryOperation.Sub


class Multiplication(ElementwiseBinary):
    operation = BinaryOperation.Mul


class Division(ElementwiseBinary):
    operation = BinaryOperation.Div


class Maximum(ElementwiseBinary):
    operation = BinaryOperation.Maximum


class Minimum(ElementwiseBinary):
    operation = BinaryOperation.Minimum


class LogicalBinary(ElementwiseBinary):
    @property
    def operation(self) -> BinaryOperation:
        return BinaryOperation[LogicalBinaryOperation(self.descriptor.m_Operation).name]


class ComparisonOperation(IntEnum):
    Equal = 0
    Greater = 1
    GreaterOrEqual = 2
    Less = 3
    LessOrEqual = 4
    NotEqual = 5


class ComparisonDescriptor(Descriptor):
    m_Operation: ComparisonOperation = ComparisonOperation.Equal
    m_AsLiteRt: bool = False
    """Whether quantized 8-bit values are first rounded to multiples of 1/256."""


_COMPARISONS = (np.equal, np.greater, np.greater_equal, np.less, np.less_equal, np.not_equal)


class Comparison(Layer[ComparisonDescriptor]):
    """Quantized tensors are compared by the real numbers that they stand for."""

    required_inputs = 2

    @property
    def operation(self) -> ComparisonOperation:
        return ComparisonOperation(self.descriptor.m_Operation)

    @property
    def rounds_first(self) -> bool:
        return self.descriptor.m_AsLiteRt and kind_of(self.input) == QUANTIZED and self.input.dtype.itemsize == 1

    def default_output(self, index: int) -> Value:
        return Value((), np.bool_)

    def infer(self) -> list[Shape]:
        ordered = self.operation not in (ComparisonOperation.Equal, ComparisonOperation.NotEqual)
        require_same_type(*self.inputs)
        require_kind(self.inputs, (*NUMBER, BOOLEAN) if ordered else (*NUMBER, BOOLEAN, COMPLEX, STRING))
        return [broadcast_shape(self.inputs)]

    def reference(self, x: Array, y: Array) -> Array:
        return _COMPARISONS[self.operation](*map(self.comparable, self.inputs, (x, y)))

    def comparable(self, value: Value, array: Array) -> Array:
        if self.rounds_first and kind_of(value) == QUANTIZED:
            return rescale(centered(value, array) << 8, value.scale)
        return to_real(value, array)


class SelectDescriptor(Descriptor):
    m_VectorSelectsRows: bool = False
    """Whether a condition of rank 1 lines up with the first axis of the choices, and not with the last."""


class Select(Layer[SelectDescriptor]):
    """Input 1 where input 0 is true, and input 2 elsewhere. It copies stored values, whatever their scales."""

    required_inputs = 3

    @property
    def condition_shape(self) -> Shape:
        """The shape with which the condition broadcasts."""
        if self.descriptor.m_VectorSelectsRows and self.input.rank == 1:
            return self.input.shape + (1,) * (self.inputs[1].rank - 1)
        return self.input.shape

    def default_output(self, index: int) -> Value:
        return self.inputs[1]

    def infer(self) -> list[Shape]:
        require(kind_of(self.input) == BOOLEAN, "the condition must be boolean")
        require_same_type(*self.inputs[1:])
        return [broadcast_shape([self.input.like(self.condition_shape), *self.inputs[1:]])]

    def reference(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition.reshape(self.condition_shape), x, y)
