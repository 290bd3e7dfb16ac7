"""The geometry that convolutions and pools share."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from armpy._kernels.sizes import as_integers, maximum, minimum
from armpy.layers.base import require
from armpy.layers.descriptor import DataLayout
from armpy.value import Shape, Value

# The descriptor fields of the depth, height and width axes. A 2-D layer has the last two.
STRIDE_FIELDS = ("m_StrideZ", "m_StrideY", "m_StrideX")
DILATION_FIELDS = ("m_DilationZ", "m_DilationY", "m_DilationX")
BEFORE_FIELDS = ("m_PadFront", "m_PadTop", "m_PadLeft")
AFTER_FIELDS = ("m_PadBack", "m_PadBottom", "m_PadRight")

_INT32_MAX = (1 << 31) - 1


class Window(NamedTuple):
    """One entry for each spatial axis. Tap k of position i covers element i * stride + k * dilation - before."""

    size: Shape
    stride: Shape
    dilation: Shape
    before: Shape
    after: Shape
    counted_before: Shape = ()
    counted_after: Shape = ()
    """For a pool, how much of the padding counts in the divisor."""

    @classmethod
    def described(cls, descriptor: Any, size: Shape) -> Window:
        """The window in a descriptor's stride, dilation and padding fields."""
        rank = len(size)
        found = as_integers([getattr(descriptor, name, 1) for name in _field_names(rank)])
        return cls(size, found[:rank], found[rank : 2 * rank], found[2 * rank : 3 * rank], found[3 * rank :])

    @property
    def span(self) -> Shape:
        """How many elements lie from the first tap to the last."""
        return window_span(self.size, self.dilation)

    def check(self) -> None:
        steps, padding = self.size + self.stride + self.dilation, self.before + self.after
        if minimum(*steps) < 1 or minimum(*padding) < 0 or maximum(*steps, *padding) > _INT32_MAX:
            for name, values in (("window size", self.size), ("stride", self.stride), ("dilation", self.dilation)):
                require(min(values) >= 1, f"the {name} is {list(values)}, and must be at least 1 on each axis")
            require(min(padding) >= 0, f"the padding {list(self.before)}, {list(self.after)} is negative")
            require(False, "the window's size, stride, dilation and padding must fit in 32 bits")

    def positions(self, extent: Shape) -> Shape:
        """How many times the window fits along each axis of a padded image.

        As in LiteRT, a window that is too long by less than two strides fits no times, and a longer one is an error.
        """
        counts = []
        for n, before, after, span, stride in zip(extent, self.before, self.after, self.span, self.stride, strict=True):
            spare = n + before + after - span
            require(spare > -2 * stride, "the window is longer than the padded input")
            counts.append(maximum(spare // stride + 1, 0))
        return tuple(counts)

    def axis_taps(self, axis: int, extent: int, positions: int) -> Iterator[tuple[int, slice, slice]]:
        """Yield (tap, positions, elements): where along one axis a tap falls inside the image, and what it covers."""
        stride, dilation, before = self.stride[axis], self.dilation[axis], self.before[axis]
        first_tap = max(-(((positions - 1) * stride - before) // dilation), 0)
        for tap in range(first_tap, min((extent - 1 + before) // dilation + 1, self.size[axis])):
            offset = tap * dilation - before
            start, stop = max(-(offset // stride), 0), min((extent - 1 - offset) // stride + 1, positions)
            if start < stop:
                yield tap, slice(start, stop), slice(start * stride + offset, (stop - 1) * stride + offset + 1, stride)

    def taps(self, extent: Shape, positions: Shape) -> Iterator[tuple[Any, ...]]:
        """`axis_taps` for all axes at once: each of the three is a tuple. Padding is never visited."""
        axes = [self.axis_taps(axis, *sizes) for axis, sizes in enumerate(zip(extent, positions, strict=True))]
        for combination in itertools.product(*axes):
            yield tuple(zip(*combination, strict=True))


def window_span(size: Shape, dilation: Shape) -> Shape:
    if dilation == (1, 1):
        return size
    return tuple([(taps - 1) * step + 1 for taps, step in zip(size, dilation, strict=True)])


@functools.cache
def _field_names(rank: int) -> list[str]:
    return [name for names in (STRIDE_FIELDS, DILATION_FIELDS, BEFORE_FIELDS, AFTER_FIELDS) for name in names[-rank:]]


def per_axis(descriptor: Any, names: Sequence[str], rank: int) -> Shape:
    """The fields for the last `rank` axes. One that the descriptor lacks is 1."""
    return as_integers([getattr(descriptor, name, 1) for name in names[-rank:]])


def check_image(image: Value, spatial_rank: int, layout: DataLayout) -> None:
    rank = spatial_rank + 2
    if image.rank != rank:
        require(False, f"the input must have rank {rank}")
    require(layout in (DataLayout.NHWC, DataLayout.NDHWC), "m_DataLayout is not a DataLayout")
