"""A picture as a model's input."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import click
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from armpy.quantization import saturate
from armpy.value import Array, Value

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LOOSEST_FIT = 0.25


class Normalization(NamedTuple):
    """The model gets (pixel / 255 - mean) / std, with one number for all channels or one for each."""

    name: str
    mean: Sequence[float]
    std: Sequence[float]

    def apply(self, pixels: Array) -> Array:
        channels = pixels.shape[-1]
        if not {len(self.mean), len(self.std)} <= {1, channels}:
            raise click.UsageError(f"the {self.name} normalization does not fit a picture with {channels} channels")
        return np.asarray((pixels / 255 - self.mean) / self.std)

    def misfit(self, low: float, high: float) -> float:
        """How far its results' range is from this one, as a share of their size."""
        ends = self.apply(np.array([[0] * 3, [255] * 3]))
        return float((abs(ends.min() - low) + abs(ends.max() - high)) / np.ptp(ends))


NORMALIZATIONS = {
    normalization.name: normalization
    for normalization in (
        Normalization("imagenet", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        Normalization("unit", (0,), (1,)),
        Normalization("signed", (0.5,), (0.5,)),
        Normalization("raw", (0,), (1 / 255,)),
    )
}


def open_picture(name: str, content: bytes) -> Image.Image:
    """Upright, and with 8 bits a channel."""
    try:
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        upright.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "" if isinstance(error, UnidentifiedImageError) else f": {error}"
        raise click.ClickException(f"{name} is not a .npy, .wav or text file, or a readable picture{cause}") from error
    if upright.mode.startswith("I"):  # Pillow would clip 16-bit greys at 255
        return Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return upright.convert("RGBA" if upright.has_transparency_data else "RGB")


def picture_as_input(
    picture: Image.Image, value: Value, normalization: Normalization | None
) -> tuple[Array, Normalization]:
    """The picture stretched to the input's size and in its type, and the normalization that was used."""
    height, width, channels, channels_first = _geometry(value)
    stretched = picture.convert(_MODES[channels]).resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(stretched).reshape(height, width, channels)
    normalization = normalization or _likeliest(value, channels)
    numbers = normalization.apply(pixels)
    if value.dtype.kind in "iu" and not value.quantization:
        numbers = saturate(np.rint(numbers), value.dtype)
    array = value.encode(numbers.transpose(2, 0, 1) if channels_first else numbers)
    return array.reshape(value.shape), normalization


def _geometry(value: Value) -> tuple[int, int, int, bool]:
    """Height, width, channels, and whether the channels come first."""
    if value.rank in (2, 3, 4) and value.dtype.kind in "iuf":
        *batch, a, b, c = (1, *value.shape) if value.rank < 3 else value.shape
        if math.prod(batch) == 1 and value.rank > 2 and c in _MODES and min(a, b) > 0:
            return a, b, c, False
        if math.prod(batch) == 1 and a in _MODES and min(b, c) > 1:
            return b, c, a, True
    raise click.ClickException(f"input {value.name!r} is {value}, which is not one picture; give a .npy file")


def _likeliest(value: Value, channels: int) -> Normalization:
    """A quantized input's range tells what the model was calibrated on. A float input tells nothing."""
    if value.dtype.kind == "f":
        return NORMALIZATIONS["imagenet" if channels == 3 else "unit"]
    if not value.quantization:
        return NORMALIZATIONS["raw"]
    limits = np.iinfo(value.dtype)
    low, high = value.decode(np.array([limits.min, limits.max])).tolist()
    fitting = [each for each in NORMALIZATIONS.values() if len(each.mean) in (1, channels)]
    best = min(fitting, key=lambda each: each.misfit(low, high))
    if best.misfit(low, high) < _LOOSEST_FIT:
        return best
    return Normalization(f"{low:.3g} to {high:.3g}", (low / (low - high),), (1 / (high - low),))
