"""Operators that join tensors into one, or split one into several."""

from armpy.frontend.translation import Translator, late_layer
from armpy.frontend.view import OperatorView
from armpy.layers.base import require, wrap_axis
from armpy.layers.joining import (
    Concat,
    CreateDescriptorForConcatenation,
    CreateDescriptorForSplit,
    OriginsDescriptor,
    Splitter,
    Stack,
    StackDescriptor,
    ViewsDescriptor,
)
from armpy.network.slots import IOutputSlot
from armpy.tflite import counters
from armpy.tflite.activation import activated
from armpy.tflite.registry import describes, translates
from armpy.value import Array, Value


def _describe_concatenation(op: OperatorView, *parts: Value) -> OriginsDescriptor:
    descriptor = CreateDescriptorForConcatenation([part.shape or (1,) for part in parts], op.options["axis"])
    descriptor.m_Rescale = parts[0].dtype != "int16"  # LiteRT copies those whatever their scales.
    return descriptor


@translates("CONCATENATION")
def concatenation(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    joined = counters.concatenation_as_scatter(net, op) or late_layer(net, op, Concat, _describe_concatenation)
    return activated(net, op, joined, clamps=False)


@describes(Stack, "PACK")
def pack(op: OperatorView, *parts: Value) -> StackDescriptor:
    return StackDescriptor(op.options["axis"], op.options["values_count"])


@describes(Splitter, "SPLIT", reads=[0])
def split(op: OperatorView, axis: Array, x: Value) -> ViewsDescriptor:
    return CreateDescriptorForSplit(x.shape, _part_count(op, "num_splits"), axis.item())


@describes(Splitter, "SPLIT_V", reads=[1, 2])
def split_by_sizes(op: OperatorView, x: Value, sizes: Array, axis: Array) -> ViewsDescriptor:
    require(sizes.shape == (len(op.outputs),), f"{len(op.outputs)} outputs need as many sizes, not {sizes.tolist()}")
    return CreateDescriptorForSplit(x.shape, sizes.tolist(), axis.item())


@describes(Splitter, "UNPACK")
def unpack(op: OperatorView, x: Value) -> ViewsDescriptor:
    axis, count = wrap_axis(op.options["axis"], x.rank), _part_count(op, "num")
    require(x.shape[axis] == count, f"axis {axis} must have one element for each of the {count} outputs")
    descriptor = CreateDescriptorForSplit(x.shape, count, axis)
    descriptor.m_DropAxis = True
    return descriptor


def _part_count(op: OperatorView, option: str) -> int:
    require(op.options[option] == len(op.outputs), f"{option} is {op.options[option]}, with {len(op.outputs)} outputs")
    return len(op.outputs)
