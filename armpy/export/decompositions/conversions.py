"""A layer in a wider type, between conversions. That is the last resort for any layer."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.parts import FLOAT32, Parts, floats
from armpy.export.decompositions.registry import decomposes
from armpy.layers.activation import ActivationFunction
from armpy.layers.base import Layer, Movement
from armpy.layers.conversion import NO_SATURATION, Cast, Dequantize, FakeQuantization, Quantize
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import BinaryOperation, Select, UnaryOperation
from armpy.layers.gather import EmbeddingLookup, Gather, GatherDescriptor, GatherNd
from armpy.layers.lstm import AnyLstm
from armpy.layers.lstm_cells import FloatCell
from armpy.layers.operands import FLOAT, QUANTIZED, kind_of
from armpy.layers.pooling import Pooling
from armpy.layers.reduction import ArgMinMax, Reduce, ReduceOperation
from armpy.layers.resize import Resize
from armpy.layers.weighted import Weighted
from armpy.network.graph import AnyLayer
from armpy.quantization import Quantization
from armpy.value import Value, is_bytes, is_float32, is_scaled

_B = BinaryOperation
_COPIES = (Movement, Gather, GatherNd, Select)


def _converted(
    layer: AnyLayer,
    is_wanted: Callable[[Value], object],
    wide: Value,
    widen: Callable[[Parts, Value], Value],
    narrow: Callable[[Parts, Value, Value], Value],
) -> Parts:
    need(not isinstance(layer, (Cast, Quantize, Dequantize)), "it is a conversion itself")
    need(layer.has_reference and any(map(is_wanted, layer.inputs + layer.outputs)), "there is nothing to convert")
    parts, inner = Parts(layer), copy.copy(layer)
    inner.inputs = [widen(parts, value) if is_wanted(value) else value for value in layer.inputs]
    inner.outputs = [wide.like(value.shape) if is_wanted(value) else value for value in layer.outputs]
    parts.append(inner)
    for result, output in zip(inner.outputs, layer.outputs, strict=True):
        if result is not output:
            parts.finish(narrow(parts, result, output), output)
    return parts


def _is_narrow_real(value: Value) -> bool:
    return bool(value) and (kind_of(value) == QUANTIZED or (kind_of(value) == FLOAT and value.dtype.itemsize < 4))


def _real(parts: Parts, value: Value) -> Value:
    return parts.add(Dequantize, Descriptor(), value, like=FLOAT32) if value.quantization else parts.cast(value, "f")


@decomposes(Layer)
def in_floats(layer: AnyLayer) -> Parts:
    is_exact = not isinstance(layer, AnyLstm) or layer.cell_type is FloatCell
    need(not isinstance(layer, EmbeddingLookup), "it has a form of its own")
    on_stored_values = isinstance(layer, _COPIES) or getattr(layer.descriptor, "m_OnStoredValues", False)
    need(is_exact and not (on_stored_values and layer.output.quantization), "it does not compute with real numbers")
    before = Parts(layer)
    if isinstance(layer, Weighted) and layer.is_quantized and layer.bias:
        steps = before.cast(before.viewed(layer.bias, (layer.bias.size,)), np.float32)
        real_bias = before.binary(_B.Mul, steps, floats(layer.weight_scales.astype(np.float64) * layer.input.scale))
        layer = copy.copy(layer)
        layer.inputs = [*layer.inputs[:2], real_bias]
    before += _converted(layer, _is_narrow_real, FLOAT32, _real, Parts.encoded)
    return before


def _cast_back(parts: Parts, result: Value, output: Value) -> Value:
    return parts.add(Cast, NO_SATURATION, result, like=output)


@decomposes(Layer)
def in_int32(layer: AnyLayer) -> Parts:
    """For booleans and plain integers, and for the stored values of a layer that only copies."""
    need(not isinstance(layer, (Weighted, Pooling, Resize, AnyLstm)), "it does not take int32")
    operation = getattr(layer, "operation", None)
    is_logical = getattr(operation, "name", "").startswith("Logical") or (
        isinstance(layer, Reduce) and operation in (ReduceOperation.Any, ReduceOperation.All)
    )
    need(not is_logical, "it takes only booleans")
    kept = {layer.input} if isinstance(layer, Select) else set(layer.outputs) if layer.type == "Comparison" else set()

    def is_narrow(value: Value) -> bool:
        is_plain = not value.quantization or isinstance(layer, (*_COPIES, ArgMinMax))
        return value not in kept and value.dtype.char in "?bBhH" and is_plain

    return _converted(layer, is_narrow, Value((), np.int32), lambda parts, value: parts.cast(value, "i"), _cast_back)


@decomposes(Weighted)
def in_signed_bytes(layer: Weighted[Descriptor]) -> Parts:
    """The same sums, with uint8 tensors moved by 128."""

    def signed(parts: Parts, value: Value) -> Value:
        assert value.quantization
        old = value.quantization
        like = Value((), np.int8, Quantization(old.scales, old.zero_points - 128, old.axis, old.block_size))
        if value.is_constant:
            return like.like(value.shape, (value.data ^ 128).view(np.int8))
        need(old.per_tensor, "computed weights have many scales")
        return parts.add(Quantize, Descriptor(), value, like=like)

    need(all(is_bytes(value) or is_float32(value) for value in (*layer.inputs[:2], layer.output)), "it is not 8-bit")
    wide = Value((), np.int8, Quantization(layer.output.scale, layer.output.zero_point - 128))
    return _converted(layer, lambda value: value.dtype == np.uint8 and value.quantization, wide, signed, Parts.encoded)


@decomposes(Quantize)
def quantize_from_float32(layer: Quantize) -> Parts:
    parts, output = Parts(layer), layer.output
    if not is_float32(layer.input):
        return parts.finish_real(_real(parts, layer.input), output)
    assert output.quantization
    need(output.dtype.itemsize <= 2, "float32 does not hold its integers")
    scales, zero_points = output.quantization.broadcast(output.rank)
    steps = parts.binary(_B.Div, layer.input, floats(scales))
    size = parts.binary(_B.Add, parts.unary(UnaryOperation.Abs, steps), floats(0.5))
    rounded = parts.binary(_B.Mul, parts.unary(UnaryOperation.Floor, size), parts.unary(UnaryOperation.Sign, steps))
    limits = np.iinfo(output.dtype)
    stored = parts.binary(_B.Add, rounded, floats(zero_points))
    stored = parts.activated(ActivationFunction.BoundedReLu, stored, limits.max, limits.min)
    return parts.finish(_cast_back(parts, stored, output), output)


@decomposes(Dequantize)
def dequantize_by_arithmetic(layer: Dequantize) -> Parts:
    parts, x = Parts(layer), layer.input
    if x.quantization and is_float32(layer.output):
        scales, zero_points = x.quantization.broadcast(x.rank)
        real = parts.binary(_B.Mul, parts.binary(_B.Sub, parts.cast(x, "f"), floats(zero_points)), floats(scales))
    else:
        real = _real(parts, x)
    return parts.finish_real(real, layer.output)


@decomposes(FakeQuantization)
def fake_quantization(layer: FakeQuantization) -> Parts:
    need(is_float32(layer.input), "it is written out only in float32")
    parts, (low, high, scale) = Parts(layer), map(float, layer.grid)
    x = parts.binary(_B.Sub, parts.activated(ActivationFunction.BoundedReLu, layer.input, high, low), floats(low))
    steps = parts.unary(UnaryOperation.Floor, parts.activated(ActivationFunction.Linear, x, 1 / scale, 0.5))
    return parts.finish(parts.activated(ActivationFunction.Linear, steps, scale, low), layer.output)


@decomposes(EmbeddingLookup)
def embedding_lookup(layer: EmbeddingLookup) -> Parts:
    parts, (table, indices) = Parts(layer), layer.inputs
    if table.dtype == np.uint8:
        need(table.is_constant, "its table holds signed bytes as uint8")
        table = Value.constant(table.data.view(np.int8), table.quantization, table.name)
    if is_scaled(table):
        rows = _real(parts, parts.add(Gather, GatherDescriptor(), table, indices))
    else:
        rows = parts.add(Gather, GatherDescriptor(), _real(parts, table), indices)
    return parts.finish_real(rows, layer.output)
