"""Fit a picture to an input, and find the way back from the input's coordinates."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from armpy.prediction.errors import InputError
from armpy.prediction.inputs.pictures import Picture
from armpy.prediction.model import Input
from armpy.value import Array, Shape

FITS = ("stretch", "letterbox", "crop")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LETTERBOX_GREY = 114  # what YOLO is trained with
_STRIDE = 32
_LONGEST_FREE_SIDE = 1280


class Geometry(NamedTuple):
    """An input that is one picture. A side of 0 is left to the picture."""

    height: int
    width: int
    channels: int
    channels_first: bool
    rank: int

    @classmethod
    def of(cls, wanted: Input, size: tuple[int, int] | None = None) -> Geometry | None:
        """`size` is for sides that the model leaves open."""
        value = wanted.value
        if value.rank not in (2, 3, 4) or value.dtype.kind not in "iuf":
            return None
        extents = [0 if free < 0 and n <= 1 else n or -1 for n, free in zip(value.shape, wanted.signature, strict=True)]
        *batch, a, b, c = (1, *extents) if value.rank < 3 else extents
        if math.prod(batch) not in (0, 1) or -1 in extents:
            return None
        height, width = size or (0, 0)
        if value.rank > 2 and c in _MODES:
            return cls(a or height, b or width, c, False, value.rank)
        if a in _MODES and 1 not in (b, c) and (value.rank == 4 or 0 not in (b, c)):
            return cls(b or height, c or width, a, True, value.rank)
        if value.rank == 3 and a == 0 and min(b, c) > 1:  # the axis that is open is the batch's
            return cls(b, c, 1, True, 3)
        return None

    def sized_for(self, size: tuple[int, int]) -> Geometry:
        """Open sides follow the picture's width and height, in the multiples that networks with strides need."""
        width, height = size
        scale = self.height / height or self.width / width or min(_LONGEST_FREE_SIDE / max(size), 1)
        height, width = (max(round(side * scale / _STRIDE), 1) * _STRIDE for side in (height, width))
        return self._replace(height=self.height or height, width=self.width or width)

    @property
    def shape(self) -> Shape:
        sides = self.height, self.width
        return (
            (1, self.channels, *sides)[-self.rank :]
            if self.channels_first
            else (1, *sides, self.channels)[-self.rank :]
        )


class Frame(NamedTuple):
    """Where a picture of this size lies in the input, in shares of the input. A cropped one reaches outside it."""

    width: int
    height: int
    left: float = 0
    top: float = 0
    right: float = 1
    bottom: float = 1

    def shares(self, points: Array) -> Array:
        """From (x, y) as shares of the input to shares of the picture."""
        return np.asarray((points - (self.left, self.top)) / (self.right - self.left, self.bottom - self.top))

    def pixels(self, points: Array) -> Array:
        return np.asarray(self.shares(points) * (self.width, self.height))

    def without_bars(self, plane: Array) -> Array:
        """The part of an array over the whole input, rows first, that lies on the picture."""
        rows, columns = plane.shape[:2]
        top, left = (min(round(max(share, 0) * n), n - 1) for share, n in ((self.top, rows), (self.left, columns)))
        return plane[top : max(round(self.bottom * rows), top + 1), left : max(round(self.right * columns), left + 1)]

    def seen(self) -> tuple[int, int, int, int]:
        """The picture's pixels that the model saw: left, top, right and bottom."""
        corners = np.clip(self.pixels(np.array([[0, 0], [1, 1]])), 0, (self.width, self.height))
        left, top, right, bottom = corners.round().astype(int).ravel().tolist()
        return left, top, max(right, left + 1), max(bottom, top + 1)


def fit_picture(picture: Picture, geometry: Geometry, fit: str) -> tuple[Array, Frame]:
    """Rows, columns and channels of bytes. What is transparent becomes white, unless the input has alpha."""
    image, mode, size = picture.image, _MODES[geometry.channels], (geometry.width, geometry.height)
    if math.prod(size) > (Image.MAX_IMAGE_PIXELS or math.inf):
        raise InputError(f"the model asks for a picture of {size[0]} by {size[1]} pixels, which is too large")
    if image.mode == "RGBA" != mode:
        image = on_white(image)
    image = image if image.mode == mode else image.convert(mode)
    scales = [side / own for side, own in zip(size, picture.size, strict=True)]
    scale = min(scales) if fit == "letterbox" else max(scales)
    width, height = size if fit == "stretch" else (max(round(own * scale), 1) for own in picture.size)
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    frame = Frame(*picture.size, left / size[0], top / size[1], (left + width) / size[0], (top + height) / size[1])
    if (width, height) == size:
        fitted = image.resize(size, Image.Resampling.BILINEAR)
    elif fit == "letterbox":
        fitted = Image.new(mode, size, (_LETTERBOX_GREY,) * geometry.channels)
        fitted.paste(image.resize((width, height), Image.Resampling.BILINEAR), (left, top))
    else:
        seen = np.clip(frame.shares(np.array([[0, 0], [1, 1]])), 0, 1) * image.size
        fitted = image.resize(size, Image.Resampling.BILINEAR, tuple(seen.ravel().tolist()))
    return np.asarray(fitted).reshape(geometry.height, geometry.width, geometry.channels), frame


def on_white(image: Image.Image) -> Image.Image:
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("RGB")
