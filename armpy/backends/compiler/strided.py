"""Strided views for backends: the copies behind a Movement layer, and the loops behind broadcasting."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from armpy._kernels.sizes import example, holds, is_fixed, same
from armpy.layers.base import Movement
from armpy.layers.regions import Progression
from armpy.value import Shape, Value

ALIGNMENT = 64
_WHOLE = slice(None)


class View(NamedTuple):
    """Some elements of a value. The offset and strides are in bytes."""

    value: Value
    offset: int
    strides: Shape


class StridedCopy(NamedTuple):
    extents: Shape
    target: View
    source: View


class _Blank:
    """Stands for an array in `Movement.moves`. It takes views as NumPy does, and its sizes may be symbolic."""

    def __init__(self, value: Value, offset: int, shape: Shape, strides: Shape) -> None:
        self.value, self.offset, self.shape, self.strides, self.ndim = value, offset, shape, strides, len(shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshape(self, *sizes: Any) -> _Blank:
        """Only of all of a value, in its own order."""
        shape = tuple(sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Iterable) else sizes)
        if -1 in shape:
            shape = tuple(self.size // -math.prod(shape) if size == -1 else size for size in shape)
        return _Blank(self.value, self.offset, shape, dense_strides(shape, self.value.dtype.itemsize))

    def transpose(self, order: Sequence[int]) -> _Blank:
        shape, strides = (tuple([each[axis] for axis in order]) for each in (self.shape, self.strides))
        return _Blank(self.value, self.offset, shape, strides)

    def swapaxes(self, first: int, second: int) -> _Blank:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def __getitem__(self, subscript: Any) -> _Blank:
        items = list(subscript) if isinstance(subscript, tuple) else [subscript]
        gap = next((at for at, item in enumerate(items) if item is ...), len(items))
        items[gap : gap + 1] = [_WHOLE] * (self.ndim - sum(item is not None and item is not ... for item in items))
        axes, offset, kept = zip(self.shape, self.strides, strict=True), self.offset, []
        for item in items:
            size, stride = (1, 0) if item is None else next(axes)
            if item is None or item is _WHOLE:
                kept.append((size, stride))
            elif isinstance(item, slice):
                positions = Progression.of(item, size)
                offset += positions.start * stride
                kept.append((positions.length, positions.step * stride))
            else:
                offset += item * stride
        return _Blank(self.value, offset, tuple([size for size, _ in kept]), tuple([stride for _, stride in kept]))


def strided_copies(layer: Movement[Any]) -> list[StridedCopy]:
    """The layer's moves, in order, with axes merged. A fill has a one-element constant as its source."""
    inputs, outputs = (
        [_Blank(value, 0, value.shape, dense_strides(value.shape, value.dtype.itemsize)) for value in side]
        for side in (layer.inputs, layer.outputs)
    )
    copies: list[StridedCopy] = []
    for target, source in layer.moves(cast("Any", inputs), cast("Any", outputs)):
        assert isinstance(target, _Blank)
        if holds(target.size == 0):
            continue
        if not isinstance(source, _Blank):
            assert source.ndim == 0, f"{layer.type}.moves made a copy"
            source = _Blank(Value.constant(np.asarray(source, layer.output.dtype)), 0, (), ())
        origin = View(source.value, source.offset, _broadcast(source.shape, source.strides, target.shape))
        copies.append(merged_copy(target.shape, View(target.value, target.offset, target.strides), origin))
    return copies


def written_once(layer: Movement[Any], copies: Sequence[StridedCopy]) -> bool:
    """Whether no copy overwrites another's elements, so that any of them may become a view."""
    return holds(sum(math.prod(copy.extents) for copy in copies) == sum(value.size for value in layer.outputs))


def merged_copy(extents: Shape, target: View, source: View) -> StridedCopy:
    """The copy in the target's order, with as few axes as possible."""
    order = sorted(range(len(extents)), key=lambda axis: -abs(example(target.strides[axis])))
    extents, (to, origin) = merge_axes(
        [extents[axis] for axis in order], [[view.strides[axis] for axis in order] for view in (target, source)]
    )
    return StridedCopy(extents, target._replace(strides=to), source._replace(strides=origin))


def dense_strides(shape: Shape, itemsize: int) -> Shape:
    return tuple(itertools.accumulate(shape[:0:-1], operator.mul, initial=itemsize))[::-1] if shape else ()


def broadcast_strides(value: Value, shape: Shape) -> Shape:
    return _broadcast(value.shape, dense_strides(value.shape, value.dtype.itemsize), shape)


def _broadcast(own: Shape, strides: Shape, shape: Shape) -> Shape:
    spread = [0] * (len(shape) - len(own))
    for size, stride, extent in zip(own, strides, shape[len(spread) :], strict=True):
        spread.append(stride if (not is_fixed(size) and holds(size == extent)) or size != 1 else 0)
    return tuple(spread)


def merge_axes(extents: Sequence[int], strides: Sequence[Sequence[int]]) -> tuple[Shape, list[Shape]]:
    """Drop axes of size 1, and join neighbours that every array walks without a jump."""
    kept: list[int] = []
    merged: list[tuple[int, ...]] = []
    for extent, axis_strides in zip(extents, zip(*strides, strict=True), strict=True):
        if holds(extent == 1):
            continue
        if kept and same(merged[-1], [stride * extent for stride in axis_strides]):
            kept[-1], merged[-1] = kept[-1] * extent, axis_strides
        else:
            kept.append(extent)
            merged.append(axis_strides)
    return tuple(kept), [tuple([axis_strides[array] for axis_strides in merged]) for array in range(len(strides))]
