"""Recognise a YOLO by its outputs' shapes: one table, and for instance masks a second output with their prototypes.

| Layout | Shape | A box has |
|---|---|---|
| "columns", from v8 on | [1, values, cells] | centre, size, a score for each class, extras |
| "rows" | [1, boxes, values] | the same |
| "objectness", v5 to v7 | [1, boxes, values] | centre, size, objectness, a score for each class, extras |
| "end to end" | [1, boxes, values] | corners, score, class, extras |

The extras are keypoints or mask coefficients.
"""

from __future__ import annotations

from collections.abc import Sequence

from armpy.prediction.metadata import Metadata
from armpy.value import Shape, divide_up

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_COCO_CLASSES = 80
_END_TO_END_ROWS = range(100, 1001)


def yolo_layout(shapes: Sequence[Shape], height: int, width: int, metadata: Metadata) -> str | None:
    """One of the table's, or None for outputs that are not a YOLO's."""
    ranks = sorted(map(len, shapes))
    if ranks not in ([3], [3, 4]) or any(shape[0] != 1 for shape in shapes):
        return None
    _, first, second = min(shapes, key=len)
    cells = {sum(divide_up(height, n) * divide_up(width, n) for n in strides) for strides in _STRIDES}
    if metadata.is_end_to_end and metadata.task and metadata.head != "RTDETRDecoder":
        return "end to end" if second >= 6 else None
    if second in cells and first > 4:
        return "columns"
    if first / 3 in cells and second > 5:
        return "objectness"
    if metadata.task in ("detect", "segment", "pose") and min(first, second) > 4:
        classes = metadata.labels[0].count if 0 in metadata.labels else 0
        if metadata.head == "RTDETRDecoder":
            return "end to end" if second == 6 else "rows"
        if metadata.task == "detect" and first != 4 + classes:
            if second == 6 and first in _END_TO_END_ROWS and first not in cells:
                return "end to end"  # though a raw table of one or two classes is as wide
            return {6: "end to end", 4 + classes: "rows", 5 + classes: "objectness"}.get(second)
        return "columns" if first < second or first == 4 + classes else "end to end"
    if first in cells and second > 4:
        return "objectness" if second == 5 + _COCO_CLASSES else "rows"
    extras = {6 + 32} if len(shapes) == 2 else {6, 6 + 51}
    return "end to end" if first in _END_TO_END_ROWS and second in extras else None
