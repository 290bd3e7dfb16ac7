"""A network cut into stages, with the plans made for it so far."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from armpy.errors import LayerValidationException
from armpy.layers.base import HostLayer, require
from armpy.limits import MAX_SUBGRAPH_NESTING
from armpy.network.network import INetwork
from armpy.network.verify import snapshot
from armpy.optimizer.placement import Placement, Preferences
from armpy.optimizer.planner import Planner
from armpy.optimizer.stages import split_into_stages
from armpy.rewrites.specialize import check_size
from armpy.value import UNKNOWN_SHAPE, Shape, Value, is_concrete


class Program:
    """What `Optimize` makes. It holds no state of a run, so any number of sessions and threads may share it."""

    def __init__(
        self, network: INetwork, preferences: Preferences, separate_layers: bool = False, is_subgraph: bool = False
    ) -> None:
        graph, self.input_ids, self.output_ids = snapshot(network)
        self.inputs = graph.inputs
        key = preferences.saved and preferences.saved.key_of(graph, network.origin)
        stages, self.outputs = split_into_stages(graph)
        self.planners = [
            Planner(stage, preferences, separate_layers, is_subgraph, network.sizes_vary) for stage in stages
        ]
        if key:
            self.planners = preferences.saved.saving(self.planners, preferences, key)
        self.preferences = preferences
        self._separate_layers = separate_layers
        self._subprograms: dict[INetwork, Program] = {}

    def subprogram(self, network: INetwork) -> Program:
        """The program for a network that this one calls, directly or through others."""
        if network not in self._subprograms:
            program = Program(network, self.preferences, self._separate_layers, is_subgraph=True)
            self._subprograms.setdefault(network, program)
        return self._subprograms[network]

    def prepare(self, shapes: Sequence[Shape]) -> dict[Value, Value]:
        """Plan every stage that these input shapes determine. Returns the concrete form of the values known."""
        return _Preparation(self).prepare(self, shapes)

    def prepare_outputs(self, shapes: Sequence[Shape]) -> list[Value]:
        """Prepare, and return the outputs. One that depends on data has UNKNOWN_SHAPE."""
        return _look_up(self.outputs, self.prepare(shapes))

    def placement(self) -> list[Placement]:
        """A record for each layer that a backend runs, as last planned, with those of the subgraphs met so far."""
        records = []
        for planner in self.planners:
            if fitted := planner.latest:
                records += fitted.plan.placements
            elif not planner.stage.host_layer:
                records += [Placement(layer.name, layer.type, None, {}) for layer in planner.stage.graph.layers]
        return records + [record for program in list(self._subprograms.values()) for record in program.placement()]


class _Preparation:
    """Follows shapes through a program and into the subgraphs that it calls, planning on the way."""

    def __init__(self, root: Program) -> None:
        self._root = root
        self._callers: list[INetwork] = []
        self._results: dict[Hashable, list[Shape] | None] = {}

    def prepare(self, program: Program, shapes: Sequence[Shape]) -> dict[Value, Value]:
        known = {v: v.like(shape) for v, shape in zip(program.inputs, shapes, strict=True) if is_concrete(shape)}
        for planner in program.planners:
            graph, keyed = planner.stage
            if not all(value in known for value in graph.inputs):
                continue
            inputs = [known[value] for value in graph.inputs]
            if layer := planner.stage.host_layer:
                pairs = zip(layer.outputs, self._forecast(layer, known), strict=True)
            elif all(inputs[index].is_constant for index in keyed):
                fitted = planner.plan([value.shape for value in inputs], [inputs[index].data for index in keyed])
                pairs = zip(graph.outputs, fitted.results, strict=True)
            else:
                continue
            known.update({generic: concrete for generic, concrete in pairs if is_concrete(concrete.shape)})
        return known

    def _forecast(self, generic: HostLayer[Any], known: dict[Value, Value]) -> list[Value]:
        generic.settle_types()
        layer = type(generic)(generic.descriptor, _look_up(generic.inputs, known), generic.outputs, generic.name)
        try:
            shapes = layer.forecast(self._subgraph_shapes)
            outputs = [output.like(shape) for output, shape in zip(layer.outputs, shapes, strict=True)]
            for output in outputs:
                if is_concrete(output.shape):
                    check_size(output)
        except LayerValidationException as error:
            raise LayerValidationException(f"{layer}: {error}") from error
        return outputs

    def _subgraph_shapes(self, network: INetwork, shapes: Sequence[Shape]) -> list[Shape] | None:
        key = (network, *shapes)
        if key not in self._results and network not in self._callers and len(self._callers) < MAX_SUBGRAPH_NESTING:
            program = self._root.subprogram(network)
            require(len(shapes) == len(program.inputs), f"its subgraph takes {len(program.inputs)} inputs")
            self._callers.append(network)
            try:
                self._results[key] = [value.shape for value in _look_up(program.outputs, self.prepare(program, shapes))]
            except LayerValidationException:
                self._results[key] = None  # a branch need not fit the inputs for which it is never taken
            self._callers.pop()
        return self._results.get(key)


def _look_up(values: Sequence[Value], known: dict[Value, Value]) -> list[Value]:
    return [value if value.is_constant else known.get(value) or value.like(UNKNOWN_SHAPE) for value in values]
