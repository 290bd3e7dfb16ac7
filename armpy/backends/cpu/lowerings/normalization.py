"""Normalization of rows and, from simpler layers, of batches, instances and local responses."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armpy._kernels.signatures import reductions as kernels
from armpy._kernels.sizes import minimum
from armpy.backends.compiler.decompositions import in_float32
from armpy.backends.compiler.norms import batch_normalization_in_parts, with_affine_apart, written_out
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.weighted import ZeroFilled
from armpy.backends.cpu.recipe import Recipe, core_of, floats
from armpy.layers.activation import Activation, ActivationFunction
from armpy.layers.descriptor import DataLayout
from armpy.layers.elementwise import BinaryOperation, UnaryOperation
from armpy.layers.matmul import FullyConnected, FullyConnectedDescriptor
from armpy.layers.normalization import BatchNormalization, InstanceNormalization, L2Normalization, Normalization
from armpy.layers.pooling import PaddingMethod, Pooling2d, Pooling2dDescriptor, PoolingAlgorithm
from armpy.layers.reduction import ReduceOperation
from armpy.rewrites.factors import block_runs
from armpy.rewrites.fused import Standardization, WithEpilogue
from armpy.value import Shape, Value, is_float32, round_up

_A, _B, _U, _R = ActivationFunction, BinaryOperation, UnaryOperation, ReduceOperation
_MOST_BANDED_CHANNELS = 1024
_FEWEST_SPAN_CHANNELS = 64  # that a thread takes of each pixel, so that it uses the cache lines which it fetches
_WIDEST_RADIUS = 64  # a wider window is cut down to the tensor


lowers(BatchNormalization)(batch_normalization_in_parts)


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


@lowers(Standardization)
def lower_standardization(fused: Standardization | WithEpilogue) -> Lowered:
    """The kernels take blocks that are whole rows, and blocks that are groups of an image's channels."""
    layer, recipe = core_of(fused), Recipe(fused)
    d, affine = layer.descriptor, layer.inputs[1:]
    runs = list(block_runs(layer.input.shape, d.m_Block))
    outer = runs.pop(0)[0] if runs[0][1] else 1
    common: dict[str, Any] = {"target": fused.output, "source": layer.input, "outer": outer, "count": runs[0][0]}
    common |= {"centers": d.m_Centers, "epsilon": d.m_Eps}
    last = fused.parts[-1] if isinstance(fused, WithEpilogue) else None
    bounds = last.bounds if isinstance(last, Activation) else None
    need(fused is layer or 1 < len(runs) <= 3, "only groups of channels take a clamp")
    if len(runs) > 3:
        return with_affine_apart(layer) if affine else written_out(layer)
    period = math.prod(size for size, _ in runs[1:] or runs)
    if affine and not _is_last_axes(affine[0], layer.input.shape, period):
        need(fused is layer, "gamma and beta are not for each channel")
        return with_affine_apart(layer)
    gamma, beta = affine or (None, None)
    common |= {"gamma": gamma, "beta": beta, "affine": bool(affine)}
    if len(runs) == 1:
        kernel = kernels.Normalization(**common, averages=True, least=-math.inf)
        return recipe.step("normalize", kernel)
    width = runs[2][0] if len(runs) == 3 else 1
    lowest, highest = bounds or (-math.inf, math.inf)
    span = minimum(period, round_up(_FEWEST_SPAN_CHANNELS, width))
    groups = kernels.GroupNormalization(**common, inner=period, width=width, span=span, lowest=lowest, highest=highest)
    return recipe.step("normalize groups", groups)


def _is_last_axes(constant: Value, shape: Shape, size: int) -> bool:
    """Whether it has one element for each of the last `size` of that shape."""
    first = next((axis for axis, extent in enumerate(constant.shape) if extent != 1), len(shape))
    return bool(constant.size == size == math.prod(shape[first:]))


@lowers(L2Normalization)
def lower_l2_normalization(layer: L2Normalization) -> Lowered:
    if not is_float32(layer.input):
        return in_float32(layer)
    *rows, count = layer.input.shape
    kernel = kernels.Normalization(
        target=layer.output,
        source=layer.input,
        outer=math.prod(rows),
        count=count,
        centers=False,
        averages=False,
        epsilon=0,
        least=layer.descriptor.m_Eps,
    )
    return Recipe(layer).step("normalize", kernel)
