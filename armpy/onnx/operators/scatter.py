"""Operators that write into a tensor at positions which another gives."""

import functools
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


@operator("ScatterND")
def scatter_nd(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return scattered(node, x, from_the_start(indices, list(x.shape[: indices.shape[-1]])), updates, _reduction(node))


@operator("ScatterElements", "Scatter")
def scatter_elements(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    axis = wrap_axis(node.get("axis", 0), x.rank)
    require(
        indices.rank == x.rank and updates.shape == indices.shape, "the indices or the updates have the wrong shape"
    )
    others = [each for each in range(x.rank) if each != axis]
    require(all(indices.shape[each] <= x.shape[each] for each in others), "the indices are larger than the input")
    # One flat position for each update, which is out of range if its index is.
    strides, size = [math.prod(x.shape[each + 1 :]) for each in range(x.rank)], x.shape[axis]
    places = (indices < 0).where(indices + size, indices)
    flat = places.cast(np.int64) * strides[axis]
    if others:
        starts = ((node.arange(indices.shape[each]) * strides[each]).along(each, x.rank) for each in others)
        flat = flat + functools.reduce(Tensor.__add__, starts)
    flat = ((places >= 0) & (places < size)).where(flat, -1).reshape(indices.size, 1)
    return scattered(node, x.reshape(x.size), flat, updates.reshape(indices.size), _reduction(node)).reshape(*x.shape)


@operator("TensorScatter")
def tensor_scatter(node: Node, cache: Tensor, update: Tensor, starts: Tensor | None = None) -> Tensor:
    axis = wrap_axis(node.get("axis", -2), cache.rank)
    require(axis > 0, "the sequence cannot lie along the batch's axis")
    steps = node.arange(update.shape[axis])
    steps = steps + starts.along(0, axis + 1) if starts else steps
    if node.choice("mode", "linear", "circular") == "circular":
        steps = steps % cache.shape[axis]
    leading = [node.arange(size).along(each, axis + 1) for each, size in enumerate(update.shape[:axis])]
    coordinates = [each.broadcast_to(update.shape[: axis + 1]) for each in (*leading, steps)]
    return scattered(node, cache, stack(coordinates, -1), update)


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
