"""The plans of one stage. Sizes that have been seen to change are symbols, so one plan serves most inputs."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armpy._kernels.sizes import Sizes, Trace, is_fixed
from armpy.errors import ArmnnException, LayerValidationException, allocates
from armpy.garbage import defers_collection
from armpy.limits import PLANS_PER_STAGE, SUBGRAPH_PLAN_BYTES, SYMBOLIC_PLANS_PER_STAGE
from armpy.locks import new_lock
from armpy.log import LogSeverity, log
from armpy.network.graph import Graph
from armpy.optimizer.placement import NeedsConcreteShapes, Preferences
from armpy.optimizer.plan import Plan
from armpy.optimizer.stages import Stage
from armpy.rewrites.resolution import Resolution
from armpy.rewrites.specialize import check_size, specialize
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Array, Shape, Value, is_concrete, object_array

_BOOKKEEPING_BYTES = 4096


class Fitted(NamedTuple):
    """A plan, and its sizes for one set of inputs."""

    plan: Plan
    sizes: Sizes

    @property
    def results(self) -> list[Value]:
        """The stage's outputs. One that follows from the shapes is a constant."""
        plan = self.plan
        return list(map(Resolution(self.sizes).value, plan.results)) if plan.trace.is_symbolic else plan.results

    @property
    def graph(self) -> Graph:
        return Resolution(self.sizes).graph(self.plan.graph) if self.plan.trace.is_symbolic else self.plan.graph

    @property
    def concrete(self) -> Plan:
        return self.plan.resolved(self.sizes) if self.plan.trace.is_symbolic else self.plan


def key_size(value: Value) -> int:
    """The bytes of each number that a keyed input adds to the key. Only whole integers can become symbols."""
    return value.dtype.itemsize if value.dtype.char in "ilq" else 1


def contents_of(keyed: Sequence[Array]) -> list[list[int]]:
    return [array.ravel().tolist() if array.dtype.char in "ilq" else list(array.tobytes()) for array in keyed]


def key_of(shapes: Sequence[Shape], contents: Sequence[list[int]]) -> list[int]:
    """The inputs of a plan's trace. `_kernels.calls` lists them the same way."""
    key = [number for shape in shapes for number in (len(shape), *shape)]
    for numbers in contents:
        key += numbers
    return key


class _Changes:
    """Which numbers in each of some lists have differed from the first that were seen there."""

    def __init__(self, declared: Sequence[Sequence[int] | None], all_vary: bool) -> None:
        """With `all_vary`, the numbers of a list that is not declared count as changed from the start."""
        self._first, self._all_vary = list(declared), all_vary
        self.changed: list[set[int]] = [set() for _ in declared]

    def note(self, lists: Sequence[Sequence[int]]) -> bool:
        """Returns whether any has changed for the first time. A list of a new length starts afresh."""
        found = False
        for position, (first, numbers) in enumerate(zip(self._first, lists, strict=True)):
            if first is None or len(first) != len(numbers):
                self._first[position], self.changed[position] = numbers, set(range(len(numbers) * self._all_vary))
            elif new := {index for index, number in enumerate(numbers) if number != first[index]}:
                found = found or not new <= self.changed[position]
                self.changed[position] |= new
        return found


class Planner:
    """It keeps the latest few plans or, in a subgraph, as many as fit in a budget."""

    def __init__(
        self, stage: Stage, preferences: Preferences, separate_layers: bool, in_subgraph: bool, sizes_vary: bool = False
    ) -> None:
        self.stage = stage
        self.latest: Fitted | None = None
        self._preferences = preferences
        self._separate_layers, self._sizes_vary = separate_layers, sizes_vary
        self._concrete: OrderedDict[tuple[int, ...], Fitted] = OrderedDict()
        self._has_budget, self._spare_bytes = in_subgraph, SUBGRAPH_PLAN_BYTES * in_subgraph
        self._symbolic: list[Plan] = []
        self._traces = self.may_be_native
        inputs = stage.graph.inputs
        self._dimensions = _Changes(
            [None if value.shape == UNKNOWN_SHAPE else value.shape for value in inputs], sizes_vary
        )
        self._contents = _Changes([None] * len(stage.keyed), sizes_vary)
        self._lock = new_lock()

    @property
    def may_be_native(self) -> bool:
        """Whether the first choice of backend runs tables, and the stage has nothing that rules one out."""
        graph, keyed = self.stage
        containers = any(value.dtype.metadata for value in (*graph.inputs, *graph.outputs))
        objects = containers or any(graph.inputs[position].dtype == object for position in keyed)
        return self._preferences.prefers_native and not (objects or self._separate_layers or self.stage.host_layer)

    def plan_for_arrays(self, arrays: Sequence[Array]) -> Fitted:
        return self.plan([array.shape for array in arrays], [arrays[index] for index in self.stage.keyed])

    def plan(self, shapes: Sequence[Shape], keyed: Sequence[Array]) -> Fitted:
        contents = contents_of(keyed)
        key = key_of(shapes, contents)
        if any(extent >> 63 > 0 for shape in shapes for extent in shape):
            raise LayerValidationException(f"a dimension of {list(map(list, shapes))} is past the limit of 63 bits")
        with self._lock:
            fitted = self.latest = self._find(key) or self._add(shapes, keyed, contents, key)
            return fitted

    def _find(self, key: list[int]) -> Fitted | None:
        for plan in self._symbolic:
            if sizes := plan.trace.evaluate(key):
                if plan is not self._symbolic[0]:
                    self._symbolic.remove(plan)
                    self._symbolic.insert(0, plan)
                return Fitted(plan, sizes)
        if fitted := self._concrete.get(exact := tuple(key)):
            self._concrete.move_to_end(exact)
        return fitted

    def _add(
        self, shapes: Sequence[Shape], keyed: Sequence[Array], contents: list[list[int]], key: list[int]
    ) -> Fitted:
        lowest: Sequence[float | None] = [None] * len(key)
        if self._traces:
            if self._symbolic and (place := self._symbolic[0].trace.objection(key)):
                log(
                    LogSeverity.Debug, f"Planning again for {list(shapes)}, which fail a guard at {place[0]}:{place[1]}"
                )
            is_wider = self._dimensions.note(shapes) | self._contents.note(contents)
            lowest = self._lowest(shapes, contents)
        if any(low is not None for low in lowest) and (plan := self._symbolic_plan(shapes, keyed, key, lowest)):
            # Plans with fewer symbols are dropped only now, so that the new one has found their weights.
            self._symbolic = [plan, *self._symbolic[: 0 if is_wider else SYMBOLIC_PLANS_PER_STAGE - 1]]
            for served in [exact for exact in self._concrete if is_wider and plan.trace.evaluate(list(exact))]:
                self._drop(served)
            return _fitted(plan, key)
        plan = self._make_plan(shapes, keyed, Trace(key, [None] * len(key)))
        fitted = self._concrete[tuple(key)] = _fitted(plan, key)
        self._spare_bytes -= _footprint(plan) if self._has_budget else 1
        while len(self._concrete) > PLANS_PER_STAGE and self._spare_bytes < 0:
            self._drop(next(iter(self._concrete)))
        return fitted

    def _drop(self, key: tuple[int, ...]) -> None:
        plan = self._concrete.pop(key).plan
        self._spare_bytes += _footprint(plan) if self._has_budget else 1

    def _lowest(self, shapes: Sequence[Shape], contents: list[list[int]]) -> list[float | None]:
        """For each number of the key: its least value if it is to be a symbol. An empty tensor has plans of its own."""
        lowest: list[float | None] = []
        for position, (shape, changed) in enumerate(zip(shapes, self._dimensions.changed, strict=True)):
            changed = set() if position in self.stage.keyed else changed
            lowest += [None, *[1 if axis in changed and size else None for axis, size in enumerate(shape)]]
        for position, numbers, changed in zip(self.stage.keyed, contents, self._contents.changed, strict=True):
            changed = changed if key_size(self.stage.graph.inputs[position]) > 1 else set()
            lowest += [-math.inf if index in changed else None for index in range(len(numbers))]
        return lowest

    def _symbolic_plan(
        self, shapes: Sequence[Shape], keyed: Sequence[Array], key: list[int], lowest: Sequence[float | None]
    ) -> Plan | None:
        """With None, a concrete plan follows. That also words the error, if the inputs are at fault."""
        try:
            return self._make_plan(shapes, keyed, Trace(key, lowest))
        except NeedsConcreteShapes:
            self._traces = False
        except (ArmnnException, TypeError) as error:  # a TypeError is NumPy's, for a size that it cannot take
            log(LogSeverity.Debug, f"There is no symbolic plan for {list(shapes)}: {error}")
        return None

    @allocates
    @defers_collection
    @np.errstate(all="ignore")  # a model's scales and weights may overflow
    def _make_plan(self, shapes: Sequence[Shape], keyed: Sequence[Array], trace: Trace) -> Plan:
        generic, numbers, start = self.stage.graph, trace.inputs, 0
        inputs = []
        for value, shape in zip(generic.inputs, shapes, strict=True):
            inputs.append(value.like(tuple(numbers[start + 1 : start + 1 + len(shape)])))
            check_size(inputs[-1])
            start += 1 + len(shape)
        for index, array in zip(self.stage.keyed, keyed, strict=True):
            own = numbers[start : start + array.nbytes // key_size(inputs[index])]
            inputs[index].stored = array.copy() if is_fixed(own) else object_array(own).reshape(array.shape)
            start += len(own)
        graph = specialize(generic, inputs, folds_all=not self._preferences.prefers_native)
        for declared, inferred in zip(generic.outputs, graph.outputs, strict=True):
            if declared.dtype == UNKNOWN_TYPE:  # later stages need the type
                declared.dtype, declared.quantization = inferred.dtype, inferred.quantization
        graph.sizes_vary = self._sizes_vary
        plan = Plan(graph, trace, self._preferences, self._separate_layers, self.may_be_native)
        trace.close()
        return plan


def _fitted(plan: Plan, key: list[int]) -> Fitted:
    sizes = plan.trace.evaluate(key)
    if sizes is None:
        raise OverflowError(f"the sizes {key} are too large to plan for")
    return Fitted(plan, sizes)


def _footprint(plan: Plan) -> int:
    """About how many bytes a plan and an execution of it hold, apart from the weights that plans share."""
    graph = plan.graph
    values = {*graph.inputs, *graph.outputs, *(value for layer in graph.layers for value in layer.outputs)}
    return sum(value.nbytes + _BOOKKEEPING_BYTES for value in values if is_concrete(value.shape)) + _BOOKKEEPING_BYTES
