"""Boxes, keypoints and masks from a YOLO. Its coordinates are the input's pixels, or shares of the input."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.prediction.metadata import Metadata
from armpy.prediction.outputs.boxes import Boxes, corners_of
from armpy.prediction.yolo_layouts import yolo_layout
from armpy.value import Array

_COCO_POSE = (17, 3)
_SLACK = 0.1  # for quantized outputs
_LARGEST_SHARE = 3  # a box may reach past the picture's edge


def yolo_boxes(
    results: Sequence[Array], size: tuple[int, int], metadata: Metadata, label_count: int | None
) -> tuple[Boxes, bool] | None:
    """The boxes, and whether they still need non-maximum suppression. `size` is the input's width and height."""
    layout = yolo_layout([array.shape for array in results], size[1], size[0], metadata)
    if layout is None or metadata.task in ("obb", "semantic", "classify"):
        return None
    (table,), *masks = sorted(results, key=np.ndim)
    table = table.T if layout == "columns" else table
    if layout == "rows" and table.shape[1] - 5 == label_count:
        layout = "objectness"
    may_be_raw = metadata.task == "detect" and label_count == 2 and not metadata.is_end_to_end
    if layout == "end to end" and may_be_raw and _are_fractions(table[:, 5]).any():
        layout = "rows"  # those are a second class's scores
    prototypes = masks[0][0] if masks else None
    if prototypes is not None and len(prototypes) < prototypes.shape[2] and len(prototypes) <= prototypes.shape[1]:
        prototypes = prototypes.transpose(1, 2, 0)
    start = {"objectness": 5, "end to end": 6}.get(layout, 4)
    is_coco_pose = table.shape[1] == start + 51 + (layout != "end to end") and label_count in (None, 1)
    points = metadata.keypoint_shape or (_COCO_POSE if is_coco_pose and not (masks or metadata.task) else None)
    end = table.shape[1] - (points[0] * points[1] if points else 0 if prototypes is None else prototypes.shape[2])
    if end < start + (layout != "end to end") or (points and points[1] not in (2, 3)):
        return None
    if layout == "end to end":
        scores, classes, count = table[:, 4], table[:, 5], None
    else:
        count, classes = end - start, table[:, start:end].argmax(axis=1)
        scores = table[:, start:end].max(axis=1) * (table[:, 4] if layout == "objectness" else 1)
    is_unlike = (abs(scores - 0.5) > 0.5 + _SLACK) | _are_fractions(classes)
    if layout != "end to end":
        is_unlike |= table[:, 2:4].min(axis=1) < -_SLACK  # YOLOX's sizes, for one, are logarithms
    if not metadata.task and is_unlike.any():
        return None
    unit = size if np.nanmax(table[:, :4], initial=0) > _LARGEST_SHARE else 1
    has_corners = layout == "end to end" and metadata.head != "RTDETRDecoder"
    corners = corners_of(table, "corners" if has_corners else "centre and size") / unit
    boxes = Boxes(corners, np.rint(classes), scores, count)
    if points:
        located = table[:, end:].reshape(len(table), *points).copy()
        located[..., :2] /= size if np.nanmax(located[..., :2], initial=0) > _LARGEST_SHARE else 1
        boxes = boxes._replace(points=located)
    elif prototypes is not None:
        boxes = boxes._replace(coefficients=table[:, end:], prototypes=prototypes)
    return boxes, layout != "end to end" and metadata.head != "RTDETRDecoder"


def _are_fractions(numbers: Array) -> Array:
    return np.asarray(abs(numbers - np.rint(numbers)) > _SLACK)
