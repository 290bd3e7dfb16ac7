"""MediaPipe's maximum pool that records where each maximum was, and the layer that puts values back there.

Images are NHWC and windows do not overlap. An index counts down the window's columns in turn, as XNNPACK's does.
Indices may be declared float32, and are then the same bits.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.regions import check_range
from armpy.value import Array, Shape, Value, divide_up


class TiledPoolDescriptor(Descriptor):
    m_PoolHeight: int = 1
    m_PoolWidth: int = 1
    m_SamePadding: bool = False
    """Whether pooling repeats the edges to fill the last windows, or drops them."""


def _check(image: Value, indices: Value, d: TiledPoolDescriptor) -> None:
    require(image.rank == 4 and image.dtype == np.float32, "the image must be float32 of rank 4")
    require(indices.dtype in (np.int32, np.float32), "the indices must be int32 or float32")
    require(d.m_PoolHeight > 0 and d.m_PoolWidth > 0, "the window's size must be positive")


class MaxPoolWithIndices(Layer[TiledPoolDescriptor]):
    converts = True

    @classmethod
    def slot_counts(cls, descriptor: TiledPoolDescriptor) -> tuple[int, int]:
        return 1, 2

    def default_output(self, index: int) -> Value:
        return Value((), np.int32) if index else self.input

    def infer(self) -> list[Shape]:
        d = self.descriptor
        _check(self.input, self.outputs[1], d)
        batch, height, width, channels = self.input.shape
        axes = (height, d.m_PoolHeight), (width, d.m_PoolWidth)
        require(self.output.dtype == np.float32, "the maxima must be float32")
        require(all(size <= 2 * extent for extent, size in axes), "the window is more than twice the image")
        rows, columns = (divide_up(extent, size) if d.m_SamePadding else extent // size for extent, size in axes)
        return [(batch, rows, columns, channels)] * 2

    def reference(self, x: Array) -> Sequence[Array]:
        d, (batch, rows, columns, channels) = self.descriptor, self.output.shape
        for axis, length in ((1, rows * d.m_PoolHeight), (2, columns * d.m_PoolWidth)):
            before = max(length - x.shape[axis], 0) // 2
            x = x.take(np.arange(length) - before, axis, mode="clip")
        tiles = x.reshape(batch, rows, d.m_PoolHeight, columns, d.m_PoolWidth, channels).transpose(0, 1, 3, 5, 4, 2)
        windows = tiles.reshape(*self.output.shape, d.m_PoolWidth * d.m_PoolHeight)
        return windows.max(axis=-1), windows.argmax(axis=-1).astype(np.int32).view(self.outputs[1].dtype)


class MaxUnpool(Layer[TiledPoolDescriptor]):
    """Each element becomes a window of zeros, with the element at its index."""

    required_inputs = 2

    def infer(self) -> list[Shape]:
        d = self.descriptor
        _check(self.input, self.inputs[1], d)
        require(self.input.shape == self.inputs[1].shape, "it needs an index for each element")
        batch, rows, columns, channels = self.input.shape
        return [(batch, rows * d.m_PoolHeight, columns * d.m_PoolWidth, channels)]

    def reference(self, x: Array, stored: Array) -> Array:
        height, width, indices = self.descriptor.m_PoolHeight, self.descriptor.m_PoolWidth, stored.view(np.int32)
        check_range(indices, height * width)
        places = np.arange(height * width).reshape(width, height).T[:, None, :, None]
        tiles = np.where(indices[:, :, None, :, None] == places, x[:, :, None, :, None], 0)
        return tiles.reshape(self.output.shape)
