"""A run of layers as a table of steps, which the engine shapes and runs."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import Any

from armpy._kernels import engine, table
from armpy._kernels.sizes import Sizes, Trace
from armpy.backends.cpu.builder import Builder, Step
from armpy.errors import InvalidArgumentException
from armpy.network.graph import Graph
from armpy.rewrites.resolution import Resolution

COSTS = {
    "work_per_thread": 3_000,  # in vector operations, of which a core does about five thousand in a microsecond
    # For chains of steps, which run depth first:
    "cache_gain": 0.12,  # the share of its work that a step saves when its large tensor stays in the cache
    "large_tensor": 0.5,  # of L2
    "tile_memory": 0.6,  # of L2
    "fewest_tile_pixels": 96,  # with fewer, a GEMM spends its time fetching weights
}


class Table:
    """It is read-only, and each concurrent call gets a runner of its own. `sizes` are those for a workload."""

    def __init__(self, graph: Graph, builder: Builder, threads: int) -> None:
        self.variant, self.steps, self._kept = builder.variant, builder.steps, builder.kept
        self._trace = graph.trace or Trace([], [])
        self._sizes: Sizes | None = None
        tensors, l2_bytes = [*graph.inputs, *graph.outputs], self.variant.l2_bytes
        self.flat = table.Table(self.steps, tensors, len(graph.inputs), self._trace, threads, l2_bytes, COSTS)

    @property
    def sizes(self) -> Sizes:
        assert self._sizes or not self._trace.is_symbolic
        return self._sizes or Sizes(self._trace)

    @property
    def arena_bytes(self) -> int:
        runner = self.new_runner()
        runner.take_sizes(self.sizes)
        return int(runner.arena_bytes)

    def resolved(self, sizes: Sizes) -> Table:
        sized = copy.copy(self)
        sized._sizes = sizes
        return sized

    def new_runner(self) -> Any:
        return engine.Runner(self.flat, functools.partial(_fault, self.steps, self._kept))


def _fault(steps: Sequence[Step], kept: object, number: int, sizes: Sizes) -> Exception:
    """`kept` holds the runner's weights in the store, where other plans look for them."""
    layer, fault = copy.copy(steps[number].layer), steps[number].fault
    assert fault
    layer.inputs = list(map(Resolution(sizes).value, layer.inputs))
    return InvalidArgumentException(f"{layer}: {fault.text.format(list(sizes.resolve(fault.sizes)))}")
