"""Operators that find where values are."""

import numpy as np

from armpy._kernels.sizes import maximum
from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.layers.search import (
    Bucketize,
    BucketizeDescriptor,
    CountNonZero,
    TopK,
    TopKDescriptor,
    Unique,
    Where,
    WhereDescriptor,
)
from armpy.layers.slicing import Slice, SliceDescriptor
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import describes, translates
from armpy.value import Array, Value


@translates("WHERE")
def where(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    """The count comes first, so that the rest is planned as for any computed size."""
    (condition,) = op.inputs
    count = net.add(CountNonZero, Descriptor(), [condition], [Value((), np.int64)])
    late = LateDescriptor(lambda inputs: WhereDescriptor(inputs[1].numbers.item()), reads=1)
    return net.add(Where, late, [condition, *count], op.outputs)


@translates("UNIQUE")
def unique(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    padded, places, count = net.add(Unique, Descriptor(), op.inputs, [*op.outputs, Value((), np.int64)])
    late = LateDescriptor(lambda inputs: SliceDescriptor([0], [inputs[1].numbers.item()]), reads=1)
    return [*net.add(Slice, late, [padded, count], op.outputs[:1]), places]


@describes(TopK, "TOPK_V2", reads=[1])
def top_k(op: OperatorView, x: Value, k: Array) -> TopKDescriptor:
    return TopKDescriptor(maximum(k.item(), 0))


@describes(Bucketize, "BUCKETIZE")
def bucketize(op: OperatorView, x: Value) -> BucketizeDescriptor:
    return BucketizeDescriptor(list(op.options["boundaries"]))
