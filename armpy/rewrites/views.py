"""A float tensor as strides into an earlier one, through the layers that only rearrange, repeat or scale it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from armpy._kernels.sizes import example, holds, same
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.layers.gather import Gather
from armpy.layers.joining import Concat, Splitter
from armpy.layers.permutation import Transpose
from armpy.layers.regions import Progression
from armpy.layers.shape import BroadcastTo, Reshape, Tile
from armpy.layers.slicing import Slice, StridedSlice
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.links import Links
from armpy.value import Shape, Value, is_float32

Run: TypeAlias = tuple[int, int]
"""An extent, and a stride in elements. Only a symbolic extent may be 1."""
Runs: TypeAlias = list[Run]
"""Nested loops, outermost first."""

_MOST_LAYERS = 16  # that a view goes through
_MILDEST_SCALES = 2.0**-20, 2.0**20  # any other might overflow if it were applied elsewhere


class NoView(Exception):
    """No strides give these elements in this order."""

    def __init__(self, *obstacles: Runs) -> None:
        """Other sizes might simplify these runs, and give other bits. The comparisons guard against those."""
        for runs in obstacles:
            for (_, outer), (size, stride) in zip([(1, 0), *runs], runs, strict=False):
                bool((size == 1) | (outer == size * stride))


class View(NamedTuple):
    """`scale` times the elements of `base` that `runs` visit from `offset` on."""

    base: Value
    runs: Runs
    offset: int = 0
    scale: float = 1.0

    @classmethod
    def whole(cls, value: Value) -> View:
        return cls(value, joined([[(value.size, 1)]]))

    def axes(self, shape: Sequence[int]) -> list[Runs]:
        """The runs of each axis, split where they span several."""
        pending, axes = list(self.runs), []
        for extent in reversed(shape):
            axis: Runs = []
            while not holds(extent == 1):
                size, stride = pending.pop()
                if example(size) >= example(extent) and size % extent == 0:
                    pending += joined([[(size // extent, stride * extent)]])
                    size, extent = extent, 1
                elif extent % size == 0:
                    extent //= size
                else:
                    raise NoView(self.runs, [(size, 1) for size in shape])
                axis.insert(0, (size, stride))
            axes.append(axis)
        return axes[::-1]

    def with_axes(self, axes: Iterable[Runs]) -> View:
        return View(self.base, joined(axes), self.offset, self.scale)

    def transposed(self, shape: Shape, order: Sequence[int]) -> View:
        axes = self.axes(shape)
        return self.with_axes(axes[axis] for axis in order)

    def broadcast(self, shape: Shape, target: Shape) -> View:
        shape = (1,) * (len(target) - len(shape)) + shape
        if same(shape, target):
            return self
        return self.with_axes(axis or [(size, 0)] for axis, size in zip(self.axes(shape), target, strict=True))

    def tiled(self, shape: Shape, target: Shape) -> View:
        triples = zip(self.axes(shape), shape, target, strict=True)
        return self.with_axes([(size // own, 0), *axis] for axis, own, size in triples)

    def sliced(self, shape: Shape, starts: Sequence[int], sizes: Sequence[int], last_step: int = 1) -> View:
        axes, offset = self.axes(shape), self.offset
        for axis, extent, start, size in zip(axes, shape, starts, sizes, strict=True):
            if not holds(size == extent):
                inner, step = math.prod(count for count, _ in axis[1:]), last_step if axis is axes[-1] else 1
                if start % inner or size % inner or (step > 1 and len(axis) > 1):
                    raise NoView(axis)
                axis[0], offset = (size // inner, axis[0][1] * step), offset + start // inner * axis[0][1]
        return View(self.base, joined(axes), offset, self.scale)


class ViewLinks(Links):
    """It also keeps the views that have been found."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.views: dict[tuple[Value, bool], View] = {}


def joined(axes: Iterable[Runs]) -> Runs:
    """With as few runs as possible."""
    runs: Runs = []
    for axis in axes:
        for size, stride in axis:
            if holds(size == 1):
                continue
            if runs and holds(runs[-1][1] == size * stride):
                size *= runs.pop()[0]
            runs.append((size, stride))
    return runs


def stride_of(axis: Runs) -> int:
    """Of an axis that must be a single run."""
    if len(axis) > 1:
        raise NoView(axis)
    return axis[0][1] if axis else 1


def common_loops(operands: Sequence[Runs]) -> list[tuple[int, Shape]]:
    """For runs over the same number of elements: each loop's extent, and its stride in every operand."""
    pending, loops = [list(runs) for runs in operands], []
    while pending[0]:
        extent = min((runs[-1][0] for runs in pending), key=example)
        if any(runs[-1][0] % extent for runs in pending):
            raise NoView(*operands)
        loops.append((extent, tuple([runs[-1][1] for runs in pending])))
        for runs in pending:
            size, stride = runs.pop()
            if not holds(size == extent):
                runs.append((size // extent, stride * extent))
    return loops[::-1]


def scaled_input(layer: AnyLayer | None) -> tuple[Value, float] | None:
    """If the layer multiplies or divides a tensor by a constant number: the tensor, and the factor."""
    if not isinstance(layer, ElementwiseBinary) or layer.operation not in (BinaryOperation.Mul, BinaryOperation.Div):
        return None
    divides = layer.operation == BinaryOperation.Div
    for tensor, scalar in [layer.inputs] if divides else [layer.inputs, layer.inputs[::-1]]:
        if scalar.is_constant and scalar.size == 1 and is_float32(scalar):
            number = float(scalar.data.item())
            if _MILDEST_SCALES[0] <= abs(number) <= _MILDEST_SCALES[1]:
                return tensor, 1 / number if divides else number
    return None


def view_of(value: Value, links: ViewLinks, repeats_only: bool = False, budget: int = _MOST_LAYERS) -> View:
    """With `repeats_only`, the base's elements keep their order and their size."""
    if (key := (value, repeats_only)) not in links.views:
        layer = links.makers.get(value)
        try:
            if layer is None or not (budget and is_float32(value)):
                raise NoView
            links.views[key] = _through(layer, value, links, repeats_only, budget - 1)
        except NoView:
            links.views[key] = View.whole(value)
    return links.views[key]


def _through(layer: AnyLayer, value: Value, links: ViewLinks, repeats_only: bool, budget: int) -> View:
    def source() -> View:
        return view_of(layer.input, links, repeats_only, budget)

    if isinstance(layer, Reshape):
        return source()
    if isinstance(layer, BroadcastTo):
        return source().broadcast(layer.input.shape, value.shape)
    if isinstance(layer, Tile) or (isinstance(layer, Concat) and len(set(layer.inputs)) == 1 and layer.input.rank):
        return source().tiled(layer.input.shape, value.shape)
    if repeats_only:
        raise NoView
    if isinstance(layer, Transpose):
        return source().transposed(layer.input.shape, layer.order)
    if box := _box(layer, value):
        return source().sliced(layer.input.shape, *box)
    if isinstance(layer, StridedSlice) and _takes_every_other(layer):
        starts = [item.start for item in layer.subscript() if isinstance(item, Progression)]
        return source().sliced(layer.input.shape, starts, value.shape, last_step=2)
    if scaled := scaled_input(layer):
        view = view_of(scaled[0], links, repeats_only, budget)
        return view._replace(scale=view.scale * scaled[1])
    raise NoView


def _takes_every_other(layer: StridedSlice) -> bool:
    """Along the last axis, and keeps the rank."""
    steps = [item.step if isinstance(item, Progression) else 0 for item in layer.subscript()]
    return steps == [1] * (len(steps) - 1) + [2]


def _box(layer: AnyLayer, value: Value) -> tuple[Sequence[int], Sequence[int]] | None:
    """The starts and sizes of the part of its input that a layer gives."""
    d = layer.descriptor
    if isinstance(layer, Slice):
        return d.m_Begin, value.shape
    if isinstance(layer, Splitter):
        return d.m_ViewOrigins[layer.outputs.index(value)], d.m_ViewSizes[layer.outputs.index(value)]
    if isinstance(layer, StridedSlice):
        return layer.box
    if isinstance(layer, Gather) and layer.inputs[1].is_constant and layer.inputs[1].size == 1:
        index, axis, shape = int(layer.inputs[1].data.item()), layer.axis, layer.input.shape
        if 0 <= index < shape[axis]:
            return [index * (each == axis) for each in range(len(shape))], (*shape[:axis], 1, *shape[axis + 1 :])
    return None


def destination_of(value: Value, links: ViewLinks) -> tuple[View, list[AnyLayer]]:
    """Where the elements go in the Transpose that alone reads them, if any does; and the layers up to that one."""
    path, latest = list[AnyLayer](), value
    while links.is_private(latest) and isinstance(
        reader := links.layers[links.readers[latest][0]], Reshape | Transpose
    ):
        path.append(reader)
        latest = reader.output
        if isinstance(reader, Transpose):
            return View.whole(latest).transposed(latest.shape, [*map(reader.order.index, range(latest.rank))]), path
    return View.whole(value), []
