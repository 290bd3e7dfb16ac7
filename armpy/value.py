"""A tensor as the graph sees it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from armpy._kernels.sizes import minimum
from armpy.errors import allocates
from armpy.quantization import Quantization

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


class Value:
    """An edge of the graph: a shape, a type and, for a constant, its data. Compared by identity.

    Strings are object arrays of `bytes`. `quantization` is None for floats and plain integers.
    `stored` may be narrower than `dtype` (float16 weights), so that a backend can keep it narrow.
    While a plan is made, a shape may have symbolic sizes, and so may a constant that follows from shapes.
    """

    def __init__(
        self,
        shape: Shape,
        dtype: DTypeLike,
        quantization: Quantization | None = None,
        name: str = "",
        stored: Array | None = None,
    ) -> None:
        self.shape = shape
        self.dtype: np.dtype[Any] = dtype if isinstance(dtype, np.dtype) else np.dtype(dtype)
        self.quantization = quantization
        self.name = name
        self.stored = stored
        self.quantized: Value | None = None
        """The constant that this one was dequantized from."""

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.shape, self.dtype, self.quantization, self.name, self.stored
        return type(self), arguments, (None, {"quantized": self.quantized})

    @classmethod
    def constant(cls, data: Array, quantization: Quantization | None = None, name: str = "") -> Value:
        return cls(data.shape, data.dtype, quantization, name, data)

    def like(self, shape: Shape | None = None, stored: Array | None = None) -> Value:
        """A new value of the same type."""
        return Value(self.shape if shape is None else shape, self.dtype, self.quantization, self.name, stored)

    @property
    def is_constant(self) -> bool:
        return self.stored is not None

    @property
    def data(self) -> Array:
        """A constant's elements. Never write to them."""
        assert self.stored is not None
        return self.stored.astype(self.dtype, copy=False)

    @property
    def holds_sizes(self) -> bool:
        """Whether it is a constant with symbolic elements, which `data` would pin."""
        return self.stored is not None and self.stored.dtype.hasobject and not self.dtype.hasobject

    @property
    def numbers(self) -> Array:
        """`data`, or an object array if it holds sizes."""
        return self.stored if self.stored is not None and self.holds_sizes else self.data

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        size = 1
        for extent in self.shape:
            size *= extent
        return size

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def scale(self) -> float:
        return self.quantization.scale if self.quantization else 1.0

    @property
    def zero_point(self) -> int:
        return self.quantization.zero_point if self.quantization else 0

    def decode(self, array: Array) -> Array:
        """The real numbers that an array of this type stands for, in float32 or wider."""
        if self.quantization:
            return self.quantization.dequantize(array)
        return array.astype(np.float32) if self.dtype.type.__name__ in ("float16", "bfloat16") else array

    def encode(self, real: Array) -> Array:
        """Real numbers as an array of this type."""
        if self.quantization:
            return self.quantization.quantize(real, self.dtype)
        return np.asarray(real).astype(self.dtype, copy=False)

    def __repr__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}" if self else "none"


class _Absent(Value):
    __slots__ = ()

    def __bool__(self) -> bool:
        return False


ABSENT: Value = _Absent((0,), np.float32, stored=np.empty(0, np.float32))
"""An optional input that was left out. It is false, and references receive None for it."""

UNKNOWN_SHAPE: Shape = (-2,)
"""The shape of a value that nothing declares, or that depends on data. One unknown dimension is -1."""

UNKNOWN_TYPE = np.dtype(np.void)


class ValueAt:
    """A layer's property that names one of its inputs or outputs. Planning reads these tens of times for each layer.

    An `optional` one that the layer lacks is ABSENT.
    """

    def __init__(self, side: str, index: int, optional: bool = False) -> None:
        self.side, self.index, self.optional = side, index, optional

    def __get__(self, layer: object, kind: object) -> Value:
        if layer is None:
            return self  # type: ignore[return-value]
        values: list[Value] = getattr(layer, self.side)
        return ABSENT if self.optional and self.index >= len(values) else values[self.index]


def divide_up(amount: int, size: int) -> int:
    return (amount + size - 1) // size


def round_up(amount: int, multiple: int) -> int:
    return divide_up(amount, multiple) * multiple


@allocates
def owned_copy(array: Array) -> Array:
    return np.array(array, order="C")


def in_order(array: Array) -> Array:
    """C-contiguous and aligned, with no copy if it is so already."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else np.array(array, order="C")


def object_array(items: Sequence[object]) -> Array:
    """A vector. Symbolic sizes stay as they are."""
    return np.fromiter(items, object, len(items))


def is_float32(*values: Value) -> bool:
    return all(value.dtype.char == "f" for value in values)


def is_scaled(value: Value) -> bool:
    """Whether it is 8-bit or 16-bit with one scale."""
    return value.dtype.char in "bBh" and value.quantization is not None and value.quantization.per_tensor


def container_of(dtype: np.dtype[Any]) -> str:
    """One of ONNX's "seq", "optional" and "map", or "" for a tensor."""
    return dtype.metadata.get("container", "") if dtype.metadata else ""


def is_bytes(value: Value) -> bool:
    return value.dtype.char in "bB"


def all_constant(values: Iterable[Value]) -> bool:
    for value in values:  # noqa: SIM110 - a generator takes several times as long, and every layer comes by here
        if value.stored is None:
            return False
    return True


def all_hold_numbers(values: Iterable[Value]) -> bool:
    """Whether none has strings, and none is empty unless it is absent."""
    for value in values:  # noqa: SIM110 - as above
        if value is not ABSENT and (value.dtype.hasobject or 0 in value.shape):
            return False
    return True


def is_concrete(shape: Shape) -> bool:
    return bool(minimum(0, *shape) == 0)


def fits(shape: Shape, declared: Shape) -> bool:
    """Whether a shape is one of those that a declaration with unknown dimensions stands for."""
    if declared in (shape, UNKNOWN_SHAPE):
        return True
    return len(declared) == len(shape) and all(a in (-1, b) for a, b in zip(declared, shape, strict=True))
