"""What arithmetic layers share: rules for types and shapes, and the way to and from stored values."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import cast

import numpy as np

from armpy._kernels.sizes import holds, same
from armpy.errors import LayerValidationException
from armpy.quantization import saturate
from armpy.value import Array, Shape, Value

FLOAT, QUANTIZED, INTEGER, BOOLEAN, COMPLEX, STRING = "float", "quantized", "integer", "boolean", "complex", "string"
REAL = (FLOAT, QUANTIZED)
NUMBER = (FLOAT, QUANTIZED, INTEGER)

_BY_NUMPY_KIND = {"i": INTEGER, "u": INTEGER, "b": BOOLEAN, "c": COMPLEX, "O": STRING}


def kind_of(value: Value) -> str:
    """How arithmetic treats a tensor. Integers of 32 bits or more are plain, even where a file gives them a scale."""
    if value.quantization and value.dtype.itemsize <= 2:
        return QUANTIZED
    return _BY_NUMPY_KIND.get(value.dtype.kind, FLOAT)


def require_kind(values: Iterable[Value], allowed: Collection[str]) -> None:
    """Refuse tensors that are not all of one allowed kind, or that are quantized with other than one usable scale."""
    kinds = set()
    for value in values:
        kind = kind_of(value)
        kinds.add(kind)
        if kind not in allowed:
            raise LayerValidationException(f"it takes {' or '.join(allowed)} tensors, and {value} is {kind}")
        if kind == QUANTIZED and (quantization := value.quantization):
            if not (quantization.per_tensor and 0 < quantization.scale < math.inf):
                raise LayerValidationException(f"{value} needs one positive scale, and has {quantization}")
            if abs(quantization.zero_point) > 0xFFFF:
                raise LayerValidationException(f"{value} has the zero point {value.zero_point}, far outside its type")
    if len(kinds) > 1:
        raise LayerValidationException(f"it cannot mix {' and '.join(sorted(kinds))} tensors")


def require_same_type(first: Value, *others: Value) -> None:
    for other in others:
        if other.dtype != first.dtype:
            raise LayerValidationException(f"{first} and {other} must have the same type")


def broadcast_shape(values: Iterable[Value]) -> Shape:
    """The shape that NumPy's rule gives."""
    shapes = [value.shape for value in values]
    result = max(shapes, key=len)
    for shape in shapes:
        if not same(shape, result):
            sizes = list(map(_broadcast_size, result, (1,) * (len(result) - len(shape)) + shape))
            if None in sizes:
                raise LayerValidationException(f"shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast")
            result = cast("Shape", tuple(sizes))
    return result


def _broadcast_size(a: int, b: int) -> int | None:
    if holds(a == b) or holds(b == 1):
        return a
    return b if a == 1 else None


def to_real(value: Value, array: Array) -> Array:
    """The numbers to compute with: float32 for quantized tensors and narrow floats, else the array itself."""
    return array if kind_of(value) == INTEGER else value.decode(array)


def from_real(value: Value, real: Array) -> Array:
    return real if kind_of(value) == INTEGER else value.encode(real)


def centered(value: Value, array: Array) -> Array:
    """A quantized array as int64 steps from its zero point."""
    return array.astype(np.int64) - value.zero_point


def from_centered(value: Value, offsets: Array) -> Array:
    return saturate(offsets + value.zero_point, value.dtype)


def scale_ratio(source: Value, target: Value, factor: float = 1.0) -> float:
    """Steps of `target` in one step of `source` times `factor`, worked out in float32 as LiteRT does."""
    return float(np.float32(source.scale * factor) / np.float32(target.scale))
