"""Resizing, against a matrix for each axis that is made with exact fractions."""

import math
from fractions import Fraction

import numpy as np

from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, encoded, fitted, layer_case, real, sample
from armpy.layers.descriptor import DataLayout
from armpy.layers.resize import ResizeDescriptor, ResizeMethod
from armpy.value import Array

_METHODS = tuple(ResizeMethod.__members__)
_HALF = Fraction(1, 2)


def _matrix(extent: int, count: int, method: str, alignment: str) -> Array:
    matrix = np.zeros((count, extent))
    step = Fraction(extent - 1, count - 1) if alignment == "corners" else Fraction(extent, count)
    for i in range(count):
        position = (i + _HALF) * step - _HALF if alignment == "centres" else i * step
        if method == "NearestNeighbor":
            matrix[i, math.floor(position if alignment == "origin" else position + _HALF)] = 1
        else:
            matrix[i] = np.maximum(1 - abs(np.clip(float(position), 0, extent - 1) - np.arange(extent)), 0)
    return matrix


@layer_case(
    type=ARMNN_TYPES,
    layout=("NHWC", "NCHW"),
    method=_METHODS,
    alignment=("origin", "corners", "centres"),
    rescaled=[False],
)
@layer_case(type=("uint8", "int16"), layout=["NHWC"], method=_METHODS, alignment=["centres"], rescaled=[True])
def resize(rng: Rng, type: str, layout: str, method: str, alignment: str, rescaled: bool) -> Call:
    x = sample(rng, (2, 5, 7, 3) if layout == "NHWC" else (2, 3, 5, 7), type)
    rows, columns = _matrix(5, 12, method, alignment), _matrix(7, 4, method, alignment)
    y = np.einsum(f"{layout},hH,wW->{layout.replace('HW', 'hw')}", real(x), rows, columns)
    descriptor = ResizeDescriptor(4, 12, ResizeMethod[method], DataLayout[layout])
    descriptor.m_AlignCorners, descriptor.m_HalfPixelCenters = alignment == "corners", alignment == "centres"
    return Call("AddResizeLayer", descriptor, inputs=[x], expected=[fitted(y, type) if rescaled else encoded(y, x)])
