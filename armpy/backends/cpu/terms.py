"""Elementwise layers as the instructions of a formula, before their values have registers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from armpy._kernels.signatures import common
from armpy._kernels.signatures.codes import Function, Operation
from armpy._kernels.signatures.elementwise import MOST_INSTRUCTIONS, MOST_SOURCES
from armpy.backends.compiler.lowering import need_type
from armpy.backends.cpu import formats
from armpy.backends.cpu.epilogue import activation_function, function
from armpy.backends.cpu.formats import is_half, number_type
from armpy.backends.cpu.lowering import need
from armpy.layers.activation import Activation
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import (
    BinaryOperation,
    Comparison,
    ComparisonOperation,
    ElementwiseBinary,
    ElementwiseUnary,
    Select,
    UnaryOperation,
)
from armpy.layers.operands import BOOLEAN, COMPLEX, FLOAT, INTEGER, QUANTIZED, kind_of
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Composite, Swish
from armpy.value import Value, is_float32, is_scaled

_U, _B, _C, _O = UnaryOperation, BinaryOperation, ComparisonOperation, Operation
FUNCTIONS = {
    _U.Abs: Function.ABS,
    _U.Exp: Function.EXP,
    _U.Sqrt: Function.SQRT,
    _U.Rsqrt: Function.RSQRT,
    _U.Log: Function.LOG,
    _U.Ceil: Function.CEIL,
    _U.Floor: Function.FLOOR,
    _U.Square: Function.SQUARE,
    _U.Neg: Function.NEGATE,
}
_UNARY = {_U.Round: _O.ROUND, _U.Sign: _O.SIGN, _U.Sin: _O.SIN, _U.Cos: _O.COS}
_COMPLEX_PARTS = {_U.Real: _O.REAL_PART, _U.Imag: _O.IMAGINARY_PART, _U.Abs: _O.COMPLEX_MAGNITUDE}
_ARITHMETIC = {
    _B.Add: _O.ADD,
    _B.Sub: _O.SUBTRACT,
    _B.Mul: _O.MULTIPLY,
    _B.Div: _O.DIVIDE,
    _B.Maximum: _O.MAXIMUM,
    _B.Minimum: _O.MINIMUM,
}
PLAIN_ARITHMETIC = _ARITHMETIC | {_B.SqDiff: _O.SQUARED_DIFFERENCE, _B.Prelu: _O.PRELU}
_ON_BITS = {_B.BitwiseAnd: _O.AND, _B.BitwiseXor: _O.XOR}
_ON_BOOLEANS = _ON_BITS | dict.fromkeys((_B.LogicalAnd, _B.Mul, _B.Minimum), _O.AND)
_ON_BOOLEANS |= dict.fromkeys((_B.LogicalOr, _B.Add, _B.Maximum), _O.OR)
_ON_NUMBERS = _ARITHMETIC | {_B.FloorDiv: _O.FLOOR_DIVIDE, _B.FloorMod: _O.FLOOR_MODULO, _B.Power: _O.POWER}
_ON_NUMBERS[_B.SqDiff] = _O.SQUARED_DIFFERENCE
_ON_INTEGERS = _ON_NUMBERS | _ON_BITS | {_B.LeftShift: _O.SHIFT_LEFT, _B.RightShift: _O.SHIFT_RIGHT}
_ON_FLOATS = _ON_NUMBERS | PLAIN_ARITHMETIC | {_B.Atan2: _O.ATAN2}
_ON_KINDS = {BOOLEAN: _ON_BOOLEANS, INTEGER: _ON_INTEGERS, COMPLEX: _ARITHMETIC}
# Each comparison's operation, and whether it swaps its operands.
_COMPARISONS = {
    _C.Equal: (_O.EQUAL, False),
    _C.NotEqual: (_O.NOT_EQUAL, False),
    _C.Less: (_O.LESS, False),
    _C.LessOrEqual: (_O.LESS_OR_EQUAL, False),
    _C.Greater: (_O.LESS, True),
    _C.GreaterOrEqual: (_O.LESS_OR_EQUAL, True),
}
# erf(x) is tanh(x p(x * x)) to 1e-7, up to where it is 1. These are p's coefficients, from a minimax fit.
_ERF_SERIES = 1.41897782e-7, -5.66909378e-6, 8.76402326e-5, -6.19790424e-4, -1.91826092e-4, 0.102769054, 1.12837927
_ERF_LIMIT = 4.2
_POWERS = {0.5: Function.SQRT, -0.5: Function.RSQRT, 2: Function.SQUARE}


class Term(NamedTuple):
    """`fields` are the instruction's other parameters, and `fault` says why the kernel may object to its data."""

    operation: Operation
    result: Value
    arguments: tuple[Value, ...]
    fields: dict[str, Any]
    fault: str


def sources_of(terms: Iterable[Term]) -> list[Value]:
    """The values that terms, in order, read but do not make."""
    made: set[Value] = set()
    read: dict[Value, None] = {}
    for term in terms:
        read.update({value: None for value in term.arguments if value not in made})
        made.add(term.result)
    return list(read)


def fit_one_step(terms: list[Term]) -> bool:
    return len(terms) <= MOST_INSTRUCTIONS and len(sources_of(terms)) <= MOST_SOURCES


def compares_as_stored(layer: Comparison) -> bool:
    """With a fine scale, LiteRT takes neighbouring values for equal."""
    x, y = layer.inputs
    rounds = layer.rounds_first and x.scale < 1 / 256
    return kind_of(x) != QUANTIZED or (x.quantization == y.quantization and not rounds)


def picks_stored_value(layer: ElementwiseBinary) -> bool:
    if layer.operation not in (_B.Maximum, _B.Minimum) or layer.output.dtype.kind not in "iu":
        return False
    return all((x.dtype, x.quantization) == (layer.output.dtype, layer.output.quantization) for x in layer.inputs)


def terms_of(layer: AnyLayer) -> list[Term]:
    """The last one makes the layer's output. It raises UnimplementedException if there are no such instructions."""
    if isinstance(layer, Composite) and not isinstance(layer, Swish):
        return [term for part in layer.parts for term in terms_of(part)]
    for value in (*layer.inputs, layer.output):
        number_type(value.dtype)
    terms = _Terms()
    if isinstance(layer, ElementwiseBinary):
        terms.binary(layer, *layer.inputs)
    elif isinstance(layer, ElementwiseUnary):
        terms.unary(layer.operation, layer.input)
    elif isinstance(layer, (Activation, Swish)):
        terms.activation(layer, layer.input)
    elif isinstance(layer, Comparison):
        terms.comparison(layer, *layer.inputs)
    elif isinstance(layer, Select):
        terms.selection(layer, *layer.inputs)
    elif isinstance(layer, Cast) or (isinstance(layer, Dequantize) and not layer.input.quantization):
        terms.cast(layer.input, layer.output.dtype)
    else:
        need(isinstance(layer, (Quantize, Dequantize)), f"there is no instruction for {layer.type}")
        terms.conversion(layer.input, layer.output)
    terms[-1] = terms[-1]._replace(result=layer.output)
    return terms


def _number(number: float, like: Value) -> Value:
    return Value.constant(np.array(number, like.dtype))


def _part_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Of a complex number's parts. Any other type is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


class _Terms(list[Term]):
    def add(
        self, operation: Operation, *arguments: Value, dtype: DTypeLike | None = None, fault: str = "", **fields: Any
    ) -> Value:
        self.append(Term(operation, Value((), dtype or arguments[0].dtype), arguments, fields, fault))
        return self[-1].result

    def function(self, code: Function, x: Value, a: float = 0.0, b: float = 0.0) -> Value:
        if code in (Function.ABS, Function.NEGATE) and not is_float32(x):
            operation = _O.CLEAR_TOP_BIT if code == Function.ABS else _O.FLIP_TOP_BIT
            return self.add(operation, x, operand_type=number_type(np.dtype(f"i{x.dtype.itemsize}")))
        if x.dtype.char == "d":
            if code == Function.CLAMP:
                return self.add(_O.MINIMUM, self.add(_O.MAXIMUM, x, _number(b, x)), _number(a, x))
            if code == Function.SQUARE:
                return self.add(_O.MULTIPLY, x, x)
            need(np.array([a, b], np.float32).tolist() == [a, b], "its parameters have more digits than float32")
        return self.add(_O.ACTIVATE, x, activation=function(code, a, b))

    def erf(self, x: Value) -> Value:
        if is_half(x):
            return self.add(_O.CONVERT, self.erf(self.add(_O.CONVERT, x, dtype=np.float32)), dtype=x.dtype)
        if not is_float32(x):
            return self.add(_O.ERROR_FUNCTION, x)
        x = self.function(Function.CLAMP, x, _ERF_LIMIT, -_ERF_LIMIT)
        square = self.function(Function.SQUARE, x)
        series = self.function(Function.LINEAR, square, *_ERF_SERIES[:2])
        for coefficient in _ERF_SERIES[2:]:
            series = self.function(Function.LINEAR, self.add(_O.MULTIPLY, series, square), 1, coefficient)
        return self.function(Function.TANH, self.add(_O.MULTIPLY, series, x), 1, 1)

    def clamp(self, x: Value, low: float, high: float) -> None:
        limits = np.iinfo(x.dtype)
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (low, high))
        if low > limits.min:
            x = self.add(_O.MAXIMUM, x, _number(low, x))
        if high < limits.max or not self:
            self.add(_O.MINIMUM, x, _number(high, x))

    def activation(self, layer: Activation | Swish, x: Value) -> None:
        if isinstance(layer, Activation) and layer.bounds and kind_of(x) == INTEGER:
            self.clamp(x, *layer.bounds)
        else:
            need_type(kind_of(x) == FLOAT, x)
            chosen = activation_function(layer)
            self.function(chosen.function, x, chosen.a, chosen.b)

    def unary(self, operation: UnaryOperation, x: Value) -> None:
        if kind_of(x) == COMPLEX:
            self.add(_COMPLEX_PARTS[operation], x)
            return
        if kind_of(x) == FLOAT:
            if operation in FUNCTIONS:
                self.function(FUNCTIONS[operation], x)
            elif operation == _U.Erf:
                self.erf(x)
            else:
                self.add(_UNARY[operation], x)
            return
        need_type(kind_of(x) in (INTEGER, BOOLEAN), x)
        if operation == _U.LogicalNot:
            self.add(_O.EQUAL, x, _number(0, x))
        elif operation == _U.Square:
            self.add(_O.MULTIPLY, x, x)
        elif operation == _U.Sign:
            self.add(_O.SIGN, x)
        elif operation == _U.Neg:
            self.add(_O.NEGATIVE, x)
        else:
            self.add(_O.MAXIMUM, x, x if x.dtype.kind == "u" else self.add(_O.NEGATIVE, x))

    def binary(self, layer: ElementwiseBinary, x: Value, y: Value) -> None:
        operation, kind = layer.operation, INTEGER if picks_stored_value(layer) else kind_of(x)
        if kind == FLOAT:
            self.on_floats(layer, x, y)
        else:
            known = _ON_KINDS.get(kind, {})
            need(operation in known, f"there is no kernel for {operation.name} on {x.dtype}")
            self.add(known[operation], x, y, fault=_fault(layer, y))

    def on_floats(self, layer: ElementwiseBinary, x: Value, y: Value) -> None:
        exponent = y.data.item() if layer.operation == _B.Power and y.is_constant and y.size == 1 else None
        if exponent in _POWERS:
            self.function(_POWERS[exponent], x)
        elif exponent in (3, 4) and not is_half(x):
            square = self.add(_O.MULTIPLY, x, x)
            self.add(_O.MULTIPLY, square, x if exponent == 3 else square)
        else:
            self.add(_ON_FLOATS[layer.operation], x, y)

    def comparison(self, layer: Comparison, x: Value, y: Value) -> None:
        need(compares_as_stored(layer), "the inputs have to be rescaled")
        operation, swaps = _COMPARISONS[layer.operation]
        self.add(operation, *((y, x) if swaps else (x, y)), dtype=np.bool_)

    def selection(self, layer: Select, condition: Value, x: Value, y: Value) -> None:
        need(x.dtype.itemsize <= 8, "the elements are wider than 64 bits")
        need(layer.condition_shape == condition.shape, "the condition selects whole rows")
        self.add(_O.SELECT, x, y, condition, operand_type=number_type(np.dtype(f"i{x.dtype.itemsize}")))

    def cast(self, x: Value, dtype: np.dtype[Any]) -> None:
        need(x.dtype != dtype, "it changes nothing")
        part = _part_type(dtype)
        if x.dtype.kind == dtype.kind == "c":
            self.add(_O.CONVERT, x, result_type=number_type(part))
            return
        if x.dtype.kind == "c":
            x = self.add(_O.REAL_PART, x, dtype=_part_type(x.dtype))
        narrows_directly = is_float32(x) or (x.dtype, part) == (np.float64, np.float16)
        if is_half(x) or (is_half(Value((), part)) and not narrows_directly):
            x = self.add(_O.CONVERT, x, dtype=np.float32)
        if part == np.bool_:
            self.add(_O.NOT_EQUAL, x, _number(0, x))
        elif x.dtype != part:
            x = self.add(_O.CONVERT, x, dtype=part)
        if dtype.kind == "c":
            self.add(_O.TO_COMPLEX, x, operand_type=number_type(dtype))

    def conversion(self, x: Value, target: Value) -> None:
        need(all(is_float32(value) or is_scaled(value) for value in (x, target)), "it takes float32 and one scale")
        affine = formats.affine(target, x.scale)
        if not is_float32(x):
            scale = x.scale if is_float32(target) else 1.0
            decoding = common.Affine(element=formats.element(x), scale=scale, offset=x.zero_point)
            x = self.add(_O.DECODE, x, dtype=np.float32, affine=decoding)
        if not (self and is_float32(target)):
            self.add(_O.ENCODE, x, affine=affine)


def _fault(layer: ElementwiseBinary, y: Value) -> str:
    if not layer.can_fail:
        return ""
    if layer.operation == _B.Power:
        return "" if y.is_constant and (y.data >= 0).all() else "an integer cannot be raised to a negative power"
    return "" if y.is_constant and y.data.all() else "integer division by zero"
