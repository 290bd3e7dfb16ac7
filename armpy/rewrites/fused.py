"""Layers that fusion makes. A Composite holds the layers that it stands for, which a backend may run instead."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from armpy.layers.base import Layer, Movement
from armpy.layers.descriptor import Descriptor
from armpy.layers.regions import Moves
from armpy.layers.softmax import LogSoftmax, Softmax
from armpy.network.graph import AnyLayer
from armpy.value import Array, Value


class Lookup(Layer[Descriptor]):
    """Any function from one 8-bit type to another. `table` is indexed by the input's bytes, read as unsigned."""

    def __init__(self, table: Array, source: Value, output: Value, name: str) -> None:
        super().__init__(Descriptor(), [source], [output], name)
        self.table = table


class ChannelRunsDescriptor(Descriptor):
    m_Starts: Sequence[int] = []
    m_Counts: Sequence[int] = []


class ChannelRuns(Movement[ChannelRunsDescriptor]):
    """A run of each input's channels, end to end: slices and their Concat in one copy."""

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        d, done = self.descriptor, 0
        for source, start, count in zip(inputs, d.m_Starts, d.m_Counts, strict=True):
            yield outputs[0][:, :, :, done : done + count], source[:, :, :, start : start + count]
            done += count


class StandardizationDescriptor(Descriptor):
    m_Block: Sequence[int] = []
    """The shape of the blocks that the input is cut into. Each has its own statistics."""
    m_Eps: float = 0.0
    m_Centers: bool = True
    """Without it the mean is taken to be 0."""


class Standardization(Layer[StandardizationDescriptor]):
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta in float32: a layer, RMS, group or instance norm.

    Inputs 1 and 2 are gamma and beta: constants of one shape and of the input's rank, or both left out.
    A backend that takes this layer takes every form of it.
    """


class Composite(Layer[Descriptor]):
    """`parts`, in order, as one layer. Only the last part's output is visible."""

    def __init__(self, parts: Sequence[AnyLayer]) -> None:
        internal = {part.output for part in parts}
        inputs = [value for part in parts for value in part.inputs if value not in internal]
        super().__init__(Descriptor(), inputs, parts[-1].outputs, parts[0].name)
        self.parts = list(parts)


class Swish(Composite):
    """x * sigmoid(x), in float32."""


class MaskedSoftmax(Composite):
    """The softmax of scale * source + mask along the last axis, in float32. The mask may be ABSENT."""

    def __init__(self, parts: Sequence[AnyLayer], source: Value, scale: float, mask: Value) -> None:
        super().__init__(parts)
        self.source, self.scale, self.mask = source, scale, mask

    @property
    def softmax(self) -> Softmax | LogSoftmax:
        return cast("Softmax | LogSoftmax", self.parts[-1])


class TransposedMatMul(Composite):
    """A BatchMatMul, with the Transpose layers that make its operands or take its result."""


class WithEpilogue(Composite):
    """A layer, and elementwise layers of the same shape that each take the result of the one before.

    Floats have an optional addition, then an optional function. Bytes have an optional Lookup, then an optional
    addition, then an optional Lookup.
    """

    @property
    def core(self) -> AnyLayer:
        return self.parts[0]

    def shortened(self) -> list[AnyLayer]:
        """The same work with the last part on its own, for a backend that cannot take all of it."""
        *kept, last = self.parts
        return [WithEpilogue(kept) if len(kept) > 1 else kept[0], last]
