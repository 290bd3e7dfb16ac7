"""Layers that only copy: views where memory allows, else strided copies and gathers."""

from __future__ import annotations

import functools
import math
from typing import Any

from armpy._kernels.signatures.movement import Copy
from armpy._kernels.sizes import example, is_fixed, same
from armpy.backends.compiler.decompositions import plain_moves
from armpy.backends.compiler.places import Buffer, Place
from armpy.backends.compiler.strided import StridedCopy, View, dense_strides, merged_copy, strided_copies, written_once
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formats import walk
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings.joins import emit_joins
from armpy.layers.base import Movement
from armpy.layers.shape import Reshape
from armpy.value import Value

_SQUARE_BYTES = 16  # the side of what the kernel transposes at once
_SMALL_PATCH = 256  # elements, which take less time to transpose than to find
_FEWEST_IN_RUN = 4


def place_of(builder: Builder, view: View) -> Place:
    whole = builder.operand(view.value)
    assert whole is not None
    return whole.moved(view.offset) if isinstance(whole, Place) else Place(Buffer.holding(whole), view.offset)


def _is_dense(move: StridedCopy) -> bool:
    strides = move.target.strides + move.source.strides
    return len(move.extents) <= 1 and bool(same(strides, (move.target.value.dtype.itemsize,) * len(strides)))


def emit_copy(builder: Builder, move: StridedCopy, label: str = "copy") -> None:
    extents, target, source = move
    kernel = Copy(
        target=place_of(builder, target),
        source=place_of(builder, source),
        walk=walk(extents, [target.strides, source.strides]),
        element_bytes=target.value.dtype.itemsize,
    )
    builder.add(label, kernel, is_dense_copy=is_fixed(target.strides, source.strides) and _is_dense(move))


def _in_squares(move: StridedCopy) -> list[StridedCopy]:
    """If the target's last axis is too short for a square, first copy whole runs so that more axes join it."""
    extents, target, source = move
    size = target.value.dtype.itemsize
    example_strides, sizes = list(map(example, source.strides)), list(map(example, extents))
    if size not in example_strides[:-2]:
        return [move]
    dense = example_strides.index(size)
    is_small = sizes[-1] * size < _SQUARE_BYTES or sizes[-1] * sizes[dense] < _SMALL_PATCH
    fills_squares = sizes[dense] >= _FEWEST_IN_RUN and math.prod(sizes[dense + 1 :]) * size >= _SQUARE_BYTES
    if not (is_small and fills_squares) or not same(target.strides, dense_strides(extents, size)):
        return [move]
    runs = target.value.like((*extents[:dense], *extents[dense + 1 :], extents[dense]))
    *outer, last = dense_strides(runs.shape, size)
    between = View(runs, 0, (*outer[:dense], last, *outer[dense:]))
    return [merged_copy(extents, between, source), merged_copy(extents, target, between)]


def emit_move(builder: Builder, move: StridedCopy, may_share: bool = True) -> None:
    target, source, size = move.target, move.source, move.target.value.dtype.itemsize
    dense = may_share and _is_dense(move)
    nbytes = size * math.prod(move.extents)
    if not (dense and builder.share_memory(target.value, target.offset, source.value, source.offset, nbytes)):
        for part in _in_squares(move):
            emit_copy(builder, part)


def emit_identity(builder: Builder, source: Value, target: Value) -> None:
    """The target has the source's bytes."""
    strides = (target.dtype.itemsize,)
    emit_move(builder, StridedCopy((target.size,), View(target, 0, strides), View(source, 0, strides)))


@lowers(Reshape)
def lower_reshape(layer: Reshape) -> Lowered:
    return functools.partial(emit_identity, source=layer.input, target=layer.output)


@lowers(Movement)
def lower_movement(layer: Movement[Any]) -> Lowered:
    if decomposed := plain_moves(layer):
        return decomposed

    def emit(builder: Builder) -> None:
        moves = strided_copies(layer)
        may_share = written_once(layer, moves)
        for move in emit_joins(builder, moves) if may_share else moves:
            emit_move(builder, move, may_share)

    return emit
