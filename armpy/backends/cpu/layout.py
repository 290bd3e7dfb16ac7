"""How a convolution is cut into blocks that fit the caches, and among threads."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from armpy._kernels.codes import Arithmetic, Staging
from armpy.backends.cpu.machine import Variant
from armpy.backends.cpu.memory import round_up
from armpy.layers.window import Window
from armpy.value import Array, Value


class Geometry(NamedTuple):
    """A 2-D window sliding over some images."""

    images: int
    height: int
    width: int
    channels: int
    rows: int
    columns: int
    window: Window

    @classmethod
    def of(cls, layer: Any) -> Geometry:
        images, height, width, channels = layer.input.shape
        geometry = cls(images, height, width, channels, layer.output.shape[1], layer.output.shape[2], layer.window)
        window = geometry.window
        if window.size == window.stride == (1, 1) and not any(window.before + window.after):
            return cls.pointwise(images * height * width, channels)
        if width == geometry.columns == window.size[1] == 1 and not window.before[1]:  # the kernels work along rows
            return cls(images, 1, height, channels, 1, geometry.rows, Window(*[pair[::-1] for pair in window]))
        return geometry

    @classmethod
    def pointwise(cls, pixels: int, channels: int) -> Geometry:
        return cls(1, 1, pixels, channels, 1, pixels, Window((1, 1), (1, 1), (1, 1), (0, 0), (0, 0)))

    @property
    def pixels(self) -> int:
        return self.images * self.rows * self.columns

    def extent(self, axis: int, outputs: int) -> int:
        """How many input rows or columns this many outputs read."""
        window = self.window
        return (outputs - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1

    def runs(self, groups: int = 1) -> int:
        """A run is the inputs of a window that lie side by side: one of its rows, or a single pixel's."""
        size_y, size_x = self.window.size
        return size_y if groups == 1 and self.window.dilation[1] == 1 else size_y * size_x

    @property
    def reads_padding(self) -> bool:
        return (
            any(self.window.before)
            or self.extent(0, self.rows) > self.height
            or self.extent(1, self.columns) > self.width
        )


class Form(NamedTuple):
    """The input as the tiles read it: how it is staged, its element size, and what stands for a real zero."""

    staging: int
    itemsize: int
    zero: int

    @classmethod
    def of(cls, source: Value, arithmetic: int, variant: Variant) -> Form:
        if source.dtype == np.float32:
            return cls(Staging.AS_IT_IS, 4, 0)
        if source.dtype == np.int16:
            return cls(Staging.AS_IT_IS, 2, 0)
        signed = source.dtype == np.int8
        if arithmetic not in (Arithmetic.QUADS, Arithmetic.MIXED):
            return cls(Staging.FLIPPED_AND_WIDENED if signed else Staging.WIDENED, 2, source.zero_point + 128 * signed)
        if signed == variant.signed_quad_inputs:
            return cls(Staging.AS_IT_IS, 1, source.zero_point)
        return cls(Staging.FLIPPED, 1, source.zero_point + (128 if signed else -128))

    @property
    def padding(self) -> int:
        return int.from_bytes(
            (self.zero % 256).to_bytes(self.itemsize, "little") * (4 // self.itemsize), "little", signed=True
        )


class Blocks:
    """Blocks of at most `most_pixels` outputs. `pixel_bytes` is for an input whose pixels lie apart."""

    def __init__(self, geometry: Geometry, form: Form, most_pixels: int, in_place: bool, pixel_bytes: int = 0) -> None:
        self.geometry, self._form, self._in_place = geometry, form, in_place
        self.rows = min(max(most_pixels // geometry.columns, 1), geometry.rows)
        self.columns = geometry.columns if 2 * geometry.columns <= 3 * most_pixels else most_pixels
        self.pixels = self.rows * self.columns
        self.grain = geometry.columns if self.rows > 1 else 1
        self.units = geometry.pixels // self.grain
        self.pixel_bytes = pixel_bytes or geometry.channels * form.itemsize
        self.row_bytes = (geometry.width if in_place else geometry.extent(1, self.columns)) * self.pixel_bytes
        self.staged_bytes = 0 if in_place else round_up(geometry.extent(0, self.rows) * self.row_bytes + 128)

    def pixel_offsets(self) -> Array:
        stride_y, stride_x = self.geometry.window.stride
        across = np.arange(self.columns, dtype=np.int64) * (stride_x * self.pixel_bytes)
        if self.rows > 1:
            across = np.add.outer(np.arange(self.rows) * (stride_y * self.row_bytes), across)
        return across.astype(np.int32).ravel()

    def word_offsets(self, groups: int, length: int) -> Array:
        """Where each `length` inputs of each run of each group's window lie, from the start of the window."""
        geometry, itemsize = self.geometry, self._form.itemsize
        (size_y, size_x), (dilation_y, dilation_x) = geometry.window.size, geometry.window.dilation
        runs = geometry.runs(groups)
        run_bytes = size_y * size_x * (geometry.channels // groups) // runs * itemsize
        offsets = np.arange(0, run_bytes, length * itemsize)
        if runs > size_y:
            offsets = np.add.outer(np.arange(size_x) * (dilation_x * self.pixel_bytes), offsets)
        if size_y > 1:
            offsets = np.add.outer(np.arange(size_y) * (dilation_y * self.row_bytes), offsets)
        if groups > 1:
            offsets = np.add.outer(np.arange(groups) * run_bytes, offsets)
        return offsets.astype(np.int32).ravel()

    def layout(self) -> dict[str, Any]:
        geometry, window = self.geometry, self.geometry.window
        source_pixel = self.pixel_bytes // (2 if self._form.staging >= Staging.WIDENED else 1)
        return {
            "height": geometry.height,
            "width": geometry.width,
            "pixel_bytes": source_pixel,
            "row_bytes": geometry.width * source_pixel,
            "rows": geometry.rows,
            "columns": geometry.columns,
            "stride_y": window.stride[0],
            "stride_x": window.stride[1],
            "reach_y": geometry.extent(0, 1),
            "reach_x": geometry.extent(1, 1),
            "top": window.before[0],
            "left": window.before[1],
            "block_rows": self.rows,
            "block_columns": self.columns,
            "grain": self.grain,
            "units": self.units,
            "staging": Staging.IN_PLACE if self._in_place else self._form.staging,
            "padding": self._form.padding,
            "staged_row_bytes": self.row_bytes,
            "staged_bytes": self.staged_bytes,
        }
