"""Operators that write into a tensor at positions which another gives."""

import math

import numpy as np

from armpy.layers.base import require, wrap_axis
from armpy.layers.scatter import ScatterNd, ScatterNdDescriptor, ScatterNdFunction
from armpy.onnx.node import Node
from armpy.onnx.operators.movement import from_the_start
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor, concat, stack
from armpy.onnx.windows import stated_window, tap_positions
from armpy.value import Array


def scattered(node: Node, x: Tensor, positions: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    """The last axis of the positions holds coordinates. A mean counts what was there before."""
    if updates.size == 0:
        return x
    if x.dtype == object:  # the layer takes only numbers, so it moves the strings' places
        require(reduction == "none", "strings can only be replaced")
        old, new = (
            node.arange(x.size).reshape(*x.shape),
            node.arange(x.size, x.size + updates.size).reshape(*updates.shape),
        )
        return concat([x.reshape(x.size), updates.reshape(updates.size)], 0).take(scattered(node, old, positions, new))
    if reduction == "mean":
        ones = (each.like(1).broadcast_to(each.shape) for each in (x, updates))
        total, count = (
            scattered(node, x, positions, updates, "add"),
            scattered(node, next(ones), positions, next(ones), "add"),
        )
        return total / count if x.dtype.kind == "f" else total // count
    function = ScatterNdFunction.Update if reduction == "none" else ScatterNdFunction[reduction.capitalize()]
    return x.through(ScatterNd, ScatterNdDescriptor(function, m_OnStoredValues=True), positions, updates)


def _reduction(node: Node) -> str:
    return str(node.choice("reduction", "none", "add", "sub", "mul", "max", "min", "mean"))


def _coordinates(node: Node, indices: Tensor, axis: int) -> Tensor:
    """Each element's own, but on one axis the index that it holds."""
    own = (node.arange(size, dtype=indices.dtype).along(each, indices.rank) for each, size in enumerate(indices.shape))
    return stack([indices if each == axis else steps.broadcast_to(indices.shape) for each, steps in enumerate(own)], -1)


@operator("ScatterND")
def scatter_nd(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return scattered(node, x, from_the_start(indices, list(x.shape[: indices.shape[-1]])), updates, _reduction(node))


@operator("ScatterElements", "Scatter")
def scatter_elements(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    axis = wrap_axis(node.get("axis", 0), x.rank)
    require(indices.rank == x.rank, "the indices must have the input's rank")
    return scattered(
        node, x, _coordinates(node, from_the_start(indices, x.shape[axis]), axis), updates, _reduction(node)
    )


@operator("TensorScatter")
def tensor_scatter(node: Node, cache: Tensor, update: Tensor, starts: Tensor | None = None) -> Tensor:
    axis = wrap_axis(node.get("axis", -2), cache.rank)
    require(axis > 0, "the sequence cannot lie along the batch's axis")
    steps = node.arange(update.shape[axis])
    steps = steps + starts.along(0, axis + 1) if starts else steps
    if node.choice("mode", "linear", "circular") == "circular":
        steps = steps % cache.shape[axis]
    return scattered(node, cache, _coordinates(node, steps.broadcast_to(update.shape[: axis + 1]), axis), update)


@operator("MaxUnpool", reads=[2])
def max_unpool(node: Node, x: Tensor, indices: Tensor, shape: Array | None = None) -> Tensor:
    window = stated_window(node, node["kernel_shape"])
    axes = zip(x.shape[2:], window.stride, window.size, window.before, window.after, strict=True)
    extent = [(n - 1) * stride + size - before - after for n, stride, size, before, after in axes]
    sizes = [*x.shape[:2], *extent] if shape is None else shape.ravel().tolist()
    require(indices.shape == x.shape, "it needs an index for each element")
    zeros = node.full([math.prod(sizes)], 0, x.dtype)
    return scattered(node, zeros, indices.reshape(x.size, 1), x.reshape(x.size)).reshape(*sizes)


@operator("Col2Im", reads=[1, 2])
def columns_to_image(node: Node, x: Tensor, image_shape: Array, block_shape: Array) -> Tensor:
    """It adds into the padded image, with the batch and the channels last, so that each update is a run of floats."""
    extent, window = tuple(image_shape.ravel().tolist()), stated_window(node, block_shape.ravel().tolist())
    counts, taps = window.positions(extent), math.prod(window.size)
    require(
        x.rank == 3 and x.shape[1] % taps == 0 and x.shape[2] == math.prod(counts), "the blocks do not fit the image"
    )
    planes = x.shape[0], x.shape[1] // taps
    positions = stack(tap_positions(node, window, counts), -1) + np.array(window.before)
    padded = [n + before + after for n, before, after in zip(extent, window.before, window.after, strict=True)]
    updates = x.reshape(*planes, taps, x.shape[2]).transpose(2, 3, 0, 1)
    image = scattered(node, node.full([*padded, *planes], 0, x.dtype), positions, updates, "add")
    kept = image[tuple(slice(before, before + n) for n, before in zip(extent, window.before, strict=True))]
    return kept.moveaxis(-1, 0).moveaxis(-1, 0)
