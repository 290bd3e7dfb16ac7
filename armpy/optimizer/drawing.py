"""A program as a network again, for printing and visiting."""

from __future__ import annotations

from armpy.layers.boundary import Constant, ConstantDescriptor
from armpy.network.graph import AnyLayer
from armpy.network.network import INetwork
from armpy.network.slots import IConnectableLayer, IOutputSlot
from armpy.optimizer.program import Program
from armpy.value import Value


class Drawing:
    """`network` has the layers as last planned and placed."""

    def __init__(self, program: Program) -> None:
        self.network = INetwork()
        self._slots: dict[Value, IOutputSlot] = {}
        for binding_id, value in zip(program.input_ids, program.inputs, strict=True):
            self._declare(self.network.AddInputLayer(binding_id, value.name), [value])
        for planner in program.planners:
            generic, fitted = planner.stage.graph, planner.latest
            if fitted is None:
                for layer in generic.layers:
                    self._add(layer, None)
                continue
            graph = fitted.graph
            self._slots.update(zip(graph.inputs, map(self._slot, generic.inputs), strict=True))
            for layer, placement in zip(graph.layers, fitted.plan.placements, strict=True):
                self._add(layer, placement.backend)
            self._slots.update(zip(generic.outputs, map(self._slot, graph.outputs), strict=True))
        for binding_id, value in zip(program.output_ids, program.outputs, strict=True):
            self._slot(value).Connect(self.network.AddOutputLayer(binding_id, value.name).input_slots[0])

    def _add(self, layer: AnyLayer, backend_id: str | None) -> None:
        sources = [self._slot(value) if value else None for value in layer.inputs]
        added = self.network.AddLayer(type(layer), layer.descriptor, layer.name, (len(sources), len(layer.outputs)))
        added.guid, added.backend_promise = layer.guid or added.guid, backend_id
        for source, slot in zip(sources, added.input_slots, strict=True):
            if source:
                source.Connect(slot)
        self._declare(added, layer.outputs)

    def _declare(self, layer: IConnectableLayer, values: list[Value]) -> None:
        for slot, value in zip(layer.output_slots, values, strict=True):
            slot.declared, self._slots[value] = value, slot

    def _slot(self, value: Value) -> IOutputSlot:
        if value not in self._slots:
            self._declare(self.network.AddLayer(Constant, ConstantDescriptor(value), value.name), [value])
        return self._slots[value]
