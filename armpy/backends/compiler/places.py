"""Where the values of a compiled run of layers lie, before the arena is planned."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from armpy._kernels.sizes import holds
from armpy.value import Array, Value

ARENA = -1
_ELSEWHERE = -2


class Lifetime(NamedTuple):
    """A buffer's size, and the first and last steps that use it."""

    size: int
    first: int
    last: int


class Buffer:
    """Memory for tensors: a part of the arena, one of the call's own arrays, or a part of another buffer."""

    inside: Place | None = None
    whole: Place | None = None
    stride = 0
    constant: Array | None = None

    def __init__(self, size: int, tensor: int = ARENA) -> None:
        self.size = size
        self.tensor = tensor

    @classmethod
    def part_of(cls, whole: Place, size: int, stride: int) -> Buffer:
        """In a loop: the part that starts `stride` bytes further on in each turn."""
        buffer = cls(size, _ELSEWHERE)
        buffer.whole, buffer.stride = whole, stride
        return buffer

    @classmethod
    def holding(cls, constant: Array) -> Buffer:
        buffer = cls(constant.nbytes, _ELSEWHERE)
        buffer.constant = constant
        return buffer


class Place(NamedTuple):
    buffer: Buffer
    offset: int = 0

    def moved(self, distance: int) -> Place:
        return Place(self.buffer, self.offset + distance)

    def resolved(self) -> Place:
        """In the outermost buffer. Those on the way are pointed straight at it, so no chain is walked twice."""
        if not self.buffer.inside:
            return self
        path, buffer = [], self.buffer
        while buffer.inside:
            path.append((buffer, buffer.inside.offset))
            buffer = buffer.inside.buffer
        place = Place(buffer)
        for buffer, offset in reversed(path):
            place = buffer.inside = place.moved(offset)
        return place.moved(self.offset)


class Places:
    """The values in `tensors` are the call's own arrays. Any other gets a buffer when it is first mentioned."""

    def __init__(self, tensors: Sequence[Value] = ()) -> None:
        self._places = {value: Place(Buffer(value.nbytes, number)) for number, value in enumerate(tensors)}

    def place(self, value: Value) -> Place:
        if value not in self._places:
            self._places[value] = Place(Buffer(value.nbytes))
        return self._places[value]

    def share_memory(self, target: Value, target_offset: int, source: Value, source_offset: int, size: int) -> bool:
        """Try to make a range of the target the same memory as a range of the source, in place of a copy."""
        if source.is_constant:
            return False
        origin = self.place(source).moved(source_offset).resolved()
        if target not in self._places and holds(size == target.nbytes):
            self._places[target] = origin
            return True
        destination = self.place(target).moved(target_offset).resolved()
        if origin.buffer.tensor == ARENA and origin.buffer != destination.buffer and holds(origin.buffer.size == size):
            origin.buffer.inside = destination
            return True
        return False


def lifetimes(steps: Iterable[Iterable[object]]) -> dict[Buffer, Lifetime]:
    """When each of the arena's buffers is in use, given each step's operands."""
    found: dict[Buffer, Lifetime] = {}
    for number, operands in enumerate(steps):
        for operand in operands:
            if isinstance(operand, Place) and (buffer := operand.resolved().buffer).tensor == ARENA:
                found[buffer] = Lifetime(buffer.size, found[buffer].first if buffer in found else number, number)
    return found
