"""Normalization of rows and, from simpler layers, of batches, instances and local responses."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.signatures import reductions as kernels
from armpy.backends.compiler.decompositions import in_float32
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.weighted import ZeroFilled
from armpy.backends.cpu.recipe import Recipe, floats
from armpy.layers.activation import ActivationFunction
from armpy.layers.descriptor import DataLayout
from armpy.layers.elementwise import BinaryOperation, UnaryOperation
from armpy.layers.matmul import FullyConnected, FullyConnectedDescriptor
from armpy.layers.normalization import BatchNormalization, InstanceNormalization, L2Normalization, Normalization
from armpy.layers.pooling import PaddingMethod, Pooling2d, Pooling2dDescriptor, PoolingAlgorithm
from armpy.layers.reduction import ReduceOperation
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Standardization
from armpy.value import Value, is_float32

_A, _B, _U, _R = ActivationFunction, BinaryOperation, UnaryOperation, ReduceOperation
_MOST_BANDED_CHANNELS = 1024
_WIDEST_RADIUS = 64  # a wider window is cut down to the tensor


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
    radius, channels = layer.descriptor.m_NormSize // 2, squares.shape[-1]
    if radius > _WIDEST_RADIUS:
        radius = min(radius, max(squares.shape))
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


def _normalization(layer: AnyLayer, centers: bool, epsilon: float, least: float) -> Lowered:
    *rows, count = layer.input.shape
    kernel = kernels.Normalization(
        target=layer.output,
        source=layer.input,
        outer=math.prod(rows),
        count=count,
        centers=centers,
        epsilon=epsilon,
        least=least,
    )
    return Recipe(layer).step("normalize", kernel)


@lowers(Standardization)
def lower_standardization(layer: Standardization) -> Lowered:
    return _normalization(layer, True, layer.epsilon, -math.inf)


@lowers(L2Normalization)
def lower_l2_normalization(layer: L2Normalization) -> Lowered:
    return _normalization(layer, False, 0, layer.descriptor.m_Eps) if is_float32(layer.input) else in_float32(layer)
