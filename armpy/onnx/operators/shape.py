"""Operators that change, report or fill a shape."""

import math

import numpy as np

from armpy._kernels.sizes import Size
from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.base import require, wrap_axis
from armpy.layers.operands import broadcast_shape
from armpy.layers.regions import integers
from armpy.layers.shape import Shape, Tile, TileDescriptor
from armpy.network.slots import IOutputSlot
from armpy.onnx.datatypes import FLOAT32, INT64, working_type
from armpy.onnx.node import Node
from armpy.onnx.registry import macro, operator, translates
from armpy.onnx.tensor import Tensor
from armpy.value import UNKNOWN_SHAPE, Array, Value

_ZERO = np.zeros(1, FLOAT32)


def listed(node: Node, name: str, given: Array | None) -> tuple[int, ...] | None:
    """Integers that were an attribute in older opsets, and are an input in newer ones."""
    numbers = node.get(name) if given is None else given.ravel().tolist()
    return None if numbers is None else integers(numbers, name)


@translates("Shape", "Size", gives=INT64)
def shape(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    sizes = net.add(Shape, None, op.inputs, [Value(UNKNOWN_SHAPE, INT64)])
    if op.code == "Size":
        return macro(net, op, lambda node, x: x.prod() if x.size else node.constant(1), sizes, [INT64])
    if op.options:
        return macro(net, op, lambda node, x: x[node.get("start") : node.get("end")], sizes, [INT64])
    return sizes


@operator("Reshape", reads=[1], takes_scales=True)
def reshape(node: Node, x: Tensor, shape: Array) -> Tensor:
    sizes = integers(shape.ravel().tolist(), "the shape")
    if not node.get("allowzero"):
        sizes = tuple(x.shape[axis] if size == 0 else size for axis, size in enumerate(sizes))
    return x.reshape(*sizes)


@operator("Flatten", takes_scales=True)
def flatten(node: Node, x: Tensor) -> Tensor:
    axis = node.get("axis", 1)
    require(-x.rank <= axis <= x.rank, f"axis {axis} is out of range")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", reads=[1], takes_scales=True)
def squeeze(node: Node, x: Tensor, axes: Array | None = None) -> Tensor:
    return x.squeeze(*listed(node, "axes", axes) or [axis for axis, size in enumerate(x.shape) if size == 1])


@operator("Unsqueeze", reads=[1], takes_scales=True)
def unsqueeze(node: Node, x: Tensor, axes: Array | None = None) -> Tensor:
    return x.unsqueeze(*node["axes"] if axes is None else listed(node, "axes", axes) or ())


@operator("Transpose", takes_scales=True)
def transpose(node: Node, x: Tensor) -> Tensor:
    return x.transpose(*[wrap_axis(axis, x.rank) for axis in node.get("perm", range(x.rank)[::-1])])


@operator("Expand", reads=[1])
def expand(node: Node, x: Tensor, shape: Array) -> Tensor:
    return x.broadcast_to(broadcast_shape([x.value, x.value.like(integers(shape.ravel().tolist(), "the shape"))]))


@operator("Tile", reads=[1])
def tile(node: Node, x: Tensor, repeats: Array) -> Tensor:
    return x.through(Tile, TileDescriptor(repeats.ravel().tolist()))


@operator("ConstantOfShape", reads=[0], gives=lambda op: op.options.get("value", _ZERO).dtype)
def constant_of_shape(node: Node, shape: Array) -> Tensor:
    return node.constant(node.get("value", _ZERO).reshape(())).broadcast_to(
        integers(shape.ravel().tolist(), "the shape")
    )


@operator("Range", reads=[0, 1, 2])
def range_(node: Node, *bounds: Array) -> Tensor:
    start, limit, delta = (bound.item() for bound in bounds)
    require(delta != 0, "the step cannot be 0")
    whole = [bound if isinstance(bound, (Size, int)) else int(float(bound)) for bound in (start, limit, delta)]
    if all(bound is own or float(bound) == own for bound, own in zip((start, limit, delta), whole, strict=True)):
        return node.arange(whole[0], whole[1], whole[2])
    real = working_type(node.output_type()).type
    start, limit, delta = (real(float(bound)) for bound in (start, limit, delta))
    count = max(math.ceil(float(limit - start) / float(delta)), 0)
    return node.arange(count, dtype=real) * delta + start
