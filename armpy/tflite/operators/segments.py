"""Operators that combine the rows which belong to each segment."""

import numpy as np

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.layers.scatter import ScatterNdFunction
from armpy.layers.segments import (
    Combiner,
    CountSegments,
    EmbeddingLookupSparse,
    EmbeddingLookupSparseDescriptor,
    SegmentSum,
    SegmentSumDescriptor,
    UnsortedSegment,
    UnsortedSegmentDescriptor,
)
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import describes, translates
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


@translates("SEGMENT_SUM")
def segment_sum(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    data, ids = op.inputs
    count = net.add(CountSegments, Descriptor(), [ids], [Value((), np.int64)])
    late = LateDescriptor(lambda inputs: SegmentSumDescriptor(m_NumSegments=inputs[2].numbers.item()), reads=1)
    return net.add(SegmentSum, late, [data, ids, *count], op.outputs)


@describes(EmbeddingLookupSparse, "EMBEDDING_LOOKUP_SPARSE", reads=[2])
def embedding_lookup_sparse(
    op: OperatorView, ids: Value, coordinates: Value, shape: Array, weights: Value, table: Value
) -> EmbeddingLookupSparseDescriptor:
    return EmbeddingLookupSparseDescriptor(shape.tolist(), Combiner(op.options["combiner"]))
