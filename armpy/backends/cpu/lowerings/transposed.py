"""Transposed convolution, as one plain convolution with a set of output channels for each phase of the stride.

Along an axis, position q of that convolution gives the outputs q * stride + phase - before. Taps that a phase lacks
are zeros, which take no NaN and which the panels skip where they can. A copy then interleaves the phases.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator

import numpy as np

from armpy._kernels.sizes import is_fixed, maximum, minimum
from armpy.backends.compiler.strided import View, dense_strides, merged_copy
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.movement import emit_move
from armpy.backends.cpu.recipe import Recipe, core_of
from armpy.layers.convolution import (
    Convolution2d,
    Convolution2dDescriptor,
    Convolution3d,
    Convolution3dDescriptor,
    TransposeConvolution,
)
from armpy.layers.elementwise import ElementwiseBinary
from armpy.layers.window import AFTER_FIELDS, BEFORE_FIELDS
from armpy.network.graph import AnyLayer
from armpy.quantization import Quantization
from armpy.value import Array, Shape, Value

_MOST_GROWTH = 64  # of the weights, through the zeros among them


def _phase_filters(layer: TransposeConvolution, size: Shape) -> Array:
    """[*phases, outputs, *size, inputs]"""
    filters, window = layer.filters, layer.window
    result = np.empty((*window.stride, len(filters), *size, filters.shape[-1]), filters.dtype)
    result[...] = layer.weight_zero_points.reshape(-1, *[1] * (len(size) + 1))
    for tap in np.ndindex(window.size):
        behind, phase = np.divmod(np.multiply(tap, window.dilation), window.stride)
        result[*phase, :, *(size - behind - 1)] = filters[:, *tap]
    return result


def _phase_weights(recipe: Recipe, layer: TransposeConvolution, size: Shape, axes: Shape) -> Value:
    """`axes` is the plain convolution's `weight_axes`."""
    phases, order = math.prod(layer.window.stride), np.argsort(axes)
    shape = phases * layer.output_channels, *size, layer.filter_shape[-1]
    need(math.prod(shape) <= _MOST_GROWTH * layer.weights.size, "the stride or the dilation dwarfs the window")
    scaling = layer.weights.quantization
    if scaling and not scaling.per_tensor:
        need(not scaling.block_size, "the weights are blockwise")
        scaling = Quantization(np.tile(layer.weight_scales, phases), np.tile(layer.weight_zero_points, phases), axes[0])
    kind = weighted.ZeroFilled if math.prod(shape) > layer.weights.size else Value
    like = kind(tuple(shape[axis] for axis in order), layer.weights.dtype, scaling)
    key = "phases", layer.window.stride, layer.window.dilation, layer.weights.quantization
    return recipe.derived(layer.weights, key, like, lambda: _phase_filters(layer, size).reshape(shape).transpose(order))


def _stretches(start: int, count: int, stride: int) -> Iterator[tuple[int, int, int, int, int]]:
    """Cover `count` interleaved elements from `start` on: (first output, position, phase, positions, phases)."""
    position, phase = divmod(start, stride)
    head = minimum(-phase % stride, count)
    whole, tail = divmod(count - head, stride)
    body = position + (phase > 0)
    for stretch in (
        (0, position, phase, 1, head),
        (head, body, 0, whole, stride),
        (count - tail, body + whole, 0, 1, tail),
    ):
        if not is_fixed(elements := stretch[3] * stretch[4]) or elements:
            yield stretch


def _interleave(recipe: Recipe, phased: Value, target: Value, starts: Shape, stride: Shape) -> None:
    rank, itemsize, (batch, *extent, channels) = len(stride), target.dtype.itemsize, target.shape
    origin = dense_strides((*phased.shape[:-1], *stride, channels), itemsize)
    outer, *pitches, _ = dense_strides(target.shape, itemsize)
    to = outer, *[pitch * by for pitch, by in zip(pitches, stride, strict=True)], *pitches, itemsize
    for stretches in itertools.product(*map(_stretches, starts, extent, stride)):
        outputs, position, phase, positions, phases = zip(*stretches, strict=True)
        source = View(phased, sum(map(operator.mul, position + phase, origin[1 : 2 * rank + 1])), origin)
        move = merged_copy(
            (batch, *positions, *phases, channels), View(target, sum(map(operator.mul, outputs, pitches)), to), source
        )
        recipe.append(functools.partial(emit_move, move=move))


@lowers(TransposeConvolution)
def lower_transposed(fused: AnyLayer) -> Lowered:
    layer: TransposeConvolution = core_of(fused)
    recipe = Recipe(fused)
    need(layer.weights.is_constant and layer.bias.is_constant, "the weights and the bias must be constant")
    need(not any(isinstance(part, ElementwiseBinary) for part in getattr(fused, "parts", ())), "it adds no residual")
    weighted.check_window(layer)
    window, rank = layer.window, layer.input.rank - 2
    size = tuple((span - 1) // stride + 1 for span, stride in zip(window.span, window.stride, strict=True))
    fields, starts = {"m_BiasEnabled": bool(layer.bias), "m_DataLayout": layer.descriptor.m_DataLayout}, []
    for axis in range(rank):
        stride, before = window.stride[axis], window.before[axis]
        first, last = minimum(before // stride, size[axis] - 1), (layer.output.shape[axis + 1] - 1 + before) // stride
        fields[BEFORE_FIELDS[axis - rank]] = size[axis] - 1 - first
        fields[AFTER_FIELDS[axis - rank]] = maximum(last + 1 - layer.input.shape[axis + 1], 0)
        starts.append(before - first * stride)
    kind, descriptor = (
        (Convolution2d, Convolution2dDescriptor) if rank == 2 else (Convolution3d, Convolution3dDescriptor)
    )
    tensors = [layer.input, _phase_weights(recipe, layer, size, kind.weight_axes)]
    if layer.bias:
        bias = layer.bias.data.ravel() if layer.is_quantized else layer.real_bias
        tensors.append(Value.constant(np.tile(bias, math.prod(window.stride))))
    recipe.add(kind, descriptor(**fields), *tensors, like=layer.output)
    _interleave(recipe, recipe.take_epilogue(fused), fused.output, tuple(starts), window.stride)
    return recipe
