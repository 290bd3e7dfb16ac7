"""Operators that sample an image where another tensor says."""

import math

from armpy._kernels.sizes import maximum
from armpy.layers.base import require
from armpy.onnx.node import Node
from armpy.onnx.operators.matmul import product
from armpy.onnx.registry import operator
from armpy.onnx.sampling import Taps, as_pixels, as_real, blended, flattened, taps_at
from armpy.onnx.tensor import Tensor
from armpy.onnx.windows import tap_positions, window_of


@operator("GridSample")
@operator("com.microsoft.GridSample", attributes="align_corners mode padding_mode")
def grid_sample(node: Node, x: Tensor, grid: Tensor) -> Tensor:
    mode = node.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic").removeprefix("bi")
    padding, aligns = node.choice("padding_mode", "zeros", "border", "reflection"), bool(node.get("align_corners"))
    extent = x.shape[2:]
    fits = grid.rank == x.rank > 2 and (grid.shape[0], grid.shape[-1]) == (x.shape[0], len(extent))
    require(fits, "the grid needs the input's batch and rank, and a coordinate for each spatial axis")
    by_axis, axes = grid.moveaxis(-1, 0), []
    for number, size in enumerate(extent):
        shifted = by_axis[-1 - number] + 1
        positions = shifted / 2 * (size - 1) if aligns else (shifted * size - 1) / 2
        if padding == "border" and mode != "cubic":
            positions = positions.maximum(0).minimum(size - 1)
        if mode == "nearest":
            points = positions.round().unsqueeze(0)
            taps = Taps(points, node.full(points.shape, 1, points.dtype))
        else:
            taps = taps_at(node, positions, mode)
        if padding == "reflection":
            period = maximum(2 * (size - aligns), 1)
            phase = taps.points % period
            taps = taps._replace(points=phase.minimum(period - (not aligns) - phase))
        axes.append(taps.inside(size) if padding == "zeros" else taps)
    return blended(as_pixels(as_real(x)), *flattened(axes, extent), 1, batch_dims=1).moveaxis(-1, 1)


@operator("DeformConv")
def deformable_conv(
    node: Node, x: Tensor, weights: Tensor, offsets: Tensor, bias: Tensor | None = None, mask: Tensor | None = None
) -> Tensor:
    """Each tap is sampled, and a matrix product does the rest."""
    (images, channels, *extent), groups, parts = x.shape, node.get("group", 1), node.get("offset_group", 1)
    window = window_of(node, x.shape[2:], weights.shape[2:])
    counts, taps = window.positions(x.shape[2:]), math.prod(window.size)
    require(channels == groups * weights.shape[1], f"the input must have {groups * weights.shape[1]} channels")
    require(offsets.shape == (images, parts * taps * len(extent), *counts), "the offsets do not fit the output")
    pixels = math.prod(counts)
    moves = offsets.reshape(images * parts, taps, len(extent), pixels).transpose(2, 0, 3, 1)
    axes = [
        taps_at(node, moves[axis] + places.transpose(1, 0).cast(x.dtype)).inside(extent[axis])
        for axis, places in enumerate(tap_positions(node, window, counts))
    ]
    indices, factors = flattened(axes, extent)
    if mask:
        factors = factors * mask.reshape(images * parts, taps, pixels).moveaxis(1, 2)
    table = as_pixels(x.reshape(images * parts, channels // parts, *extent))
    sampled = blended(table, indices, factors, 1, batch_dims=1).reshape(images, parts, pixels, taps, channels // parts)
    depth = taps * weights.shape[1]
    rows = sampled.moveaxis(1, 3).reshape(images * pixels, taps, groups, weights.shape[1]).moveaxis(2, 0)
    filters = weights.moveaxis(1, -1).reshape(groups, weights.shape[0] // groups, depth).moveaxis(1, 2)
    sums = product(rows.reshape(groups, images * pixels, depth), filters[0] if groups == 1 else filters)
    result = sums.moveaxis(0, 1).reshape(images, *counts, weights.shape[0])
    return (result + bias if bias else result).moveaxis(-1, 1)
