"""A program with its state: runs the stages in order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException, RuntimeException, allocates, raise_if_out_of_memory
from armpy.layers.base import HostLayer
from armpy.layers.control_flow import Case, Switch, While
from armpy.limits import MAX_SUBGRAPH_NESTING
from armpy.locks import new_lock
from armpy.network.network import INetwork
from armpy.optimizer.program import Program
from armpy.runtime.execution import Observer
from armpy.runtime.native import native_call
from armpy.runtime.tasks import Layout, Workspace, make_tasks
from armpy.value import Array, is_concrete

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
        elif issubclass(kind, HostLayer) and not kind.is_pure:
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
        self.arena: Any = None
        """One to share with other sessions, for an owner that makes one call at a time among them all."""
        self._root: Program = caller._root if caller else program
        self._depth: int = caller._depth + 1 if caller else 0
        if self._depth > MAX_SUBGRAPH_NESTING:
            raise RuntimeException(f"subgraphs call each other more than {MAX_SUBGRAPH_NESTING} deep")
        self._children: dict[INetwork, Session] = {}
        self._idle: list[Workspace] = []
        layout = Layout(program.inputs)
        self._tasks = make_tasks(program, layout)
        self._outputs = layout.slots(program.outputs)
        self._blank = layout.blank
        self._input_types = [value.dtype for value in program.inputs]
        host_layers = [layer for planner in program.planners if (layer := planner.stage.host_layer)]
        self._lock = self.state.setdefault(_LOCK, new_lock()) if host_layers else None
        self._skips = any(isinstance(layer, Switch) for layer in host_layers)

    def new_workspace(self) -> Workspace:
        workspace, program = Workspace(self.arena), self.program
        if program.preferences.prefers_native:
            # A call changes variables in place, and a subgraph's caller may still hold what it read from them.
            state = None if self._depth else self.state
            arena = workspace.arena
            workspace.call = native_call(program.planners, program.inputs, program.outputs, arena, state, self._root)
        return workspace

    @property
    def call(self) -> Any:
        """The native call that `run` tries first, or None. It is for an owner that makes one call at a time."""
        if not self._idle:
            self._idle.append(self.new_workspace())
        return self._idle[-1].call

    @allocates
    def load(self) -> None:
        """Allocate and bind the plans made so far, so that the first run does not have to."""
        call, shapes = self.call, [value.shape for value in self.program.inputs]
        if not (call and all(map(is_concrete, shapes)) and call.prepare(shapes)):
            for task in self._tasks:
                task.load(self._idle[-1])

    def run(self, inputs: Sequence[Array], into: Sequence[Array] | None = None) -> list[Array]:
        """Run on one array for each input, of its type, which the caller has checked, and of any shape that fits.

        A result may be a constant, a variable or an input itself, so copy it before handing it to a user.
        `into` offers an aligned, C-contiguous array for each result, of its type. It is used if the shape is right.
        """
        try:
            if self._lock is None:
                return self._run(inputs, into)
            with self._lock:
                return self._run(inputs, into)
        except (MemoryError, OSError) as error:
            raise_if_out_of_memory(error)
            raise

    def subgraph(self, network: INetwork) -> Callable[[Sequence[Array]], list[Array]]:
        if network not in self._children:
            self._children[network] = Session(self._root.subprogram(network), self.state, self)
        self._children[network].observer = self.observer
        return self._children[network]._call

    def _call(self, inputs: Sequence[Array]) -> list[Array]:
        types = [None if array is None else array.dtype for array in inputs]
        if types != self._input_types:
            wanted, given = (", ".join(map(str, listed)) for listed in (self._input_types, types))
            raise InvalidArgumentException(f"the subgraph takes ({wanted}), and was given ({given})")
        return self._run(inputs)

    def _run(self, inputs: Sequence[Array], into: Sequence[Array] | None = None) -> list[Array]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self.new_workspace()
        try:
            results = workspace.call.run(inputs, into) if workspace.call and self.observer is None else None
            return self._run_tasks(inputs, workspace) if results is None else results
        finally:
            self._idle.append(workspace)

    def _run_tasks(self, inputs: Sequence[Array], workspace: Workspace) -> list[Array]:
        frame = [*inputs, *self._blank]
        for task in self._tasks:
            task.run(self, workspace, frame)
            for slot in task.last_reads:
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
