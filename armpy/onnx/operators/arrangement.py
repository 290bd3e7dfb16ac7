"""Operators that rearrange or mask elements by their positions."""

import numpy as np

from armpy.layers.base import require, wrap_axis
from armpy.layers.slicing import ReverseSequence, ReverseSequenceDescriptor
from armpy.onnx.datatypes import dtype_of, working_type
from armpy.onnx.node import Node
from armpy.onnx.operators.movement import from_the_start
from armpy.onnx.registry import input_type, operator
from armpy.onnx.tensor import Tensor
from armpy.value import Array


def _blocks(node: Node, x: Tensor) -> tuple[int, bool]:
    """Their side, and whether a block's pixels are the outer part of a channel's number."""
    require(x.rank == 4 and node["blocksize"] > 0, "it takes images, and a positive block size")
    return node["blocksize"], node.choice("mode", "DCR", "CRD") == "DCR"


@operator("DepthToSpace", takes_scales=True)
def depth_to_space(node: Node, x: Tensor) -> Tensor:
    (side, pixels_first), (images, depth, height, width) = _blocks(node, x), x.shape
    channels = depth // side**2
    if pixels_first:
        spread = x.reshape(images, side, side, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        spread = x.reshape(images, channels, side, side, height, width).transpose(0, 1, 4, 2, 5, 3)
    return spread.reshape(images, channels, height * side, width * side)


@operator("SpaceToDepth", takes_scales=True)
def space_to_depth(node: Node, x: Tensor) -> Tensor:
    (side, pixels_first), (images, channels, height, width) = _blocks(node, x), x.shape
    blocks = x.reshape(images, channels, height // side, side, width // side, side)
    gathered = blocks.transpose(0, 3, 5, 1, 2, 4) if pixels_first else blocks.transpose(0, 1, 3, 5, 2, 4)
    return gathered.reshape(images, channels * side**2, height // side, width // side)


@operator("ReverseSequence")
def reverse_sequence(node: Node, x: Tensor, lengths: Tensor) -> Tensor:
    descriptor = ReverseSequenceDescriptor(node.get("time_axis", 0), node.get("batch_axis", 1))
    return x.through(ReverseSequence, descriptor, lengths)


def _diagonal_numbers(node: Node, x: Tensor) -> Tensor:
    """0 on the main diagonal, and 1 on the one above it."""
    require(x.rank >= 2, "it takes matrices")
    return node.arange(x.shape[-1], dtype=np.int32) - node.arange(x.shape[-2], dtype=np.int32).unsqueeze(1)


@operator("Trilu")
@operator("com.microsoft.Trilu", attributes="upper")
def triangle(node: Node, x: Tensor, k: Tensor | None = None) -> Tensor:
    numbers, edge = (
        _diagonal_numbers(node, x),
        k.reshape().minimum(1 << 30).maximum(-1 << 30).cast(np.int32) if k else 0,
    )
    return (numbers >= edge if node.get("upper", 1) else numbers <= edge).where(x, b"" if x.dtype == object else 0)


@operator("EyeLike", gives=lambda op: dtype_of(op.options["dtype"]) if "dtype" in op.options else input_type(op, 0))
def eye_like(node: Node, x: Tensor) -> Tensor:
    require(x.rank == 2, "it takes a matrix")
    return _diagonal_numbers(node, x).cast(np.int64).equal(node.get("k", 0)).cast(working_type(node.output_type()))


@operator("OneHot", gives=2, reads=[1])
def one_hot(node: Node, indices: Tensor, depth: Array, values: Tensor) -> Tensor:
    count, axis = depth.item(), wrap_axis(node.get("axis", -1), indices.rank + 1)
    count = int(count) if isinstance(count, float) else count
    require(count >= 0 and values.size == 2, "it needs a depth that is not negative, and two values")
    places = from_the_start(indices.cast(np.int64), count).unsqueeze(axis)
    return places.equal(node.arange(count).along(axis, places.rank)).where(values.reshape(2)[1], values.reshape(2)[0])
