"""One of a model's inputs, from any kind of file or array."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from armpy.prediction.errors import InputError, OptionError
from armpy.prediction.inputs.arrays import as_input, load_npy, made_up
from armpy.prediction.inputs.geometry import FITS, Frame, Geometry, fit_picture
from armpy.prediction.inputs.pictures import Picture, from_array, from_image, open_picture, picture_suffixes
from armpy.prediction.inputs.scaling import Scaling, scaling_by_graph
from armpy.prediction.inputs.sounds import RATES, SOUND_SUFFIXES, Sound, Windows, decode_sound, in_windows, sample_axis
from armpy.prediction.inputs.text import TEXT_SUFFIXES, read_text
from armpy.prediction.model import Model
from armpy.prediction.normalization import NORMALIZATIONS, Normalization
from armpy.prediction.yolo_layouts import yolo_layout
from armpy.quantization import saturate
from armpy.value import Array, Shape, container_of

_USUAL_SIZE = (224, 224)
_USUAL_RATE = 16_000
_SHORTEST_CLIP_SECONDS = 0.15  # rows of features, such as MFCCs, are shorter


class File(NamedTuple):
    """A file that is already in memory. Its name's ending tells its kind."""

    name: str
    content: bytes


Source: TypeAlias = str | os.PathLike[str] | File | Array | Image.Image


class Reading(NamedTuple):
    """How a file becomes an input. What is not set comes from the model."""

    normalize: str | Normalization | None = None
    mean: Sequence[float] = ()
    std: Sequence[float] = ()
    quantize: bool = False
    fit: str | None = None
    white: float | None = None
    rate: int | None = None

    def check(self) -> None:
        if self.normalize and (len(self.mean) or len(self.std)):
            raise OptionError("give --normalize, or --mean and --std, but not both")
        if not all(map(math.isfinite, [*self.mean, *self.std])) or 0 in self.std:
            raise OptionError("--mean and --std do not give finite pixels")
        if isinstance(self.normalize, str) and self.normalize not in NORMALIZATIONS:
            raise OptionError(f"--normalize is one of {', '.join(NORMALIZATIONS)}, not {self.normalize!r}")
        if self.fit not in (None, *FITS):
            raise OptionError(f"--fit is one of {', '.join(FITS)}, not {self.fit!r}")
        if self.white is not None and not 0 < self.white < math.inf:
            raise OptionError("--white must be positive and finite")
        if self.rate is not None and self.rate not in RATES:
            raise OptionError(f"--rate is from {RATES[0]} to {RATES[-1]} samples a second")

    def normalization(self) -> Normalization | None:
        if len(self.mean) or len(self.std):
            return Normalization("given", tuple(self.mean) or (0,), tuple(self.std) or (1,))
        return NORMALIZATIONS[self.normalize] if isinstance(self.normalize, str) else self.normalize


class FittedPicture(NamedTuple):
    """`pixels` are the bytes that the model sees, and `original` decodes the picture at its full size."""

    pixels: Array
    frame: Frame
    scaling: Scaling
    fit: str
    original: Callable[[], Picture]


class Feed(NamedTuple):
    """`array` is the first window of a sound."""

    array: Array
    origin: str
    notes: Sequence[str] = ()
    picture: FittedPicture | None = None
    windows: Windows | None = None


def kind_of(name: str) -> str | None:
    """One of "array", "text", "sound" and "picture", by the name's ending."""
    suffix = os.path.splitext(name)[1].lower()
    if suffix == ".npy":
        return "array"
    if suffix in TEXT_SUFFIXES or suffix in SOUND_SUFFIXES:
        return "text" if suffix in TEXT_SUFFIXES else "sound"
    return "picture" if suffix in (".png", ".jpg") or suffix in picture_suffixes() else None


class InputReader:
    def __init__(self, model: Model, position: int, reading: Reading) -> None:
        self._model, self._position, self._reading = model, position, reading
        self.wanted, self._traits = model.inputs[position], model.metadata.input(position)
        self.geometry = Geometry.of(self.wanted, self._traits.size)
        self._rate = reading.rate or self._traits.rate
        self._sample_axis = sample_axis(self.wanted, self._rate)
        self._tables: dict[Normalization, Array] = {}

    def takes(self, kind: str | None) -> bool:
        if kind in ("picture", "sound"):
            return (self.geometry if kind == "picture" else self._sample_axis) is not None
        return kind is not None

    def read(self, source: Source) -> Feed:
        self._check_is_tensor()
        white = self._reading.white
        if isinstance(source, Image.Image):
            copy = source.copy()
            return self._picture("a picture", lambda _: from_image("the picture", copy, white))
        if isinstance(source, (str, os.PathLike)):
            source = File(Path(source).name, Path(source).read_bytes())
        if not isinstance(source, File):
            return self._from_memory(np.asarray(source))
        name, content = source
        kind = kind_of(name) or ("picture" if self._sample_axis is None else "sound")
        if kind == "array":
            return self._array(name, load_npy(name, content))
        if kind == "text":
            array, how = read_text(name, content, self.wanted.value.like(self._shape_of_text()))
            return self._array(name, array, ", " + how if how else "", floats_are_real=False)
        if kind == "sound":
            return self._sound(name, lambda: decode_sound(name, content, self._rate, self._traits.channels))
        return self._picture(name, functools.partial(open_picture, name, content, white))

    def made_up(self) -> Feed:
        self._check_is_tensor()
        return Feed(*made_up(self.wanted.value.like(self.usual_shape)))

    def _check_is_tensor(self) -> None:
        if container := container_of((value := self.wanted.value).dtype):
            raise OptionError(f"input {value.name!r} is no tensor but ONNX's {container}; run it with armpy.onnx")

    @functools.cached_property
    def usual_shape(self) -> Shape:
        """The recorded shape, with sizes for the axes that it leaves open."""
        shape = tuple(1 if extent < 0 else extent for extent in self.wanted.value.shape)
        if self.geometry and self.geometry.rank == 4:
            return self.geometry.sized_for(_USUAL_SIZE).shape
        if self._rate in RATES and (axis := self._sample_axis) is not None and shape[axis] == 1:
            return (*shape[:axis], self._rate or 1, *shape[axis + 1 :])
        return shape

    @functools.cached_property
    def scaling(self) -> Scaling:
        assert self.geometry
        channels, stated = self.geometry.channels, self._traits.normalization
        value = self.wanted.value
        if given := self._reading.normalization():
            return Scaling(given, "the options")
        if stated and stated.suits(channels) and (value.dtype.kind == "f" or value.quantization):
            return Scaling(stated, "the model's metadata")
        found = scaling_by_graph(value, channels, self._model.first_reader(self._position, self.usual_shape))
        return Scaling(NORMALIZATIONS["unit"], "YOLO's convention") if not found.source and self._is_yolo else found

    @functools.cached_property
    def fit(self) -> str:
        metadata = self._model.metadata
        if self._reading.fit or metadata.task == "classify":
            return self._reading.fit or "crop"
        return "letterbox" if (metadata.task or self._is_yolo) and metadata.head != "RTDETRDecoder" else "stretch"

    @functools.cached_property
    def _is_yolo(self) -> bool:
        assert self.geometry
        sized = self.geometry.sized_for(_USUAL_SIZE)
        shapes = self._model.output_shapes(self._position, sized.shape)
        return yolo_layout(shapes, sized.height, sized.width, self._model.metadata) is not None

    def normalized(self, pixels: Array, normalization: Normalization) -> Array:
        """The input for a fitted picture. A table of the 256 results is several times as quick as the arithmetic."""
        assert self.geometry
        height, width, channels = pixels.shape
        if normalization not in self._tables:
            self._tables[normalization] = self._table(normalization, channels)
        table, geometry = self._tables[normalization], self.geometry._replace(height=height, width=width)
        if self._traits.is_bgr and channels > 1:
            pixels = pixels[..., [2, 1, 0, 3][:channels]]
        starts = np.arange(channels, dtype=np.uint16) * 256
        if geometry.channels_first:
            places = np.add(np.moveaxis(pixels, 2, 0), starts.reshape(-1, 1, 1), order="C")
        else:
            places = pixels.reshape(height, -1) + np.tile(starts, width)  # NumPy is slow along a short axis
        return table.take(places).reshape(geometry.shape)

    def _table(self, normalization: Normalization, channels: int) -> Array:
        value = self.wanted.value
        numbers = normalization.apply(np.arange(256).repeat(channels).reshape(256, channels))
        if value.dtype.kind in "iu" and not value.quantization:
            numbers = saturate(np.rint(numbers), value.dtype)
        return np.ascontiguousarray(value.encode(numbers).T)

    def _from_memory(self, array: Array) -> Feed:
        """Bytes with no batch axis are a picture, and a row of floats that the input does not fit is a sound."""
        is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4) and len(array) > 1)
        if self.geometry and array.dtype == np.uint8 and is_picture:
            return self._picture("an array", lambda _: from_array("the array", array, None))
        if self.takes("sound") and array.ndim == 1 and array.dtype.kind == "f" and self._rate:
            rate = self._rate
            return self._sound("an array", lambda: Sound(array[:, np.newaxis], rate, rate))
        return self._array("an array", array)

    def _shape_of_text(self) -> Shape:
        """The count of values sets the last axis that has no recorded size, unless that is a picture's side."""
        shape = self.usual_shape
        unknown = [axis for axis, extent in enumerate(self.wanted.value.shape) if extent < 0 and shape[axis] == 1]
        return tuple(-1 if [axis] == unknown[-1:] else extent for axis, extent in enumerate(shape))

    def _array(self, name: str, array: Array, how: str = "", floats_are_real: bool = True) -> Feed:
        real = self._reading.quantize or (floats_are_real and array.dtype.kind == "f")
        real = real and self.wanted.value.quantization is not None
        return Feed(as_input(name, array, self.wanted, real), f"{name}{how}{', quantized' if real else ''}")

    def _picture(self, name: str, decode: Callable[[int | None], Picture]) -> Feed:
        if not (geometry := self.geometry):
            decode(1)  # a file that is no picture has that as its fault
            value = self.wanted.value
            raise InputError(f"input {value.name!r} is {value}, which is not one picture; give a .npy file")
        picture = decode(max(geometry.height, geometry.width) if geometry.height and geometry.width else None)
        pixels, frame = fit_picture(picture, geometry.sized_for(picture.size), self.fit)
        normalization, source = self.scaling
        origin = name + {"letterbox": ", letterboxed", "crop": ", cropped"}.get(self.fit, "")
        origin += f", with {normalization.name} normalization ({f'from {source}' if source else 'a guess'})"
        fitted = FittedPicture(pixels, frame, self.scaling, self.fit, lambda: decode(None))
        return Feed(self.normalized(pixels, normalization), origin, picture.notes, fitted)

    def _sound(self, name: str, decode: Callable[[], Sound]) -> Feed:
        value = self.wanted.value
        if self._sample_axis is None:
            advice = ", or --rate if it takes samples" if sample_axis(self.wanted, _USUAL_RATE) is not None else ""
            raise InputError(
                f"input {value.name!r} is {value}, which is not one row of float or 16-bit samples; "
                f"give the features that the model takes as a .npy file{advice}"
            )
        if self._rate is not None and self._rate not in RATES:
            raise OptionError(f"the model asks for {self._rate} samples a second, which is out of range; give --rate")
        sound = decode()
        windows = in_windows(name, sound, self.wanted, self._sample_axis, self._traits.channels)
        origin, first = f"{name}, at {sound.rate} Hz", windows.arrays[0]
        origin += f", resampled from {sound.recorded_rate}" if sound.rate != sound.recorded_rate else ""
        if len(windows.arrays) > 1:
            origin += f", in {len(windows.arrays)} windows"
        elif first.size > len(sound.samples) * self._traits.channels:
            origin += f", padded from {len(sound.samples)} samples"
        notes = [*sound.notes]
        if not self._rate:
            notes.append(f"the model does not state a sample rate, so {name} kept its {sound.rate} Hz; --rate sets one")
            if first.size < _SHORTEST_CLIP_SECONDS * _USUAL_RATE and self.wanted.signature[self._sample_axis] > 0:
                notes.append(f"its input has only {first.size} values: if they are features, give them as a .npy file")
        return Feed(first, origin, notes, windows=windows)
