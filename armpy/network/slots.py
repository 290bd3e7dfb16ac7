"""A layer under construction, and the slots that join it to others."""

from __future__ import annotations

import itertools
from typing import TypeVar

from armpy.errors import InvalidArgumentException
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.network.graph import AnyLayer
from armpy.tensor import TensorInfo
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Value

T = TypeVar("T")
new_guid = itertools.count(1).__next__


class IOutputSlot:
    def __init__(self, owner: IConnectableLayer, index: int) -> None:
        self.owner = owner
        self.index = index
        self.connections: list[IInputSlot] = []
        self.declared = Value(UNKNOWN_SHAPE, UNKNOWN_TYPE)

    def Connect(self, destination: IInputSlot) -> int:
        if destination.source is not None:
            raise InvalidArgumentException(f"{destination} is already connected; disconnect it first")
        destination.source = self
        self.connections.append(destination)
        return len(self.connections) - 1

    def SetTensorInfo(self, info: TensorInfo) -> None:
        self.declared = info.to_value(self.owner.name)

    def GetTensorInfo(self) -> TensorInfo:
        return TensorInfo.from_value(self.declared) if self.IsTensorInfoSet() else TensorInfo()

    def IsTensorInfoSet(self) -> bool:
        return self.declared.dtype != UNKNOWN_TYPE


class IInputSlot:
    def __init__(self, owner: IConnectableLayer, index: int) -> None:
        self.owner = owner
        self.index = index
        self.source: IOutputSlot | None = None
        self.optional = False

    def __repr__(self) -> str:
        return f"input slot {self.index} of {self.owner}"


class IConnectableLayer:
    def __init__(
        self, kind: type[AnyLayer], descriptor: Descriptor | LateDescriptor, name: str, inputs: int, outputs: int
    ) -> None:
        self.kind = kind
        self.descriptor = descriptor
        self.name = name
        self.guid = new_guid()
        self.input_slots = [IInputSlot(self, index) for index in range(inputs)]
        self.output_slots = [IOutputSlot(self, index) for index in range(outputs)]
        self.backend_hint: str | None = None
        self.backend_promise: str | None = None

    def GetInputSlot(self, index: int) -> IInputSlot:
        return self._slot(self.input_slots, index, "input")

    def GetOutputSlot(self, index: int) -> IOutputSlot:
        return self._slot(self.output_slots, index, "output")

    def _slot(self, slots: list[T], index: int, side: str) -> T:
        if not 0 <= index < len(slots):
            raise InvalidArgumentException(f"{self} has {len(slots)} {side} slots, so there is no slot {index}")
        return slots[index]

    def __repr__(self) -> str:
        return f"{self.kind.__name__} layer {self.name!r}"
