"""Stages as one native call, for callers that want no Python between their arrays and the kernels."""

from __future__ import annotations

import functools
import weakref
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from armpy._kernels import calls
from armpy._kernels.copies import copy_of
from armpy.layers.variables import ReadVariable
from armpy.optimizer.plan import Plan
from armpy.optimizer.planner import Planner, key_size
from armpy.optimizer.program import Program
from armpy.runtime.instructions import Flattened, Instruction, NeedsPython
from armpy.value import Array, Shape, Value


def _where_strings_are(inputs: Sequence[Value], outputs: Sequence[Value]) -> list[bool]:
    return [value.dtype.hasobject for value in (*inputs, *outputs)]


class _Runners:
    """One caller's runner for each plan of a stage. The call asks when its present one fails a guard."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._strings = _where_strings_are(planner.stage.graph.inputs, planner.stage.graph.outputs)
        self._made: weakref.WeakKeyDictionary[Plan, Any] = weakref.WeakKeyDictionary()

    def __call__(self, shapes: list[Shape], contents: list[bytes]) -> Any:
        graph, keyed = self._planner.stage
        arrays = [
            np.ndarray(shapes[at], graph.inputs[at].dtype, data) for at, data in zip(keyed, contents, strict=True)
        ]
        plan = self._planner.plan(shapes, arrays).plan
        # A type that was unknown when the call was made may since have turned out to be strings.
        if plan.table and plan not in self._made and _where_strings_are(graph.inputs, plan.results) == self._strings:
            self._made[plan] = plan.table.new_runner()
        return self._made.get(plan)


def native_call(
    planners: Sequence[Planner],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    arena: Any,
    state: dict[Hashable, Any] | None = None,
    root: Program | None = None,
) -> Any:
    """A `_kernels.calls.Call`, or None if the stages always need Python. `root` has the programs of their subgraphs."""
    try:
        flat = Flattened(planners, outputs, root)
    except NeedsPython:
        return None
    fed = [*inputs, *(layer.output for layer in flat.reads.values())]
    constants = list(dict.fromkeys(value for each in flat.code for value in each.sources if value.is_constant))
    code: list[Instruction] = []
    places: dict[Instruction | None, int] = {None: 0}
    for instruction in flat.code:
        if instruction.kind == "label":
            places[instruction] = len(code)
        else:
            code.append(instruction)
    slots = {value: number for number, value in enumerate([*fed, *constants, *flat.results])}
    slot_count = _number_inner_values(code, places, slots)
    encoded = [_encoded(instruction, slots, places[instruction.label]) for instruction in code]
    described = [(slots[value], value) for value in flat.results]
    arguments = slot_count, fed, [value.data for value in constants], encoded, described, arena
    if not (flat.reads or flat.writes or flat.prerequisites or flat.reads_tables):
        return calls.Call(*arguments)
    if state is None:
        return None
    adopt = functools.partial(_adopt, state, flat.reads, flat.writes)
    return calls.Call(*arguments, state, flat.reads, flat.writes, flat.prerequisites, adopt)


def _encoded(instruction: Instruction, slots: dict[Value, int], destination: int) -> tuple[Any, ...]:
    planner, sources = instruction.planner, instruction.sources
    read = planner.stage.keyed if planner else range(instruction.kind == "jump")
    return (
        instruction.kind,
        _Runners(planner) if planner else instruction.operation,
        [slots[value] for value in sources],
        [key_size(value) if position in read else 0 for position, value in enumerate(sources)],
        [value in instruction.spent for value in sources],
        [slots[value] for value in instruction.targets],
        destination,
        instruction.match,
    )


def _number_inner_values(
    code: Sequence[Instruction], places: dict[Instruction | None, int], slots: dict[Value, int]
) -> int:
    """They take turns in the slots after these, and so in memory. Returns the number of slots."""
    first: dict[Value, int] = {}
    last: dict[Value, int] = {}
    for number, instruction in enumerate(code):
        for value in (*instruction.sources, *instruction.targets):
            first.setdefault(value, number)
            last[value] = number
        if instruction.label and (top := places[instruction.label]) <= number:  # what enters a loop lasts for all of it
            used = (value for each in code[top:number] for value in (*each.sources, *each.targets))
            last.update({value: number for value in used if first[value] < top})
    ending: defaultdict[int, list[Value]] = defaultdict(list)
    for value, number in last.items():
        if value not in slots:
            ending[number].append(value)
    count, free = len(slots), list[int]()
    for number, instruction in enumerate(code):
        for value in instruction.targets:
            if value not in slots:
                slots[value], count = (free.pop(), count) if free else (count, count + 1)
        free += [slots[value] for value in ending[number]]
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
