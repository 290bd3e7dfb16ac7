"""Check that a network's layers form a graph, and take a snapshot of it."""

from __future__ import annotations

import heapq
import math
from typing import NamedTuple

from armpy.errors import GraphValidationException, LayerValidationException
from armpy.layers.base import HostLayer
from armpy.layers.boundary import BindingDescriptor, Constant, ConstantDescriptor, Input, Output
from armpy.layers.opaque import StandIn
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer, Graph
from armpy.network.network import INetwork
from armpy.network.slots import IConnectableLayer, IInputSlot, IOutputSlot
from armpy.value import ABSENT, UNKNOWN_SHAPE, Value, fits, is_concrete


class Snapshot(NamedTuple):
    """A generic graph, with the binding id of each input and output, in the order that they were added."""

    graph: Graph
    input_ids: list[int]
    output_ids: list[int]


def snapshot(network: INetwork) -> Snapshot:
    values: dict[IOutputSlot, Value] = {}

    def read(slot: IInputSlot) -> Value:
        if slot.source is None or slot.override is None:
            return ABSENT if slot.source is None else values[slot.source]
        seen = slot.override.like()
        layers.append(Reshape(ReshapeDescriptor(seen.shape), [values[slot.source]], [seen], slot.owner.name))
        return seen

    layers: list[AnyLayer] = []
    for layer in _in_running_order(network.layers):
        if layer.kind is Constant:
            assert isinstance(layer.descriptor, ConstantDescriptor)
            values[layer.output_slots[0]] = _as_declared(layer, layer.descriptor.m_Value)
            continue
        keeps_shape = network.declared_shapes_bind or layer.kind in (Input, StandIn)
        for slot in layer.output_slots:
            values[slot] = slot.declared.like(None if keeps_shape else UNKNOWN_SHAPE)
        if layer.kind is Input and not layer.output_slots[0].IsTensorInfoSet():
            raise GraphValidationException(f"{layer} has no tensor info; call SetTensorInfo on its output slot")
        if layer.kind not in (Input, Output):
            node = layer.node(list(map(read, layer.input_slots)), [values[s] for s in layer.output_slots])
            layers += node.expanded() if isinstance(node, HostLayer) else (node,)
    inputs, outputs = _by_binding_id(network, Input), _by_binding_id(network, Output)
    results = [read(layer.input_slots[0]) for layer in outputs.values()]
    graph = Graph(layers, [values[layer.output_slots[0]] for layer in inputs.values()], results)
    return Snapshot(graph, list(inputs), list(outputs))


def _as_declared(layer: IConnectableLayer, constant: Value) -> Value:
    """As in Arm NN, readers of a Constant layer go by its output slot's info."""
    declared = layer.output_slots[0].declared
    if declared is constant or not layer.output_slots[0].IsTensorInfoSet():
        return constant
    shape = constant.shape if fits(constant.shape, declared.shape) else declared.shape
    if declared.dtype != constant.dtype or not is_concrete(shape) or math.prod(shape) != constant.size:
        raise LayerValidationException(f"{layer} holds {constant}, and its output is declared {declared}")
    return declared.like(shape, constant.data.reshape(shape))


def _by_binding_id(network: INetwork, kind: type[AnyLayer]) -> dict[int, IConnectableLayer]:
    found: dict[int, IConnectableLayer] = {}
    for layer in network.layers:
        if layer.kind is kind:
            assert isinstance(layer.descriptor, BindingDescriptor)
            binding_id = layer.descriptor.m_BindingId
            if found.setdefault(binding_id, layer) is not layer:
                raise GraphValidationException(f"{found[binding_id]} and {layer} share binding id {binding_id}")
    return found


def _in_running_order(layers: list[IConnectableLayer]) -> list[IConnectableLayer]:
    """Sort topologically, keeping the order of addition where it is free: host layers depend on that."""
    position = {layer: index for index, layer in enumerate(layers)}
    waiting, is_sorted = [0] * len(layers), True
    for index, layer in enumerate(layers):
        for slot in layer.input_slots:
            if slot.source is None:
                if not slot.optional:
                    raise GraphValidationException(f"{slot} is not connected")
            elif slot.source.owner not in position:
                raise GraphValidationException(f"{slot} is connected to {slot.source.owner} of another network")
            else:
                waiting[index] += 1
                is_sorted = is_sorted and position[slot.source.owner] < index
    if is_sorted:
        return layers
    ready = [index for index, count in enumerate(waiting) if not count]
    ordered = []
    while ready:
        ordered.append(layers[heapq.heappop(ready)])
        for output in ordered[-1].output_slots:
            for slot in output.connections:
                if slot.owner in position:
                    waiting[position[slot.owner]] -= 1
                    if not waiting[position[slot.owner]]:
                        heapq.heappush(ready, position[slot.owner])
    if len(ordered) < len(layers):
        raise GraphValidationException(f"the network has a cycle through {_on_cycle(set(layers) - set(ordered))}")
    return ordered


def _on_cycle(stuck: set[IConnectableLayer]) -> IConnectableLayer:
    layer, seen = min(stuck, key=lambda candidate: candidate.guid), set()
    while layer not in seen:
        seen.add(layer)
        layer = next(s.source.owner for s in layer.input_slots if s.source is not None and s.source.owner in stuck)
    return layer
