"""Layers that only a particular backend understands."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from armpy.layers.base import D, Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.value import UNKNOWN_TYPE, Shape, Value, is_concrete


class PreCompiledDescriptor(Descriptor):
    m_NumInputSlots: int = 1
    m_NumOutputSlots: int = 1
    m_Compiled: Any = None
    """The backend's own object, which comes back to its workload factory."""


class FusedKernelType(IntEnum):
    AddMulAdd = 0


class FusedDescriptor(Descriptor):
    m_NumInputSlots: int = 4
    m_NumOutputSlots: int = 2
    m_FusedKernelType: FusedKernelType = FusedKernelType.AddMulAdd


class StandInDescriptor(Descriptor):
    m_NumInputs: int = 0
    m_NumOutputs: int = 0


class _Opaque(Layer[D]):
    """It has no reference, so CpuRef refuses it. Its descriptor starts with the slot counts."""

    required_inputs = 0
    converts = True

    @classmethod
    def slot_counts(cls, descriptor: D) -> tuple[int, int]:
        inputs, outputs, *_ = descriptor.fields().values()
        return inputs, outputs

    def default_output(self, index: int) -> Value:
        return self.outputs[index]

    def infer(self) -> list[Shape]:
        declared = all(output.dtype != UNKNOWN_TYPE and is_concrete(output.shape) for output in self.outputs)
        require(declared, "its outputs cannot be inferred; call SetTensorInfo on each output slot")
        return [output.shape for output in self.outputs]


class PreCompiled(_Opaque[PreCompiledDescriptor]):
    """What a backend puts in place of layers that it compiled together."""


class Fused(_Opaque[FusedDescriptor]):
    """Several layers that a backend runs as one named kernel."""


class StandIn(_Opaque[StandInDescriptor]):
    """Holds the place of an operation that armpy does not know, for a backend that does."""
