"""Keypoints of people, as MoveNet and PoseNet give them. Each is (x, y, score), in shares of the input."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.prediction.outputs.boxes import Boxes
from armpy.value import Array

_PAIRS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
COCO_POINTS = ("nose", *(f"{side} {part}" for part in _PAIRS for side in ("left", "right")))
_COUNT = len(COCO_POINTS)
_MOVENET_PEOPLE = 6


def one_pose(results: Sequence[Array], size: tuple[int, int]) -> Array | None:
    """`size` is the input's width and height."""
    if len(results) == 1 and results[0].ndim == 4 and results[0].shape[:2] == (1, 1) and results[0].shape[3] == 3:
        points = results[0][0, 0]
        return points[:, [1, 0, 2]] if len(points) > 3 and (abs(points - 0.5) < 1).all() else None
    maps = {array.shape[3]: array[0] for array in results if array.ndim == 4 and len(array) == 1}
    if not {_COUNT, 2 * _COUNT} <= maps.keys() or maps[_COUNT].shape[:2] != maps[2 * _COUNT].shape[:2]:
        return None
    heat, offsets, each = maps[_COUNT], maps[2 * _COUNT], np.arange(_COUNT)
    if min(heat.shape[:2]) < 2:
        return None
    rows, columns = np.unravel_index(heat.reshape(-1, _COUNT).argmax(axis=0), heat.shape[:2])
    x = columns / (heat.shape[1] - 1) + offsets[rows, columns, _COUNT + each] / size[0]
    y = rows / (heat.shape[0] - 1) + offsets[rows, columns, each] / size[1]
    return np.stack([x, y, 1 / (1 + np.exp(-heat[rows, columns, each]))], axis=1)


def several_poses(results: Sequence[Array]) -> Boxes | None:
    """A row for each person: y, x and a score for each point, then the box from its top, then its score."""
    if [array.shape for array in results] != [(1, _MOVENET_PEOPLE, 3 * _COUNT + 5)]:
        return None
    points, corners, scores = np.split(results[0][0], [-5, -1], axis=1)
    points = points.reshape(-1, _COUNT, 3)[..., [1, 0, 2]]
    return Boxes(corners.reshape(-1, 2, 2)[..., ::-1], np.zeros(len(points)), scores[:, 0], 1, points)
