"""A partition as a table of steps over planned memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from armpy._kernels import engine
from armpy.backends.arena import plan_arena
from armpy.backends.cpu.bands import depth_first
from armpy.backends.cpu.machine import Variant
from armpy.backends.cpu.memory import WeightStore, allocate, round_up
from armpy.backends.cpu.step import Operand, Step
from armpy.backends.places import Buffer, Place, Places, lifetimes
from armpy.backends.strided import ALIGNMENT, address
from armpy.errors import InvalidArgumentException
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.zeros import rectified_values
from armpy.value import Array, Value

T = TypeVar("T")

# In vector operations, of which a core does about five thousand in a microsecond.
_WORTH_A_THREAD = 3_000
_WORTH_A_TASK = 600_000
_BETWEEN_SIGNAL_CHECKS = 300_000_000


class Builder(Places):
    """What lowerings add their steps to."""

    def __init__(self, graph: Graph, variant: Variant, threads: int, weights: WeightStore) -> None:
        super().__init__([*graph.inputs, *graph.outputs])
        self.variant, self.threads, self.weights = variant, threads, weights
        self.rectified = rectified_values(graph)
        self.steps: list[Step] = []
        self.layer: AnyLayer | None = None
        self.kept: list[object] = []
        self.derived: dict[Hashable, Any] = {}
        """Intermediate results that several layers can share, such as a quantized copy of their input."""

    def operand(self, value: Value) -> Operand:
        """Where a value is: an array for a constant, None for an absent one."""
        if value.is_constant and value not in self._places:
            return np.require(value.data, requirements=["C", "A"]) if value else None
        return self.place(value)

    def shared(self, source: Array, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` derives from a constant, made once for all of the network's plans."""
        entry = self.weights.shared(source, (self.variant.name, key), make)
        self.kept.append(entry)
        made: T = entry.made
        return made

    def threads_for(self, work: float) -> int:
        return int(max(min(self.threads, work / _WORTH_A_THREAD), 1))

    def add(self, step: Step) -> None:
        self.steps.append(step._replace(layer=self.layer))


class Table:
    """The finished steps. It is read-only, and each concurrent call gets a runner with an arena of its own."""

    def __init__(self, graph: Graph, builder: Builder) -> None:
        self.variant, self._threads = builder.variant, builder.threads
        self.steps = depth_first(builder.steps, self.variant.cache_bytes, self._threads)
        self._kept = builder.kept, self.steps
        self._sizes = [value.nbytes for value in graph.inputs], [value.nbytes for value in graph.outputs]
        offsets, self.arena_bytes = _lay_out(self.steps)
        # A vector of slack: kernels may run that far past the end of what they use in scratch.
        self._scratch_bytes = round_up(max((step.scratch for step in self.steps), default=0) + 4 * ALIGNMENT, 128)
        self._rows = []
        since_check = 0.0
        for step in self.steps:
            since_check = since_check % _BETWEEN_SIGNAL_CHECKS + step.work
            threads = builder.threads_for(step.work)
            each = int(min(max(step.work / threads / _WORTH_A_TASK, 1), 4)) if threads > 1 else 1
            tasks = min(threads * each, step.units, max(step.most_tasks // threads * threads, threads))
            operands = [_for_engine(operand, offsets) for operand in step.operands]
            fault = functools.partial(_fault, step.layer, step.fault)
            self._rows.append((step.kernel, operands, step.units, tasks, since_check >= _BETWEEN_SIGNAL_CHECKS, fault))
        if all(row[3] == 1 for row in self._rows):
            self._threads = 1

    def new_runner(self) -> Any:
        arena = allocate(self.arena_bytes + self._threads * self._scratch_bytes)
        return engine.Runner(self._rows, *self._sizes, arena, self._scratch_bytes, self._threads, self._kept)


def _lay_out(steps: Sequence[Step]) -> tuple[dict[Buffer, int], int]:
    buffers = lifetimes(step.operands for step in steps)
    offsets, size = plan_arena(list(buffers.values()), ALIGNMENT)
    return dict(zip(buffers, offsets, strict=True)), size


def _for_engine(operand: Operand, offsets: dict[Buffer, int]) -> tuple[int, int] | int | None:
    if isinstance(operand, Place):
        buffer, offset = operand.resolved()
        return buffer.tensor, offset + offsets.get(buffer, 0)
    return None if operand is None else address(operand)


def _fault(layer: AnyLayer, cause: str) -> Exception:
    return InvalidArgumentException(f"{layer}: {cause}")
