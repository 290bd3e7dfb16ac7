"""Operators that find where values are."""

from armpy.layers.descriptor import Descriptor
from armpy.layers.search import Bucketize, BucketizeDescriptor, TopK, TopKDescriptor, Unique, Where
from armpy.tflite.translation import describes
from armpy.tflite.view import OperatorView
from armpy.value import Array, Value


@describes(Where, "WHERE")
@describes(Unique, "UNIQUE")
def without_options(op: OperatorView, x: Value) -> Descriptor:
    return Descriptor()


@describes(TopK, "TOPK_V2", reads=[1])
def top_k(op: OperatorView, x: Value, k: Array) -> TopKDescriptor:
    return TopKDescriptor(max(k.item(), 0))


@describes(Bucketize, "BUCKETIZE")
def bucketize(op: OperatorView, x: Value) -> BucketizeDescriptor:
    return BucketizeDescriptor(list(op.options["boundaries"]))
