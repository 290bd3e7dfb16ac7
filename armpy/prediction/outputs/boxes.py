"""Detectors of the SSD family: those that finish their boxes, and those that give offsets from anchors."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armpy.layers.detection import NonMaxSuppression, NonMaxSuppressionDescriptor
from armpy.prediction.metadata import Anchors, BoxFormat
from armpy.value import Array

MOST_BOXES = 300
_FEWEST_ANCHORS = 100
_SCORES, _CLASSES = re.compile("score|confidence", re.IGNORECASE), re.compile("class|categor|label", re.IGNORECASE)


class Boxes(NamedTuple):
    """Coordinates are (x, y) as shares of the input. `corners` is [N, 2, 2], and `points` [N, K, 2] or with scores."""

    corners: Array
    classes: Array
    scores: Array
    class_count: int | None = None
    points: Array | None = None
    coefficients: Array | None = None
    """Each box's mask is the sum of `prototypes`, [rows, columns, count], in these amounts."""
    prototypes: Array | None = None

    def chosen(self, rows: Array) -> Boxes:
        return self._replace(
            corners=self.corners[rows],
            classes=self.classes[rows],
            scores=self.scores[rows],
            points=None if self.points is None else self.points[rows],
            coefficients=None if self.coefficients is None else self.coefficients[rows],
        )

    def reaching(self, threshold: float) -> Boxes:
        finite = np.isfinite(self.corners).all(axis=(1, 2)) & np.isfinite(self.classes) & np.isfinite(self.scores)
        return self.chosen(finite & (self.scores >= threshold))

    def suppressed(self, overlap: float) -> Boxes:
        """Without those that overlap a better one of their class by more than this. The best comes first."""
        apart = np.clip(self.corners, -1, 2).astype(np.float64) + 4.0 * self.classes[:, np.newaxis, np.newaxis]
        layer = NonMaxSuppression(NonMaxSuppressionDescriptor(m_MaxOutputSize=MOST_BOXES), [], [], "")
        limits = np.array(min(np.nextafter(overlap, 2), 1)), np.array(-np.inf)
        kept, count = layer.reference(apart.reshape(-1, 4), self.scores.copy(), *limits)
        return self.chosen(kept[:count])


def corners_of(boxes: Array, kind: str) -> Array:
    """From [N, 4] that start with x and y."""
    first, second = boxes[:, :2], boxes[:, 2:4]
    if kind == "centre and size":
        return np.stack([first - second / 2, first + second / 2], axis=1)
    return np.stack([first, second if kind == "corners" else first + second], axis=1)


def finished_boxes(
    results: Sequence[Array], names: Sequence[str], form: BoxFormat, size: tuple[int, int], class_count: int | None
) -> Boxes | None:
    """Boxes, classes, scores and a count. TensorFlow 1 exported them in that order, and 2 with the scores first."""
    if len(results) != 4:
        return None
    count, classes, scores, boxes = sorted(range(4), key=lambda position: results[position].ndim)
    shapes = [results[position].shape for position in (count, classes, scores, boxes)]
    if shapes != [(1,), (1, results[classes].size), (1, results[classes].size), (1, results[classes].size, 4)]:
        return None
    whole = [np.array_equal(results[n], np.floor(results[n])) for n in (classes, scores)]
    named = [bool(_CLASSES.search(names[n])) and not _SCORES.search(names[n]) for n in (classes, scores)]
    if next((second for first, second in (whole, named) if first != second), boxes != 0):
        classes, scores = scores, classes
    corners = corners_of(results[boxes][0][:, list(form.order)], form.kind) / (size if form.in_pixels else 1)
    found = Boxes(corners, results[classes][0], results[scores][0], class_count)
    return found.chosen(np.arange(len(corners)) < results[count])


def anchored_boxes(results: Sequence[Array], names: Sequence[str], anchors: Anchors) -> Boxes | None:
    """Each anchor's best class. Offsets go y, x, height, width, and then y and x for each keypoint."""
    if len(results) != 2 or any(array.ndim != 3 or array.shape[:2] != (1, len(anchors.boxes)) for array in results):
        return None
    starts = anchors.keypoint_start + anchors.keypoint_length * np.arange(min(anchors.keypoints, results[0].size))
    width = max(4, starts.max(initial=0) + 2)
    likelihood = [
        (array.shape[2] >= width, not _SCORES.search(n), -array.shape[2])
        for array, n in zip(results, names, strict=True)
    ]
    offsets, scores = (array[0] for array in (results if likelihood[0] >= likelihood[1] else results[::-1]))
    if offsets.shape[1] < width or not scores.size or starts.min(initial=0) < 0:
        return None
    centres, sides, scales = anchors.boxes[:, :2], anchors.boxes[:, 2:], np.array(anchors.scales)
    sizes = offsets[:, 2:4] / scales[2:]
    sizes = (np.exp(sizes) if anchors.sizes_are_logarithms else sizes) * sides
    boxes = np.hstack([offsets[:, :2] / scales[:2] * sides + centres, sizes])[:, [1, 0, 3, 2]]
    points = offsets[:, starts[:, np.newaxis] + (0, 1)] / scales[:2] * sides[:, np.newaxis] + centres[:, np.newaxis]
    best = 1 / (1 + np.exp(-scores.max(axis=1))) if anchors.scores_are_logits else scores.max(axis=1)
    found = Boxes(corners_of(boxes, "centre and size"), scores.argmax(axis=1), best, scores.shape[1])
    return found._replace(points=points[..., ::-1]) if starts.size else found


def looks_like_offsets(results: Sequence[Array]) -> bool:
    """Whether they are two tables with a row for each of many anchors."""
    tables = [array for array in results if array.ndim == 3 and array.shape[1] >= max(_FEWEST_ANCHORS, array.shape[2])]
    return len(tables) == len(results) == 2 and tables[0].shape[:2] == tables[1].shape[:2]
