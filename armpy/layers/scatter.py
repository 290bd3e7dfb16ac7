"""Layers that write into a tensor at positions which another gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException, UnimplementedException
from armpy.layers.base import Layer, Movement, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import require_same_type
from armpy.layers.regions import Moves, flat_positions, integers, listed_shape, region, require_indices, require_inside
from armpy.value import Array, Shape, Value


class ScatterNdFunction(IntEnum):
    Update = 0
    Add = 1
    Sub = 2
    Max = 3
    Min = 4
    Mul = 5


_COMBINE = {
    ScatterNdFunction.Add: np.add,
    ScatterNdFunction.Sub: np.subtract,
    ScatterNdFunction.Max: np.maximum,
    ScatterNdFunction.Min: np.minimum,
    ScatterNdFunction.Mul: np.multiply,
}


def scatter(function: ScatterNdFunction, table: Array, rows: Array, updates: Array) -> None:
    """Apply each update to its row of `table`, in order."""
    if function == ScatterNdFunction.Update:
        _, from_end = np.unique(rows[::-1], return_index=True)
        last = len(rows) - 1 - from_end  # NumPy does not promise which of two assignments wins.
        table[rows[last]] = updates[last]
    else:
        _COMBINE[function].at(table, rows, updates)


class ScatterNdDescriptor(Descriptor):
    m_Function: ScatterNdFunction = ScatterNdFunction.Update
    m_InputEnabled: bool = True
    """Whether the first input is the tensor to change. Otherwise it is the shape of a tensor of zeros."""
    m_Axis: int = 0
    m_AxisEnabled: bool = False
    m_OnStoredValues: bool = False
    """Whether quantization is ignored."""


class ScatterNd(Layer[ScatterNdDescriptor]):
    """Inputs: a tensor or its shape, rows of coordinates on its first axes, and a slice of updates for each row.

    A shape that is not constant must equal the one that the output declares.
    """

    required_inputs = 3

    def default_output(self, index: int) -> Value:
        return self.inputs[0 if self.descriptor.m_InputEnabled else 2]

    def infer(self) -> list[Shape]:
        d, (first, indices, updates) = self.descriptor, self.inputs
        ScatterNdFunction(d.m_Function)
        require(d.m_Axis == 0 and not d.m_AxisEnabled, "m_Axis and m_AxisEnabled work only at their defaults")
        require_indices(indices)
        require(updates.dtype != object, "strings cannot be scattered")
        if d.m_InputEnabled:
            require_same_type(first, updates)
        shape = first.shape if d.m_InputEnabled else listed_shape(first, self.output)
        require(indices.rank and indices.shape[-1] <= len(shape), f"the indices do not fit shape {list(shape)}")
        wanted = indices.shape[:-1] + shape[indices.shape[-1] :]
        require(updates.shape == wanted or (updates.shape, wanted) == ((1,), ()), f"the updates must be {list(wanted)}")
        return [shape]

    def reference(self, first: Array, indices: Array, updates: Array) -> Array:
        d, shape = self.descriptor, self.output.shape
        if not d.m_InputEnabled and tuple(first.tolist()) != shape:
            raise InvalidArgumentException(f"shape {first.tolist()} differs from the output's, {list(shape)}")
        real = not d.m_OnStoredValues
        updates = self.inputs[2].decode(updates) if real else updates
        if d.m_InputEnabled:
            result = np.array(self.input.decode(first) if real else first, updates.dtype, order="C")
        else:
            result = np.zeros(shape, updates.dtype)
        indexed, width = shape[: indices.shape[-1]], math.prod(shape[indices.shape[-1] :])
        rows = flat_positions(indices, indexed).ravel()
        scatter(d.m_Function, result.reshape(math.prod(indexed), width), rows, updates.reshape(len(rows), width))
        return self.output.encode(result) if real else result


class SparseToDenseDescriptor(Descriptor):
    m_Shape: Sequence[int] = []


class SparseToDense(Layer[SparseToDenseDescriptor]):
    """Inputs: rows of coordinates, a value for each or one for all, and the value for everywhere else."""

    required_inputs = 3

    def default_output(self, index: int) -> Value:
        return self.inputs[1]

    def infer(self) -> list[Shape]:
        indices, values, default = self.inputs
        shape = integers(self.descriptor.m_Shape, "the shape")
        count, width = indices.shape if indices.rank == 2 else (indices.size, 1)
        require_indices(indices)
        require_same_type(values, default)
        require(indices.rank <= 2 and 0 < width == len(shape), f"the indices do not fit shape {list(shape)}")
        require(values.shape in ((), (count,)), f"it needs a scalar or {count} values")
        require(default.size == 1, "the default must be one element")
        return [shape]

    def reference(self, indices: Array, values: Array, default: Array) -> Array:
        shape = self.output.shape
        rows = flat_positions(indices.reshape(-1, len(shape)), shape)
        result = np.full(self.output.size, default.reshape(()))
        scatter(ScatterNdFunction.Update, result, rows, np.broadcast_to(values, rows.shape))
        return result.reshape(shape)


class DynamicUpdateSlice(Movement[Descriptor]):
    """The first input, with the second written over it from the third's coordinates, which are clamped to fit."""

    required_inputs = 3

    def infer(self) -> list[Shape]:
        x, update, start = self.inputs
        require_same_type(x, update)
        require_indices(start, "start's coordinates")
        require(start.shape == (x.rank,), "the start must have one coordinate for each axis")
        require_inside([0] * update.rank, update.shape, x.shape)
        return [x.shape]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        if not self.inputs[2].is_constant:
            raise UnimplementedException("the start is not constant")
        yield outputs[0], inputs[0]
        yield self._target(outputs[0], self.inputs[2].data), inputs[1]

    def reference(self, *arrays: Any) -> list[Array]:
        result = np.array(arrays[0], order="C")
        self._target(result, arrays[2])[...] = arrays[1]
        return [result]

    def _target(self, whole: Array, start: Array) -> Array:
        box = self.inputs[1].shape
        axes = zip(start.tolist(), box, whole.shape, strict=True)
        return region(whole, [max(0, min(first, limit - size)) for first, size, limit in axes], box)
