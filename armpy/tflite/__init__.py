"""TFLite models: the parser, LiteRT's Interpreter interface, and the delegate."""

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

__all__ = [
    "Delegate",
    "ITfLiteParser",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "SignatureRunner",
    "TfLiteParserOptions",
    "delegate_path",
    "load_delegate",
    "register_custom_operator",
]
