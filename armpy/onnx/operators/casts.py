"""Operators that change a tensor's type."""

from armpy.onnx.datatypes import dtype_of
from armpy.onnx.node import Node
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor


@operator("CastLike", gives=1)
@operator("Cast", gives=lambda op: dtype_of(op.options["to"]))
def cast(node: Node, x: Tensor, like: Tensor | None = None) -> Tensor:
    """A float of 16 bits is rounded, and then widened again."""
    source = node.op.inputs[0]
    return x if source and source.value.dtype == node.output_type() else x.cast(node.output_type())
