"""Convolutions in two and three dimensions: plain, grouped, depthwise and transposed."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from armpy.layers.base import require
from armpy.layers.descriptor import DataLayout, Descriptor
from armpy.layers.weighted import Weighted
from armpy.layers.window import Window, check_image
from armpy.value import Array, Shape, is_concrete


class Convolution2dDescriptor(Descriptor):
    m_PadLeft: int = 0
    m_PadRight: int = 0
    m_PadTop: int = 0
    m_PadBottom: int = 0
    m_StrideX: int = 1
    m_StrideY: int = 1
    m_DilationX: int = 1
    m_DilationY: int = 1
    m_BiasEnabled: bool = False
    m_DataLayout: DataLayout = DataLayout.NCHW


class DepthwiseConvolution2dDescriptor(Convolution2dDescriptor):
    pass


class Convolution3dDescriptor(Convolution2dDescriptor):
    m_PadFront: int = 0
    m_PadBack: int = 0
    m_StrideZ: int = 1
    m_DilationZ: int = 1
    m_DataLayout: DataLayout = DataLayout.NDHWC


class TransposeConvolution2dDescriptor(Convolution2dDescriptor):
    m_StrideX: int = 0
    m_StrideY: int = 0
    m_OutputShapeEnabled: bool = False
    m_OutputShape: Sequence[int] = []


class TransposeConvolution3dDescriptor(Convolution3dDescriptor):
    m_OutputShapeEnabled: bool = False
    m_OutputShape: Sequence[int] = []


class Convolution(Weighted[Any]):
    """The base of all convolutions. Output channels are split evenly among groups of input channels."""

    layout_inputs: ClassVar[tuple[int, ...]] = (0, 1)
    weight_axes: ClassVar[tuple[int, ...]] = (0, 1, 2, 3)
    """The transposition that turns the weights into [outputs, *window size, inputs of a group]."""
    _window: Window | None = None

    @property
    def output_axis(self) -> int:
        return self.weight_axes[0]

    @property
    def filter_shape(self) -> Shape:
        """[outputs, *window size, inputs of a group]"""
        shape: Shape = _getter(self.weight_axes)(self.inputs[1].shape)
        return shape

    @property
    def filters(self) -> Array:
        """Constant weights as they are stored, in a view of `filter_shape`."""
        assert self.weights.stored is not None
        return self.weights.stored.transpose(self.weight_axes)

    @property
    def groups(self) -> int:
        return self.input.shape[-1] // self.filter_shape[-1]

    @property
    def window(self) -> Window:
        return self._described_window()

    def _described_window(self) -> Window:
        if self._window is None:
            self._window = Window.described(self.descriptor, self.filter_shape[1:-1])
        return self._window

    def infer(self) -> list[Shape]:
        rank = len(self.weight_axes)
        check_image(self.input, rank - 2, self.descriptor.m_DataLayout)
        require(self.weights.rank == rank, f"the weights must have rank {rank}")
        outputs, *_, inputs = self.filter_shape
        channels = self.input.shape[-1]
        if not channels or not inputs or channels % inputs:
            require(False, f"the input has {channels} channels, and each filter takes {inputs}")
        groups = channels // inputs
        require(outputs % groups == 0, f"{outputs} output channels do not divide among {groups} groups")
        self.check_types()
        window = self._described_window()
        window.check()
        return [(self.input.shape[0], *self._output_extent(window), outputs)]

    def _output_extent(self, window: Window) -> Shape:
        return window.positions(self.input.shape[1:-1])

    def _taps(self) -> Iterator[tuple[Any, ...]]:
        """Yield (tap, output region, input region)."""
        return self.window.taps(self.input.shape[1:-1], self.output.shape[1:-1])

    def reference(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        x, weights = self.factors(x, weights)
        outputs, *size, inputs = self.filter_shape
        groups = self.groups
        filters = weights.transpose(self.weight_axes).reshape(groups, outputs // groups, *size, inputs)
        sums = np.zeros(self.output.shape, x.dtype)
        for tap, written, read in self._taps():
            sums[:, *written] += _grouped_product(x[:, *read], filters[:, :, *tap])
        return self.finish(sums, bias)


@functools.cache
def _getter(axes: Shape) -> operator.itemgetter[Any]:
    return operator.itemgetter(*axes)


def _grouped_product(x: Array, matrices: Array) -> Array:
    """[..., groups * inputs] times [groups, outputs, inputs] gives [..., groups * outputs]."""
    groups, outputs, inputs = matrices.shape
    if inputs == 1:
        product = x[..., np.newaxis] * np.ascontiguousarray(matrices[..., 0])
    else:
        product = (x.reshape(-1, groups, inputs).swapaxes(0, 1) @ matrices.swapaxes(1, 2)).swapaxes(0, 1)
    return product.reshape(*x.shape[:-1], groups * outputs)


class Convolution2d(Convolution):
    """Weights are [O, H, W, I] in NHWC and [O, I, H, W] in NCHW. Fewer I than input channels makes groups."""


class DepthwiseConvolution2d(Convolution):
    """Weights are [1, H, W, I * M] in both layouts. Output channel i * M + m reads input channel i."""

    layout_inputs = (0,)
    weight_axes = (3, 1, 2, 0)

    def infer(self) -> list[Shape]:
        require(self.weights.shape[:1] == (1,), "the weights must be [1, H, W, I * M]")
        return super().infer()


class Convolution3d(Convolution):
    """Weights are [D, H, W, I, O] in both layouts."""

    layout_inputs = (0,)
    weight_axes = (4, 0, 1, 2, 3)


class TransposeConvolution(Convolution):
    """The gradient of a convolution: the window slides over the output, and each position adds one input pixel.

    `m_OutputShape` replaces the padding at the far ends. `window.after` is negative where no tap reaches them.
    """

    layout_fields = ("m_OutputShape",)

    @property
    def window(self) -> Window:
        window = super().window
        axes = zip(self._uncropped(window), window.before, self.output.shape[1:-1], strict=True)
        return window._replace(after=tuple(whole - before - kept for whole, before, kept in axes))

    def _uncropped(self, window: Window) -> Shape:
        axes = zip(self.input.shape[1:-1], window.stride, window.span, strict=True)
        return tuple((n - 1) * stride + span for n, stride, span in axes)

    def _output_extent(self, window: Window) -> Shape:
        require(self.groups == 1, "each filter must take all of the input's channels")
        if self.descriptor.m_OutputShapeEnabled:
            shape, ends = tuple(self.descriptor.m_OutputShape), (self.input.shape[0], self.output_channels)
            fits = len(shape) == self.input.rank and (shape[0], shape[-1]) == ends
            require(fits, f"the output shape must have rank {self.input.rank}, batch {ends[0]} and {ends[1]} channels")
            return shape[1:-1]
        axes = zip(self._uncropped(window), window.before, window.after, strict=True)
        extent = tuple(whole - before - after for whole, before, after in axes)
        require(is_concrete(extent), "the padding is larger than the output")
        return extent

    def _taps(self) -> Iterator[tuple[Any, ...]]:
        for tap, read, written in self.window.taps(self.output.shape[1:-1], self.input.shape[1:-1]):
            yield tap, written, read


class TransposeConvolution2d(TransposeConvolution):
    """Weights are [O, H, W, I] in NHWC and [O, I, H, W] in NCHW."""


class TransposeConvolution3d(TransposeConvolution):
    """Weights are [D, H, W, O, I] in both layouts."""

    layout_inputs = (0,)
    weight_axes = (3, 0, 1, 2, 4)
