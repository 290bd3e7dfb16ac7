"""Operators that combine the elements along some axes."""

from armpy.frontend.view import OperatorView
from armpy.layers.reduction import (
    ArgMinMax,
    ArgMinMaxDescriptor,
    ArgMinMaxFunction,
    CumulativeSum,
    CumulativeSumDescriptor,
    Reduce,
    ReduceDescriptor,
    ReduceOperation,
)
from armpy.tflite.registry import describes
from armpy.value import Array, Value

REDUCTION_CODES = {
    "MEAN": ReduceOperation.Mean,
    "REDUCE_ALL": ReduceOperation.All,
    "REDUCE_ANY": ReduceOperation.Any,
    "REDUCE_MAX": ReduceOperation.Max,
    "REDUCE_MIN": ReduceOperation.Min,
    "REDUCE_PROD": ReduceOperation.Prod,
    "SUM": ReduceOperation.Sum,
}


@describes(Reduce, *REDUCTION_CODES, reads=[1])
def reduce(op: OperatorView, x: Value, axes: Array) -> ReduceDescriptor:
    listed = axes.ravel().tolist() if x.rank else []  # LiteRT reduces a scalar whatever the axes
    return ReduceDescriptor(
        op.options["keep_dims"], listed, REDUCTION_CODES[op.code], m_EmptyMeansAll=False, m_AsLiteRt=True
    )


@describes(ArgMinMax, "ARG_MAX", "ARG_MIN", reads=[1])
def arg_min_max(op: OperatorView, x: Value, axis: Array) -> ArgMinMaxDescriptor:
    return ArgMinMaxDescriptor(ArgMinMaxFunction.Max if op.code == "ARG_MAX" else ArgMinMaxFunction.Min, axis.item())


@describes(CumulativeSum, "CUMSUM", reads=[1])
def cumsum(op: OperatorView, x: Value, axis: Array) -> CumulativeSumDescriptor:
    return CumulativeSumDescriptor(axis.item(), op.options["exclusive"], op.options["reverse"])
