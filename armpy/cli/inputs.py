"""A model's inputs, from files or made up."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from armpy.cli.options import EXISTING_FILE, assignments, grouped, words
from armpy.cli.pictures import NORMALIZATIONS, PICTURE_SUFFIXES, Normalization, open_picture, picture_as_input
from armpy.cli.sounds import sound_as_input
from armpy.cli.text import lines_of, read_numbers
from armpy.prediction.model import Input, input_position
from armpy.value import Array, Value, fits

TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
INPUT_SUFFIXES = (".npy", ".wav", *TEXT_SUFFIXES, *PICTURE_SUFFIXES)


class Feed(NamedTuple):
    array: Array
    origin: str
    picture: bytes | None = None
    """The file's contents, if it is one."""


class Reading(NamedTuple):
    """How a file becomes an input."""

    normalize: str | None
    mean: list[float]
    std: list[float]
    quantize: bool

    def normalization(self) -> Normalization | None:
        if not (self.mean or self.std):
            return NORMALIZATIONS.get(self.normalize or "")
        if self.normalize:
            raise click.UsageError("give --normalize, or --mean and --std, but not both")
        return Normalization("given", self.mean or [0], self.std or [1])

    def read(self, name: str, content: bytes, wanted: Input) -> Feed:
        suffix, value = Path(name).suffix.lower(), wanted.value
        if suffix == ".npy":
            array = _load_npy(name, content)
            real = self.quantize or array.dtype.kind == "f"
        elif suffix in TEXT_SUFFIXES:
            array, real = _load_text(name, content, value), self.quantize
        elif suffix == ".wav":
            return Feed(*sound_as_input(name, content, wanted))
        else:
            array, used = picture_as_input(open_picture(name, content), value, self.normalization())
            return Feed(array, f"{name}, with {used.name} normalization", content)
        real = real and value.quantization is not None
        shape = array.shape if array.ndim == value.rank else (1, *array.shape)
        taken = f"input {value.name!r}, {value.like(wanted.signature)}"
        problem = f"{name} holds {array.dtype}{list(array.shape)}, which does not fit {taken}"
        if not fits(shape, wanted.signature):
            raise click.ClickException(f"{problem}; --shape resizes an input")
        if (converted := _converted(array, value, real)) is None:
            raise click.ClickException(problem + ("; for real numbers, add --quantize" if value.quantization else ""))
        return Feed(converted.reshape(shape), f"{name}, quantized" if real else name)


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float]:
    numbers = [click.FLOAT(word, parameter, context) for word in words(text)]
    if not all(map(math.isfinite, numbers)) or (parameter.name == "std" and 0 in numbers):
        raise click.BadParameter(f"{text} does not give finite pixels")
    return numbers


reading_options = grouped(
    "reading",
    Reading,
    click.option(
        "--normalize",
        type=click.Choice(list(NORMALIZATIONS)),
        help="How to scale a picture: by ImageNet's mean and deviation, to 0..1, to -1..1, or to 0..255. "
        "By default, whichever suits the input's type and range.",
    ),
    click.option("--mean", metavar="R,G,B", callback=_numbers, help="Subtract this from pixels in 0..1."),
    click.option("--std", metavar="R,G,B", callback=_numbers, help="Then divide by this."),
    click.option("--quantize", is_flag=True, help="Text and integer files hold real numbers, not stored values."),
)


class Sources(NamedTuple):
    """The files for one run. Those in `files` go, in order, to the inputs that are not named."""

    files: tuple[Path, ...]
    named: dict[str, Path]

    def read(self, inputs: Sequence[Input], reading: Reading) -> list[Feed]:
        """With no files, the data is made up."""
        if not (self.files or self.named):
            return [_made_up(each.value) for each in inputs]
        paths = {input_position(key, [each.value.name for each in inputs]): path for key, path in self.named.items()}
        rest = [position for position in range(len(inputs)) if position not in paths]
        if len(rest) != len(self.files) or len(paths) != len(self.named):
            wanted = ", ".join(f"{each.value.name!r} ({each.value})" for each in inputs) or "none"
            raise click.UsageError(f"give a file for each of the model's inputs, once: {wanted}")
        paths.update(zip(rest, self.files, strict=True))
        return [reading.read(paths[n].name, paths[n].read_bytes(), each) for n, each in enumerate(inputs)]


source_options = grouped(
    "sources",
    Sources,
    click.argument("files", metavar="[INPUT]...", type=EXISTING_FILE, nargs=-1),
    click.option(
        "--input",
        "named",
        multiple=True,
        metavar="NAME=FILE",
        callback=assignments(EXISTING_FILE),
        help="The file for the input with this name or position.",
    ),
)


def _load_npy(name: str, content: bytes) -> Array:
    try:
        return np.lib.format.read_array(io.BytesIO(content))
    except (ValueError, MemoryError) as error:
        raise click.ClickException(f"{name} is not a readable .npy file: {error}") from error


def _load_text(name: str, content: bytes, value: Value) -> Array:
    """The count must be exact, which is what catches a decimal comma, an empty cell or a column of row numbers."""
    array = np.array(lines_of(name, content), str) if value.dtype == object else read_numbers(name, content)
    if array.size != value.size:
        raise click.ClickException(
            f"{name} has {array.size} values, and input {value.name!r}, {value}, takes {value.size}. "
            "A comma separates values, and --shape resizes an input"
        )
    return array.reshape(value.shape)


def _converted(array: Array, value: Value, real: bool) -> Array | None:
    """None if the input cannot hold these elements."""
    if value.dtype == object or array.dtype.kind not in "biufc":
        strings = np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array
        return strings.astype(object) if value.dtype == object and strings.dtype.kind == "S" else None
    if array.dtype.kind == "c" and value.dtype.kind != "c":
        return None
    with np.errstate(all="ignore"):
        if real or value.dtype.kind not in "biu":
            return value.encode(array)
        converted = array.astype(value.dtype)
    return converted if np.array_equal(converted, array) else None


def _made_up(value: Value) -> Feed:
    """Plain integers may be indices or sizes, for which 0 is the safest."""
    if value.dtype.kind == "f" or value.quantization:
        return Feed(value.encode(np.random.default_rng(0).random(value.shape)), "random numbers")
    return Feed(np.full(value.shape, b"" if value.dtype == object else 0, value.dtype), "zeros")
