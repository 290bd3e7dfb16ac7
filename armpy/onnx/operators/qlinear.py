"""The operators that ONNX Runtime's quantizers write, beyond ONNX's own. `quantization` says how they become layers."""

from collections.abc import Callable
from typing import cast

from armpy.frontend.view import OperatorView
from armpy.layers.activation import ActivationFunction
from armpy.layers.base import require
from armpy.layers.softmax import Softmax, SoftmaxDescriptor
from armpy.onnx.datatypes import FLOAT32, DType
from armpy.onnx.node import Node
from armpy.onnx.operators.matmul import product
from armpy.onnx.operators.pooling import average_pool, max_pool
from armpy.onnx.operators.quantization import as_weights, dequantized, integer_product, quantized, quantized_conv
from armpy.onnx.registry import input_type, operator
from armpy.onnx.tensor import Tensor, concat
from armpy.onnx.windows import WINDOW_ATTRIBUTES


def _in_layout(node: Node, x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Of a function that takes channels first."""
    return function(x.moveaxis(-1, 1)).moveaxis(1, -1) if node.get("channels_last") else function(x)


def _softmax(node: Node, x: Tensor) -> Tensor:
    axis = node.get("axis", -1)
    rows = x if node["opset"] >= 13 else x.reshape(*x.shape[:axis], -1)
    return rows.through(Softmax, SoftmaxDescriptor(m_Axis=axis if rows is x else -1)).reshape(*x.shape)


_OF_ONE_INPUT: dict[str, tuple[str, Callable[[Node, Tensor], Tensor]]] = {
    "Sigmoid": ("", lambda node, x: x.sigmoid()),
    "LeakyRelu": ("alpha", lambda node, x: x.activated(ActivationFunction.LeakyReLu, node.get("alpha", 0.01))),
    "Softmax": ("axis opset", _softmax),
    "ReduceMean": ("axes keepdims", lambda node, x: x.mean(node["axes"], node["keepdims"])),
    "GlobalAveragePool": ("channels_last", lambda node, x: x.mean(range(2, x.rank), keepdims=True)),
    "AveragePool": (f"{WINDOW_ATTRIBUTES} ceil_mode count_include_pad channels_last", average_pool),
}


def of_one_input(
    node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None, y_scale: Tensor, y_zero: Tensor | None = None
) -> Tensor:
    _, function = _OF_ONE_INPUT[node.op.code.removeprefix("com.microsoft.QLinear")]
    result = _in_layout(node, dequantized(x, scale, zero_point), lambda real: function(node, real))
    return quantized(result, y_scale, y_zero, x.dtype)


for _name, (_attributes, _) in _OF_ONE_INPUT.items():
    operator(f"com.microsoft.QLinear{_name}", takes_scales=True, attributes=_attributes)(of_one_input)


def _triples(inputs: tuple[Tensor, ...]) -> list[Tensor]:
    """Each tensor is followed by its scale and its zero point."""
    require(len(inputs) % 3 == 0, "each input needs a scale and a zero point")
    return list(map(dequantized, inputs[::3], inputs[1::3], inputs[2::3]))


@operator("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul", takes_scales=True, attributes="")
def arithmetic(node: Node, *inputs: Tensor) -> Tensor:
    (x, y), (scale, zero_point) = _triples(inputs[:6]), (*inputs, None)[6:8]
    assert scale
    return quantized(x + y if node.op.code.endswith("Add") else x * y, scale, zero_point, inputs[0].dtype)


@operator("com.microsoft.QLinearConcat", gives=2, takes_scales=True, attributes="axis")
def concatenation(node: Node, scale: Tensor, zero_point: Tensor, *inputs: Tensor) -> Tensor:
    parts = [quantized(real, scale, zero_point, zero_point.dtype) for real in _triples(inputs)]
    return concat(parts, node["axis"])


@operator("com.microsoft.QLinearWhere", gives=1, takes_scales=True, attributes="")
def where(node: Node, condition: Tensor, *inputs: Tensor) -> Tensor:
    return quantized(condition.where(*_triples(inputs[:6])), inputs[6], inputs[7], inputs[0].dtype)


@operator(
    "com.microsoft.QLinearConv", gives=7, takes_scales=True, attributes=f"{WINDOW_ATTRIBUTES} group channels_last"
)
def convolution(node: Node, x: Tensor, *inputs: Tensor) -> Tensor:
    return _in_layout(node, x, lambda image: quantized_conv(node, image, *inputs))


@operator("com.microsoft.NhwcMaxPool", takes_scales=True, attributes=f"{WINDOW_ATTRIBUTES} ceil_mode")
def channels_last_max_pool(node: Node, x: Tensor) -> Tensor:
    return cast(Tensor, max_pool(node, x.moveaxis(-1, 1))).moveaxis(1, -1)


def _gemm_type(op: OperatorView) -> DType:
    return input_type(op, 8, FLOAT32)


@operator("com.microsoft.QGemm", gives=_gemm_type, takes_scales=True, attributes="alpha transA transB")
def gemm(
    node: Node, x: Tensor, x_scale: Tensor, x_zero: Tensor, stored: Tensor, scale: Tensor, *inputs: Tensor
) -> Tensor:
    zero_point, steps, y_scale, y_zero = (*inputs, None, None, None)[:4]
    real, is_transposed = dequantized(x, x_scale, x_zero), bool(node.get("transB"))
    scale = scale * node.get("alpha", 1.0)
    weights, bias = (
        as_weights(stored, scale, zero_point, 0 if is_transposed else 1),
        steps and steps.cast(FLOAT32) * (x_scale * scale),
    )
    result = product(real.transpose(1, 0) if node.get("transA") else real, weights, bias, is_transposed)
    return quantized(result, y_scale, y_zero, y_zero.dtype) if y_scale and y_zero else result


@operator("com.microsoft.DynamicQuantizeMatMul", attributes="")
def dynamic_matmul(
    node: Node, x: Tensor, stored: Tensor, scale: Tensor, zero_point: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    return integer_product((x, None, None), (stored, scale, zero_point), bias)


@operator("com.microsoft.MatMulIntegerToFloat", gives=2, takes_scales=True, attributes="")
def matmul_to_float(
    node: Node, x: Tensor, stored: Tensor, x_scale: Tensor | None, scale: Tensor, *inputs: Tensor
) -> Tensor:
    x_zero, zero_point, bias = (*inputs, None, None, None)[:3]
    return integer_product((x, x_scale, x_zero), (stored, scale, zero_point), bias)
