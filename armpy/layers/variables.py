"""Tensors that last from call to call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException, RuntimeException
from armpy.layers.base import Host, HostLayer
from armpy.layers.descriptor import Descriptor
from armpy.value import ABSENT, UNKNOWN_SHAPE, Array, Shape, Value


class VariableDescriptor(Descriptor):
    m_Variable: Hashable = None
    """The variable's key. With None, the layer's last input is a handle that holds it."""
    m_Initial: Value = ABSENT
    """A constant that is read until the variable is assigned."""
    m_ExpectedShape: Shape = UNKNOWN_SHAPE
    """The shape to plan a read for, where there is no initial value."""
    m_MakeInitial: Callable[[], Array] | None = None
    """Gives each state first contents of its own, in the form of `m_Initial`."""


def resource_key(handle: Array) -> Hashable:
    """Where the state keeps the variable or table that a handle names."""
    if handle.size != 1:
        raise InvalidArgumentException(f"a handle has one element, not {handle.size}")
    return "resource", handle.item(0)


class VariableAccess(HostLayer[VariableDescriptor]):
    optional_inputs = 1

    @property
    def static_key(self) -> Hashable:
        """The variable's key, or None if it comes from a handle that is computed at run time."""
        handle = self.optional_input(self.required_inputs)
        return self.key(handle.data if handle else None) if handle.is_constant else None

    def key(self, handle: Array | None) -> Hashable:
        return self.descriptor.m_Variable if handle is None else resource_key(handle)


class ReadVariable(VariableAccess):
    required_inputs = 0

    def default_output(self, index: int) -> Value:
        return self.descriptor.m_Initial

    def infer(self) -> list[Shape]:
        initial = self.descriptor.m_Initial
        return [initial.shape if initial else self.descriptor.m_ExpectedShape]

    def run(self, host: Host, handle: Array | None = None) -> Sequence[Array]:
        return [self.read(host.state, self.key(handle))]

    def read(self, state: dict[Hashable, Any], key: Hashable) -> Array:
        if key not in state:
            if not self.descriptor.m_Initial:
                raise RuntimeException(f"{self.name!r} reads a variable that was never assigned")
            make = self.descriptor.m_MakeInitial
            state[key] = make() if make else np.array(self.descriptor.m_Initial.data, order="C")
        elif isinstance(state[key], tuple):  # a pickle of version 0.1 has a random stream so
            state[key] = np.array(state[key], self.output.dtype)
        contents: Array = state[key]
        if contents.dtype != self.outputs[0].dtype:
            raise RuntimeException(f"{self.name!r} reads a variable of {contents.dtype} as {self.output.dtype}")
        return contents


class AssignVariable(VariableAccess):
    """A read earlier in the call keeps its contents."""

    @classmethod
    def slot_counts(cls, descriptor: VariableDescriptor) -> tuple[int, int]:
        return 2, 0

    def run(self, host: Host, value: Array, handle: Array | None = None) -> Sequence[Array]:
        host.state[self.key(handle)] = np.array(value, order="C")
        return []
