"""A network under construction."""

from __future__ import annotations

from armpy.layers.boundary import BindingDescriptor, Input, Output
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.network.graph import AnyLayer
from armpy.network.slots import IConnectableLayer


class INetwork:
    def __init__(self) -> None:
        self.layers: list[IConnectableLayer] = []
        self.declared_shapes_bind = True
        """False for a parsed model, whose recorded shapes LiteRT ignores too."""

    def AddLayer(
        self,
        kind: type[AnyLayer],
        descriptor: Descriptor | LateDescriptor | None = None,
        name: str | None = None,
        slot_counts: tuple[int, int] | None = None,
    ) -> IConnectableLayer:
        """Add a layer of any kind. A late descriptor needs `slot_counts`: the numbers of inputs and outputs."""
        if not isinstance(descriptor, LateDescriptor):
            descriptor = Descriptor() if descriptor is None else descriptor.replace()
        layer = IConnectableLayer(kind, descriptor, name or "", *(slot_counts or kind.slot_counts(descriptor)))
        self.layers.append(layer)
        return layer

    def AddInputLayer(self, id: int, name: str | None = None) -> IConnectableLayer:
        return self.AddLayer(Input, BindingDescriptor(id), name)

    def AddOutputLayer(self, id: int, name: str | None = None) -> IConnectableLayer:
        return self.AddLayer(Output, BindingDescriptor(id), name)
