"""Run a model one operator at a time, each on the inputs that it had in another run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from armpy.cli.slices.base import Compared, Other
from armpy.cli.slices.tflite import compare_tflite
from armpy.prediction.formats.tflite import TfLiteFile
from armpy.prediction.model import Model
from armpy.value import Array


def compare_operators(model: Model, arrays: Sequence[Array], other: Other) -> Iterable[Compared] | None:
    """None for a format that is not cut into operators."""
    if isinstance(model.file, TfLiteFile):
        return compare_tflite(model.file, model, arrays, other)
    return None
