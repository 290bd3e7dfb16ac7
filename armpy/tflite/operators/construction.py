"""Operators that build a tensor from a pattern."""

from armpy.frontend.view import OperatorView
from armpy.layers.construction import MatrixDiag, MatrixSetDiag, OneHot, OneHotDescriptor, Range, RangeDescriptor
from armpy.layers.descriptor import Descriptor
from armpy.tflite.registry import describes
from armpy.value import Array, Value


@describes(Range, "RANGE", reads=[0, 1, 2], any_type=[0, 1, 2])
def progression(op: OperatorView, start: Array, limit: Array, delta: Array) -> RangeDescriptor:
    return RangeDescriptor(start.item(), limit.item(), delta.item())


@describes(OneHot, "ONE_HOT", reads=[1])
def one_hot(op: OperatorView, indices: Value, depth: Array, on: Value, off: Value) -> OneHotDescriptor:
    return OneHotDescriptor(depth.item(), op.options["axis"])


@describes(MatrixDiag, "MATRIX_DIAG")
@describes(MatrixSetDiag, "MATRIX_SET_DIAG")
def diagonal(op: OperatorView, *inputs: Value) -> Descriptor:
    return Descriptor()
