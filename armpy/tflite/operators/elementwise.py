"""Arithmetic, logical, bitwise and comparison operators."""

from collections.abc import Sequence

import numpy as np

from armpy.errors import ParseException
from armpy.frontend.translation import Source, Translator
from armpy.frontend.view import OperatorView
from armpy.layers.conversion import NO_SATURATION, Cast, Quantize
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import (
    Addition,
    Comparison,
    ComparisonDescriptor,
    ElementwiseBinary,
    ElementwiseBinaryDescriptor,
    ElementwiseUnary,
    ElementwiseUnaryDescriptor,
    Select,
    SelectDescriptor,
)
from armpy.layers.elementwise import BinaryOperation as B
from armpy.layers.elementwise import ComparisonOperation as C
from armpy.layers.elementwise import UnaryOperation as U
from armpy.layers.operands import QUANTIZED, kind_of
from armpy.network.graph import AnyLayer
from armpy.network.slots import IOutputSlot
from armpy.quantization import Quantization
from armpy.tflite.activation import activated
from armpy.tflite.registry import translates
from armpy.value import UNKNOWN_SHAPE, Value

UNARY_CODES = {
    "ABS": U.Abs,
    "CEIL": U.Ceil,
    "COMPLEX_ABS": U.Abs,
    "COS": U.Cos,
    "EXP": U.Exp,
    "FLOOR": U.Floor,
    "IMAG": U.Imag,
    "LOG": U.Log,
    "LOGICAL_NOT": U.LogicalNot,
    "NEG": U.Neg,
    "REAL": U.Real,
    "ROUND": U.Round,
    "RSQRT": U.Rsqrt,
    "SIGN": U.Sign,
    "SIN": U.Sin,
    "SQRT": U.Sqrt,
    "SQUARE": U.Square,
}
_WITH_ACTIVATION = {"ADD": B.Add, "DIV": B.Div, "MUL": B.Mul, "SUB": B.Sub}
_BINARY = {
    "ATAN2": B.Atan2,
    "LOGICAL_AND": B.LogicalAnd,
    "LOGICAL_OR": B.LogicalOr,
    "POW": B.Power,
    "SQUARED_DIFFERENCE": B.SqDiff,
}
_IGNORING_SCALES = {
    "BITWISE_XOR": B.BitwiseXor,
    "FLOOR_DIV": B.FloorDiv,
    "FLOOR_MOD": B.FloorMod,
    "MAXIMUM": B.Maximum,
    "MINIMUM": B.Minimum,
    "RIGHT_SHIFT": B.RightShift,
    "STABLEHLO_ADD": B.Add,
    "STABLEHLO_AND": B.BitwiseAnd,
    "STABLEHLO_MAXIMUM": B.Maximum,
    "STABLEHLO_MINIMUM": B.Minimum,
    "STABLEHLO_MULTIPLY": B.Mul,
    "STABLEHLO_SHIFT_LEFT": B.LeftShift,
}
BINARY_CODES = _WITH_ACTIVATION | _BINARY | _IGNORING_SCALES
COMPARISON_CODES = {
    "EQUAL": C.Equal,
    "GREATER": C.Greater,
    "GREATER_EQUAL": C.GreaterOrEqual,
    "LESS": C.Less,
    "LESS_EQUAL": C.LessOrEqual,
    "NOT_EQUAL": C.NotEqual,
}


def _on_stored_values(
    net: Translator, op: OperatorView, kind: type[AnyLayer], descriptor: Descriptor, keeps_order: bool = False
) -> Sequence[IOutputSlot]:
    """Add a layer for a kernel that ignores quantization. One that only orders values may keep a shared scale."""
    tensors = [tensor.value for tensor in (*op.inputs, *op.outputs) if tensor]
    if QUANTIZED not in map(kind_of, tensors) or (keeps_order and len({t.quantization for t in tensors}) == 1):
        return net.add(kind, descriptor, op.inputs, op.outputs)
    operands = [x and net.add(Cast, NO_SATURATION, [x], [Value(UNKNOWN_SHAPE, x.value.dtype)])[0] for x in op.inputs]
    output = op.outputs[0].value
    if not output.quantization:
        return net.add(kind, descriptor, operands, op.outputs)
    return net.add(
        Cast, NO_SATURATION, net.add(kind, descriptor, operands, [Value(UNKNOWN_SHAPE, output.dtype)]), op.outputs
    )


@translates(*UNARY_CODES)
def unary(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    descriptor = ElementwiseUnaryDescriptor(UNARY_CODES[op.code], m_AsLiteRt=True)
    if op.code == "NEG":
        return _on_stored_values(net, op, ElementwiseUnary, descriptor)
    return net.add(ElementwiseUnary, descriptor, op.inputs, op.outputs)


@translates(*_BINARY)
def binary(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    return net.add(ElementwiseBinary, ElementwiseBinaryDescriptor(_BINARY[op.code]), op.inputs, op.outputs)


@translates(*_WITH_ACTIVATION)
def arithmetic(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    descriptor, x, output = ElementwiseBinaryDescriptor(_WITH_ACTIVATION[op.code]), op.inputs[0], op.outputs[0].value
    if x and x.value.dtype == np.int16 and output.dtype.itemsize == 1:
        as_int16 = Value(UNKNOWN_SHAPE, np.int16, Quantization(output.scale))
        results = net.add(Quantize, None, net.add(ElementwiseBinary, descriptor, op.inputs, [as_int16]), op.outputs)
    else:
        results = net.add(ElementwiseBinary, descriptor, op.inputs, op.outputs)
    return activated(net, op, results)


@translates(*_IGNORING_SCALES)
def binary_on_stored_values(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    descriptor = ElementwiseBinaryDescriptor(_IGNORING_SCALES[op.code])
    return _on_stored_values(net, op, ElementwiseBinary, descriptor, op.code in ("MAXIMUM", "MINIMUM"))


@translates("ADD_N")
def add_n(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    if len(op.inputs) < 2:
        raise ParseException("it needs at least 2 inputs")
    total: Source = op.inputs[0]
    for term in op.inputs[1:-1]:
        (total,) = net.add(Addition, None, [total, term], [op.outputs[0].value.like(UNKNOWN_SHAPE)])
    return net.add(Addition, None, [total, op.inputs[-1]], op.outputs)


@translates(*COMPARISON_CODES)
def comparison(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    return net.add(Comparison, ComparisonDescriptor(COMPARISON_CODES[op.code], m_AsLiteRt=True), op.inputs, op.outputs)


@translates("SELECT", "SELECT_V2")
def select(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    return net.add(Select, SelectDescriptor(op.code == "SELECT"), op.inputs, op.outputs)
