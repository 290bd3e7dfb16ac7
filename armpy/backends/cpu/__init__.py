"""CpuAcc: vectorised, threaded Cython kernels. Loading decides everything; running is one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armpy._kernels.arena import Arena
from armpy._kernels.strings import own_pointers
from armpy.backends.compiler import memory
from armpy.backends.compiler.lowering import CompilingBackend
from armpy.backends.cpu import lowerings  # noqa: F401 - importing registers them
from armpy.backends.cpu.batches import Looped, in_loops
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formulas import with_formulas
from armpy.backends.cpu.lowering import LOWERINGS, emit
from armpy.backends.cpu.lowerings.byte_channels import with_channel_chains
from armpy.backends.cpu.machine import chosen_variant, load_common_kernels, thread_count
from armpy.backends.cpu.rates import launch_event
from armpy.backends.cpu.table import Table
from armpy.backends.handles import ITensorHandle
from armpy.backends.workloads import Event, IWorkload
from armpy.errors import InvalidArgumentException
from armpy.network.graph import Graph
from armpy.options import BackendOption, BackendOptions
from armpy.rewrites.fusion import fuse
from armpy.rewrites.integer_layers import with_integer_layers
from armpy.rewrites.transformers import with_transformer_layers
from armpy.rewrites.zeros import rectified_values

load_common_kernels()


class CpuWorkload(IWorkload):
    def __init__(self, table: Table, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]) -> None:
        self._table, self._inputs, self._outputs = table, inputs, outputs
        self._has_strings = any(handle.value.dtype.hasobject for handle in (*inputs, *outputs))
        self.native = table.new_runner()
        self.native.arena = Arena(memory.allocate)
        self.native.take_sizes(table.sizes)

    def Execute(self) -> None:
        self._run(timed=False)

    def ExecuteTimed(self) -> Sequence[Event]:
        return [launch_event(self._table, *launch) for launch in self._run(timed=True)]

    def _run(self, timed: bool) -> Any:
        inputs, outputs = ([handle.Map() for handle in side] for side in (self._inputs, self._outputs))
        if not self._has_strings:
            return self.native.run(inputs, outputs, timed)
        # Kernels borrow strings, from arrays that no other thread can change.
        inputs = [array.copy() if array.dtype.hasobject else array for array in inputs]
        written = [np.zeros(array.shape, np.intp) if array.dtype.hasobject else array for array in outputs]
        launches = self.native.run(inputs, written, timed)
        for array, pointers in zip(outputs, written, strict=True):
            if array is not pointers:
                own_pointers(array, pointers)
        return launches


class CpuBackend(CompilingBackend[Table]):
    lowerings = LOWERINGS
    runs_natively = True
    saves_plans = True
    takes_symbolic_sizes = True

    def __init__(self) -> None:
        self._variant = chosen_variant()
        self._threads, self._fast_math = 0, False
        self._allocator = memory.WeightAllocator()

    @property
    def machine(self) -> tuple[str, int, bool, bool, bool]:
        variant = self._variant
        return variant.name, variant.l2_bytes, variant.has_idle_adders, variant.has_one_multiplier, self._rounds

    @property
    def _rounds(self) -> bool:
        return self._fast_math and self._variant.has_dot_bf16

    @property
    def threads(self) -> int:
        return self._threads or thread_count(0)

    def GetId(self) -> str:
        return "CpuAcc"

    def GetCapabilities(self) -> BackendOptions:
        capabilities = super().GetCapabilities()
        capabilities.AddOption(BackendOption("NonConstWeights", True))
        return capabilities

    def Configure(self, options: Mapping[str, Any]) -> None:
        threads = options.get("NumberOfThreads", 0)
        try:
            self._threads = thread_count(int(threads))
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgumentException(f"the number of threads is {threads!r}, and must be an integer") from error
        self._fast_math = bool(options.get("FastMathEnabled"))

    def bind(self, compiled: Table, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]) -> IWorkload:
        return CpuWorkload(compiled, inputs, outputs)

    def compile(self, graph: Graph) -> Table:
        in_integers = with_transformer_layers(with_integer_layers(graph, self.IsLayerSupported))
        fused = fuse(in_integers, np.int8 if self._variant.signed_dot_i8 else np.uint8)
        builder = Builder(graph, self._variant, self._allocator, rectified_values(fused.layers))
        builder.threads, builder.rounds_to_bfloat16 = self.threads, self._rounds
        for each in in_loops(with_formulas(with_channel_chains(fused)), self._variant.l2_bytes):
            if not isinstance(each, Looped):
                builder.layer = each
                emit(builder, each)
                continue
            with builder.for_each_image(each.images, each.outside):
                builder.rectified = rectified_values(each.layers, builder.rectified)
                for builder.layer in each.layers:
                    emit(builder, builder.layer)
        return Table(graph, builder, builder.threads)
