"""Layers that read a table at positions which a tensor gives. None of them copies or converts the whole table."""

from __future__ import annotations

import math

import numpy as np

from armpy.layers.base import Layer, require, wrap_axis
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import FLOAT, kind_of, require_kind
from armpy.layers.regions import check_range, flat_positions, require_indices
from armpy.value import Array, Shape, Value


class GatherDescriptor(Descriptor):
    m_Axis: int = 0
    m_BatchDims: int = 0
    """How many leading axes the table and the indices share. A negative number counts from the indices' rank."""


class _AlongAxis(Layer[GatherDescriptor]):
    required_inputs = 2

    @property
    def axis(self) -> int:
        return wrap_axis(self.descriptor.m_Axis, self.input.rank)

    @property
    def batch_dims(self) -> int:
        count = self.descriptor.m_BatchDims
        return count + self.inputs[1].rank if count < 0 else count

    @property
    def extents(self) -> tuple[int, int, int, int]:
        """The table's shape as (batch, outer, gathered axis, inner). Each batch has its own run of indices."""
        shape, shared, axis = self.input.shape, self.batch_dims, self.axis
        return math.prod(shape[:shared]), math.prod(shape[shared:axis]), shape[axis], math.prod(shape[axis + 1 :])

    def infer(self) -> list[Shape]:
        (table, indices), axis, shared = self.inputs[:2], self.axis, self.batch_dims
        require_indices(indices)
        require(0 <= shared <= min(axis, indices.rank), f"{shared} batch axes do not fit the indices and axis {axis}")
        require(table.shape[:shared] == indices.shape[:shared], f"the inputs' first {shared} axes must match")
        return [table.shape[:axis] + indices.shape[shared:] + table.shape[axis + 1 :]]


class Gather(_AlongAxis):
    """Take the slices along an axis that the second input names. A negative index is out of range."""

    def reference(self, table: Array, indices: Array) -> Array:
        batch, _, size, _ = self.extents
        check_range(indices, size)
        runs = indices.reshape(batch, math.prod(indices.shape[self.batch_dims :]))
        taken = table.reshape(self.extents)[np.arange(batch)[:, np.newaxis], :, runs]
        return taken.swapaxes(1, 2).reshape(self.output.shape)


class WeightedGather(_AlongAxis):
    """A Gather of floats that sums along the indices' last axis, with weights of their shape or else ones.

    A term whose weight is zero, or whose index is out of range, is left out.
    """

    optional_inputs = 1

    def infer(self) -> list[Shape]:
        table, indices, weights = self.input, self.inputs[1], self.optional_input(2)
        require(table.dtype.kind == "f" and indices.dtype == np.int32, "it takes floats, and int32 indices")
        require(indices.rank > self.batch_dims, "the indices need an axis to sum along")
        require(not weights or (weights.shape, weights.dtype) == (indices.shape, table.dtype), "the weights do not fit")
        shape, summed = super().infer()[0], self.axis + indices.rank - self.batch_dims - 1
        return [shape[:summed] + shape[summed + 1 :]]

    def reference(self, table: Array, indices: Array, weights: Array | None = None) -> Array:
        (batch, outer, size, inner), picks = self.extents, math.prod(indices.shape[self.batch_dims : -1])
        runs = indices.reshape(batch, picks, indices.shape[-1])
        factors = np.where((runs >= 0) & (runs < size), 1 if weights is None else weights.reshape(runs.shape), 0)
        total = np.zeros((batch, picks, outer, inner))
        for tap in range(runs.shape[2] if size else 0):
            taken = table.reshape(self.extents)[np.arange(batch)[:, np.newaxis], :, runs[..., tap].clip(0, size - 1)]
            factor = factors[..., tap, np.newaxis, np.newaxis]
            total += np.where(factor == 0, 0, taken * factor)
        return total.swapaxes(1, 2).reshape(self.output.shape)


class GatherNd(Layer[Descriptor]):
    """Each row of the second input holds coordinates on the table's first axes, and takes the slice there."""

    required_inputs = 2

    def infer(self) -> list[Shape]:
        table, indices = self.inputs
        require_indices(indices)
        require(table.rank and indices.rank, "neither input may be a scalar")
        require(indices.shape[-1] <= table.rank, f"{indices.shape[-1]} coordinates are too many for rank {table.rank}")
        return [indices.shape[:-1] + table.shape[indices.shape[-1] :]]

    def reference(self, table: Array, indices: Array) -> Array:
        indexed, rest = table.shape[: indices.shape[-1]], table.shape[indices.shape[-1] :]
        rows = flat_positions(indices, indexed).ravel()
        return table.reshape(math.prod(indexed), *rest)[rows].reshape(self.output.shape)


class EmbeddingLookup(Layer[Descriptor]):
    """Rows of a table as floats. Its scales are for the whole table, each row, or blocks of a row.

    The table is symmetric, so as in LiteRT it has no zero points, and uint8 holds signed bytes.
    """

    required_inputs = 2
    converts = True

    def default_output(self, index: int) -> Value:
        return Value((), np.float32)

    def infer(self) -> list[Shape]:
        (table, indices), scaling = self.inputs, self.input.quantization
        require_indices(indices)
        require_kind(self.outputs, [FLOAT])
        require(table.rank >= 2 and indices.rank == 1, "it needs a table of rank 2 or more and a vector of indices")
        require(scaling or kind_of(table) == FLOAT, "the table must hold floats or be quantized")
        if scaling:
            require(not scaling.zero_points.any(), "the table's zero points must be 0")
            if scaling.block_size:
                blocks, rest = divmod(table.shape[-1], scaling.block_size)
                fits = not rest and scaling.scales.size == math.prod(table.shape[:-1]) * blocks
            else:
                fits = scaling.per_tensor or (scaling.axis, scaling.scales.size) == (0, table.shape[0])
            require(fits, f"{scaling} do not fit the table's rows")
        return [indices.shape + table.shape[1:]]

    def reference(self, table: Array, indices: Array) -> Array:
        check_range(indices, len(table))
        rows, scaling = table[indices], self.input.quantization
        if not scaling or not rows.size:
            return rows
        signed = rows.view(np.int8) if rows.dtype == np.uint8 else rows
        scales = scaling.scales[np.newaxis] if scaling.per_tensor else scaling.scales.reshape(len(table), -1)[indices]
        return (signed.reshape(len(rows), scales.shape[1], -1) * scales[..., np.newaxis]).reshape(rows.shape)
