"""Layers that only copy: views where memory allows, else strided copies in the widest units that alignment allows."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.backends.compiler.decompositions import plain_moves
from armpy.backends.compiler.strided import StridedCopy, View, dense_strides, merged_copy, strided_copies, written_once
from armpy.backends.opencl.abi import ALIGNMENT
from armpy.backends.opencl.lowering import Lowered, lowers
from armpy.backends.opencl.schedule import Builder
from armpy.layers.base import Movement
from armpy.layers.shape import Reshape
from armpy.value import ABSENT, Shape, Value


def emit_move(
    builder: Builder,
    move: StridedCopy,
    may_share: bool = False,
    corner: Value = ABSENT,
    shifts: Sequence[tuple[int, int]] = (),
) -> None:
    """`corner` moves it within the target. `shifts` has each coordinate's highest value, and stride in elements."""
    extents, target, source = move
    declared, count = target.value.dtype.itemsize, math.prod(extents)
    to, origin = (view.offset // declared for view in (target, source))
    strides = [tuple([stride // declared for stride in view.strides]) for view in (target, source)]
    dense = strides[0] == strides[1] and strides[0] in ((), (1,))
    if may_share and dense and builder.share_memory(target.value, to, source.value, origin, count):
        return
    itemsize, together = builder.stored(target.value).dtype.itemsize, 1
    if extents and strides[0][-1] == strides[1][-1] == 1:
        jumps = *strides[0][:-1], *strides[1][:-1], *(stride for highest, stride in shifts if highest)
        together = math.gcd(ALIGNMENT // itemsize, extents[-1], to, origin, *jumps)
        extents = (*extents[:-1], extents[-1] // together)
        strides = [(*(stride // together for stride in steps[:-1]), 1) for steps in strides]
    tensors = [builder.raw(view.value)._replace(nbytes=count * itemsize) for view in (target, source)]
    starts, size = (to // together, origin // together), count // together
    table = builder.table([(highest, stride // together) for highest, stride in shifts]) if corner else None
    sizes, shifting = (itemsize * together, size), (builder.raw(corner), table, len(shifts))
    builder.launch("copy", [size], *tensors, starts, *builder.walk(extents, strides), *sizes, *shifting)


def emit_identity(builder: Builder, source: Value, target: Value, may_share: bool = True) -> None:
    """The target has the source's bytes."""
    strides = (target.dtype.itemsize,)
    emit_move(builder, StridedCopy((target.size,), View(target, 0, strides), View(source, 0, strides)), may_share)


def emit_zeros(builder: Builder, target: Value) -> None:
    run = math.gcd(target.size, ALIGNMENT)
    zeros, size = Value.constant(np.zeros(run, target.dtype)), target.dtype.itemsize
    views = View(target, 0, (run * size, size)), View(zeros, 0, (0, size))
    emit_move(builder, merged_copy((target.size // run, run), *views))


def staged(builder: Builder, source: View, extents: Shape, padded: Shape) -> Value:
    """A dense copy of a view, with zeros that extend it to the shape `padded`."""
    result = source.value.like(padded)
    if padded != extents:
        emit_zeros(builder, result)
    emit_move(builder, merged_copy(extents, View(result, 0, dense_strides(padded, result.dtype.itemsize)), source))
    return result


@lowers(Reshape)
def lower_reshape(layer: Reshape) -> Lowered:
    return functools.partial(emit_identity, source=layer.input, target=layer.output)


@lowers(Movement)
def lower_movement(layer: Movement[Any]) -> Lowered:
    def emit(builder: Builder) -> None:
        moves = strided_copies(layer)
        may_share = written_once(layer, moves)
        for move in moves:
            emit_move(builder, move, may_share)

    return plain_moves(layer) or emit
