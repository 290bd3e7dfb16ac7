"""Resize. The usual forms are the Resize layer. The others gather along one axis at a time."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from armpy._kernels.sizes import holds, is_fixed, maximum
from armpy.layers.base import require, wrap_axis
from armpy.layers.descriptor import DataLayout
from armpy.layers.resize import Resize, ResizeDescriptor, ResizeMethod
from armpy.onnx.node import Node
from armpy.onnx.registry import operator
from armpy.onnx.sampling import REACH, Taps, as_real, blended, filter_weights, points_around
from armpy.onnx.tensor import Tensor
from armpy.value import Array, divide_up

_CENTERED = "half_pixel", "pytorch_half_pixel", "half_pixel_symmetric"
_COORDINATES = *_CENTERED, "asymmetric", "align_corners", "tf_half_pixel_for_nn", "tf_crop_and_resize"
_ROUNDINGS = "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
_FEW_CHANNELS = 8  # fewer would leave most of a vector idle
_NEAR_HALF = 1e-6  # within which ONNX Runtime takes a fraction for a half
_REPEATING = {
    *((name, rounding) for name in _CENTERED for rounding in _ROUNDINGS[:2]),
    ("asymmetric", "floor"),
    ("tf_half_pixel_for_nn", "floor"),
}
"""The nearest neighbours with which a whole scale repeats each element equally often."""


class _Axis(NamedTuple):
    size: int
    target: int
    scale: float | None = None
    """None where it is target / size."""
    region: Sequence[float] = (0.0, 1.0)


class _Method(NamedTuple):
    mode: str
    coordinates: str
    rounding: str


@operator("Resize", reads=[1, 2, 3], takes_scales=True)
def resize(
    node: Node, x: Tensor, roi: Array | None = None, scales: Array | None = None, sizes: Array | None = None
) -> Tensor:
    if node.opset < 11:
        return upsample(node, x, roi)
    method = _Method(
        node.choice("mode", "nearest", *REACH),
        node.choice("coordinate_transformation_mode", *_COORDINATES),
        node.choice("nearest_mode", *_ROUNDINGS),
    )
    numbers = [wrap_axis(axis, x.rank) for axis in node.get("axes", range(x.rank))]
    extent = [x.shape[number] for number in numbers]
    if sizes is not None and sizes.size:
        axes = _of_sizes(node, extent, sizes.ravel().tolist())
    else:
        axes = _of_scales(extent, [] if scales is None else scales.ravel().tolist())
    if method.coordinates == "tf_crop_and_resize" and roi is not None and roi.size:
        axes = [axis._replace(region=ends) for axis, ends in zip(axes, roi.reshape(2, -1).T.tolist(), strict=True)]
    return _resized(node, x, dict(zip(numbers, axes, strict=True)), method)


@operator("Upsample", reads=[1], takes_scales=True)
def upsample(node: Node, x: Tensor, scales: Array | None = None) -> Tensor:
    axes = _of_scales(x.shape, node["scales"] if scales is None else scales.ravel().tolist())
    mode = node.choice("mode", "nearest", "linear", "bilinear").removeprefix("bi")
    return _resized(node, x, dict(enumerate(axes)), _Method(mode, "asymmetric", "by_direction"))


def _of_scales(extent: Sequence[int], scales: Sequence[float]) -> list[_Axis]:
    require(len(scales) == len(extent), f"it needs {len(extent)} scales or sizes")
    require(all(0 < scale < math.inf for scale in scales), "the scales must be positive")
    return [_Axis(size, _scaled_size(size, scale), scale) for size, scale in zip(extent, scales, strict=True)]


def _scaled_size(size: int, scale: float) -> int:
    """The product is rounded to float32 first. It stays symbolic where a simple fraction is sure to give the same."""
    simple = Fraction(scale).limit_denominator(1024)
    error = scale / simple - 1 if simple else 1
    if -(2**-25) <= error <= 2**-23 and size * simple.numerator < 1 << 21:
        return size * simple.numerator // simple.denominator
    return int(np.float32(int(size)) * np.float32(scale))


def _of_sizes(node: Node, extent: Sequence[int], sizes: Sequence[int]) -> list[_Axis]:
    require(len(sizes) == len(extent) and all(count >= 0 for count in sizes), f"it needs {len(extent)} sizes")
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if policy == "stretch":
        return list(map(_Axis, extent, sizes))
    ratios = [int(count) / int(size) for size, count in zip(extent, sizes, strict=True)]
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [_Axis(size, int(scale * int(size) + 0.5), scale) for size in extent]


def _resized(node: Node, x: Tensor, given: dict[int, _Axis], method: _Method) -> Tensor:
    axes = {number: axis for number, axis in sorted(given.items()) if not _is_unchanged(axis, method)}
    shape = [axes[number].target if number in axes else size for number, size in enumerate(x.shape)]
    if any(size == 0 for size in shape):
        return node.full(shape, 0, x.dtype)
    require(x.size, "the input has no elements")
    if x.rank < 3 or not axes or min(axes) < 2:
        return _along(node, x, axes, method)
    if holds(x.shape[1] < _FEW_CHANNELS) and not _layer_fields(node, x, list(axes.values()), method):
        return _along(node, x, axes, method)
    return _along(node, x.moveaxis(1, -1), {number - 1: axis for number, axis in axes.items()}, method).moveaxis(-1, 1)


def _is_unchanged(axis: _Axis, method: _Method) -> bool:
    is_whole = tuple(axis.region) == (0, 1)
    return is_whole and (holds(axis.target == axis.size) if axis.scale is None else axis.scale == 1)


def _shrinks(axis: _Axis) -> bool:
    return bool(axis.target < axis.size if axis.scale is None else axis.scale < 1)


def _along(node: Node, x: Tensor, axes: dict[int, _Axis], method: _Method) -> Tensor:
    if axes and x.rank in (3, 4) and axes.keys() <= set(range(1, x.rank - 1)) and x.dtype.char in "fbB":
        image = x.unsqueeze(1) if x.rank == 3 else x
        if fields := _layer_fields(node, x, list(axes.values()), method):
            shape = [axes[number].target if number in axes else size for number, size in enumerate(x.shape)]
            descriptor = ResizeDescriptor(shape[-2], shape[1] if x.rank == 4 else 1, m_DataLayout=DataLayout.NHWC)
            return image.through(Resize, descriptor.replace(**fields)).reshape(*shape)
    x = x.with_scales(None)
    result, outside = x if method.mode == "nearest" else as_real(x), []
    # The last axis costs the most for each element, so it is done while the tensor is smallest.
    shrinks = bool(axes) and _shrinks(axes[max(axes)])
    for number, axis in axes.items() if shrinks else reversed(axes.items()):
        positions = _positions(node, axis, method.coordinates)
        place = number - 1 if 0 < number == x.rank - 1 else number  # so that vectors hold neighbouring rows
        result = result.moveaxis(number, place)
        if method.mode == "nearest":
            result = result.take(_nearest(positions, axis, method.rounding), place)
        else:
            taps = _taps(node, positions, axis, method.mode)
            result = blended(result, taps.indices(axis.size), taps.weights, place)
        result = result.moveaxis(place, number)
        if method.coordinates == "tf_crop_and_resize":
            outside.append(((positions < 0) | (positions > axis.size - 1)).along(number, x.rank))
    for mask in outside:
        result = mask.where(node.get("extrapolation_value", 0.0), result)
    if result.dtype == x.dtype:
        return result
    # ONNX Runtime truncates a linear blend of integers.
    return result if method.mode == "linear" and not node.get("antialias") else result.round()


def _layer_fields(node: Node, x: Tensor, axes: Sequence[_Axis], method: _Method) -> dict[str, Any] | None:
    """Those with which the Resize layer does the same, if there are any."""
    mode, coordinates, rounding = method
    if mode == "nearest":
        repeats = (coordinates, rounding) in _REPEATING or rounding == "by_direction"
        return {"m_HalfPixelCenters": True} if repeats and all(map(_has_whole_scale, axes)) else None
    if mode == "cubic" or x.dtype != np.float32 or coordinates in _COORDINATES[-2:]:
        return None
    if node.get("antialias") and any(axis.target < axis.size for axis in axes):
        return None
    if coordinates == "align_corners":
        return {"m_Method": ResizeMethod.Bilinear, "m_AlignCorners": True}
    if coordinates == "pytorch_half_pixel" and any(axis.target == 1 for axis in axes):
        return None
    fields = {"m_Method": ResizeMethod.Bilinear, "m_HalfPixelCenters": coordinates in _CENTERED}
    return fields if all(map(_fills_exactly, axes)) else None


def _has_whole_scale(axis: _Axis) -> bool:
    if axis.scale is None:
        return is_fixed(axis.size, axis.target) and axis.target % axis.size == 0
    return axis.scale.is_integer()


def _fills_exactly(axis: _Axis) -> bool:
    if axis.scale is None:
        return True
    above, below = axis.scale.as_integer_ratio()
    return below <= 256 and bool(axis.target * below == axis.size * above)


def _scale(node: Node, axis: _Axis) -> Tensor:
    if axis.scale is None:
        return node.constant(axis.target, np.float32) / axis.size
    return node.constant(axis.scale, np.float32)


def _positions(node: Node, axis: _Axis, coordinates: str) -> Tensor:
    """Where each output lies in the input. The arithmetic is ONNX Runtime's, since rounding decides a neighbour."""
    (size, count, _, (start, end)), scale = axis, _scale(node, axis)
    steps = node.arange(count, dtype=np.float32)
    if coordinates == "asymmetric":
        return steps / scale
    if coordinates == "align_corners":
        return steps * (size - 1) / maximum(count - 1, 1)
    if coordinates == "tf_crop_and_resize":
        last = node.constant(size - 1, np.float32)
        if count == 1:
            return (last * (0.5 * (start + end))).reshape(1)
        return last * start + steps * (end - start) * last / (count - 1)
    centers = (steps + 0.5) / scale
    if coordinates == "half_pixel_symmetric":
        return (1 - count / (scale * size)) * size / 2 + centers - 0.5
    if coordinates == "pytorch_half_pixel" and count == 1:
        return steps
    return centers if coordinates == "tf_half_pixel_for_nn" else centers - 0.5


def _nearest(positions: Tensor, axis: _Axis, rounding: str) -> Tensor:
    if rounding == "by_direction":
        rounding = "ceil" if axis.scale and axis.scale < 1 else "floor"
    points = positions.ceil() if rounding == "ceil" else positions.floor()
    if rounding in _ROUNDINGS[:2]:
        half = 0.5 + (_NEAR_HALF if rounding == "round_prefer_floor" else -_NEAR_HALF)
        points = points + (positions - points > half).cast(np.float32)
    return Taps(points, points).indices(axis.size)


def _taps(node: Node, positions: Tensor, axis: _Axis, mode: str) -> Taps:
    """Against aliasing, the filter is as wide in the output as it would be in the input."""
    reach, antialias = REACH[mode], node.get("antialias")
    if antialias:
        wide = divide_up(reach * axis.size, axis.target) if axis.scale is None else math.ceil(reach / axis.scale)
        reach = maximum(reach, wide)
    points = points_around(node, positions, reach)
    distances = (points - positions) * _scale(node, axis).minimum(1) if antialias else points - positions
    taps = Taps(points, filter_weights(distances, mode, node.get("cubic_coeff_a", -0.75)))
    if node.get("exclude_outside"):
        taps = taps.inside(axis.size)
    elif not antialias:
        return taps
    return taps._replace(weights=taps.weights / taps.weights.sum(0))
