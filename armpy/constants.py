"""One array for equal constants, so that whatever is made from a constant can be found again by its identity."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np

from armpy._kernels.copies import same_bytes
from armpy.value import Array, Shape, Value

_SMALLEST = 1 << 12  # bytes. A smaller array costs less than its entry.
_SAMPLES = 64
_FEWEST_DEFERRED = 1 << 15  # elements

_ARRAYS: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()
_DEQUANTIZED: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


def sample_of(data: Array) -> Hashable:
    """A key that equal C-contiguous arrays share, and few others."""
    flat = data.reshape(-1).view(np.uint8)
    return data.shape, data.dtype, flat[:: len(flat) // _SAMPLES | 1].tobytes()


def interned(array: Array) -> Array:
    """An equal array that is in use already, or else this one, which must never change."""
    if array.nbytes < _SMALLEST or array.dtype.hasobject:
        return array
    array = np.ascontiguousarray(array)
    key = sample_of(array)
    if (known := _ARRAYS.get(key)) is not None and same_bytes(known.view(np.uint8), array.view(np.uint8)):
        return known
    _ARRAYS[key] = array
    return array


class _Deferred:
    """Stands for a constant array, which is made when anything asks for more than its shape and type."""

    def __init__(self, shape: Shape, dtype: np.dtype[Any], make: Callable[[], Array], nibbles: Array | None) -> None:
        self.shape, self.dtype, self._make, self.nibbles = shape, dtype, make, nibbles

    @functools.cached_property
    def _array(self) -> Array:
        return self._make()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._array, name)

    def __getitem__(self, subscript: Any) -> Any:
        return self._array[subscript]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self._array,)


def is_worth_deferring(shape: Shape) -> bool:
    """Whether it is a large matrix, for which a kernel may take a narrower form."""
    return len(shape) == 2 and shape[0] * shape[1] >= _FEWEST_DEFERRED


def deferred(shape: Shape, dtype: np.dtype[Any], make: Callable[[], Array], nibbles: Array | None = None) -> Array:
    """An array that takes no memory until it is used. `nibbles` has each row's 4-bit elements, the low half first."""
    return cast("Array", _Deferred(shape, dtype, make, nibbles))


def packed_nibbles(constant: Value) -> Array | None:
    return constant.stored.nibbles if isinstance(constant.stored, _Deferred) else None


def dequantized(constant: Value) -> Array:
    """Its float32 elements, deferred. All plans get the same object."""
    key = id(constant.stored), constant.quantization
    if (known := _DEQUANTIZED.get(key)) is None:
        known = _DEQUANTIZED[key] = deferred(
            constant.shape, np.dtype(np.float32), lambda: constant.decode(constant.data)
        )
    return known
