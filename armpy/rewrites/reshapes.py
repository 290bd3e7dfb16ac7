"""Move a Reshape from between two layers that would fuse without it."""

from __future__ import annotations

import copy
from typing import Any

from armpy.layers.activation import Activation
from armpy.layers.convolution import Convolution
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.layers.matmul import BatchMatMul, FullyConnected
from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.rewrites.fused import Swish
from armpy.rewrites.links import reshaped
from armpy.value import Value, is_float32


@rule(Activation, Swish, ElementwiseBinary)
def epilogue_before_reshape(layer: Any, uses: Uses) -> Replacement:
    target = layer.output
    if isinstance(layer, ElementwiseBinary) and layer.operation != BinaryOperation.Add:
        return None
    for value in layer.inputs:
        reshape = uses.maker(value, Reshape)
        if not (reshape and uses.private_maker(reshape.input, (Convolution, FullyConnected))):
            continue
        if uses.counts[value] != layer.inputs.count(value) or not is_float32(target):
            continue
        if any(each.is_constant or each.shape != target.shape for each in layer.inputs):
            continue
        shape = reshape.input.shape
        layers: list[AnyLayer] = []
        moved = {each: reshaped(each, shape, layers, layer.name) for each in layer.inputs if each is not value}
        moved[value] = reshape.input
        parts = [_in_shape(part, moved, value) for part in (layer.parts if isinstance(layer, Swish) else [layer])]
        layers.append(Swish(parts) if isinstance(layer, Swish) else parts[0])
        return [*layers, Reshape(ReshapeDescriptor(target.shape), [moved[target]], [target], layer.name)]
    return None


def _in_shape(layer: AnyLayer, moved: dict[Value, Value], first: Value) -> AnyLayer:
    made = copy.copy(layer)
    moved[layer.output] = layer.output.like(moved[first].shape)
    made.inputs, made.outputs = [moved[value] for value in layer.inputs], [moved[layer.output]]
    return made


@rule(BatchMatMul)
def transpose_after_reshape(matmul: BatchMatMul, uses: Uses) -> Replacement:
    """PyTorch transposes an operand's matrices, and then merges its batch axes."""
    for index, value in enumerate(matmul.inputs):
        reshape = uses.private_maker(value, Reshape)
        transpose = reshape and uses.private_maker(reshape.input, Transpose)
        if not (transpose and is_float32(value)) or transpose.order != _last_two_swapped(transpose.input.rank):
            continue
        if value.shape[-2:] == transpose.output.shape[-2:]:
            layers: list[AnyLayer] = []
            source = reshaped(transpose.input, (*value.shape[:-2], *value.shape[:-3:-1]), layers, matmul.name)
            made = copy.copy(matmul)
            made.inputs = [value.like() if each == index else old for each, old in enumerate(matmul.inputs)]
            descriptor = TransposeDescriptor(_last_two_swapped(value.rank))
            return [*layers, Transpose(descriptor, [source], [made.inputs[index]], transpose.name), made]
    return None


def _last_two_swapped(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)
