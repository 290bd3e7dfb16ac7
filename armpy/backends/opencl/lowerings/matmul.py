"""GEMMs of two tensors that are both computed. Fused transposes become strides."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from armpy.backends.compiler.decompositions import in_float32
from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.matrices import as_fully_connected, matmul_parts, matrix_views
from armpy.backends.compiler.strided import View, broadcast_strides, dense_strides
from armpy.backends.opencl.abi import Pitches, Window
from armpy.backends.opencl.lowering import Lowered, is_float, lowers
from armpy.backends.opencl.lowerings.epilogue import Epilogue
from armpy.backends.opencl.lowerings.gemm import launch_gemm
from armpy.backends.opencl.lowerings.movement import staged
from armpy.backends.opencl.schedule import Builder
from armpy.layers.matmul import BatchMatMul
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import TransposedMatMul
from armpy.value import Array, Shape, divide_up


def _batch_offsets(batch: Shape, strides: Shape) -> Array:
    return np.asarray(
        np.array(strides[: len(batch)], np.int64) @ np.indices(batch).reshape(len(batch), math.prod(batch))
    )


@lowers(BatchMatMul, TransposedMatMul)
def lower_matmul(layer: AnyLayer) -> Lowered:
    matmul, transposes = matmul_parts(layer)
    if decomposed := as_fully_connected(matmul, transposes):
        return decomposed
    if matmul.is_quantized:
        return in_float32(matmul, (0, 1))
    need(all(map(is_float, (*matmul.inputs, matmul.output))), "both operands must be float32 or float16")
    return functools.partial(_emit, matmul=matmul, transposes=transposes)


def _packed(builder: Builder, view: View, batch: Shape, matrix: Shape, padded: Shape) -> View:
    """The view's matrices, dense and padded. Those that are broadcast are copied once."""
    own = tuple(size if stride else 1 for size, stride in zip(batch, view.strides, strict=False))
    result = staged(builder, view, own + matrix, own + padded)
    leading = broadcast_strides(result, batch + padded)[:-2]
    return View(result, 0, leading + dense_strides(padded, result.dtype.itemsize))


def _emit(builder: Builder, matmul: BatchMatMul, transposes: list[Any]) -> None:
    batch, (rows, columns), depth = matmul.output.shape[:-2], matmul.output.shape[-2:], matmul.depth
    vec4s, blocks = divide_up(depth, 4), divide_up(columns, 8)
    x, y, target = matrix_views(matmul, transposes)
    if depth % 4 or x.strides[-1] != x.value.dtype.itemsize:
        x = _packed(builder, x, batch, (rows, depth), (rows, 4 * vec4s))
    if depth % 4 or columns % 8 or y.strides[-2:] != dense_strides((depth, columns), y.value.dtype.itemsize):
        y = _packed(builder, y, batch, (depth, columns), (4 * vec4s, 8 * blocks))

    def starts(view: View, unit: int) -> Array:
        return _batch_offsets(batch, view.strides) // (unit * view.value.dtype.itemsize)

    slices = np.stack(np.broadcast_arrays(starts(x, 4), starts(y, 4), starts(target, 1), 0), 1)
    source_vec4s = x.strides[-2] // (4 * x.value.dtype.itemsize)
    pitches = Pitches(source_vec4s, vec4s, 0, 0, target.strides[-2] // target.value.dtype.itemsize)
    finish = Epilogue(matmul).arguments(builder, np.zeros((1, columns), np.float32), np.ones(columns), target.value)
    window = Window(1, rows, 1, rows, rows, columns)
    launch_gemm(builder, finish, builder.raw(x.value), builder.raw(y.value), slices, window, pitches)
