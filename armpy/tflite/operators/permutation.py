"""Operators that reorder axes."""

from armpy.frontend.view import OperatorView
from armpy.layers.base import wrap_axis
from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.tflite.registry import describes
from armpy.value import Array, Value


@describes(Transpose, "TRANSPOSE", reads=[1])
def transpose(op: OperatorView, x: Value, order: Array) -> TransposeDescriptor:
    return TransposeDescriptor([wrap_axis(axis, x.rank) for axis in order.flat])
