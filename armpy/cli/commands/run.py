"""`armpy run`"""

from __future__ import annotations

import statistics
from pathlib import Path
from typing import Any

import click

from armpy.cli.display import duration, number, print_json, print_line, print_table, progress, typed
from armpy.cli.drawing import with_boxes, with_mask
from armpy.cli.inputs import INPUT_SUFFIXES, Feed, Reading, Sources, reading_options, source_options
from armpy.cli.model import engine_options, seconds_of
from armpy.cli.options import EXISTING_FILE, FOLDER, NEW_FILE, json_option
from armpy.cli.outputs import Reporting, class_map, described, reporting_options, save_outputs
from armpy.cli.pictures import open_picture
from armpy.cli.placement import placement_summary, print_placement
from armpy.prediction.formats import load
from armpy.prediction.model import Engine, Model
from armpy.value import Array, Value

_DATA = Path(__file__).parents[1] / "data"


@click.command()
@click.argument("path", metavar="[MODEL]", type=EXISTING_FILE, required=False)
@source_options
@reading_options
@reporting_options
@click.option("--draw", type=NEW_FILE, help="Write the input picture here, with its boxes or its mask.")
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

    Give one INPUT for each of the .tflite MODEL's inputs, or none to run on made-up data. With no MODEL, a small
    bundled one reads a digit: the one in a sample picture, or in the INPUT.
    """
    if text and not save:
        raise click.UsageError("--text needs --save")
    if path is None or (not sources.files and path.suffix.lower() in INPUT_SUFFIXES):
        files = (path,) if path else () if sources.named else (_DATA / "seven.png",)
        path, sources = _DATA / "digits.tflite", sources._replace(files=files)
    model = Model(load(path), engine)
    feeds = sources.read(model.inputs, reading)
    arrays, results = [feed.array for feed in feeds], list[Array]()
    first_seconds = seconds_of(lambda: results.extend(model.run(arrays)))
    inputs = [described(i.value, f.array) | {"origin": f.origin} for i, f in zip(model.inputs, feeds, strict=True)]
    report = {"model": str(path), "inputs": inputs, **reporting.report(model, results, masks=bool(draw)), "files": []}
    if draw:
        _draw(draw, feeds, report, list(map(Value.decode, model.outputs, results)))
        report["files"] += [str(draw)]
    if save:
        report["files"] += save_outputs(save, [v.name for v in model.outputs], reporting.shown(model, results), text)
    again = model.repeatable(arrays)
    times = [seconds_of(again) for _ in progress(range(iterations), "Timing")] or [first_seconds]
    report |= placement_summary(model) | {"load_seconds": model.load_seconds, "run_seconds": times}
    (print_json if as_json else _print)(report)


def _draw(path: Path, feeds: list[Feed], report: dict[str, Any], results: list[Array]) -> None:
    content = next((feed.picture for feed in feeds if feed.picture), None)
    if content is None:
        raise click.UsageError("--draw needs a picture among the inputs")
    picture = open_picture("the input", content)
    if "detections" in report:
        drawn = with_boxes(picture, report["detections"])
    elif segmented := class_map(results):
        drawn = with_mask(picture, segmented[0], report["regions"])
    else:
        raise click.UsageError("--draw needs a model that gives boxes, classes, scores and a count, or a mask")
    try:
        drawn.save(path)
    except (ValueError, KeyError) as error:
        raise click.UsageError(f"cannot write {path}: give it an ending such as .png or .jpg") from error


def _print(report: dict[str, Any]) -> None:
    print_line(f"Model    {Path(report['model']).name}")
    for given in report["inputs"]:
        print_line(f"Input    {typed(given)} from {given['origin']}")
    for output in report["outputs"]:
        print_line(f"Output   {typed(output)}")
        if "top" in output:
            _print_rows(output["top"])
        elif not report.keys() & {"detections", "regions"}:
            figures = [f"{name} {number(output[name])}" for name in ("min", "mean", "max") if name in output]
            print_line("         " + ", ".join(figures or map(number, output["first"])))
    if rows := report.get("detections") or report.get("regions"):
        _print_rows(rows)
    elif "detections" in report:
        print_line("Boxes    none reaches --threshold")
    for written in report["files"]:
        print_line(f"Wrote    {written}")
    print_placement(report)
    times = report["run_seconds"]
    median = f" (median of {len(times)})" if len(times) > 1 else ""
    print_line(
        f"Time     {duration(statistics.median(times))} a run{median}, {duration(report['load_seconds'])} to load"
    )


def _print_rows(rows: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> str:
        return " ".join(f"{side:5.2f}" for side in value) if isinstance(value, list) else number(value)

    headers = ["Top, left, bottom, right" if key == "box" else key.title() for key in rows[0]]
    print_line()
    print_table(headers, [list(map(cell, row.values())) for row in rows], words=["Label"])
    print_line()
