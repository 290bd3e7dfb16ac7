"""Layers that take part of a tensor, or read it backwards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy._kernels.sizes import maximum, minimum
from armpy.errors import InvalidArgumentException, LayerValidationException, UnimplementedException
from armpy.layers.base import Layer, Movement, require, wrap_axis
from armpy.layers.descriptor import DataLayout, Descriptor
from armpy.layers.regions import Moves, Progression, integers, region, require_indices, require_inside, view
from armpy.value import Array, Shape


class SliceDescriptor(Descriptor):
    m_Begin: Sequence[int] = []
    m_Size: Sequence[int] = []
    """A size of -1 reaches the end of its axis."""


class Slice(Movement[SliceDescriptor]):
    def infer(self) -> list[Shape]:
        begin, sizes = integers(self.descriptor.m_Begin, "begin"), integers(self.descriptor.m_Size, "size")
        require(len(begin) == len(sizes) == self.input.rank, "begin and size must have one entry for each axis")
        axes = zip(begin, sizes, self.input.shape, strict=True)
        shape = tuple(whole - start if size == -1 else size for start, size, whole in axes)
        require_inside(begin, shape, self.input.shape)
        return [shape]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        yield outputs[0], region(inputs[0], self.descriptor.m_Begin, self.infer()[0])


class StridedSliceDescriptor(Descriptor):
    """Entry i of the three lists, with bit i of each mask, is one item of a NumPy subscript."""

    m_Begin: Sequence[int] = []
    m_End: Sequence[int] = []
    m_Stride: Sequence[int] = []
    m_BeginMask: int = 0
    m_EndMask: int = 0
    m_ShrinkAxisMask: int = 0
    m_EllipsisMask: int = 0
    m_NewAxisMask: int = 0
    m_DataLayout: DataLayout = DataLayout.NCHW
    """It has no effect, as in Arm NN."""
    m_Offset: bool = False
    """Whether `m_End` counts from the start of the slice."""

    def GetStartForAxis(self, inputShape: Sequence[int], axis: int) -> int:
        return self.positions(axis, inputShape[axis]).start

    def GetStopForAxis(self, inputShape: Sequence[int], axis: int, startForAxis: int) -> int:
        return startForAxis + 1 if self.m_ShrinkAxisMask >> axis & 1 else self.positions(axis, inputShape[axis]).stop

    def positions(self, entry: int, size: int) -> Progression:
        """What an entry selects from an axis of this size."""
        begin = None if self.m_BeginMask >> entry & 1 else self.m_Begin[entry]
        end = None if self.m_EndMask >> entry & 1 else self.m_End[entry]
        found = Progression.of(slice(begin, end, self.m_Stride[entry]), size)
        if self.m_Offset and end is not None:
            return found._replace(stop=maximum(-1, minimum(found.start + end, size)))
        return found


class StridedSlice(Movement[StridedSliceDescriptor]):
    def infer(self) -> list[Shape]:
        d = self.descriptor
        begin, end, strides = integers(d.m_Begin, "begin"), integers(d.m_End, "end"), integers(d.m_Stride, "strides")
        require(len(begin) == len(end) == len(strides), "begin, end and strides must have the same length")
        require(0 not in strides, "a stride is 0")
        kept = [item for item in self.subscript() if item is None or isinstance(item, Progression)]
        return [tuple(1 if item is None else item.length for item in kept)]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        subscript = [_as_slice(item) if isinstance(item, Progression) else item for item in self.subscript()]
        yield outputs[0], view(inputs[0], subscript)

    @property
    def box(self) -> tuple[Shape, Shape] | None:
        """The start and the size of what it takes from each axis of the input, unless it takes other steps than 1."""
        items = [item for item in self.subscript() if item is not None]
        if any(isinstance(item, Progression) and item.step != 1 for item in items):
            return None
        parts = [(item.start, item.length) if isinstance(item, Progression) else (item, 1) for item in items]
        return tuple(start for start, _ in parts), tuple(size for _, size in parts)

    def subscript(self) -> list[Progression | int | None]:
        """The positions for each axis that stays, a position for each that goes, and None for each new one."""
        d, sizes = self.descriptor, list(self.input.shape)
        entries = range(len(d.m_Begin))
        slicing = sum(not (d.m_EllipsisMask | d.m_NewAxisMask) >> entry & 1 for entry in entries)
        require(d.m_EllipsisMask & (d.m_EllipsisMask - 1) == 0, "there is more than one ellipsis")
        if slicing > len(sizes):
            raise LayerValidationException(f"it slices {slicing} axes, and the input has {len(sizes)}")
        items: list[Progression | int | None] = []
        for entry in entries:
            if d.m_EllipsisMask >> entry & 1:
                items += [Progression(0, sizes.pop(0), 1) for _ in range(self.input.rank - slicing)]
            elif d.m_NewAxisMask >> entry & 1:
                items.append(None)
            elif d.m_ShrinkAxisMask >> entry & 1:
                size = sizes.pop(0)
                position = d.positions(entry, size).start
                if not 0 <= position < size:
                    raise LayerValidationException(f"index {d.m_Begin[entry]} is outside an axis of size {size}")
                items.append(position)
            else:
                items.append(d.positions(entry, sizes.pop(0)))
        return items + [Progression(0, size, 1) for size in sizes]


def _as_slice(positions: Progression) -> slice:
    if not positions.length:
        return slice(0, 0)
    return slice(positions.start, None if positions.stop < 0 else positions.stop, positions.step)


class ReverseV2(Movement[Descriptor]):
    """Reverse the axes that the second input lists."""

    required_inputs = 2

    def infer(self) -> list[Shape]:
        axes = self.inputs[1]
        require_indices(axes, "axes")
        require(axes.rank <= 1, "the axes must be a vector")
        if axes.is_constant:
            self._subscript(axes.data)
        return [self.input.shape]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        if not self.inputs[1].is_constant:
            raise UnimplementedException("the axes to reverse are not constant")
        yield outputs[0], view(inputs[0], self._subscript(self.inputs[1].data))

    def reference(self, *arrays: Any) -> list[Array]:
        try:
            return [view(arrays[0], self._subscript(arrays[1])).copy()]
        except LayerValidationException as error:
            raise InvalidArgumentException(str(error)) from None

    def _subscript(self, axes: Array) -> list[slice]:
        wrapped = [wrap_axis(axis, self.input.rank) for axis in axes.ravel().tolist()]
        return [slice(None, None, -1 if axis in wrapped else 1) for axis in range(self.input.rank)]


class ReverseSequenceDescriptor(Descriptor):
    m_SequenceAxis: int = 1
    m_BatchAxis: int = 0


class ReverseSequence(Layer[ReverseSequenceDescriptor]):
    """Reverse the start of each sequence. The second input has the length to reverse for each of the batch."""

    required_inputs = 2

    def infer(self) -> list[Shape]:
        x, lengths = self.inputs
        batch_axis = wrap_axis(self.descriptor.m_BatchAxis, x.rank)
        require(batch_axis != wrap_axis(self.descriptor.m_SequenceAxis, x.rank), "the two axes must differ")
        require_indices(lengths, "lengths")
        require(lengths.shape == (x.shape[batch_axis],), f"it needs {x.shape[batch_axis]} lengths")
        return [x.shape]

    def reference(self, x: Array, lengths: Array) -> Array:
        axes = (self.descriptor.m_BatchAxis, self.descriptor.m_SequenceAxis)
        batch, steps = (np.arange(x.shape[axis]) for axis in axes)
        if lengths.max(initial=0) > len(steps):
            raise InvalidArgumentException(f"length {lengths.max()} is more than the sequences' {len(steps)} steps")
        ends = lengths.astype(np.intp)[:, np.newaxis]
        taken = np.moveaxis(x, axes, (0, 1))[batch[:, np.newaxis], np.where(steps < ends, ends - 1 - steps, steps)]
        return np.ascontiguousarray(np.moveaxis(taken, (0, 1), axes))
