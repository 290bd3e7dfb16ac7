"""A program with its state: runs the stages in order."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from armpy.errors import RuntimeException
from armpy.limits import MAX_SUBGRAPH_NESTING
from armpy.network.network import INetwork
from armpy.optimizer.plan import Plan
from armpy.optimizer.program import Planner, Program
from armpy.runtime.execution import Execution, Observer
from armpy.value import Array, Value


class Session:
    """Calls may come from several threads. They run in parallel, unless the program has state or control flow.

    Sessions that are given the same `state` share their variables, as a model's signatures do.
    """

    def __init__(self, program: Program, state: dict[Hashable, Any] | None = None, depth: int = 0) -> None:
        if depth > MAX_SUBGRAPH_NESTING:
            raise RuntimeException(f"subgraphs call each other more than {MAX_SUBGRAPH_NESTING} deep")
        self.program = program
        self.state = {} if state is None else state
        self.observer: Observer | None = None
        self._depth = depth
        self._idle: weakref.WeakKeyDictionary[Plan, list[Execution]] = weakref.WeakKeyDictionary()
        self._children: dict[INetwork, Session] = {}
        self._stages = [(planner, planner.stage.graph, planner.stage.host_layer) for planner in program.planners]
        stateful = any(host_layer for _, _, host_layer in self._stages)
        self._exclusive = threading.RLock() if stateful else contextlib.nullcontext()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Run on arrays of the inputs' types, which the caller has checked, and of any shapes that fit.

        A result may be a constant, a variable or an input itself, so copy it before handing it to a user.
        """
        arrays: dict[Value, Array] = dict(zip(self.program.inputs, inputs, strict=True))
        with self._exclusive:
            for planner, graph, host_layer in self._stages:
                if host_layer is None:
                    results = self._run_planned(planner, [arrays[value] for value in graph.inputs])
                    arrays.update(zip(graph.outputs, results, strict=True))
                else:
                    given = [arrays[v] if v.stored is None else v.data if v else None for v in host_layer.inputs]
                    arrays.update(zip(host_layer.outputs, host_layer.run(self, *given), strict=True))
        return [arrays[value] if value.stored is None else value.data for value in self.program.outputs]

    def subgraph(self, network: INetwork) -> Callable[[Sequence[Array]], list[Array]]:
        if network not in self._children:
            self._children[network] = Session(self.program.subprogram(network), self.state, self._depth + 1)
        self._children[network].observer = self.observer
        return self._children[network].run

    def _run_planned(self, planner: Planner, arrays: Sequence[Array]) -> list[Array]:
        plan = planner.plan_for_arrays(arrays)
        idle = self._idle.setdefault(plan, [])
        try:
            execution = idle.pop()
        except IndexError:
            execution = Execution(plan)
        try:
            return execution.run(arrays, self.observer)
        finally:
            idle.append(execution)
