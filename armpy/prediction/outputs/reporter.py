"""Decide what kind of results a model gives, and report them in the picture's or the sound's own terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from armpy.prediction.errors import OptionError
from armpy.prediction.inputs.geometry import Frame, Geometry
from armpy.prediction.labels import Labels
from armpy.prediction.metadata import BoxFormat
from armpy.prediction.model import Model
from armpy.prediction.normalization import Normalization
from armpy.prediction.outputs import maps
from armpy.prediction.outputs.boxes import Boxes, anchored_boxes, finished_boxes, looks_like_offsets
from armpy.prediction.outputs.poses import COCO_POINTS, one_pose, several_poses
from armpy.prediction.outputs.tensors import described, figures, in_numpys_types, plain
from armpy.prediction.outputs.yolo import yolo_boxes
from armpy.value import Array, Value

Rows: TypeAlias = list[dict[str, Any]]
DEFAULT_THRESHOLD = 0.5
MAP_KINDS = ("mask", "picture")


class Reporting(NamedTuple):
    """How results are reported. What is not set comes from the model."""

    labels: Labels | None = None
    top: int = 5
    threshold: float | None = None
    dequantize: bool = True
    overlap: float = 0.45
    decode: str | None = None

    def check(self) -> None:
        if self.top < 1 or not 0 <= self.overlap <= 1 or self.decode not in (None, *MAP_KINDS):
            raise OptionError(f"--top is 1 or more, --overlap from 0 to 1, and --decode {' or '.join(MAP_KINDS)}")


class View(NamedTuple):
    """What the model saw. Only `geometry` and `frame` are known of a picture that came as a tensor."""

    geometry: Geometry | None = None
    frame: Frame = Frame(1, 1)
    pixels: Array | None = None
    normalization: Normalization | None = None


@dataclass
class Findings:
    """`mask` and `picture` cover what the model saw of the input picture. `refusal` is why nothing was decoded."""

    report: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    mask: Array | None = None
    picture: Array | None = None
    refusal: str | None = None


class Reporter:
    def __init__(self, model: Model, reporting: Reporting) -> None:
        self._model, self._options, self._metadata = model, reporting, model.metadata
        thresholds = reporting.threshold, self._metadata.threshold, DEFAULT_THRESHOLD
        self.threshold = next(each for each in thresholds if each is not None)
        self._labels = reporting.labels or next(iter(self._metadata.labels.values()), None)
        self._names = [self._metadata.output_names.get(n) or value.name for n, value in enumerate(model.outputs)]

    def shown(self, results: Sequence[Array]) -> list[Array]:
        """The results as they are printed and saved."""
        return self._real(results) if self._options.dequantize else list(map(in_numpys_types, results))

    def report(self, results: Sequence[Array], view: View, for_drawing: bool) -> Findings:
        """Any picture looks like a mask, so an output is read as either only for drawing, with labels or if asked."""
        findings, real = self._summarized(results), self._real(results)
        size = (view.geometry.width, view.geometry.height) if view.geometry else None
        numeric = all(array.dtype.kind in "biuf" for array in real)
        label_count = self._labels.count if self._labels else None
        found = maps.pixel_map(real, view.geometry, label_count) if numeric else None
        wants_map = for_drawing or self._labels or self._options.decode
        with np.errstate(all="ignore"):
            if numeric and (boxes := self._boxes(real, size, label_count)):
                findings.report["detections"] = self._detections(boxes, view.frame, findings)
                instances = maps.instance_classes(boxes) if for_drawing else None
                findings.mask = None if instances is None else view.frame.without_bars(instances)
            elif numeric and size and (pose := one_pose(real, size)) is not None:
                findings.report["keypoints"] = _keypoints(pose, view.frame)
            elif found and wants_map and not self._undecoded_boxes(real, size):
                self._map(found[1], view, findings)
            elif positions := self._score_outputs(real):
                self._add_best_classes(positions, real, self.shown(results), findings)
            else:
                self._refuse(real, size, bool(found), findings)
        return findings

    def report_windows(self, stacked: Sequence[Array], edges: Array) -> Findings:
        """Each result has a first axis for the windows. Overall scores are means over the time that each covers."""
        findings, real = self._summarized(stacked), self._real(stacked)

        def means(arrays: Sequence[Array]) -> list[Array]:
            return [np.average(x, 0, np.diff(edges)) if x.dtype.kind in "iuf" else x[0] for x in arrays]

        positions, shown = self._score_outputs([array[0] for array in real]), self.shown(stacked)
        if not positions:
            self._refuse(real, None, False, findings)
            return findings
        self._add_best_classes(positions, means(real), means(shown), findings)
        scores = shown[positions[0]].reshape(len(edges) - 1, -1)
        spans = zip(edges[:-1].tolist(), edges[1:].tolist(), scores.argmax(1).tolist(), scores.max(1), strict=True)
        timeline = [{"start": a, "end": b, "class": n, "score": plain(score.item())} for a, b, n, score in spans]
        findings.report["timeline"] = self._labelled(timeline, scores.shape[1], findings, position=positions[0])
        return findings

    def _real(self, results: Sequence[Array]) -> list[Array]:
        return list(map(in_numpys_types, map(Value.decode, self._model.outputs, results)))

    def _summarized(self, results: Sequence[Array]) -> Findings:
        each = zip(self._model.outputs, results, self.shown(results), strict=True)
        return Findings({"outputs": [described(value, result) | figures(shown) for value, result, shown in each]})

    def _score_outputs(self, real: Sequence[Array]) -> list[int]:
        """The positions of those that are class scores."""
        rows = [n for n, x in enumerate(real) if x.size and x.squeeze().ndim == 1 and x.dtype.kind == "f"]
        labelled = [] if self._options.labels else [n for n in rows if n in self._metadata.labels]
        return labelled or (rows[:1] if self._labels or len(real) == 1 else [])

    def _add_best_classes(
        self, positions: list[int], real: Sequence[Array], shown: Sequence[Array], findings: Findings
    ) -> None:
        for n in positions:
            best = np.argsort(-real[n].ravel(), kind="stable")[: self._options.top].tolist()
            top = [{"class": k, "score": plain(shown[n].item(k))} for k in best]
            findings.report["outputs"][n]["top"] = self._labelled(top, real[n].size, findings, position=n)

    def _boxes(self, real: Sequence[Array], size: tuple[int, int] | None, label_count: int | None) -> Boxes | None:
        metadata, form = self._metadata, self._metadata.box_format or BoxFormat()
        boxes, overlapping = (
            finished_boxes(real, self._names, form, size or (1, 1), self._model.detector_classes),
            False,
        )
        if not boxes and metadata.anchors:
            boxes, overlapping = anchored_boxes(real, self._names, metadata.anchors), True
        if not boxes and size:
            boxes, overlapping = yolo_boxes(real, size, metadata, label_count) or (several_poses(real), False)
        if not boxes:
            return None
        boxes = boxes.reaching(self.threshold)
        return boxes.suppressed(self._options.overlap) if overlapping else boxes

    def _detections(self, boxes: Boxes, frame: Frame, findings: Findings) -> Rows:
        shares = frame.shares(boxes.corners)
        pixels = (np.clip(shares, 0, 1) * (frame.width, frame.height)).round(1).reshape(-1, 4).tolist()
        columns = boxes.classes.tolist(), boxes.scores.tolist(), shares[..., ::-1].reshape(-1, 4).tolist(), pixels
        rows = [{"class": int(n), "score": s, "box": box, "pixels": p} for n, s, box, p in zip(*columns, strict=True)]
        for row, points in zip(rows, () if boxes.points is None else boxes.points, strict=False):
            row["keypoints"] = _keypoints(points, frame)
        return self._labelled(rows, boxes.class_count, findings)

    def _map(self, planes: Array, view: View, findings: Findings) -> None:
        kind = self._options.decode or ("mask" if self._labels else None)
        if kind is None:
            kind = "picture" if maps.looks_like_picture(planes, view.pixels) else "mask"
            if planes.shape[2] in (1, 3) and planes.dtype.kind == "f":
                (other,) = set(MAP_KINDS) - {kind}
                findings.notes.append(f"the output is read as a {kind}; if it is a {other}, add --decode {other}")
        if kind == "picture":
            if planes.shape[2] not in (1, 3):
                raise OptionError(f"--decode picture needs an output of 1 or 3 channels, not {planes.shape[2]}")
            findings.picture = view.frame.without_bars(maps.as_pixels(planes, view.pixels, view.normalization))
            return
        findings.mask, count = maps.as_classes(view.frame.without_bars(planes))
        areas = sorted(zip(*np.unique(findings.mask, return_counts=True), strict=True), key=lambda pair: -pair[1])
        rows = [{"class": int(n), "share": int(area) / findings.mask.size} for n, area in areas]
        findings.report["regions"] = self._labelled(rows, count, findings, has_background=True)

    def _undecoded_boxes(self, real: Sequence[Array], size: tuple[int, int] | None) -> str | None:
        if self._metadata.task in ("detect", "segment", "pose", "obb"):
            return f"armpy cannot decode these outputs of a YOLO for the task {self._metadata.task!r}"
        if size and looks_like_offsets(real):
            return "the outputs look like a detector's offsets and scores, and the model has no anchors to decode them"
        return None

    def _refuse(self, real: Sequence[Array], size: tuple[int, int] | None, is_map: bool, findings: Findings) -> None:
        known = self._undecoded_boxes(real, size)
        findings.refusal = known or "the outputs are not class scores, boxes, keypoints, a mask or a picture"
        if self._options.labels or self._options.decode:
            raise OptionError(f"--{'labels' if self._options.labels else 'decode'} does not apply: {findings.refusal}")
        if size and is_map and not known:
            findings.notes.append("the output has a value for each pixel: --draw shows it, and --labels names classes")
        elif size and (known or len(self._model.inputs) == 1):
            findings.notes.append(f"{findings.refusal}; --save writes them as they are")

    def _labelled(
        self, rows: Rows, count: int | None, findings: Findings, position: int = -1, has_background: bool = False
    ) -> Rows:
        """A model's own labels may not fit it, which is not the user's mistake."""
        labels = self._options.labels or self._metadata.labels.get(position, self._labels)
        if not labels:
            return rows
        try:
            names = labels.names(count, has_background)
        except OptionError as error:
            if self._options.labels:
                raise
            findings.notes.append(f"{error}; --labels gives others")
            return rows
        return [row | {"label": names[row["class"]] if 0 <= row["class"] < len(names) else ""} for row in rows]


def _keypoints(points: Array, frame: Frame) -> Rows:
    rows: Rows = [{"x": plain(x), "y": plain(y)} for x, y in frame.pixels(points[:, :2]).round(1).tolist()]
    for number, row in enumerate(rows):
        row |= {"score": plain(points.item(number, 2))} if points.shape[1] > 2 else {}
        row |= {"label": COCO_POINTS[number]} if len(rows) == len(COCO_POINTS) else {}
    return rows
