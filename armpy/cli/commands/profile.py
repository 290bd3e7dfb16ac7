"""`armpy profile`"""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from armpy.cli.display import duration, print_json, print_line, print_table, progress
from armpy.cli.inputs import Sources, reading_options, source_options
from armpy.cli.model import engine_options
from armpy.cli.options import NEW_FILE, WritingCommand, json_option, model_argument
from armpy.prediction.inputs.reader import Reading
from armpy.prediction.model import Engine
from armpy.runtime.profiler import Run, Step
from armpy.terminal import printable

_SUMMED = ("seconds", "multiply_adds", "bytes_moved")


@click.command(cls=WritingCommand)
@model_argument
@source_options
@click.option("--top", type=click.IntRange(0), help="Show only this many of the slowest steps.")
@click.option("--trace", type=NEW_FILE, help="Write every run to this JSON file, which Perfetto opens.")
@reading_options
@engine_options
@click.option("--iterations", type=click.IntRange(1), default=10, show_default=True, help="How many runs to time.")
@json_option
def profile(
    path: Path,
    sources: Sources,
    top: int | None,
    trace: Path | None,
    reading: Reading,
    engine: Engine,
    iterations: int,
    as_json: bool,
) -> None:
    """Time each step of a model.

    The inputs are as for `armpy run`. A step's time is its median, after one run to warm up.
    """
    model, arrays = sources.loaded(path, engine, reading)
    run = model.repeatable(arrays)
    run()
    model.profiler.EnableProfiling(True)
    for _ in progress(range(iterations), "Profiling"):
        run()
    if trace:
        trace.write_text(json.dumps({"traceEvents": list(_trace_events(model.profiler.runs))}))
    steps = [_step(step) for step in model.profiler.steps()]
    report = {
        "model": str(path),
        "seconds": statistics.median(run.seconds for run in model.profiler.runs),
        "step_seconds": sum(step["seconds"] for step in steps),
        "steps": steps if top is None else _slowest_first(steps)[:top],
        "kernels": _slowest_first(_by_kernel(steps)),
    }
    (print_json if as_json else _print)(report)


def _trace_events(runs: list[Run]) -> Iterator[dict[str, Any]]:
    """Chrome's trace format. Steps have only lengths, so they lie end to end. Whole nanoseconds keep them nested."""

    def span(name: str, category: str, start: int, length: int, **details: Any) -> dict[str, Any]:
        place = {"ph": "X", "pid": 1, "tid": 1, "ts": start / 1000, "dur": length / 1000}
        return {"name": printable(name), "cat": category, **place, "args": details}

    for number, run in enumerate(runs):
        now = int(1e9 * (run.start - runs[0].start))
        yield span(f"Run {number}", "armpy", now, int(1e9 * run.seconds))
        for backend, event in run.steps:
            length = int(1e9 * event.seconds)
            counts = {"multiply_adds": event.multiply_adds, "bytes_moved": event.bytes_moved}
            yield span(event.name or event.kernel, backend, now, max(length - 1, 0), kernel=event.kernel, **counts)
            now += length


def _step(step: Step) -> dict[str, Any]:
    seconds = statistics.median(event.seconds for event in step.events)
    return {"backend": step.backend} | step.events[0]._replace(seconds=seconds)._asdict()


def _slowest_first(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: -row["seconds"])


def _by_kernel(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for step in steps:
        groups.setdefault((step["backend"], step["kernel"]), []).append(step)
    return [
        {"backend": backend, "kernel": kernel, "steps": len(group), "peak_rate": max(s["peak_rate"] for s in group)}
        | {field: sum(step[field] for step in group) for field in _SUMMED}
        for (backend, kernel), group in groups.items()
    ]


def _print(report: dict[str, Any]) -> None:
    for rows, header, field in ((report["steps"], "Step", "name"), (report["kernels"], "Steps", "steps")):
        if rows:
            cells = [
                [row[field], row["kernel"], row["backend"], *_figures(row, report["step_seconds"])] for row in rows
            ]
            headers = [header, "Kernel", "Backend", "Time", "Share", "GMAC/s", "Peak", "GB/s"]
            print_table(headers, cells, words=["Step", "Kernel", "Backend"])
            print_line()
    print_line(f"The steps take {duration(report['step_seconds'])} of a profiled run's {duration(report['seconds'])}.")


def _figures(row: dict[str, Any], total: float) -> list[str]:
    """A rate is blank where the backend does not count the work."""
    seconds = row["seconds"] or float("inf")
    rates = (row["multiply_adds"] / seconds, row["multiply_adds"] and row["peak_rate"], row["bytes_moved"] / seconds)
    share = row["seconds"] / total if total else 0
    return [duration(row["seconds"]), f"{share:.1%}", *(f"{rate / 1e9:.1f}" if rate else "" for rate in rates)]
