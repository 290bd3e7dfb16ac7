"""Strided views for backends: the copies behind a Movement layer, and the loops behind broadcasting."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from armpy.layers.base import Movement
from armpy.value import Array, Shape, Value

ALIGNMENT = 64


class View(NamedTuple):
    """Some elements of a value. The offset and strides are in bytes."""

    value: Value
    offset: int
    strides: Shape


class StridedCopy(NamedTuple):
    extents: Shape
    target: View
    source: View


def strided_copies(layer: Movement[Any]) -> list[StridedCopy]:
    """The layer's moves, in order, with axes merged. A fill has a one-element constant as its source."""
    values = [*layer.inputs, *layer.outputs]
    # Untouched memory costs nothing, and NumPy works out the views.
    blanks = [np.empty(value.shape, value.dtype) for value in values]
    owners = {id(blank): (value, address(blank)) for value, blank in zip(values, blanks, strict=True)}

    def view(array: Array, shape: Shape) -> View:
        strides = _broadcast(array.shape, array.strides, shape)
        owner = owners.get(id(array if array.base is None else array.base))
        if owner is None:
            assert array.ndim == 0, f"{layer.type}.moves made a copy"
            return View(Value.constant(np.asarray(array, layer.output.dtype)), 0, strides)
        return View(owner[0], address(array) - owner[1], strides)

    copies = []
    for target, source in layer.moves(blanks[: len(layer.inputs)], blanks[len(layer.inputs) :]):
        if target.size:
            copies.append(merged_copy(target.shape, view(target, target.shape), view(source, target.shape)))
    return copies


def written_once(layer: Movement[Any], copies: Sequence[StridedCopy]) -> bool:
    """Whether no copy overwrites another's elements, so that any of them may become a view."""
    return sum(math.prod(copy.extents) for copy in copies) == sum(value.size for value in layer.outputs)


def merged_copy(extents: Shape, target: View, source: View) -> StridedCopy:
    """The copy in the target's order, with as few axes as possible."""
    order = sorted(range(len(extents)), key=lambda axis: -abs(target.strides[axis]))
    extents, (to, origin) = merge_axes(
        [extents[axis] for axis in order], [[view.strides[axis] for axis in order] for view in (target, source)]
    )
    return StridedCopy(extents, target._replace(strides=to), source._replace(strides=origin))


def address(array: Array) -> int:
    if array.flags.carray and array.size and array.dtype.kind != "V":  # much the faster way
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    return int(array.__array_interface__["data"][0])


def aligned_zeros(shape: Shape, dtype: DTypeLike) -> Array:
    """They start on a cache line, so that no whole vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -address(memory) % ALIGNMENT)


def dense_strides(shape: Shape, itemsize: int) -> Shape:
    return tuple([itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def broadcast_strides(value: Value, shape: Shape) -> Shape:
    return _broadcast(value.shape, dense_strides(value.shape, value.dtype.itemsize), shape)


def _broadcast(own: Shape, strides: Shape, shape: Shape) -> Shape:
    aligned = (0,) * len(shape) + tuple([0 if size == 1 else stride for size, stride in zip(own, strides, strict=True)])
    return aligned[len(own) :]


def merge_axes(extents: Sequence[int], strides: Sequence[Sequence[int]]) -> tuple[Shape, list[Shape]]:
    """Drop axes of size 1, and join neighbours that every array walks without a jump."""
    kept: list[int] = []
    steps: list[tuple[int, ...]] = []
    for extent, step in zip(extents, zip(*strides, strict=True), strict=True):
        if extent == 1:
            continue
        if kept and steps[-1] == tuple([stride * extent for stride in step]):
            kept[-1], steps[-1] = kept[-1] * extent, step
        else:
            kept.append(extent)
            steps.append(step)
    return tuple(kept), [tuple([step[array] for step in steps]) for array in range(len(strides))]
