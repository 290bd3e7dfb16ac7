"""Where data enters and leaves a network. These become the graph's inputs, outputs and constants."""

from __future__ import annotations

from armpy.layers.base import Layer
from armpy.layers.descriptor import Descriptor
from armpy.value import ABSENT, Array, Shape, Value


class BindingDescriptor(Descriptor):
    m_BindingId: int = 0


class ConstantDescriptor(Descriptor):
    m_Value: Value = ABSENT


class Input(Layer[BindingDescriptor]):
    required_inputs = 0


class Output(Layer[BindingDescriptor]):
    @classmethod
    def slot_counts(cls, descriptor: BindingDescriptor) -> tuple[int, int]:
        return 1, 0


class Constant(Layer[ConstantDescriptor]):
    required_inputs = 0

    def default_output(self, index: int) -> Value:
        return self.descriptor.m_Value

    def infer(self) -> list[Shape]:
        return [self.descriptor.m_Value.shape]

    def reference(self) -> Array:
        return self.descriptor.m_Value.data
