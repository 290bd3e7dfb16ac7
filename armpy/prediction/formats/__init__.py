"""Model files of any format, behind one interface. A format is a module here, and a line in `load`."""

from __future__ import annotations

import os

from armpy.frontend.files import read_file
from armpy.prediction.formats.base import ModelFile
from armpy.prediction.formats.tflite import TfLiteFile


def load(source: str | os.PathLike[str] | bytes) -> ModelFile:
    """The model in a file, or in a file's bytes."""
    return TfLiteFile(source if isinstance(source, bytes) else read_file(source))
