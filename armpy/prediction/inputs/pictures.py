"""Decode a picture to 8 bits a channel."""

from __future__ import annotations

import functools
import io
import re
import sys
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from armpy.prediction.errors import InputError
from armpy.value import Array

_NOT_PICTURES = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")  # Pillow knows these, but needs more to decode them
_ONE_PICTURE = ("MPO", "PSD")  # their further frames are a camera's previews, or layers
_WHITE_IS_ZERO, _RGB = 0, 2  # TIFF's photometric interpretations. Black is zero is between them.
_DEPTHS = (8, 10, 12, 14, 16, 24, 31, 32)
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|[RGBA]);16([BLN])")
_OVERSAMPLING = 2  # with less, the coarse filter of a JPEG's own scaling shows in the answers
_OVERSHOOT = 2  # filters and highlights take a float picture past 1
_UNDERSHOOT = 0.1


class Picture(NamedTuple):
    """`image` is upright, and may be smaller than `size`, which is the file's own width and height."""

    image: Image.Image
    size: tuple[int, int]
    notes: tuple[str, ...] = ()


@functools.cache
def picture_suffixes() -> frozenset[str]:
    known = Image.registered_extensions().items()
    return frozenset(suffix for suffix, kind in known if kind in {*Image.OPEN, "MPO"} and kind not in _NOT_PICTURES)


def open_picture(name: str, content: bytes, white: float | None = None, enough: int | None = None) -> Picture:
    """A JPEG is decoded at a half, a quarter or an eighth of its size, if both sides keep twice `enough` pixels."""
    try:
        picture, has_frames = _decoded(name, content, white, enough)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file ends in any of a dozen kinds
        cause = "" if isinstance(error, UnidentifiedImageError) else f": {error}"
        raise InputError(f"{name} is not a .npy, sound or text file, or a readable picture{cause}") from error
    note = f"{name} has several frames or pages, and only the first is read"
    return picture._replace(notes=(*picture.notes, note)) if has_frames else picture


def _decoded(name: str, content: bytes, white: float | None, enough: int | None) -> tuple[Picture, bool]:
    """The first frame, and whether there are more."""
    try:
        image = Image.open(io.BytesIO(content))
    except UnidentifiedImageError:
        if content[:4] not in TiffImagePlugin.PREFIXES:
            raise
        return _other_tiff(name, content, white)
    has_more = image.format not in _ONE_PICTURE and getattr(image, "is_animated", False)
    if (deep := _deep_colour(image, content, white)) is not None:
        return from_array(name, deep, white), has_more
    width, height = image.size
    if enough:
        image.draft(None, (_OVERSAMPLING * enough,) * 2)
    drafted = image.size
    picture = from_image(name, image, white)
    return picture._replace(size=(width, height) if picture.size == drafted else (height, width)), has_more


def from_image(name: str, image: Image.Image, white: float | None) -> Picture:
    """It turns `image` upright in place."""
    if 0 in image.size:
        raise InputError(f"{name} has no pixels")
    tags = dict(getattr(image, "tag_v2", {}))
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] not in "IF":
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return Picture(image if image.mode == mode else image.convert(mode), image.size)
    samples = np.asarray(image)
    if tags.get(TiffImagePlugin.BITSPERSAMPLE) == (12,):
        white = white or 4095
    elif tags and image.mode == "I" and tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,)) == (1,):
        samples = samples.view(np.uint32)
    return _black_as_zero(from_array(name, samples, white), tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION))


def _black_as_zero(picture: Picture, photometric: int | None) -> Picture:
    is_inverted = photometric == _WHITE_IS_ZERO and picture.image.mode == "L"
    return picture._replace(image=ImageOps.invert(picture.image)) if is_inverted else picture


def from_array(name: str, samples: Array, white: float | None) -> Picture:
    """Rows, columns and perhaps channels, of any depth. A second or a fourth channel is alpha."""
    samples = np.atleast_3d(samples)
    if samples.ndim != 3 or samples.shape[2] > 4 or not samples.size or samples.dtype.kind not in "iuf":
        raise InputError(f"{name} holds {samples.dtype}{list(samples.shape)}, which is not one grey or RGB picture")
    pixels, note = samples, None
    if samples.dtype != np.uint8:
        colours, alpha = np.split(samples, [1 if samples.shape[2] < 3 else 3], axis=2)
        pixels, note = _to_bytes(name, colours, white)
        pixels = np.dstack([pixels, _to_bytes(name, alpha, None)[0]])
    image = Image.fromarray(pixels if pixels.shape[2] > 1 else pixels[..., 0])
    image = image.convert("RGBA") if image.mode == "LA" else image
    return Picture(image, image.size, (note,) if note else ())


def _to_bytes(name: str, samples: Array, white: float | None) -> tuple[Array, str | None]:
    """Files seldom say which value is white. It is taken as the end of the smallest usual range that holds them all."""
    is_float, black, note = samples.dtype.kind == "f", 0.0, None
    known = np.abs(samples) < np.float32(1e10) if is_float else np.True_  # not NaN, or a mark for no data
    low, high = (float(end(samples, initial=0, where=known)) for end in (np.min, np.max))
    if white is None:
        bits = next((bits for bits in _DEPTHS if high < 1 << bits), None)
        if bits is None or low < -_UNDERSHOOT * high:
            black, white = low, high
            note = f"{name} runs from {low:.4g} to {high:.4g}, which are taken as black and white"
        elif is_float and high <= _OVERSHOOT:
            white = 1
        else:
            white = (1 << bits) - 1
            if bits not in ((8,) if is_float else (8 * samples.itemsize, 16)) and high:
                note = f"{name} goes up to {high:.0f}, so it is read as {bits} bits, with {white} as white"
    shares = (np.where(known, samples, black) - black) / (white - black + (not is_float))
    pixels = np.clip(np.rint(shares * 255) if is_float else shares * 256, 0, 255).astype(np.uint8)
    return pixels, note and f"{note}; --white sets another value"


def _deep_colour(image: Any, content: bytes, white: float | None) -> Array | None:
    """All 16 bits of a colour picture. Pillow keeps the high bytes, and gives the low ones for the other byte order."""

    def swapped(arguments: Any) -> Any:
        mode, *rest = [arguments] if isinstance(arguments, str) else arguments or [""]
        if not (match := _DEEP_COLOUR.fullmatch(str(mode))):
            return None
        order = "L" if match[2] == "B" or (match[2] == "N" and sys.byteorder == "big") else "B"
        return f"{match[1]};16{order}" if isinstance(arguments, str) else (f"{match[1]};16{order}", *rest)

    if image.format not in ("PNG", "TIFF") or not image.tile or not all(swapped(tile.args) for tile in image.tile):
        return None
    halves: list[Any] = [Image.open(io.BytesIO(content)) for _ in range(2)]
    halves[1].tile = [tile._replace(args=swapped(tile.args)) for tile in image.tile]
    high, low = (np.asarray(ImageOps.exif_transpose(half), np.uint16) for half in halves)
    return None if white is None and high[..., :3].max() >= 1 << 6 else np.asarray(high << 8 | low)


def _other_tiff(name: str, content: bytes, white: float | None) -> tuple[Picture, bool]:
    """The first page, and whether there are more. Pillow has no float or 32-bit colour, and no 64-bit grey."""
    import tifffile  # it is slow to import

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page, has_more = file.pages.first, file.pages.is_multipage
        if page.size > 4 * (Image.MAX_IMAGE_PIXELS or page.size):
            raise ValueError(f"it has {page.size} samples, which is too many")
        if page.photometric > _RGB:
            raise ValueError("its colours are neither grey nor RGB")
        samples = np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray()
        orientation = int(page.tags.valueof(ExifTags.Base.Orientation, 1))
    if page.samplesperpixel in (2, 4) and not any(page.extrasamples):  # the last band is not alpha
        samples = samples[..., :-1]
    image, _, notes = _black_as_zero(from_array(name, samples, white), page.photometric)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return Picture(image, image.size, notes), has_more
