"""Writing a layer as simpler ones, for any backend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armpy.backends.compiler.lowering import need_type
from armpy.errors import LayerValidationException, UnimplementedException
from armpy.layers.activation import Activation, ActivationDescriptor, ActivationFunction
from armpy.layers.conversion import NO_SATURATION, Cast, Dequantize, Quantize
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import (
    BinaryOperation,
    ElementwiseBinary,
    ElementwiseBinaryDescriptor,
    ElementwiseUnary,
    ElementwiseUnaryDescriptor,
    UnaryOperation,
)
from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.layers.reduction import Reduce, ReduceDescriptor, ReduceOperation
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer
from armpy.value import Shape, Value

FLOAT32 = Value((), np.float32)


def floats(numbers: ArrayLike) -> Value:
    return Value.constant(np.asarray(numbers, np.float32))


class Parts(list[Any]):
    """The layers that do a layer's work, in order. Each method adds some, and returns their result."""

    def __init__(self, layer: AnyLayer) -> None:
        super().__init__()
        self.name = layer.name

    def add(self, kind: type[AnyLayer], descriptor: Any, *inputs: Value, like: Value | None = None) -> Value:
        """The result has the type of `like`, or else the layer's usual one."""
        layer = kind(descriptor, inputs, [FLOAT32], self.name)
        layer.outputs = [(layer.default_output(0) if like is None else like).like()]
        try:
            (layer.output.shape,) = layer.infer()
        except LayerValidationException as error:
            raise UnimplementedException(f"its {layer.type} part is refused: {error}") from None
        self.append(layer)
        return layer.output

    def finish(self, result: Value, target: Value) -> Self:
        """The target has the result's bytes. That takes no copy."""
        self.append(Reshape(ReshapeDescriptor(target.shape), [result], [target], self.name))
        return self

    def viewed(self, value: Value, shape: Shape, dtype: DTypeLike | None = None) -> Value:
        """The same bytes in another shape, or as a plain type."""
        target = value.like(shape) if dtype is None else Value(shape, dtype)
        if value.is_constant:
            target.stored = np.ascontiguousarray(value.data).reshape(-1).view(target.dtype).reshape(shape)
        else:
            self.finish(value, target)
        return target

    def transposed(self, value: Value, order: Sequence[int]) -> Value:
        return self.add(Transpose, TransposeDescriptor(order), value)

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return value if value.dtype == dtype else self.add(Cast, NO_SATURATION, value, like=Value((), dtype))

    def real(self, value: Value) -> Value:
        """As float32."""
        if value.quantization:
            return self.add(Dequantize, Descriptor(), value, like=FLOAT32)
        need_type(value.dtype.kind == "f" and value.dtype.itemsize <= 4, value)
        return self.cast(value, np.float32)

    def encoded(self, real: Value, like: Value) -> Value:
        return self.add(Quantize, Descriptor(), real, like=like) if like.quantization else self.cast(real, like.dtype)

    def finish_real(self, real: Value, target: Value) -> Self:
        return self.finish(self.encoded(real, target), target)

    def unary(self, operation: UnaryOperation, x: Value) -> Value:
        return self.add(ElementwiseUnary, ElementwiseUnaryDescriptor(operation), x)

    def binary(self, operation: BinaryOperation, x: Value, y: Value) -> Value:
        return self.add(ElementwiseBinary, ElementwiseBinaryDescriptor(operation), x, y)

    def activated(self, function: ActivationFunction, x: Value, a: float = 0, b: float = 0) -> Value:
        return self.add(Activation, ActivationDescriptor(function, a, b), x)

    def reduced(self, operation: ReduceOperation, x: Value, axes: Sequence[int]) -> Value:
        """The axes are kept."""
        return self.add(Reduce, ReduceDescriptor(True, axes, operation, False), x)
