"""Operators that read a table at positions which a tensor gives."""

from armpy.layers.descriptor import Descriptor
from armpy.layers.gather import Gather, GatherDescriptor, GatherNd
from armpy.tflite.translation import describes
from armpy.tflite.view import OperatorView
from armpy.value import Value


@describes(Gather, "GATHER")
def gather(op: OperatorView, table: Value, indices: Value) -> GatherDescriptor:
    return GatherDescriptor(op.options["axis"], op.options["batch_dims"])


@describes(GatherNd, "GATHER_ND")
def gather_nd(op: OperatorView, table: Value, indices: Value) -> Descriptor:
    return Descriptor()
