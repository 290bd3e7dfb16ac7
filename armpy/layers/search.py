"""Layers that find where values are: the true ones, the distinct ones, the largest, or among boundaries."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from armpy.layers.base import D, Layer, require, wrap_axis
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import BOOLEAN, NUMBER, require_kind, require_same_type
from armpy.layers.regions import require_indices
from armpy.value import UNKNOWN_SHAPE, Array, Shape, Value


class CountNonZero(Layer[Descriptor]):
    """How many elements are not stored as zero."""

    def default_output(self, index: int) -> Value:
        return Value((), np.int64)

    def infer(self) -> list[Shape]:
        require_kind(self.inputs, (*NUMBER, BOOLEAN))
        return [()]

    def reference(self, condition: Array) -> Array:
        return np.array(np.count_nonzero(condition))


class WhereDescriptor(Descriptor):
    m_Count: int = 0
    """What CountNonZero gives for the input."""


class Where(Layer[WhereDescriptor]):
    """The coordinates of the elements that are not stored as zero, one row for each."""

    def default_output(self, index: int) -> Value:
        return Value((), np.int64)

    def infer(self) -> list[Shape]:
        require_kind(self.inputs, (*NUMBER, BOOLEAN))
        return [(self.descriptor.m_Count, self.input.rank)]

    def reference(self, condition: Array) -> Array:
        return np.ascontiguousarray(np.argwhere(condition))


class _ValuesAndIndices(Layer[D]):
    """Two outputs: some of the input's values, and indices of any integer type."""

    converts = True

    @classmethod
    def slot_counts(cls, descriptor: D) -> tuple[int, int]:
        return 1, 2

    def default_output(self, index: int) -> Value:
        return Value((), np.int32) if index else self.input

    def check_types(self) -> None:
        values, indices, *_ = self.outputs
        require_kind(self.inputs, NUMBER)
        require_same_type(self.input, values)
        require_indices(indices, "second output's elements")
        require(self.input.shape[-1] - 1 <= np.iinfo(indices.dtype).max, f"{indices.dtype} cannot hold the indices")


class Unique(_ValuesAndIndices[Descriptor]):
    """A vector's distinct values in order of appearance, each element's place among them, and how many they are.

    Zeros follow the values, up to the input's length.
    """

    @classmethod
    def slot_counts(cls, descriptor: Descriptor) -> tuple[int, int]:
        return 1, 3

    def default_output(self, index: int) -> Value:
        return Value((), np.int64) if index == 2 else super().default_output(index)

    def infer(self) -> list[Shape]:
        require(self.input.rank == 1, "the input must be a vector")
        self.check_types()
        require(self.outputs[2].dtype == np.int64, "the count must be int64")
        return [self.input.shape, self.input.shape, ()]

    def reference(self, x: Array) -> list[Array]:
        _, first, places = np.unique(x, return_index=True, return_inverse=True)
        appearances = np.sort(first)
        values = np.pad(x[appearances], (0, len(x) - len(first)))
        return [values, np.searchsorted(appearances, first)[places], np.array(len(first))]


class UniqueSlicesDescriptor(Descriptor):
    m_Axis: int | None = None
    """With None, the elements of the flattened input."""
    m_Sorted: bool = True
    """Whether they rise, or come in order of appearance."""


class UniqueSlices(Layer[UniqueSlicesDescriptor]):
    """The distinct slices along an axis, where each first is, each slice's place among them, and their counts."""

    dynamic = True

    @classmethod
    def slot_counts(cls, descriptor: UniqueSlicesDescriptor) -> tuple[int, int]:
        return 1, 4

    def default_output(self, index: int) -> Value:
        return Value((), np.int64) if index else self.input

    def infer(self) -> list[Shape]:
        if self.descriptor.m_Axis is not None:
            wrap_axis(self.descriptor.m_Axis, self.input.rank)
        return [UNKNOWN_SHAPE] * 4

    def reference(self, x: Array) -> list[Array]:
        axis = self.descriptor.m_Axis
        keys = np.unique(x, return_inverse=True)[1].reshape(x.shape) if x.dtype == object else x
        _, first, places, counts = np.unique(keys, True, True, True, axis)
        order = np.arange(len(first)) if self.descriptor.m_Sorted else np.argsort(first)
        return [x.take(first[order], axis), first[order], np.argsort(order)[places.ravel()], counts[order]]


class TopKDescriptor(Descriptor):
    m_K: int = 1


class TopK(_ValuesAndIndices[TopKDescriptor]):
    """The largest values on the last axis, falling, and their indices. The first of equals wins, and NaN loses."""

    def infer(self) -> list[Shape]:
        require(self.input.rank, "the input must not be a scalar")
        self.check_types()
        *rows, width = self.input.shape
        require(0 <= self.descriptor.m_K <= width, f"it cannot take {self.descriptor.m_K} values from {width}")
        return [(*rows, self.descriptor.m_K)] * 2

    def reference(self, x: Array) -> list[Array]:
        k, shape = self.descriptor.m_K, self.output.shape
        if not self.output.size:
            return [np.empty(shape, output.dtype) for output in self.outputs]
        keys = (~x if x.dtype.kind in "iu" else -self.input.decode(x)).reshape(-1, x.shape[-1])
        # Sort only the values that reach each row's k-th.
        rows, columns = np.nonzero(~(keys > np.partition(keys, k - 1)[:, k - 1 : k]))
        ranked = columns[np.lexsort((keys[rows, columns], rows))]
        indices = ranked[np.searchsorted(rows, np.arange(len(keys)))[:, np.newaxis] + np.arange(k)].reshape(shape)
        return [np.take_along_axis(x, indices, -1), indices]


class BucketizeDescriptor(Descriptor):
    m_Boundaries: Sequence[float] = []


class Bucketize(Layer[BucketizeDescriptor]):
    """How many boundaries each element has reached."""

    def default_output(self, index: int) -> Value:
        return Value((), np.int32)

    def infer(self) -> list[Shape]:
        require_kind(self.inputs, NUMBER)
        require(all(a <= b for a, b in itertools.pairwise(self.descriptor.m_Boundaries)), "the boundaries must rise")
        return [self.input.shape]

    def reference(self, x: Array) -> Array:
        compared = x if x.dtype == np.float64 else self.input.decode(x).astype(np.float32)  # As C++ promotes them.
        return np.searchsorted(np.array(self.descriptor.m_Boundaries, np.float32), compared, side="right")
