"""A .tflite file's TFLITE_METADATA, and what its attached files say."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.flatbuffer.reader import FlatBuffer
from armpy.prediction.formats.properties import python_literal, read_properties
from armpy.prediction.labels import Labels, lines_of
from armpy.prediction.metadata import Anchors, BoxFormat, InputTraits, Metadata
from armpy.prediction.normalization import Normalization
from armpy.tflite.attachments import Attachments
from armpy.tflite.reader import Model

MODEL = "name:s description:s version:s subgraphs:[t] author:s license:s"
SUBGRAPH = "- - inputs:[t] outputs:[t] - - - - - custom:[t]"
TENSOR = "name:s - - content:t units:[t] - files:[t]"
UNION = "tag:B table:t"
FILE = "name:s - type:b"
IMAGE, SIZE, BOX, AUDIO = "- size:t", "width:I height:I", "order:[I] kind:b in_pixels:b", "rate:I channels:I"
IMAGE_CONTENT, BOX_CONTENT, AUDIO_CONTENT = 2, 3, 4
NORMALIZATION, THRESHOLD = "mean:[f] std:[f]", "threshold:f"
NORMALIZATION_UNIT, CALIBRATION_UNIT, THRESHOLD_UNIT = 1, 2, 3
LABEL_FILES = (2, 3)

# MediaPipe's description of a detector that leaves its boxes to be decoded
CUSTOM = "name:s data:y"
DETECTOR, ANCHOR_OPTIONS, ANCHOR_LIST, ANCHOR = "- anchors:t decoding:t", "fixed:t", "anchors:[t]", "x:f y:f w:f h:f"
DECODING = "- - - keypoint_start:i keypoints:i keypoint_length:i x:f y:f w:f h:f logarithms:? logits:?"

_BOX_KINDS = {2: "corner and size", 3: "centre and size"}
PROPERTIES_FILE = "metadata.json"
_OLD_PROPERTY_FILES = ("temp_meta.txt", "meta.txt")  # ultralytics' and YOLOv5's, in Python's spelling


def read_metadata(model: Model, subgraph: int) -> Metadata:
    metadata, archive = Metadata(), Attachments(model.data)
    with metadata.reading("metadata"):
        if (content := model.metadata().get("TFLITE_METADATA")) is not None:
            _Reader(content.data, archive, metadata).read(subgraph)
    with metadata.reading("packed description"):
        if PROPERTIES_FILE in archive.names:
            read_properties(dict(json.loads(archive.read(PROPERTIES_FILE))), metadata)
        elif name := next((name for name in _OLD_PROPERTY_FILES if name in archive.names), None):
            read_properties(dict(python_literal(archive.read(name).decode())), metadata)
    return metadata


class _Reader:
    def __init__(self, content: memoryview, archive: Attachments, metadata: Metadata) -> None:
        self._file, self._archive, self._metadata = FlatBuffer(content), archive, metadata

    def read(self, number: int) -> None:
        metadata, root = self._metadata, self._file.root(MODEL)
        metadata.about = {key: text for key, text in root.items() if key != "subgraphs" and text}
        for subgraph in self._file.rows(root["subgraphs"][number : number + 1], SUBGRAPH):
            for position, tensor in enumerate(self._file.rows(subgraph["inputs"], TENSOR)):
                with metadata.reading(f"metadata of input {position}"):
                    self._input(tensor, metadata.input(position))
            for position, tensor in enumerate(self._file.rows(subgraph["outputs"], TENSOR)):
                with metadata.reading(f"metadata of output {position}"):
                    self._output(tensor, position)
            for custom in self._file.rows(subgraph["custom"], CUSTOM):
                if custom["name"] == "DETECTOR_METADATA":
                    metadata.anchors = _anchors(FlatBuffer(memoryview(custom["data"])))

    def _input(self, tensor: dict[str, Any], traits: InputTraits) -> None:
        if audio := self._member([tensor["content"]], AUDIO_CONTENT, AUDIO):
            traits.rate, traits.channels = audio["rate"] or None, audio["channels"] or 1
        if (image := self._member([tensor["content"]], IMAGE_CONTENT, IMAGE)) and image["size"]:
            size = self._file.row(image["size"], SIZE)
            traits.size = (size["height"], size["width"]) if all(size.values()) else None
        if unit := self._member(tensor["units"], NORMALIZATION_UNIT, NORMALIZATION):
            traits.normalization = Normalization.stated(unit["mean"], unit["std"], 255)

    def _output(self, tensor: dict[str, Any], position: int) -> None:
        metadata = self._metadata
        metadata.output_names[position] = tensor["name"]
        if box := self._member([tensor["content"]], BOX_CONTENT, BOX):
            if sorted(order := box["order"] or (0, 1, 2, 3)) != [0, 1, 2, 3]:
                raise ValueError("the order of a box's sides is not one of 0 to 3")
            metadata.box_format = BoxFormat(order, _BOX_KINDS.get(box["kind"], "corners"), bool(box["in_pixels"]))
        if (unit := self._member(tensor["units"], THRESHOLD_UNIT, THRESHOLD)) and math.isfinite(unit["threshold"]):
            metadata.threshold = unit["threshold"]
        if self._member(tensor["units"], CALIBRATION_UNIT, THRESHOLD):
            metadata.notes.append(f"output {position}'s scores are as the model gives them, without its calibration")
        if names := [file["name"] for file in self._file.rows(tensor["files"], FILE) if file["type"] in LABEL_FILES]:
            metadata.labels[position] = Labels(names[0], lines_of(names[0], self._archive.read(names[0])))

    def _member(self, unions: Sequence[int], tag: int, fields: str) -> dict[str, Any] | None:
        """The first of these unions' tables that is of this kind."""
        tables = [union["table"] for union in self._file.rows(unions, UNION) if union["tag"] == tag]
        return self._file.row(tables[0], fields) if tables else None


def _anchors(file: FlatBuffer) -> Anchors:
    root = file.root(DETECTOR)
    listed = file.row(file.row(root["anchors"], ANCHOR_OPTIONS)["fixed"], ANCHOR_LIST)["anchors"]
    columns, how = file.columns(listed, ANCHOR), file.row(root["decoding"], DECODING)
    boxes, scales = np.array([columns[key] for key in "yxhw"]).T, [how[key] for key in "yxhw"]
    if not all(scales):
        raise ValueError("a scale of its boxes is zero")
    keypoints = how["keypoint_start"], how["keypoints"], max(how["keypoint_length"], 2)
    return Anchors(boxes, scales, how["logarithms"], how["logits"], *keypoints)
