"""One array for equal constants, so that whatever is made from a constant can be found again by its identity."""

from __future__ import annotations

import weakref
from collections.abc import Hashable

import numpy as np

from armpy._kernels.copies import same_bytes
from armpy.value import Array

_SMALLEST = 1 << 12  # bytes. A smaller array costs less than its entry.
_SAMPLES = 64

_ARRAYS: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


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
