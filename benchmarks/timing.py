"""Time calls on a noisy machine."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeAlias

Timer: TypeAlias = Callable[[float], float]
"""Runs something for about this many seconds, and returns its seconds per call."""

_SHORTEST_BATCH = 2e-4


def seconds_per_call(call: Callable[[], object], duration: float) -> float:
    """The median. Short calls are timed in batches, so that reading the clock does not count."""
    deadline, batch = time.perf_counter() + duration, 1
    samples: list[float] = []
    while not samples or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        elapsed = time.perf_counter() - start
        if elapsed < _SHORTEST_BATCH and not samples:
            batch *= 2
        else:
            samples.append(elapsed / batch)
    return statistics.median(samples)


def in_alternation(timers: Mapping[str, Timer], rounds: int, duration: float, threads: int = 1) -> dict[str, float]:
    """Each timer's median over the rounds, which share `duration`. Taking turns spreads any drift over all alike."""
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            # The helper threads of the one before spin for a while.
            time.sleep(0.02 if threads > 1 else 0)
            samples[name].append(timer(duration / rounds))
    return {name: statistics.median(times) for name, times in samples.items()}
