"""Time single layers against LiteRT, over seeded random shapes."""

import functools
import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
from ai_edge_litert.interpreter import Interpreter as LiteRT

from armpy.cli.display import duration
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_litert, run
from armpy.tflite import Interpreter
from random_layers import FAMILIES, TYPES, random_layer
from report import json_option, print_markdown, save_json, with_progress
from timing import in_alternation, seconds_per_call

_ROUNDS = 3


class Result(NamedTuple):
    speed: float
    family: str
    type: str
    seed: int
    layer: str
    backends: str
    armpy_seconds: float
    litert_seconds: float


def with_output_shapes(model: ModelBuilder) -> bytes:
    """As a converter would write it: XNNPACK passes over layers whose recorded shapes are wrong."""
    inferred = open_in_litert(model.build(), "builtin").get_output_details()
    for tensor, detail in zip(model.outputs, inferred, strict=True):
        tensor.shape = tuple(detail["shape"].tolist())
    return model.build()


def measure(family: str, type: str, seed: int, threads: int, seconds: float) -> Result | None:
    """None if LiteRT lacks the layer."""
    model, description = random_layer(family, type, seed)
    (inputs,) = model.feeds()
    try:
        content = with_output_shapes(model)
        theirs = LiteRT(model_content=content, num_threads=threads)
        theirs.allocate_tensors()
        run(theirs, inputs)
    except RuntimeError:
        return None
    ours = Interpreter(model_content=content, num_threads=threads)
    ours.allocate_tensors()
    run(ours, inputs)
    calls = {"armpy": ours.invoke, "LiteRT": theirs.invoke}
    timers = {name: functools.partial(seconds_per_call, call) for name, call in calls.items()}
    our_time, their_time = in_alternation(timers, _ROUNDS, seconds, threads).values()
    backends = ", ".join(sorted({record.backend for record in ours.placement() if record.backend}))
    return Result(their_time / our_time, family, type, seed, description, backends, our_time, their_time)


def print_worst(results: Sequence[Result]) -> None:
    def row(each: Result) -> list[str]:
        times = map(duration, (each.armpy_seconds, each.litert_seconds))
        return [each.family, each.type, each.layer, each.backends, str(each.seed), *times, f"{each.speed:.2f}"]

    headers = ["Family", "Type", "Layer", "Backends", "Seed", "armpy", "LiteRT", "Speed-up"]
    print_markdown(headers, map(row, results), words=4)


def print_summary(results: Sequence[Result]) -> None:
    """`results` are in order, worst first, and so the families are too."""
    speeds: dict[str, list[float]] = {}
    for result in results:
        speeds.setdefault(result.family, []).append(result.speed)
    speeds["all"] = [result.speed for result in results]
    rows = (
        [family, str(len(each)), *(f"{sum_up(each):.2f}" for sum_up in (min, statistics.geometric_mean, max))]
        for family, each in speeds.items()
    )
    print_markdown(["Family", "Layers", "Worst", "Geometric mean", "Best"], rows)


@click.command(context_settings={"show_default": True})
@click.option("--family", "families", type=click.Choice(list(FAMILIES)), multiple=True, help="By default, all.")
@click.option("--type", "types", type=click.Choice(TYPES), multiple=True, help="By default, all.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The first seed.")
@click.option("--count", type=click.IntRange(1), default=3, help="How many seeds, for each family and type.")
@click.option("--threads", type=click.IntRange(1), default=1)
@click.option("--seconds", type=click.FloatRange(0), default=0.015, help="Time spent on each engine, for each layer.")
@click.option("--worst", type=click.IntRange(0), default=25, help="How many layers to list.")
@click.option("--above", type=float, default=0, help="List only layers that take armpy more microseconds than this.")
@json_option
def main(
    families: Sequence[str],
    types: Sequence[str],
    seed: int,
    count: int,
    threads: int,
    seconds: float,
    worst: int,
    above: float,
    json_path: Path | None,
) -> None:
    """Time `invoke` on single layers against LiteRT with XNNPACK, over seeded random shapes, and list the worst first.

    A row's family, type and seed, with `--count 1`, repeat that layer. Layers that LiteRT refuses are left out.
    """
    drawn = list(itertools.product(families or FAMILIES, types or TYPES, range(seed, seed + count)))
    results = sorted(filter(None, (measure(*each, threads, seconds) for each in with_progress(drawn, "Layers"))))
    if not results:
        raise click.ClickException("LiteRT runs none of these layers")
    print_worst([result for result in results if 1e6 * result.armpy_seconds > above][:worst])
    print_summary(results)
    save_json(json_path, [{**result._asdict(), "threads": threads} for result in results])


if __name__ == "__main__":
    main()
