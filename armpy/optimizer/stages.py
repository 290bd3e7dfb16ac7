"""Cut a generic graph wherever planning has to wait for data."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from armpy.errors import LayerValidationException
from armpy.layers.base import HostLayer
from armpy.layers.control_flow import Merge, Switch
from armpy.layers.variables import AssignVariable, VariableAccess
from armpy.network.graph import AnyLayer, Graph, cut
from armpy.rewrites.specialize import check_slots, parameter_sources, parameters_of, specialize_layer
from armpy.value import Value, all_constant

_UNGUARDED: frozenset[Value] = frozenset()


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
        if not isinstance(layer, HostLayer) and all_constant(layer.inputs):
            unfolded, outputs = specialize_layer(layer, layer.inputs)
            if not unfolded:
                folded.update(zip(layer.outputs, outputs, strict=True))
                continue
        kept.append(layer)
    return Graph(kept, graph.inputs, [folded.get(value, value) for value in graph.outputs])


class _Schedule:
    """Gathers layers into runs. Reads of named variables go before the open run and assignments after it.

    A layer's *guards* are the outputs of Switch and Merge layers that it depends on. The layers of a run have the same
    guards, so that the session can skip a whole stage.
    """

    def __init__(self) -> None:
        self.runs: list[list[AnyLayer]] = []
        self.forwarded: dict[Value, Value] = {}
        self._open: list[AnyLayer] = []
        self._open_guards = _UNGUARDED
        self._guards: dict[Value, frozenset[Value]] = {}
        self._assignments: dict[Hashable, AnyLayer] = {}
        self._follows_shapes: set[Value] = set()

    def add(self, layer: AnyLayer) -> None:
        if self.forwarded:
            layer.inputs = [self.forwarded.get(value, value) for value in layer.inputs]
        if isinstance(layer, HostLayer):
            _check_host_layer(layer)
        guards = self._note_guards(layer)
        if isinstance(layer, VariableAccess) and layer.static_key is not None and not guards:
            self._add_access(layer)
        elif layer.dynamic or not all(map(self._known_when_planning, parameters_of(layer))):
            # Alone, so that a new parameter value replans this layer and nothing else.
            self.close()
            self.runs.append([layer])
        else:
            if guards != self._open_guards:
                self.close()
            self._open.append(layer)
            self._open_guards = guards
            if not layer.reads_data or all(map(self._known_when_planning, layer.inputs)):
                self._follows_shapes.update(layer.outputs)

    def close(self) -> None:
        self.runs += [run for run in (self._open, *([layer] for layer in self._assignments.values())) if run]
        self._open, self._assignments = [], {}

    def _add_access(self, layer: VariableAccess) -> None:
        pending = self._assignments.get(layer.static_key)
        if isinstance(layer, AssignVariable):
            self._assignments[layer.static_key] = layer
        elif pending is None:
            self.runs.append([layer])
        elif (pending.input.dtype, pending.input.quantization) == (layer.output.dtype, layer.output.quantization):
            self.forwarded[layer.output] = pending.input
        else:
            self.close()
            self.runs.append([layer])

    def _note_guards(self, layer: AnyLayer) -> frozenset[Value]:
        if isinstance(layer, (Switch, Merge)):
            self._guards.update({value: frozenset([value]) for value in layer.outputs})
        elif self._guards:
            guards = _UNGUARDED.union(*(self._guards.get(value, ()) for value in layer.inputs))
            self._guards.update(dict.fromkeys(layer.outputs, guards))
            return guards
        return _UNGUARDED

    def _known_when_planning(self, value: Value) -> bool:
        return value.is_constant or value in self._follows_shapes


def _check_host_layer(layer: AnyLayer) -> None:
    try:
        check_slots(layer)
    except LayerValidationException as error:
        raise LayerValidationException(f"{layer}: {error}") from error


def _keyed_inputs(graph: Graph) -> tuple[int, ...]:
    wanted = parameter_sources(graph)
    return tuple(index for index, value in enumerate(graph.inputs) if value in wanted)
