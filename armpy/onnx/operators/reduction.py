"""Operators that combine the elements along some axes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from armpy.layers.base import wrap_axis
from armpy.layers.reduction import (
    ArgMinMax,
    ArgMinMaxDescriptor,
    ArgMinMaxFunction,
    CumulativeSum,
    CumulativeSumDescriptor,
)
from armpy.onnx.node import Node
from armpy.onnx.operators.shape import listed
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor
from armpy.value import Array


def _real(x: Tensor) -> Tensor:
    return x.cast(np.float64) if x.dtype.kind in "iu" else x


def _log_sum_exp(x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    peak = _real(x).max(axes, keepdims=True)
    shift = (abs(peak) < np.inf).where(peak, 0)
    result = (_real(x) - shift).exp().sum(axes, keepdims=True).log() + shift
    return result if keepdims else result.squeeze(*axes)


_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int], bool], Tensor]] = {
    "ReduceSum": Tensor.sum,
    "ReduceMean": Tensor.mean,
    "ReduceMax": Tensor.max,
    "ReduceMin": Tensor.min,
    "ReduceProd": Tensor.prod,
    "ReduceL1": lambda x, axes, keepdims: abs(x).sum(axes, keepdims),
    "ReduceL2": lambda x, axes, keepdims: _real(x).square().sum(axes, keepdims).sqrt(),
    "ReduceSumSquare": lambda x, axes, keepdims: x.square().sum(axes, keepdims),
    "ReduceLogSum": lambda x, axes, keepdims: _real(x).sum(axes, keepdims).log(),
    "ReduceLogSumExp": _log_sum_exp,
}


@operator(*_REDUCTIONS, reads=[1])
def reduce(node: Node, x: Tensor, axes: Array | None = None) -> Tensor:
    reduced = listed(node, "axes", axes) or range(0 if node.get("noop_with_empty_axes") else x.rank)
    return _REDUCTIONS[node.op.code](x, reduced, node.get("keepdims", 1))


def _index_of_extreme(x: Tensor, function: ArgMinMaxFunction, axis: int) -> Tensor:
    return x.through(ArgMinMax, ArgMinMaxDescriptor(function, axis), dtype=np.int64)


@operator("ArgMax", "ArgMin", gives=np.int64)
def arg_extreme(node: Node, x: Tensor) -> Tensor:
    axis, function = wrap_axis(node.get("axis", 0), x.rank), ArgMinMaxFunction[node.op.code.removeprefix("Arg")]
    if node.get("select_last_index"):
        index = x.shape[axis] - 1 - _index_of_extreme(x.slice(axis, None, None, -1), function, axis)
    else:
        index = _index_of_extreme(x, function, axis)
    return index.unsqueeze(axis) if node.get("keepdims", 1) else index


@operator("Hardmax")
def hardmax(node: Node, x: Tensor) -> Tensor:
    def one_hot(x: Tensor, axis: int) -> Tensor:
        index = _index_of_extreme(x, ArgMinMaxFunction.Max, axis).unsqueeze(axis)
        return index.equal(node.arange(x.shape[axis]).along(axis, x.rank))

    return along_softmax_axis(node, x, one_hot)


def along_softmax_axis(node: Node, x: Tensor, function: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Before opset 13, the axis and all that follow it count as one."""
    axis = wrap_axis(node.get("axis", -1 if node.opset >= 13 else 1), x.rank)
    if node.opset >= 13 or axis == x.rank - 1:
        return function(x, axis)
    return function(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), axis).reshape(*x.shape)


@operator("CumSum", reads=[1])
def cumulative_sum(node: Node, x: Tensor, axis: Array) -> Tensor:
    descriptor = CumulativeSumDescriptor(int(axis.item()), bool(node.get("exclusive")), bool(node.get("reverse")))
    return x.through(CumulativeSum, descriptor)


@operator("CumProd", reads=[1])
def cumulative_product(node: Node, x: Tensor, axis: Array) -> Tensor:
    """Each round doubles the number of factors that a result has."""
    along, order = wrap_axis(int(axis.item()), x.rank), -1 if node.get("reverse") else 1

    def delayed(y: Tensor, steps: int) -> Tensor:
        return y.pad([(steps * (each == along), 0) for each in range(x.rank)], 1).slice(along, 0, x.shape[along])

    result, reach = x.slice(along, None, None, order), 1
    while reach < x.shape[along]:
        result, reach = result * delayed(result, reach), 2 * reach
    return (delayed(result, 1) if node.get("exclusive") else result).slice(along, None, None, order)
