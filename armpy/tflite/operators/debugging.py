"""The operator that LiteRT's quantization debugger puts into a model."""

from armpy.frontend.view import OperatorView
from armpy.layers.custom import NumericVerify, NumericVerifyDescriptor
from armpy.tflite.registry import describes
from armpy.value import Value


@describes(NumericVerify, "NumericVerify")
def numeric_verify(op: OperatorView, stored: Value, expected: Value) -> NumericVerifyDescriptor:
    tolerance = float(op.options.get("tolerance", 0))
    return NumericVerifyDescriptor(tolerance if op.options.get("log_if_failed") and tolerance >= 0.1 else None)
