"""Maximum, average and L2 pooling in two and three dimensions."""

from __future__ import annotations

import functools
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from armpy._kernels.sizes import maximum, minimum
from armpy.layers.base import Layer
from armpy.layers.descriptor import DataLayout, Descriptor
from armpy.layers.real_types import check_blendable, from_blend, to_blendable
from armpy.layers.window import Window, check_image, per_axis
from armpy.value import Array, Shape

POOL_FIELDS = ("m_PoolDepth", "m_PoolHeight", "m_PoolWidth")


class PoolingAlgorithm(IntEnum):
    Max = 0
    Average = 1
    L2 = 2


class PaddingMethod(IntEnum):
    IgnoreValue = 0
    """Padding counts in the divisor."""
    Exclude = 1


class OutputShapeRounding(IntEnum):
    Floor = 0
    Ceiling = 1


class Pooling2dDescriptor(Descriptor):
    m_PoolType: PoolingAlgorithm = PoolingAlgorithm.Max
    m_PadLeft: int = 0
    m_PadRight: int = 0
    m_PadTop: int = 0
    m_PadBottom: int = 0
    m_PoolWidth: int = 0
    m_PoolHeight: int = 0
    m_StrideX: int = 0
    m_StrideY: int = 0
    m_OutputShapeRounding: OutputShapeRounding = OutputShapeRounding.Floor
    m_PaddingMethod: PaddingMethod = PaddingMethod.Exclude
    m_DataLayout: DataLayout = DataLayout.NCHW


class Pooling3dDescriptor(Pooling2dDescriptor):
    m_PadFront: int = 0
    m_PadBack: int = 0
    m_PoolDepth: int = 0
    m_StrideZ: int = 0
    m_DataLayout: DataLayout = DataLayout.NCDHW


class Pooling(Layer[Pooling2dDescriptor]):
    """The base of both pools. Padding never wins a maximum, and a window that holds only padding gives zero.

    With no stride and no padding, and a size of zero or of the whole image, the pool is global.
    """

    layout_inputs = (0,)
    spatial_rank: ClassVar[int]

    @property
    def described(self) -> Window:
        window = Window.described(self.descriptor, per_axis(self.descriptor, POOL_FIELDS, self.spatial_rank))
        extent = self.input.shape[1:-1]
        if not any(window.stride + window.before + window.after) and (window.size == extent or not any(window.size)):
            return window._replace(size=extent, stride=window.dilation)
        return window

    @property
    def window(self) -> Window:
        """`after` is what the last position needs, so `positions` gives the output's extent for either rounding."""
        window, nothing = self.described, (0,) * self.spatial_rank
        axes = zip(
            self.input.shape[1:-1], self.output.shape[1:-1], window.size, window.stride, window.before, strict=True
        )
        after = tuple(maximum((count - 1) * stride + size - before - n, 0) for n, count, size, stride, before in axes)
        if self.descriptor.m_PaddingMethod == PaddingMethod.Exclude:
            return window._replace(after=after, counted_before=nothing, counted_after=nothing)
        counted_after = tuple(map(minimum, after, window.after))
        return window._replace(after=after, counted_before=window.before, counted_after=counted_after)

    @property
    def divisors(self) -> Array:
        """For each output position, what an average divides by. Its shape is the output's spatial axes."""
        window = self.window
        return self.covered(window.counted_before, window.counted_after)

    @property
    def has_empty_window(self) -> bool:
        """Whether some position holds only padding. TFLite's padding never does that."""
        window = self.window
        return any(pad >= size for pad, size in zip(window.before + window.after, window.size * 2, strict=True))

    def covered(self, before: Shape, after: Shape) -> Array:
        """How many elements each position covers, of the image and this much padding."""
        window, counts = self.window, []
        for axis in range(self.spatial_rank):
            starts = np.arange(self.output.shape[axis + 1]) * window.stride[axis] - window.before[axis]
            limits = -before[axis], self.input.shape[axis + 1] + after[axis]
            counts.append(np.clip(starts + window.size[axis], *limits) - np.clip(starts, *limits))
        return functools.reduce(np.multiply.outer, counts)

    def infer(self) -> list[Shape]:
        d, window = self.descriptor, self.described
        check_image(self.input, self.spatial_rank, d.m_DataLayout)
        check_blendable(self.input, self.output)
        PoolingAlgorithm(d.m_PoolType), PaddingMethod(d.m_PaddingMethod)  # each refuses an unknown number
        rounds_up = OutputShapeRounding(d.m_OutputShapeRounding) == OutputShapeRounding.Ceiling
        window.check()
        batch, *image, channels = self.input.shape
        if rounds_up:
            window = window._replace(after=tuple(a + s - 1 for a, s in zip(window.after, window.stride, strict=True)))
        axes = zip(window.positions(tuple(image)), window.stride, window.before, image, strict=True)
        # As in Arm NN, a last position that would start past the image is dropped.
        extent = [count - ((count > 0) & ((count - 1) * stride >= before + n)) for count, stride, before, n in axes]
        return [(batch, *extent, channels)]

    def reference(self, x: Array) -> Array:
        algorithm, nothing = self.descriptor.m_PoolType, (0,) * self.spatial_rank
        steps = to_blendable(x, self.input)
        if algorithm == PoolingAlgorithm.Max:
            pooled = self._reduce(steps, np.fmax, -np.inf)
        else:
            squares = algorithm == PoolingAlgorithm.L2
            sums = self._reduce(steps * steps if squares else steps, np.add, 0)
            pooled = sums / self.divisors[..., np.newaxis].astype(sums.dtype)
            pooled = np.sqrt(pooled) if squares else pooled
        if self.has_empty_window:
            pooled[:, self.covered(nothing, nothing) == 0] = 0
        return from_blend(pooled, self.input, self.output)

    def _reduce(self, x: Array, combine: Any, identity: float) -> Array:
        """Reduce each window, one axis at a time."""
        window = self.window
        for axis in range(1, self.spatial_rank + 1):
            count, leading = self.output.shape[axis], (slice(None),) * axis
            reduced = np.full((*x.shape[:axis], count, *x.shape[axis + 1 :]), identity, x.dtype)
            for _, written, read in window.axis_taps(axis - 1, x.shape[axis], count):
                combine(reduced[*leading, written], x[*leading, read], out=reduced[*leading, written])
            x = reduced
        return x


class Pooling2d(Pooling):
    spatial_rank = 2


class Pooling3d(Pooling):
    spatial_rank = 3
