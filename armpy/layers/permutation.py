"""Layers that reorder axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Self

from armpy.errors import LayerValidationException
from armpy.layers.base import Movement
from armpy.layers.descriptor import Descriptor
from armpy.layers.regions import Moves, integers
from armpy.quantization import Quantization
from armpy.value import Array, Shape, Value


class PermutationVector(tuple[int, ...]):
    def __new__(cls, dimMappings: Iterable[int] = ()) -> Self:
        return super().__new__(cls, dimMappings)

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
        mappings = integers(self.descriptor.m_DimMappings, "the mappings")
        if sorted(mappings) != list(range(self.input.rank)):
            raise LayerValidationException(f"{list(mappings)} is not a permutation of the axes")
        return mappings

    def default_output(self, index: int) -> Value:
        scaling = self.input.quantization
        if not scaling or scaling.per_tensor or scaling.block_size:
            return super().default_output(index)
        moved = Quantization(scaling.scales, scaling.zero_points, self.order.index(scaling.axis))
        return Value((), self.input.dtype, moved)

    def infer(self) -> list[Shape]:
        return [tuple(self.input.shape[axis] for axis in self.order)]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        yield outputs[0], inputs[0].transpose(self.order)


class Permute(Transpose):
    """Input axis i becomes output axis `m_DimMappings[i]`."""

    @property
    def order(self) -> tuple[int, ...]:
        mappings = super().order
        return tuple(mappings.index(axis) for axis in range(len(mappings)))
