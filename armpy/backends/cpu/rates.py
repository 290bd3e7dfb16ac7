"""What the profiler says about a step: its traffic, and the most that this core can do in its arithmetic."""

from __future__ import annotations

import functools

from armpy._kernels.codes import Arithmetic
from armpy.backends.cpu.machine import Variant
from armpy.backends.cpu.step import Step
from armpy.backends.places import Place
from armpy.backends.workloads import Event


def step_event(step: Step, seconds: float, variant: Variant) -> Event:
    moved = sum(o.buffer.size if isinstance(o, Place) else o.nbytes for o in step.operands if o is not None)
    peak = 0.0 if step.arithmetic is None else peak_rate(variant, step.arithmetic)
    return Event(step.layer.name, step.label, seconds, step.multiply_adds, moved, peak)


@functools.cache
def peak_rate(variant: Variant, arithmetic: int) -> float:
    """Multiply-adds a second on one core, measured on a tile whose operands stay in the caches."""
    arithmetic = Arithmetic.QUADS if arithmetic == Arithmetic.MIXED else arithmetic
    return float(max(variant.tiles.measure_rate(arithmetic) for _ in range(20)))
