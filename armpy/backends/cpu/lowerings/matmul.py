"""GEMMs of two tensors that are both computed."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from armpy._kernels.signatures.codes import Arithmetic, Result
from armpy._kernels.signatures.common import Finish, Walk
from armpy._kernels.signatures.gemm import BatchGemm, ByteGemm, ThinGemm
from armpy._kernels.sizes import holds, is_fixed
from armpy.backends.compiler.decompositions import in_float32
from armpy.backends.compiler.matrices import as_fully_connected, matmul_parts, matrix_views
from armpy.backends.compiler.strided import StridedCopy, View, broadcast_strides, merged_copy
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formats import byte_encoding, element, labelled, walk
from armpy.backends.cpu.geometry import PLAIN_FLOATS, Geometry
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.movement import emit_copy
from armpy.backends.cpu.lowerings.weighted import FARTHEST_OFFSET
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.matmul import BatchMatMul
from armpy.layers.permutation import Transpose
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import TransposedMatMul
from armpy.value import Array, Shape, Value, divide_up, in_order, is_bytes, is_float32, round_up

_FEW_ROWS, _SWAPPED_ROWS = 4, 48
_SHALLOW, _DEEP = 4, 48


@lowers(BatchMatMul, TransposedMatMul)
def lower_matmul(layer: AnyLayer) -> Lowered:
    matmul, transposes = matmul_parts(layer)
    if decomposed := as_fully_connected(matmul, transposes):
        return decomposed
    if not is_float32(*matmul.inputs, matmul.output):
        return in_float32(matmul, (0, 1))
    if not transposes and _is_better_swapped(matmul):
        return _swapped_product(matmul)
    need(
        (not matmul.descriptor.m_TransposeX and not transposes) or matmul.input.nbytes < 2 * FARTHEST_OFFSET,
        "a transposed X is larger than 2 GiB",
    )
    return functools.partial(emit_batch_gemm, matmul=matmul, transposes=transposes)


def _is_better_swapped(matmul: BatchMatMul) -> bool:
    """Y is the operand that is packed, which for few rows costs more than their products."""
    d, (rows, columns), depth = matmul.descriptor, matmul.output.shape[-2:], matmul.depth
    if d.m_TransposeX or not d.m_TransposeY or matmul.weights.is_constant:
        return False
    return bool((rows >= 2 * _FEW_ROWS) & (rows <= _SWAPPED_ROWS) & (columns >= 4 * rows) & (depth >= 4 * rows))


def _swapped_product(matmul: BatchMatMul) -> Recipe:
    recipe = Recipe(matmul)
    product = recipe.add(BatchMatMul, matmul.descriptor, matmul.weights, matmul.input)
    return recipe.finish(last_axes_swapped(recipe, product), matmul.output)


def last_axes_swapped(recipe: Recipe, matrices: Value) -> Value:
    return recipe.transposed(matrices, [*range(matrices.rank - 2), matrices.rank - 1, matrices.rank - 2])


def _batch_walk(batch: Shape, *strides: Shape) -> Walk:
    return walk(batch, [each[: len(batch)] for each in strides])


def _computed_fields(matmul: BatchMatMul, x: View, y: View, target: View, along_depth: bool) -> dict[str, Any]:
    """Those of a `ComputedGemm`."""
    return {
        "target": target.value,
        "x": x.value,
        "y": y.value,
        "batch": _batch_walk(matmul.output.shape[:-2], target.strides, x.strides, y.strides),
        "rows": matmul.output.shape[-2],
        "columns": matmul.output.shape[-1],
        "depth": matmul.depth,
        "x_pitch": x.strides[-2],
        "y_pitch": y.strides[along_depth - 2],
        "target_pitch": target.strides[-2],
        "along_depth": along_depth,
        "x_element": element(x.value),
        "y_element": element(y.value),
        "x_zero": x.value.zero_point,
        "y_zero": y.value.zero_point,
    }


def _swapped(view: View) -> View:
    return view._replace(strides=(*view.strides[:-2], *view.strides[:-3:-1]))


def emit_thin_gemm(builder: Builder, matmul: BatchMatMul, x: View, y: View, target: View) -> None:
    """Of floats or, into int32, of one type of bytes that lie along the depth."""
    rows, columns = matmul.output.shape[-2:]
    along_depth = bool(is_bytes(x.value) or (y.strides[-2] == 4 and (y.strides[-1] != 4 or matmul.depth > columns)))
    if along_depth and columns == 1 and target.strides[-2] == 4:  # the kernel works along the target's rows
        x, y, rows, columns = _swapped(y), _swapped(x), columns, rows
    fields = _computed_fields(matmul, x, y, target, along_depth)
    fields["rows"], fields["columns"] = rows, columns
    builder.add("thin GEMM", ThinGemm(**fields), multiply_adds=matmul.output.size * matmul.depth)


def emit_byte_gemm(builder: Builder, matmul: BatchMatMul) -> None:
    """Into int32, or into bytes with one multiplier. X is not transposed."""
    x, y, target = matrix_views(matmul, [])
    kernel = ByteGemm(**_computed_fields(matmul, x, y, target, matmul.descriptor.m_TransposeY))
    if is_bytes(target.value):
        kernel.multiplier = x.value.scale * y.value.scale / target.value.scale
        kernel.encoding = byte_encoding(target.value)
    in_bytes = builder.variant.exact_dot_i8 and builder.variant.dot_i8_length == 4
    arithmetic, count = Arithmetic.DOT_I8 if in_bytes else Arithmetic.DOT_I16, matmul.output.size * matmul.depth
    builder.add(labelled("GEMM", arithmetic), kernel, multiply_adds=count, arithmetic=arithmetic)


def is_thin(matmul: BatchMatMul, x: View, y: View) -> bool:
    """Whether packing Y would cost more than it saves, and the operands lie so that it is not needed."""
    (rows, columns), size = matmul.output.shape[-2:], x.value.dtype.itemsize
    if x.strides[-1] != size:
        return False
    if y.strides[-2] == size:
        return bool(
            ((rows <= _FEW_ROWS) & (matmul.depth >= _SHALLOW))
            | ((columns <= _FEW_ROWS // (1 + (size == 1))) & (matmul.depth >= _DEEP))
        )
    return bool(rows <= _FEW_ROWS and y.strides[-1] == size == 4)


def emit_batch_gemm(builder: Builder, matmul: BatchMatMul, transposes: list[Transpose]) -> None:
    variant, depth = builder.variant, matmul.depth
    batch, (rows, columns) = matmul.output.shape[:-2], matmul.output.shape[-2:]
    x, y, target = matrix_views(matmul, transposes)
    if is_thin(matmul, x, y):
        emit_thin_gemm(builder, matmul, x, y, target)
        return

    # Y is copied into panels of one width, with the last one's spare lanes left as they are.
    vectors = divide_up(columns, variant.lanes)
    width = divide_up(vectors, divide_up(vectors, 4 if variant.registers > 16 else 2)) * variant.lanes
    whole, rest = divmod(columns, width)
    own_batch = tuple(1 if holds(stride == 0) else size for size, stride in zip(batch, y.strides, strict=False))
    packed = Value((*own_batch, vectors * variant.lanes * depth), np.float32)
    packed_strides = broadcast_strides(packed, (*batch, packed.shape[-1]))[:-1]
    moves = []
    for column, count, size in ((0, whole, width), (whole * width, 1, rest)):
        if is_fixed(count * size) and not count * size:
            continue
        pitch = 4 * round_up(size, variant.lanes)
        to = View(packed, 4 * depth * column, (*packed_strides, depth * pitch, pitch, 4))
        origin = View(y.value, column * y.strides[-1], (*y.strides[:-2], size * y.strides[-1], *y.strides[-2:]))
        moves.append(_panel_copy((*own_batch, count, depth, size), to, origin))
    weights = _packed(builder, y.value, packed, moves)

    arithmetic = Arithmetic.FMA_F32
    kernel = BatchGemm(
        **Geometry.pointwise(rows, depth)._replace(images=math.prod(batch)).fields,
        target=target.value,
        source=x.value,
        weights=weights,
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


def _packed(builder: Builder, source: Value, packed: Value, moves: list[StridedCopy]) -> Value | Array:
    """A constant is packed once, and anything else by steps."""
    layout = tuple((move.extents, move.target[1:], move.source[1:]) for move in moves)
    if not (source.is_constant and is_fixed(layout)):
        for move in moves:
            emit_copy(builder, move, "pack panels")
        return packed

    def pack() -> Array:
        room, data = builder.allocator.take(packed.nbytes), in_order(source.data)
        room[:] = 0
        for extents, to, origin in layout:
            np.ndarray(extents, np.float32, room, *to)[...] = np.ndarray(extents, np.float32, data, *origin)
        return room

    return builder.shared(source.stored, ("batched panels", layout), pack)


def _panel_copy(extents: Shape, target: View, source: View) -> StridedCopy:
    """Axes that would merge for some symbolic sizes only stay apart, or each such size would need a plan."""
    return merged_copy(extents, target, source) if is_fixed(extents[-3:]) else StridedCopy(extents, target, source)
