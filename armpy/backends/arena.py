"""Place buffers in one arena, so that those whose lifetimes do not overlap share memory."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from armpy.value import divide_up

_MOST_TRIED = 16  # gaps of a buffer's own size class, which may be too small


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
    """Free ranges, listed by power of two so that a search passes over the small ones. The last has no end."""

    def __init__(self) -> None:
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}
        self._starts_by_class: dict[int, list[int]] = {}
        self._add(0, 1 << 62)

    def take(self, size: int) -> int:
        own = size.bit_length()
        larger = [starts[0] for size_class, starts in self._starts_by_class.items() if size_class > own]
        similar = self._starts_by_class.get(own, [])[:_MOST_TRIED]
        start = min(larger + [start for start in similar if start + size <= self._end_of[start]])
        if start + size < (end := self._remove(start)):
            self._add(start + size, end)
        return start

    def give_back(self, start: int, size: int) -> None:
        end = start + size
        if end in self._end_of:
            end = self._remove(end)
        if start in self._start_of:
            start = self._start_of[start]
            self._remove(start)
        self._add(start, end)

    def _add(self, start: int, end: int) -> None:
        self._end_of[start], self._start_of[end] = end, start
        bisect.insort(self._starts_by_class.setdefault((end - start).bit_length(), []), start)

    def _remove(self, start: int) -> int:
        """Returns the gap's end."""
        end = self._end_of.pop(start)
        size_class = (end - self._start_of.pop(end)).bit_length()
        starts = self._starts_by_class[size_class]
        del starts[bisect.bisect_left(starts, start)]
        if not starts:
            del self._starts_by_class[size_class]
        return end
