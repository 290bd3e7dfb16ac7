"""One stage as the backends will run it, for the inputs that its trace admits."""

from __future__ import annotations

import copy

from armpy._kernels.sizes import Sizes, Trace
from armpy.backends.interface import IBackendInternal, NativeTable, OptimizationViews
from armpy.errors import BackendUnavailableException, GraphValidationException
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer, Graph, cut
from armpy.optimizer.partition import partition
from armpy.optimizer.placement import Preferences
from armpy.rewrites.resolution import Resolution
from armpy.rewrites.size_arithmetic import Listings


class Plan:
    """A concrete graph, its placement, and the layers left after each backend has fused or compiled its runs.

    With `separate_layers` each layer is a run of its own, so that every intermediate tensor can be seen.
    """

    def __init__(
        self, graph: Graph, trace: Trace, preferences: Preferences, separate_layers: bool, may_be_native: bool
    ) -> None:
        self.trace, self.results, self._sizes_vary = trace, graph.outputs, graph.sizes_vary
        self.graph = graph = Graph(graph.layers, graph.inputs, graph.outputs)
        graph.outputs = Listings().listed(graph.outputs, graph.layers)
        self.table: NativeTable | None = None
        """All of the stage, with its inputs and outputs in their order, if a backend runs it natively."""
        self.outputs = graph.outputs
        """As the placed layers make them."""
        while not self._compile(graph, preferences, separate_layers, may_be_native):
            pass

    def resolved(self, sizes: Sizes) -> Plan:
        """With no symbolic sizes in its placed layers, inputs and outputs. Its graph has no layers."""
        plan, resolution = copy.copy(self), Resolution(sizes)
        plan.graph = resolution.graph(Graph([], self.graph.inputs, self.graph.outputs))
        plan.outputs = list(map(resolution.value, self.outputs))
        plan.placed_layers = [(backend, resolution.layer(layer)) for backend, layer in self.placed_layers]
        for backend, layer in plan.placed_layers:
            if backend.runs_natively:
                layer.descriptor = layer.descriptor.replace(m_Compiled=layer.descriptor.m_Compiled.resolved(sizes))
        return plan

    def _compile(self, graph: Graph, preferences: Preferences, separate_layers: bool, may_be_native: bool) -> bool:
        """False if a backend turned out not to work, so that the layers need placing again."""
        self.placements = preferences.place_all(graph.layers, self.trace.is_symbolic)
        backend_ids = [str(placement.backend) for placement in self.placements]
        if separate_layers:
            runs = [(backend_id, [layer]) for backend_id, layer in zip(backend_ids, graph.layers, strict=True)]
        else:
            runs = partition(graph.layers, backend_ids)
        first = next(iter(preferences.backends))
        is_native = may_be_native and bool(graph.outputs) and all(backend_id == first for backend_id in backend_ids)
        if is_native:
            runs, subgraphs = [(first, graph.layers)], [_with_own_outputs(graph)]
            self.outputs = subgraphs[0].outputs
        else:
            subgraphs = cut([run for _, run in runs], graph.outputs)
        self.placed_layers: list[tuple[IBackendInternal, AnyLayer]] = []
        for (backend_id, _), subgraph in zip(runs, subgraphs, strict=True):
            backend, subgraph.trace, subgraph.sizes_vary = (
                preferences.backends[backend_id],
                self.trace,
                self._sizes_vary,
            )
            try:
                layers = _substituted(subgraph, backend.OptimizeSubgraphView(subgraph), backend_id)
            except BackendUnavailableException as error:
                preferences.pass_over(backend_id, error)
                return False
            _check_complete(Graph(layers, subgraph.inputs, subgraph.outputs), backend_id)
            if separate_layers and layers:
                layers[-1].guid = subgraph.layers[0].guid
            self.placed_layers += [(backend, layer) for layer in layers]
        self.table = self.placed_layers[0][1].descriptor.m_Compiled if is_native else None
        return True


def _with_own_outputs(graph: Graph) -> Graph:
    """An output that is an input, a constant or a repeat becomes a copy."""
    whole = Graph(graph.layers, graph.inputs, graph.outputs)
    made = {value for layer in graph.layers for value in layer.outputs}
    for index, value in enumerate(graph.outputs):
        if value not in made:
            whole.outputs[index] = value.like()
            whole.layers.append(Reshape(ReshapeDescriptor(value.shape), [value], [whole.outputs[index]], value.name))
        made.discard(value)
    return whole


def _substituted(subgraph: Graph, views: OptimizationViews, backend_id: str) -> list[AnyLayer]:
    position = {layer: index for index, layer in enumerate(subgraph.layers)}
    slots = [[layer] for layer in subgraph.layers]
    for old, new in views.substitutions:
        if not old or not all(layer in position for layer in old):
            raise GraphValidationException(f"{backend_id} must substitute layers of its own run, each once: {old}")
        places = [position.pop(layer) for layer in set(old)]
        for place in places:
            slots[place] = []
        slots[max(places)] = list(new)
    return [layer for slot in slots for layer in slot]


def _check_complete(graph: Graph, backend_id: str) -> None:
    known = set(graph.inputs)
    for reads, makes in [*((layer.inputs, layer.outputs) for layer in graph.layers), (graph.outputs, [])]:
        for value in reads:
            if value not in known and not value.is_constant:
                raise GraphValidationException(f"{backend_id}'s substitutions leave {value.name!r} ({value}) unmade")
        known.update(makes)
