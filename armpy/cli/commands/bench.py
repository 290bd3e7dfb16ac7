"""`armpy bench`"""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from armpy.backends.cpu.machine import thread_count
from armpy.cli.display import duration, print_json, print_line, print_table, progress
from armpy.cli.inputs import Sources, reading_options, source_options
from armpy.cli.model import engine_options, seconds_of
from armpy.cli.options import Real, json_option, model_argument
from armpy.cli.peers import peer_of
from armpy.cli.placement import placement_summary, print_placement
from armpy.prediction.inputs.reader import Reading
from armpy.prediction.model import Engine

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_TURN_SECONDS = 0.25
_WARM_UP_SHARE = 0.2


@click.command()
@model_argument
@source_options
@reading_options
@engine_options
@click.option("--seconds", type=Real(0.001, 1e6), default=2.0, show_default=True, help="How long to time each engine.")
@click.option(
    "--peer/--no-peer",
    "--litert/--no-litert",
    "with_peer",
    default=True,
    help="Also time the format's own engine, if it is installed.",
)
@json_option
def bench(
    path: Path, sources: Sources, reading: Reading, engine: Engine, seconds: float, with_peer: bool, as_json: bool
) -> None:
    """Measure latency, beside that of the format's own engine.

    The inputs are as for `armpy run`. The engines have the same number of threads, and take turns.
    """
    (model, arrays), threads = sources.loaded(path, engine, reading), thread_count(engine.threads or 0)
    calls, notes = {"armpy": model.repeatable(arrays)}, []
    if with_peer and (peer := peer_of(model)) and peer.is_installed():
        try:
            calls[peer.name] = peer.repeatable(arrays, threads)
        except click.ClickException as error:
            notes.append(error.message)
    times: dict[str, list[float]] = {name: [] for name in calls}
    turns = math.ceil(seconds / _TURN_SECONDS)
    for _ in progress(range(turns), "Timing"):
        for name, call in calls.items():
            _repeat(call, _WARM_UP_SHARE * seconds / turns)  # the other engine's threads spin for a while
            times[name] += _repeat(call, seconds / turns)
    engines = {name: _statistics(each) for name, each in times.items()}
    report = {"model": str(path), "threads": threads, "load_seconds": model.load_seconds, "engines": engines}
    ours, *theirs = engines.values()
    if theirs:
        report["speedup"] = theirs[0]["p50"] / ours["p50"]
    (print_json if as_json else _print)(report | placement_summary(model) | {"notes": notes})


def _repeat(call: Callable[[], object], seconds: float) -> list[float]:
    times = []
    while seconds > 0:
        times.append(seconds_of(call))
        seconds -= times[-1]
    return times


def _statistics(times: list[float]) -> dict[str, float]:
    figures = np.percentile(times, list(_PERCENTILES.values())).tolist()
    return {"runs": len(times), "mean": sum(times) / len(times)} | dict(zip(_PERCENTILES, figures, strict=True))


def _print(report: dict[str, Any]) -> None:
    columns = ["mean", *_PERCENTILES]
    rows = [[name, each["runs"], *(duration(each[c]) for c in columns)] for name, each in report["engines"].items()]
    print_table(["Engine", "Runs", *columns], rows, words=["Engine"])
    print_line()
    print_placement(report | {"refusals": report["refusals"] + report["notes"]})
    print_line(f"Threads  {report['threads']}")
    if "speedup" in report:
        print_line(f"Speed    {report['speedup']:.2f} times {list(report['engines'])[-1]}'s, by the medians")
