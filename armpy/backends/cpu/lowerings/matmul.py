"""Products of two tensors that are both computed."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from armpy._kernels.codes import Arithmetic, Result, Staging
from armpy.backends.cpu import panels
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.formats import in_float32, is_float32
from armpy.backends.cpu.layout import Blocks, Form, Geometry
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.convolution import block_pixels, product_step
from armpy.backends.cpu.lowerings.movement import copy_step
from armpy.backends.cpu.table import Builder
from armpy.backends.strided import View, dense_strides, merged_copy
from armpy.layers.matmul import BatchMatMul, FullyConnected, FullyConnectedDescriptor
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import TransposedMatMul
from armpy.value import Array, Shape, Value


@lowers(BatchMatMul, TransposedMatMul)
def lower_matmul(layer: AnyLayer) -> Lowered:
    parts = layer.parts if isinstance(layer, TransposedMatMul) else [layer]
    product = next(part for part in parts if isinstance(part, BatchMatMul))
    need(product.is_plain, "it takes neither adjoints, nor channels-last matrices, nor raw sums")
    d, weights = product.descriptor, product.weights
    if weights.is_constant and weights.rank == 2 and not d.m_TransposeX:
        need(len(parts) == 1, "packed weights gain more than absorbed transposes")
        descriptor = FullyConnectedDescriptor(m_TransposeWeightMatrix=d.m_TransposeY, m_KeepNumDims=True)
        return [FullyConnected(descriptor, product.inputs, product.outputs, product.name)]
    if not is_float32(*product.inputs, product.output):
        return in_float32(product, (0, 1))
    return functools.partial(_emit, product=product, transposes=[part for part in parts if part is not product])


def _matrices(value: Value, swapped: bool, batch: Shape, transposes: list[Any]) -> View:
    """An operand or the result as [*batch, rows, columns], seen through its Transpose if it has one."""
    shape, strides = value.shape, dense_strides(value.shape, 4)
    for transpose in transposes:
        if transpose.output is value:
            value, outer = transpose.input, dense_strides(transpose.input.shape, 4)
            strides = tuple(outer[axis] for axis in transpose.order)
            break
        if transpose.input is value:
            value, outer = transpose.output, dense_strides(transpose.output.shape, 4)
            strides = tuple(outer[transpose.order.index(axis)] for axis in range(len(shape)))
            break
    leading = [0] * (len(batch) + 2 - len(shape)) + [s * (n > 1) for n, s in zip(shape[:-2], strides, strict=False)]
    return View(value, 0, (*leading, *(strides[:-3:-1] if swapped else strides[-2:])))


def _batch_offsets(batch: Shape, strides: Shape) -> Array:
    return np.asarray(
        np.array(strides[: len(batch)], np.int64) @ np.indices(batch).reshape(len(batch), math.prod(batch))
    )


def _emit(builder: Builder, product: BatchMatMul, transposes: list[Any]) -> None:
    variant, d, depth = builder.variant, product.descriptor, product.depth
    batch, (rows, columns) = product.output.shape[:-2], product.output.shape[-2:]
    before = [transpose for transpose in transposes if transpose.input is not product.output]
    x, y = (
        _matrices(product.input, d.m_TransposeX, batch, before),
        _matrices(product.weights, d.m_TransposeY, batch, before),
    )
    target = _matrices(product.output, False, batch, [t for t in transposes if t not in before])

    # Y is copied into panels of one width, with the last one's spare lanes left as they are.
    width = -(-panels.panel_widths(columns, min(rows, 5), variant)[0] // variant.lanes) * variant.lanes
    whole, rest = divmod(columns, width)
    widths = [width] * whole + list(panels.panel_widths(rest, min(rows, 5), variant) if rest else ())
    table = panels.panel_table(widths)
    table[:, panels.WEIGHTS], table[:, panels.STEPS] = 4 * depth * table[:, panels.COLUMN], depth
    own_batch = tuple(size if stride else 1 for size, stride in zip(batch, y.strides, strict=False))
    packed = Value((*own_batch, -(-columns // variant.lanes) * variant.lanes * depth), np.float32)
    packed_strides = tuple(s * (n > 1) for n, s in zip(own_batch, dense_strides(packed.shape, 4), strict=False))
    runs = [(0, whole, width)] * (whole > 0) + [
        (int(row[panels.COLUMN]), 1, int(row[panels.COLUMNS])) for row in table[whole:]
    ]
    for column, count, size in runs:
        pitch = 4 * -(-size // variant.lanes) * variant.lanes
        to = View(packed, 4 * depth * column, (*packed_strides, depth * pitch, pitch, 4))
        origin = View(y.value, column * y.strides[-1], (*y.strides[:-2], size * y.strides[-1], *y.strides[-2:]))
        builder.add(copy_step(builder, merged_copy((*own_batch, count, depth, size), to, origin)))

    geometry = Geometry.pointwise(rows, depth)._replace(images=math.prod(batch))
    most_pixels = block_pixels(4 * depth, 4 * columns, 4 * depth * columns, variant)
    blocks = Blocks(geometry, Form(Staging.AS_IT_IS, 4, 0), most_pixels, in_place=True, pixel_bytes=x.strides[-2])
    operands = [
        *(builder.place(target.value), builder.operand(x.value), None, builder.place(packed)),
        *(np.zeros(columns + variant.lanes, np.float32), None, None, table),
        np.arange(depth, dtype=np.int32) * x.strides[-1],
        blocks.pixel_offsets(),
        np.stack([_batch_offsets(batch, strides) for strides in (x.strides, target.strides, packed_strides)], 1),
    ]
    finish = Epilogue(product).finish(columns, variant)
    step = product_step(builder, blocks, table, Arithmetic.FLOATS, Result.REAL, finish, target.strides[-2], operands)
    builder.add(step._replace(multiply_adds=product.output.size * depth))
