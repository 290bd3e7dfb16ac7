"""`armpy run`"""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import click
import numpy as np

from armpy.cli.display import duration, json_option, print_json, print_line, print_table
from armpy.cli.inputs import chosen_normalization, normalization_options, read_inputs
from armpy.cli.labels import read_labels
from armpy.cli.model import EXISTING_FILE, Model, engine_options
from armpy.value import Array, Value

_DATA = Path(__file__).parents[1] / "data"
_FIRST_VALUES = 6


@click.command()
@click.argument("path", metavar="[MODEL]", type=EXISTING_FILE, required=False)
@click.argument("files", metavar="[INPUT]...", type=EXISTING_FILE, nargs=-1)
@click.option("--labels", type=EXISTING_FILE, help="A text file with a class name on each line.")
@click.option("--top", type=click.IntRange(1), default=5, show_default=True, help="How many classes to show.")
@normalization_options
@engine_options
@click.option("--iterations", type=click.IntRange(1), default=5, show_default=True, help="How many runs to time.")
@json_option
def run(
    path: Path | None,
    files: tuple[Path, ...],
    labels: Path | None,
    top: int,
    backends: list[str],
    threads: int | None,
    iterations: int,
    as_json: bool,
    **normalization: Any,
) -> None:
    """Run a model on pictures or .npy files.

    Give one INPUT for each of the .tflite MODEL's inputs, or none to run on made-up data. With no MODEL, a small
    bundled one reads a digit: the one in a sample picture, or in the INPUT.
    """
    if path is None or (not files and _is_data(path)):
        path, files = _DATA / "digits.tflite", (path or _DATA / "seven.png",)
    model = Model(path, backends, threads)
    feeds = read_inputs(model.inputs, files, chosen_normalization(**normalization))
    arrays = [feed.array for feed in feeds]
    results, first_seconds = model.run(arrays)
    outputs = [_summary(value, result) for value, result in zip(model.outputs, results, strict=True)]
    if ranked := _class_scores(model.outputs, results, labelled=labels is not None):
        position, scores = ranked
        outputs[position]["top"] = _top_classes(scores, labels, top)
    report = {
        "model": str(path),
        "inputs": [
            _described(i.value, f.array) | {"origin": f.origin} for i, f in zip(model.inputs, feeds, strict=True)
        ],
        "outputs": outputs,
        **_placement(model),
        "load_seconds": model.load_seconds,
        "run_seconds": [first_seconds, *(model.run(arrays)[1] for _ in range(iterations - 1))],
    }
    (print_json if as_json else _print)(report)


def _is_data(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp")


def _described(value: Value, array: Array) -> dict[str, Any]:
    return {"name": value.name, "type": "string" if array.dtype == object else array.dtype.name, "shape": array.shape}


def _summary(value: Value, result: Array) -> dict[str, Any]:
    """Quantized outputs are shown as the real numbers that they stand for."""
    numbers = value.decode(result).ravel()
    summary = _described(value, result) | {"first": [_plain(each) for each in numbers[:_FIRST_VALUES].tolist()]}
    if numbers.size > _FIRST_VALUES and numbers.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            figures = {"min": numbers.min(), "mean": numbers.mean(dtype=np.float64), "max": numbers.max()}
        summary |= {name: _plain(figure.item()) for name, figure in figures.items()}
    return summary


def _plain(element: Any) -> Any:
    """JSON has no bytes, complex numbers, infinity or NaN."""
    if isinstance(element, bytes):
        return element.decode(errors="backslashreplace")
    return str(element) if isinstance(element, complex) or not np.isfinite(float(element)) else element


def _class_scores(values: list[Value], results: list[Array], labelled: bool) -> tuple[int, Array] | None:
    """The first output that is one row of real numbers, if it is the only output or there are labels for it."""
    for position, (value, result) in enumerate(zip(values, results, strict=True)):
        numbers = value.decode(result).squeeze()
        if numbers.ndim == 1 and numbers.size and numbers.dtype.kind == "f" and (labelled or len(results) == 1):
            return position, numbers
    if labelled:
        raise click.UsageError("--labels needs an output with one score for each class, and this model has none")
    return None


def _top_classes(scores: Array, labels: Path | None, count: int) -> list[dict[str, Any]]:
    names = read_labels(labels, scores.size) if labels else None
    best = np.argsort(-scores, kind="stable")[:count].tolist()
    return [{"class": n, "score": _plain(scores.item(n))} | ({"label": names[n]} if names else {}) for n in best]


def _placement(model: Model) -> dict[str, Any]:
    layers: dict[str, Counter[str]] = defaultdict(Counter)
    unavailable = model.optimized.program.preferences.unavailable
    refusals = {f"{name} is unavailable: {reason}": None for name, reason in unavailable.items()}
    for record in model.optimized.GetPlacement():
        if record.backend:
            layers[record.backend][record.type] += 1
        for name in record.refusals.keys() - unavailable:
            refusals[f"{name} refused {record.type}: {record.refusals[name]}"] = None
    return {"backends": {name: dict(counts.most_common()) for name, counts in layers.items()}, "refusals": [*refusals]}


def _print(report: dict[str, Any]) -> None:
    print_line(f"Model    {Path(report['model']).name}")
    for given in report["inputs"]:
        print_line(f"Input    {given['name']}: {given['type']}{list(given['shape'])} from {given['origin']}")
    for output in report["outputs"]:
        print_line(f"Output   {output['name']}: {output['type']}{list(output['shape'])}")
        if "top" in output:
            print_line()
            rows = [map(_number, each.values()) for each in output["top"]]
            print_table([header.title() for header in output["top"][0]], map(list, rows), words=["Label"])
            print_line()
        elif "mean" in output:
            print_line("         " + ", ".join(f"{name} {_number(output[name])}" for name in ("min", "mean", "max")))
        else:
            print_line("         " + ", ".join(map(_number, output["first"])))
    for name, counts in report["backends"].items():
        print_line(f"{name:8} " + ", ".join(f"{count} {kind}" for kind, count in counts.items()))
    for refusal in report["refusals"]:
        print_line(f"Note     {refusal}")
    times = report["run_seconds"]
    median = f" (median of {len(times)})" if len(times) > 1 else ""
    print_line(
        f"Time     {duration(statistics.median(times))} a run{median}, {duration(report['load_seconds'])} to load"
    )


def _number(element: Any) -> str:
    return f"{element:.4g}" if isinstance(element, float) else str(element)
