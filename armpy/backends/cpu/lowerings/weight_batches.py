"""Floats by a batch of constant, quantized matrices."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.sizes import is_fixed
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings.dynamic_range import is_worth_quantizing
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.joining import Stack, StackDescriptor
from armpy.layers.matmul import BatchMatMul
from armpy.layers.slicing import Slice, SliceDescriptor
from armpy.quantization import Quantization
from armpy.value import Value, is_bytes, is_float32

_MOST_MATRICES = 64  # each takes steps of its own


def _has_narrow_weights(layer: BatchMatMul) -> bool:
    return layer.is_plain and layer.weights.is_constant and not layer.is_quantized and bool(layer.weights.quantization)


@lowers(BatchMatMul, when=lambda layer: layer.weights.rank > 2 and _has_narrow_weights(layer))
def lower_dynamic_range_batches(layer: BatchMatMul) -> Lowered:
    """Each matrix is a dynamic-range layer where that suits. Otherwise they are widened once."""
    if _suits_byte_products(layer):
        return _matrix_by_matrix(layer)
    recipe, stored = Recipe(layer), layer.weights
    like = Value(stored.shape, np.float32)
    weights = recipe.derived(stored, ("real", stored.quantization), like, lambda: stored.decode(stored.data))
    return recipe.finish(recipe.add(BatchMatMul, layer.descriptor, layer.input, weights), layer.output)


def _suits_byte_products(layer: BatchMatMul) -> bool:
    x, weights, scaling = layer.input, layer.weights, layer.weight_quantization
    if layer.descriptor.m_TransposeX or not (is_bytes(weights) and is_float32(x) and is_fixed(x.shape[:-2])):
        return False
    if scaling.block_size or not (scaling.per_tensor or scaling.axis == layer.output_axis):
        return False
    count = math.prod(weights.shape[:-2])
    if math.prod(layer.output.shape[:-2]) != count or math.prod(x.shape[:-2]) not in (1, count):
        return False
    return 0 < count <= _MOST_MATRICES and is_worth_quantizing(x.shape[-2], weights.size // count)


def _matrix_by_matrix(layer: BatchMatMul) -> Recipe:
    recipe, stored, scaling = Recipe(layer), layer.weights, layer.weight_quantization
    count, shape = math.prod(stored.shape[:-2]), stored.shape[-2:]
    own_scaling = Quantization(scaling.scales, scaling.zero_points, layer.output_axis - (stored.rank - 2))
    matrices = recipe.viewed(layer.input, (math.prod(layer.input.shape[:-2]), *layer.input.shape[-2:]))

    def product(index: int) -> Value:
        x = matrices
        if matrices.shape[0] > 1:
            x = recipe.add(Slice, SliceDescriptor([index, 0, 0], [1, -1, -1]), matrices)
        like = Value(shape, stored.dtype, own_scaling)
        place = np.unravel_index(index, stored.shape[:-2])
        weights = recipe.derived(stored, ("matrix", index), like, lambda: stored.data[place])
        return recipe.add(BatchMatMul, layer.descriptor, x, weights)

    return recipe.finish(recipe.add(Stack, StackDescriptor(0, count), *map(product, range(count))), layer.output)
