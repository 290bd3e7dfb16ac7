"""Softmax, with the scale and mask that attention puts before it."""

from __future__ import annotations

import numpy as np

from armpy._kernels.signatures import reductions as kernels
from armpy.backends.compiler.decompositions import in_float32
from armpy.backends.compiler.strided import broadcast_strides, merge_axes
from armpy.backends.cpu import formats
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.geometry import aligned_rows
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.scalars import through_table
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.activation import ActivationFunction
from armpy.layers.elementwise import BinaryOperation
from armpy.layers.interpolation import interpolated
from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.layers.reduction import ReduceOperation
from armpy.layers.shape import BroadcastTo, BroadcastToDescriptor
from armpy.layers.softmax import INTERPOLATED_EXPONENT, INTERPOLATED_POWER, LogSoftmax, Softmax
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import MaskedSoftmax
from armpy.value import ABSENT, is_float32, is_scaled

_A, _B, _R = ActivationFunction, BinaryOperation, ReduceOperation


def _along_last_axis(layer: Softmax | LogSoftmax) -> list[AnyLayer]:
    order = list(range(layer.input.rank))
    order[layer.axis], order[-1] = order[-1], order[layer.axis]
    shape, swap = tuple(layer.input.shape[axis] for axis in order), TransposeDescriptor(order)
    source, result = layer.input.like(shape), layer.output.like(shape)
    return [
        Transpose(swap, layer.inputs, [source], layer.name),
        type(layer)(layer.descriptor.replace(m_Axis=-1), [source], [result], layer.name),
        Transpose(swap, [result], layer.outputs, layer.name),
    ]


@lowers(Softmax, LogSoftmax, MaskedSoftmax)
def lower_softmax(fused: Softmax | LogSoftmax | MaskedSoftmax) -> Lowered:
    if isinstance(fused, MaskedSoftmax):
        layer, source, scale, mask = fused.softmax, fused.source, fused.scale, fused.mask
    else:
        layer, source, scale, mask = fused, fused.input, 1.0, ABSENT
    if layer.axis != source.rank - 1:
        return _along_last_axis(layer)
    if is_scaled(source) and source.shape[-1] == 1:  # nothing competes, and nothing is NaN
        certainty = layer.output.encode(np.array(not isinstance(layer, LogSoftmax), np.float32))
        inputs = [layer.output.like((), certainty)]
        return [BroadcastTo(BroadcastToDescriptor(source.shape), inputs, layer.outputs, layer.name)]
    if not is_float32(source):
        return in_float32(layer)
    beta, count = layer.descriptor.m_Beta, source.shape[-1]
    need(beta > 0, "beta must be positive")

    def emit(builder: Builder) -> None:
        strides = [broadcast_strides(value, source.shape)[:-1] for value in (source, source, mask or source)]
        rows, strides = merge_axes(source.shape[:-1], strides)
        kernel = kernels.Softmax(
            target=layer.output,
            source=source,
            mask=mask,
            walk=formats.walk((*rows, count), [(*each, 4) for each in strides]),
            scale=scale,
            beta=beta,
            masked=bool(mask),
            logarithm=isinstance(layer, LogSoftmax),
        )
        builder.add("softmax", kernel, rows=aligned_rows(layer.output, source, 1 << 1))

    return emit


@lowers(Softmax, when=lambda layer: layer.descriptor.m_AsLiteRt and layer.input.dtype == np.int16)
def lower_interpolated_softmax(layer: Softmax) -> Lowered:
    recipe, axes = Recipe(layer), [layer.axis]
    x = recipe.activated(_A.Linear, recipe.real(layer.input), layer.descriptor.m_Beta)
    exponents = recipe.encoded(recipe.binary(_B.Sub, x, recipe.reduced(_R.Max, x, axes)), INTERPOLATED_EXPONENT)
    powers = INTERPOLATED_POWER.like(x.shape)
    through_table(recipe, exponents, powers, lambda every: interpolated(np.exp, exponents, powers, every))
    real = recipe.real(powers)
    return recipe.finish_real(recipe.binary(_B.Div, real, recipe.reduced(_R.Sum, real, axes)), layer.output)
