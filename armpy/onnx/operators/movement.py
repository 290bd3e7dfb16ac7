"""Operators that cut, join and index tensors."""

import numpy as np

from armpy.layers.base import require, wrap_axis
from armpy.layers.gather import GatherNd
from armpy.limits import MAX_PARAMETERS
from armpy.onnx.node import Node
from armpy.onnx.operators.shape import listed
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor, concat
from armpy.value import Array, divide_up

_ENDLESS = (1 << 31) - 1  # what exporters write for an open end, at the least


def from_the_start(indices: Tensor, sizes: int | list[int]) -> Tensor:
    """ONNX counts a negative index from the end. A list has the size for each entry of the last axis."""
    if indices.is_constant and indices.data.min(initial=0) >= 0:
        return indices
    return (indices < 0).where(indices + sizes, indices)


@operator("Concat")
def concat_(node: Node, *parts: Tensor) -> Tensor:
    # Exporters start a list with an empty vector, whatever the rank of what follows.
    return concat([part for part in parts if part.rank != 1 or part.size != 0] or parts, node["axis"])


@operator("Split", reads=[1])
def split(node: Node, x: Tensor, sizes: Array | None = None) -> list[Tensor]:
    axis = wrap_axis(node.get("axis", 0), x.rank)
    if not (parts := listed(node, "split", sizes)):
        count = node.get("num_outputs", node.output_count)
        require(node.output_count <= count <= max(node.output_count, MAX_PARAMETERS), f"it cannot have {count} outputs")
        part = divide_up(x.shape[axis], count)
        parts = (*[part] * (count - 1), x.shape[axis] - part * (count - 1))
    return x.split(parts, axis)


@operator("Slice", reads=[1, 2, 3, 4])
def slice_(node: Node, x: Tensor, *parameters: Array | None) -> Tensor:
    given = (*parameters, None, None, None, None)
    starts, ends, axes, steps = (
        listed(node, *pair) for pair in zip(("starts", "ends", "axes", "steps"), given, strict=False)
    )
    require(starts is not None and ends is not None, "it needs starts and ends")
    assert starts is not None and ends is not None
    subscript = [slice(None)] * x.rank
    for axis, start, end, step in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        require(step != 0, "a step cannot be 0")
        if step < 0 and start < -x.shape[wrap_axis(axis, x.rank)]:  # NumPy would take nothing
            start = 0
        is_open = end >= _ENDLESS if step > 0 else end <= -_ENDLESS
        subscript[wrap_axis(axis, x.rank)] = slice(start, None if is_open else end, step)
    return x[tuple(subscript)]


@operator("Gather")
def gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis = wrap_axis(node.get("axis", 0), x.rank)
    if indices.is_constant and indices.size == 1 and indices.dtype.kind == "i":
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        index = indices.data.item()
        require((-x.shape[axis] <= index) & (index < x.shape[axis]), f"index {index} is out of range")
        return x.slice(axis, index, index + 1 or None).reshape(*shape)
    return x.take(from_the_start(indices, x.shape[axis]), axis)


@operator("GatherElements")
def gather_elements(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis = wrap_axis(node.get("axis", 0), x.rank)
    require(indices.rank == x.rank, "the indices must have the input's rank")
    x = x[tuple(slice(None if each == axis else size) for each, size in enumerate(indices.shape))]
    positions = from_the_start(indices, x.shape[axis]).moveaxis(axis, -1)
    return x.moveaxis(axis, -1).take(positions, -1, batch_dims=x.rank - 1).moveaxis(-1, axis)


@operator("GatherND")
def gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    shared = node.get("batch_dims", 0)
    require(0 <= shared < min(x.rank, indices.rank), f"{shared} batch axes do not fit the inputs")
    indices = from_the_start(indices, list(x.shape[shared : shared + indices.shape[-1]]))
    column = (*indices.shape[:-1], 1)
    batches = [node.arange(x.shape[axis]).along(axis, indices.rank).broadcast_to(column) for axis in range(shared)]
    return x.through(GatherNd, None, concat([*batches, indices.cast(np.int64)], -1))
