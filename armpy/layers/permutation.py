"""Layers that reorder axes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from armpy.layers.base import Movement, require
from armpy.layers.descriptor import Descriptor
from armpy.value import Array, Shape


class PermutationVector(tuple[int, ...]):
    def GetSize(self) -> int:
        return len(self)

    def IsInverse(self, other: Sequence[int]) -> bool:
        return len(other) == len(self) and all(other[target] == axis for axis, target in enumerate(self))


class TransposeDescriptor(Descriptor):
    m_DimMappings: Sequence[int] = PermutationVector()


class PermuteDescriptor(TransposeDescriptor):
    pass


class Transpose(Movement[TransposeDescriptor]):
    """Output axis i is input axis `m_DimMappings[i]`."""

    @property
    def order(self) -> tuple[int, ...]:
        """The input axis behind each output axis."""
        return tuple(self.descriptor.m_DimMappings)

    def infer(self) -> list[Shape]:
        mappings = list(self.descriptor.m_DimMappings)
        require(sorted(mappings) == list(range(self.input.rank)), f"{mappings} is not a permutation of the axes")
        return [tuple(self.input.shape[axis] for axis in self.order)]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
        yield outputs[0], inputs[0].transpose(self.order)


class Permute(Transpose):
    """Input axis i becomes output axis `m_DimMappings[i]`."""

    @property
    def order(self) -> tuple[int, ...]:
        mappings = list(self.descriptor.m_DimMappings)
        return tuple(mappings.index(axis) for axis in range(len(mappings)))
