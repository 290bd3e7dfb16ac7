"""ONNX models, behind ONNX Runtime's Python interface."""

try:
    import onnx  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("ONNX models need the onnx package: pip install 'armpy[onnx]'", name="onnx") from error

from armpy.onnx.options import GraphOptimizationLevel, RunOptions, SessionOptions
from armpy.onnx.session import InferenceSession

__all__ = ["GraphOptimizationLevel", "InferenceSession", "RunOptions", "SessionOptions"]
