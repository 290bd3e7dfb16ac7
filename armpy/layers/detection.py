"""Box decoding and non-maximum suppression. A box is (top, left, bottom, right)."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.real_types import check_float_or_quantized
from armpy.value import Array, Shape, Value

_FLOAT = Value((), np.float32)
_INDEX = Value((), np.int32)
# Candidates are ranked and compared about this many at a time, because the first few usually fill the output.
_BATCH = 48


class DetectionPostProcessDescriptor(Descriptor):
    m_MaxDetections: int = 0
    m_MaxClassesPerDetection: int = 1
    m_DetectionsPerClass: int = 1
    m_NmsScoreThreshold: float = 0.0
    m_NmsIouThreshold: float = 0.0
    m_NumClasses: int = 0
    m_UseRegularNms: bool = False
    m_ScaleX: float = 0.0
    m_ScaleY: float = 0.0
    m_ScaleW: float = 0.0
    m_ScaleH: float = 0.0


class NonMaxSuppressionDescriptor(Descriptor):
    m_MaxOutputSize: int = 0
    m_Soft: bool = False
    """Whether there is a sigma input and a scores output."""


class DetectionPostProcess(Layer[DetectionPostProcessDescriptor]):
    """From box encodings [1, N, 4 or more], scores [1, N, classes] and anchors [N, 4] to boxes, classes, scores, count.

    One more score than `m_NumClasses` means that the first is the background's. Regular suppression treats each class
    alone. Fast suppression ranks an anchor by its best class, and reports its `m_MaxClassesPerDetection` best.
    Unused places hold zeros.
    """

    required_inputs = 3

    @classmethod
    def slot_counts(cls, descriptor: DetectionPostProcessDescriptor) -> tuple[int, int]:
        return 3, 4

    def default_output(self, index: int) -> Value:
        return _FLOAT

    def infer(self) -> list[Shape]:
        d, (encodings, scores, anchors) = self.descriptor, self.inputs
        for value, role in zip(self.inputs, ("box input", "score input", "anchor input"), strict=True):
            check_float_or_quantized(value, role)
        require(encodings.rank == 3 and encodings.shape[0] == 1, "the box encodings must be [1, anchors, 4 or more]")
        _, count, width = encodings.shape
        require(width >= 4, "a box encoding needs 4 or more elements")
        require(anchors.shape == (count, 4), f"the anchors must be [{count}, 4]")
        require(d.m_NumClasses > 0, "m_NumClasses must be positive")
        allowed = [(1, count, d.m_NumClasses + background) for background in (0, 1)]
        require(scores.shape in allowed, f"the scores must be {list(allowed[0])}, or one wider for the background")
        require(0 < d.m_NmsIouThreshold <= 1, "m_NmsIouThreshold must be above 0 and at most 1")
        require(d.m_MaxDetections >= 0, "m_MaxDetections is negative")
        require(d.m_MaxClassesPerDetection > 0, "m_MaxClassesPerDetection must be positive")
        require(d.m_DetectionsPerClass > 0 or not d.m_UseRegularNms, "m_DetectionsPerClass must be positive")
        require(d.m_ScaleX and d.m_ScaleY and d.m_ScaleW and d.m_ScaleH, "m_ScaleX, Y, W and H must not be zero")
        places = d.m_MaxDetections * d.m_MaxClassesPerDetection
        return [(1, places, 4), (1, places), (1, places), (1,)]

    def reference(self, encodings: Array, scores: Array, anchors: Array) -> list[Array]:
        d = self.descriptor
        scores = scores[0, :, -d.m_NumClasses :]
        if d.m_UseRegularNms:
            rows, columns, boxes = self._suppress(scores, encodings[0], anchors, d.m_DetectionsPerClass)
            classes, spacing = columns[:, np.newaxis], 1
        else:
            best = scores.max(axis=1, keepdims=True)
            rows, _, boxes = self._suppress(best, encodings[0], anchors, d.m_MaxDetections)
            spacing = d.m_MaxClassesPerDetection
            classes = _best_classes(scores[rows], min(spacing, d.m_NumClasses))
        outputs = [np.zeros(output.shape, np.float32) for output in self.outputs]
        places = np.arange(len(rows))[:, np.newaxis] * spacing + np.arange(classes.shape[1])
        outputs[0][0, places] = boxes[:, np.newaxis]
        outputs[1][0, places] = classes
        outputs[2][0, places] = self.inputs[1].decode(scores[rows[:, np.newaxis], classes])
        outputs[3][0] = len(rows)
        return outputs

    def _suppress(self, scores: Array, encodings: Array, anchors: Array, per_column: int) -> tuple[Array, Array, Array]:
        """The rows, columns and boxes that no better box of the same column overlaps, best first."""
        d = self.descriptor
        rows, columns, boxes = np.empty(0, np.intp), np.empty(0, np.intp), np.empty((0, 4), np.float32)
        most, room = d.m_MaxDetections, [per_column] * scores.shape[1]
        for new_rows, new_columns in self._candidates(scores):
            settled = len(rows)
            rows, columns = np.concatenate([rows, new_rows]), np.concatenate([columns, new_columns])
            boxes = np.concatenate([boxes, self._decode(encodings[new_rows, :4], anchors[new_rows])])
            clashes = _overlaps(boxes, boxes[settled:]) > np.float32(d.m_NmsIouThreshold)
            clashes &= columns[:, np.newaxis] == new_columns
            kept, suppressed = list(range(settled)), np.logical_or.reduce(clashes[:settled])
            for index, column in enumerate(new_columns.tolist()):
                if len(kept) == most:
                    break
                if room[column] and not suppressed[index]:
                    kept.append(settled + index)
                    room[column] -= 1
                    suppressed |= clashes[settled + index]
            rows, columns, boxes = rows[kept], columns[kept], boxes[kept]
            if len(kept) == most:
                break
        return rows, columns, boxes

    def _candidates(self, scores: Array) -> Iterator[tuple[Array, Array]]:
        """Yield batches of the rows and columns that reach the threshold: by falling score, then column, then row.

        The rows' best scores cut the range into bands, so that only the bands that are asked for get sorted.
        """
        decode, threshold = self.inputs[1].decode, np.float32(self.descriptor.m_NmsScoreThreshold)
        best = decode(np.fmax.reduce(scores, axis=1))
        ranked = np.sort(best[best >= threshold])[::-1]
        ceiling, depth = None, _BATCH
        while ceiling != threshold:
            floor = ranked[depth - 1] if depth <= len(ranked) else threshold
            reaching = np.flatnonzero(best >= floor)
            real = decode(scores[reaching]).T
            columns, rows = np.nonzero(real >= floor if ceiling is None else (real >= floor) & (real < ceiling))
            order = np.argsort(-real[columns, rows], kind="stable")
            for batch in np.array_split(order, max(len(order) // _BATCH, 1)):
                yield reaching[rows[batch]], columns[batch]
            ceiling, depth = floor, depth * 4

    def _decode(self, encodings: Array, anchors: Array) -> Array:
        """Boxes from (y, x, log height, log width) relative to anchors of (y, x, height, width)."""
        d = self.descriptor
        scales = np.array([d.m_ScaleY, d.m_ScaleX, d.m_ScaleH, d.m_ScaleW], np.float32)
        relative, anchors = self.inputs[0].decode(encodings).astype(np.float64) / scales, self.inputs[2].decode(anchors)
        centres = (relative[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
        halves = (0.5 * np.exp(relative[:, 2:]) * anchors[:, 2:]).astype(np.float32)
        return np.concatenate([centres - halves, centres + halves], axis=1)


class NonMaxSuppression(Layer[NonMaxSuppressionDescriptor]):
    """From boxes [N, 4], scores [N], an overlap threshold and a score threshold to the indices kept and their count.

    Soft suppression also lowers the scores of overlapping boxes by exp(-overlap ** 2 / (2 * sigma)), if sigma is
    positive, and outputs the scores between the two. Corners may come in either order. Unused places hold zeros.
    """

    required_inputs = 4
    optional_inputs = 1

    @classmethod
    def slot_counts(cls, descriptor: NonMaxSuppressionDescriptor) -> tuple[int, int]:
        return (5, 3) if descriptor.m_Soft else (4, 2)

    def default_output(self, index: int) -> Value:
        return _FLOAT if self.descriptor.m_Soft and index == 1 else _INDEX

    def infer(self) -> list[Shape]:
        d, (boxes, scores, *parameters) = self.descriptor, self.inputs
        require(all(value.dtype == np.float32 for value in self.inputs), "the inputs must be float32")
        require(scores.rank == 1 and boxes.shape == (scores.size, 4), "the boxes must be [N, 4] and the scores [N]")
        require([value.size for value in parameters] == [1] * (2 + d.m_Soft), "thresholds and sigma must be scalars")
        require(d.m_MaxOutputSize >= 0, "the output size is negative")
        return [(d.m_MaxOutputSize,)] * (1 + d.m_Soft) + [()]

    def reference(self, boxes: Array, scores: Array, *parameters: Array) -> list[Array]:
        most_overlap, least_score, sigma, *_ = [parameter.item() for parameter in parameters] + [0.0]
        if sigma < 0:
            raise InvalidArgumentException(f"sigma is {sigma}, and must not be negative")
        candidates = np.flatnonzero(scores > least_score)
        boxes, scores = np.sort(boxes[candidates].reshape(-1, 2, 2), axis=1).reshape(-1, 4), scores[candidates]
        queue: list[_Ranked] = []
        for index, score in enumerate(scores.tolist()):
            heapq.heappush(queue, _Ranked.of(-score, index))
        size, count, alive = self.descriptor.m_MaxOutputSize, 0, np.ones(len(scores), bool)
        indices, final_scores = np.zeros(size, np.int32), np.zeros(size, np.float32)
        while queue and count < min(size, len(scores)):
            entry = heapq.heappop(queue)
            if not alive[index := entry.index]:
                continue
            # Even a box that is kept goes back in, as in LiteRT. Its overlap with itself then removes it.
            heapq.heappush(queue, _Ranked.of(-scores[index], index))
            if scores[index] == -entry:
                indices[count], final_scores[count] = candidates[index], scores[index]
                count += 1
                overlaps = _overlaps(boxes[index : index + 1], boxes)[0]
                if sigma:
                    scores *= np.exp(np.float32(-0.5 / sigma) * overlaps * overlaps)
                alive &= ~(overlaps >= most_overlap) & (scores > least_score)
        return [indices, final_scores, np.array(count)] if self.descriptor.m_Soft else [indices, np.array(count)]


class ClassSuppressionDescriptor(Descriptor):
    m_MaxOutputSize: int = 0
    """For each class. It is at most the number of boxes."""


class ClassSuppression(Layer[ClassSuppressionDescriptor]):
    """Non-maximum suppression for each class of each image, from boxes [B, N, 4] and scores [B, classes, N].

    The third input is two thresholds: a box goes if an overlap is above the first, or its score not above the second.
    It lists the indices by falling score, the first of equals first, and then -1. Corners may come in either order.
    """

    required_inputs = 3

    def default_output(self, index: int) -> Value:
        return _INDEX

    def infer(self) -> list[Shape]:
        (boxes, scores, thresholds), most = self.inputs, self.descriptor.m_MaxOutputSize
        require(all(value.dtype == np.float32 for value in self.inputs), "the inputs must be float32")
        fits = scores.rank == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4)
        require(fits, "the boxes must be [B, N, 4] and the scores [B, classes, N]")
        require(thresholds.shape == (2,) and 0 <= most <= scores.shape[2], "the thresholds or the size do not fit")
        return [(*scores.shape[:2], most)]

    def reference(self, boxes: Array, scores: Array, thresholds: Array) -> Array:
        boxes = np.sort(boxes.reshape(*boxes.shape[:2], 2, 2), axis=2).reshape(boxes.shape)
        chosen = np.full(self.output.shape, -1, np.int32)
        for image, column in np.ndindex(scores.shape[:2]):
            waiting = np.flatnonzero(scores[image, column] > thresholds[1])
            waiting = waiting[np.argsort(-scores[image, column, waiting], kind="stable")]
            for place in range(chosen.shape[2]):
                if not waiting.size:
                    break
                chosen[image, column, place] = waiting[0]
                overlaps = _overlaps(boxes[image, waiting[:1]], boxes[image, waiting[1:]])[0]
                waiting = waiting[1:][~(overlaps > thresholds[0])]
        return chosen


class _Ranked(float):
    """A heap entry that compares by its number alone. Equal ones then leave `heapq` as they leave LiteRT's heaps."""

    __slots__ = ("index",)
    index: int

    @classmethod
    def of(cls, number: Any, index: int) -> _Ranked:
        entry = cls(number)
        entry.index = index
        return entry


def _best_classes(scores: Array, count: int) -> Array:
    """For each row, the columns of its `count` highest scores, best first."""
    if count == 1:
        return scores.argmax(axis=1)[:, np.newaxis]
    classes = np.empty((len(scores), count), np.intp)
    for row, row_scores in zip(classes, scores.tolist(), strict=True):
        entries = [_Ranked.of(score, column) for column, score in enumerate(row_scores)]
        heapq.heapify(best := entries[:count])
        for entry in entries[count:]:
            if entry > best[0]:
                heapq.heapreplace(best, entry)
        row[::-1] = [heapq.heappop(best).index for _ in range(count)]
    return classes


def _overlaps(a: Array, b: Array) -> Array:
    """The intersection over union of each box of `a` with each of `b`. It is zero for a box with no area."""
    a, b = a.T[:, :, np.newaxis], np.ascontiguousarray(b.T)
    heights = np.maximum(np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]), 0)
    widths = np.maximum(np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]), 0)
    shared = heights * widths
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return np.where(shared > 0, shared / (areas - shared), np.float32(0))
