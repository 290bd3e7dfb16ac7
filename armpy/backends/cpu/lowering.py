"""CpuAcc's lowerings, which add steps to a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from armpy.backends.compiler.lowering import Lowerings, need
from armpy.backends.cpu.builder import Builder
from armpy.network.graph import AnyLayer

__all__ = ["LOWERINGS", "Emitter", "Lowered", "emit", "lowers", "need"]

Emitter: TypeAlias = Callable[[Builder], None]
Lowered: TypeAlias = Emitter | Sequence[AnyLayer | Emitter]

LOWERINGS: Lowerings[Builder] = Lowerings(most_gibibytes=None)
lowers, emit = LOWERINGS.lowers, LOWERINGS.emit
