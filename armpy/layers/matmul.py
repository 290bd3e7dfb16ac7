"""Matrix products."""

from __future__ import annotations

import math

import numpy as np

from armpy.layers.base import require
from armpy.layers.descriptor import DataLayout, Descriptor
from armpy.layers.operands import broadcast_shape
from armpy.layers.weighted import Weighted
from armpy.quantization import round_half_away
from armpy.value import Array, Shape, Value


class FullyConnectedDescriptor(Descriptor):
    m_BiasEnabled: bool = False
    m_TransposeWeightMatrix: bool = False
    m_ConstantWeights: bool = True
    m_KeepNumDims: bool = False
    m_QuantizeByBlock: bool = False
    """Whether a backend that quantizes the input for blockwise weights needs a scale for each block, not each row."""


class BatchMatMulDescriptor(Descriptor):
    m_TransposeX: bool = False
    m_TransposeY: bool = False
    m_AdjointX: bool = False
    m_AdjointY: bool = False
    m_DataLayoutX: DataLayout = DataLayout.NCHW
    m_DataLayoutY: DataLayout = DataLayout.NCHW


class FullyConnected(Weighted[FullyConnectedDescriptor]):
    """Weights are [inputs, outputs], or [outputs, inputs] with `m_TransposeWeightMatrix`.

    The input is read as rows of `inputs` elements. The output is [rows, outputs], unless `m_KeepNumDims` keeps the
    input's leading axes.
    """

    @property
    def output_axis(self) -> int:
        return 0 if self.descriptor.m_TransposeWeightMatrix else 1

    @property
    def depth(self) -> int:
        return self.weights.shape[1 - self.output_axis]

    @property
    def rows(self) -> int:
        return self.input.size // self.depth if self.depth else math.prod(self.input.shape[:-1])

    @property
    def groups(self) -> int:
        return 1

    @property
    def filters(self) -> Array:
        """Constant weights as they are stored, in an [outputs, inputs] view."""
        assert self.weights.stored is not None
        return self.weights.stored.T if self.output_axis else np.asarray(self.weights.stored)

    def infer(self) -> list[Shape]:
        require(self.weights.rank == 2, "the weights must have rank 2")
        self.check_types()
        if self.descriptor.m_KeepNumDims:
            require(self.input.shape[-1:] == (self.depth,), f"the input's last axis must have size {self.depth}")
            return [(*self.input.shape[:-1], self.output_channels)]
        require(self.rows * self.depth == self.input.size, f"the input does not divide into rows of {self.depth}")
        return [(self.rows, self.output_channels)]

    def reference(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        x, weights = self.factors(x, weights)
        sums = x.reshape(self.rows, self.depth) @ (weights if self.output_axis else weights.T)
        return self.finish(sums, bias).reshape(self.output.shape)

    def rescaled(self, sums: Array) -> Array:
        if self.weights.dtype == np.int16:
            return super().rescaled(sums)
        return round_half_away(sums * self.multipliers)


class BatchMatMul(Weighted[BatchMatMulDescriptor]):
    """X times Y, with the other axes broadcast. Y plays the part of the weights.

    The matrices are the last two axes or, in a channels-last layout, the two before the last. An adjoint is the
    classical adjugate, not a transpose. Two int8 inputs may have an int32 output: the sums of their stored values.
    """

    optional_inputs = 0

    @property
    def channels_last(self) -> bool:
        return self.descriptor.m_DataLayoutX in (DataLayout.NHWC, DataLayout.NDHWC)

    @property
    def is_plain(self) -> bool:
        """Whether it multiplies the last two axes, transposed or not, into an output that is float or quantized."""
        return not (self.channels_last or self.descriptor.m_AdjointX or self.descriptor.m_AdjointY or self._is_raw)

    @property
    def _is_raw(self) -> bool:
        return self.input.dtype == self.weights.dtype == np.int8 and self.output.dtype == np.int32

    @property
    def output_axis(self) -> int:
        return self.weights.rank - 1 - self.channels_last - bool(self.descriptor.m_TransposeY)

    @property
    def depth(self) -> int:
        return self.input.shape[-1 - self.channels_last - bool(self.descriptor.m_TransposeX)]

    def infer(self) -> list[Shape]:
        d, (x, y) = self.descriptor, self.inputs
        y_channels_last = d.m_DataLayoutY in (DataLayout.NHWC, DataLayout.NDHWC)
        require(self.channels_last == y_channels_last, "both layouts must be channels-first, or both channels-last")
        *x_batch, rows, depth = self._matrix_shape(x, "X", d.m_TransposeX, d.m_AdjointX, d.m_DataLayoutX)
        *y_batch, y_depth, columns = self._matrix_shape(y, "Y", d.m_TransposeY, d.m_AdjointY, d.m_DataLayoutY)
        require(depth == y_depth, f"X has {depth} columns, and Y has {y_depth} rows")
        if not self._is_raw:
            self.check_types()
        batch = broadcast_shape([x.like(tuple(x_batch)), y.like(tuple(y_batch))])
        return [(*batch[:-1], rows, columns, batch[-1]) if self.channels_last else (*batch, rows, columns)]

    def _matrix_shape(self, value: Value, name: str, transpose: bool, adjoint: bool, layout: DataLayout) -> Shape:
        """[*batch, rows, columns] of an operand as it is multiplied."""
        require(value.rank >= 2, f"{name} must have rank 2 or more")
        *batch, rows, columns = value.shape
        if self.channels_last:
            rank = 4 if layout == DataLayout.NHWC else 5
            require(value.rank == rank, f"{name} must have rank {rank} in {DataLayout(layout).name}")
            *batch, rows, columns, channels = value.shape
            batch.append(channels)
        if adjoint:
            require(not transpose, f"{name} cannot be both transposed and adjoint")
            require(
                rows == columns and not self._is_raw, f"the adjoint of {name} needs square matrices of real numbers"
            )
        return (*batch, columns, rows) if transpose else (*batch, rows, columns)

    def reference(self, x: Array, y: Array) -> Array:
        d = self.descriptor
        if self._is_raw:
            result = self._product(x.astype(np.float64), y.astype(np.float64))
        elif d.m_AdjointX or d.m_AdjointY:
            result = self.output.encode(self._product(self.input.decode(x), self.weights.decode(y)))
        else:
            result = self.finish(self._product(*self.factors(x, y)), None)
        return np.moveaxis(result, -3, -1) if self.channels_last else result

    def _product(self, x: Array, y: Array) -> Array:
        d = self.descriptor
        return self._matrices(x, d.m_TransposeX, d.m_AdjointX) @ self._matrices(y, d.m_TransposeY, d.m_AdjointY)

    def _matrices(self, operand: Array, transpose: bool, adjoint: bool) -> Array:
        if self.channels_last:
            operand = np.moveaxis(operand, -1, -3)
        if adjoint:
            return _adjugate(operand)
        return operand.swapaxes(-1, -2) if transpose else operand


def _adjugate(matrices: Array) -> Array:
    """The transposed cofactors. Unlike the determinant times the inverse, this holds for singular matrices too."""
    adjugate = np.empty(matrices.shape, np.float64)
    for row, column in np.ndindex(matrices.shape[-2:]):
        minor = np.delete(np.delete(matrices, row, -2), column, -1).astype(np.float64)
        adjugate[..., column, row] = (-1) ** (row + column) * np.linalg.det(minor)
    return adjugate
