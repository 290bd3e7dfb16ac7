"""Time calls whose shapes differ, against LiteRT."""

import gc
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from ai_edge_litert.interpreter import Interpreter as LiteRT

from armpy.cli.display import duration
from armpy.conformance.delegate import open_with_delegate
from armpy.tflite import Interpreter
from armpy.value import Array
from report import json_option, print_markdown, save_json, with_progress
from stream_models import STREAMS

_ENGINES: dict[str, Callable[[bytes, int], Any]] = {
    "armpy": lambda content, threads: Interpreter(model_content=content, num_threads=threads),
    "delegate": lambda content, threads: open_with_delegate(
        content, {"backends": "CpuAcc,CpuRef", "number-of-threads": str(threads)}
    ),
    "LiteRT": lambda content, threads: LiteRT(model_content=content, num_threads=threads),
}
_AGREEMENT = {"f": 1e-3, "i": 0.1}  # of the largest result, by its kind. Rounding differences add up in int8.


def serve(interpreter: Any, arrays: Sequence[Array]) -> tuple[float, Array]:
    """The mean seconds of the calls after the first, and the last result."""
    source, target = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
    ends = []
    for array in arrays:
        interpreter.resize_tensor_input(source, array.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(source, array)
        interpreter.invoke()
        result = interpreter.get_tensor(target)
        ends.append(time.perf_counter())
    return (ends[-1] - ends[0]) / (len(ends) - 1), result


def measure(name: str, seed: int, calls: int, rounds: int, threads: int) -> dict[str, float]:
    """Each engine's median over the rounds."""
    model = STREAMS[name].model()
    content, shapes = model.build(), STREAMS[name].shapes(np.random.default_rng(seed), calls + 1)
    arrays = [model.inputs[0].like(shape).random() for shape in shapes]
    samples: dict[str, list[float]] = {engine: [] for engine in _ENGINES}
    results = {}
    for _ in range(rounds):
        for engine, open_model in _ENGINES.items():
            gc.collect()  # so that no weights are left packed by the round before
            seconds, results[engine] = serve(open_model(content, threads), arrays)
            samples[engine].append(seconds)
    expected = results["LiteRT"].astype(float)
    for engine, result in results.items():
        if not np.abs(result - expected).max() <= _AGREEMENT[result.dtype.kind] * np.abs(expected).max():
            raise click.ClickException(f"{engine} and LiteRT disagree on {name}")
    return {engine: statistics.median(times) for engine, times in samples.items()}


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(STREAMS)))
@click.option("--calls", type=click.IntRange(1), default=200, help="How many are timed in each round.")
@click.option("--rounds", type=click.IntRange(1), default=3)
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the shapes.")
@click.option("--threads", type=click.IntRange(1), default=1)
@json_option
def main(names: Sequence[str], calls: int, rounds: int, seed: int, threads: int, json_path: Path | None) -> None:
    """Time streams of random shapes, by default all, in the Interpreter, the delegate, and LiteRT with XNNPACK.

    In each round a new interpreter answers one call. The rest are timed, with their resizing and any planning.
    """
    chosen = with_progress(names or list(STREAMS), "Streams")
    results = {name: measure(name, seed, calls, rounds, threads) for name in chosen}
    speeds = [[times["LiteRT"] / times[engine] for engine in ("armpy", "delegate")] for times in results.values()]
    rows = [
        [name, *map(duration, times.values()), *(f"{speed:.2f}" for speed in pair)]
        for (name, times), pair in zip(results.items(), speeds, strict=True)
    ]
    means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*speeds, strict=True))
    print_markdown(
        ["Stream", *_ENGINES, "Speed-up", "Delegate's speed-up"], [*rows, ["geometric mean", "", "", "", *means]]
    )
    save_json(json_path, results)


if __name__ == "__main__":
    main()
