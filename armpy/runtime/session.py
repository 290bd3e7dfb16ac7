"""A program with its state: runs the stages in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException, RuntimeException, allocates, raise_if_out_of_memory
from armpy.layers.base import HostLayer
from armpy.layers.control_flow import Case, Switch, While
from armpy.limits import MAX_SUBGRAPH_NESTING, PLANS_PER_STAGE
from armpy.locks import new_lock
from armpy.network.network import INetwork
from armpy.optimizer.program import Program
from armpy.runtime.carried import CarriedCall, carried_call
from armpy.runtime.direct import direct_call
from armpy.runtime.execution import Observer
from armpy.runtime.steps import Layout, make_steps
from armpy.value import Array, Shape, is_concrete

_LOCK = ("lock",)


def state_contents(state: dict[Hashable, Any]) -> dict[Hashable, Any]:
    """What is left of a state without its lock, which can be neither copied nor pickled."""
    return {key: contents for key, contents in state.items() if key != _LOCK}


def is_repeatable(program: Program) -> bool:
    """Whether a second run on the same inputs is sure to give the same results, and to change nothing."""
    pending: list[tuple[type, Any]] = [
        (type(layer), layer.descriptor) for planner in program.planners if (layer := planner.stage.host_layer)
    ]
    seen: set[INetwork] = set()
    while pending:
        kind, descriptor = pending.pop()
        if issubclass(kind, (Case, While)):
            called = {*descriptor.m_Branches} if issubclass(kind, Case) else {descriptor.m_Condition, descriptor.m_Body}
            pending += [(layer.kind, layer.descriptor) for network in called - seen for layer in network.layers]
            seen |= called
        elif issubclass(kind, HostLayer):
            return False
    return True


class Session:
    """Calls may come from several threads. They run in parallel, unless the program has state or control flow.

    Sessions that are given the same `state` share their variables, as a model's signatures do, and take turns.
    """

    @allocates
    def __init__(
        self, program: Program, state: dict[Hashable, Any] | None = None, caller: Session | None = None
    ) -> None:
        self.program = program
        self.state = {} if state is None else state
        self.observer: Observer | None = None
        self._root: Program = caller._root if caller else program
        self._depth: int = caller._depth + 1 if caller else 0
        if self._depth > MAX_SUBGRAPH_NESTING:
            raise RuntimeException(f"subgraphs call each other more than {MAX_SUBGRAPH_NESTING} deep")
        self._children: dict[INetwork, Session] = {}
        self._carried: CarriedCall | None = None
        self._streak: tuple[list[Shape], int] = [], 0
        layout = Layout(program.inputs)
        self._steps = make_steps(program, layout)
        self._outputs = layout.slots(program.outputs)
        self._blank = layout.blank
        self._input_types = [value.dtype for value in program.inputs]
        host_layers = [layer for planner in program.planners if (layer := planner.stage.host_layer)]
        self._lock = self.state.setdefault(_LOCK, new_lock()) if host_layers else None
        self._skips = any(isinstance(layer, Switch) for layer in host_layers)
        self.direct_call = functools.lru_cache(PLANS_PER_STAGE)(functools.partial(direct_call, program))
        """The native call for a tuple of input shapes, or None. It serves one caller at a time."""

    @allocates
    def load(self) -> None:
        """Allocate and bind the plans made so far, so that the first run does not have to."""
        for step in self._steps:
            step.load()

    def run(self, inputs: Sequence[Array], into: Sequence[Array] | None = None) -> list[Array]:
        """Run on one array for each input, of its type, which the caller has checked, and of any shape that fits.

        A result may be a constant, a variable or an input itself, so copy it before handing it to a user.
        `into` offers an aligned, C-contiguous array for each result, of its shape, that overlaps no other array.
        """
        try:
            if self._lock is None:
                return self._run(inputs, into if len(self._steps) == 1 else None)
            with self._lock:
                results = self._carried.run(inputs, self.state) if self._carried and not self.observer else None
                return self._run_and_carry(inputs) if results is None else results
        except (MemoryError, OSError) as error:
            raise_if_out_of_memory(error)
            raise

    def subgraph(self, network: INetwork) -> Callable[[Sequence[Array]], list[Array]]:
        if network not in self._children:
            self._children[network] = Session(self._root.subprogram(network), self.state, self)
        self._children[network].observer = self.observer
        return self._children[network]._call

    def _run_and_carry(self, inputs: Sequence[Array]) -> list[Array]:
        """The second run in a row with the same shapes prepares a faster way for those to come."""
        results, shapes = self._run(inputs), [array.shape for array in inputs]
        self._streak = shapes, self._streak[1] + 1 if shapes == self._streak[0] else 1
        if self._streak[1] == 2:
            self._carried = carried_call(self.program, inputs, self.state)
        return results

    def _call(self, inputs: Sequence[Array]) -> list[Array]:
        types = [None if array is None else array.dtype for array in inputs]
        if types != self._input_types:
            wanted, given = (", ".join(map(str, listed)) for listed in (self._input_types, types))
            raise InvalidArgumentException(f"the subgraph takes ({wanted}), and was given ({given})")
        return self._run(inputs)

    def _run(self, inputs: Sequence[Array], into: Sequence[Array] | None = None) -> list[Array]:
        frame = [*inputs, *self._blank]
        for slot, array in zip(self._outputs, into or (), strict=False):
            if frame[slot] is None:
                frame[slot] = array
        for step in self._steps:
            step.run(self, frame)
            for slot in step.last_reads:
                frame[slot] = None
        results = [frame[slot] for slot in self._outputs]
        return self._with_zeros_for_skipped(inputs, results) if self._skips else results

    def _with_zeros_for_skipped(self, inputs: Sequence[Array], results: list[Any]) -> list[Array]:
        if any(result is None for result in results):
            for index, output in enumerate(self.program.prepare_outputs([array.shape for array in inputs])):
                if results[index] is None:
                    shape = output.shape if is_concrete(output.shape) else (0,)
                    results[index] = np.full(shape, output.zero_point, output.dtype)
        return results
