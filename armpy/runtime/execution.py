"""A plan with memory: tensor handles, and workloads bound to them. One call uses it at a time."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from armpy.backends.handles import HostTensorHandleFactory, ITensorHandle, ITensorHandleFactory, allocated, contents
from armpy.backends.workloads import Event, IWorkload
from armpy.network.graph import AnyLayer
from armpy.optimizer.plan import Plan
from armpy.value import Array, Value

_HOST = HostTensorHandleFactory()


class Observer(Protocol):
    """A profiler or a debugger."""

    def executed(
        self, backend_id: str, layer: AnyLayer | None, events: Sequence[Event], outputs: Sequence[ITensorHandle]
    ) -> None:
        """A workload ran. `layer` is None for a copy between two backends' memory."""


class _Bound(NamedTuple):
    backend_id: str
    layer: AnyLayer | None
    workload: IWorkload
    inputs: list[ITensorHandle]
    outputs: list[ITensorHandle]
    last_reads: list[ITensorHandle]


class _MemCopy(IWorkload):
    def __init__(self, source: ITensorHandle, destination: ITensorHandle) -> None:
        self._source, self._destination = source, destination

    def Execute(self) -> None:
        self._destination.CopyInFrom(self._source.Map())
        self._source.Unmap()


class Execution:
    def __init__(self, plan: Plan, arena: object) -> None:
        """Its native workloads work in the caller's `arena`."""
        graph = plan.graph
        self._handles: dict[Value, dict[str, ITensorHandle]] = {}
        self._workloads: list[_Bound] = []
        self._inputs = [self._create(value, _HOST) for value in graph.inputs]
        for backend, layer in plan.placed_layers:
            memory = backend.CreateTensorHandleFactory()
            inputs = [self._reach(value, memory, backend.GetId()) for value in layer.inputs]
            outputs = [self._create(value, memory) for value in layer.outputs]
            workload = backend.CreateWorkloadFactory().CreateLayerWorkload(layer, inputs, outputs)
            if workload.native is not None:
                workload.native.arena = arena
            workload.PostAllocationConfigure()
            self._workloads.append(_Bound(backend.GetId(), layer, workload, inputs, outputs, []))
        self._outputs = [self._home(value) for value in plan.outputs]
        self._mark_last_reads()
        self.nbytes = sum(abs(value.nbytes) for value in self._handles if not value.is_constant)

    def run(self, arrays: Sequence[Array], observer: Observer | None) -> list[Array]:
        """Run on arrays of the planned shapes and types. The results belong to the caller."""
        for handle, array in zip(self._inputs, arrays, strict=True):
            handle.Import(array)
        for bound in self._workloads:
            if observer is None:
                bound.workload.Execute()
            else:
                observer.executed(bound.backend_id, bound.layer, _timed(bound), bound.outputs)
            for handle in bound.last_reads:
                handle.Release()
        results = [contents(handle) for handle in self._outputs]
        for handle in self._boundary:
            handle.Release()
        return results

    def _create(self, value: Value, memory: ITensorHandleFactory) -> ITensorHandle:
        handle = allocated(memory.CreateTensorHandle, value)
        self._handles.setdefault(value, {})[memory.GetId()] = handle
        return handle

    def _home(self, value: Value) -> ITensorHandle:
        return next(iter(self._handles[value].values())) if value in self._handles else self._create(value, _HOST)

    def _reach(self, value: Value, memory: ITensorHandleFactory, backend_id: str) -> ITensorHandle:
        """The value's handle in this memory, with a copy into it if the value is made elsewhere."""
        if handle := self._handles.get(value, {}).get(memory.GetId()):
            return handle
        handle = self._create(value, memory)
        if not value.is_constant:
            source = self._home(value)
            self._workloads.append(_Bound(backend_id, None, _MemCopy(source, handle), [source], [handle], []))
        return handle

    def _mark_last_reads(self) -> None:
        kept = {h for value, handles in self._handles.items() if value.is_constant for h in handles.values()}
        self._boundary = {*self._inputs, *self._outputs} - kept
        kept.update(self._outputs)
        for bound in reversed(self._workloads):
            bound.last_reads.extend(set(bound.inputs) - kept)
            kept.update(bound.inputs)


def _timed(bound: _Bound) -> Sequence[Event]:
    start = time.perf_counter()
    events = bound.workload.ExecuteTimed()
    name, kind = (bound.layer.name, bound.layer.type) if bound.layer else ("", "MemCopy")
    return events or [Event(name, kind, time.perf_counter() - start)]
