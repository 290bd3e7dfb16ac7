"""Reading a tensor between its elements: what Resize, GridSample, RoiAlign and DeformConv share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armpy.layers.base import require
from armpy.layers.gather import GatherDescriptor, WeightedGather
from armpy.onnx.node import Node
from armpy.onnx.tensor import Tensor

REACH = {"linear": 1, "cubic": 2}
"""How far from a position each filter's weights end."""


class Taps(NamedTuple):
    """The elements along one axis that make each result, as floats. The first axis of both counts the taps."""

    points: Tensor
    weights: Tensor

    def inside(self, size: int) -> Taps:
        """Without those off the axis."""
        return self._replace(weights=((self.points < 0) | (self.points >= size)).where(0, self.weights))

    def indices(self, size: int) -> Tensor:
        """A point off the axis is the nearest on it."""
        return self.points.cast(np.int32).maximum(0).minimum(size - 1)


def points_around(node: Node, positions: Tensor, reach: int) -> Tensor:
    return positions.floor() + node.arange(1 - reach, 1 + reach, dtype=positions.dtype).along(0, positions.rank + 1)


def filter_weights(distances: Tensor, mode: str, a: float = -0.75) -> Tensor:
    """A triangle, or Keys' cubic with the coefficient `a`."""
    d = abs(distances)
    if mode == "linear":
        return (1 - d).maximum(0)
    return (d < 1).where(((a + 2) * d - (a + 3)) * d * d + 1, (d < 2).where((((d - 5) * d + 8) * d - 4) * a, 0))


def taps_at(node: Node, positions: Tensor, mode: str = "linear") -> Taps:
    points = points_around(node, positions, REACH[mode])
    return Taps(points, filter_weights(points - positions, mode))


def flattened(axes: Sequence[Taps], extent: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Each combination of the axes' taps: its int32 index among an image's pixels, and its weight."""
    require(0 < math.prod(extent) < 1 << 31, "the image has no pixels, or more than 32 bits can number")
    indices, weights = axes[0].indices(extent[0]), axes[0].weights
    for taps, size in zip(axes[1:], extent[1:], strict=True):
        indices, weights = indices.unsqueeze(1) * size + taps.indices(size), weights.unsqueeze(1) * taps.weights
        shape = indices.shape[0] * indices.shape[1], *indices.shape[2:]
        indices, weights = indices.reshape(*shape), weights.reshape(*shape)
    return indices, weights


def blended(x: Tensor, indices: Tensor, weights: Tensor, axis: int, batch_dims: int = 0) -> Tensor:
    """The weighted sums of the slices along an axis. Taps lie on the first axis of the indices and the weights."""
    operands = indices.moveaxis(0, -1), weights.cast(x.dtype).moveaxis(0, -1)
    return x.through(WeightedGather, GatherDescriptor(axis, batch_dims), *operands)


def as_real(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "f" else x.cast(np.float32 if x.dtype.itemsize < 4 else np.float64)


def as_pixels(x: Tensor) -> Tensor:
    """From [images, channels, ...] to [images, pixels, channels]."""
    return x.moveaxis(1, -1).reshape(x.shape[0], math.prod(x.shape[2:]), x.shape[1])
