"""Attention, from simpler layers."""

from __future__ import annotations

from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.recipe import Recipe, floats
from armpy.layers.activation import ActivationFunction
from armpy.layers.attention import Attention
from armpy.layers.elementwise import BinaryOperation
from armpy.layers.matmul import BatchMatMul, BatchMatMulDescriptor
from armpy.layers.softmax import Softmax, SoftmaxDescriptor
from armpy.network.graph import Graph
from armpy.rewrites.fusion import fuse
from armpy.value import Value

_A, _B = ActivationFunction, BinaryOperation


@lowers(Attention)
def lower_attention(layer: Attention) -> Lowered:
    (queries, keys, values), mask, recipe = layer.inputs[:3], layer.optional_input(3), Recipe(layer)
    (batch, length, heads, depth), (key_batch, positions, groups, _) = queries.shape, keys.shape
    scale, cap = layer.descriptor.m_Scale, layer.descriptor.m_LogitCap
    scale = depth**-0.5 if scale is None else scale

    def by_head(x: Value, shape: tuple[int, ...]) -> Value:
        return recipe.transposed(recipe.viewed(x, shape), (0, 2, 3, 1, 4))

    queries = by_head(queries, (batch, length, groups, heads // groups, depth))
    keys, values = (by_head(x, (key_batch, positions, groups, 1, depth)) for x in (keys, values))
    grouped = recipe.add(BatchMatMul, BatchMatMulDescriptor(m_TransposeY=True), queries, keys)
    logits = recipe.viewed(grouped, (batch, heads, length, positions))
    logits = (
        recipe.activated(_A.TanH, logits, cap, scale / cap) if cap else recipe.binary(_B.Mul, logits, floats(scale))
    )
    weights = recipe.add(Softmax, SoftmaxDescriptor(), recipe.binary(_B.Add, logits, mask) if mask else logits)
    attended = recipe.add(BatchMatMul, BatchMatMulDescriptor(), recipe.viewed(weights, grouped.shape), values)
    recipe.finish(recipe.transposed(attended, (0, 3, 1, 2, 4)), layer.output)
    return fuse(Graph([part for part in recipe if not callable(part)], layer.inputs, layer.outputs)).layers
