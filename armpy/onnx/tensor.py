"""A tensor while a plan is made. It acts much as a NumPy array does, and each operation on it adds a layer.

Shapes are known at once, and what follows from constants is a constant. Sizes may be symbolic: arithmetic and branches
on them are always right, but `int(size)`, or a size given to NumPy, ties the plan to one shape.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armpy._kernels.sizes import Size, is_fixed, same
from armpy.constants import interned
from armpy.layers.activation import Activation, ActivationDescriptor, ActivationFunction
from armpy.layers.base import require, wrap_axis
from armpy.layers.conversion import NO_SATURATION, Cast, Dequantize
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import (
    BinaryOperation,
    Comparison,
    ComparisonDescriptor,
    ComparisonOperation,
    ElementwiseBinary,
    ElementwiseBinaryDescriptor,
    ElementwiseUnary,
    ElementwiseUnaryDescriptor,
    Select,
    SelectDescriptor,
    UnaryOperation,
)
from armpy.layers.gather import Gather, GatherDescriptor
from armpy.layers.joining import Concat, CreateDescriptorForConcatenation, CreateDescriptorForSplit, Splitter
from armpy.layers.macro import Expansion
from armpy.layers.matmul import BatchMatMul, BatchMatMulDescriptor
from armpy.layers.padding import Pad, PadDescriptor, PaddingMode
from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.layers.reduction import Reduce, ReduceDescriptor, ReduceOperation
from armpy.layers.regions import Progression
from armpy.layers.shape import BroadcastTo, BroadcastToDescriptor, Reshape, ReshapeDescriptor
from armpy.layers.slicing import Slice, SliceDescriptor, StridedSlice, StridedSliceDescriptor
from armpy.network.graph import AnyLayer
from armpy.quantization import Quantization
from armpy.value import ABSENT, UNKNOWN_SHAPE, UNKNOWN_TYPE, Array, Shape, Value, object_array

_B, _C, _R, _U = BinaryOperation, ComparisonOperation, ReduceOperation, UnaryOperation
_PLAIN = Descriptor()
_UNARY = {operation: ElementwiseUnaryDescriptor(operation) for operation in _U}
_BINARY = {operation: ElementwiseBinaryDescriptor(operation) for operation in _B}
Axes = int | Iterable[int] | None


def _binary(operation: BinaryOperation, swaps: bool = False) -> Any:
    if swaps:
        return lambda x, other: x.like(other).binary(operation, x)
    return lambda x, other: x.binary(operation, other)


def _comparison(operation: ComparisonOperation) -> Any:
    return lambda x, other: x.through(Comparison, ComparisonDescriptor(operation), x.like(other))


def _unary(operation: UnaryOperation) -> Any:
    return lambda x: x.unary(operation)


def _reduction(operation: ReduceOperation) -> Any:
    return lambda x, axes=None, keepdims=False: x.reduce(operation, axes, keepdims)


class Tensor:
    """The other operand of arithmetic is a Tensor of the same type, or else numbers, which take that type."""

    __slots__ = ("expansion", "value")
    __array_ufunc__ = None  # so that NumPy leaves `array * tensor` to this class

    def __init__(self, expansion: Expansion, value: Value) -> None:
        self.expansion, self.value = expansion, value

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def rank(self) -> int:
        return len(self.value.shape)

    @property
    def size(self) -> int:
        return self.value.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.value.dtype

    @property
    def is_constant(self) -> bool:
        """Whether `data` is known, with nothing symbolic about it."""
        return self.value.stored is not None and not self.value.holds_sizes

    @property
    def data(self) -> Array:
        return self.value.data

    def like(self, other: Any) -> Tensor:
        """Numbers as a constant of this type. A Tensor stays as it is."""
        return other if isinstance(other, Tensor) else constant(self.expansion, other, self.dtype)

    def through(
        self,
        kind: type[AnyLayer],
        descriptor: Descriptor | None,
        *others: Tensor | None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """The result of a layer whose first input this is."""
        return added(self.expansion, kind, descriptor, (self, *others), (dtype,))[0]

    # Arithmetic

    def unary(self, operation: UnaryOperation) -> Tensor:
        return self.through(ElementwiseUnary, _UNARY[operation])

    def binary(self, operation: BinaryOperation, other: Any) -> Tensor:
        return self.through(ElementwiseBinary, _BINARY[operation], self.like(other))

    def activated(self, function: ActivationFunction, a: float = 0.0, b: float = 0.0) -> Tensor:
        return self.through(Activation, ActivationDescriptor(function, a, b))

    def clip(self, low: float, high: float) -> Tensor:
        return self.activated(ActivationFunction.BoundedReLu, high, low)

    def sigmoid(self) -> Tensor:
        return self.activated(ActivationFunction.Sigmoid)

    def tanh(self) -> Tensor:
        return self.activated(ActivationFunction.TanH, 1, 1)

    def where(self, chosen: Any, otherwise: Any) -> Tensor:
        """Of a condition. One of the choices must be a Tensor."""
        typed = chosen if isinstance(chosen, Tensor) else otherwise
        return self.through(Select, SelectDescriptor(), typed.like(chosen), typed.like(otherwise))

    def cast(self, dtype: DTypeLike) -> Tensor:
        """Floats are truncated and saturate. Integers wrap."""
        return self if self.value.dtype == dtype else self.through(Cast, NO_SATURATION, dtype=dtype)

    __add__ = __radd__ = _binary(_B.Add)
    __mul__ = __rmul__ = _binary(_B.Mul)
    __sub__, __rsub__ = _binary(_B.Sub), _binary(_B.Sub, swaps=True)
    __truediv__, __rtruediv__ = _binary(_B.Div), _binary(_B.Div, swaps=True)  # integers round towards zero
    __floordiv__, __mod__, __pow__ = _binary(_B.FloorDiv), _binary(_B.FloorMod), _binary(_B.Power)
    __and__, __or__, __xor__ = _binary(_B.LogicalAnd), _binary(_B.LogicalOr), _binary(_B.BitwiseXor)
    maximum, minimum = _binary(_B.Maximum), _binary(_B.Minimum)
    __lt__, __le__ = _comparison(_C.Less), _comparison(_C.LessOrEqual)
    __gt__, __ge__ = _comparison(_C.Greater), _comparison(_C.GreaterOrEqual)
    equal, not_equal = _comparison(_C.Equal), _comparison(_C.NotEqual)
    __neg__, __abs__, __invert__ = _unary(_U.Neg), _unary(_U.Abs), _unary(_U.LogicalNot)
    exp, log, sqrt, rsqrt, square = map(_unary, (_U.Exp, _U.Log, _U.Sqrt, _U.Rsqrt, _U.Square))
    floor, ceil, round, sign, sin, cos = map(_unary, (_U.Floor, _U.Ceil, _U.Round, _U.Sign, _U.Sin, _U.Cos))

    def reduce(self, operation: ReduceOperation, axes: Axes = None, keepdims: bool = False) -> Tensor:
        """With None, over all axes."""
        listed = range(self.rank) if axes is None else [axes] if isinstance(axes, int) else axes
        wrapped = [wrap_axis(axis, self.rank) for axis in listed]
        return self.through(Reduce, ReduceDescriptor(bool(keepdims), wrapped, operation)) if wrapped else self

    sum, mean, max, min, prod = map(_reduction, (_R.Sum, _R.Mean, _R.Max, _R.Min, _R.Prod))

    def __matmul__(self, other: Any) -> Tensor:
        """Of floats, both of rank 2 or more."""
        return self.through(BatchMatMul, BatchMatMulDescriptor(), self.like(other))

    # Movement

    def reshape(self, *shape: int) -> Tensor:
        """One size may be -1."""
        if same(shape, self.shape):
            return self
        if not (self.is_constant and is_fixed(shape)):
            return self.through(Reshape, ReshapeDescriptor(shape))
        if (narrow := self._narrow) and narrow._scale_axis_in(shape) is not None:
            return narrow.reshape(*shape).through(Dequantize, None)
        assert self.value.stored is not None
        require((axis := self._scale_axis_in(shape)) is not None, "the axis of its scales must stay")
        return self._holding(self.value.stored.reshape(shape), axis or 0)

    @property
    def _narrow(self) -> Tensor | None:
        """The weights that these were dequantized from. They move in their place, so that no floats are made."""
        return Tensor(self.expansion, self.value.quantized) if self.value.quantized else None

    def _scale_axis_in(self, shape: Shape) -> int | None:
        if not (scaling := self.value.quantization) or scaling.per_tensor:
            return 0
        place = math.prod(self.shape[: scaling.axis]), self.shape[scaling.axis]
        return next((axis for axis, size in enumerate(shape) if (math.prod(shape[:axis]), size) == place), None)

    def transpose(self, *order: int) -> Tensor:
        if order == tuple(range(self.rank)):
            return self
        if not self.is_constant:
            return self.through(Transpose, TransposeDescriptor(order))
        if narrow := self._narrow:
            return narrow.transpose(*order).through(Dequantize, None)
        assert self.value.stored is not None
        scaling = self.value.quantization
        return self._holding(
            np.ascontiguousarray(self.value.stored.transpose(order)), order.index(scaling.axis) if scaling else 0
        )

    def _holding(self, stored: Array, scale_axis: int) -> Tensor:
        """Weights move without a layer, so that they stay narrow, and are copied only if their order changes."""
        value = self.value.like(stored.shape, interned(stored))
        if (scaling := value.quantization) and not scaling.per_tensor:
            value.quantization = Quantization(scaling.scales, scaling.zero_points, scale_axis)
        return Tensor(self.expansion, value)

    def moveaxis(self, source: int, destination: int) -> Tensor:
        order = list(range(self.rank))
        order.insert(wrap_axis(destination, self.rank), order.pop(wrap_axis(source, self.rank)))
        return self.transpose(*order)

    def unsqueeze(self, *axes: int) -> Tensor:
        """The axes count in the result."""
        rank, sizes = self.rank + len(axes), iter(self.shape)
        new = {wrap_axis(axis, rank) for axis in axes}
        require(len(new) == len(axes), "an axis is named twice")
        return self.reshape(*[1 if axis in new else next(sizes) for axis in range(rank)])

    def squeeze(self, *axes: int) -> Tensor:
        gone = {wrap_axis(axis, self.rank) for axis in axes}
        require(all(self.shape[axis] == 1 for axis in gone), "only an axis of size 1 can be squeezed")
        return self.reshape(*[size for axis, size in enumerate(self.shape) if axis not in gone])

    def along(self, axis: int, rank: int) -> Tensor:
        """A vector, shaped to broadcast along one axis of a tensor of this rank."""
        return self.reshape(self.size, *[1] * (rank - 1 - wrap_axis(axis, rank)))

    def broadcast_to(self, shape: Sequence[int]) -> Tensor:
        if same(shape, (1,) * (len(shape) - self.rank) + self.shape):
            return self.reshape(*shape)
        return self.through(BroadcastTo, BroadcastToDescriptor(tuple(shape)))

    def __getitem__(self, subscript: Any) -> Tensor:
        """Takes integers, slices and one ellipsis."""
        items = list(subscript) if isinstance(subscript, tuple) else [subscript]
        rest = next((position for position, item in enumerate(items) if item is ...), len(items))
        items[rest : rest + 1] = [slice(None)] * (self.rank - len(items) + (rest < len(items)))
        parts = []
        for item, size in zip(items, self.shape, strict=True):
            if not isinstance(item, slice):
                require((-size <= item) & (item < size), "an index is out of range")
                start = item + size if item < 0 else item
                parts.append(Progression(start, start + 1, 1))
            else:
                parts.append(Progression(0, size, 1) if item == slice(None) else Progression.of(item, size))
        kept = [part.length for item, part in zip(items, parts, strict=True) if isinstance(item, slice)]
        return self._sliced(parts).reshape(*kept)

    def _sliced(self, parts: Sequence[Progression]) -> Tensor:
        starts, stops, steps = zip(*parts, strict=True) if parts else ((), (), ())
        if all(step == 1 for step in steps):
            sizes = [part.length for part in parts]
            return self if same(sizes, self.shape) else self.through(Slice, SliceDescriptor(starts, sizes))
        to_the_start = sum(1 << axis for axis, part in enumerate(parts) if part.step < 0 and part.stop < 0)
        return self.through(StridedSlice, StridedSliceDescriptor(starts, stops, steps, m_EndMask=to_the_start))

    def slice(self, axis: int, start: int | None, stop: int | None, step: int = 1) -> Tensor:
        return self[(*[slice(None)] * wrap_axis(axis, self.rank), slice(start, stop, step))]

    def split(self, sizes: int | Sequence[int], axis: int) -> list[Tensor]:
        """Into a number of equal parts, or parts of given sizes."""
        descriptor = CreateDescriptorForSplit(self.shape, sizes, axis)
        count = descriptor.GetNumViews()
        return [self] if count == 1 else added(self.expansion, Splitter, descriptor, [self], [None] * count)

    def take(self, indices: Any, axis: int = 0, batch_dims: int = 0) -> Tensor:
        """An index that is negative, or past the end, is an error of the run."""
        indices = indices if isinstance(indices, Tensor) else constant(self.expansion, indices, np.int64)
        return self.through(Gather, GatherDescriptor(axis, batch_dims), indices)

    def pad(
        self, margins: Sequence[Sequence[int]], number: Any = 0, mode: PaddingMode = PaddingMode.Constant
    ) -> Tensor:
        """By (before, after) on each axis, with a number or a Tensor of one element."""
        if same([amount for pair in margins for amount in pair], [0, 0] * self.rank):
            return self
        if isinstance(number, Tensor) and not number.is_constant:
            return self.through(Pad, PadDescriptor(margins, 0, mode, True), number)
        return self.through(Pad, PadDescriptor(margins, self.like(number).data.item(), mode))

    def with_scales(self, scaling: Quantization | None) -> Tensor:
        """The same stored integers, which now stand for other real numbers, or for themselves."""
        if self.value.quantization == scaling:
            return self
        if self.is_constant:
            return Tensor(self.expansion, Value(self.shape, self.dtype, scaling, self.value.name, self.value.stored))
        return self.through(Reshape, ReshapeDescriptor(self.shape), dtype=Value((), self.dtype, scaling))


def added(
    expansion: Expansion,
    kind: type[AnyLayer],
    descriptor: Descriptor | None,
    inputs: Sequence[Tensor | None],
    dtypes: Sequence[Any],
) -> list[Tensor]:
    """A layer's results. Each has a dtype, the type of a Value, or with None the layer's default."""
    outputs = [
        dtype.like(UNKNOWN_SHAPE)
        if isinstance(dtype, Value)
        else Value(UNKNOWN_SHAPE, UNKNOWN_TYPE if dtype is None else dtype)
        for dtype in dtypes
    ]
    values = [ABSENT if tensor is None else tensor.value for tensor in inputs]
    expansion.add(kind(_PLAIN if descriptor is None else descriptor, values, outputs, expansion.name))
    return [Tensor(expansion, output) for output in outputs]


def constant(expansion: Expansion, numbers: Any, dtype: DTypeLike | None = None) -> Tensor:
    if isinstance(numbers, (Size, list, tuple)) and not is_fixed(numbers):
        stored = object_array([numbers]).reshape(()) if isinstance(numbers, Size) else object_array(numbers)
        sizes = Tensor(expansion, Value(stored.shape, np.int64, stored=stored))
        return sizes if dtype is None else sizes.cast(dtype)
    return Tensor(expansion, Value.constant(interned(np.asarray(numbers, dtype))))


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    descriptor = CreateDescriptorForConcatenation([tensor.shape for tensor in tensors], axis)
    filled = [tensor for tensor in tensors if tensor.shape[axis] != 0] or tensors[:1]
    if len(filled) < len(tensors):
        return concat(filled, axis)
    descriptor.m_Rescale = False
    return tensors[0] if len(tensors) == 1 else tensors[0].through(Concat, descriptor, *tensors[1:])


def stack(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return concat([tensor.unsqueeze(axis) for tensor in tensors], axis)
