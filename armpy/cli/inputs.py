"""The options that name a model's inputs, and say how to read them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import click

from armpy.cli.options import EXISTING_FILE, assignments, grouped, words
from armpy.prediction.formats.base import ModelFile
from armpy.prediction.inputs.geometry import FITS
from armpy.prediction.inputs.reader import Reading
from armpy.prediction.model import Engine, Model
from armpy.prediction.normalization import NORMALIZATIONS
from armpy.prediction.predictor import Predictor
from armpy.value import Array


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float]:
    return [click.FLOAT(word, parameter, context) for word in words(text)]


reading_options = grouped(
    "reading",
    Reading,
    click.option(
        "--normalize",
        type=click.Choice(list(NORMALIZATIONS)),
        help="How to scale a picture: by ImageNet's mean and deviation, to 0..1, to -1..1, or to 0..255. "
        "By default, as the model's metadata, input or first layers show.",
    ),
    click.option("--mean", metavar="R,G,B", callback=_numbers, help="Subtract this from pixels in 0..1."),
    click.option("--std", metavar="R,G,B", callback=_numbers, help="Then divide by this."),
    click.option("--fit", type=click.Choice(FITS), help="How a picture gets the input's size. YOLO's is letterbox."),
    click.option("--white", type=float, help="The value of white in a picture of floats, or of more than 8 bits."),
    click.option("--rate", type=int, metavar="HZ", help="The sample rate that the model takes. Sounds are resampled."),
    click.option("--quantize", is_flag=True, help="Text and integer files hold real numbers, not stored values."),
)


class Sources(NamedTuple):
    """The files for one run. Those in `files` go, in order, to the inputs that are not named."""

    files: tuple[Path, ...]
    named: dict[str, Path]

    def loaded(self, file: Path | ModelFile, engine: Engine, reading: Reading) -> tuple[Model, list[Array]]:
        """The model, and the inputs of its first run."""
        predictor = Predictor(file, **engine._asdict(), **reading._asdict())
        return predictor.model, [feed.array for feed in predictor.read(*self.files, self.named)]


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
