"""Tensors that last from call to call."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from armpy.errors import RuntimeException
from armpy.layers.base import Context, HostLayer
from armpy.layers.descriptor import Descriptor
from armpy.value import ABSENT, Array, Value


class VariableDescriptor(Descriptor):
    m_Variable: Hashable = None
    """The variable's key. With None, the layer's last input is a handle that holds it."""
    m_Initial: Value = ABSENT
    """A constant that is read until the variable is assigned."""


class _VariableAccess(HostLayer[VariableDescriptor]):
    optional_inputs = 1

    def key(self, handle: Array | None) -> Hashable:
        return self.descriptor.m_Variable if handle is None else int(handle.item(0))


class ReadVariable(_VariableAccess):
    required_inputs = 0

    def run(self, context: Context, handle: Array | None = None) -> Sequence[Array]:
        key, initial = self.key(handle), self.descriptor.m_Initial
        if key not in context.state and not initial:
            raise RuntimeException(f"{self.name!r} reads a variable that was never assigned")
        return [context.state[key] if key in context.state else initial.data]


class AssignVariable(_VariableAccess):
    @classmethod
    def slot_counts(cls, descriptor: VariableDescriptor) -> tuple[int, int]:
        return 2, 0

    def run(self, context: Context, value: Array, handle: Array | None = None) -> Sequence[Array]:
        context.state[self.key(handle)] = np.array(value)
        return []
