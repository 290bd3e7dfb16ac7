"""Aligned memory for arenas and packed weights."""

from __future__ import annotations

import contextlib
import math
import mmap

import numpy as np
from numpy.typing import DTypeLike

from armpy._kernels.copies import address, aligned_zeros
from armpy.backends.compiler.strided import ALIGNMENT
from armpy.value import Array, Shape, round_up

_HUGE_PAGE = 2 << 20
_LARGE = _HUGE_PAGE // 2
_CHUNK = 16 << 20


def allocate(size: int) -> Array:
    """Zeroed bytes. Large blocks ask for huge pages, which fault in faster and spread evenly over the caches."""
    if size < _LARGE:
        return aligned_zeros((size,), np.dtype(np.uint8))
    mapping = mmap.mmap(-1, round_up(size, _HUGE_PAGE) + _HUGE_PAGE, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # the kernel may have none
        mapping.madvise(mmap.MADV_HUGEPAGE)
    memory = np.frombuffer(mapping, np.uint8)
    start = -address(memory) % _HUGE_PAGE
    return memory[start : start + size]


def temporary(shape: Shape, dtype: DTypeLike) -> Array:
    """Room for weights on their way to being packed. A large one stays out of the heap, which would keep its pages."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.empty(shape, dtype) if size < _LARGE else allocate(size).view(dtype).reshape(shape)


class WeightAllocator:
    """Memory for one network's packed weights, which lie in the order that they run."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)
        self._taken = 0

    def take(self, size: int) -> Array:
        size = round_up(size, ALIGNMENT)
        self._taken += size
        if size > len(self._free):
            self._free = allocate(max(size, _CHUNK) if self._taken > _HUGE_PAGE // 4 else size)
        taken, self._free = self._free[:size], self._free[size:]
        return taken
