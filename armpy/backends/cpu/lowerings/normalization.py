"""Batch, instance and local-response normalization, attention and 16-bit softmax, from simpler layers."""

from __future__ import annotations

import numpy as np

from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.scalars import through_table
from armpy.backends.cpu.lowerings.weighted import ZeroFilled
from armpy.backends.cpu.recipe import Recipe, floats
from armpy.layers.activation import ActivationFunction
from armpy.layers.attention import Attention
from armpy.layers.descriptor import DataLayout
from armpy.layers.elementwise import BinaryOperation, UnaryOperation
from armpy.layers.interpolation import interpolated
from armpy.layers.matmul import BatchMatMul, BatchMatMulDescriptor, FullyConnected, FullyConnectedDescriptor
from armpy.layers.normalization import BatchNormalization, InstanceNormalization, Normalization
from armpy.layers.pooling import PaddingMethod, Pooling2d, Pooling2dDescriptor, PoolingAlgorithm
from armpy.layers.reduction import ReduceOperation
from armpy.layers.softmax import INTERPOLATED_EXPONENT, INTERPOLATED_POWER, Softmax, SoftmaxDescriptor
from armpy.network.graph import Graph
from armpy.rewrites.fusion import fuse
from armpy.value import Value

_A, _B, _U, _R = ActivationFunction, BinaryOperation, UnaryOperation, ReduceOperation
_MOST_BANDED_CHANNELS = 1024


@lowers(BatchNormalization)
def lower_batch_normalization(layer: BatchNormalization) -> Lowered:
    need(all(value.is_constant for value in layer.inputs[1:]), "the statistics must be constant")
    recipe, (mean, variance, beta, gamma) = Recipe(layer), (v.decode(v.data) for v in layer.inputs[1:])
    with np.errstate(all="ignore"):
        factor = gamma / np.sqrt(variance.astype(np.float64) + layer.descriptor.m_Eps)
        offset = beta - mean * factor
    scaled = recipe.binary(_B.Mul, recipe.real(layer.input), floats(factor))
    return recipe.finish_real(recipe.binary(_B.Add, scaled, floats(offset)), layer.output)


@lowers(InstanceNormalization)
def lower_instance_normalization(layer: InstanceNormalization) -> Lowered:
    d, recipe, spatial = layer.descriptor, Recipe(layer), range(1, layer.input.rank - 1)
    x = recipe.real(layer.input)
    centered = recipe.binary(_B.Sub, x, recipe.reduced(_R.Mean, x, spatial))
    variance = recipe.reduced(_R.Mean, recipe.unary(_U.Square, centered), spatial)
    factor = recipe.unary(_U.Rsqrt, recipe.activated(_A.Linear, variance, 1, d.m_Eps))
    result = recipe.activated(_A.Linear, recipe.binary(_B.Mul, centered, factor), d.m_Gamma, d.m_Beta)
    return recipe.finish_real(result, layer.output)


def _window_sums(recipe: Recipe, layer: Normalization, squares: Value) -> tuple[Value, int]:
    """The sums of squares, and what they have been divided by."""
    radius, channels = min(layer.descriptor.m_NormSize // 2, max(squares.shape)), squares.shape[-1]
    if layer.axes == (squares.rank - 1,):  # a banded matrix, whose zeros the panels skip
        need(channels <= _MOST_BANDED_CHANNELS, f"there are more than {_MOST_BANDED_CHANNELS} channels")
        band = np.tri(channels, k=radius, dtype=np.float32) - np.tri(channels, k=-radius - 1, dtype=np.float32)
        weights = ZeroFilled.constant(band)
        return recipe.add(FullyConnected, FullyConnectedDescriptor(m_KeepNumDims=True), squares, weights), 1
    size = 2 * radius + 1
    descriptor = Pooling2dDescriptor(PoolingAlgorithm.Average, radius, radius, radius, radius, size, size, 1, 1)
    descriptor = descriptor.replace(m_PaddingMethod=PaddingMethod.IgnoreValue, m_DataLayout=DataLayout.NHWC)
    return recipe.add(Pooling2d, descriptor, squares), size * size


@lowers(Normalization)
def lower_local_response(layer: Normalization) -> Lowered:
    d, recipe = layer.descriptor, Recipe(layer)
    x = recipe.real(layer.input)
    sums, divisor = _window_sums(recipe, layer, recipe.unary(_U.Square, x))
    base = recipe.activated(_A.Linear, sums, d.m_Alpha * divisor, d.m_K)
    if d.m_K > 0 and d.m_Alpha >= 0:
        factor = recipe.unary(_U.Exp, recipe.activated(_A.Linear, recipe.unary(_U.Log, base), -d.m_Beta))
    else:
        factor = recipe.binary(_B.Power, base, floats(-d.m_Beta))
    return recipe.finish_real(recipe.binary(_B.Mul, x, factor), layer.output)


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


@lowers(Softmax, when=lambda layer: layer.descriptor.m_AsLiteRt and layer.input.dtype == np.int16)
def lower_interpolated_softmax(layer: Softmax) -> Lowered:
    recipe, axes = Recipe(layer), [layer.axis]
    x = recipe.activated(_A.Linear, recipe.real(layer.input), layer.descriptor.m_Beta)
    exponents = recipe.encoded(recipe.binary(_B.Sub, x, recipe.reduced(_R.Max, x, axes)), INTERPOLATED_EXPONENT)
    powers = INTERPOLATED_POWER.like(x.shape)
    through_table(recipe, exponents, powers, lambda every: interpolated(np.exp, exponents, powers, every))
    real = recipe.real(powers)
    return recipe.finish_real(recipe.binary(_B.Div, real, recipe.reduced(_R.Sum, real, axes)), layer.output)
