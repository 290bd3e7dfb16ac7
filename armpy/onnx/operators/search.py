"""Operators that find where values are."""

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.search import CountNonZero, Where, WhereDescriptor
from armpy.network.slots import IOutputSlot
from armpy.onnx.datatypes import INT64
from armpy.onnx.node import Node
from armpy.onnx.registry import macro, translates
from armpy.onnx.tensor import Tensor
from armpy.value import Array


@translates("NonZero", gives=INT64)
def non_zero(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    """One stage counts, and the next lists."""

    def listing(node: Node, x: Tensor, count: Array) -> Tensor:
        return (x if x.rank else x.reshape(1)).through(Where, WhereDescriptor(count.item())).transpose(1, 0)

    count = macro(net, op, lambda node, x: x.through(CountNonZero, None), op.inputs, [INT64])
    return macro(net, op, listing, [*op.inputs, *count], [INT64], reads=[1])
