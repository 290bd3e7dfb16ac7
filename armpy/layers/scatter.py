"""Layers that write into a tensor at positions which another gives."""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import require_same_type
from armpy.layers.regions import flat_positions, listed_shape, require_indices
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
    """Whether quantization is ignored, as LiteRT ignores it."""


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
