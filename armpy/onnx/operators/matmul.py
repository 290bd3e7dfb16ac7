"""Matrix products."""

import functools
import math

from armpy.layers.base import require
from armpy.layers.matmul import BatchMatMul, BatchMatMulDescriptor, FullyConnected, FullyConnectedDescriptor
from armpy.layers.operands import broadcast_shape
from armpy.onnx.node import Node
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor

_MOST_PRODUCTS = 1 << 24  # of integers, that are held at a time


def _sums_of_products(x: Tensor, y: Tensor) -> Tensor:
    depth, count = x.shape[-1], math.prod(broadcast_shape([x.value, y.value]))
    if count <= _MOST_PRODUCTS:
        return (x * y).sum(-1)
    step = max(_MOST_PRODUCTS * int(depth) // int(count), 1)
    parts = ((x[..., n : n + step] * y[..., n : n + step]).sum(-1) for n in range(0, depth, step))
    return functools.reduce(Tensor.__add__, parts)


def product(x: Tensor, y: Tensor, bias: Tensor | None = None, y_is_transposed: bool = False) -> Tensor:
    """NumPy's matmul, plus a bias that broadcasts. Floats may be multiplied by constant weights with scales."""
    require(x.rank and y.rank, "neither input may be a scalar")
    if y.rank == 2 and y.is_constant and y.size and x.dtype.kind == "f":
        columns = y.shape[0 if y_is_transposed else 1]
        descriptor = FullyConnectedDescriptor(False, y_is_transposed, m_KeepNumDims=True)
        if (scaling := y.value.quantization) and scaling.block_size:
            descriptor.m_QuantizeByBlock = True
        if bias and bias.is_constant and bias.rank <= x.rank and bias.size == columns and bias.shape[-1:] == (columns,):
            return x.through(FullyConnected, descriptor.replace(m_BiasEnabled=True), y, bias.reshape(columns))
        result = x.through(FullyConnected, descriptor, y)
    elif y.rank == 1:
        result = product(x, y.unsqueeze(1)).squeeze(-1)
    elif x.rank == 1:
        result = product(x.unsqueeze(0), y, y_is_transposed=y_is_transposed).squeeze(-2)
    elif x.dtype.kind in "iu":
        y = y if y_is_transposed else y.moveaxis(-2, -1)
        require(x.shape[-1] == y.shape[-1], f"X has {x.shape[-1]} columns, and Y has {y.shape[-1]} rows")
        result = _sums_of_products(x.unsqueeze(-2), y.unsqueeze(-3))
    else:
        result = x.through(BatchMatMul, BatchMatMulDescriptor(m_TransposeY=y_is_transposed), y)
    return result + bias if bias else result


@operator("MatMul", takes_scales=True)
def matmul(node: Node, x: Tensor, y: Tensor) -> Tensor:
    return product(x, y) if x.dtype.kind == "f" else product(x.with_scales(None), y.with_scales(None))


@operator("Gemm")
def gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    require(a.rank == b.rank == 2, "A and B must be matrices")
    alpha, beta, transposed = node.get("alpha", 1.0), node.get("beta", 1.0), bool(node.get("transB"))
    a = a.transpose(1, 0) if node.get("transA") else a
    bias = None if c is None or beta == 0 else c if beta == 1 else c * beta
    if alpha == 1:
        return product(a, b, bias, transposed)
    scaled = product(a, b, None, transposed) * alpha
    return scaled + bias if bias else scaled
