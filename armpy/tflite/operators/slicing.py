"""Operators that take part of a tensor, or read it backwards."""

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
from armpy.tflite.translation import describes
from armpy.tflite.view import OperatorView
from armpy.value import Array, Value


@describes(Slice, "SLICE", reads=[1, 2])
def plain_slice(op: OperatorView, x: Value, begin: Array, size: Array) -> SliceDescriptor:
    return SliceDescriptor(begin.tolist(), size.tolist())


@describes(StridedSlice, "STRIDED_SLICE", reads=[1, 2, 3])
def strided_slice(op: OperatorView, x: Value, begin: Array, end: Array, strides: Array) -> StridedSliceDescriptor:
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
