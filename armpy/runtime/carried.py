"""A small stateful program as one native call, which would otherwise spend most of its time passing state around."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from armpy._kernels.copies import copy_into, copy_of
from armpy.layers.control_flow import CallOnce
from armpy.layers.variables import AssignVariable, ReadVariable
from armpy.optimizer.program import Program
from armpy.runtime.direct import stage_call
from armpy.value import Array, Value, divide_up

_MOST_BYTES = 1 << 18  # every tensor at the boundary is copied once, which must cost less than it saves


class CarriedCall:
    """Its runner stays attached to arrays of its own, and the variables' arrays are among them.

    It alone changes a variable's array in place. Nothing else may be running on the state.
    """

    def __init__(self, runner: Any, inputs: Sequence[Array], variables: dict[Hashable, Array], assigned: int) -> None:
        """The first `assigned` variables are the ones that get new contents."""
        self._runner = runner
        self.inputs = [np.empty_like(array, order="C") for array in inputs]
        self.outputs: list[Array] = []
        self._shapes = [array.shape for array in inputs]
        changing = list(variables.values())[:assigned]
        (self._present, held), (self._next, self.assigned) = _side_by_side(changing), _side_by_side(changing)
        self.held = held + _side_by_side(list(variables.values())[assigned:])[1]
        self._variables = list(zip(variables, self.held, strict=True))

    def run(self, inputs: Sequence[Array], state: dict[Hashable, Any]) -> list[Array] | None:
        """None, with no change to the state's contents, if an input or a variable is not as it was planned."""
        if [array.shape for array in inputs] != self._shapes:
            return None
        for key, held in self._variables:
            if (found := state.get(key)) is not held:
                if found is None or (found.shape, found.dtype) != (held.shape, held.dtype):
                    return None
                held[...] = found
                state[key] = held
        for own, given in zip(self.inputs, inputs, strict=True):
            copy_into(own, given)
        self._runner.rerun()
        copy_into(self._present, self._next)
        return [copy_of(output) for output in self.outputs]


def _side_by_side(arrays: Sequence[Array]) -> tuple[Array, list[Array]]:
    """One block of memory, and an array in it like each of these."""
    starts = [0, *itertools.accumulate(divide_up(array.nbytes, 64) * 64 for array in arrays)]
    block = np.zeros(starts[-1], np.uint8)
    return block, [np.ndarray(array.shape, array.dtype, block, at) for array, at in zip(arrays, starts, strict=False)]


def carried_call(program: Program, inputs: Sequence[Array], state: dict[Hashable, Any]) -> CarriedCall | None:
    """For a program that has just run on these inputs, if all it does is read variables, run one stage and assign."""
    layers: list[Any] = [planner.stage.host_layer for planner in program.planners]
    if layers.count(None) != 1:
        return None
    stage = layers.index(None)
    reads, writes = [layer for layer in layers[:stage] if not isinstance(layer, CallOnce)], layers[stage + 1 :]
    for kind, accesses in ((ReadVariable, reads), (AssignVariable, writes)):
        if not all(isinstance(layer, kind) and layer.static_key is not None for layer in accesses):
            return None
    assigned: dict[Hashable, Value] = {layer.static_key: layer.input for layer in writes}
    variables = {key: state[key] for key in (*assigned, *(layer.static_key for layer in reads))}
    arrays = [*inputs, *variables.values()]
    if sum(array.nbytes for array in arrays) > _MOST_BYTES or any(array.dtype == object for array in arrays):
        return None
    sources = [*program.inputs, *(layer.output for layer in reads)]
    shapes = [array.shape for array in (*inputs, *(variables[layer.static_key] for layer in reads))]
    call = stage_call(program.planners[stage], sources, [*program.outputs, *assigned.values()], shapes)
    if call is None or not call.output_order:
        return None
    count = len(program.outputs)
    kept = [(value.shape, value.dtype) for value in call.results[count:]]
    fits = kept == [(variables[key].shape, variables[key].dtype) for key in assigned]
    if not fits or sum(value.nbytes for value in call.results[:count]) > _MOST_BYTES:
        return None
    carried = CarriedCall(call.runner, inputs, variables, len(assigned))
    carried.outputs = [np.empty(value.shape, value.dtype) for value in call.results[:count]]
    held = dict(zip(variables, carried.held, strict=True))
    fed = [*carried.inputs, *(held[layer.static_key] for layer in reads)]
    targets = carried.outputs + carried.assigned
    call.runner.attach([fed[at] for at in call.inputs], [targets[at] for at in call.output_order])
    return carried
