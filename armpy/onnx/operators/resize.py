"""Resize."""

import numpy as np

from armpy.layers.base import require
from armpy.layers.descriptor import DataLayout
from armpy.layers.resize import Resize, ResizeDescriptor, ResizeMethod
from armpy.onnx.node import Node
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor
from armpy.onnx.windows import as_image, from_image
from armpy.value import Array


@operator("Resize", reads=[1, 2, 3])
def resize(
    node: Node, x: Tensor, roi: Array | None = None, scales: Array | None = None, sizes: Array | None = None
) -> Tensor:
    require(node.opset > 10 and x.rank == 4 and not node.get("axes"), "armpy resizes only images")
    node.choice("antialias", 0), node.choice("exclude_outside", 0), node.choice("keep_aspect_ratio_policy", "stretch")
    if sizes is not None and sizes.size:
        shape = sizes.tolist()
    else:
        require(scales is not None and not (scales % 1).any(), "armpy takes only whole scales")
        assert scales is not None
        shape = [size * int(scale) for size, scale in zip(x.shape, scales, strict=True)]
    require(tuple(shape[:2]) == x.shape[:2], "armpy resizes only the last two axes")
    mode = node.choice("mode", "nearest", "linear", "cubic")
    coordinates = node.get("coordinate_transformation_mode", "half_pixel")
    if mode == "cubic":
        node.choice("coordinate_transformation_mode", "half_pixel")
        for axis in (2, 3):
            x = _cubic(x, axis, int(shape[axis]), node.get("cubic_coeff_a", -0.75))
        return x
    descriptor = ResizeDescriptor(shape[3], shape[2], m_DataLayout=DataLayout.NHWC)
    if mode == "nearest":
        require((coordinates, node.get("nearest_mode")) == ("asymmetric", "floor"), "armpy does not round this way")
    else:
        node.choice("coordinate_transformation_mode", "half_pixel", "asymmetric", "align_corners")
        descriptor.m_Method = ResizeMethod.Bilinear
        descriptor.m_AlignCorners, descriptor.m_HalfPixelCenters = (
            coordinates == "align_corners",
            coordinates == "half_pixel",
        )
    return from_image(as_image(x).through(Resize, descriptor), 4)


def _cubic(x: Tensor, axis: int, count: int, a: float) -> Tensor:
    size = int(x.shape[axis])
    positions = (np.arange(count) + 0.5) * size / count - 0.5
    taps = np.floor(positions) + np.arange(-1, 3)[:, np.newaxis]
    d = np.abs(taps - positions)
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, ((d - 5) * d + 8) * d * a - 4 * a)
    taken = x.take(np.clip(taps, 0, size - 1), axis)
    return (taken * weights.reshape(4, count, *[1] * (x.rank - 1 - axis))).sum(axis)
