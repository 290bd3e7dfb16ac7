"""Layers that only a particular backend understands."""

from __future__ import annotations

from typing import Any

from armpy.layers.base import Layer
from armpy.layers.descriptor import Descriptor
from armpy.value import Shape


class PreCompiledDescriptor(Descriptor):
    m_NumInputSlots: int = 1
    m_NumOutputSlots: int = 1
    m_Compiled: Any = None
    """The backend's own object, which comes back to its workload factory."""


class PreCompiled(Layer[PreCompiledDescriptor]):
    """What a backend puts in place of layers that it compiled together."""

    required_inputs = 0
    converts = True

    @classmethod
    def slot_counts(cls, descriptor: PreCompiledDescriptor) -> tuple[int, int]:
        return descriptor.m_NumInputSlots, descriptor.m_NumOutputSlots

    def infer(self) -> list[Shape]:
        return [output.shape for output in self.outputs]
