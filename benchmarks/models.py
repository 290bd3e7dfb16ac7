"""Compare armpy with LiteRT and OpenVINO on whole models."""

import contextlib
import statistics
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from armpy.cli.display import print_line
from armpy.system import SYSTEM
from armpy.tflite import Interpreter
from armpy.value import Array
from engines import MODULES
from report import OUTPUT_FILE, json_option, print_markdown, save_json, with_progress
from timing import in_alternation
from worker import EngineError, Worker, compile_bytecode, start_worker

_MEAN = "geometric mean"


class Figures(NamedTuple):
    seconds: float
    first_result_seconds: float
    memory_bytes: float


Results = dict[str, dict[str, Figures]]
"""By model and then engine. An engine that failed on a model is absent."""


def inputs_for(model: Path) -> list[Array]:
    """Seeded random numbers, and zeros for plain integers, which may be indices."""
    details, saved = Interpreter(model_path=str(model)).get_input_details(), model.with_suffix(".npz")
    if saved.exists():
        with np.load(saved) as arrays:
            return [arrays[f"input{index}"] for index in range(len(details))]
    rng, inputs = np.random.default_rng(0), []
    for detail in details:
        shape, dtype = tuple(detail["shape"]), np.dtype(detail["dtype"])
        if dtype.kind in "iu" and detail["quantization"][0]:
            inputs.append(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
        else:
            inputs.append(rng.random(shape).astype(dtype) if dtype.kind == "f" else np.zeros(shape, dtype))
    return inputs


def measure(
    model: Path, engines: Sequence[str], threads: int, starts: int, rounds: int, seconds: float
) -> dict[str, Figures]:
    try:
        inputs = inputs_for(model)
    except ValueError as error:
        click.echo(f"armpy cannot read {model.name!r}: {error}", err=True)
        return {}
    model.read_bytes()  # or the first engine alone would wait for the disk
    started: dict[str, list[Worker]] = {engine: [] for engine in engines}
    with contextlib.ExitStack() as processes:
        for _ in range(starts):
            processes.close()
            for engine in list(started):
                try:
                    started[engine].append(processes.enter_context(start_worker(engine, model, threads, inputs)))
                except EngineError as error:
                    click.echo(f"{engine} failed on {model.name!r}: {str(error).splitlines()[-1]!r}", err=True)
                    del started[engine]
        timers = {engine: workers[-1].seconds_per_call for engine, workers in started.items()}
        times = in_alternation(timers, rounds, seconds, threads)
    return {
        engine: Figures(
            times[engine],
            statistics.median(worker.first_result for worker in workers),
            statistics.median(worker.memory for worker in workers),
        )
        for engine, workers in started.items()
    }


def speeds(results: Results) -> dict[str, dict[str, float]]:
    """Relative to LiteRT, by model and then engine. The last row is the mean of the models that each engine ran."""
    rows = {
        model: {engine: ran["LiteRT"].seconds / each.seconds for engine, each in ran.items() if "LiteRT" in ran}
        for model, ran in results.items()
    }
    columns = {engine: [row[engine] for row in rows.values() if engine in row] for engine in MODULES}
    return rows | {_MEAN: {engine: statistics.geometric_mean(ratios) for engine, ratios in columns.items() if ratios}}


def print_tables(results: Results, engines: Sequence[str]) -> None:
    def cells(model: str, field: str, unit: float, digits: int) -> list[str]:
        ran = results.get(model, {})
        return [f"{getattr(ran[engine], field) / unit:.{digits}f}" if engine in ran else "" for engine in engines]

    compared = [engine for engine in engines if engine != "LiteRT"]
    print_markdown(
        ["Model", *(f"{engine}, ms" for engine in engines), *(f"{engine} speed-up" for engine in compared)],
        (
            [model, *cells(model, "seconds", 1e-3, 3), *(f"{row[e]:.2f}" if e in row else "" for e in compared)]
            for model, row in speeds(results).items()
        ),
    )
    print_markdown(
        ["To the first result", *(f"{engine}, {unit}" for unit in ("ms", "MiB") for engine in engines)],
        ([m, *cells(m, "first_result_seconds", 1e-3, 1), *cells(m, "memory_bytes", 2**20, 1)] for m in results),
    )


@click.command(context_settings={"show_default": True})
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--threads", type=click.IntRange(1), multiple=True, default=[1], help="Repeat it for several counts.")
@click.option("--seconds", type=click.FloatRange(0), default=1.0, help="Time spent on each engine, for each model.")
@click.option("--rounds", type=click.IntRange(1), default=7, help="How many turns that time is cut into.")
@click.option("--starts", type=click.IntRange(1), default=3, help="Fresh processes, for the first result and memory.")
@click.option(
    "--openvino/--no-openvino",
    default=find_spec("openvino") is not None,
    help="On where it is installed. `pip install --no-deps openvino` leaves out its telemetry.",
)
@click.option("--chart", type=OUTPUT_FILE, help="Draw the speeds in this .svg or .png file.")
@json_option
def main(
    paths: Sequence[Path],
    threads: Sequence[int],
    seconds: float,
    rounds: int,
    starts: int,
    openvino: bool,
    chart: Path | None,
    json_path: Path | None,
) -> None:
    """Compare armpy with LiteRT and OpenVINO on .tflite files, or on folders of them.

    Each engine has a process of its own, and they take turns. A call sets the inputs, runs and reads the outputs.
    The first result and memory count from opening the file, after the engine's import. Figures are medians, and
    speed-ups are over LiteRT. MODEL.npz, beside a model, may give its inputs as input0, input1 and so on.
    """
    models = [file for path in paths for file in (sorted(path.glob("*.tflite")) if path.is_dir() else [path])]
    if not models:
        raise click.UsageError("these folders hold no .tflite file")
    compile_bytecode()
    stems = [model.stem for model in models]
    engines = [engine for engine in MODULES if openvino or engine != "OpenVINO"]
    panels, records = {}, []
    for count in threads:
        heading = f"{count} thread{'s' * (count > 1)}"
        results: Results = {}
        for model in with_progress(models, heading):
            name = model.stem if stems.count(model.stem) == 1 else str(model)
            results[name] = measure(model, engines, count, starts, rounds, seconds)
            records += [{"model": name, "threads": count, "engine": e, **f._asdict()} for e, f in results[name].items()]
        print_line(f"### {SYSTEM.processor()}, {heading}")
        print_line()
        print_tables(results, engines)
        panels[heading] = speeds(results)
    save_json(json_path, records)
    if chart:
        from chart import draw  # matplotlib is slow to import

        draw(panels, SYSTEM.processor(), chart)


if __name__ == "__main__":
    main()
