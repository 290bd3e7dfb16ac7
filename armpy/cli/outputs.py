"""The options that say how to report a model's results, and the tables that show them."""

from __future__ import annotations

import itertools
from typing import Any

import click

from armpy.cli.display import number, print_line, print_table, typed
from armpy.cli.options import EXISTING_FILE, Real, grouped
from armpy.prediction.labels import Labels
from armpy.prediction.outputs.reporter import DEFAULT_THRESHOLD, MAP_KINDS, Reporting, Rows

_DEFAULTS = Reporting()
_LONGEST_TIMELINE = 40

reporting_options = grouped(
    "reporting",
    Reporting,
    click.option(
        "--labels",
        type=EXISTING_FILE,
        callback=lambda context, parameter, path: path and Labels.from_file(path),
        help="A text file with a class name on each line. By default, the model's own.",
    ),
    click.option(
        "--top", type=click.IntRange(1), default=_DEFAULTS.top, show_default=True, help="How many classes to show."
    ),
    click.option(
        "--threshold", type=float, help=f"The lowest score of a box. By default, the model's or {DEFAULT_THRESHOLD}."
    ),
    click.option(
        "--overlap",
        type=Real(0, 1),
        default=_DEFAULTS.overlap,
        show_default=True,
        help="Drop a raw box whose IoU with a better one of its class is above this.",
    ),
    click.option("--decode", type=click.Choice(MAP_KINDS), help="What an output with a value for each pixel is."),
    click.option(
        "--dequantize/--no-dequantize", default=True, help="Give quantized outputs as real numbers, or as stored."
    ),
)


def print_findings(report: dict[str, Any]) -> None:
    decoded = report.keys() & {"detections", "regions", "keypoints"}
    for output in report["outputs"]:
        print_line(f"Output   {typed(output)}")
        if "top" in output:
            _print_rows(output["top"])
        elif not decoded:
            figures = [f"{name} {number(output[name])}" for name in ("min", "mean", "max") if name in output]
            print_line("         " + ", ".join(figures or map(number, output["first"])))
    for kind in decoded:
        if report[kind]:
            _print_rows(report[kind])
        else:
            print_line("Boxes    none reaches --threshold")
    if "timeline" in report:
        spans = _joined(report["timeline"])
        _print_rows(spans[:_LONGEST_TIMELINE])
        if len(spans) > _LONGEST_TIMELINE:
            print_line(f"Timeline {len(spans) - _LONGEST_TIMELINE} more spans are in --json")


def print_notes(report: dict[str, Any]) -> None:
    for note in report["notes"]:
        print_line(f"Note     {note}")
    if "alternatives" in report:
        rows = [[name, ", ".join(map(_brief, found)) or "nothing"] for name, found in report["alternatives"].items()]
        print_line()
        print_table(["--normalize", "Answer"], rows, words=["--normalize", "Answer"])
        print_line()


def _brief(row: dict[str, Any]) -> str:
    return f"{row.get('label') or 'class ' + str(row['class'])} ({number(row.get('score', row.get('share')))})"


def _joined(timeline: Rows) -> Rows:
    """Neighbouring windows of one class are one span, with the best of their scores."""
    spans = []
    for _, group in itertools.groupby(timeline, lambda row: row["class"]):
        rows = list(group)
        best = max(rows, key=lambda row: float(row["score"]))
        spans.append(best | {"start": f"{rows[0]['start']:.2f} s", "end": f"{rows[-1]['end']:.2f} s"})
    return spans


def _print_rows(rows: Rows) -> None:
    def cell(key: str, value: Any) -> str:
        if key == "pixels":
            return " ".join(f"{side:5.0f}" for side in value)
        return str(len(value)) if key == "keypoints" else number(value)

    keys = [key for key in rows[0] if key != "box"]
    headers = ["Left, top, right, bottom" if key == "pixels" else key.title() for key in keys]
    print_line()
    print_table(headers, [[cell(key, row[key]) for key in keys] for row in rows], words=["Label"])
    print_line()
