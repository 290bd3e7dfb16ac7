"""Operators that change a tensor's type."""

import ml_dtypes
import numpy as np

from armpy.layers.base import require
from armpy.layers.shape import Bitcast
from armpy.layers.strings import FormatNumbers, ParseNumbers
from armpy.onnx.datatypes import FLOAT32, STRING, DType, dtype_of
from armpy.onnx.node import Node
from armpy.onnx.registry import input_type, operator
from armpy.onnx.tensor import Tensor

_POWERS_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)


def converted(x: Tensor, dtype: DType) -> Tensor:
    """`Tensor.cast`, also for strings and the types of under 16 bits that NumPy lacks."""
    if x.dtype == dtype:
        return x
    x = x.cast(FLOAT32) if x.dtype.isbuiltin == 2 else x
    if x.dtype == STRING:
        x = x.through(ParseNumbers, None, dtype=dtype if dtype.kind in "iu" else np.float64)
    return x.through(FormatNumbers, None, dtype=STRING) if dtype == STRING else x.cast(dtype)


@operator("CastLike", gives=1)
@operator("Cast", gives=lambda op: dtype_of(op.options["to"]))
def cast(node: Node, x: Tensor, like: Tensor | None = None) -> Tensor:
    """A float of 16 bits is rounded, and then widened again."""
    dtype = node.output_type()
    if input_type(node.op, 0) == dtype:
        return x
    if dtype == _POWERS_OF_TWO:
        return _as_power_of_two(node, converted(x, FLOAT32))
    if dtype.isbuiltin == 2 and dtype.name.startswith("float8") and node.get("saturate", 1):
        x = converted(x, FLOAT32).clip(float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max))
    return converted(x, dtype)


def _as_power_of_two(node: Node, x: Tensor) -> Tensor:
    """It is float32's exponent, in which 255 is NaN. A carry out of the fraction's bits rounds up."""
    carry = {"up": 0x7FFFFF, "nearest": 0x400000, "down": 0}[node.choice("round_mode", "up", "nearest", "down")]
    exponents = (abs(x).through(Bitcast, None, dtype=np.int32) + carry) // (1 << 23)
    exponents = x.equal(x).where(exponents.minimum(254) if node.get("saturate", 1) else exponents, 255)
    return exponents.cast(np.uint8).through(Bitcast, None, dtype=_POWERS_OF_TWO)


@operator("BitCast", gives=lambda op: dtype_of(op.options["to"]))
def bit_cast(node: Node, x: Tensor) -> Tensor:
    source, target = input_type(node.op, 0), node.output_type()
    require(source.itemsize == target.itemsize, f"{source} and {target} differ in size")
    return x.cast(source).through(Bitcast, None, dtype=target)
