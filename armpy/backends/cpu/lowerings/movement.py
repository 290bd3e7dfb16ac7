"""Layers that only copy: views where memory allows, else strided copies and gathers."""

from __future__ import annotations

import functools
import math
from typing import Any

from armpy.backends.cpu.formats import padded_walk
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.step import Operand, Step
from armpy.backends.cpu.table import Builder
from armpy.backends.places import Place
from armpy.backends.simpler import plain_moves
from armpy.backends.strided import StridedCopy, View, dense_strides, merged_copy, strided_copies, written_once
from armpy.layers.base import Movement
from armpy.layers.shape import Reshape
from armpy.value import Value

_LONGEST_ELEMENT = 256
_SQUARE_BYTES = 16  # the side of what the kernel transposes at once


def _at(builder: Builder, view: View) -> Operand:
    whole = builder.operand(view.value)
    assert whole is not None
    return whole.moved(view.offset) if isinstance(whole, Place) else whole.reshape(-1)[view.offset // whole.itemsize :]


def copy_step(builder: Builder, move: StridedCopy) -> Step:
    size, elements = move.target.value.dtype.itemsize, math.prod(move.extents)
    extents, strides = move.extents, [move.target.strides, move.source.strides]
    runs = extents and strides[0][-1] == strides[1][-1] == size
    work = elements * (size / 16 + 6 / extents[-1] if runs else 2)
    if runs and len(extents) > 2 and extents[-1] * size <= _LONGEST_ELEMENT:  # it moves faster as one
        size, extents, strides = extents[-1] * size, extents[:-1], [steps[:-1] for steps in strides]
    if size in strides[1][:-2] and strides[1][-1] != size:
        # A transposition goes square by square if the source's dense axis comes next to last.
        dense = strides[1].index(size)
        if extents[-1] * size >= _SQUARE_BYTES or extents[dense] > extents[-2]:
            order = [*range(dense), *range(dense + 1, len(extents) - 1), dense, -1]
            extents, *strides = (tuple(each[axis] for axis in order) for each in (extents, *strides))
    kernel = builder.variant.movement.copy(*padded_walk(extents, strides), size)
    return Step("copy", kernel, [_at(builder, move.target), _at(builder, move.source)], math.prod(extents), work)


def _in_squares(move: StridedCopy) -> list[StridedCopy]:
    """If the target's last axis is too short for a square, first copy whole runs so that more axes join it."""
    extents, target, source = move
    size = target.value.dtype.itemsize
    if size not in source.strides[:-2] or extents[-1] * size >= _SQUARE_BYTES:
        return [move]
    dense = source.strides.index(size)
    sides = extents[dense], math.prod(extents[dense + 1 :])
    if min(sides) * size < _SQUARE_BYTES or target.strides != dense_strides(extents, size):
        return [move]
    runs = target.value.like((*extents[:dense], *extents[dense + 1 :], extents[dense]))
    *outer, last = dense_strides(runs.shape, size)
    between = View(runs, 0, (*outer[:dense], last, *outer[dense:]))
    return [merged_copy(extents, between, source), merged_copy(extents, target, between)]


def emit_move(builder: Builder, move: StridedCopy, may_share: bool = True) -> None:
    target, source, size = move.target, move.source, move.target.value.dtype.itemsize
    dense = may_share and target.strides == source.strides == (size,) * len(move.extents) and len(move.extents) <= 1
    nbytes = size * math.prod(move.extents)
    if not (dense and builder.share_memory(target.value, target.offset, source.value, source.offset, nbytes)):
        for part in _in_squares(move):
            builder.add(copy_step(builder, part))


def emit_identity(builder: Builder, source: Value, target: Value) -> None:
    """The target has the source's bytes."""
    strides = (target.dtype.itemsize,)
    emit_move(builder, StridedCopy((target.size,), View(target, 0, strides), View(source, 0, strides)))


@lowers(Reshape)
def lower_reshape(layer: Reshape) -> Lowered:
    return functools.partial(emit_identity, source=layer.input, target=layer.output)


@lowers(Movement)
def lower_movement(layer: Movement[Any]) -> Lowered:
    if simpler := plain_moves(layer):
        return simpler

    def emit(builder: Builder) -> None:
        moves = strided_copies(layer)
        may_share = written_once(layer, moves)
        for move in moves:
            emit_move(builder, move, may_share)

    return emit
