"""TFLite models: the parser, LiteRT's Interpreter interface, and the delegate."""

from armpy.tflite.delegate import delegate_path
from armpy.tflite.interpreter import Interpreter, OpResolverType, SignatureRunner, load_delegate
from armpy.tflite.parser import ITfLiteParser, TfLiteParserOptions
from armpy.tflite.registration import register_custom_operator

__all__ = [
    "ITfLiteParser",
    "Interpreter",
    "OpResolverType",
    "SignatureRunner",
    "TfLiteParserOptions",
    "delegate_path",
    "load_delegate",
    "register_custom_operator",
]
