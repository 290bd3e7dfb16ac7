"""A program's stages as tasks over a frame: a list with a slot for each tensor that passes between stages."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from armpy._kernels.arena import Arena
from armpy._kernels.copies import copy_of
from armpy.backends.compiler import memory
from armpy.errors import InvalidArgumentException, RuntimeException
from armpy.layers.base import Host, HostLayer
from armpy.layers.control_flow import Merge, Switch
from armpy.layers.variables import AssignVariable, ReadVariable, VariableAccess
from armpy.limits import PLANS_PER_STAGE
from armpy.optimizer.plan import Plan
from armpy.optimizer.planner import Fitted, Planner
from armpy.optimizer.program import Program
from armpy.runtime.execution import Execution, Observer
from armpy.runtime.native import native_call
from armpy.value import Array, Shape, Value

Frame: TypeAlias = list[Any]
_SMALL_EXECUTION_BYTES = 256 << 10


class Caller(Host, Protocol):
    observer: Observer | None


class Workspace:
    """What one call at a time uses: an arena, and each stage's bindings to it."""

    def __init__(self, arena: Any = None) -> None:
        self.arena = arena or Arena(memory.allocate)
        self.call: Any = None
        """All of the program, if it may run natively."""
        self.stages: dict[Task, _Bindings] = {}


class Layout:
    """Numbers the values, the program's inputs first. `blank` is the rest of a new frame, constants filled in."""

    def __init__(self, inputs: Sequence[Value]) -> None:
        self._numbers = {value: number for number, value in enumerate(inputs)}
        self.blank: Frame = []

    def slots(self, values: Iterable[Value]) -> list[int]:
        return [self.slot(value) for value in values]

    def slot(self, value: Value) -> int:
        if value not in self._numbers:
            self._numbers[value] = len(self._numbers)
            self.blank.append(np.asarray(value.data, order="C") if value and value.is_constant else None)
        return self._numbers[value]


class Task:
    def __init__(self, reads: list[int], writes: list[int]) -> None:
        self.reads = reads
        self.writes = writes
        self.last_reads: list[int] = []

    def load(self, workspace: Workspace) -> None:
        """Do now what the first run would have to."""

    def run(self, caller: Caller, workspace: Workspace, frame: Frame) -> None:
        raise NotImplementedError


class _Bindings:
    """A stage in one workspace: a native call, and executions for the plans that need Python."""

    def __init__(self, planner: Planner, arena: Any) -> None:
        graph, self._planner, self._arena = planner.stage.graph, planner, arena
        self.call = native_call([planner], graph.inputs, graph.outputs, arena)
        self._executions: weakref.WeakKeyDictionary[Plan, Execution] = weakref.WeakKeyDictionary()
        self._latest: tuple[list[Shape] | None, Any] = None, None
        self._small: dict[tuple[Shape, ...], Execution] = {}

    def execution(self, fitted: Fitted) -> Execution:
        if fitted.plan.trace.is_symbolic:
            return Execution(fitted.concrete, self._arena)
        if fitted.plan not in self._executions:
            self._executions[fitted.plan] = Execution(fitted.concrete, self._arena)
        return self._executions[fitted.plan]

    def execution_for(self, arrays: Sequence[Array]) -> Execution:
        shapes = [array.shape for array in arrays]
        if shapes != self._latest[0] or self._planner.stage.keyed:
            self._latest = shapes, self._for_shapes(self._planner.plan_for_arrays(arrays), tuple(shapes))
        found: Execution = self._latest[1]
        return found

    def _for_shapes(self, fitted: Fitted, shapes: tuple[Shape, ...]) -> Execution:
        """A symbolic plan needs an execution for each shape, so a few small ones are kept."""
        found = self._small.get(shapes) or self.execution(fitted)
        if fitted.plan.trace.is_symbolic and not self._planner.stage.keyed and found.nbytes <= _SMALL_EXECUTION_BYTES:
            self._small[shapes] = found
            if len(self._small) > PLANS_PER_STAGE:
                del self._small[next(iter(self._small))]
        return found


class _Planned(Task):
    """Runs a stage on the backends."""

    def __init__(self, planner: Planner, layout: Layout) -> None:
        graph = planner.stage.graph
        super().__init__(layout.slots(graph.inputs), layout.slots(graph.outputs))
        self._planner = planner

    def _bindings(self, workspace: Workspace) -> _Bindings:
        if self not in workspace.stages:
            workspace.stages[self] = _Bindings(self._planner, workspace.arena)
        return workspace.stages[self]

    def load(self, workspace: Workspace) -> None:
        if (fitted := self._planner.latest) and not fitted.plan.table:
            self._bindings(workspace).execution(fitted)

    def run(self, caller: Caller, workspace: Workspace, frame: Frame) -> None:
        bindings, arrays = workspace.stages.get(self) or self._bindings(workspace), [frame[s] for s in self.reads]
        results = bindings.call.run(arrays) if bindings.call and caller.observer is None else None
        if results is None:
            results = bindings.execution_for(arrays).run(arrays, caller.observer)
        for slot, result in zip(self.writes, results, strict=True):
            frame[slot] = result


class _Host(Task):
    def __init__(self, layer: HostLayer[Any], layout: Layout) -> None:
        super().__init__(layout.slots(layer.inputs), layout.slots(layer.outputs))
        self._layer = layer
        self._settled = False

    def run(self, caller: Caller, workspace: Workspace, frame: Frame) -> None:
        layer = self._layer
        if not self._settled:
            layer.settle_types()
            self._settled = True
        try:
            results = layer.run(caller, *[frame[slot] for slot in self.reads])
        except InvalidArgumentException as error:
            raise InvalidArgumentException(f"{layer.type} layer {layer.name!r}: {error}") from None
        if len(results) != len(self.writes):
            raise RuntimeException(f"{layer.name!r} gave {len(results)} outputs, and declares {len(self.writes)}")
        for slot, output, result in zip(self.writes, layer.outputs, results, strict=True):
            if result is not None and result.dtype != output.dtype:
                raise RuntimeException(f"{layer.name!r} gave an output of {result.dtype}, and declares {output.dtype}")
            frame[slot] = result


class _Reads(Task):
    """Consecutive reads of named variables."""

    def __init__(self, layers: Sequence[ReadVariable], layout: Layout) -> None:
        super().__init__([], [layout.slot(layer.output) for layer in layers])
        for layer in layers:
            layer.settle_types()
        self._accesses = [(layout.slot(layer.output), layer.read, layer.static_key) for layer in layers]

    def run(self, caller: Caller, workspace: Workspace, frame: Frame) -> None:
        state = caller.state
        for slot, read, key in self._accesses:
            frame[slot] = read(state, key)


class _Assignments(Task):
    """Consecutive assignments to named variables. The slots in `fresh` hold arrays that nothing else keeps."""

    def __init__(self, layers: Sequence[AssignVariable], layout: Layout, fresh: set[int]) -> None:
        super().__init__([layout.slot(layer.input) for layer in layers], [])
        self._accesses = []
        for slot, layer in zip(self.reads, layers, strict=True):
            self._accesses.append((slot, layer.static_key, slot in fresh))
            fresh.discard(slot)  # no two variables may share an array

    def run(self, caller: Caller, workspace: Workspace, frame: Frame) -> None:
        state = caller.state
        for slot, key, fresh in self._accesses:
            state[key] = frame[slot] if fresh else copy_of(frame[slot])


class _Guarded(Task):
    """Skips a task that reads from a branch which a Switch did not take. Its outputs then stay None."""

    def __init__(self, task: Task, guards: list[int]) -> None:
        super().__init__(task.reads, task.writes)
        self._task, self._guards = task, guards

    def run(self, caller: Caller, workspace: Workspace, frame: Frame) -> None:
        if all(frame[slot] is not None for slot in self._guards):
            self._task.run(caller, workspace, frame)


def make_tasks(program: Program, layout: Layout) -> list[Task]:
    tasks: list[Task] = []
    fresh: set[int] = set()
    skippable: set[int] = set()
    # Grouping variable accesses pays only without guards, which are tested task by task.
    grouped = not any(isinstance(planner.stage.host_layer, Switch) for planner in program.planners)
    for kind, planners in itertools.groupby(program.planners, lambda planner: grouped and _access_kind(planner)):
        if kind:
            layers: list[Any] = [planner.stage.host_layer for planner in planners]
            tasks.append(_Reads(layers, layout) if kind is ReadVariable else _Assignments(layers, layout, fresh))
            continue
        for planner in planners:
            layer = planner.stage.host_layer
            task = _Host(layer, layout) if layer else _Planned(planner, layout)
            guards = [slot for slot in task.reads if slot in skippable]
            if guards or isinstance(layer, Switch):
                skippable.update(task.writes)
            if not layer:
                fresh.update(task.writes)
            tasks.append(_Guarded(task, guards) if guards and not isinstance(layer, Merge) else task)
    _mark_last_reads(tasks, layout.slots(program.outputs))
    return tasks


def _access_kind(planner: Planner) -> type[VariableAccess] | None:
    layer = planner.stage.host_layer
    return type(layer) if isinstance(layer, VariableAccess) and layer.static_key is not None else None


def _mark_last_reads(tasks: Sequence[Task], outputs: Iterable[int]) -> None:
    """Free each tensor after its last reader, unless only assignments follow: the frame is about to go anyway."""
    needed = set(outputs)
    work_follows = False
    for task in reversed(tasks):
        if work_follows:
            task.last_reads = list({*task.reads, *task.writes} - needed)
        needed.update(task.reads)
        work_follows = work_follows or not isinstance(task, _Assignments)
