"""Stages as one native call, for callers that want no Python between their arrays and the kernels."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from armpy._kernels import calls
from armpy._kernels.copies import copy_of
from armpy.layers.control_flow import CallOnce
from armpy.layers.variables import AssignVariable, ReadVariable, VariableAccess
from armpy.optimizer.plan import Plan
from armpy.optimizer.planner import Planner, key_size
from armpy.value import Array, Shape, Value


class _Runners:
    """One caller's runner for each plan of a stage. The call asks when its present one fails a guard."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._made: weakref.WeakKeyDictionary[Plan, Any] = weakref.WeakKeyDictionary()

    def __call__(self, shapes: list[Shape], contents: list[bytes]) -> Any:
        graph, keyed = self._planner.stage
        arrays = [
            np.ndarray(shapes[at], graph.inputs[at].dtype, data) for at, data in zip(keyed, contents, strict=True)
        ]
        plan = self._planner.plan(shapes, arrays).plan
        if plan.table and plan not in self._made:
            self._made[plan] = plan.table.new_runner()
        return self._made.get(plan)


class _Wiring:
    """Follows a program's variables, so that only values pass between its stages."""

    def __init__(self) -> None:
        self.stages: list[tuple[Planner | None, list[Value], list[Value]]] = []
        self.reads: dict[Hashable, ReadVariable] = {}
        self.writes: dict[Hashable, Value] = {}
        self.prerequisites: list[Hashable] = []
        self._same: dict[Value, Value] = {}

    def source(self, value: Value) -> Value:
        return self._same.get(value, value)

    def add(self, planner: Planner) -> bool:
        """False for a stage that needs Python on every call."""
        layer, graph = planner.stage.host_layer, planner.stage.graph
        if isinstance(layer, CallOnce):
            self.prerequisites.append(layer.key)
        elif not isinstance(layer, VariableAccess) or (key := layer.static_key) is None:
            self.stages.append((planner, list(map(self.source, graph.inputs)), graph.outputs))
            return planner.may_be_native
        elif isinstance(layer, AssignVariable):
            self.writes[key] = self.source(layer.input)
        elif isinstance(layer, ReadVariable):
            layer.settle_types()
            self._same[layer.output] = self.writes.get(key) or self.reads.setdefault(key, layer).output
            return self.source(layer.output).dtype == layer.output.dtype
        return True

    def distinct(self, values: Sequence[Value]) -> list[Value]:
        """Each made by a stage for it alone. An input, a constant or a repeat gets a copy."""
        made, found = {value for _, _, outputs in self.stages for value in outputs}, []
        for value in map(self.source, values):
            found.append(value if value in made else value.like())
            if value not in made:
                self.stages.append((None, [value], found[-1:]))
            made.discard(value)
        return found


def native_call(
    planners: Sequence[Planner],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    arena: Any,
    state: dict[Hashable, Any] | None = None,
) -> Any:
    """A `_kernels.calls.Call`, or None if the stages always need Python."""
    wiring = _Wiring()
    if not all(map(wiring.add, planners)):
        return None
    results = wiring.distinct([*outputs, *wiring.writes.values()])
    fed = [*inputs, *(layer.output for layer in wiring.reads.values())]
    constants = list(dict.fromkeys(v for _, sources, _ in wiring.stages for v in sources if v.is_constant))
    if any(value.dtype == object for value in (*fed, *constants)):
        return None
    slots = {value: number for number, value in enumerate([*fed, *constants, *results])}
    slot_count = _number_inner_values(wiring, slots)
    stages = [
        (
            planner and _Runners(planner),
            [slots[value] for value in sources],
            [key_size(v) if planner and at in planner.stage.keyed else 0 for at, v in enumerate(sources)],
            [slots[value] for value in targets],
        )
        for planner, sources, targets in wiring.stages
    ]
    described = [(slots[value], value) for value in results]
    arguments = slot_count, len(inputs), [value.data for value in constants], stages, described, arena
    if state is None or not (wiring.reads or wiring.writes or wiring.prerequisites):
        return calls.Call(*arguments)
    adopt = functools.partial(_adopt, state, wiring.reads, wiring.writes)
    return calls.Call(*arguments, state, wiring.reads, wiring.writes, wiring.prerequisites, adopt)


def _number_inner_values(wiring: _Wiring, slots: dict[Value, int]) -> int:
    """They take turns in the slots after these, and so in memory. Returns the number of slots."""
    count = fixed = len(slots)
    last_reads = {value: number for number, (_, sources, _) in enumerate(wiring.stages) for value in sources}
    free: list[int] = []
    for number, (_, sources, targets) in enumerate(wiring.stages):
        for value in targets:
            if value not in slots:
                slots[value], count = (free.pop(), count) if free else (count, count + 1)
        ended = {slots[value] for value in (*sources, *targets) if last_reads.get(value, number) == number}
        free += sorted(slot for slot in ended if slot >= fixed)
    return count


def _adopt(
    state: dict[Hashable, Any],
    reads: dict[Hashable, ReadVariable],
    writes: dict[Hashable, Value],
    key: Hashable,
    is_read: bool,
) -> Array | None:
    """A variable's array, to be changed in place. None if there is none that the result could go to."""
    array: Array | None = reads[key].read(state, key) if is_read else state.get(key)
    if array is None or not (is_read or array.dtype == writes[key].dtype):
        return None
    if not array.flags.carray:
        array = state[key] = copy_of(array)
    return array
