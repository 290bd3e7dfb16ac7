"""Aligned memory for arenas and packed weights."""

from __future__ import annotations

import collections
import itertools
import math
import weakref
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from armpy._kernels.copies import address, aligned_zeros
from armpy.backends.compiler.strided import ALIGNMENT
from armpy.system import HUGE_PAGE, SYSTEM
from armpy.value import Array, Shape, Value, round_up

_LARGE = HUGE_PAGE // 4
_CHUNK = 16 << 20


def allocate(size: int) -> Array:
    """Zeroed bytes. Large blocks ask for huge pages, which fault in faster and spread evenly over the caches."""
    if size < _LARGE:
        return aligned_zeros((size,), np.dtype(np.uint8))
    memory = np.frombuffer(SYSTEM.map_pages(round_up(size, HUGE_PAGE) + HUGE_PAGE), np.uint8)
    start = -address(memory) % HUGE_PAGE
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
            self._free = allocate(max(size, _CHUNK) if self._taken > _LARGE else size)
        taken, self._free = self._free[:size], self._free[size:]
        return taken


def _starts(values: Sequence[Value]) -> list[int]:
    """Of arrays that lie one after another, and then their end."""
    return list(itertools.accumulate((round_up(value.nbytes, ALIGNMENT) for value in values), initial=0))


def _arrays_in(block: Array, values: Sequence[Value]) -> list[Array]:
    return [np.ndarray(v.shape, v.dtype, block, start) for v, start in zip(values, _starts(values), strict=False)]


def zeros_in_huge_pages(values: Sequence[Value]) -> list[Array]:
    """An array for each, if together they are about the size of L2, parts of which small pages overfill. Else none."""
    size = _starts(values)[-1]
    return _arrays_in(allocate(size), values) if _LARGE <= size <= HUGE_PAGE else []


class RecycledArrays:
    """New arrays from one block, which is used again once all of them are gone. Fresh pages cost more than a copy."""

    def __init__(self) -> None:
        self._spare: collections.deque[Array] = collections.deque(maxlen=2)

    def take(self, values: Sequence[Value]) -> list[Array]:
        """Their contents are arbitrary."""
        size, block = _starts(values)[-1], self._spare.pop() if self._spare else None
        if block is None or len(block) != size:
            block = allocate(size)
        owner = np.frombuffer(block.data, np.uint8)  # every view keeps this alive, and not just the block
        weakref.finalize(owner, self._spare.append, block)
        return _arrays_in(owner, values)
