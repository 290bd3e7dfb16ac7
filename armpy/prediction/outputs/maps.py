"""Outputs with a value for each pixel: masks and pictures."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from armpy.prediction.inputs.geometry import Geometry
from armpy.prediction.normalization import NORMALIZATIONS, Normalization
from armpy.prediction.outputs.boxes import Boxes
from armpy.value import Array

_SMALLEST_SIDE = 8
_LOOSEST_ASPECT = 0.15
_ALIKE = 0.8
_SPILL = 0.15  # how far past black and white a picture's values may go, as a share of that range


def pixel_map(results: Sequence[Array], geometry: Geometry | None, label_count: int | None) -> tuple[int, Array] | None:
    """The position of the first output that covers the picture, and that output as rows, columns and channels."""
    for position, array in enumerate(results):
        if array.ndim not in (3, 4) or len(array) != 1 or not array.size:
            continue
        layouts = {False: np.atleast_3d(array[0])} | ({True: array[0].transpose(1, 2, 0)} if array.ndim == 4 else {})
        layouts = {first: planes for first, planes in layouts.items() if min(planes.shape[:2]) >= _SMALLEST_SIDE}
        if layouts:
            best = max(layouts, key=lambda first: _evidence(layouts[first], first, geometry, label_count))
            if array.ndim == 4 or array.dtype.kind != "f" or _has_aspect(layouts[best], geometry):
                return position, layouts[best]
    return None


def _has_aspect(planes: Array, geometry: Geometry | None) -> bool:
    if not geometry:
        return False
    return abs(math.log(planes.shape[0] * geometry.width / (planes.shape[1] * geometry.height))) < _LOOSEST_ASPECT


def _evidence(planes: Array, first: bool, geometry: Geometry | None, label_count: int | None) -> tuple[object, ...]:
    """That this is the layout, from the strongest sign to the weakest."""
    rows, columns, channels = planes.shape
    has_size = geometry and (rows, columns) == (geometry.height, geometry.width)
    as_input = geometry and geometry.channels_first == first
    return bool(has_size), _has_aspect(planes, geometry), channels == label_count, bool(as_input), -channels


def looks_like_picture(planes: Array, given: Array | None) -> bool:
    """`given` is the model's input picture. Three channels are colours unless they are chances that add up to 1."""
    channels, is_real = planes.shape[2], planes.dtype.kind == "f"
    if channels not in (1, 3) or planes.dtype == bool:
        return False
    if channels == 3:
        return not (is_real and np.allclose(planes.sum(axis=2), 1, atol=0.02))
    is_depth = is_real and planes.min() >= 0 and planes.max() > 1 + _SPILL
    return bool(is_depth or (len(np.unique(planes)) > 32 and _resembles(planes, given)))


def _resembles(planes: Array, given: Array | None) -> bool:
    if given is None:
        return False
    greys = (Image.fromarray(array.mean(axis=2, dtype=np.float32)).resize((32, 32)) for array in (planes, given))
    return bool(np.corrcoef([np.asarray(grey).ravel() for grey in greys])[0, 1] > _ALIKE)


def as_classes(planes: Array) -> tuple[Array, int | None]:
    """Each pixel's class, and their number if the output tells it. One channel is the foreground's chance or logit."""
    if planes.shape[2] > 1:
        return planes.argmax(axis=2), planes.shape[2]
    if planes.dtype.kind in "biu":
        return planes[..., 0], None
    return planes[..., 0] > (0 if planes.min() < -_SPILL else 0.5), 2


def as_pixels(planes: Array, given: Array | None, normalization: Normalization | None) -> Array:
    """Bytes. The output's scale is the narrowest usual one that holds it, or the input's if that looks more alike."""
    numbers, channels = np.nan_to_num(planes.astype(np.float64), posinf=0, neginf=0), planes.shape[2]
    low, high = np.percentile(numbers, [1, 99])

    def holds(each: Normalization) -> bool:
        ends = each.ends(channels)
        return bool(ends.min() - _SPILL * np.ptp(ends) <= low and high <= ends.max() + _SPILL * np.ptp(ends))

    usual = [NORMALIZATIONS[name] for name in ("unit", "signed", "raw")]
    fitting = [*filter(holds, usual)][:1]
    fitting += [normalization] if normalization and normalization.suits(channels) and holds(normalization) else []
    if not fitting or (channels == 1 and not _resembles(planes, given)):  # a depth, say
        fitting = [Normalization.spanning(low, high if high > low else low + 1)]
    versions = [np.clip(np.rint(each.undo(numbers)), 0, 255) for each in fitting]
    if given is not None:
        versions.sort(key=lambda pixels: abs(pixels.mean() - given.mean()) + abs(pixels.std() - given.std()))
    return np.asarray(versions[0], np.uint8)


def instance_classes(boxes: Boxes) -> Array | None:
    """Each pixel's class plus 1, or 0 where no box's mask covers it. The best box is on top."""
    if boxes.prototypes is None or boxes.coefficients is None:
        return None
    rows, columns, _ = boxes.prototypes.shape
    classes = np.zeros((rows, columns), int)
    for number in np.argsort(boxes.scores):
        (left, top), (right, bottom) = (np.clip(boxes.corners[number], 0, 1) * (columns, rows)).round().astype(int)
        inside = boxes.prototypes[top:bottom, left:right] @ boxes.coefficients[number] > 0
        classes[top:bottom, left:right][inside] = boxes.classes[number] + 1
    return classes
