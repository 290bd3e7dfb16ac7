"""Windows and rows, as the kernels take them."""

from __future__ import annotations

from typing import Any, NamedTuple

from armpy._kernels.signatures.codes import TRAITS, Arithmetic, Staging
from armpy._kernels.signatures.common import Rows
from armpy._kernels.signatures.gemm import Form
from armpy._kernels.sizes import holds
from armpy.backends.cpu.machine import Variant
from armpy.layers.window import Window
from armpy.value import Value, is_float32

_POINT = Window((1, 1), (1, 1), (1, 1), (0, 0), (0, 0))


class Geometry(NamedTuple):
    """A 2-D window sliding over some images. One that is `turned` has the layer's rows as its columns."""

    images: int
    height: int
    width: int
    channels: int
    rows: int
    columns: int
    window: Window
    turned: bool = False

    @classmethod
    def upright(cls, source: Value, target: Value, window: Window) -> Geometry:
        images, height, width, channels = source.shape
        return cls(images, height, width, channels, target.shape[1], target.shape[2], window)

    @classmethod
    def of(cls, source: Value, target: Value, window: Window) -> Geometry:
        """With rows that are as long as they can be, since the kernels work along them."""
        images, height, width, channels = source.shape
        if window.size == window.stride == (1, 1) and not any(window.before + window.after):
            return cls.pointwise(images * height * width, channels)
        if window.size[1] == 1 and width == target.shape[2] == 1 and not window.before[1]:
            return cls(images, 1, height, channels, 1, target.shape[1], Window(*[pair[::-1] for pair in window]), True)
        return cls.upright(source, target, window)

    @classmethod
    def pointwise(cls, pixels: int, channels: int) -> Geometry:
        return cls(1, 1, pixels, channels, 1, pixels, _POINT)

    @property
    def is_pointwise(self) -> bool:
        return self.window is _POINT

    @property
    def pixels(self) -> int:
        return self.images * self.rows * self.columns

    @property
    def fields(self) -> dict[str, Any]:
        """Those of a `Sliding`."""
        window, fields = self.window, {"images": self.images, "channels": self.channels}
        fields["height"], fields["width"] = self.height, self.width
        fields["rows"], fields["columns"] = self.rows, self.columns
        fields["size_y"], fields["size_x"] = window.size
        fields["stride_y"], fields["stride_x"] = window.stride
        fields["dilation_y"], fields["dilation_x"] = window.dilation
        fields["top"], fields["left"] = window.before
        return fields

    def extent(self, axis: int, outputs: int) -> int:
        """How many input rows or columns this many outputs read."""
        window = self.window
        return (outputs - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1

    def runs(self, groups: int = 1) -> int:
        """A run is the inputs of a window that lie side by side: one of its rows, or a single pixel's."""
        size_y, size_x = self.window.size
        return size_y if groups == 1 and self.window.dilation[1] == 1 else size_y * size_x

    def rows_of(self, source: Value, target: Value) -> Rows | None:
        """For a step whose second operand is the source."""
        if self.is_pointwise:
            return aligned_rows(target, source, 1 << 1)
        if self.turned or not holds(self.images == 1):
            return None
        return Rows(
            height=self.rows,
            pixels=self.columns,
            target_bytes=target.nbytes,
            source_height=self.height,
            source_bytes=source.nbytes,
            sources=1 << 1,
            stride=self.window.stride[0],
            reach=self.extent(0, 1),
            top=self.window.before[0],
        )


def aligned_rows(target: Value, source: Value, sources: int) -> Rows | None:
    """For a step whose rows are the same in its sources: those of images, or else the last axis."""
    shape = target.shape
    if len(shape) < 2:
        return None
    pixels, count = shape[-2] if len(shape) > 3 else 1, 1
    for size in shape[: -2 if len(shape) > 3 else -1]:
        count *= size
    return Rows(
        height=count,
        pixels=pixels,
        target_bytes=target.nbytes,
        source_height=count,
        source_bytes=source.nbytes,
        sources=sources,
    )


PLAIN_FLOATS = Form(staging=Staging.AS_IT_IS, itemsize=4, padding=0)


def form_of(source: Value, arithmetic: Arithmetic, variant: Variant) -> tuple[Form, int]:
    """The input as the tiles read it, and what then stands for a real zero."""
    if arithmetic == Arithmetic.DOT_BF16:
        return Form(staging=Staging.ROUNDED, itemsize=2, padding=0), 0
    if is_float32(source):
        return PLAIN_FLOATS, 0
    signed = source.dtype.char == "b"
    if source.dtype.char == "h":
        staging, itemsize, zero = Staging.AS_IT_IS, 2, 0
    elif TRAITS[arithmetic].inputs_per_lane == 2 or arithmetic == Arithmetic.DOT_PAIRED_I16:
        staging = Staging.FLIPPED_AND_WIDENED if signed else Staging.WIDENED
        itemsize, zero = 2, source.zero_point + 128 * signed
    elif signed == variant.signed_dot_i8:
        staging, itemsize, zero = Staging.AS_IT_IS, 1, source.zero_point
    else:
        staging, itemsize, zero = Staging.FLIPPED, 1, source.zero_point + (128 if signed else -128)
    padding = int.from_bytes((zero % 256).to_bytes(itemsize, "little") * (4 // itemsize), "little", signed=True)
    return Form(staging=staging, itemsize=itemsize, padding=padding), zero
