"""What a model says about itself, whatever its format."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from armpy.errors import ArmnnException
from armpy.flatbuffer.reader import MALFORMED
from armpy.prediction.labels import Labels
from armpy.prediction.normalization import Normalization
from armpy.value import Array


@dataclass
class InputTraits:
    normalization: Normalization | None = None
    is_bgr: bool = False
    size: tuple[int, int] | None = None
    """Height and width, for an input that leaves them open."""
    rate: int | None = None
    channels: int = 1
    """Of a sound."""


class BoxFormat(NamedTuple):
    """A box's elements in `order` are x, y, and then either the far corner or the width and the height."""

    order: Sequence[int] = (1, 0, 3, 2)
    kind: str = "corners"
    """Or "corner and size", or "centre and size"."""
    in_pixels: bool = False


class Anchors(NamedTuple):
    """For a detector that gives offsets. `boxes` and `scales` go y, x, height, width."""

    boxes: Array
    scales: Sequence[float]
    sizes_are_logarithms: bool
    scores_are_logits: bool
    keypoint_start: int = 0
    keypoints: int = 0
    keypoint_length: int = 2


@dataclass
class Metadata:
    """Inputs and outputs go by position. All of it is optional."""

    about: dict[str, str] = field(default_factory=dict)
    inputs: dict[int, InputTraits] = field(default_factory=dict)
    labels: dict[int, Labels] = field(default_factory=dict)
    output_names: dict[int, str] = field(default_factory=dict)
    box_format: BoxFormat | None = None
    anchors: Anchors | None = None
    threshold: float | None = None
    task: str | None = None
    """Ultralytics' word for it."""
    head: str | None = None
    is_end_to_end: bool | None = None
    keypoint_shape: tuple[int, int] | None = None
    notes: list[str] = field(default_factory=list)

    def input(self, position: int) -> InputTraits:
        return self.inputs.setdefault(position, InputTraits())

    @contextlib.contextmanager
    def reading(self, part: str) -> Iterator[None]:
        """A model runs without its metadata, so damage there is a note."""
        try:
            yield
        except (*MALFORMED, ArmnnException, RecursionError, SyntaxError) as error:
            self.notes.append(f"the model's {part} cannot be used: {str(error)[:200]}")

    def summary(self) -> dict[str, Any]:
        """The parts that are set, for JSON."""
        found: dict[str, Any] = dict(self.about)
        for position, traits in self.inputs.items():
            scaling = traits.normalization
            shown: dict[str, Any] = {
                "normalization": scaling and scaling.name,
                "mean": scaling and scaling.mean,
                "std": scaling and scaling.std,
                "channel_order": traits.is_bgr and "BGR",
                "size": traits.size,
                "rate": traits.rate,
            }
            found[f"input {position}"] = {key: value for key, value in shown.items() if value}
        for position in sorted({*self.labels, *self.output_names}):
            labels = self.labels.get(position)
            shown = {"meaning": self.output_names.get(position), "labels": labels and labels.count}
            found[f"output {position}"] = {key: value for key, value in shown.items() if value}
        found |= {"task": self.task, "end_to_end": self.is_end_to_end, "keypoint_shape": self.keypoint_shape}
        found |= {"boxes": self.box_format and self.box_format._asdict(), "threshold": self.threshold}
        found |= {"anchors": self.anchors and len(self.anchors.boxes), "notes": self.notes}
        return {key: value for key, value in found.items() if value}
