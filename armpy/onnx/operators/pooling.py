"""Pools. The usual forms are the pooling layers, and the others pad the input and fold windows of it."""

import math
from typing import Any

import numpy as np

from armpy._kernels.sizes import maximum
from armpy.layers.base import require
from armpy.layers.pooling import (
    POOL_FIELDS,
    OutputShapeRounding,
    PaddingMethod,
    Pooling2d,
    Pooling2dDescriptor,
    Pooling3d,
    Pooling3dDescriptor,
    PoolingAlgorithm,
)
from armpy.layers.stablehlo import Combiner, ReduceWindow, ReduceWindowDescriptor
from armpy.layers.window import Window
from armpy.onnx.node import Node
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor
from armpy.onnx.windows import as_image, from_image, window_fields, window_of
from armpy.value import Shape, divide_up


@operator("MaxPool", gives=(0, np.int64), takes_scales=True)
def max_pool(node: Node, x: Tensor) -> Tensor | list[Tensor]:
    window = window_of(node, x.shape[2:], node["kernel_shape"])
    if node.output_count == 1 and _has_layer(x, window):
        return _layer(node, x, window, PoolingAlgorithm.Max)
    x, lowest = x.with_scales(None), -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    window = _to_the_last_position(node, window, x.shape[2:])
    return (
        _folded(x, window, Combiner.Maximum, lowest)
        if node.output_count == 1
        else _with_indices(node, x, window, lowest)
    )


@operator("AveragePool")
def average_pool(node: Node, x: Tensor) -> Tensor:
    stated = window_of(node, x.shape[2:], node["kernel_shape"])
    if _has_layer(x, stated):
        return _layer(node, x, stated, PoolingAlgorithm.Average)
    window, counted = _to_the_last_position(node, stated, x.shape[2:]), node.full((1, 1, *x.shape[2:]), 1, x.dtype)
    if not node.get("count_include_pad"):
        return _folded(x, window) / _folded(counted, window)
    beyond = tuple(a - b for a, b in zip(window.after, stated.after, strict=True))
    return _folded(x, window) / _folded(
        _padded(counted, stated, 1), window._replace(before=(0,) * len(beyond), after=beyond)
    )


@operator("LpPool", "GlobalLpPool")
def lp_pool(node: Node, x: Tensor) -> Tensor:
    p = node.get("p", 2)
    require(p > 0, "p must be positive")
    powers = x.square() if p == 2 else abs(x) ** p
    if node.op.code == "LpPool":
        sums = _folded(
            powers, _to_the_last_position(node, window_of(node, x.shape[2:], node["kernel_shape"]), x.shape[2:])
        )
    else:
        sums = powers.sum(range(2, x.rank), keepdims=True)
    return sums.sqrt() if p == 2 else sums ** (1 / p)


@operator("GlobalAveragePool")
def global_average_pool(node: Node, x: Tensor) -> Tensor:
    return x.mean(range(2, x.rank), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(node: Node, x: Tensor) -> Tensor:
    return x.max(range(2, x.rank), keepdims=True)


def _has_layer(x: Tensor, window: Window) -> bool:
    return max(window.dilation) == 1 and x.rank <= 5 and x.dtype != np.float64


def _layer(node: Node, x: Tensor, window: Window, algorithm: PoolingAlgorithm) -> Tensor:
    rank = max(x.rank - 2, 2)
    fields = window_fields(window, dilates=False)
    fields.update(zip(POOL_FIELDS[-rank:], (1, *window.size)[-rank:], strict=True), m_PoolType=algorithm)
    fields["m_OutputShapeRounding"] = OutputShapeRounding(node.choice("ceil_mode", 0, 1))
    fields["m_PaddingMethod"] = PaddingMethod.IgnoreValue if node.get("count_include_pad") else PaddingMethod.Exclude
    if rank == 3:
        return from_image(as_image(x).through(Pooling3d, Pooling3dDescriptor(**fields)), x.rank)
    return from_image(as_image(x).through(Pooling2d, Pooling2dDescriptor(**fields)), x.rank)


def _to_the_last_position(node: Node, window: Window, extent: Shape) -> Window:
    """With the further padding that `ceil_mode` needs. No position starts past the image."""
    if not node.choice("ceil_mode", 0, 1):
        return window
    after = []
    for n, before, stated, span, stride in zip(
        extent, window.before, window.after, window.span, window.stride, strict=True
    ):
        last = divide_up(n + before + stated - span, stride) * stride
        after.append(maximum(last - stride * (last >= n + before) + span - n - before, stated))
    return window._replace(after=tuple(after))


def _padded(x: Tensor, window: Window, number: Any) -> Tensor:
    return x.pad([(0, 0), (0, 0), *zip(window.before, window.after, strict=True)], number)


def _folded(x: Tensor, window: Window, function: Combiner = Combiner.Add, identity: Any = 0) -> Tensor:
    descriptor = ReduceWindowDescriptor(
        function, *[(1, *each, 1) for each in (window.size, window.stride, window.dilation)]
    )
    return (
        _padded(x, window, identity).moveaxis(1, -1).through(ReduceWindow, descriptor, x.like(identity)).moveaxis(-1, 1)
    )


def _with_indices(node: Node, x: Tensor, window: Window, lowest: Any) -> list[Tensor]:
    """The first maximum's place in the whole tensor, found along one axis at a time."""
    extent, pixels = x.shape[2:], math.prod(x.shape[2:])
    counting = np.float32 if pixels < 1 << 24 else np.int64  # floats have the faster kernels
    nowhere = node.constant(pixels, counting)
    places = _padded(node.arange(pixels, dtype=counting).reshape(1, 1, *extent), window, nowhere).moveaxis(1, -1)
    best = _padded(x, window, lowest).moveaxis(1, -1)
    for axis, count in reversed(list(enumerate(window.positions(extent)))):
        taps = node.arange(0, window.span[axis], window.dilation[axis]).unsqueeze(1)
        picks = taps + node.arange(count) * window.stride[axis]
        candidates = best.take(picks, 1 + axis)
        best = candidates.max(1 + axis)
        places = (candidates < best.unsqueeze(1 + axis)).where(nowhere, places.take(picks, 1 + axis)).min(1 + axis)
    if node.choice("storage_order", 0, 1):
        by_columns = node.arange(pixels).reshape(*extent[::-1]).transpose(*range(len(extent))[::-1])
        places = by_columns.reshape(pixels).take(places.cast(np.int64))
    planes = node.arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], *[1] * len(extent))
    return [best.moveaxis(-1, 1), places.moveaxis(-1, 1).cast(np.int64) + planes * pixels]
