"""TFLite models: the parser, LiteRT's Interpreter interface, and the delegate."""

from armpy.tflite.interpreter import Interpreter, OpResolverType, SignatureRunner

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner"]
