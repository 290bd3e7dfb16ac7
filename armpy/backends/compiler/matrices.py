"""A BatchMatMul's operands as strided matrices, seen through the transposes that were fused with it."""

from __future__ import annotations

from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.strided import View, dense_strides
from armpy.layers.matmul import BatchMatMul, FullyConnected, FullyConnectedDescriptor
from armpy.layers.permutation import Transpose
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import TransposedMatMul
from armpy.value import Shape, Value


def matmul_parts(layer: AnyLayer) -> tuple[BatchMatMul, list[Transpose]]:
    """The matmul, which must be plain, and its transposes."""
    parts = layer.parts if isinstance(layer, TransposedMatMul) else [layer]
    matmul = next(part for part in parts if isinstance(part, BatchMatMul))
    need(matmul.is_plain, "it takes neither adjoints, nor channels-last matrices, nor raw sums")
    return matmul, [part for part in parts if isinstance(part, Transpose)]


def as_fully_connected(matmul: BatchMatMul, transposes: list[Transpose]) -> list[AnyLayer] | None:
    d, weights = matmul.descriptor, matmul.weights
    if not weights.is_constant or weights.rank != 2 or d.m_TransposeX:
        return None
    need(not transposes, "packed weights gain more than absorbed transposes")
    descriptor = FullyConnectedDescriptor(m_TransposeWeightMatrix=d.m_TransposeY, m_KeepNumDims=True)
    return [FullyConnected(descriptor, matmul.inputs, matmul.outputs, matmul.name)]


def matrix_views(matmul: BatchMatMul, transposes: list[Transpose]) -> tuple[View, View, View]:
    """X, Y and the result."""
    d, batch = matmul.descriptor, matmul.output.shape[:-2]
    before = [transpose for transpose in transposes if transpose.input is not matmul.output]
    x, y = (
        _matrices(matmul.input, d.m_TransposeX, batch, before),
        _matrices(matmul.weights, d.m_TransposeY, batch, before),
    )
    target = _matrices(matmul.output, False, batch, [t for t in transposes if t not in before], is_result=True)
    return x, y, target


def _matrices(value: Value, swapped: bool, batch: Shape, transposes: list[Transpose], is_result: bool = False) -> View:
    """An operand or the result as [*batch, rows, columns], seen through its Transpose if it has one."""
    shape, strides = value.shape, dense_strides(value.shape, value.dtype.itemsize)
    for transpose in transposes:
        if transpose.output is value:
            value, outer = transpose.input, dense_strides(transpose.input.shape, value.dtype.itemsize)
            strides = tuple(outer[axis] for axis in transpose.order)
            break
        if transpose.input is value and is_result:
            value, outer = transpose.output, dense_strides(transpose.output.shape, value.dtype.itemsize)
            strides = tuple(outer[transpose.order.index(axis)] for axis in range(len(shape)))
            break
    leading = [0] * (len(batch) + 2 - len(shape)) + [s * (n > 1) for n, s in zip(shape[:-2], strides, strict=False)]
    return View(value, 0, (*leading, *(strides[:-3:-1] if swapped else strides[-2:])))
