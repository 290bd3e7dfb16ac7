"""The time that each step of each run takes."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TextIO

from armpy.backends.handles import ITensorHandle
from armpy.backends.workloads import Event
from armpy.network.graph import AnyLayer
from armpy.terminal import printable

_ARM_NN_PREFIXES = {"Ref": "CpuRef", "Neon": "CpuAcc", "Cl": "GpuAcc", "EthosN": "EthosNAcc"}


class Run(NamedTuple):
    """One inference: when it began by `time.perf_counter`, how long it took, and each step with its backend's id."""

    start: float
    seconds: float
    steps: list[tuple[str, Event]]


class Step(NamedTuple):
    """The same step in all runs."""

    backend: str
    events: list[Event]


class IProfiler:
    def __init__(self) -> None:
        self.enabled = False
        self.runs: list[Run] = []
        self._current = threading.local()

    def EnableProfiling(self, enableProfiling: bool) -> None:
        self.enabled = bool(enableProfiling)

    def IsProfilingEnabled(self) -> bool:
        return self.enabled

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """The steps that this thread runs inside it make one Run."""
        self._current.steps = steps = []  # type: ignore[var-annotated]
        start = time.perf_counter()
        try:
            yield
        finally:
            self._current.steps = None
        self.runs.append(Run(start, time.perf_counter() - start, steps))

    def executed(
        self, backend_id: str, layer: AnyLayer | None, events: Sequence[Event], outputs: Sequence[ITensorHandle]
    ) -> None:
        if (steps := getattr(self._current, "steps", None)) is not None:
            steps.extend((backend_id, event) for event in events)

    def steps(self) -> list[Step]:
        """In the order that they first ran. Each turn of a loop is a step of its own."""
        found: dict[tuple[str, str, str, int], Step] = {}
        for run in list(self.runs):
            seen: Counter[tuple[str, str, str]] = Counter()
            for backend_id, event in run.steps:
                key = backend_id, event.name, event.kernel
                seen[key] += 1
                found.setdefault((*key, seen[key]), Step(backend_id, [])).events.append(event)
        return list(found.values())

    def as_json(self) -> str:
        """Arm NN's nesting, with a time in microseconds for each run."""
        import json

        numbers = itertools.count(1)

        def event(name: str, seconds: list[float], **more: Any) -> dict[str, Any]:
            number = next(numbers)
            measurement = {"type": "Measurement", "raw": _microseconds(seconds), "unit": "us"}
            return {f"{name}_#{number}": {"type": "Event", f"Wall clock time_#{number}": measurement, **more}}

        if not self.runs:
            return json.dumps({"ArmNN": {}})
        totals = [run.seconds for run in self.runs]
        inference, execute = event("inference_measurements", totals), event("Execute", totals)
        for step in self.steps():
            times = [each.seconds for each in step.events]
            workload = event(_workload_name(step), times, backend=step.backend, layer=step.events[0].name)
            execute["Execute_#2"].update(workload)
        inference["inference_measurements_#1"].update(execute)
        return json.dumps({"ArmNN": inference}, indent=2)

    def event_log(self) -> str:
        """A table with a line for each step."""
        lines = [f"{'Avg (ms)':>10} {'Min (ms)':>10} {'Max (ms)':>10} {'Count':>6}  Name"]
        rows = [("EnqueueWorkload", [run.seconds for run in self.runs])] if self.runs else []
        rows += [(f"{_workload_name(s)} {s.events[0].name}", [e.seconds for e in s.events]) for s in self.steps()]
        for name, seconds in rows:
            times = (sum(seconds) / len(seconds), min(seconds), max(seconds))
            lines.append(" ".join(f"{1e3 * each:10.3f}" for each in times) + f" {len(seconds):6}  {printable(name)}")
        return "\n".join(lines) + "\n"

    def Print(self, outStream: TextIO | None = None) -> None:
        (outStream or sys.stdout).write(self.as_json() + "\n")

    def AnalyzeEventsAndWriteResults(self, outStream: TextIO | None = None) -> None:
        (outStream or sys.stdout).write(self.event_log())


class ProfilerData(NamedTuple):
    """Each dictionary has 'time_unit' and 'execution_time', with an entry for each run. A workload's has 'backend'."""

    inference_data: dict[str, Any]
    per_workload_execution_data: dict[str, dict[str, Any]]


def get_profiling_data(profiler: IProfiler) -> ProfilerData:
    """As in PyArmNN it reads only `as_json()`, so any object that gives a saved profile serves."""
    import json

    def timed(event: dict[str, Any]) -> dict[str, Any]:
        clocks = (found for name, found in event.items() if name.startswith("Wall clock time"))
        clock = next(clocks, {"unit": "us", "raw": []})
        return {"time_unit": clock["unit"], "execution_time": clock["raw"]}

    def backend(name: str) -> str:
        return next((found for prefix, found in _ARM_NN_PREFIXES.items() if name.startswith(prefix)), "Unknown")

    execute = json.loads(profiler.as_json())["ArmNN"].get("inference_measurements_#1", {}).get("Execute_#2", {})
    workloads = {
        name: timed(event) | {"backend": event.get("backend") or backend(name)}
        for name, event in execute.items()
        if isinstance(event, dict) and event.get("type") == "Event"
    }
    return ProfilerData(timed(execute), workloads)


def _workload_name(step: Step) -> str:
    return f"{step.backend}{step.events[0].kernel}Workload_Execute"


def _microseconds(seconds: list[float]) -> list[float]:
    return [round(1e6 * each, 3) for each in seconds]
