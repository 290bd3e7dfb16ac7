"""Place buffers in one arena, so that those whose lifetimes do not overlap share memory."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from armpy.value import divide_up


class Lifetime(NamedTuple):
    """A buffer's size, and the first and last steps that use it."""

    size: int
    first: int
    last: int


def plan_arena(buffers: Sequence[Lifetime], alignment: int) -> tuple[list[int], int]:
    """Each buffer's offset, and the arena's size. The lowest gap that fits is taken: it is likely to be in cache."""
    born, dying = defaultdict(list), defaultdict(list)
    for index, buffer in enumerate(buffers):
        born[buffer.first].append(index)
        dying[buffer.last].append(index)
    sizes = [divide_up(max(buffer.size, 1), alignment) * alignment for buffer in buffers]
    offsets, gaps, top = [0] * len(buffers), _Gaps(), 0
    for step in sorted(born.keys() | dying.keys()):
        for index in born[step]:
            offsets[index] = gaps.take(sizes[index])
            top = max(top, offsets[index] + sizes[index])
        for index in dying[step]:
            gaps.give_back(offsets[index], sizes[index])
    return offsets, top


class _Gaps:
    """Free ranges in address order. The last has no end."""

    def __init__(self) -> None:
        self._starts, self._ends = [0], [1 << 62]

    def take(self, size: int) -> int:
        index = next(i for i, start in enumerate(self._starts) if start + size <= self._ends[i])
        start = self._starts[index]
        self._starts[index] += size
        if self._starts[index] == self._ends[index]:
            del self._starts[index], self._ends[index]
        return start

    def give_back(self, start: int, size: int) -> None:
        index, end = bisect.bisect(self._starts, start), start + size
        if self._starts[index] == end:
            del self._starts[index]
            end = self._ends.pop(index)
        if index and self._ends[index - 1] == start:
            self._ends[index - 1] = end
        else:
            self._starts.insert(index, start)
            self._ends.insert(index, end)
