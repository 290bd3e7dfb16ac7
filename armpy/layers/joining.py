"""Layers that join tensors into one, or split one into several."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from armpy._kernels.sizes import holds, maximum
from armpy.errors import InvalidArgumentException, LayerValidationException
from armpy.layers.base import Movement, require, wrap_axis
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import require_same_type
from armpy.layers.regions import Moves, integers, region, require_inside
from armpy.quantization import round_half_away, saturate
from armpy.value import Array, Shape, Value, is_concrete


class _Views(Descriptor):
    """Boxes within one tensor. The setters raise where Arm NN's return a failed Status."""

    m_NumDimensions: int = 0
    m_ViewOrigins: list[list[int]] = []

    def GetNumViews(self) -> int:
        return len(self.m_ViewOrigins)

    def GetNumDimensions(self) -> int:
        return self.m_NumDimensions

    def GetViewOrigin(self, idx: int) -> list[int]:
        return list(self._row(self.m_ViewOrigins, idx))

    def SetViewOriginCoord(self, view: int, coord: int, value: int) -> None:
        self._set(self.m_ViewOrigins, view, coord, value)

    def _row(self, table: list[list[int]], view: int) -> list[int]:
        if not 0 <= view < len(table):
            raise InvalidArgumentException(f"there is no view {view} among {len(table)}")
        return table[view]

    def _set(self, table: list[list[int]], view: int, coord: int, value: int) -> None:
        row = self._row(table, view)
        if not 0 <= coord < len(row):
            raise InvalidArgumentException(f"there is no coordinate {coord} among {len(row)}")
        row[coord] = value


def _rank(views: int, dimensions: int | None) -> int:
    """As in Arm NN, views have 4 dimensions by default, and an empty descriptor has none."""
    return (4 if views else 0) if dimensions is None else dimensions


def _zeros(views: int, dimensions: int) -> list[list[int]]:
    return [[0] * dimensions for _ in range(views)]


class OriginsDescriptor(_Views):
    """Where each input of a Concat begins in the output."""

    m_ConcatAxis: int = 1
    m_Rescale: bool = True
    """Whether inputs are converted to the output's quantization. Otherwise stored values are copied."""

    def __init__(self, numViews: int = 0, numDimensions: int | None = None, **fields: Any) -> None:
        rank = _rank(numViews, numDimensions)
        Descriptor.__init__(self, rank, _zeros(numViews, rank), **fields)

    def GetConcatAxis(self) -> int:
        return self.m_ConcatAxis

    def SetConcatAxis(self, concatAxis: int) -> None:
        self.m_ConcatAxis = concatAxis

    def ReorderOrigins(self, newOrdering: Sequence[int], numElementsInNewOrdering: int | None = None) -> None:
        """View i takes the origin that view `newOrdering[i]` had."""
        order = list(newOrdering)[:numElementsInNewOrdering]
        if sorted(order) != list(range(self.GetNumViews())):
            raise InvalidArgumentException(f"{order} is not an order of {self.GetNumViews()} views")
        self.m_ViewOrigins = [self.m_ViewOrigins[view] for view in order]


class ViewsDescriptor(_Views):
    """The box of a Splitter's input that each output takes."""

    m_ViewSizes: list[list[int]] = []
    m_Axis: int | None = None
    m_DropAxis: bool = False
    """Whether the outputs lose `m_Axis`, along which each view has size 1."""

    def __init__(self, numViews: int = 0, numDimensions: int | None = None, **fields: Any) -> None:
        rank = _rank(numViews, numDimensions)
        Descriptor.__init__(self, rank, _zeros(numViews, rank), _zeros(numViews, rank), **fields)

    def GetViewSizes(self, idx: int) -> list[int]:
        return list(self._row(self.m_ViewSizes, idx))

    def SetViewSize(self, view: int, coord: int, value: int) -> None:
        self._set(self.m_ViewSizes, view, coord, value)

    def GetOrigins(self) -> OriginsDescriptor:
        return OriginsDescriptor(0, self.m_NumDimensions, m_ViewOrigins=[list(row) for row in self.m_ViewOrigins])

    def HasAxis(self) -> bool:
        return self.m_Axis is not None

    def GetAxis(self) -> int:
        return self.m_Axis or 0

    def SetAxis(self, axis: int) -> None:
        self.m_Axis = axis


ConcatDescriptor = OriginsDescriptor
SplitterDescriptor = ViewsDescriptor


def CreateDescriptorForConcatenation(shapes: Iterable[Sequence[int]], concatenationDimension: int) -> OriginsDescriptor:
    """Lay tensors of these shapes end to end along an axis."""
    listed = [tuple(shape) for shape in shapes]
    if not listed:
        raise InvalidArgumentException("there are no shapes to concatenate")
    rank = len(listed[0])
    if not -rank <= concatenationDimension < rank:
        raise InvalidArgumentException(f"axis {concatenationDimension} is out of range for rank {rank}")
    axis = concatenationDimension % rank
    first, *others = [(len(shape), shape[:axis], shape[axis + 1 :]) for shape in listed]
    if any(other != first for other in others):
        raise InvalidArgumentException(f"shapes {listed} must differ only along axis {axis}")
    origins = _end_to_end([shape[axis] for shape in listed], axis, rank)
    return OriginsDescriptor(0, rank, m_ViewOrigins=origins, m_ConcatAxis=axis)


def CreateDescriptorForSplit(shape: Sequence[int], sizes: int | Sequence[int], axis: int) -> ViewsDescriptor:
    """Cut an axis into a number of equal parts, or into parts of given sizes, of which one may be -1."""
    if not -len(shape) <= axis < len(shape):
        raise InvalidArgumentException(f"axis {axis} is out of range for rank {len(shape)}")
    axis %= len(shape)
    parts = _part_sizes(shape[axis], sizes)
    boxes = [[*shape[:axis], part, *shape[axis + 1 :]] for part in parts]
    origins = _end_to_end(parts, axis, len(shape))
    return ViewsDescriptor(0, len(shape), m_ViewOrigins=origins, m_ViewSizes=boxes, m_Axis=axis)


def _part_sizes(whole: int, sizes: int | Sequence[int]) -> list[int]:
    if isinstance(sizes, (int, np.integer)):
        if sizes <= 0 or whole % sizes:
            raise InvalidArgumentException(f"an axis of size {whole} does not split evenly into {sizes} parts")
        return [whole // int(sizes)] * sizes
    given = list(sizes)
    if given.count(-1) > 1:
        raise InvalidArgumentException(f"only one size can be inferred, and {given} has {given.count(-1)}")
    parts = [whole - 1 - sum(given) if size == -1 else size for size in given]
    if sum(parts) != whole or not is_concrete(tuple(parts)):
        raise InvalidArgumentException(f"sizes {given} must be 0 or more and sum to {whole}, the size of the axis")
    return parts


def _end_to_end(sizes: Sequence[int], axis: int, rank: int) -> list[list[int]]:
    before, after = [0] * axis, [0] * (rank - axis - 1)
    return [[*before, start, *after] for start in itertools.accumulate(sizes[:-1], initial=0)]


def _require_inputs(inputs: Sequence[Value], count: int) -> None:
    require(len(inputs) == count and all(inputs), f"it needs {count} inputs")
    require_same_type(*inputs)


class Concat(Movement[OriginsDescriptor]):
    """Place each input at its origin. Together they cover the output exactly once. A scalar counts as shape [1]."""

    @classmethod
    def slot_counts(cls, descriptor: OriginsDescriptor) -> tuple[int, int]:
        return descriptor.GetNumViews(), 1

    @property
    def rescaled_inputs(self) -> list[int]:
        """The inputs to convert to the output's quantization before `moves`."""
        wanted = self.output.quantization
        if wanted is None or not self.descriptor.m_Rescale:
            return []
        return [index for index, value in enumerate(self.inputs) if value.quantization not in (None, wanted)]

    def infer(self) -> list[Shape]:
        _require_inputs(self.inputs, self.descriptor.GetNumViews())
        starts = [integers(origin, "an origin") for origin in self.descriptor.m_ViewOrigins]
        shapes = [value.shape or (1,) for value in self.inputs]
        require(len(set(map(len, starts + shapes))) == 1, "the inputs and their origins must have one rank")
        require(all(map(is_concrete, starts)), "an origin is negative")
        ends = [tuple(map(sum, zip(*box, strict=True))) for box in zip(starts, shapes, strict=True)]
        whole = tuple(maximum(*sizes) for sizes in zip(*ends, strict=True))
        require(not _overlap(starts, ends), "the inputs overlap at these origins")
        require(sum(map(math.prod, shapes)) == math.prod(whole), "the inputs leave a gap at these origins")
        for value in [self.inputs[index] for index in self.rescaled_inputs]:
            scalings = (value.quantization, self.output.quantization)
            require(all(q and q.per_tensor and q.scale > 0 for q in scalings), "rescaling needs one positive scale")
        return [whole]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        for origin, source in zip(self.descriptor.m_ViewOrigins, inputs, strict=True):
            yield region(outputs[0], origin, source.shape or (1,)), source

    def reference(self, *arrays: Any) -> list[Array]:
        sources = list(arrays)
        for index in self.rescaled_inputs:
            ratio = np.float32(self.inputs[index].scale) * (1 / np.float32(self.output.scale))
            steps = arrays[index].astype(np.float32) * ratio - self.inputs[index].zero_point * ratio
            sources[index] = saturate(round_half_away(steps.astype(float)) + self.output.zero_point, self.output.dtype)
        return super().reference(*sources)


def _overlap(starts: list[Shape], ends: list[Shape]) -> bool:
    """Whether any two boxes share an element. Boxes that follow each other along an axis take one pass."""
    for axis in range(len(starts[0])):
        if all(holds(end[axis] <= start[axis]) for end, start in zip(ends, starts[1:], strict=False)):
            return False
    return any(
        all(max(a, b) < min(c, d) for a, b, c, d in zip(starts[i], starts[j], ends[i], ends[j], strict=True))
        for i, j in itertools.combinations(range(len(starts)), 2)
    )


class Splitter(Movement[ViewsDescriptor]):
    """Each output is a box of the input. The boxes may overlap, or leave parts out."""

    @classmethod
    def slot_counts(cls, descriptor: ViewsDescriptor) -> tuple[int, int]:
        return 1, descriptor.GetNumViews()

    def infer(self) -> list[Shape]:
        d = self.descriptor
        require(0 < d.GetNumViews() == len(d.m_ViewSizes), "it needs one view or more, each with an origin and a size")
        shapes = [integers(sizes, "a view's size") for sizes in d.m_ViewSizes]
        for origin, shape in zip(d.m_ViewOrigins, shapes, strict=True):
            require_inside(integers(origin, "an origin"), shape, self.input.shape)
        axis = wrap_axis(d.GetAxis(), self.input.rank) if d.HasAxis() or d.m_DropAxis else 0
        if d.m_DropAxis:
            require(all(shape[axis] == 1 for shape in shapes), f"each view must have size 1 to lose axis {axis}")
            return [shape[:axis] + shape[axis + 1 :] for shape in shapes]
        return shapes

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        for output, origin, size in zip(
            outputs, self.descriptor.m_ViewOrigins, self.descriptor.m_ViewSizes, strict=True
        ):
            yield output.reshape(size), region(inputs[0], origin, size)


class StackDescriptor(Descriptor):
    m_Axis: int = 0
    m_NumInputs: int = 0
    m_InputShape: Sequence[int] = ()
    """Checked against the inputs, if it is given."""


class Stack(Movement[StackDescriptor]):
    """Join inputs of one shape along a new axis."""

    @classmethod
    def slot_counts(cls, descriptor: StackDescriptor) -> tuple[int, int]:
        return descriptor.m_NumInputs, 1

    def infer(self) -> list[Shape]:
        _require_inputs(self.inputs, self.descriptor.m_NumInputs)
        shape = tuple(self.descriptor.m_InputShape) or self.input.shape
        if any(value.shape != shape for value in self.inputs):
            raise LayerValidationException(f"each input must have shape {list(shape)}")
        axis = wrap_axis(self.descriptor.m_Axis, len(shape) + 1)
        return [(*shape[:axis], len(self.inputs), *shape[axis:])]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        stacked = np.moveaxis(outputs[0], self.descriptor.m_Axis, 0)
        for index, source in enumerate(inputs):
            yield stacked[index, ...], source
