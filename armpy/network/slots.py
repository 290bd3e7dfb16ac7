"""A layer under construction, and the slots that join it to others."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from armpy.errors import InvalidArgumentException
from armpy.layers.boundary import BindingDescriptor, ConstantDescriptor
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.network.graph import AnyLayer
from armpy.network.inference import output_shapes
from armpy.tensor import ConstTensor, TensorInfo, TensorShape
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Value

T = TypeVar("T")
_UNDECLARED = Value(UNKNOWN_SHAPE, UNKNOWN_TYPE)
new_guid = itertools.count(1).__next__


class IStrategy(Protocol):
    """A visitor of layers. `id` is the binding id of an input or output layer, and 0 for others."""

    def ExecuteStrategy(
        self, layer: IConnectableLayer, descriptor: Any, constants: list[ConstTensor], name: str, id: int
    ) -> None:
        """Visit one layer."""

    def FinishStrategy(self) -> None:
        """Optional: called after a network's last layer."""


class IOutputSlot:
    declared = _UNDECLARED

    def __init__(self, owner: IConnectableLayer, index: int) -> None:
        self.owner = owner
        self.index = index
        self.connections: list[IInputSlot] = []

    def Connect(self, destination: IInputSlot) -> int:
        if not isinstance(destination, IInputSlot):
            raise InvalidArgumentException(f"Connect takes an input slot, from GetInputSlot, not {destination}")
        if destination.source is not None:
            raise InvalidArgumentException(f"{destination} is already connected; disconnect it first")
        destination.source = self
        self.connections.append(destination)
        return len(self.connections) - 1

    def Disconnect(self, slot: IInputSlot) -> None:
        if slot.source is not self:
            raise InvalidArgumentException(f"{slot} is not connected to {self}")
        slot.source = None
        self.connections.remove(slot)

    def GetNumConnections(self) -> int:
        return len(self.connections)

    def GetConnection(self, index: int) -> IInputSlot:
        return _item(self, self.connections, index, "connections")

    def SetTensorInfo(self, tensorInfo: TensorInfo) -> None:
        self.declared = tensorInfo.to_value(self.owner.name)

    def GetTensorInfo(self) -> TensorInfo:
        return TensorInfo.from_value(self.declared) if self.IsTensorInfoSet() else TensorInfo()

    def IsTensorInfoSet(self) -> bool:
        return self.declared.dtype != UNKNOWN_TYPE

    def CalculateIndexOnOwner(self) -> int:
        return self.index

    def GetOwningLayerGuid(self) -> int:
        return self.owner.guid

    def GetOwningIConnectableLayer(self) -> IConnectableLayer:
        return self.owner

    __len__ = GetNumConnections
    __getitem__ = GetConnection

    def __iter__(self) -> Iterator[IInputSlot]:
        return iter(list(self.connections))

    def __bool__(self) -> bool:
        return True  # even with no connections

    def __repr__(self) -> str:
        return f"output slot {self.index} of {self.owner}"


class IInputSlot:
    override: Value | None = None

    def __init__(self, owner: IConnectableLayer, index: int) -> None:
        self.owner = owner
        self.index = index
        self.source: IOutputSlot | None = None
        self.optional = False

    def GetConnection(self) -> IOutputSlot | None:
        return self.source

    def GetSlotIndex(self) -> int:
        return self.index

    def GetOwningIConnectableLayer(self) -> IConnectableLayer:
        return self.owner

    def SetTensorInfo(self, info: TensorInfo) -> None:
        """Let this layer alone see its input in another shape."""
        self.override = info.to_value(self.owner.name)

    def GetTensorInfo(self) -> TensorInfo:
        return TensorInfo.from_value(self.declared) if self.IsTensorInfoSet() else TensorInfo()

    def IsTensorInfoSet(self) -> bool:
        return self.declared.dtype != UNKNOWN_TYPE

    def IsTensorInfoOverridden(self) -> bool:
        return self.override is not None

    @property
    def declared(self) -> Value:
        return self.override or (self.source.declared if self.source else _UNDECLARED)

    def __repr__(self) -> str:
        return f"input slot {self.index} of {self.owner}"


class IConnectableLayer:
    constants: Sequence[Value] = ()
    """Tensors that were arguments of the Add...Layer call. They are the layer's inputs after those of the slots."""
    adapt: Callable[[AnyLayer], None] | None = None
    rescales = True
    backend_hint: str | None = None
    backend_promise: str | None = None

    def __init__(
        self, kind: type[AnyLayer], descriptor: Descriptor | LateDescriptor, name: str, inputs: int, outputs: int
    ) -> None:
        self.kind = kind
        self.descriptor = descriptor
        self.name = name
        self.guid = new_guid()
        self.input_slots = [IInputSlot(self, index) for index in range(inputs)]
        self.output_slots = [IOutputSlot(self, index) for index in range(outputs)]

    @property
    def type(self) -> str:
        return self.kind.__name__

    def node(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> AnyLayer:
        """The generic graph's layer for this one, given a value for each slot."""
        node = self.kind(self.descriptor, [*inputs, *self.constants], outputs, self.name)
        node.guid, node.backend_hint, node.backend_promise = self.guid, self.backend_hint, self.backend_promise
        node.adapt, node.rescales = self.adapt, self.rescales
        return node

    def GetName(self) -> str:
        return self.name

    def GetGuid(self) -> int:
        return self.guid

    def GetType(self) -> str:
        """A LayerType, or the class's name for a kind of layer that is defined outside armpy."""
        from armpy.layers.catalog import LayerType  # it imports every family

        return LayerType.__members__.get(self.type, self.type)

    def GetParameters(self) -> Any:
        """A copy of the descriptor. It has no fields for a parsed layer whose parameters follow from its inputs."""
        return self.descriptor.replace() if isinstance(self.descriptor, Descriptor) else Descriptor()

    def GetNumInputSlots(self) -> int:
        return len(self.input_slots)

    def GetNumOutputSlots(self) -> int:
        return len(self.output_slots)

    def GetInputSlot(self, index: int) -> IInputSlot:
        return _item(self, self.input_slots, index, "input slots")

    def GetOutputSlot(self, index: int) -> IOutputSlot:
        return _item(self, self.output_slots, index, "output slots")

    def GetConstantTensorsByRef(self) -> list[ConstTensor]:
        """Read-only views of the tensors that the layer holds."""
        held = [self.descriptor.m_Value] if isinstance(self.descriptor, ConstantDescriptor) else self.constants
        return [ConstTensor.from_value(value) for value in held if value]

    def InferOutputShapes(self, inputShapes: Iterable[Iterable[int]]) -> list[TensorShape]:
        """Takes a shape for each input slot; those of the layer's own weights may follow. -1 depends on data."""
        if isinstance(self.descriptor, BindingDescriptor):
            return [slot.GetTensorInfo().GetShape() for slot in self.output_slots]
        shapes = [tuple(map(int, shape)) for shape in inputShapes]
        inputs = [_shaped(slot, shape) for slot, shape in zip(self.input_slots, shapes, strict=False)]
        if self.constants and len(inputs) < len(self.input_slots):
            raise InvalidArgumentException(f"{self} needs {len(self.input_slots)} input shapes, not {len(shapes)}")
        inferred = output_shapes(self.node, inputs, [slot.declared for slot in self.output_slots])
        return [TensorShape([-1] if shape == UNKNOWN_SHAPE else shape) for shape in inferred]

    def ExecuteStrategy(self, strategy: IStrategy) -> None:
        binding_id = self.descriptor.m_BindingId if isinstance(self.descriptor, BindingDescriptor) else 0
        strategy.ExecuteStrategy(self, self.GetParameters(), self.GetConstantTensorsByRef(), self.name, binding_id)

    def BackendSelectionHint(self, backend: str | None) -> None:
        """Try this backend first, if it is among the preferences."""
        self.backend_hint = backend and str(backend)

    def SetBackendId(self, backend: str) -> None:
        """Run on this backend or not at all."""
        self.backend_promise = str(backend)

    def __repr__(self) -> str:
        return f"{self.type} layer {self.name!r}"


def _item(owner: object, items: list[T], index: int, plural: str) -> T:
    if not 0 <= index < len(items):
        raise InvalidArgumentException(f"{owner} has {len(items)} {plural}, so there is no number {index}")
    return items[index]


def _shaped(slot: IInputSlot, shape: tuple[int, ...]) -> Value:
    """The slot's value in this shape. A constant keeps its data, which may be a parameter of the layer."""
    source = slot.source.owner.descriptor if slot.source else None
    if isinstance(source, ConstantDescriptor) and source.m_Value.shape == shape and slot.index > 0:
        return source.m_Value
    return slot.declared.like(shape)
