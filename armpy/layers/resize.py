"""Bilinear and nearest-neighbour resizing."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from armpy._kernels.sizes import minimum
from armpy.layers.base import Layer, require
from armpy.layers.descriptor import DataLayout, Descriptor
from armpy.layers.real_types import check_blendable, from_blend, to_blendable
from armpy.layers.window import check_image, per_axis
from armpy.quantization import round_half_away
from armpy.value import Array, Shape

_FIXED_POINT_ONE = 1 << 10


class ResizeMethod(IntEnum):
    Bilinear = 0
    NearestNeighbor = 1


class ResizeDescriptor(Descriptor):
    m_TargetWidth: int = 0
    m_TargetHeight: int = 0
    m_Method: ResizeMethod = ResizeMethod.NearestNeighbor
    m_DataLayout: DataLayout = DataLayout.NCHW
    m_AlignCorners: bool = False
    m_HalfPixelCenters: bool = False
    m_FixedPointStep: bool = False
    """Whether the bilinear step between samples has only ten fraction bits, as in LiteRT's only int16 kernel."""


class Samples(NamedTuple):
    """Along one axis, output i is x[lower[i]] * (1 - weight[i]) + x[upper[i]] * weight[i].

    The indices are int32 and in range, and the weights float32. For nearest neighbours the weights are zero.
    """

    lower: Array
    upper: Array
    weight: Array


class Resize(Layer[ResizeDescriptor]):
    layout_inputs = (0,)

    @property
    def samples(self) -> tuple[Samples, Samples]:
        """For the rows, and for the columns."""
        return self._samples(1), self._samples(2)

    @property
    def only_copies(self) -> bool:
        """Whether each output element is an input element, unchanged."""
        nearest = self.descriptor.m_Method == ResizeMethod.NearestNeighbor
        return nearest and self.input.quantization == self.output.quantization

    def _samples(self, axis: int) -> Samples:
        extent = self.input.shape[axis]
        positions = np.clip(self._positions(extent, self.output.shape[axis]), 0, extent - 1)
        lower, upper = np.floor(positions), np.ceil(positions)
        return Samples(lower.astype(np.int32), upper.astype(np.int32), (positions - lower).astype(np.float32))

    def _positions(self, extent: int, count: int) -> Array:
        """Where each output lies in the input. The arithmetic is LiteRT's, since rounding decides a neighbour."""
        d = self.descriptor
        distance, steps = (extent - 1, count - 1) if d.m_AlignCorners and count > 1 else (extent, count)
        centre = np.float32(0.5 if d.m_HalfPixelCenters else 0)
        scaled = (np.arange(count, dtype=np.float32) + centre) * (np.float32(distance) / np.float32(steps))
        if d.m_Method == ResizeMethod.NearestNeighbor:
            return round_half_away(scaled.astype(np.float64)) if d.m_AlignCorners else np.floor(scaled)
        if not d.m_FixedPointStep:
            return scaled - centre
        step = (distance * _FIXED_POINT_ONE + steps // 2) // steps
        start = step // 2 - _FIXED_POINT_ONE // 2 if d.m_HalfPixelCenters else 0
        return (np.arange(count) * step + start) / _FIXED_POINT_ONE

    def infer(self) -> list[Shape]:
        d = self.descriptor
        check_image(self.input, 2, d.m_DataLayout)
        if ResizeMethod(d.m_Method) == ResizeMethod.Bilinear:
            require(not (d.m_AlignCorners and d.m_HalfPixelCenters), "aligned corners exclude half-pixel centres")
        if not self.only_copies:
            check_blendable(self.input, self.output)
        batch, height, width, channels = self.input.shape
        target = per_axis(d, ("m_TargetHeight", "m_TargetWidth"), 2)
        require(minimum(*target) > 0, f"the target size is {list(target)}, and must be positive")
        require(height and width, "the input has no pixels")
        return [(batch, *target, channels)]

    def reference(self, x: Array) -> Array:
        rows, columns = self.samples
        if self.only_copies:
            return x.take(columns.lower, 2).take(rows.lower, 1)
        steps = to_blendable(x, self.input)
        return from_blend(_blend(_blend(steps, columns, 2), rows, 1), self.input, self.output)


def _blend(x: Array, samples: Samples, axis: int) -> Array:
    weight = samples.weight.astype(x.dtype).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return x.take(samples.lower, axis) * (1 - weight) + x.take(samples.upper, axis) * weight
