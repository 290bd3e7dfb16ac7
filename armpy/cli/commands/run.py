"""`armpy run`"""

from __future__ import annotations

import io
import statistics
from pathlib import Path
from typing import Any

import click
from PIL import Image

from armpy.cli.display import duration, print_json, print_line, progress, typed
from armpy.cli.inputs import Sources, reading_options, source_options
from armpy.cli.model import engine_options, seconds_of
from armpy.cli.options import EXISTING_FILE, FOLDER, NEW_FILE, WritingCommand, check_not_read, json_option
from armpy.cli.outputs import print_findings, print_notes, reporting_options
from armpy.cli.placement import placement_summary, print_placement
from armpy.errors import ParseException
from armpy.files import save_file
from armpy.prediction.inputs.reader import Reading, kind_of
from armpy.prediction.model import Engine
from armpy.prediction.outputs.reporter import Reporting
from armpy.prediction.outputs.tensors import output_paths, save_outputs
from armpy.prediction.predictor import Predictor

_DATA = Path(__file__).parents[1] / "data"


@click.command(cls=WritingCommand)
@click.argument("path", metavar="[MODEL]", type=EXISTING_FILE, required=False)
@source_options
@reading_options
@reporting_options
@click.option(
    "--draw",
    type=NEW_FILE,
    help="Write the picture here with its boxes, points or mask, or the one that the model makes.",
)
@click.option("--save", type=FOLDER, help="Write each output to a .npy file in this folder.")
@click.option("--text", is_flag=True, help="Make those files text.")
@engine_options
@click.option("--iterations", type=click.IntRange(0), default=5, show_default=True, help="How many more runs to time.")
@json_option
def run(
    path: Path | None,
    sources: Sources,
    reading: Reading,
    reporting: Reporting,
    draw: Path | None,
    save: Path | None,
    text: bool,
    engine: Engine,
    iterations: int,
    as_json: bool,
) -> None:
    """Run a model on pictures, sounds, .npy files or text.

    Give one INPUT for each of the MODEL's inputs, or none to run on made-up data. With no MODEL, a small
    bundled one reads a digit: the one in a sample picture, or in the INPUT.
    """
    if text and not save:
        raise click.UsageError("--text needs --save")
    if path is None or (not sources.files and kind_of(path.name)):
        files = (path,) if path else () if sources.named else (_DATA / "seven.png",)
        path, sources = _DATA / "digits.tflite", sources._replace(files=files)
    try:
        predictor = Predictor(path, **engine._asdict(), **reading._asdict(), **reporting._asdict())
    except ParseException as error:
        if kind_of(path.name):
            raise click.UsageError(f"{path} is an input, and the model comes first") from error
        raise
    model, feeds = predictor.model, predictor.read(*sources.files, sources.named)
    saved = output_paths(save, model.outputs, text) if save else []
    check_not_read(click.get_current_context(), saved)
    prediction = predictor.run(feeds, draw=draw is not None)
    report = {"model": str(path), **prediction.report, "files": []}
    if draw and prediction.drawing:
        _save_drawing(prediction.drawing, draw)
        report["files"] += [str(draw)]
    if save:
        save_outputs(saved, prediction.arrays)
        report["files"] += map(str, saved)
    again = model.repeatable([feed.array for feed in feeds])
    times = [seconds_of(again) for _ in progress(range(iterations), "Timing")] or [prediction.seconds]
    report |= placement_summary(model) | {"load_seconds": model.load_seconds, "run_seconds": times}
    (print_json if as_json else _print)(report)


def _save_drawing(drawing: Image.Image, path: Path) -> None:
    encoded = io.BytesIO()
    try:
        drawing.save(encoded, Image.registered_extensions()[path.suffix.lower()])
    except (ValueError, KeyError, OSError) as error:
        raise click.UsageError(f"cannot write {path}: give it an ending such as .png or .jpg") from error
    save_file(path, encoded.getvalue())


def _print(report: dict[str, Any]) -> None:
    print_line(f"Model    {Path(report['model']).name}")
    for given in report["inputs"]:
        print_line(f"Input    {typed(given)} from {given['origin']}")
    print_findings(report)
    print_notes(report)
    for written in report["files"]:
        print_line(f"Wrote    {written}")
    print_placement(report)
    times = report["run_seconds"]
    median = f" (median of {len(times)})" if len(times) > 1 else ""
    print_line(
        f"Time     {duration(statistics.median(times))} a run{median}, {duration(report['load_seconds'])} to load"
    )
