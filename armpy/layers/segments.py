"""Layers that combine the rows which belong to each segment."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import FLOAT, INTEGER, require_kind
from armpy.layers.regions import check_range, integers, require_indices
from armpy.layers.scatter import ScatterNdFunction, scatter
from armpy.value import Array, Shape, Value

_REDUCTIONS = (ScatterNdFunction.Add, ScatterNdFunction.Mul, ScatterNdFunction.Max, ScatterNdFunction.Min)
BAD_RUNS = "the segment ids must start at 0 and rise by at most 1 at a time"


def empty_segment(function: ScatterNdFunction, dtype: np.dtype[Any]) -> Array:
    """The function's finite identity."""
    limits = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(dtype)
    return np.array((0, 1, limits.min, limits.max)[_REDUCTIONS.index(function)], dtype)


def _reduce_segments(function: ScatterNdFunction, data: Array, ids: Array, count: int) -> Array:
    """Rows with a negative id are left out."""
    result = np.full((count, *data.shape[ids.ndim :]), empty_segment(function, data.dtype))
    kept = ids >= 0
    check_range(ids[kept], count, "segment")
    scatter(function, result, ids[kept], data[kept])
    return result


class UnsortedSegmentDescriptor(Descriptor):
    m_Function: ScatterNdFunction = ScatterNdFunction.Add
    m_NumSegments: int = 0


class UnsortedSegment(Layer[UnsortedSegmentDescriptor]):
    """The second input names a segment for each position on the data's first axes."""

    required_inputs = 2

    def infer(self) -> list[Shape]:
        data, ids = self.inputs
        require_kind([data], (FLOAT, INTEGER))
        require_indices(ids, "segment ids")
        require(self.descriptor.m_Function in _REDUCTIONS, "the function must be Add, Mul, Max or Min")
        require(data.shape[: ids.rank] == ids.shape, "the data's shape must begin with that of the segment ids")
        return [(self.descriptor.m_NumSegments, *data.shape[ids.rank :])]

    def reference(self, data: Array, ids: Array) -> Array:
        return _reduce_segments(self.descriptor.m_Function, data, ids, self.descriptor.m_NumSegments)


class CountSegments(Layer[Descriptor]):
    """How many runs a vector of ids has. They count up from 0 with no gaps, so the last tells."""

    def default_output(self, index: int) -> Value:
        return Value((), np.int64)

    def infer(self) -> list[Shape]:
        require_indices(self.input, "segment ids")
        require(self.input.rank == 1, "it needs one segment id for each row")
        return [()]

    def reference(self, ids: Array) -> Array:
        steps = np.diff(ids.astype(np.int64))
        if ids[:1].any() or ((steps < 0) | (steps > 1)).any():
            raise InvalidArgumentException(BAD_RUNS)
        return np.array(int(ids[-1]) + 1 if ids.size else 0)


class SegmentSumDescriptor(UnsortedSegmentDescriptor):
    pass


class SegmentSum(UnsortedSegment):
    """Add up runs of rows. `m_NumSegments` is what CountSegments gives for their ids."""

    def infer(self) -> list[Shape]:
        require(self.inputs[1].shape == self.input.shape[:1], "it needs one segment id for each row")
        return super().infer()


class Combiner(IntEnum):
    Sum = 0
    Mean = 1
    SqrtN = 2


class EmbeddingLookupSparseDescriptor(Descriptor):
    m_DenseShape: Sequence[int] = []
    m_Combiner: Combiner = Combiner.Sum


class EmbeddingLookupSparse(Layer[EmbeddingLookupSparseDescriptor]):
    """Weighted table rows, combined over the last axis of a sparse tensor of row numbers.

    Inputs: the row numbers, their coordinates in `m_DenseShape`, their weights, and the table. As in LiteRT, an
    entry that falls outside the output is left out.
    """

    required_inputs = 4

    def default_output(self, index: int) -> Value:
        return self.inputs[3]

    def infer(self) -> list[Shape]:
        ids, coordinates, weights, table = self.inputs
        dense = integers(self.descriptor.m_DenseShape, "the dense shape")
        Combiner(self.descriptor.m_Combiner)
        require_indices(ids, "ids")
        require_indices(coordinates)
        require_kind([weights, table], [FLOAT])
        require(ids.rank == 1 and weights.shape == ids.shape, "the ids and weights must be vectors of one length")
        require(dense and coordinates.shape == (ids.size, len(dense)), f"each id needs {len(dense) or 1} coordinates")
        require(table.rank >= 2, "the table must have rank 2 or more")
        return [dense[:-1] + table.shape[1:]]

    def reference(self, ids: Array, coordinates: Array, weights: Array, table: Array) -> Array:
        check_range(ids, len(table))
        bags = self.descriptor.m_DenseShape[:-1]
        count = math.prod(bags)
        segments = coordinates[:, :-1] @ np.array([math.prod(bags[axis + 1 :]) for axis in range(len(bags))], np.int64)
        segments[segments >= count] = -1

        def total(rows: Array) -> Array:
            return _reduce_segments(ScatterNdFunction.Add, rows, segments, count)

        weights = weights.astype(np.float32).reshape(-1, *[1] * (table.ndim - 1))
        result = total(table[ids] * weights)
        if self.descriptor.m_Combiner != Combiner.Sum:
            divisors = total(weights) if self.descriptor.m_Combiner == Combiner.Mean else np.sqrt(total(weights**2))
            result /= np.where(total(np.ones_like(weights)), divisors, 1)
        return result.reshape(self.output.shape)
