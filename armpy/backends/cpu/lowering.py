"""CpuAcc's lowerings, which add steps to a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from armpy.backends.compiler.lowering import Lowerings, need
from armpy.backends.compiler.strided import strided_copies
from armpy.backends.cpu.builder import Builder
from armpy.layers.base import Movement
from armpy.layers.elementwise import Comparison
from armpy.layers.gather import Gather, GatherNd
from armpy.layers.strings import FindKeys
from armpy.layers.tables import HashtableLookup
from armpy.network.graph import AnyLayer

__all__ = ["LOWERINGS", "Emitter", "Lowered", "emit", "lowers", "need"]

Emitter: TypeAlias = Callable[[Builder], None]
Lowered: TypeAlias = Emitter | Sequence[AnyLayer | Emitter]


def _takes_strings(layer: AnyLayer) -> bool:
    """A string is a pointer to a kernel, so nothing but a copy of one may become another."""
    if any(value.dtype.metadata for value in layer.outputs):  # a list, whose neighbours are on CpuRef
        return False
    if isinstance(layer, Movement):
        return all(move.source.value.dtype == move.target.value.dtype for move in strided_copies(layer))
    if isinstance(layer, (Gather, GatherNd)):
        return layer.input.dtype == layer.output.dtype
    return isinstance(layer, (HashtableLookup, FindKeys, Comparison))


LOWERINGS: Lowerings[Builder] = Lowerings(most_gibibytes=None, takes_strings=_takes_strings)
lowers, emit = LOWERINGS.lowers, LOWERINGS.emit
