"""Convolutions, against loops over channels-last arrays."""

from typing import Any, NamedTuple

import numpy as np

from armpy.conformance.calls import Call, Rng, layer_case
from armpy.conformance.weights import WEIGHTED_TYPES, weighted_call
from armpy.layers import convolution
from armpy.layers.descriptor import DataLayout
from armpy.value import Array, Shape

_LAYOUTS = ("NHWC", "NCHW")
_SLOTS = ("constants", "inputs")


class _Geometry(NamedTuple):
    """Arrays with an entry for each spatial axis."""

    stride: Array
    dilation: Array
    before: Array
    after: Array

    @classmethod
    def random(cls, rng: Rng, rank: int) -> "_Geometry":
        return cls(rng.integers(1, 4, rank), rng.integers(1, 3, rank), *rng.integers(0, 3, (2, rank)))

    def fields(self, layout: str, bias: bool) -> dict[str, Any]:
        names = [
            ("StrideX", "StrideY", "StrideZ"),
            ("DilationX", "DilationY", "DilationZ"),
            ("PadLeft", "PadTop", "PadFront"),
            ("PadRight", "PadBottom", "PadBack"),
        ]
        fields = {
            f"m_{name}": int(number)
            for row, numbers in zip(names, self, strict=True)
            for name, number in zip(row, numbers[::-1], strict=False)
        }
        return fields | {"m_DataLayout": DataLayout[layout], "m_BiasEnabled": bias}

    def convolve(self, x: Array, filters: Array) -> Array:
        """`filters` are [outputs, *size, inputs of a group]."""
        outputs, *size, inputs = filters.shape
        padded = np.pad(x, [(0, 0), *zip(self.before, self.after, strict=True), (0, 0)])
        extent = (padded.shape[1:-1] - np.subtract(size, 1) * self.dilation - 1) // self.stride + 1
        y = np.zeros((len(x), *extent, outputs))
        first_inputs = np.arange(outputs) // (outputs * inputs // x.shape[-1]) * inputs
        for position in np.ndindex(*extent):
            for tap in np.ndindex(*size):
                pixel = padded[:, *(position * self.stride + tap * self.dilation)]
                for i in range(inputs):
                    y[:, *position] += pixel[:, first_inputs + i] * filters[:, *tap, i]
        return y


def _stored(layout: str, shape: Shape) -> Shape:
    return shape if layout.endswith("C") else (shape[0], shape[-1], *shape[1:-1])


def _last(layout: str, array: Array) -> Array:
    return array if layout.endswith("C") else np.moveaxis(array, 1, -1)


def _back(layout: str, array: Array) -> Array:
    return array if layout.endswith("C") else np.moveaxis(array, -1, 1)


@layer_case(type=WEIGHTED_TYPES, layout=_LAYOUTS, bias=(False, True), groups=(1, 3), given_as=["arguments"])
@layer_case(type=("float32", "int8_per_axis"), layout=_LAYOUTS, bias=[True], groups=[1], given_as=_SLOTS)
def convolution_2d(rng: Rng, type: str, layout: str, bias: bool, groups: int, given_as: str) -> Call:
    geometry = _Geometry.random(rng, 2)
    descriptor = convolution.Convolution2dDescriptor(**geometry.fields(layout, bias))
    shapes = _stored(layout, (2, 7, 6, 4 * groups)), _stored(layout, (6, 3, 2, 4))

    def oracle(x: Array, weights: Array, offsets: Array) -> Array:
        return _back(layout, geometry.convolve(_last(layout, x), _last(layout, weights)) + offsets)

    return weighted_call(rng, "AddConvolution2dLayer", descriptor, type, shapes, 0, oracle, given_as)


@layer_case(type=WEIGHTED_TYPES, layout=_LAYOUTS, multiplier=(1, 2), given_as=("arguments", "constants"))
@layer_case(type=("float32", "uint8"), layout=_LAYOUTS, multiplier=[2], given_as=["inputs"])
def depthwise_convolution_2d(rng: Rng, type: str, layout: str, multiplier: int, given_as: str) -> Call:
    geometry = _Geometry.random(rng, 2)
    descriptor = convolution.DepthwiseConvolution2dDescriptor(**geometry.fields(layout, bool(rng.integers(2))))
    shapes = _stored(layout, (2, 7, 6, 5)), (1, 3, 2, 5 * multiplier)

    def oracle(x: Array, weights: Array, offsets: Array) -> Array:
        return _back(layout, geometry.convolve(_last(layout, x), weights.swapaxes(0, 3)) + offsets)

    return weighted_call(rng, "AddDepthwiseConvolution2dLayer", descriptor, type, shapes, 3, oracle, given_as)


@layer_case(type=WEIGHTED_TYPES, layout=("NDHWC", "NCDHW"), bias=(False, True))
def convolution_3d(rng: Rng, type: str, layout: str, bias: bool) -> Call:
    geometry = _Geometry.random(rng, 3)
    descriptor = convolution.Convolution3dDescriptor(**geometry.fields(layout, bias))
    shapes = _stored(layout, (2, 4, 5, 3, 2)), (2, 3, 1, 2, 5)

    def oracle(x: Array, weights: Array, offsets: Array) -> Array:
        return _back(layout, geometry.convolve(_last(layout, x), np.moveaxis(weights, -1, 0)) + offsets)

    return weighted_call(rng, "AddConvolution3dLayer", descriptor, type, shapes, 4, oracle, "constants")


@layer_case(type=WEIGHTED_TYPES, layout=_LAYOUTS, bias=(False, True), shaped=(False, True))
def transpose_convolution_2d(rng: Rng, type: str, layout: str, bias: bool, shaped: bool) -> Call:
    geometry, image, size = _Geometry.random(rng, 2), (4, 5), (3, 2)
    stride, dilation, before, after = geometry
    whole = np.subtract(image, 1) * stride + np.subtract(size, 1) * dilation + 1
    extent = (whole - before + (rng.integers(-1, 3, 2) if shaped else -after)).tolist()
    descriptor = convolution.TransposeConvolution2dDescriptor(**geometry.fields(layout, bias))
    if shaped:
        descriptor.m_OutputShapeEnabled, descriptor.m_OutputShape = True, list(_stored(layout, (2, *extent, 6)))

    def oracle(x: Array, weights: Array, offsets: Array) -> Array:
        x, weights, y = _last(layout, x), _last(layout, weights), np.zeros((2, *extent, 6))
        for position in np.ndindex(image):
            for tap in np.ndindex(size):
                target = position * stride + tap * dilation - before
                if np.all((target >= 0) & (target < extent)):
                    y[:, *target] += x[:, *position] @ weights[:, *tap].T
        return _back(layout, y + offsets)

    shapes = _stored(layout, (2, *image, 3)), _stored(layout, (6, *size, 3))
    return weighted_call(rng, "AddTransposeConvolution2dLayer", descriptor, type, shapes, 0, oracle)
