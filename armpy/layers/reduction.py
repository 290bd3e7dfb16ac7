"""Layers that combine the elements along some axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from armpy.fixed_point import multiply_by_quantized_multiplier, quantize_multiplier, rescale_int64
from armpy.layers.base import Layer, require, wrap_axis
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import divide
from armpy.layers.operands import (
    BOOLEAN,
    FLOAT,
    INTEGER,
    NUMBER,
    QUANTIZED,
    centered,
    from_centered,
    from_real,
    kind_of,
    require_kind,
    to_real,
)
from armpy.quantization import round_half_away, saturate
from armpy.tensor import DataType
from armpy.value import Array, Shape, Value


class ReduceOperation(IntEnum):
    Sum = 0
    Max = 1
    Mean = 2
    Min = 3
    Prod = 4
    Any = 5
    All = 6


class ReduceDescriptor(Descriptor):
    m_KeepDims: bool = False
    m_vAxis: Sequence[int] = []
    m_ReduceOperation: ReduceOperation = ReduceOperation.Sum
    m_EmptyMeansAll: bool = True
    """Whether an empty `m_vAxis` stands for every axis, as in Arm NN, or for none, as in TFLite."""
    m_AsLiteRt: bool = False
    """Whether a quantized product is rounded after each factor."""


class MeanDescriptor(Descriptor):
    m_Axis: Sequence[int] = []
    m_KeepDims: bool = False


_R = ReduceOperation
_COMBINE: tuple[np.ufunc, ...] = (np.add, np.maximum, np.add, np.minimum, np.multiply, np.logical_or, np.logical_and)


class Reduce(Layer[ReduceDescriptor]):
    """Plain integers wrap, and their mean rounds towards zero."""

    @property
    def operation(self) -> ReduceOperation:
        return ReduceOperation(self.descriptor.m_ReduceOperation)

    @property
    def axes(self) -> tuple[int, ...]:
        """The reduced axes: in order, each once, none negative."""
        return self._normalized(self.descriptor.m_vAxis, self.descriptor.m_EmptyMeansAll)

    def _normalized(self, axes: Sequence[int], empty_means_all: bool) -> tuple[int, ...]:
        if empty_means_all and not len(axes):
            return tuple(range(self.input.rank))
        return tuple(sorted({wrap_axis(axis, self.input.rank) for axis in axes}))

    @property
    def count(self) -> int:
        """How many elements go into each result."""
        return math.prod(self.input.shape[axis] for axis in self.axes)

    def infer(self) -> list[Shape]:
        kinds = (BOOLEAN,) if self.operation in (_R.Any, _R.All) else NUMBER if self.operation == _R.Mean else None
        require_kind((self.input, self.output), kinds or (*NUMBER, BOOLEAN))
        axes, keep = self.axes, self.descriptor.m_KeepDims
        return [tuple(1 if a in axes else size for a, size in enumerate(self.input.shape) if keep or a not in axes)]

    def reference(self, x: Array) -> Array:
        operation, kind = self.operation, kind_of(self.input)
        if kind == QUANTIZED and operation in (_R.Sum, _R.Mean) and x.size:
            return from_centered(
                self.output, self._rescaled(self._reduce(x, np.int64) - self.count * self.input.zero_point)
            )
        if kind == QUANTIZED and operation == _R.Prod and x.size and self.descriptor.m_AsLiteRt:
            return from_centered(self.output, self._stepwise_product(centered(self.input, x)))
        if kind == INTEGER and operation == _R.Mean:
            return divide(self._reduce(x, np.int64), np.array(max(self.count, 1)))
        real = to_real(self.input, x)
        if not x.size and operation in (_R.Max, _R.Min):
            return np.full(self.output.shape, _extremes(self.output.dtype)[operation == _R.Min], self.output.dtype)
        result = self._reduce(real, np.float64 if kind in (FLOAT, QUANTIZED) else real.dtype)
        return from_real(self.output, result / self.count if operation == _R.Mean else result)

    def _reduce(self, x: Array, dtype: DTypeLike) -> Array:
        return np.asarray(
            _COMBINE[self.operation].reduce(x, self.axes, dtype, keepdims=bool(self.descriptor.m_KeepDims))
        )

    def _rescaled(self, sums: Array) -> Array:
        """Sums of input steps as output steps. LiteRT folds a mean's divisor into its multiplier."""
        ratio, count = self.input.scale / self.output.scale, self.count if self.operation == _R.Mean else 1
        if np.abs(sums).max() >= 1 << 31:
            return round_half_away(sums * (ratio / count))
        multiplier, shift = map(int, quantize_multiplier(ratio))
        bits = min(count.bit_length() - 1, 31 + shift)
        return multiply_by_quantized_multiplier(sums, (multiplier << bits) // count, shift - bits)

    def _stepwise_product(self, steps: Array) -> Array:
        """Each factor brings an equal share of the change of scale."""
        share = self.input.scale / self.output.scale ** (1 / self.count)
        factors = np.moveaxis(steps, self.axes, range(len(self.axes))).reshape(self.count, -1)
        product: Array = factors[0]
        for factor in itertools.chain(factors[1:], [1]):
            if not product.any():
                break
            product = saturate(rescale_int64(product * factor, share), np.dtype(np.int32)).astype(np.int64)
        return product


def _extremes(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if dtype.kind == "b":
        return False, True
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)


class Mean(Reduce):
    """Its descriptor is a MeanDescriptor."""

    operation = ReduceOperation.Mean

    @property
    def axes(self) -> tuple[int, ...]:
        return self._normalized(cast(MeanDescriptor, self.descriptor).m_Axis, True)


class ArgMinMaxFunction(IntEnum):
    Min = 0
    Max = 1


class ArgMinMaxDescriptor(Descriptor):
    m_Function: ArgMinMaxFunction = ArgMinMaxFunction.Min
    m_Axis: int = -1
    m_Output_Type: DataType = DataType.Signed32
    """The type of the output, unless it is declared."""


class ArgMinMax(Layer[ArgMinMaxDescriptor]):
    """The index of the first lowest or highest element along an axis."""

    converts = True

    @property
    def operation(self) -> ArgMinMaxFunction:
        return ArgMinMaxFunction(self.descriptor.m_Function)

    @property
    def axis(self) -> int:
        return wrap_axis(self.descriptor.m_Axis, self.input.rank)

    @property
    def axes(self) -> tuple[int, ...]:
        return (self.axis,)

    def default_output(self, index: int) -> Value:
        return Value((), DataType(self.descriptor.m_Output_Type).dtype)

    def infer(self) -> list[Shape]:
        shape, axis = self.input.shape, self.axis
        require_kind([self.input], (*NUMBER, BOOLEAN))
        require(self.output.dtype in (np.int32, np.int64), f"indices are int32 or int64, not {self.output.dtype}")
        require(shape[axis], f"there is no {self.operation.name} along the empty axis {axis}")
        return [shape[:axis] + shape[axis + 1 :]]

    def reference(self, x: Array) -> Array:
        highest = self.operation == ArgMinMaxFunction.Max
        if x.dtype.kind == "f":  # NaN loses every comparison
            x = np.fmax(x, -np.inf) if highest else np.fmin(x, np.inf)
        return x.argmax(self.axis) if highest else x.argmin(self.axis)


class CumulativeSumDescriptor(Descriptor):
    m_Axis: int = 0
    m_Exclusive: bool = False
    """Whether each sum stops before its own element."""
    m_Reverse: bool = False


class CumulativeSum(Layer[CumulativeSumDescriptor]):
    @property
    def axis(self) -> int:
        return wrap_axis(self.descriptor.m_Axis, self.input.rank)

    def infer(self) -> list[Shape]:
        require_kind((self.input, self.output), NUMBER)
        wrap_axis(self.descriptor.m_Axis, self.input.rank)
        return [self.input.shape]

    def reference(self, x: Array) -> Array:
        direction = -1 if self.descriptor.m_Reverse else 1
        terms = to_real(self.input, x).swapaxes(self.axis, 0)[::direction]
        if self.descriptor.m_Exclusive:
            terms = np.concatenate([np.zeros_like(terms[:1]), terms[:-1]])
        return from_real(self.output, terms.cumsum(0, terms.dtype)[::direction].swapaxes(self.axis, 0))
