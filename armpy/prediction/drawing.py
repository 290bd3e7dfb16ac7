"""Draw what a model found onto its picture."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from armpy.prediction.errors import OptionError
from armpy.prediction.inputs.geometry import Frame, on_white
from armpy.prediction.inputs.reader import FittedPicture
from armpy.prediction.outputs.reporter import Findings, Rows
from armpy.terminal import printable
from armpy.value import Array

_MASK_OPACITY = 0.55
_SMALLEST_NAMED_SHARE = 0.002
_FAINTEST_POINT = 0.2
_LONGEST_TAG = 60
# Pairs of COCO's 17 keypoints: the face, the arms, the trunk and the legs.
_LIMBS = [(0, 1), (0, 2), (1, 3), (2, 4), (5, 7), (7, 9), (6, 8), (8, 10), (5, 6), (5, 11), (6, 12), (11, 12)]
_LIMBS += [(11, 13), (13, 15), (12, 14), (14, 16)]


def draw_findings(picture: FittedPicture, findings: Findings) -> Image.Image:
    report = findings.report
    if findings.picture is not None:
        return _in_proportion(findings.picture, picture.frame)
    if findings.mask is None and not report.keys() & {"detections", "keypoints"}:
        raise OptionError(f"--draw has nothing to draw: {findings.refusal or 'the model gives class scores'}")
    drawn = on_white(picture.original().image)
    if findings.mask is not None:
        _tint(drawn, findings.mask, picture.frame, first_class=0 if "regions" in report else -1)
    _key(drawn, report.get("regions", []))
    _points(drawn, report.get("keypoints", []), 1)
    for found in sorted(report.get("detections", []), key=lambda found: found["score"]):  # the best goes on top
        _points(drawn, found.get("keypoints", []), found["class"] + 1)
        _box(drawn, found)
    return drawn


def colour(number: int) -> tuple[int, ...]:
    """Steps of the golden angle keep neighbouring classes apart."""
    return ImageColor.getrgb(f"hsv({number * 137.5 % 360:.1f},70%,100%)")


def _in_proportion(pixels: Array, frame: Frame) -> Image.Image:
    """A picture that the model made, with any stretch of its input undone."""
    made = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    left, top, right, bottom = frame.seen()
    scale = max(made.size) / max(right - left, bottom - top)
    return made.resize((max(round((right - left) * scale), 1), max(round((bottom - top) * scale), 1)))


def _box(picture: Image.Image, found: dict[str, Any]) -> None:
    corners = np.clip(found["box"], 0, 1).reshape(2, 2) * (picture.height - 1, picture.width - 1)
    (top, left), (bottom, right) = np.sort(corners, axis=0).round().tolist()
    ImageDraw.Draw(picture).rectangle((left, top, right, bottom), None, colour(found["class"]), _line_width(picture))
    _tag(picture, left, max(top - _tag_height(picture), 0), found, found["score"])


def _points(picture: Image.Image, points: Rows, number: int) -> None:
    def is_seen(x: Any, y: Any, score: Any) -> bool:
        finite = not any(isinstance(each, str) for each in (x, y, score))
        return finite and score >= _FAINTEST_POINT and max(abs(x), abs(y)) < 2 * max(picture.size)

    places = {n: (p["x"], p["y"]) for n, p in enumerate(points) if is_seen(p["x"], p["y"], p.get("score", 1))}
    canvas, width = ImageDraw.Draw(picture), _line_width(picture)
    for first, second in _LIMBS if points and "label" in points[0] else ():
        if first in places and second in places:
            canvas.line([places[first], places[second]], colour(number), width)
    for place in places.values():
        canvas.circle(place, 1.5 * width, colour(number + 1), "black")


def _tint(picture: Image.Image, mask: Array, frame: Frame, first_class: int) -> None:
    """0 is the background, and stays as it is."""
    numbers, indices = np.unique(mask, return_inverse=True)
    palette = [(*colour(n + first_class), 255 * _MASK_OPACITY if n else 0) for n in numbers.tolist()]
    left, top, right, bottom = frame.seen()
    tint = Image.fromarray(np.array(palette, np.uint8)[indices.reshape(mask.shape)])
    tint = tint.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
    picture.paste(tint, (left, top), tint)


def _key(picture: Image.Image, regions: Rows) -> None:
    named = [region for region in regions if region["class"] and region["share"] >= _SMALLEST_NAMED_SHARE]
    for line, region in enumerate(named):
        _tag(picture, 0, line * _tag_height(picture), region, region["share"])


def _line_width(picture: Image.Image) -> int:
    return max(_text_size(picture) // 6, 2)


def _text_size(picture: Image.Image) -> int:
    return max(min(picture.size) // 28, 10)


def _tag_height(picture: Image.Image) -> float:
    return 1.3 * _text_size(picture)


def _tag(picture: Image.Image, left: float, top: float, row: dict[str, Any], figure: float) -> None:
    """Write a class's name and a percentage on its colour, inside the picture."""
    name = row.get("label") or f"class {row['class']}:"
    text = f" {printable(name)[:_LONGEST_TAG]} {figure:.0%} "
    canvas, font = ImageDraw.Draw(picture), ImageFont.load_default(_text_size(picture))
    width, height = canvas.textlength(text, font), _tag_height(picture)
    left, top = max(min(left, picture.width - width), 0), min(top, picture.height - height)
    canvas.rectangle((left, top, left + width, top + height), colour(row["class"]))
    canvas.text((left, top), text, "black", font)
