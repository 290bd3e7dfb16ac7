"""Layers that change, report or fill a shape."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armpy._kernels.sizes import holds
from armpy.errors import InvalidArgumentException, LayerValidationException
from armpy.layers.base import Layer, Movement, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import require_same_type
from armpy.layers.regions import Moves, integers, listed_shape, require_indices
from armpy.value import Array, Value, is_concrete
from armpy.value import Shape as Dimensions


class ReshapeDescriptor(Descriptor):
    m_TargetShape: Sequence[int] = ()


class Reshape(Movement[ReshapeDescriptor]):
    """The same elements in another shape. One dimension may be -1, and then follows from the others."""

    def infer(self) -> list[Dimensions]:
        target = shape = integers(self.descriptor.m_TargetShape, "the target shape")
        if target.count(-1) == 1:
            # Where both sides are empty, LiteRT compares the dimensions that are not zero.
            elements = _product_of_nonzero(self.input.shape) if 0 in target else self.input.size
            free = elements // -_product_of_nonzero(target)
            shape = tuple(free if size == -1 else size for size in target)
        if not is_concrete(shape) or math.prod(shape) != self.input.size:
            raise LayerValidationException(f"{self.input.size} elements cannot take the shape {list(target)}")
        return [shape]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        yield outputs[0].reshape(-1), inputs[0].reshape(-1)


def _product_of_nonzero(shape: Dimensions) -> int:
    return math.prod(size for size in shape if size)


class BroadcastToDescriptor(Descriptor):
    m_BroadcastToShape: Sequence[int] = ()


class BroadcastTo(Movement[BroadcastToDescriptor]):
    def infer(self) -> list[Dimensions]:
        target = integers(self.descriptor.m_BroadcastToShape, "the target shape")
        aligned = zip(reversed(self.input.shape), reversed(target), strict=False)
        if self.input.rank > len(target) or any(not holds(size == wanted) and size != 1 for size, wanted in aligned):
            raise LayerValidationException(f"the input does not broadcast to {list(target)}")
        return [target]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        yield outputs[0], inputs[0]


class TileDescriptor(Descriptor):
    m_Multiples: Sequence[int] = []


class Tile(Movement[TileDescriptor]):
    def infer(self) -> list[Dimensions]:
        multiples = integers(self.descriptor.m_Multiples, "the multiples")
        if len(multiples) != self.input.rank or not is_concrete(multiples):
            raise LayerValidationException(f"it needs a multiple, 0 or more, for each axis, not {list(multiples)}")
        return [tuple(count * size for count, size in zip(multiples, self.input.shape, strict=True))]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        copies = [n for pair in zip(self.descriptor.m_Multiples, self.input.shape, strict=True) for n in pair]
        yield outputs[0].reshape(copies), inputs[0].reshape([n for size in self.input.shape for n in (1, size)])


class FillDescriptor(Descriptor):
    m_Value: float = 0.0


class Fill(Layer[FillDescriptor]):
    """One real number everywhere. The input lists the dimensions; unless it is constant, the output declares them."""

    converts = True
    reads_data = False

    def default_output(self, index: int) -> Value:
        return Value((), np.float32)

    def infer(self) -> list[Dimensions]:
        return [listed_shape(self.input, self.output)]

    def reference(self, dimensions: Array) -> Array:
        return self.output.encode(np.full(self.output.shape, self.descriptor.m_Value))


class ZerosLike(Layer[Descriptor]):
    reads_data = False

    def infer(self) -> list[Dimensions]:
        require(self.input.dtype != object, "a string has no zero")
        return [self.input.shape]

    def reference(self, x: Array) -> Array:
        return np.full(x.shape, self.output.zero_point, self.output.dtype)


class _Measure(Layer[Descriptor]):
    converts = True
    reads_data = False

    def default_output(self, index: int) -> Value:
        return Value((), np.int32)

    def infer(self) -> list[Dimensions]:
        require(
            self.output.dtype in (np.int32, np.int64), f"the output must be int32 or int64, not {self.output.dtype}"
        )
        return [(self.input.rank,) if isinstance(self, Shape) else ()]


class Shape(_Measure):
    def reference(self, x: Array) -> Array:
        return np.array(x.shape, self.output.dtype)


class Rank(_Measure):
    def reference(self, x: Array) -> Array:
        return np.array(len(x.shape), self.output.dtype)


class BroadcastArgs(Layer[Descriptor]):
    """The shape that two shapes, given as vectors, broadcast to."""

    required_inputs = 2

    def infer(self) -> list[Dimensions]:
        require_same_type(*self.inputs)
        require_indices(self.input, "dimensions")
        require(all(value.rank == 1 for value in self.inputs), "the shapes must be vectors")
        return [max(value.shape for value in self.inputs)]

    def reference(self, *shapes: Array) -> Array:
        a, b = (np.pad(shape, (self.output.size - shape.size, 0), constant_values=1) for shape in shapes)
        if ((a != b) & (a != 1) & (b != 1)).any():
            raise InvalidArgumentException(f"shapes {shapes[0].tolist()} and {shapes[1].tolist()} do not broadcast")
        return np.where(a == 1, b, a)


class Bitcast(Layer[Descriptor]):
    """The same bytes as another type. A narrower type adds a last axis, and a wider one uses it up."""

    converts = True

    def infer(self) -> list[Dimensions]:
        require(not self.input.dtype.hasobject and not self.output.dtype.hasobject, "strings have no fixed size")
        shape, old, new = self.input.shape, self.input.dtype.itemsize, self.output.dtype.itemsize
        if new <= old:
            return [shape if new == old else (*shape, old // new)]
        require(shape[-1:] == (new // old,), f"the last axis must have size {new // old} to make {self.output.dtype}")
        return [shape[:-1]]

    def reference(self, x: Array) -> Array:
        return x.flatten().view(self.output.dtype).reshape(self.output.shape)
