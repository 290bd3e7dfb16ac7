"""TFLite models: the parser, LiteRT's Interpreter interface, the delegate, and export."""

from typing import TYPE_CHECKING, Any

from armpy.tflite.compiled_model import CompiledModel
from armpy.tflite.compiled_options import (
    CpuKernelMode,
    CpuOptions,
    Environment,
    EnvironmentOptions,
    GpuOptions,
    HardwareAccelerator,
    Options,
)
from armpy.tflite.delegate import delegate_path
from armpy.tflite.interpreter import (
    Delegate,
    Interpreter,
    InterpreterWithCustomOps,
    OpResolverType,
    SignatureRunner,
    load_delegate,
)
from armpy.tflite.parser import ITfLiteParser, TfLiteParserOptions
from armpy.tflite.registration import register_custom_operator
from armpy.tflite.tensor_buffer import TensorBuffer

if TYPE_CHECKING:
    from armpy.tflite.exporter.networks import export

__all__ = [
    "CompiledModel",
    "CpuKernelMode",
    "CpuOptions",
    "Delegate",
    "Environment",
    "EnvironmentOptions",
    "GpuOptions",
    "HardwareAccelerator",
    "ITfLiteParser",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "Options",
    "SignatureRunner",
    "TensorBuffer",
    "TfLiteParserOptions",
    "delegate_path",
    "export",
    "load_delegate",
    "register_custom_operator",
]


def __getattr__(name: str) -> Any:
    """A program that only runs models does not import the exporter."""
    if name != "export":
        raise AttributeError(f"module 'armpy.tflite' has no attribute {name!r}")
    from armpy.tflite.exporter.networks import export

    return export
