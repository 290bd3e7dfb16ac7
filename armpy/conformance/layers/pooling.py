"""Pooling, against a loop over the windows."""

import math

import numpy as np

from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, encoded, fitted, layer_case, real, sample
from armpy.layers.descriptor import DataLayout
from armpy.layers.pooling import (
    OutputShapeRounding,
    PaddingMethod,
    Pooling2dDescriptor,
    Pooling3dDescriptor,
    PoolingAlgorithm,
)
from armpy.value import Array

_ALGORITHMS = tuple(PoolingAlgorithm.__members__)
_METHODS = tuple(PaddingMethod.__members__)
_ROUNDINGS = tuple(OutputShapeRounding.__members__)
# The size, stride and padding fields of each axis.
_FIELDS = (
    ("m_PoolDepth", "m_StrideZ", "m_PadFront", "m_PadBack"),
    ("m_PoolHeight", "m_StrideY", "m_PadTop", "m_PadBottom"),
    ("m_PoolWidth", "m_StrideX", "m_PadLeft", "m_PadRight"),
)


def _pooled(x: Array, d: Pooling2dDescriptor) -> Array:
    """`x` is channels-first."""
    windows = []
    for n, names in zip(x.shape[2:], _FIELDS[2 - x.ndim :], strict=True):
        size, stride, before, after = (getattr(d, name) for name in names)
        count = (math.ceil if d.m_OutputShapeRounding else math.floor)((n + before + after - size) / stride) + 1
        starts = [i * stride - before for i in range(count)]
        windows.append([range(start, min(start + size, n + after)) for start in starts[: count - (starts[-1] >= n)]])
    y = np.zeros((*x.shape[:2], *map(len, windows)))
    for position in np.ndindex(y.shape[2:]):
        ranges = [axis[i] for axis, i in zip(windows, position, strict=True)]
        box = x[:, :, *[slice(max(r.start, 0), max(r.stop, 0)) for r in ranges]].reshape(*x.shape[:2], -1)
        divisor = box.shape[2] if d.m_PaddingMethod == PaddingMethod.Exclude else math.prod(map(len, ranges))
        if box.size:
            results = box.max(2), box.sum(2) / divisor, np.sqrt((box * box).sum(2) / divisor)
            y[:, :, *position] = results[d.m_PoolType]
    return y


def _call(rng: Rng, descriptor: Pooling2dDescriptor, type: str, layout: str, rescaled: bool = False) -> Call:
    descriptor.m_DataLayout = DataLayout[layout]
    sizes, channels = {"N": 2, "C": 3, "D": 4, "H": 7, "W": 6}, layout.index("C")
    x = sample(rng, tuple(sizes[axis] for axis in layout), type)
    y = np.moveaxis(_pooled(np.moveaxis(real(x), channels, 1), descriptor), 1, channels)
    expected = fitted(y, type) if rescaled else encoded(y, x)
    return Call(f"AddPooling{len(layout) - 2}dLayer", descriptor, inputs=[x], expected=[expected])


def _random(rng: Rng, layout: str, algorithm: str) -> Pooling2dDescriptor:
    descriptor = (Pooling2dDescriptor if len(layout) == 4 else Pooling3dDescriptor)(PoolingAlgorithm[algorithm])
    for names in _FIELDS[2 - len(layout) :]:
        numbers = rng.integers([2, 1, 0, 0], [5, 4, 2, 2]).tolist()
        descriptor = descriptor.replace(**dict(zip(names, numbers, strict=True)))
    return descriptor


@layer_case(
    layout=("NHWC", "NCHW", "NDHWC", "NCDHW"),
    algorithm=_ALGORITHMS,
    method=_METHODS,
    rounding=_ROUNDINGS,
    accelerated="CpuAcc",
)
def pooling(rng: Rng, layout: str, algorithm: str, method: str, rounding: str) -> Call:
    descriptor = _random(rng, layout, algorithm)
    descriptor.m_PaddingMethod, descriptor.m_OutputShapeRounding = PaddingMethod[method], OutputShapeRounding[rounding]
    return _call(rng, descriptor, "float32", layout)


@layer_case(
    type=ARMNN_TYPES[1:], layout=("NHWC", "NCDHW"), algorithm=_ALGORITHMS, rescaled=(False, True), accelerated="CpuAcc"
)
def padding_is_a_real_zero_in_each_type(rng: Rng, type: str, layout: str, algorithm: str, rescaled: bool) -> Call:
    descriptor = _random(rng, layout, algorithm).replace(m_PaddingMethod=PaddingMethod.IgnoreValue, m_PadTop=1)
    return _call(rng, descriptor, type, layout, rescaled)


@layer_case(type=("float32", "uint8"), algorithm=_ALGORITHMS, method=_METHODS)
def a_window_of_padding_alone_gives_zero(rng: Rng, type: str, algorithm: str, method: str) -> Call:
    descriptor = _random(rng, "NHWC", algorithm).replace(m_PaddingMethod=PaddingMethod[method])
    return _call(rng, descriptor.replace(m_PadLeft=5, m_PadBottom=9), type, "NHWC")


@layer_case(sized=(False, True), accelerated=True)
def no_stride_means_global_pooling(rng: Rng, sized: bool) -> Call:
    x = sample(rng, (2, 3, 4, 5))
    descriptor = Pooling2dDescriptor(PoolingAlgorithm.Average, m_PoolHeight=4 * sized, m_PoolWidth=5 * sized)
    return Call("AddPooling2dLayer", descriptor, inputs=[x], expected=[fitted(real(x).mean((2, 3), keepdims=True))])
