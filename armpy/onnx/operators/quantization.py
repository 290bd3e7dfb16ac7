"""Quantizing and dequantizing, and the operators that work on quantized tensors.

Each of those is written as DequantizeLinear, the float operator and QuantizeLinear, which become one 8-bit layer
when they are planned.
"""

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from armpy.frontend.view import OperatorView
from armpy.layers.base import require, wrap_axis
from armpy.layers.conversion import Dequantize, Quantize
from armpy.onnx.datatypes import FLOAT32, DType, dtype_of
from armpy.onnx.node import Node
from armpy.onnx.operators.convolution import conv
from armpy.onnx.operators.matmul import product
from armpy.onnx.registry import input_type, operator
from armpy.onnx.scales import weight_scaling
from armpy.onnx.tensor import Tensor, added
from armpy.quantization import Quantization
from armpy.value import Value, divide_up

UINT8 = np.dtype(np.uint8)
_LONGEST_SUM = 256  # of products of bytes that float32 holds exactly


def _one_scale(dtype: DType, scale: Tensor, zero_point: Tensor | None) -> Quantization | None:
    """What the engine's own quantized tensors have, if these can be that."""
    given = (scale, zero_point) if zero_point else (scale,)
    if dtype.char not in "bBh" or not all(each.is_constant and each.size == 1 for each in given):
        return None
    step = scale.data.item()
    return Quantization(step, zero_point.data.item() if zero_point else 0) if 0 < step < np.inf else None


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or a zero point, as floats that broadcast to x."""
    parameter = parameter.with_scales(None).cast(FLOAT32)
    if parameter.size == 1:
        return parameter.reshape()
    axis = wrap_axis(axis, x.rank)
    if not block_size:
        require(parameter.shape == (x.shape[axis],), f"it needs one scale, or {x.shape[axis]} for axis {axis}")
        return parameter.along(axis, x.rank)
    blocks = (*x.shape[:axis], divide_up(x.shape[axis], block_size), *x.shape[axis + 1 :])
    require(parameter.shape == blocks, f"blocks of {block_size} need scales of shape {list(blocks)}")
    return parameter.take(np.arange(x.shape[axis]) // block_size, axis)


def dequantized(x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int = 1, block_size: int = 0) -> Tensor:
    if scaling := _one_scale(x.dtype, scale, zero_point):
        return x.with_scales(scaling).through(Dequantize, None)
    if not block_size and (weights := _scaled_weights(x, scale, zero_point, axis)):
        return weights.through(Dequantize, None)
    steps = x.with_scales(None).cast(FLOAT32)
    if zero_point:
        steps = steps - _spread(zero_point, x, axis, block_size)
    return steps * _spread(scale, x, axis, block_size)


def quantized(
    x: Tensor, scale: Tensor, zero_point: Tensor | None, dtype: DType, axis: int = 1, block_size: int = 0
) -> Tensor:
    x = x.cast(FLOAT32)
    if scaling := _one_scale(dtype, scale, zero_point):
        return added(x.expansion, Quantize, None, [x], [Value((), dtype, scaling)])[0]
    steps, is_whole = x / _spread(scale, x, axis, block_size), "int" in dtype.name
    steps = steps.round() if is_whole else steps
    if zero_point:
        steps = steps + _spread(zero_point, x, axis, block_size)
    limits = ml_dtypes.iinfo(dtype) if is_whole else ml_dtypes.finfo(dtype)
    return steps.clip(float(limits.min), float(limits.max)).cast(dtype)


def as_weights(stored: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, is_dynamic: bool = False) -> Tensor:
    """Floats, which keep their constant bytes. Only if it `is_dynamic` may a product with them quantize its input."""
    if scaled := _scaled_weights(stored, scale, zero_point, axis):
        return scaled if is_dynamic else scaled.through(Dequantize, None)
    return _centered(stored, zero_point, axis) * _lined_up(scale, stored, axis)


def integer_product(x: Sequence[Tensor | None], weights: Sequence[Tensor | None], bias: Tensor | None) -> Tensor:
    """Each factor has a scale and a zero point. Without a scale, x is floats that are quantized as it runs."""
    (rows, x_scale, x_zero), (stored, scale, zero_point) = x, weights
    require(rows and stored and scale, "it needs both factors, and the weights' scale")
    assert rows and stored and scale
    rows = dequantized(rows, x_scale, x_zero, -1) if x_scale else rows
    is_dynamic = not x_scale and stored.rank == 2
    return product(rows, as_weights(stored, scale, zero_point, -1, is_dynamic), bias)


def _scaled_weights(stored: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int) -> Tensor | None:
    given = [each for each in (scale, zero_point) if each]
    if not (stored.is_constant and stored.rank > 1 and all(each.is_constant and each.rank <= 1 for each in given)):
        return None
    axis = wrap_axis(axis, stored.rank)
    scaling = weight_scaling(stored.value, scale.data, zero_point.data if zero_point else None, axis)
    return stored.with_scales(scaling) if scaling else None


def _lined_up(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    """One of a higher rank broadcasts already."""
    return parameter.along(axis, x.rank) if parameter.rank == 1 else parameter


def _centered(x: Tensor, zero_point: Tensor | None, axis: int, dtype: type = np.float32) -> Tensor:
    steps = x.with_scales(None).cast(dtype)
    return steps - _lined_up(zero_point, x, axis).cast(dtype) if zero_point else steps


def _stored_type(op: OperatorView) -> DType:
    return dtype_of(code) if (code := op.options.get("output_dtype")) else input_type(op, 2, UINT8)


def _real_type(op: OperatorView) -> DType:
    return dtype_of(code) if (code := op.options.get("output_dtype")) else input_type(op, 1)


@operator("QuantizeLinear", gives=_stored_type)
@operator("com.microsoft.QuantizeLinear", gives=_stored_type, attributes="axis")
def quantize_linear(node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    dtype, axis, block_size = node.output_type(), node.get("axis", 1), node.get("block_size", 0)
    if not node.get("saturate", 1) and dtype.name.startswith("float8"):
        return (x / _spread(scale, x, axis, block_size)).cast(dtype)
    return quantized(x, scale, zero_point, dtype, axis, block_size)


@operator("DequantizeLinear", gives=_real_type, takes_scales=True)
@operator("com.microsoft.DequantizeLinear", gives=_real_type, takes_scales=True, attributes="axis")
def dequantize_linear(node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    return dequantized(x, scale, zero_point, node.get("axis", 1), node.get("block_size", 0))


@operator("DynamicQuantizeLinear", gives=(UINT8, FLOAT32, UINT8))
def dynamic_quantize_linear(node: Node, x: Tensor) -> list[Tensor]:
    low, high = x.min().minimum(0), x.max().maximum(0)
    scale = high.equal(low).where(1, (high - low) / 255)
    zero_point = (-low / scale).round().clip(0, 255).cast(UINT8)
    return [((x / scale).round() + zero_point.cast(FLOAT32)).clip(0, 255), scale, zero_point]


@operator("QLinearConv", gives=7, takes_scales=True)
def quantized_conv(node: Node, *inputs: Tensor) -> Tensor:
    x, x_scale, x_zero, stored, scale, zero_point, y_scale, y_zero, *steps = inputs
    bias = steps[0].cast(FLOAT32) * (x_scale * scale) if steps else None
    result = conv(node, dequantized(x, x_scale, x_zero), as_weights(stored, scale, zero_point, 0), bias)
    return quantized(result, y_scale, y_zero, y_zero.dtype)


@operator("QLinearMatMul", gives=7, takes_scales=True)
def quantized_matmul(node: Node, *inputs: Tensor) -> Tensor:
    x, x_scale, x_zero, stored, scale, zero_point, y_scale, y_zero = inputs
    real = (
        dequantized(x, x_scale, x_zero) if x_scale.size == 1 else _centered(x, x_zero, -2) * _lined_up(x_scale, x, -2)
    )
    return quantized(product(real, as_weights(stored, scale, zero_point, -1)), y_scale, y_zero, y_zero.dtype, -2)


@operator("MatMulInteger", gives=np.int32)
def integer_matmul(
    node: Node, x: Tensor, y: Tensor, x_zero: Tensor | None = None, y_zero: Tensor | None = None
) -> Tensor:
    x, y = _centered(x, x_zero, max(x.rank - 2, 0)), _centered(y, y_zero, -1)
    axis = max(y.rank - 2, 0)
    require(x.shape[-1] == y.shape[axis], f"A has {x.shape[-1]} columns, and B has {y.shape[axis]} rows")
    total = None
    for start in range(0, max(x.shape[-1], 1), _LONGEST_SUM):
        end = start + _LONGEST_SUM
        sums = product(x.slice(-1, start, end), y.slice(axis, start, end)).cast(np.int32)
        total = total + sums if total else sums
    assert total
    return total


@operator("ConvInteger", gives=np.int32)
def integer_conv(
    node: Node, x: Tensor, weights: Tensor, x_zero: Tensor | None = None, zero_point: Tensor | None = None
) -> Tensor:
    return conv(node, _centered(x, x_zero, 1, np.float64), _centered(weights, zero_point, 0, np.float64))
