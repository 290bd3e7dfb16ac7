"""Concrete layers in the oldest forms that the format has for them, so that the most versions of Arm NN read them."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy.armnn.schema import BY_KIND
from armpy.armnn.writer import check_layer
from armpy.backends.compiler.lowering import need
from armpy.export.target import Target, need_one_scale
from armpy.layers import activation, conversion, elementwise, joining, reduction
from armpy.layers.base import Layer, Movement
from armpy.layers.blocks import ChannelShuffle
from armpy.layers.convolution import Convolution2d, Convolution3d, TransposeConvolution2d
from armpy.layers.descriptor import Descriptor
from armpy.layers.gather import Gather, GatherNd
from armpy.layers.matmul import FullyConnected
from armpy.layers.permutation import Transpose
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.layers.slicing import Slice, SliceDescriptor
from armpy.layers.window import AFTER_FIELDS
from armpy.network.graph import AnyLayer

ARMNN = Target[AnyLayer](".armnn")
_B = elementwise.BinaryOperation
_BINARY_KINDS = {
    kind.operation: kind
    for kind in (
        *(elementwise.Addition, elementwise.Subtraction, elementwise.Multiplication, elementwise.Division),
        *(elementwise.Maximum, elementwise.Minimum, activation.Prelu),
    )
}


def _as(layer: AnyLayer, descriptor: Descriptor, kind: type[AnyLayer] | None = None) -> list[AnyLayer]:
    kind = kind or type(layer)
    need(kind in BY_KIND, "the format has no such layer")
    check_layer(made := kind(descriptor, layer.inputs, layer.outputs, layer.name))
    if isinstance(layer, (elementwise.ElementwiseBinary, elementwise.Comparison)):
        need(layer.input.rank == layer.inputs[1].rank, "its inputs have different ranks")
    return [made]


@ARMNN.writes(Layer)
def as_it_is(layer: AnyLayer, **fields: Any) -> list[AnyLayer]:
    if isinstance(layer, (Movement, Gather, GatherNd)) and not isinstance(layer, Transpose):
        need_one_scale(layer)
    return _as(layer, layer.descriptor.replace(**fields))


@ARMNN.writes(Reshape)
def reshape(layer: Reshape) -> list[AnyLayer]:
    return _as(layer, ReshapeDescriptor(layer.output.shape))


@ARMNN.writes(elementwise.ElementwiseBinary)
def binary(layer: elementwise.ElementwiseBinary) -> list[AnyLayer]:
    if layer.operation in _BINARY_KINDS:
        return _as(layer, Descriptor(), _BINARY_KINDS[layer.operation])
    if layer.operation in (_B.LogicalAnd, _B.LogicalOr):
        logical = elementwise.LogicalBinaryDescriptor(elementwise.LogicalBinaryOperation[layer.operation.name])
        return _as(layer, logical, elementwise.LogicalBinary)
    return as_it_is(layer)


@ARMNN.writes(elementwise.ElementwiseUnary)
def unary(layer: elementwise.ElementwiseUnary) -> list[AnyLayer]:
    is_floor = layer.operation == elementwise.UnaryOperation.Floor
    return _as(layer, Descriptor(), elementwise.Floor) if is_floor else as_it_is(layer)


@ARMNN.writes(conversion.Cast)
def cast(layer: conversion.Cast) -> list[AnyLayer]:
    source, target = layer.input.dtype, layer.output.dtype
    wraps = source.kind in "iu" and target.kind in "iu" and target.itemsize < 4 and not np.can_cast(source, target)
    need(not wraps, "the format's Cast saturates, and this one wraps")
    return _as(layer, conversion.CastDescriptor())


@ARMNN.writes(reduction.Reduce)
def reduce(layer: reduction.Reduce) -> list[AnyLayer]:
    need(layer.axes, "it reduces no axis")
    axes, keeps = list(layer.axes), bool(layer.descriptor.m_KeepDims)
    if layer.operation == reduction.ReduceOperation.Mean:
        return _as(layer, reduction.MeanDescriptor(axes, keeps), reduction.Mean)
    return _as(layer, reduction.ReduceDescriptor(keeps, axes, layer.operation))


@ARMNN.writes(Convolution2d, Convolution3d)
def convolution(layer: Convolution2d | Convolution3d) -> list[AnyLayer]:
    need(layer.groups == 1, "Arm NN has no groups")
    return as_it_is(layer)


@ARMNN.writes(TransposeConvolution2d)
def transposed_convolution(layer: TransposeConvolution2d) -> list[AnyLayer]:
    after = dict(zip(AFTER_FIELDS[1:], layer.window.after, strict=True))
    return as_it_is(layer, m_OutputShapeEnabled=False, m_OutputShape=[], **after)


@ARMNN.writes(FullyConnected)
def fully_connected(layer: FullyConnected) -> list[AnyLayer]:
    return as_it_is(layer, m_KeepNumDims=layer.output.rank != 2)


@ARMNN.writes(joining.Concat)
def concat(layer: joining.Concat) -> list[AnyLayer]:
    if not layer.descriptor.m_Rescale:
        need_one_scale(layer)
    return _as(
        layer, layer.descriptor.replace(m_Rescale=True, m_ConcatAxis=layer.descriptor.m_ConcatAxis % layer.output.rank)
    )


@ARMNN.writes(joining.Stack, ChannelShuffle)
def with_axis_from_the_start(layer: AnyLayer) -> list[AnyLayer]:
    shape = {"m_InputShape": layer.input.shape} if isinstance(layer, joining.Stack) else {}
    return as_it_is(layer, m_Axis=layer.descriptor.m_Axis % layer.output.rank, **shape)


@ARMNN.writes(Slice)
def slice_(layer: Slice) -> list[AnyLayer]:
    return _as(layer, SliceDescriptor(list(layer.descriptor.m_Begin), list(layer.output.shape)))
