"""What the profiler says about a step: its traffic, and the most that this core can do in its arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from armpy._kernels.signatures.codes import Arithmetic
from armpy.backends.cpu.machine import Variant
from armpy.backends.cpu.table import Table
from armpy.backends.workloads import Event


def launch_event(table: Table, numbers: Sequence[int], bytes_moved: int, seconds: float) -> Event:
    """For one step, or for a chain of them."""
    steps, resolve = [table.steps[number] for number in numbers], table.sizes.resolve
    counts = [resolve(step.multiply_adds) for step in steps]
    arithmetic = steps[counts.index(max(counts))].arithmetic
    peak = 0.0 if arithmetic is None else peak_rate(table.variant, arithmetic)
    total = sum(counts) * (resolve(steps[0].loop.images) if steps[0].loop else 1)
    return Event(steps[0].layer.name, " > ".join(step.label for step in steps), seconds, total, bytes_moved, peak)


@functools.cache
def peak_rate(variant: Variant, arithmetic: Arithmetic) -> float:
    """Multiply-adds a second on one core, measured on a tile whose operands stay in the caches."""
    arithmetic = Arithmetic.DOT_I8 if arithmetic == Arithmetic.DOT_MIXED else arithmetic
    return float(max(variant.tiles.measure_rate(arithmetic) for _ in range(20)))
