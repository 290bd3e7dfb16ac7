"""Metadata as keys and values: ultralytics' `metadata.json`, and ONNX's `metadata_props`."""

from __future__ import annotations

import ast
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from armpy.limits import MAX_PACKED_BYTES
from armpy.prediction.labels import Labels
from armpy.prediction.metadata import Metadata
from armpy.prediction.normalization import NORMALIZATIONS, Normalization

_LONGEST_LITERAL = 1 << 20  # Python's parser takes a hundred times that
_LONGEST_SIDE = 1 << 14
_ABOUT = ("name", "description", "author", "version", "license")
_PIXEL_RANGES = {"nominalrange_0_255": "raw", "normalized_0_1": "unit", "normalized_1_1": "signed"}
_ULTRALYTICS_TASKS = ("detect", "segment", "pose", "obb", "classify", "semantic")


def read_properties(properties: Mapping[str, Any], metadata: Metadata) -> None:
    """Each value is JSON's, or text that spells one in JSON or in Python. They describe the first input and output."""
    given = {str(key).lower(): value for key, value in properties.items()}
    metadata.about |= {key: given[key] for key in _ABOUT if isinstance(given.get(key), str)}

    def take(keys: str, store: Callable[[Any], None]) -> None:
        if key := next((key for key in keys.split() if key in given), None):
            with metadata.reading(f"property {key!r}"):
                store(_parsed(given[key]))

    def names(value: Any) -> None:
        if isinstance(value, str):
            value = value.splitlines() if "\n" in value else value.split(",")
        metadata.labels[0] = Labels.from_names("the model's list of names", value)

    def size(value: Any) -> None:
        metadata.input(0).size = _two_counts([value] * 2 if isinstance(value, int) else value)

    def rate(value: Any) -> None:
        metadata.input(0).rate = int(value)

    def keypoints(value: Any) -> None:
        metadata.keypoint_shape = _two_counts(value)

    def end_to_end(value: Any) -> None:
        metadata.is_end_to_end = bool(value)

    def arguments(value: Any) -> None:
        metadata.is_end_to_end = bool(dict(value).get("nms")) or metadata.is_end_to_end

    def mean(value: Any) -> None:
        means, stds = (np.array(x, float).ravel().tolist() for x in (value, _parsed(given.get("std", 1))))
        metadata.input(0).normalization = Normalization.stated(means, stds, 255 if max(means + stds) > 1 else 1)

    if given.get("task") in _ULTRALYTICS_TASKS and "names" in given:
        metadata.task, metadata.head = given["task"], str(given.get("head", ""))
        metadata.input(0).normalization = NORMALIZATIONS["unit"]
    if usual := _PIXEL_RANGES.get(str(given.get("image.nominalpixelrange")).lower()):
        metadata.input(0).normalization = NORMALIZATIONS[usual]
    if str(given.get("image.bitmappixelformat")).lower().startswith("bgr"):
        metadata.input(0).is_bgr = True
    take("names labels classes class_names id2label", names)
    take("imgsz", size)
    take("sample_rate sampling_rate", rate)
    take("kpt_shape", keypoints)
    take("end2end", end_to_end)
    take("args" if metadata.task else "", arguments)
    take("mean", mean)


def _parsed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(value) > MAX_PACKED_BYTES:
        raise ValueError(f"it is longer than {MAX_PACKED_BYTES} bytes")
    try:
        return json.loads(value)
    except ValueError:
        if not value.startswith(("{", "[", "(", "True", "False")):
            return value
    return python_literal(value)


def python_literal(text: str) -> Any:
    if len(text) > _LONGEST_LITERAL:
        raise ValueError(f"it is longer than {_LONGEST_LITERAL} bytes")
    try:
        return ast.literal_eval(text)
    except MemoryError:  # how the parser reports deep nesting
        raise ValueError("it is nested too deeply") from None


def _two_counts(value: Any) -> tuple[int, int]:
    first, second = map(int, value)
    if not 0 < min(first, second) <= max(first, second) <= _LONGEST_SIDE:
        raise ValueError(f"{first} by {second} is out of range")
    return first, second
