"""CpuAcc: vectorised, threaded Cython kernels. Loading decides everything; running is one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armpy.backends.cpu import lowerings  # noqa: F401 - importing registers them
from armpy.backends.cpu.lowering import LOWERINGS, emit
from armpy.backends.cpu.machine import chosen_variant, thread_count
from armpy.backends.cpu.memory import WeightStore
from armpy.backends.cpu.rates import step_event
from armpy.backends.cpu.table import Builder, Table
from armpy.backends.handles import ITensorHandle
from armpy.backends.lowering import CompilingBackend
from armpy.backends.workloads import Event, IWorkload
from armpy.network.graph import Graph
from armpy.options import BackendOption, BackendOptions
from armpy.rewrites.fusion import fuse


class CpuWorkload(IWorkload):
    def __init__(self, table: Table, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]) -> None:
        self._table, self._inputs, self._outputs = table, inputs, outputs
        self.native = table.new_runner()

    def Execute(self) -> None:
        self._run(None)

    def ExecuteTimed(self) -> Sequence[Event]:
        seconds = np.zeros(len(self._table.steps))
        self._run(seconds)
        steps = zip(self._table.steps, seconds.tolist(), strict=True)
        return [step_event(step, duration, self._table.variant) for step, duration in steps]

    def _run(self, seconds: Any) -> None:
        self.native.run([handle.Map() for handle in self._inputs], [handle.Map() for handle in self._outputs], seconds)


class CpuBackend(CompilingBackend[Table]):
    lowerings = LOWERINGS
    runs_natively = True

    def __init__(self) -> None:
        self._variant = chosen_variant()
        self._threads = 0
        self._weights = WeightStore()

    def GetId(self) -> str:
        return "CpuAcc"

    def GetCapabilities(self) -> BackendOptions:
        capabilities = super().GetCapabilities()
        capabilities.AddOption(BackendOption("NonConstWeights", False))
        return capabilities

    def Configure(self, options: Mapping[str, Any]) -> None:
        self._threads = thread_count(int(options.get("NumberOfThreads", 0)))

    def bind(self, compiled: Table, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]) -> IWorkload:
        return CpuWorkload(compiled, inputs, outputs)

    def compile(self, graph: Graph) -> Table:
        graph = fuse(graph, np.int8 if self._variant.signed_quad_inputs else np.uint8)
        builder = Builder(graph, self._variant, self._threads or thread_count(0), self._weights)
        for builder.layer in graph.layers:
            emit(builder, builder.layer)
        return Table(graph, builder)
