"""Cut a generic graph wherever planning has to wait for data."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from armpy.layers.base import HostLayer
from armpy.layers.descriptor import LateDescriptor
from armpy.layers.variables import AssignVariable, ReadVariable
from armpy.network.graph import AnyLayer, Graph, cut
from armpy.rewrites.specialize import specialize_layer
from armpy.value import Value


class Stage(NamedTuple):
    """A generic graph that can be planned from its inputs' shapes and from the contents of the `keyed` ones."""

    graph: Graph
    keyed: tuple[int, ...]

    @property
    def host_layer(self) -> HostLayer[Any] | None:
        """The stage's only layer, if the runtime runs it itself."""
        layer = self.graph.layers[0]
        return layer if isinstance(layer, HostLayer) else None


def split_into_stages(graph: Graph) -> tuple[list[Stage], list[Value]]:
    """The stages in order, and the graph's outputs. Most networks are one stage."""
    graph = _fold_constants(graph.pruned())
    schedule = _Schedule()
    for layer in graph.layers:
        schedule.add(layer)
    schedule.close()
    outputs = [schedule.forwarded.get(value, value) for value in graph.outputs]
    return [Stage(part, _keyed_inputs(part)) for part in cut(schedule.runs, outputs)], outputs


def _fold_constants(graph: Graph) -> Graph:
    """Compute once what no input shape can change, so that every plan shares the same weights."""
    folded: dict[Value, Value] = {}
    kept = []
    for layer in graph.layers:
        layer.inputs = [folded.get(value, value) for value in layer.inputs]
        if not isinstance(layer, HostLayer) and all(value.is_constant for value in layer.inputs):
            unfolded, outputs = specialize_layer(layer, layer.inputs)
            if not unfolded:
                folded.update(zip(layer.outputs, outputs, strict=True))
                continue
        kept.append(layer)
    return Graph(kept, graph.inputs, [folded.get(value, value) for value in graph.outputs])


def _parameters(layer: AnyLayer) -> list[Value]:
    late = layer.descriptor
    return layer.inputs[len(layer.inputs) - late.reads :] if isinstance(late, LateDescriptor) else []


class _Schedule:
    """Gathers layers into runs. Reads of named variables go before the open run and assignments after it."""

    def __init__(self) -> None:
        self.runs: list[list[AnyLayer]] = []
        self.forwarded: dict[Value, Value] = {}
        self._open: list[AnyLayer] = []
        self._assignments: dict[Hashable, AnyLayer] = {}
        self._follows_shapes: set[Value] = set()

    def add(self, layer: AnyLayer) -> None:
        layer.inputs = [self.forwarded.get(value, value) for value in layer.inputs]
        variable = layer.descriptor.m_Variable if isinstance(layer, (ReadVariable, AssignVariable)) else None
        if variable is not None and isinstance(layer, AssignVariable):
            self._assignments[variable] = layer
        elif variable in self._assignments:
            self.forwarded[layer.output] = self._assignments[variable].input
        elif variable is not None:
            self.runs.append([layer])
        elif layer.dynamic or not all(map(self._known_when_planning, _parameters(layer))):
            # Alone, so that a new parameter value replans this layer and nothing else.
            self.close()
            self.runs.append([layer])
        else:
            self._open.append(layer)
            if not layer.reads_data or all(map(self._known_when_planning, layer.inputs)):
                self._follows_shapes.update(layer.outputs)

    def close(self) -> None:
        self.runs += [run for run in (self._open, *([layer] for layer in self._assignments.values())) if run]
        self._open, self._assignments = [], {}

    def _known_when_planning(self, value: Value) -> bool:
        return value.is_constant or value in self._follows_shapes


def _keyed_inputs(graph: Graph) -> tuple[int, ...]:
    wanted: set[Value] = set()
    for layer in reversed(graph.layers):
        if layer.reads_data and not wanted.isdisjoint(layer.outputs):
            wanted.update(layer.inputs)
        wanted.update(_parameters(layer))
    return tuple(index for index, value in enumerate(graph.inputs) if value in wanted)
