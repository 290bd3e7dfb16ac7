"""Products of two tensors that are both computed."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from armpy._kernels.codes import Arithmetic, Result, Staging
from armpy.backends.cpu import panels
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.formats import element
from armpy.backends.cpu.layout import Blocks, Form, Geometry
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings.convolution import block_pixels, product_step
from armpy.backends.cpu.lowerings.movement import copy_step
from armpy.backends.cpu.memory import round_up
from armpy.backends.cpu.recipe import Recipe
from armpy.backends.cpu.step import Step
from armpy.backends.cpu.table import Builder
from armpy.backends.matrices import as_fully_connected, batch_offsets, matmul_parts, matrix_views
from armpy.backends.simpler import in_float32
from armpy.backends.strided import View, dense_strides, merged_copy
from armpy.layers.matmul import BatchMatMul
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import TransposedMatMul
from armpy.value import Value, divide_up, is_float32

_FEW_ROWS = 4
_DEEP = 48


@lowers(BatchMatMul, TransposedMatMul)
def lower_matmul(layer: AnyLayer) -> Lowered:
    product, transposes = matmul_parts(layer)
    if simpler := as_fully_connected(product, transposes):
        return simpler
    if not is_float32(*product.inputs, product.output):
        return in_float32(product, (0, 1))
    return functools.partial(emit_product, product=product, transposes=transposes)


def in_place_product(builder: Builder, product: BatchMatMul, x: View, y: View, target: View) -> Step:
    """Of floats or, into int32, of one type of bytes that lie along the depth."""
    dots, batch, (rows, columns) = builder.variant.dots, product.output.shape[:-2], product.output.shape[-2:]
    size, target_pitch = x.value.dtype.itemsize, target.strides[-2]
    along_depth = size == 1 or (y.strides[-2] == 4 and (y.strides[-1] != 4 or product.depth > columns))
    x_pitch, y_pitch = x.strides[-2], y.strides[along_depth - 2]
    if along_depth and columns == 1 and target_pitch == 4:  # the kernel works along the target's rows
        x, y, x_pitch, y_pitch, rows, columns = y, x, y_pitch, x_pitch, columns, rows
    parameters = {"rows": rows, "columns": columns, "depth": product.depth, "along_depth": along_depth}
    parameters.update(x_pitch=x_pitch, y_pitch=y_pitch, target_pitch=target_pitch, element=element(x.value))
    parameters.update(x_zero=x.value.zero_point, y_zero=y.value.zero_point)
    images = np.stack([batch_offsets(batch, view.strides) for view in (x, y, target)], 1)
    operands = [builder.place(target.value), builder.operand(x.value), builder.operand(y.value), images]
    units, multiply_adds = len(images) * divide_up(columns, dots.STRIP_COLUMNS), product.output.size * product.depth
    work = 2 * multiply_adds / builder.variant.lanes
    return Step("product in place", dots.product(parameters), operands, units, work, multiply_adds=multiply_adds)


def is_thin(product: BatchMatMul, x: View, y: View) -> bool:
    """Whether packing Y would cost more than it saves, and the operands lie so that it is not needed."""
    (rows, columns), size = product.output.shape[-2:], x.value.dtype.itemsize
    if x.strides[-1] != size:
        return False
    if y.strides[-2] == size:
        return rows <= _FEW_ROWS or (columns <= _FEW_ROWS * (1 + (size == 1)) and product.depth >= _DEEP)
    return rows <= _FEW_ROWS and y.strides[-1] == size == 4


def emit_product(builder: Builder, product: BatchMatMul, transposes: list[Any]) -> None:
    """Of floats or, into int32, of words that each hold two int16 along the depth."""
    variant, depth = builder.variant, product.depth
    batch, (rows, columns) = product.output.shape[:-2], product.output.shape[-2:]
    x, y, target = matrix_views(product, transposes)
    if is_float32(product.output) and is_thin(product, x, y):
        builder.add(in_place_product(builder, product, x, y, target))
        return

    # Y is copied into panels of one width, with the last one's spare lanes left as they are.
    width = round_up(panels.panel_widths(columns, min(rows, 5), variant)[0], variant.lanes)
    whole, rest = divmod(columns, width)
    widths = [width] * whole + list(panels.panel_widths(rest, min(rows, 5), variant) if rest else ())
    table = panels.panel_table(widths)
    table[:, panels.WEIGHTS], table[:, panels.STEPS] = 4 * depth * table[:, panels.COLUMN], depth
    own_batch = tuple(size if stride else 1 for size, stride in zip(batch, y.strides, strict=False))
    packed = Value((*own_batch, round_up(columns, variant.lanes) * depth), np.float32)
    packed_strides = tuple(s * (n > 1) for n, s in zip(own_batch, dense_strides(packed.shape, 4), strict=False))
    runs = [(0, whole, width)] * (whole > 0) + [
        (int(row[panels.COLUMN]), 1, int(row[panels.COLUMNS])) for row in table[whole:]
    ]
    for column, count, size in runs:
        pitch = 4 * round_up(size, variant.lanes)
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
        np.stack([batch_offsets(batch, strides) for strides in (x.strides, target.strides, packed_strides)], 1),
    ]
    finish = Epilogue(product).finish(columns, variant)
    arithmetic = Arithmetic.FLOATS if is_float32(product.output) else Arithmetic.PAIRS
    step = product_step(builder, blocks, table, arithmetic, Result.REAL, finish, target.strides[-2], operands)
    builder.add(step._replace(multiply_adds=product.output.size * depth))


def _has_narrow_weights(layer: BatchMatMul) -> bool:
    return layer.is_plain and layer.weights.is_constant and not layer.is_quantized and bool(layer.weights.quantization)


@lowers(BatchMatMul, when=lambda layer: layer.weights.rank > 2 and _has_narrow_weights(layer))
def lower_dynamic_range_batches(layer: BatchMatMul) -> Lowered:
    """Only a single matrix of weights is packed, so these are widened once and then multiplied as floats."""
    recipe, stored = Recipe(layer), layer.weights
    like = Value(stored.shape, np.float32)
    weights = recipe.derived(stored, ("real", stored.quantization), like, lambda: stored.decode(stored.data))
    return recipe.finish(recipe.add(BatchMatMul, layer.descriptor, layer.input, weights), layer.output)
