"""An operator whose layers depend on its inputs' ranks and shapes, and so are made anew for each plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from armpy.layers.base import Layer
from armpy.layers.descriptor import Descriptor
from armpy.value import Value


class Expansion(Protocol):
    """The concrete layers that take one Macro's place."""

    layers: list[Layer[Any]]
    name: str
    must_fold: bool
    """Whether the results have to be constants if they can be, even where that pins a symbolic size."""

    def add(self, layer: Layer[Any]) -> None:
        """Check the layer and give its outputs their shapes. It joins `layers`, unless they become constants."""


class MacroDescriptor(Descriptor):
    m_Expand: Callable[[Expansion, Sequence[Value]], Sequence[Value]] | None = None
    """Adds the layers for these concrete inputs, and returns the outputs."""
    m_Reads: Sequence[int] = ()
    """The positions of the inputs that hold parameters. Those arrive as constants."""
    m_NumInputs: int = 1
    m_NumOutputs: int = 1


class Macro(Layer[MacroDescriptor]):
    """Only a generic graph has one, so no backend sees it. Its outputs declare their types."""

    required_inputs = 0

    @classmethod
    def slot_counts(cls, descriptor: MacroDescriptor) -> tuple[int, int]:
        return descriptor.m_NumInputs, descriptor.m_NumOutputs
