"""Non-maximum suppression, and pooling over regions of interest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from armpy._kernels.sizes import maximum, minimum
from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.base import require
from armpy.layers.detection import ClassSuppression, ClassSuppressionDescriptor
from armpy.layers.gather import GatherNd
from armpy.network.slots import IOutputSlot
from armpy.onnx.datatypes import INT64
from armpy.onnx.node import Node
from armpy.onnx.operators.search import with_true_places
from armpy.onnx.registry import input_type, macro, translates
from armpy.onnx.sampling import Taps, as_pixels, blended, flattened, taps_at
from armpy.onnx.tensor import Tensor, concat, stack
from armpy.value import Array


@translates("NonMaxSuppression", gives=INT64)
def non_max_suppression(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    def listing(node: Node, places: Tensor, chosen: Tensor) -> Tensor:
        return concat([places[:, :2], chosen.through(GatherNd, None, places).cast(INT64).unsqueeze(1)], 1)

    chosen, is_filled = macro(net, op, _chosen_boxes, op.inputs, [np.int32, bool], reads=[2])
    return with_true_places(net, op, is_filled, listing, [chosen], INT64)


def _chosen_boxes(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    limit: Array | None = None,
    overlap: Tensor | None = None,
    score: Tensor | None = None,
) -> list[Tensor]:
    if node.choice("center_point_box", 0, 1):
        centers, halves = boxes[..., :2], boxes[..., 2:] / 2
        boxes = concat([centers - halves, centers + halves], -1)
    thresholds = stack([(overlap or scores.like(0)).reshape(), (score or scores.like(-np.inf)).reshape()], 0)
    most = 0 if limit is None else minimum(maximum(min(limit.item(), 1 << 31), 0), scores.shape[-1])
    chosen = boxes.through(ClassSuppression, ClassSuppressionDescriptor(most), scores, thresholds)
    return [chosen, chosen >= 0]


class _Bins(NamedTuple):
    """Along one axis. The tensors broadcast to [regions, bins]."""

    starts: Tensor
    length: Tensor
    samples: Tensor


def _with_sample_counts(
    net: Translator, op: OperatorView, bins: Callable[[Node, Tensor, Tensor], list[_Bins]], pool: Callable[..., Tensor]
) -> list[IOutputSlot]:
    """One stage finds the most samples that a bin has along each axis, and the next takes that many for all."""

    def most(node: Node, x: Tensor, regions: Tensor) -> Tensor:
        return stack([each.samples.max().maximum(1) for each in bins(node, x, regions)], 0)

    def pooled(node: Node, counts: Array, *inputs: Tensor) -> Tensor:
        return pool(node, counts.tolist(), *inputs)

    counts = macro(net, op, most, op.inputs[:2], [INT64])
    return macro(net, op, pooled, [*counts, *op.inputs], [input_type(op, 0)], reads=[0])


@translates("RoiAlign")
def roi_align(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    if (ratio := op.options.get("sampling_ratio", 0)) <= 0:
        return _with_sample_counts(net, op, _aligned_bins, _aligned)
    return macro(net, op, lambda node, *inputs: _aligned(node, [ratio] * 2, *inputs), op.inputs, [input_type(op, 0)])


def _aligned_bins(node: Node, x: Tensor, regions: Tensor) -> list[_Bins]:
    require(x.rank == 4 and regions.shape[1:] == (4,), "it takes images, and rows of four coordinates")
    choices = ("half_pixel", "output_half_pixel")[node.opset < 16 :]
    is_centered, ratio = (
        node.choice("coordinate_transformation_mode", *choices) == "half_pixel",
        node.get("sampling_ratio", 0),
    )
    corners, bins = regions * node.get("spatial_scale", 1.0) - 0.5 * is_centered, []
    for column, count in ((1, node.get("output_height", 1)), (0, node.get("output_width", 1))):
        start, end = corners[:, column : column + 1], corners[:, column + 2 : column + 3]
        length = (end - start if is_centered else (end - start).maximum(1)) / count
        samples = x.like(ratio) if ratio > 0 else length.ceil()
        bins.append(_Bins(start + node.arange(count, dtype=x.dtype) * length, length, samples))
    return bins


def _first_pixels(node: Node, x: Tensor, images: Tensor) -> Tensor:
    """Of each region's image, among the pixels of all, as [regions, 1, 1]. An image that is not there is an error."""
    require(x.size // maximum(x.shape[1], 1) < 1 << 31, "the images have more pixels than 32 bits can number")
    return (node.arange(x.shape[0], dtype=np.int32) * (x.shape[2] * x.shape[3])).take(images).along(0, 3)


def _aligned(node: Node, counts: list[int], x: Tensor, regions: Tensor, images: Tensor) -> Tensor:
    averages, axes = node.choice("mode", "avg", "max") == "avg", []
    for number, (bins, count) in enumerate(zip(_aligned_bins(node, x, regions), counts, strict=True)):
        size, steps, samples = (
            x.shape[2 + number],
            node.arange(count, dtype=x.dtype).along(0, 3),
            bins.samples.maximum(1),
        )
        positions = bins.starts + (steps.minimum(samples - 1) + 0.5) * bins.length / samples
        taps = taps_at(node, positions.maximum(0).minimum(size - 1))
        weights = (steps < bins.samples).where(taps.weights / samples, 0) if averages else taps.weights
        weights = ((positions < -1) | (positions > size) | (bins.samples < 1)).where(0, weights)
        shape = 2 * count, *positions.shape[1:]
        axes.append(Taps(*[each.reshape(*shape).unsqueeze(3 - number) for each in (taps.points, weights)]))
    indices, weights = flattened(axes, x.shape[2:])
    indices, pixels = indices + _first_pixels(node, x, images), as_pixels(x).reshape(-1, x.shape[1])
    if averages:
        return blended(pixels, indices, weights, 0).moveaxis(-1, 1)
    return blended(pixels, indices.unsqueeze(0), weights.unsqueeze(0), 0).max(0).moveaxis(-1, 1)


@translates("MaxRoiPool")
def max_roi_pool(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    return _with_sample_counts(net, op, _whole_bins, _maxima)


def _whole_bins(node: Node, x: Tensor, regions: Tensor) -> list[_Bins]:
    require(x.rank == 4 and regions.shape[1:] == (5,), "it takes images, and rows of an image and four coordinates")
    scaled, bins = regions * node.get("spatial_scale", 1.0), []
    corners = scaled.sign() * (abs(scaled) + 0.5).floor()
    for column, count, size in zip((2, 1), node["pooled_shape"], x.shape[2:], strict=True):
        start, end = corners[:, column : column + 1], corners[:, column + 2 : column + 3]
        edges = node.arange(count + 1, dtype=x.dtype) * ((end - start + 1).maximum(1) / count)
        first, last = ((start + each).maximum(0).minimum(size) for each in (edges[:, :-1].floor(), edges[:, 1:].ceil()))
        bins.append(_Bins(first, last - first, last - first))
    return bins


def _maxima(node: Node, counts: list[int], x: Tensor, regions: Tensor) -> Tensor:
    """An empty bin gives 0."""
    axes = []
    for number, (bins, count) in enumerate(zip(_whole_bins(node, x, regions), counts, strict=True)):
        points = bins.starts + node.arange(count, dtype=x.dtype).along(0, 3).minimum(bins.length - 1)
        weights = (bins.length > 0).cast(x.dtype).broadcast_to(points.shape)
        axes.append(Taps(points.unsqueeze(3 - number), weights.unsqueeze(3 - number)))
    indices, weights = flattened(axes, x.shape[2:])
    indices = indices + _first_pixels(node, x, regions[:, 0].cast(INT64))
    return (
        blended(as_pixels(x).reshape(-1, x.shape[1]), indices.unsqueeze(0), weights.unsqueeze(0), 0)
        .max(0)
        .moveaxis(-1, 1)
    )
