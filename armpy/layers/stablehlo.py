"""StableHLO's general forms of padding, pooling, gathering and scattering. They work on stored values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armpy.layers.base import Layer, Movement, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.regions import view
from armpy.value import Array, Shape, Value


class Combiner(IntEnum):
    """How two elements become one. The values are those of TFLite's ReduceWindowFunction."""

    Replace = 0
    Add = 1
    Mul = 2
    Minimum = 3
    Maximum = 4
    All = 5
    Any = 6


_UFUNCS: dict[Combiner, np.ufunc] = {
    Combiner.Add: np.add,
    Combiner.Mul: np.multiply,
    Combiner.Minimum: np.minimum,
    Combiner.Maximum: np.maximum,
    Combiner.All: np.logical_and,
    Combiner.Any: np.logical_or,
}


def _require_one_element_like(scalar: Value, tensor: Value, role: str) -> None:
    require(scalar.size == 1 and scalar.dtype == tensor.dtype, f"the {role} must be one element of the input's type")


class InteriorPadDescriptor(Descriptor):
    m_Low: Sequence[int] = ()
    m_High: Sequence[int] = ()
    m_Interior: Sequence[int] = ()


class InteriorPad(Movement[InteriorPadDescriptor]):
    """Puts the second input before, after and between the elements of each axis. Negative edges crop."""

    required_inputs = 2

    def _axes(self) -> Iterator[tuple[int, int, int, int]]:
        d = self.descriptor
        return zip(self.input.shape, d.m_Low, d.m_High, d.m_Interior, strict=True)

    def infer(self) -> list[Shape]:
        d = self.descriptor
        _require_one_element_like(self.inputs[1], self.input, "padding value")
        require(len(d.m_Low) == len(d.m_High) == len(d.m_Interior) == self.input.rank, "it needs padding for each axis")
        require(min(d.m_Interior, default=0) >= 0, "interior padding cannot be negative")
        shape = tuple(low + size + max(size - 1, 0) * gap + high for size, low, high, gap in self._axes())
        return [shape if min(shape, default=1) > 0 else (0,) * len(shape)]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
        yield outputs[0], inputs[1].reshape(())
        sources, destinations = [], []
        for (size, low, _, gap), length in zip(self._axes(), self.output.shape, strict=True):
            step = gap + 1
            first, stop = max(0, -(low // step)), min(size, -((low - length) // step))
            if first >= stop:
                return
            sources.append(slice(first, stop))
            destinations.append(slice(low + first * step, low + (stop - 1) * step + 1, step))
        yield view(outputs[0], destinations), view(inputs[0], sources)


class ReduceWindowDescriptor(Descriptor):
    m_Function: Combiner = Combiner.Add
    m_Window: Sequence[int] = ()
    m_Strides: Sequence[int] = ()
    m_Dilations: Sequence[int] = ()


class ReduceWindow(Layer[ReduceWindowDescriptor]):
    """Combines each window of the first input, starting from the second."""

    required_inputs = 2

    def _spans(self) -> list[int]:
        d = self.descriptor
        return [(size - 1) * dilation + 1 for size, dilation in zip(d.m_Window, d.m_Dilations, strict=True)]

    def infer(self) -> list[Shape]:
        d = self.descriptor
        _require_one_element_like(self.inputs[1], self.input, "initial value")
        require(d.m_Function in _UFUNCS, f"{d.m_Function!r} is not a reduction")
        require(self.input.rank and self.input.dtype.kind in "biuf", "it takes real numbers of rank 1 or more")
        for name, sizes in (("window", d.m_Window), ("strides", d.m_Strides), ("dilations", d.m_Dilations)):
            require(len(sizes) == self.input.rank and min(sizes) > 0, f"the {name} must be positive, one for each axis")
        axes = zip(self.input.shape, self._spans(), d.m_Strides, strict=True)
        return [tuple(max(0, (size - span) // stride + 1) for size, span, stride in axes)]

    def reference(self, x: Array, initial: Array) -> Array:
        if not self.output.size:
            return np.empty(self.output.shape, x.dtype)
        d = self.descriptor
        windows = sliding_window_view(x, tuple(self._spans()))
        windows = windows[tuple(slice(None, None, step) for step in (*d.m_Strides, *d.m_Dilations))]
        reduced = _UFUNCS[d.m_Function].reduce(windows, tuple(range(x.ndim, 2 * x.ndim)), initial=initial.item(0))
        return np.asarray(reduced).astype(x.dtype)


class SlicesDescriptor(Descriptor):
    """How a tensor of slices lies in the operand, in StableHLO's terms for gathering and for scattering.

    The slices' `m_WindowAxes` run along the operand's axes, less its `m_CollapsedAxes`. Their other axes are those of
    the indices, less `m_IndexVectorAxis`, along which lie the starts for the operand's `m_IndexedAxes`.
    """

    m_WindowAxes: Sequence[int] = ()
    m_CollapsedAxes: Sequence[int] = ()
    m_IndexedAxes: Sequence[int] = ()
    m_IndexVectorAxis: int = 0
    m_SliceSizes: Sequence[int] = ()
    """Gathering only: the size of a slice along each axis of the operand."""
    m_Function: Combiner = Combiner.Replace
    """Scattering only."""


class _Slices(Layer[SlicesDescriptor]):
    def _checked_batch_shape(self) -> Shape:
        d, rank, indices = self.descriptor, self.input.rank, self.inputs[1]
        require(indices.dtype in (np.int32, np.int64), "the indices must be int32 or int64")
        require(0 <= d.m_IndexVectorAxis <= indices.rank, f"the indices have no axis {d.m_IndexVectorAxis}")
        batch = [*indices.shape, 1] if d.m_IndexVectorAxis == indices.rank else list(indices.shape)
        require(batch.pop(d.m_IndexVectorAxis) == len(d.m_IndexedAxes), "it needs a start for each indexed axis")
        require(len(d.m_WindowAxes) + len(d.m_CollapsedAxes) == rank, "each axis is a window axis or is collapsed")
        limits = (d.m_WindowAxes, len(batch) + len(d.m_WindowAxes)), (d.m_CollapsedAxes, rank), (d.m_IndexedAxes, rank)
        for axes, limit in limits:
            require(len(set(axes) & set(range(limit))) == len(axes), f"axes {list(axes)} repeat or are out of range")
        require(list(d.m_WindowAxes) == sorted(d.m_WindowAxes), "the window axes must ascend")
        return tuple(batch)

    def open_axes(self) -> list[int]:
        return [axis for axis in range(self.input.rank) if axis not in self.descriptor.m_CollapsedAxes]

    def _starts_and_offsets(self, indices: Array, shape: Shape) -> list[tuple[Array, Array]]:
        """For each axis of the operand, where each slice starts and where each element lies in its slice."""
        d, zero = self.descriptor, np.zeros((), np.int64)
        vectors = indices[None] if d.m_IndexVectorAxis == indices.ndim else np.moveaxis(indices, d.m_IndexVectorAxis, 0)
        spread = [np.expand_dims(start.astype(np.int64), tuple(d.m_WindowAxes)) for start in vectors]
        starts = dict(zip(d.m_IndexedAxes, spread, strict=True))
        grid = np.indices(shape, sparse=True)
        offsets = {axis: grid[window] for axis, window in zip(self.open_axes(), d.m_WindowAxes, strict=True)}
        return [(starts.get(axis, zero), offsets.get(axis, zero)) for axis in range(self.input.rank)]


class GatherSlices(_Slices):
    """Takes the operand and the indices. A slice that would stick out is moved inside."""

    required_inputs = 2

    def infer(self) -> list[Shape]:
        d, shape = self.descriptor, list(self._checked_batch_shape())
        require(len(d.m_SliceSizes) == self.input.rank, "it needs a slice size for each axis")
        for axis, (size, length) in enumerate(zip(d.m_SliceSizes, self.input.shape, strict=True)):
            require(0 <= size <= length, f"a slice of {size} does not fit axis {axis}")
            require(size == 1 or axis not in d.m_CollapsedAxes, f"collapsed axis {axis} needs a slice size of 1")
        for axis, window in zip(self.open_axes(), d.m_WindowAxes, strict=True):
            shape.insert(window, d.m_SliceSizes[axis])
        return [tuple(shape)]

    def reference(self, operand: Array, indices: Array) -> Array:
        placed = self._starts_and_offsets(indices, self.output.shape)
        axes = zip(placed, operand.shape, self.descriptor.m_SliceSizes, strict=True)
        coordinates = [start.clip(0, length - size) + offset for (start, offset), length, size in axes]
        return np.broadcast_to(operand[*coordinates, ...], self.output.shape)


class ScatterSlices(_Slices):
    """Takes the operand, the indices and the slices to combine with it, in order. What falls outside is dropped."""

    required_inputs = 3

    def infer(self) -> list[Shape]:
        d, updates, batch = self.descriptor, self.inputs[2], self._checked_batch_shape()
        require(updates.dtype == self.input.dtype and self.input.rank, "the updates need an operand of their type")
        require(updates.rank == len(batch) + len(d.m_WindowAxes), "the updates have the wrong rank")
        unwindowed = tuple(size for axis, size in enumerate(updates.shape) if axis not in d.m_WindowAxes)
        require(unwindowed == batch, "it needs one slice of updates for each index")
        require(d.m_Function == Combiner.Replace or d.m_Function in _UFUNCS, f"{d.m_Function!r} is no combiner")
        return [self.input.shape]

    def reference(self, operand: Array, indices: Array, updates: Array) -> Array:
        placed = self._starts_and_offsets(indices, updates.shape)
        coordinates = np.stack([np.broadcast_to(start + offset, updates.shape).ravel() for start, offset in placed])
        inside = ((coordinates >= 0) & (coordinates < np.array(operand.shape)[:, None])).all(axis=0)
        result, where, kept = operand.copy(), tuple(coordinates[:, inside]), updates.ravel()[inside]
        if self.descriptor.m_Function == Combiner.Replace:
            result[where] = kept
        else:
            _UFUNCS[self.descriptor.m_Function].at(result, where, kept)
        return result
