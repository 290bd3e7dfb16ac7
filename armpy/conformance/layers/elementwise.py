"""Elementwise layers, against Python's own arithmetic on one number at a time."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import armpy as ann
from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, fitted, layer_case, real, sample, tensor

_UNARY: dict[str, Callable[[float], float]] = {
    "Abs": abs,
    "Exp": math.exp,
    "Sqrt": math.sqrt,
    "Rsqrt": lambda x: x**-0.5,
    "Neg": operator.neg,
    "Log": math.log,
    "Sin": math.sin,
    "Ceil": math.ceil,
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Div": operator.truediv,
    "Maximum": max,
    "Minimum": min,
    "Mul": operator.mul,
    "Sub": operator.sub,
    "SqDiff": lambda x, y: (x - y) ** 2,
    "Power": operator.pow,
    "FloorDiv": operator.floordiv,
}
_DEPRECATED = {
    "Addition": "Add",
    "Subtraction": "Sub",
    "Multiplication": "Mul",
    "Division": "Div",
    "Maximum": "Maximum",
    "Minimum": "Minimum",
}
_COMPARISONS = {
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "NotEqual": operator.ne,
}


@layer_case(operation=_UNARY, type=ARMNN_TYPES, accelerated="CpuAcc")
def unary(rng: Rng, operation: str, type: str) -> Call:
    x = sample(rng, (3, 23), type, 0.1 if operation in ("Sqrt", "Rsqrt", "Log") else -3, 3)
    y = fitted(np.vectorize(_UNARY[operation])(real(x)), type)
    descriptor = ann.ElementwiseUnaryDescriptor(ann.UnaryOperation[operation])
    return Call("AddElementwiseUnaryLayer", descriptor, inputs=[x], expected=[y])


@layer_case(accelerated="CpuAcc")
def logical_not(rng: Rng) -> Call:
    descriptor = ann.ElementwiseUnaryDescriptor(ann.UnaryOperation.LogicalNot)
    return Call(
        "AddElementwiseUnaryLayer", descriptor, inputs=[tensor([True, False])], expected=[tensor([False, True])]
    )


@layer_case(type=ARMNN_TYPES)
def floor(rng: Rng, type: str) -> Call:
    x = fitted([-2.5, -1.25, -0.25, 0, 0.75, 1.5], type)
    return Call("AddFloorLayer", inputs=[x], expected=[fitted([-3, -2, -1, 0, 0, 1], type)])


def _binary(rng: Rng, operation: str, type: str, method: str, *arguments: Any) -> Call:
    """The second operand is positive, and so is a base. Integer quotients round towards zero."""
    reach = 9 if type == "int32" else 3
    x, y = (
        sample(rng, (2, 1, 19), type, 1 if operation == "Power" else -reach, reach),
        sample(rng, (3, 1), type, 1, reach),
    )
    result = fitted(np.vectorize(_BINARY[operation])(real(x), real(y)), type)
    return Call(method, *arguments, inputs=[x, y], expected=[result])


@layer_case(operation=_BINARY, type=[*ARMNN_TYPES, "int32"])
def binary(rng: Rng, operation: str, type: str) -> Call:
    descriptor = ann.ElementwiseBinaryDescriptor(ann.BinaryOperation[operation])
    return _binary(rng, operation, type, "AddElementwiseBinaryLayer", descriptor)


@layer_case(layer=_DEPRECATED, type=[*ARMNN_TYPES, "int32"])
def deprecated_binary(rng: Rng, layer: str, type: str) -> Call:
    return _binary(rng, _DEPRECATED[layer], type, f"Add{layer}Layer")


@layer_case(operation=_COMPARISONS, type=[*ARMNN_TYPES, "int32"])
def comparison(rng: Rng, operation: str, type: str) -> Call:
    """Quantized operands have different scales and offsets, both finer than TFLite's comparisons resolve."""
    x, y = rng.integers(0, 4, (2, 1, 9)), rng.integers(0, 4, (5, 1))
    if type in ("uint8", "int8", "int16"):
        operands = [tensor((x + 3).astype(type), 2**-11, 3), tensor((2 * y).astype(type), 2**-12)]
    else:
        operands = [fitted(x, type), fitted(y, type)]
    descriptor = ann.ComparisonDescriptor(ann.ComparisonOperation[operation])
    return Call(
        "AddComparisonLayer", descriptor, inputs=operands, expected=[np.vectorize(_COMPARISONS[operation])(x, y)]
    )


@layer_case(operation=["LogicalAnd", "LogicalOr"], accelerated=True)
def logical_binary(rng: Rng, operation: str) -> Call:
    either = operation == "LogicalOr"
    return Call(
        "AddLogicalBinaryLayer",
        ann.LogicalBinaryDescriptor(ann.LogicalBinaryOperation[operation]),
        inputs=[tensor([[False], [True]]), tensor([False, True])],
        expected=[tensor([[False, either], [either, True]])],
    )
