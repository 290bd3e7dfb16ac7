"""Attention in the form that fused kernels take, and as simpler layers."""

from __future__ import annotations

import copy

import numpy as np

from armpy.backends.compiler.parts import Parts, floats
from armpy.layers.activation import ActivationFunction
from armpy.layers.attention import BY_HEAD, Attention, axis_order
from armpy.layers.elementwise import (
    BinaryOperation,
    Comparison,
    ComparisonDescriptor,
    ComparisonOperation,
    Select,
    SelectDescriptor,
)
from armpy.layers.matmul import BatchMatMul, BatchMatMulDescriptor
from armpy.layers.reduction import ReduceOperation
from armpy.layers.shape import BroadcastTo, BroadcastToDescriptor
from armpy.layers.softmax import Softmax, SoftmaxDescriptor
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.attention import strided_attention
from armpy.rewrites.fusion import fuse
from armpy.rewrites.views import NoView, ViewLinks
from armpy.value import Value

_B, _C = BinaryOperation, ComparisonOperation


def as_strided_attention(layer: Attention) -> list[AnyLayer]:
    """The fused kernels want dense rows of queries, results and float biases."""
    parts, inner, d, key_count = Parts(layer), copy.copy(layer), layer.descriptor, layer.by_head(1)[2]
    inner.inputs = [*layer.inputs[:3], layer.mask, layer.lengths]
    if layer.mask.dtype == np.bool_:
        inner.inputs[3] = parts.add(Select, SelectDescriptor(), layer.mask, floats(0), floats(-np.inf))
    if layer.mask and layer.mask.shape[-1:] != (key_count,):
        inner.inputs[3] = parts.add(BroadcastTo, BroadcastToDescriptor((*layer.mask.shape[:-1], key_count)), inner.mask)
    queries, output = (layout.replace("D", "") + "D" for layout in (d.m_QueryLayout, d.m_OutputLayout))
    if queries != d.m_QueryLayout:
        inner.inputs[0] = parts.transposed(layer.input, axis_order(d.m_QueryLayout, queries))
    inner.descriptor = d.replace(m_QueryLayout=queries, m_OutputLayout=output)
    result = parts.add(Attention, inner.descriptor, *inner.inputs)
    try:
        parts.append(strided_attention(parts.pop(), ViewLinks(Graph([], [], [])), []))
    except NoView:
        return attention_in_parts(layer)
    if output != d.m_OutputLayout:
        result = parts.transposed(result, axis_order(output, d.m_OutputLayout))
    return parts.finish(result, layer.output)


def attention_in_parts(layer: Attention) -> list[AnyLayer]:
    """The rows of a group's query heads make one matrix, so that no key is repeated."""
    d, parts = layer.descriptor, Parts(layer)
    (batch, heads, length, _), (_, groups, positions, value_depth) = layer.by_head(0), layer.by_head(2)
    queries, keys, values = (_relaid(parts, layer.inputs[i], layer.layouts[i], BY_HEAD) for i in range(3))
    queries = parts.viewed(queries, (batch, groups, heads // groups * length, queries.shape[3]))
    grouped = parts.add(BatchMatMul, BatchMatMulDescriptor(m_TransposeY=True), queries, keys)
    logits = parts.viewed(grouped, (batch, heads, length, positions))
    if d.m_LogitCap:
        logits = parts.activated(ActivationFunction.TanH, logits, d.m_LogitCap, layer.scale / d.m_LogitCap)
    else:
        logits = parts.binary(_B.Mul, logits, floats(layer.scale))
    if layer.mask and layer.mask.dtype != np.bool_:
        logits = parts.binary(_B.Add, logits, layer.mask)
    for seen in _conditions(parts, layer):
        logits = parts.add(Select, SelectDescriptor(), seen, logits, floats(-np.inf))
    weights = parts.add(Softmax, SoftmaxDescriptor(), logits)
    if d.m_ZeroHiddenRows:
        is_hidden = _compared(parts, parts.reduced(ReduceOperation.Max, logits, [3]), _C.Equal, floats(-np.inf))
        weights = parts.add(Select, SelectDescriptor(), is_hidden, floats(0), weights)
    attended = parts.add(BatchMatMul, BatchMatMulDescriptor(), parts.viewed(weights, grouped.shape), values)
    attended = parts.viewed(attended, (batch, heads, length, value_depth))
    parts.finish(_relaid(parts, attended, BY_HEAD, d.m_OutputLayout), layer.output)
    return fuse(Graph(parts, layer.inputs, layer.outputs)).layers


def _relaid(parts: Parts, value: Value, source: str, target: str) -> Value:
    return value if source == target else parts.transposed(value, axis_order(source, target))


def _compared(parts: Parts, x: Value, operation: ComparisonOperation, y: Value) -> Value:
    return parts.add(Comparison, ComparisonDescriptor(operation), x, y)


def _conditions(parts: Parts, layer: Attention) -> list[Value]:
    """Booleans that are all true where a key is seen."""
    d, length, positions = layer.descriptor, int(layer.by_head(0)[2]), int(layer.by_head(1)[2])
    found = [layer.mask] if layer.mask.dtype == np.bool_ else []
    if layer.lengths.is_constant:
        seen = layer.in_reach(layer.lengths.data if layer.lengths else None)
        return found if seen.all() else [*found, Value.constant(seen)]
    filled = parts.cast(parts.viewed(layer.lengths, (layer.lengths.size, 1, 1, 1)), np.float32)
    filled = parts.activated(ActivationFunction.BoundedReLu, filled, positions, 0)
    found.append(_compared(parts, floats(np.arange(positions)), _C.Less, filled))
    ahead = np.arange(positions) - np.arange(length)[:, None]
    first = parts.binary(_B.Sub, filled, floats(length)) if d.m_FirstPosition is None else floats(d.m_FirstPosition)
    if d.m_Causal:
        found.append(_compared(parts, floats(ahead), _C.LessOrEqual, first))
    if d.m_Window:
        found.append(_compared(parts, floats(ahead + d.m_Window), _C.Greater, first))
    return found
