"""Operators that find where values are: the true ones, the largest, or the distinct ones."""

from collections.abc import Callable, Sequence

import numpy as np

from armpy.frontend.translation import Source, Translator
from armpy.frontend.view import OperatorView
from armpy.layers.base import require
from armpy.layers.search import (
    CountNonZero,
    TopK,
    TopKDescriptor,
    UniqueSlices,
    UniqueSlicesDescriptor,
    Where,
    WhereDescriptor,
)
from armpy.network.slots import IOutputSlot
from armpy.onnx.datatypes import INT64, DType
from armpy.onnx.node import Node
from armpy.onnx.registry import declared, input_type, macro, operator, translates
from armpy.onnx.tensor import Tensor
from armpy.value import Array


def with_true_places(
    net: Translator,
    op: OperatorView,
    condition: Source,
    function: Callable[..., Tensor],
    others: Sequence[Source],
    dtype: DType,
) -> list[IOutputSlot]:
    """`function(node, places, *others)`, with a row of coordinates for each true element.

    One stage counts them, and the next lists them.
    """

    def listing(node: Node, x: Tensor, count: Array, *tensors: Tensor) -> Tensor:
        return function(node, (x if x.rank else x.reshape(1)).through(Where, WhereDescriptor(count.item())), *tensors)

    count = macro(net, op, lambda node, x: x.through(CountNonZero, None), [condition], [INT64])
    return macro(net, op, listing, [condition, *count, *others], [dtype], reads=[1])


@translates("NonZero", gives=INT64)
def non_zero(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    return with_true_places(net, op, op.inputs[0], lambda node, places: places.transpose(1, 0), [], INT64)


@translates("Compress")
def compress(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    def taken(node: Node, places: Tensor, x: Tensor) -> Tensor:
        require(places.shape[1] == 1, "the condition must be a vector")
        return (x if "axis" in op.options else x.reshape(x.size)).take(places.squeeze(1), node.get("axis", 0))

    return with_true_places(net, op, op.inputs[1], taken, op.inputs[:1], input_type(op, 0))


@operator("TopK", gives=(0, INT64), reads=[1])
def top_k(node: Node, x: Tensor, k: Array | None = None) -> list[Tensor]:
    def ranked(y: Tensor) -> Tensor:
        return y if node.get("largest", 1) else -y if y.dtype.kind == "f" else y ^ ~np.zeros((), y.dtype)

    axis, descriptor = node.get("axis", -1), TopKDescriptor(node["k"] if k is None else k.item())
    values, indices = node.add_several(TopK, descriptor, [ranked(x).moveaxis(axis, -1)], [None, INT64])
    return [ranked(values).moveaxis(-1, axis), indices.moveaxis(-1, axis)]


@translates("Unique", gives=(0, INT64))
def unique(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    descriptor = UniqueSlicesDescriptor(op.options.get("axis"), bool(op.options.get("sorted", 1)))
    return net.add(UniqueSlices, descriptor, op.inputs, declared(input_type(op, 0), *[INT64] * 3))[: len(op.outputs)]
