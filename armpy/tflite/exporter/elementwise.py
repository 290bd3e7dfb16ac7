"""Activations, arithmetic, conversions, norms and reductions as operators."""

from __future__ import annotations

import math

from armpy.backends.compiler.lowering import need
from armpy.export.target import need_one_scale
from armpy.layers import conversion, elementwise, normalization, reduction, softmax
from armpy.layers.activation import Activation
from armpy.layers.activation import ActivationFunction as F
from armpy.layers.operands import QUANTIZED, kind_of
from armpy.network.graph import AnyLayer
from armpy.tflite.exporter.registry import (
    QUANTIZED_TYPES,
    TFLITE,
    Operator,
    has_scale,
    need_rank,
    need_types,
    operator,
    type_of,
)
from armpy.tflite.operators.elementwise import BINARY_CODES, COMPARISON_CODES, UNARY_CODES
from armpy.tflite.operators.reduction import REDUCTION_CODES
from armpy.value import Value, is_float32

_REAL = f"float32 {QUANTIZED_TYPES}"
_INTEGERS = "int8 uint8 int16 uint16 int32 uint32"
_TYPES = {
    code: types
    for codes, types in {
        "RELU RELU6 LOGISTIC TANH LEAKY_RELU SOFTMAX GELU": _REAL,
        "RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH LOG_SOFTMAX PRELU L2_NORMALIZATION": "float32 qint8 quint8",
        "ELU": "float32 qint8",
        "ABS": "float32 qint8 qint16 int32",
        "EXP LOG RSQRT SQRT": "float32 qint8 qint16",
        "CEIL COS FLOOR ROUND SIN SQUARE LOCAL_RESPONSE_NORMALIZATION FAKE_QUANT": "float32",
        "NEG CUMSUM": "float32 int32 int64",
        "SIGN": "float32 float64 int32",
        "ATAN2": "float32 float64",
        "REAL IMAG COMPLEX_ABS": "complex64 complex128 float32 float64",
        "LOGICAL_NOT LOGICAL_AND LOGICAL_OR REDUCE_ANY REDUCE_ALL": "bool",
        "ADD SUB MAXIMUM MINIMUM MEAN SUM REDUCE_MAX REDUCE_MIN": f"{_REAL} int32 int64",
        "MUL": f"{_REAL} int32 int64 complex64",
        "DIV POW": "float32 int32",
        "SQUARED_DIFFERENCE": "float32 int32 qint8",
        "FLOOR_DIV": "float32 int8 int16 int32",
        "FLOOR_MOD": "float32 int8 int16 int32 int64",
        "BITWISE_XOR RIGHT_SHIFT": _INTEGERS,
        "REDUCE_PROD": "float32 int32 int64 qint8 qint16",
    }.items()
    for code in codes.split()
}
"""What the kernels of all of LiteRT's sets take."""

_CLAMPS: dict[tuple[float, float], str] = {
    (0, math.inf): "RELU",
    (0, 6): "RELU6",
    (-1, 1): "RELU_N1_TO_1",
    (0, 1): "RELU_0_TO_1",
}
_FUNCTIONS = {
    F.Sigmoid: "LOGISTIC",
    F.HardSwish: "HARD_SWISH",
    F.LeakyReLu: "LEAKY_RELU",
    F.Gelu: "GELU",
    F.GeluTanh: "GELU",
}
_APPROXIMATE = {
    "qint8": "HARD_SWISH SQRT REDUCE_PROD",
    "quint8": "HARD_SWISH",
    "qint16": "EXP GELU LOG RSQRT SQRT SOFTMAX REDUCE_PROD",
}
"""The kernels that only serve a layer which asks for LiteRT's result."""
_OUTPUT_SCALES = {
    "LOGISTIC SOFTMAX": {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)},
    "TANH L2_NORMALIZATION": {"int8": (1 / 128, 0), "uint8": (1 / 128, 128), "int16": (1 / 32768, 0)},
    "LOG_SOFTMAX": {"int8": (1 / 16, 127), "uint8": (1 / 16, 255)},
}


def _checked(layer: AnyLayer, code: str | None, *inputs: object, **options: object) -> list[Operator]:
    need(code in _TYPES, f"there is no operator for {getattr(getattr(layer, 'operation', None), 'name', 'it')}")
    assert code
    x, output = layer.input, layer.output
    need_types([*layer.inputs, output], _TYPES[code])
    if kind_of(x) == QUANTIZED:
        need(x.dtype == output.dtype, "the operator keeps its type")
        is_exact = code not in _APPROXIMATE[f"q{x.dtype}"].split()
        need(is_exact or layer.descriptor.m_AsLiteRt, "the operator is not as exact as the layer")
        for codes, scales in _OUTPUT_SCALES.items():
            need(code not in codes.split() or has_scale(output, *scales[x.dtype.name]), "the operator fixes its scale")
    return operator(layer, code, *inputs, **options)


@TFLITE.writes(Activation)
def activation(layer: Activation) -> list[Operator]:
    function, a, b = layer.function, layer.descriptor.m_A, layer.descriptor.m_B
    if layer.bounds:
        return _checked(layer, _CLAMPS.get(layer.bounds))
    if function == F.LeakyReLu:
        need(kind_of(layer.input) != QUANTIZED or 0 < a <= 1, "the quantized operator takes a slope up to 1")
        return _checked(layer, "LEAKY_RELU", alpha=a)
    if function in (F.Gelu, F.GeluTanh):
        return _checked(layer, "GELU", approximate=function == F.GeluTanh)
    plain = "TANH" if (function, a, b) == (F.TanH, 1, 1) else "ELU" if (function, a) == (F.Elu, 1) else None
    return _checked(layer, plain or _FUNCTIONS.get(function))


def _code_of(codes: dict[str, object], operation: object) -> str | None:
    return next((code for code, known in codes.items() if known is operation and code in _TYPES), None)


@TFLITE.writes(elementwise.ElementwiseUnary)
def unary(layer: elementwise.ElementwiseUnary) -> list[Operator]:
    is_magnitude = layer.input.dtype.kind == "c" and layer.operation == elementwise.UnaryOperation.Abs
    code = "COMPLEX_ABS" if is_magnitude else _code_of({**UNARY_CODES}, layer.operation)
    if code in ("RSQRT", "LOG", "SQRT") and kind_of(layer.input) == QUANTIZED:
        need(layer.descriptor.m_AsLiteRt, "the operator refuses negative numbers")
    return _checked(layer, code)


@TFLITE.writes(elementwise.ElementwiseBinary)
def binary(layer: elementwise.ElementwiseBinary) -> list[Operator]:
    code = _code_of({**BINARY_CODES, "PRELU": elementwise.BinaryOperation.Prelu}, layer.operation)
    first, second = layer.inputs
    exponent = second.data.item() if code == "POW" and second.is_constant and second.size == 1 else None
    if exponent == 2 and is_float32(first) and first.shape == layer.output.shape:
        return operator(layer, "SQUARE", first)
    if first.shape != second.shape:
        need_rank(layer.inputs, 5 if code in ("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM") else 4)
        need(
            code != "ATAN2" and (code != "PRELU" or first.shape == layer.output.shape), "the operator cannot broadcast"
        )
    if code in ("MAXIMUM", "MINIMUM"):
        need(first.quantization == second.quantization == layer.output.quantization, "the operator does not rescale")
    return _checked(layer, code, **{"pot_scale_int16": False} if code in ("ADD", "SUB") else {})


@TFLITE.writes(elementwise.Comparison)
def comparison(layer: elementwise.Comparison) -> list[Operator]:
    code = next(code for code, operation in COMPARISON_CODES.items() if operation == layer.operation)
    is_equality = code in ("EQUAL", "NOT_EQUAL")
    rounded = " qint8 quint8" * layer.descriptor.m_AsLiteRt
    need_types(layer.inputs, "float32 int32 int64" + " bool object" * is_equality + rounded)
    if layer.inputs[0].shape != layer.inputs[1].shape:
        need_rank(layer.inputs, 4)
    return operator(layer, code)


@TFLITE.writes(elementwise.Select)
def select(layer: elementwise.Select) -> list[Operator]:
    need_types(layer.outputs, f"{_REAL} bool int8 uint8 int16 int32 uint32 int64")
    need_one_scale(layer)
    need(layer.condition_shape == layer.input.shape, "its condition selects rows")
    need_rank(layer.inputs, 5)
    return operator(layer, "SELECT_V2")


@TFLITE.writes(conversion.Cast)
def cast(layer: conversion.Cast) -> list[Operator]:
    types = f"{_INTEGERS} bool int64 float16 bfloat16 float32 float64 complex64"
    need_types([Value((), value.dtype) for value in (layer.input, layer.output)], types)
    return operator(layer, "CAST")


@TFLITE.writes(conversion.Quantize)
def quantize(layer: conversion.Quantize) -> list[Operator]:
    sources = {
        "qint8": _REAL,
        "quint8": "float32 qint8 quint8",
        "qint16": "float32 qint8 qint16",
        "int32": "qint16" * (not layer.output.zero_point),
    }
    need_types(layer.outputs, " ".join(sources))
    need_types(layer.inputs, sources[type_of(layer.output)])
    return operator(layer, "QUANTIZE")


@TFLITE.writes(conversion.Dequantize)
def dequantize(layer: conversion.Dequantize) -> list[Operator]:
    need_types(layer.outputs, "float32")
    need_types(layer.inputs, f"float16 {QUANTIZED_TYPES}")
    return operator(layer, "DEQUANTIZE")


@TFLITE.writes(conversion.FakeQuantization)
def fake_quantization(layer: conversion.FakeQuantization) -> list[Operator]:
    d = layer.descriptor
    need(not d.m_NarrowRange, "the operator has no narrow range")
    return _checked(layer, "FAKE_QUANT", min=d.m_Min, max=d.m_Max, num_bits=d.m_NumBits)


@TFLITE.writes(softmax.Softmax, softmax.LogSoftmax)
def exponential(layer: softmax.Softmax | softmax.LogSoftmax) -> list[Operator]:
    need(layer.axis == layer.input.rank - 1, "the operator works on the last axis")
    beta, is_plain = layer.descriptor.m_Beta, isinstance(layer, softmax.Softmax)
    need(beta > 0 if is_plain else beta == 1, f"the operator takes no beta of {beta}")
    return _checked(layer, "SOFTMAX", beta=beta) if is_plain else _checked(layer, "LOG_SOFTMAX")


@TFLITE.writes(normalization.L2Normalization)
def l2_normalization(layer: normalization.L2Normalization) -> list[Operator]:
    need_rank(layer.inputs, 4)
    least = layer.input.scale**2 if layer.input.quantization else 1e-12
    need(math.isclose(layer.descriptor.m_Eps, least, rel_tol=1e-6), "the operator has another epsilon")
    return _checked(layer, "L2_NORMALIZATION")


@TFLITE.writes(normalization.Normalization)
def local_response_normalization(layer: normalization.Normalization) -> list[Operator]:
    d = layer.descriptor
    need(layer.input.rank == 4 and layer.axes == (3,), "the operator sums across the channels of an image")
    options = {"radius": d.m_NormSize // 2, "bias": d.m_K, "alpha": d.m_Alpha, "beta": d.m_Beta}
    return _checked(layer, "LOCAL_RESPONSE_NORMALIZATION", **options)


@TFLITE.writes(reduction.Reduce)
def reduce(layer: reduction.Reduce) -> list[Operator]:
    code = _code_of({**REDUCTION_CODES}, layer.operation)
    need(layer.axes, "it reduces no axis")
    if code in ("REDUCE_MAX", "REDUCE_MIN"):
        need_one_scale(layer)
    return _checked(layer, code, layer.input, layer.axes, keep_dims=bool(layer.descriptor.m_KeepDims))


@TFLITE.writes(reduction.ArgMinMax)
def arg_min_max(layer: reduction.ArgMinMax) -> list[Operator]:
    need_types(layer.inputs, "float32 qint8 quint8 int8 uint8 int32 bool")
    code = f"ARG_{layer.operation.name.upper()}"
    return operator(layer, code, layer.input, layer.axis, output_type=layer.output.dtype.name)


@TFLITE.writes(reduction.CumulativeSum)
def cumulative_sum(layer: reduction.CumulativeSum) -> list[Operator]:
    d = layer.descriptor
    return _checked(layer, "CUMSUM", layer.input, layer.axis, exclusive=d.m_Exclusive, reverse=d.m_Reverse)
