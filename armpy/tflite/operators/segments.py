"""Operators that combine the rows which belong to each segment."""

from armpy.layers.descriptor import Descriptor
from armpy.layers.scatter import ScatterNdFunction
from armpy.layers.segments import (
    Combiner,
    EmbeddingLookupSparse,
    EmbeddingLookupSparseDescriptor,
    SegmentSum,
    UnsortedSegment,
    UnsortedSegmentDescriptor,
)
from armpy.tflite.translation import describes
from armpy.tflite.view import OperatorView
from armpy.value import Array, Value

_FUNCTIONS = {
    "UNSORTED_SEGMENT_SUM": ScatterNdFunction.Add,
    "UNSORTED_SEGMENT_PROD": ScatterNdFunction.Mul,
    "UNSORTED_SEGMENT_MAX": ScatterNdFunction.Max,
    "UNSORTED_SEGMENT_MIN": ScatterNdFunction.Min,
}


@describes(UnsortedSegment, *_FUNCTIONS, reads=[2])
def unsorted_segment(op: OperatorView, data: Value, ids: Value, count: Array) -> UnsortedSegmentDescriptor:
    return UnsortedSegmentDescriptor(_FUNCTIONS[op.code], count.item())


@describes(SegmentSum, "SEGMENT_SUM")
def segment_sum(op: OperatorView, data: Value, ids: Value) -> Descriptor:
    return Descriptor()


@describes(EmbeddingLookupSparse, "EMBEDDING_LOOKUP_SPARSE", reads=[2])
def embedding_lookup_sparse(
    op: OperatorView, ids: Value, coordinates: Value, shape: Array, weights: Value, table: Value
) -> EmbeddingLookupSparseDescriptor:
    return EmbeddingLookupSparseDescriptor(shape.tolist(), Combiner(op.options["combiner"]))
