"""One stage, for one set of input shapes, as the backends will run it."""

from __future__ import annotations

from armpy.backends.interface import IBackendInternal, OptimizationViews
from armpy.errors import BackendUnavailableException, GraphValidationException
from armpy.network.graph import AnyLayer, Graph, cut
from armpy.optimizer.partition import partition
from armpy.optimizer.placement import Preferences


class Plan:
    """A concrete graph, its placement, and the layers left after each backend has fused or compiled its runs.

    With `separate_layers` each layer is a run of its own, so that every intermediate tensor can be seen.
    """

    def __init__(self, graph: Graph, preferences: Preferences, separate_layers: bool = False) -> None:
        self.graph = graph
        while not self._compile(graph, preferences, separate_layers):
            pass

    def _compile(self, graph: Graph, preferences: Preferences, separate_layers: bool) -> bool:
        """False if a backend turned out not to work, so that the layers need placing again."""
        self.placements = preferences.place_all(graph.layers)
        backend_ids = [str(placement.backend) for placement in self.placements]
        if separate_layers:
            runs = [(backend_id, [layer]) for backend_id, layer in zip(backend_ids, graph.layers, strict=True)]
        else:
            runs = partition(graph.layers, backend_ids)
        self.steps: list[tuple[IBackendInternal, AnyLayer]] = []
        for (backend_id, _), subgraph in zip(runs, cut([run for _, run in runs], graph.outputs), strict=True):
            backend = preferences.backends[backend_id]
            try:
                layers = _substituted(subgraph, backend.OptimizeSubgraphView(subgraph), backend_id)
            except BackendUnavailableException as error:
                preferences.pass_over(backend_id, error)
                return False
            _check_complete(Graph(layers, subgraph.inputs, subgraph.outputs), backend_id)
            if separate_layers and layers:
                layers[-1].guid = subgraph.layers[0].guid
            self.steps += [(backend, layer) for layer in layers]
        return True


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
