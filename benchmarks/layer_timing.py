"""Time a model of one layer in armpy and in LiteRT, and list such results."""

import functools
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import click
from ai_edge_litert.interpreter import Interpreter as LiteRT

from armpy.cli.display import duration
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import check_interpreter, open_in_litert, run
from armpy.tflite import Interpreter
from report import json_option, print_markdown
from timing import in_alternation, seconds_per_call

_ROUNDS = 3


class RefusedError(Exception):
    """LiteRT does not run the model."""


class Result(NamedTuple):
    speed: float
    backends: str
    armpy_seconds: float
    litert_seconds: float
    labels: dict[str, Any]

    def record(self) -> dict[str, Any]:
        return self.labels | {name: value for name, value in self._asdict().items() if name != "labels"}


def _with_output_shapes(model: ModelBuilder) -> bytes:
    """As a converter would write it: XNNPACK passes over layers whose recorded shapes are wrong."""
    inferred = open_in_litert(model.build(), "xnnpack" if model.kernels == "xnnpack" else "builtin")
    for tensor, detail in zip(model.outputs, inferred.get_output_details(), strict=True):
        tensor.shape = tuple(detail["shape"].tolist())
    return model.build()


def measure(model: ModelBuilder, labels: dict[str, Any], threads: int, seconds: float, check: bool = False) -> Result:
    """With `check`, raises AssertionError before any timing if armpy's answer breaks the numerical contract."""
    inputs = model.feeds()[0]
    try:
        content = _with_output_shapes(model)
        theirs = LiteRT(model_content=content, num_threads=threads)
        theirs.allocate_tensors()
        run(theirs, inputs)
    except (RuntimeError, ValueError) as error:
        raise RefusedError(error) from error
    ours = Interpreter(model_content=content, num_threads=threads)
    ours.allocate_tensors()
    if check:
        check_interpreter(model, content, ours)
    run(ours, inputs)
    calls = {"armpy": ours.invoke, "LiteRT": theirs.invoke}
    timers = {name: functools.partial(seconds_per_call, call) for name, call in calls.items()}
    our_time, their_time = in_alternation(timers, _ROUNDS, seconds, threads).values()
    backends = ", ".join(sorted({record.backend for record in ours.placement() if record.backend}))
    return Result(their_time / our_time, backends or "no backend", our_time, their_time, labels)


def print_worst(results: Sequence[Result], count: int, above: float) -> None:
    """`results` are in order, worst first, and have the same kinds of label."""

    def row(each: Result) -> list[str]:
        times = map(duration, (each.armpy_seconds, each.litert_seconds))
        return [*map(str, each.labels.values()), each.backends, *times, f"{each.speed:.2f}"]

    words = [*map(str.capitalize, results[0].labels), "Backends"]
    listed = [result for result in results if 1e6 * result.armpy_seconds > above][:count]
    print_markdown([*words, "armpy", "LiteRT", "Speed-up"], map(row, listed), words=len(words))


def print_summary(results: Sequence[Result], label: str) -> None:
    """A row for each value of the label. `results` are in order, worst first, and so the rows are too."""
    speeds: dict[str, list[float]] = {}
    for result in results:
        speeds.setdefault(result.labels[label], []).append(result.speed)
    speeds["all"] = [result.speed for result in results]
    rows = (
        [name, str(len(each)), *(f"{sum_up(each):.2f}" for sum_up in (min, statistics.geometric_mean, max))]
        for name, each in speeds.items()
    )
    print_markdown([label.capitalize(), "Layers", "Worst", "Geometric mean", "Best"], rows)


def sweep_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        json_option,
        click.option("--above", type=float, default=0, help="List only layers that take armpy more microseconds."),
        click.option("--worst", type=click.IntRange(0), default=25, help="How many layers to list."),
        click.option("--seconds", type=click.FloatRange(0), default=0.009, help="For each engine and layer."),
        click.option("--threads", type=click.IntRange(1), default=1),
    ):
        command = option(command)
    return command
