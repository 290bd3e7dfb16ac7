"""A model's inputs, from files or made up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from armpy.cli.model import Command, Input
from armpy.cli.pictures import NORMALIZATIONS, Normalization, read_picture
from armpy.value import Array, Value, fits


class Feed(NamedTuple):
    array: Array
    origin: str


def normalization_options(command: Command) -> Command:
    """Adds the parameters `normalize`, `mean` and `std`, for `chosen_normalization`."""
    normalize = click.option(
        "--normalize",
        type=click.Choice(list(NORMALIZATIONS)),
        help="How to scale a picture: by ImageNet's mean and deviation, to 0..1, to -1..1, or to 0..255. "
        "By default, whichever suits the input's type and range.",
    )
    mean = click.option("--mean", metavar="R,G,B", callback=_numbers, help="Subtract this from pixels in 0..1.")
    std = click.option("--std", metavar="R,G,B", callback=_numbers, help="Then divide by this.")
    return normalize(mean(std(command)))


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float]:
    numbers = [click.FLOAT(word, parameter, context) for word in (text or "").replace(",", " ").split()]
    if not all(map(math.isfinite, numbers)) or (parameter.name == "std" and 0 in numbers):
        raise click.BadParameter(f"{text} does not give finite pixels")
    return numbers


def chosen_normalization(normalize: str | None, mean: list[float], std: list[float]) -> Normalization | None:
    if normalize and (mean or std):
        raise click.UsageError("give --normalize, or --mean and --std, but not both")
    return Normalization("given", mean or [0], std or [1]) if mean or std else NORMALIZATIONS.get(normalize or "")


def read_inputs(inputs: Sequence[Input], paths: Sequence[Path], normalization: Normalization | None) -> list[Feed]:
    """One file for each input, in order. With no files, the data is made up."""
    if not paths:
        return [_made_up(each.value) for each in inputs]
    if len(paths) != len(inputs):
        wanted = ", ".join(f"{each.value.name!r} ({each.value})" for each in inputs) or "none"
        raise click.UsageError(f"give a file for each of the model's inputs, not {len(paths)}: {wanted}")
    return [_read(path, each, normalization) for path, each in zip(paths, inputs, strict=True)]


def _read(path: Path, wanted: Input, normalization: Normalization | None) -> Feed:
    if path.suffix.lower() != ".npy":
        array, used = read_picture(path, wanted.value, normalization)
        return Feed(array, f"{path.name}, with {used.name} normalization")
    try:
        array = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise click.ClickException(f"{path} is not a readable .npy file: {error}") from error
    shape = array.shape if array.ndim == wanted.value.rank else (1, *array.shape)
    converted = _converted(np.array(array), wanted.value) if fits(shape, wanted.signature) else None
    if converted is None:
        given, taken = f"{array.dtype}{list(array.shape)}", wanted.value.like(wanted.signature)
        raise click.ClickException(f"{path} holds {given}, which does not fit input {taken.name!r}, {taken}")
    quantized = array.dtype.kind == "f" and wanted.value.quantization
    return Feed(converted.reshape(shape), f"{path.name}, quantized" if quantized else path.name)


def _converted(array: Array, value: Value) -> Array | None:
    """Floats are real numbers, and integers are elements as stored. None if the input cannot hold them."""
    if value.dtype == object or array.dtype.kind not in "biufc":
        strings = np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array
        return strings.astype(object) if value.dtype == object and strings.dtype.kind == "S" else None
    if array.dtype.kind == "c" and value.dtype.kind != "c":
        return None
    with np.errstate(all="ignore"):
        if value.dtype.kind not in "biu" or (array.dtype.kind == "f" and value.quantization):
            return value.encode(array)
        converted = array.astype(value.dtype)
    return converted if np.array_equal(converted, array) else None


def _made_up(value: Value) -> Feed:
    """Plain integers may be indices or sizes, for which 0 is the safest."""
    if value.dtype.kind == "f" or value.quantization:
        return Feed(value.encode(np.random.default_rng(0).random(value.shape)), "random numbers")
    return Feed(np.full(value.shape, b"" if value.dtype == object else 0, value.dtype), "zeros")
