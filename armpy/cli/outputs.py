"""What a model's results say: classes, boxes or regions, a summary of each output, and files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from armpy.cli.options import EXISTING_FILE, grouped
from armpy.cli.text import Labels
from armpy.prediction.model import Model
from armpy.value import Array, Value

_FIRST_VALUES = 6
_SMALLEST_MASK = 8
_LONGEST_NAME = 80


class Reporting(NamedTuple):
    labels: Labels | None
    top: int
    threshold: float
    dequantize: bool

    def shown(self, model: Model, results: Sequence[Array]) -> list[Array]:
        """The results as they are printed and saved."""
        return list(map(Value.decode, model.outputs, results) if self.dequantize else results)

    def report(self, model: Model, results: Sequence[Array], masks: bool = False) -> dict[str, Any]:
        """Any picture looks like a mask, so an output is read as one only with `masks` or labels."""
        shown = self.shown(model, results)
        outputs = [described(v, r) | _figures(s) for v, r, s in zip(model.outputs, results, shown, strict=True)]
        report: dict[str, Any] = {"outputs": outputs}
        real = list(map(Value.decode, model.outputs, results))
        rows = [n for n, array in enumerate(real) if array.squeeze().ndim == 1 and array.dtype.kind == "f"]
        if detected := _detections(real):
            report["detections"] = self._boxes(*detected, model.detector_classes)
        elif (masks or self.labels) and (segmented := class_map(real)):
            report["regions"] = self._regions(*segmented)
        elif rows and (self.labels or len(results) == 1):
            outputs[rows[0]]["top"] = self._top(real[rows[0]].ravel(), shown[rows[0]].ravel())
        elif self.labels:
            raise click.UsageError("--labels needs a model that gives class scores, boxes or a mask")
        return report

    def _top(self, scores: Array, shown: Array) -> list[dict[str, Any]]:
        best = np.argsort(-scores, kind="stable")[: self.top].tolist()
        return self._labelled([{"class": n, "score": plain(shown.item(n))} for n in best], scores.size)

    def _boxes(self, boxes: Array, classes: Array, scores: Array, count: int | None) -> list[dict[str, Any]]:
        kept = (scores >= self.threshold) & np.isfinite([*boxes.T, classes, scores]).all(axis=0)
        rows = zip(classes[kept].tolist(), scores[kept].tolist(), boxes[kept].tolist(), strict=True)
        return self._labelled([{"class": int(n), "score": score, "box": box} for n, score, box in rows], count)

    def _regions(self, mask: Array, count: int | None) -> list[dict[str, Any]]:
        found = sorted(zip(*np.unique(mask, return_counts=True), strict=True), key=lambda pair: -pair[1])
        return self._labelled([{"class": int(n), "share": int(area) / mask.size} for n, area in found], count, True)

    def _labelled(self, rows: list[dict[str, Any]], count: int | None, mask: bool = False) -> list[dict[str, Any]]:
        if not self.labels:
            return rows
        names = dict(enumerate(self.labels.names(count, has_background=mask)))
        return [row | {"label": names.get(row["class"], "")} for row in rows]


reporting_options = grouped(
    "reporting",
    Reporting,
    click.option(
        "--labels",
        type=EXISTING_FILE,
        callback=lambda context, parameter, path: path and Labels(path),
        help="A text file with a class name on each line.",
    ),
    click.option("--top", type=click.IntRange(1), default=5, show_default=True, help="How many classes to show."),
    click.option("--threshold", type=float, default=0.5, show_default=True, help="The lowest score of a box."),
    click.option(
        "--dequantize/--no-dequantize", default=True, help="Give quantized outputs as real numbers, or as stored."
    ),
)


def described(value: Value, array: Array | Value) -> dict[str, Any]:
    return {"name": value.name, "type": "string" if array.dtype == object else array.dtype.name, "shape": array.shape}


def plain(element: Any) -> Any:
    """JSON has no bytes, complex numbers, infinity or NaN."""
    if isinstance(element, bytes):
        return element.decode(errors="backslashreplace")
    return str(element) if isinstance(element, complex) or not np.isfinite(float(element)) else element


def _figures(array: Array) -> dict[str, Any]:
    summary: dict[str, Any] = {"first": list(map(plain, array.flat[:_FIRST_VALUES].tolist()))}
    if array.size > _FIRST_VALUES and array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            figures = {"min": array.min(), "mean": array.mean(dtype=np.float64), "max": array.max()}
        summary |= {name: plain(figure.item()) for name, figure in figures.items()}
    return summary


def _detections(results: Sequence[Array]) -> tuple[Array, Array, Array] | None:
    """Boxes, classes and scores. TensorFlow 1 exported them in that order, and TensorFlow 2 with the scores first."""
    if len(results) != 4 or any(array.dtype.kind not in "iuf" for array in results):
        return None
    count, classes, scores, boxes = sorted(results, key=lambda array: array.ndim)
    if count.shape != (1,) or not (classes.shape == scores.shape and boxes.shape == (1, classes.size, 4)):
        return None
    whole = [np.array_equal(array, np.floor(array)) for array in (classes, scores)]
    if whole[1] if whole[0] != whole[1] else boxes is not results[0]:
        classes, scores = scores, classes
    valid = np.arange(classes.size) < count
    return boxes[0, valid], classes[0, valid], scores[0, valid]


def class_map(results: Sequence[Array]) -> tuple[Array, int | None] | None:
    """Each pixel's class, and the number of classes if the output tells it. One channel is the foreground's chance."""
    for array in results:
        if array.ndim in (3, 4) and len(array) == 1 and min(array.shape[1:3]) >= _SMALLEST_MASK and array.size:
            pixels = np.atleast_3d(array[0])
            if pixels.shape[2] > 1 and array.dtype.kind in "iuf":
                return pixels.argmax(axis=2), pixels.shape[2]
            if array.dtype.kind in "biu":
                return pixels[..., 0], None
            if array.dtype.kind == "f" and array.ndim == 4:
                return pixels[..., 0] > 0.5, 2
    return None


def save_outputs(folder: Path, names: Sequence[str], arrays: Sequence[Array], as_text: bool = False) -> list[str]:
    """The position keeps the files apart, and only a name's harmless characters are used."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for position, (name, array) in enumerate(zip(names, arrays, strict=True)):
        stem = f"{position}_" + re.sub(r"\W", "_", name[:_LONGEST_NAME], flags=re.ASCII)
        paths.append(folder / f"{stem}.{'txt' if as_text else 'npy'}")
        if not as_text:
            np.save(paths[-1], array.astype(bytes) if array.dtype == object else array)
        elif array.dtype == object:
            paths[-1].write_bytes(b"".join(element + b"\n" for element in array.flat))
        else:
            rows = np.atleast_1d(array.view(np.uint8) if array.dtype == bool else array)
            np.savetxt(paths[-1], rows.reshape(-1, rows.shape[-1]) if rows.size else [], "%s")
    return list(map(str, paths))
