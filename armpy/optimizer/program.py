"""A network cut into stages, with the plans made for it so far."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from armpy.errors import LayerValidationException, allocates
from armpy.layers.base import HostLayer, require
from armpy.limits import MAX_SUBGRAPH_NESTING, PLANS_PER_STAGE, SUBGRAPH_PLAN_BYTES
from armpy.locks import new_lock
from armpy.network.network import INetwork
from armpy.network.verify import snapshot
from armpy.optimizer.placement import Placement, Preferences
from armpy.optimizer.plan import Plan
from armpy.optimizer.stages import Stage, split_into_stages
from armpy.rewrites.specialize import check_size, specialize
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Array, Shape, Value, is_concrete

_BOOKKEEPING_BYTES = 4096


class Planner:
    """Plans one stage for the inputs that it meets. It keeps the latest few plans, or as many as fit in `budget`."""

    def __init__(self, stage: Stage, preferences: Preferences, separate_layers: bool, budget: int) -> None:
        self.stage = stage
        self._preferences = preferences
        self._separate_layers = separate_layers
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._spare_bytes = budget
        self._lock = new_lock()

    def plan_for_arrays(self, arrays: Sequence[Array]) -> Plan:
        return self.plan([array.shape for array in arrays], [arrays[index] for index in self.stage.keyed])

    def plan(self, shapes: Sequence[Shape], keyed: Sequence[Array]) -> Plan:
        key = (*shapes, *[array.tobytes() for array in keyed])
        with self._lock:
            if key not in self._plans:
                self._plans[key] = self._make_plan(shapes, keyed)
                self._spare_bytes -= _footprint(self._plans[key])
                while len(self._plans) > PLANS_PER_STAGE and self._spare_bytes < 0:
                    self._spare_bytes += _footprint(self._plans.popitem(last=False)[1])
            self._plans.move_to_end(key)
            return self._plans[key]

    def latest(self) -> Plan | None:
        with self._lock:
            return next(reversed(self._plans.values()), None)

    @allocates
    @np.errstate(all="ignore")  # a model's scales and weights may overflow
    def _make_plan(self, shapes: Sequence[Shape], keyed: Sequence[Array]) -> Plan:
        generic = self.stage.graph
        inputs = [value.like(shape) for value, shape in zip(generic.inputs, shapes, strict=True)]
        for value in inputs:
            check_size(value)
        for index, array in zip(self.stage.keyed, keyed, strict=True):
            inputs[index].stored = array.copy()
        graph = specialize(generic, inputs)
        for declared, inferred in zip(generic.outputs, graph.outputs, strict=True):
            if declared.dtype == UNKNOWN_TYPE:  # later stages need the type
                declared.dtype, declared.quantization = inferred.dtype, inferred.quantization
        return Plan(graph, self._preferences, self._separate_layers)


def _footprint(plan: Plan) -> int:
    """About how many bytes a plan and an execution of it hold, apart from the weights that plans share."""
    graph = plan.graph
    values = {*graph.inputs, *graph.outputs, *(value for layer in graph.layers for value in layer.outputs)}
    return sum(value.nbytes + _BOOKKEEPING_BYTES for value in values if is_concrete(value.shape)) + _BOOKKEEPING_BYTES


class Program:
    """What `Optimize` makes. It holds no state of a run, so any number of sessions and threads may share it."""

    def __init__(
        self, network: INetwork, preferences: Preferences, separate_layers: bool = False, plan_budget: int = 0
    ) -> None:
        graph, self.input_ids, self.output_ids = snapshot(network)
        self.inputs = graph.inputs
        stages, self.outputs = split_into_stages(graph)
        self.planners = [Planner(stage, preferences, separate_layers, plan_budget) for stage in stages]
        self.preferences = preferences
        self._separate_layers = separate_layers
        self._subprograms: dict[INetwork, Program] = {}

    def subprogram(self, network: INetwork) -> Program:
        """The program for a network that this one calls, directly or through others."""
        if network not in self._subprograms:
            program = Program(network, self.preferences, self._separate_layers, SUBGRAPH_PLAN_BYTES)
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
            if plan := planner.latest():
                records += plan.placements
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
                plan = planner.plan([value.shape for value in inputs], [inputs[index].data for index in keyed])
                pairs = zip(graph.outputs, plan.graph.outputs, strict=True)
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
