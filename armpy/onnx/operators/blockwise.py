"""Weights of few bits, with a scale for each block of a row."""

import numpy as np

from armpy.constants import deferred
from armpy.layers.base import require, wrap_axis
from armpy.layers.conversion import Dequantize
from armpy.onnx.datatypes import FLOAT32
from armpy.onnx.node import Node
from armpy.onnx.operators.matmul import product
from armpy.onnx.operators.movement import from_the_start
from armpy.onnx.operators.quantization import dequantized
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor, stack
from armpy.quantization import Quantization
from armpy.value import Array, Value, divide_up

_INT8_ACTIVATIONS = 4  # the accuracy_level that allows them


def _unpacked(packed: Tensor, bits: int, count: int) -> Tensor:
    """The first `count` numbers of each row of bytes, from the low bits up."""
    if bits == 8:
        return packed[..., :count]
    parts = [packed / (1 << shift) % (1 << bits) for shift in range(0, 8, bits)]
    return stack(parts, -1).reshape(*packed.shape[:-1], packed.shape[-1] * len(parts))[..., :count]


def _narrow_weights(rows: Array, bits: int, scaling: Quantization) -> Value:
    """The kernels pack 4-bit weights from the file's own bytes."""
    shape = len(rows), rows.shape[1] * 8 // bits

    def unpack() -> Array:
        return (rows[..., np.newaxis] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1).reshape(shape)

    stored = rows if bits == 8 else deferred(shape, np.dtype(np.uint8), unpack, rows if bits == 4 else None)
    return Value(shape, np.uint8, scaling, stored=stored)


@operator("com.microsoft.MatMulNBits", attributes="K N bits block_size accuracy_level weight_prepacked")
def matmul_n_bits(
    node: Node,
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """`groups` names the block of each input, where they are not in order."""
    node.choice("weight_prepacked", 0)
    depth, columns, block_size, bits = node["K"], node["N"], node["block_size"], node.choice("bits", 4, 2, 8)
    require(
        min(depth, columns, block_size) > 0 and block_size % 8 == 0,
        "K, N and block_size / 8 must be whole and positive",
    )
    require(x.shape[-1:] == (depth,) and packed.dtype == np.uint8, f"it takes rows of {depth}, and weights as uint8")
    blocks = divide_up(depth, block_size)
    rows, scales = packed.reshape(columns, blocks * block_size * bits // 8), scales.reshape(columns, blocks)
    if zero_points is None:
        zero_points = packed.like(1 << bits - 1)
    elif zero_points.dtype == np.uint8:
        zero_points = _unpacked(zero_points.reshape(columns, -1), bits, blocks)
    else:
        zero_points = zero_points.reshape(columns, blocks)
    if groups or zero_points.dtype != np.uint8 or not all(each.is_constant for each in (rows, scales, zero_points)):
        block_of = groups[:depth] if groups else node.arange(depth) / block_size
        offsets = zero_points.take(block_of, 1) if zero_points.rank else zero_points
        steps = _unpacked(rows, bits, depth).cast(FLOAT32) - offsets.cast(FLOAT32)
        return product(x, steps * scales.take(block_of, 1), bias, y_is_transposed=True)
    scaling = Quantization(scales.data, zero_points.data, block_size=block_size)
    weights = Tensor(node.expansion, node.once(lambda: _narrow_weights(rows.data, bits, scaling)))
    if node.get("accuracy_level") != _INT8_ACTIVATIONS:
        weights = weights.through(Dequantize, None)
    padded = x.pad([*[(0, 0)] * (x.rank - 1), (0, blocks * block_size - depth)])
    return product(padded, weights, bias, y_is_transposed=True)


@operator("com.microsoft.GatherBlockQuantized", gives=2, attributes="bits block_size gather_axis quantize_axis")
def gather_blocks(
    node: Node, table: Tensor, indices: Tensor, scales: Tensor, zero_points: Tensor | None = None
) -> Tensor:
    """Only the rows that are taken become floats. Bytes may hold several numbers along the last axis."""
    axis, blocked = (wrap_axis(node.get(name, n), table.rank) for name, n in (("gather_axis", 0), ("quantize_axis", 1)))
    bits, block_size, is_packed = node.choice("bits", 4, 2, 8), node.get("block_size", 128), table.dtype == np.uint8
    indices = from_the_start(indices, table.shape[axis])
    of_scales = indices / block_size if axis == blocked else indices
    rows, scales = table.take(indices, axis), scales.take(of_scales, axis)
    zero_points = zero_points and zero_points.take(of_scales, axis)
    if is_packed:
        rows = _unpacked(rows, bits, rows.shape[-1] * 8 // bits)
        zero_points = _unpacked(zero_points, bits, scales.shape[-1]) if zero_points else rows.like(1 << bits - 1)
    if axis == blocked:
        return (rows.cast(FLOAT32) - (zero_points.cast(FLOAT32) if zero_points else 0)) * scales
    return dequantized(rows, scales, zero_points, blocked + (indices.rank - 1) * (blocked > axis), block_size)
