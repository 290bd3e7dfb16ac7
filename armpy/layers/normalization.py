"""Layers that scale each element by statistics of its neighbours or its channel. Channels are the last axis."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from armpy.layers.base import D, Layer, require
from armpy.layers.descriptor import DataLayout, Descriptor
from armpy.layers.operands import NUMBER, REAL, require_kind
from armpy.value import Array, Shape


class _Normalizing(Layer[D]):
    layout_inputs = (0,)

    def infer(self) -> list[Shape]:
        require_kind((self.input, self.output), REAL)
        require(self.input.rank, "a scalar has no channels")
        return [self.input.shape]


class BatchNormalizationDescriptor(Descriptor):
    m_Eps: float = 1e-4
    m_DataLayout: DataLayout = DataLayout.NCHW


class BatchNormalization(_Normalizing[BatchNormalizationDescriptor]):
    """Inputs 1 to 4 are the mean, variance, beta and gamma of each channel."""

    required_inputs = 5

    def infer(self) -> list[Shape]:
        shapes = super().infer()
        for name, value in zip(("mean", "variance", "beta", "gamma"), self.inputs[1:], strict=True):
            require_kind([value], NUMBER)
            require(value.shape == self.input.shape[-1:], f"the {name} needs shape [{self.input.shape[-1]}]")
        return shapes

    def reference(self, *arrays: Array) -> Array:
        x, mean, variance, beta, gamma = (v.decode(array) for v, array in zip(self.inputs, arrays, strict=True))
        return self.output.encode((x - mean) * (gamma / np.sqrt(variance + self.descriptor.m_Eps)) + beta)


class InstanceNormalizationDescriptor(Descriptor):
    m_Gamma: float = 1.0
    m_Beta: float = 0.0
    m_Eps: float = 1e-12
    m_DataLayout: DataLayout = DataLayout.NCHW


class InstanceNormalization(_Normalizing[InstanceNormalizationDescriptor]):
    """Give each channel of each image the mean `m_Beta` and the deviation `m_Gamma`."""

    def infer(self) -> list[Shape]:
        require(self.input.rank >= 3, "the input needs a batch, a channel and a spatial axis")
        return super().infer()

    def reference(self, x: Array) -> Array:
        if not x.size:
            return x
        d, real, spatial = self.descriptor, self.input.decode(x).astype(np.float64), tuple(range(1, x.ndim - 1))
        mean, variance = real.mean(spatial, keepdims=True), real.var(spatial, keepdims=True)
        return self.output.encode((real - mean) * d.m_Gamma / np.sqrt(variance + d.m_Eps) + d.m_Beta)


class L2NormalizationDescriptor(Descriptor):
    m_Eps: float = 1e-12
    """The least that the sum of squares is taken to be."""
    m_DataLayout: DataLayout = DataLayout.NCHW


class L2Normalization(_Normalizing[L2NormalizationDescriptor]):
    """Divide by the length across the channels. In NCHW, those are axis 0 at rank 3, and a lower rank has only one."""

    layout_rank = 4

    def reference(self, x: Array) -> Array:
        real = self.input.decode(x)
        squares = np.square(real).sum(-1, keepdims=True)
        return self.output.encode(real / np.sqrt(np.maximum(squares, self.descriptor.m_Eps)))


class NormalizationAlgorithmChannel(IntEnum):
    Across = 0
    Within = 1


class NormalizationAlgorithmMethod(IntEnum):
    LocalBrightness = 0
    LocalContrast = 1


class NormalizationDescriptor(Descriptor):
    m_NormChannelType: NormalizationAlgorithmChannel = NormalizationAlgorithmChannel.Across
    m_NormMethodType: NormalizationAlgorithmMethod = NormalizationAlgorithmMethod.LocalBrightness
    m_NormSize: int = 0
    m_Alpha: float = 0.0
    m_Beta: float = 0.0
    m_K: float = 0.0
    m_DataLayout: DataLayout = DataLayout.NCHW


class Normalization(_Normalizing[NormalizationDescriptor]):
    """Local response normalization: x / (K + Alpha * sum of squares) ** Beta.

    The sum reaches `m_NormSize // 2` each way, across the channels or within one along each spatial axis.
    """

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes that the window spans."""
        within = (
            NormalizationAlgorithmChannel(self.descriptor.m_NormChannelType) == NormalizationAlgorithmChannel.Within
        )
        return tuple(range(1, self.input.rank - 1)) if within else (self.input.rank - 1,)

    def infer(self) -> list[Shape]:
        d = self.descriptor
        brightness = d.m_NormMethodType == NormalizationAlgorithmMethod.LocalBrightness
        require(brightness, "the method must be LocalBrightness; Arm NN names LocalContrast, but never defined it")
        require(d.m_NormSize >= 0, f"m_NormSize cannot be {d.m_NormSize}")
        require(self.axes, "normalizing within a channel needs a spatial axis")
        return super().infer()

    def reference(self, x: Array) -> Array:
        d, real = self.descriptor, self.input.decode(x)
        sums = np.square(real)
        for axis in self.axes:
            sums = _window_sums(sums.swapaxes(axis, 0), d.m_NormSize // 2).swapaxes(axis, 0)
        return self.output.encode(real * (d.m_K + d.m_Alpha * sums) ** -d.m_Beta)


def _window_sums(terms: Array, radius: int) -> Array:
    """The sum of each element and those within `radius` of it along the first axis."""
    sums = terms.copy()
    for distance in range(1, min(radius + 1, len(terms))):
        sums[distance:] += terms[:-distance]
        sums[:-distance] += terms[distance:]
    return sums
