"""Model files of any format, behind one interface. A format is a module here, and a line in `load`."""

from __future__ import annotations

import os
import re
from importlib.util import find_spec

from armpy.armnn.reader import is_armnn
from armpy.frontend.files import opened, read_file
from armpy.prediction.errors import OptionError
from armpy.prediction.formats.armnn import ArmnnFile
from armpy.prediction.formats.base import ModelFile
from armpy.prediction.formats.tflite import TfLiteFile

_IR_VERSION = re.compile(rb"\x08[\x01-\x7f][^\0]")


def load(source: str | os.PathLike[str] | bytes) -> ModelFile:
    """The model in a file, or in a file's bytes."""
    if _is_onnx(source):
        if not find_spec("onnx"):
            raise OptionError("ONNX models need the onnx package: pip install 'armpy[onnx]'")
        from armpy.prediction.formats.onnx import OnnxFile

        return OnnxFile(source)
    data = source if isinstance(source, bytes) else read_file(source)
    is_named = not isinstance(source, bytes) and os.fspath(source).lower().endswith(".armnn")
    return ArmnnFile(data) if is_armnn(data) or (is_named and data[4:8] != b"TFL3") else TfLiteFile(data)


def _is_onnx(source: str | os.PathLike[str] | bytes) -> bool:
    """A protobuf has no identifier, but ONNX's starts with its IR version, where a FlatBuffer has an offset."""
    if isinstance(source, bytes):
        start, name = source[:8], ""
    else:
        with opened(source) as file:
            start, name = file.read(8), os.fspath(source)
    return not start[4:].startswith(b"TFL3") and (name.lower().endswith(".onnx") or bool(_IR_VERSION.match(start)))
