"""Draw what a detector or a segmenter found onto its picture."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from armpy.terminal import printable
from armpy.value import Array

_MASK_OPACITY = 0.55
_SMALLEST_NAMED_SHARE = 0.002


def colour(number: int) -> tuple[int, ...]:
    """Steps of the golden angle keep neighbouring classes apart."""
    return ImageColor.getrgb(f"hsv({number * 137.5 % 360:.1f},70%,100%)")


def with_boxes(picture: Image.Image, detections: list[dict[str, Any]]) -> Image.Image:
    """A box is (top, left, bottom, right) as shares of the picture. The best is drawn last."""
    drawn = picture.convert("RGB")
    for found in sorted(detections, key=lambda found: found["score"]):
        corners = np.clip(found["box"], 0, 1).reshape(2, 2) * (drawn.height - 1, drawn.width - 1)
        (top, left), (bottom, right) = np.sort(corners, axis=0).round().tolist()
        line = max(_text_size(drawn) // 6, 2)
        ImageDraw.Draw(drawn).rectangle((left, top, right, bottom), outline=colour(found["class"]), width=line)
        _tag(drawn, left, top, found, found["score"])
    return drawn


def with_mask(picture: Image.Image, mask: Array, regions: list[dict[str, Any]]) -> Image.Image:
    """Class 0 is the background, and stays as it is. A key to the colours goes in the corner."""
    classes, indices = np.unique(mask, return_inverse=True)
    palette = np.array([(*colour(n), 255 * _MASK_OPACITY if n else 0) for n in classes.tolist()], np.uint8)
    tint = Image.fromarray(palette[indices.reshape(mask.shape)]).resize(picture.size, Image.Resampling.BILINEAR)
    drawn = Image.alpha_composite(picture.convert("RGBA"), tint).convert("RGB")
    top = 0.0
    for region in regions:
        if region["class"] and region["share"] >= _SMALLEST_NAMED_SHARE:
            top += _tag(drawn, 0, top, region, region["share"])
    return drawn


def _text_size(picture: Image.Image) -> int:
    return max(min(picture.size) // 28, 10)


def _tag(picture: Image.Image, left: float, top: float, row: dict[str, Any], figure: float) -> float:
    """Write a class's name and a percentage on its colour, inside the picture. Returns the height."""
    size, text = _text_size(picture), f" {printable(row.get('label') or str(row['class']))} {figure:.0%} "
    canvas, font = ImageDraw.Draw(picture), ImageFont.load_default(size)
    width, height = canvas.textlength(text, font), 1.3 * size
    left, top = max(min(left, picture.width - width), 0), min(top, picture.height - height)
    canvas.rectangle((left, top, left + width, top + height), colour(row["class"]))
    canvas.text((left, top), text, "black", font)
    return height
