"""Operators that take part of a tensor, or read it backwards."""

from armpy.frontend.translation import Translator, late_layer
from armpy.frontend.view import OperatorView
from armpy.layers.descriptor import Descriptor
from armpy.layers.slicing import (
    ReverseSequence,
    ReverseSequenceDescriptor,
    ReverseV2,
    Slice,
    SliceDescriptor,
    StridedSlice,
    StridedSliceDescriptor,
)
from armpy.network.slots import IOutputSlot
from armpy.tflite import counters
from armpy.tflite.registry import describes, translates
from armpy.value import Array, Value


@translates("SLICE")
def plain_slice(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    return counters.slice_as_gather(net, op) or late_layer(net, op, Slice, _describe_slice, reads=[1, 2])


@translates("STRIDED_SLICE")
def strided_slice(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    gathered = counters.strided_slice_as_gather(net, op)
    return gathered or late_layer(net, op, StridedSlice, _describe_strided_slice, reads=[1, 2, 3])


def _describe_slice(op: OperatorView, x: Value, begin: Array, size: Array) -> SliceDescriptor:
    return SliceDescriptor(begin.tolist(), size.tolist())


def _describe_strided_slice(
    op: OperatorView, x: Value, begin: Array, end: Array, strides: Array
) -> StridedSliceDescriptor:
    return StridedSliceDescriptor(
        begin.tolist(),
        end.tolist(),
        strides.tolist()[: begin.size],
        m_BeginMask=op.options["begin_mask"],
        m_EndMask=op.options["end_mask"],
        m_ShrinkAxisMask=op.options["shrink_axis_mask"],
        m_EllipsisMask=op.options["ellipsis_mask"],
        m_NewAxisMask=op.options["new_axis_mask"],
        m_Offset=op.options["offset"],
    )


@describes(ReverseV2, "REVERSE_V2")
def reverse(op: OperatorView, x: Value, axes: Value) -> Descriptor:
    return Descriptor()


@describes(ReverseSequence, "REVERSE_SEQUENCE")
def reverse_sequence(op: OperatorView, x: Value, lengths: Value) -> ReverseSequenceDescriptor:
    return ReverseSequenceDescriptor(op.options["seq_dim"], op.options["batch_dim"])
