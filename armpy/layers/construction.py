"""Layers that build a tensor from a pattern: a progression, a one-hot code or a diagonal."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armpy._kernels.sizes import Size
from armpy.layers.base import Layer, Movement, require, wrap_axis
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import require_same_type
from armpy.layers.regions import Moves, require_indices
from armpy.value import Array, Shape, Value


class RangeDescriptor(Descriptor):
    m_Start: float = 0
    m_Limit: float = 0
    m_Delta: float = 1


class Range(Layer[RangeDescriptor]):
    """Steps from the start up to, but not including, the limit. Floats are added one at a time, as in LiteRT."""

    required_inputs = 0
    converts = True

    def default_output(self, index: int) -> Value:
        return Value((), np.int32)

    @property
    def whole_numbers(self) -> Shape:
        """(start, limit, delta)"""
        d = self.descriptor
        return tuple(n if isinstance(n, Size) else int(n) for n in (d.m_Start, d.m_Limit, d.m_Delta))

    def infer(self) -> list[Shape]:
        start, limit, delta = self.descriptor.m_Start, self.descriptor.m_Limit, self.descriptor.m_Delta
        require(self.output.dtype.kind in "iuf", f"there is no range of {self.output.dtype}")
        require(delta and (limit - start) * delta >= 0, f"steps of {delta} never get from {start} to {limit}")
        if self.output.dtype.kind != "f":
            start, limit, delta = self.whole_numbers
            return [(-((start - limit) // delta),)]
        number = self.output.dtype.type
        with np.errstate(over="ignore"):
            return [(math.ceil((number(limit) - number(start)) / number(delta)),)]

    def reference(self) -> Array:
        steps = np.full(self.output.shape, self.descriptor.m_Delta, self.output.dtype)
        steps[:1] = self.descriptor.m_Start
        return np.cumsum(steps, dtype=steps.dtype)


class SizeListDescriptor(Descriptor):
    m_Sizes: Sequence[int] = []
    m_Shape: Sequence[int] = ()


class SizeList(Layer[SizeListDescriptor]):
    """Integers that follow from shapes, in a plan that serves many. In a plan for one shape they are a constant."""

    required_inputs = 0
    converts = True

    def default_output(self, index: int) -> Value:
        return Value((), np.int32)

    def infer(self) -> list[Shape]:
        return [tuple(self.descriptor.m_Shape)]

    def reference(self) -> Array:
        return np.reshape(self.descriptor.m_Sizes, self.descriptor.m_Shape)


class OneHotDescriptor(Descriptor):
    m_Depth: int = 0
    m_Axis: int = -1


class OneHot(Layer[OneHotDescriptor]):
    """Inputs: indices, the value to put at each along a new axis, and the value for everywhere else."""

    required_inputs = 3

    def default_output(self, index: int) -> Value:
        return self.inputs[1]

    def infer(self) -> list[Shape]:
        indices, on, off = self.inputs
        require_indices(indices)
        require_same_type(on, off)
        require(on.size == off.size == 1, "the on and off values must be one element each")
        axis = wrap_axis(self.descriptor.m_Axis, indices.rank + 1)
        return [(*indices.shape[:axis], self.descriptor.m_Depth, *indices.shape[axis:])]

    def reference(self, indices: Array, on: Array, off: Array) -> Array:
        hot = indices[..., np.newaxis] == np.arange(self.descriptor.m_Depth)
        return np.where(np.moveaxis(hot, -1, self.descriptor.m_Axis), on.reshape(()), off.reshape(()))


class MatrixDiag(Movement[Descriptor]):
    """Each vector on the last axis becomes the diagonal of a matrix of stored zeros."""

    def infer(self) -> list[Shape]:
        require(self.input.rank, "the input must not be a scalar")
        require(self.input.dtype != object, "a string has no zero")
        return [(*self.input.shape, self.input.shape[-1])]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        yield outputs[0], np.zeros((), self.output.dtype)
        yield _diagonals(outputs[0]), inputs[0]


class MatrixSetDiag(Movement[Descriptor]):
    """Matrices on the last two axes, with their diagonals taken from the second input."""

    required_inputs = 2

    def infer(self) -> list[Shape]:
        require_same_type(*self.inputs)
        require(self.input.rank >= 2, "the first input must hold matrices")
        wanted = (*self.input.shape[:-2], min(self.input.shape[-2:]))
        require(self.inputs[1].size == math.prod(wanted), f"the diagonals must have shape {list(wanted)}")
        return [self.input.shape]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        yield outputs[0], inputs[0]
        diagonals = _diagonals(outputs[0])
        yield diagonals, inputs[1].reshape(diagonals.shape)


def _diagonals(matrices: Array) -> Array:
    *batch, rows, columns = matrices.shape
    return matrices.reshape(*batch, rows * columns)[..., : min(rows, columns) * (columns + 1) : columns + 1]
