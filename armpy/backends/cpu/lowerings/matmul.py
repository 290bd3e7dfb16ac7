"""GEMMs of two tensors that are both computed."""

from __future__ import annotations

import functools
import math

import numpy as np

from armpy._kernels.signatures.codes import Arithmetic, Result
from armpy._kernels.signatures.common import Finish, Walk
from armpy._kernels.signatures.gemm import BatchGemm, ThinGemm
from armpy._kernels.sizes import holds, is_fixed
from armpy.backends.compiler.decompositions import in_float32
from armpy.backends.compiler.matrices import as_fully_connected, matmul_parts, matrix_views
from armpy.backends.compiler.strided import StridedCopy, View, broadcast_strides, merged_copy
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formats import element, labelled, walk
from armpy.backends.cpu.geometry import PLAIN_FLOATS, Geometry
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.movement import emit_copy
from armpy.backends.cpu.lowerings.weighted import FARTHEST_OFFSET
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.matmul import BatchMatMul
from armpy.layers.permutation import Transpose
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import TransposedMatMul
from armpy.value import Shape, Value, divide_up, is_float32, round_up

_FEW_ROWS = 4
_DEEP = 48


@lowers(BatchMatMul, TransposedMatMul)
def lower_matmul(layer: AnyLayer) -> Lowered:
    matmul, transposes = matmul_parts(layer)
    if decomposed := as_fully_connected(matmul, transposes):
        return decomposed
    if not is_float32(*matmul.inputs, matmul.output):
        return in_float32(matmul, (0, 1))
    need(
        (not matmul.descriptor.m_TransposeX and not transposes) or matmul.input.nbytes < 2 * FARTHEST_OFFSET,
        "a transposed X is larger than 2 GiB",
    )
    return functools.partial(emit_batch_gemm, matmul=matmul, transposes=transposes)


def _batch_walk(batch: Shape, *strides: Shape) -> Walk:
    return walk(batch, [each[: len(batch)] for each in strides])


def emit_thin_gemm(builder: Builder, matmul: BatchMatMul, x: View, y: View, target: View) -> None:
    """Of floats or, into int32, of one type of bytes that lie along the depth."""
    batch, (rows, columns) = matmul.output.shape[:-2], matmul.output.shape[-2:]
    size, target_pitch = x.value.dtype.itemsize, target.strides[-2]
    along_depth = bool(size == 1 or (y.strides[-2] == 4 and (y.strides[-1] != 4 or matmul.depth > columns)))
    x_pitch, y_pitch = x.strides[-2], y.strides[along_depth - 2]
    if along_depth and columns == 1 and target_pitch == 4:  # the kernel works along the target's rows
        x, y, x_pitch, y_pitch, rows, columns = y, x, y_pitch, x_pitch, columns, rows
    kernel = ThinGemm(
        target=target.value,
        x=x.value,
        y=y.value,
        batch=_batch_walk(batch, target.strides, x.strides, y.strides),
        rows=rows,
        columns=columns,
        depth=matmul.depth,
        x_pitch=x_pitch,
        y_pitch=y_pitch,
        target_pitch=target_pitch,
        along_depth=along_depth,
        element=element(x.value),
        x_zero=x.value.zero_point,
        y_zero=y.value.zero_point,
    )
    builder.add("thin GEMM", kernel, multiply_adds=matmul.output.size * matmul.depth)


def is_thin(matmul: BatchMatMul, x: View, y: View) -> bool:
    """Whether packing Y would cost more than it saves, and the operands lie so that it is not needed."""
    (rows, columns), size = matmul.output.shape[-2:], x.value.dtype.itemsize
    if x.strides[-1] != size:
        return False
    if y.strides[-2] == size:
        return bool((rows <= _FEW_ROWS) | ((columns <= _FEW_ROWS * (1 + (size == 1))) & (matmul.depth >= _DEEP)))
    return bool(rows <= _FEW_ROWS and y.strides[-1] == size == 4)


def emit_batch_gemm(builder: Builder, matmul: BatchMatMul, transposes: list[Transpose]) -> None:
    """Of floats or, into int32, of words that each hold two int16 along the depth."""
    variant, depth = builder.variant, matmul.depth
    batch, (rows, columns) = matmul.output.shape[:-2], matmul.output.shape[-2:]
    x, y, target = matrix_views(matmul, transposes)
    if is_float32(matmul.output) and is_thin(matmul, x, y):
        emit_thin_gemm(builder, matmul, x, y, target)
        return

    # Y is copied into panels of one width, with the last one's spare lanes left as they are.
    vectors = divide_up(columns, variant.lanes)
    width = divide_up(vectors, divide_up(vectors, 4 if variant.registers > 16 else 2)) * variant.lanes
    whole, rest = divmod(columns, width)
    own_batch = tuple(1 if holds(stride == 0) else size for size, stride in zip(batch, y.strides, strict=False))
    packed = Value((*own_batch, vectors * variant.lanes * depth), np.float32)
    packed_strides = broadcast_strides(packed, (*batch, packed.shape[-1]))[:-1]
    for column, count, size in ((0, whole, width), (whole * width, 1, rest)):
        if is_fixed(count * size) and not count * size:
            continue
        pitch = 4 * round_up(size, variant.lanes)
        to = View(packed, 4 * depth * column, (*packed_strides, depth * pitch, pitch, 4))
        origin = View(y.value, column * y.strides[-1], (*y.strides[:-2], size * y.strides[-1], *y.strides[-2:]))
        emit_copy(builder, _panel_copy((*own_batch, count, depth, size), to, origin), "pack panels")

    arithmetic = Arithmetic.FMA_F32 if is_float32(matmul.output) else Arithmetic.DOT_I16
    kernel = BatchGemm(
        **Geometry.pointwise(rows, depth)._replace(images=math.prod(batch)).fields,
        target=target.value,
        source=x.value,
        weights=packed,
        finish=Finish(low=-math.inf, high=math.inf, period=0),
        form=PLAIN_FLOATS,
        outputs=columns,
        runs=1,
        panel_count=divide_up(columns, width),
        weight_bytes=4 * depth * columns,
        arithmetic=arithmetic,
        result=Result.REAL,
        word_length=1,
        word_count=depth,
        target_pitch=target.strides[-2],
        batch=_batch_walk(batch, x.strides, target.strides, packed_strides),
        panel_width=width,
        row_pitch=x.strides[-2],
        word_pitch=x.strides[-1],
    )
    builder.add(labelled("GEMM", arithmetic), kernel, multiply_adds=matmul.output.size * depth, arithmetic=arithmetic)


def _panel_copy(extents: Shape, target: View, source: View) -> StridedCopy:
    """Axes that would merge for some symbolic sizes only stay apart, or each such size would need a plan."""
    return merged_copy(extents, target, source) if is_fixed(extents[-3:]) else StridedCopy(extents, target, source)


def _has_narrow_weights(layer: BatchMatMul) -> bool:
    return layer.is_plain and layer.weights.is_constant and not layer.is_quantized and bool(layer.weights.quantization)


@lowers(BatchMatMul, when=lambda layer: layer.weights.rank > 2 and _has_narrow_weights(layer))
def lower_dynamic_range_batches(layer: BatchMatMul) -> Lowered:
    """Only a single matrix of weights is packed, so these are widened once and then multiplied as floats."""
    recipe, stored = Recipe(layer), layer.weights
    like = Value(stored.shape, np.float32)
    weights = recipe.derived(stored, ("real", stored.quantization), like, lambda: stored.decode(stored.data))
    return recipe.finish(recipe.add(BatchMatMul, layer.descriptor, layer.input, weights), layer.output)
