"""Measure what armpy costs beside the arithmetic."""

import contextlib
import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click

import armpy as ann
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_litert
from armpy.tflite import Interpreter
from armpy.value import Array
from engines import MODULES, Call, interpreter_call
from models import inputs_for
from report import json_option, print_markdown, save_json, with_progress
from timing import in_alternation, seconds_per_call
from worker import compile_bytecode, start_worker

_ENGINES = ("armpy", "LiteRT")
_ROUNDS = 5
_IMPORT = "import numpy, time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def import_milliseconds() -> dict[str, float]:
    def seconds(module: str) -> float:
        return float(subprocess.check_output([sys.executable, "-c", _IMPORT.format(module)]))

    modules = ["armpy", *(MODULES[engine] for engine in _ENGINES)]
    return {module: 1e3 * statistics.median(seconds(module) for _ in range(_ROUNDS)) for module in modules}


def enqueue_call(content: bytes, array: Array) -> Call:
    runtime, parser = ann.IRuntime(), ann.ITfLiteParser()
    network = parser.CreateNetworkFromBinary(content)
    optimized, _ = ann.Optimize(network, ["CpuAcc", "CpuRef"], runtime.GetDeviceSpec(), ann.OptimizerOptions())
    network_id, _ = runtime.LoadNetwork(optimized)
    (source,), (result,) = parser.GetSubgraphInputTensorNames(0), parser.GetSubgraphOutputTensorNames(0)
    inputs = ann.make_input_tensors([parser.GetNetworkInputBindingInfo(0, source)], [array])
    outputs = ann.make_output_tensors([parser.GetNetworkOutputBindingInfo(0, result)])
    return lambda: runtime.EnqueueWorkload(network_id, inputs, outputs)


def call_microseconds(seconds: float) -> dict[str, float]:
    model = ModelBuilder()
    model.op("RELU", [model.input((1, 8))], model.tensor("float32", (1, 8)))
    content, (inputs,) = model.build(), model.feeds()
    calls = {
        "armpy, EnqueueWorkload": enqueue_call(content, inputs[0]),
        "armpy, Interpreter": interpreter_call(Interpreter(model_content=content), inputs),
        "LiteRT": interpreter_call(open_in_litert(content, "xnnpack"), inputs),
    }
    timers = {name: functools.partial(seconds_per_call, call) for name, call in calls.items()}
    return {name: 1e6 * time for name, time in in_alternation(timers, _ROUNDS, seconds).items()}


def together(engine: str, model: Path, threads: Sequence[int], method: str, seconds: float) -> float:
    """The sum of a measurement over processes that run at once, one for each thread count."""
    inputs = inputs_for(model)
    with contextlib.ExitStack() as processes:
        workers = [processes.enter_context(start_worker(engine, model, count, inputs)) for count in threads]
        for worker in workers:
            worker.begin(method, seconds)
        return sum(worker.result() for worker in workers)


def idle_percent(model: Path, seconds: float) -> dict[str, float]:
    return {engine: 100 * together(engine, model, [2], "idle", seconds) for engine in _ENGINES}


def crowded_percent(model: Path, seconds: float) -> dict[str, float]:
    def throughput(engine: str, threads: int) -> float:
        return together(engine, model, [threads] * 2, "throughput", seconds)

    with two_cores():
        return {engine: 100 * throughput(engine, 2) / throughput(engine, 1) for engine in _ENGINES}


@contextlib.contextmanager
def two_cores() -> Iterator[None]:
    """Processes that start inside inherit the limit."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def convolution_stack() -> bytes:
    """Many short steps, which make threads meet often."""
    model = ModelBuilder()
    shape = (1, 28, 28, 32)
    x = model.input(shape)
    for _ in range(20):
        weights, bias = model.constant((32, 3, 3, 32), low=-0.1, high=0.1), model.constant((32,))
        x = model.op(
            "CONV_2D", [x, weights, bias], model.tensor("float32", shape), padding="SAME", stride_h=1, stride_w=1
        )
    return model.build()


@click.command(context_settings={"show_default": True})
@click.argument("model", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=1.0, help="Time spent on each figure.")
@json_option
def main(model: Path | None, seconds: float, json_path: Path | None) -> None:
    """Measure import time, the cost of a call, CPU use when idle, and throughput with more threads than cores.

    The last two run MODEL, by default a stack of twenty convolutions.
    """
    compile_bytecode()
    with tempfile.TemporaryDirectory() as folder:
        path = model or Path(folder, "convolutions.tflite")
        if not model:
            path.write_bytes(convolution_stack())
        measurements: dict[str, Callable[[], dict[str, float]]] = {
            "Import after NumPy, ms": import_milliseconds,
            "Call of a one-layer network, us": lambda: call_microseconds(seconds),
            "CPU use in the pause after a call on two threads, % of a core": lambda: idle_percent(path, seconds),
            "Two processes of two threads, % of the throughput at one thread": lambda: crowded_percent(path, seconds),
        }
        results = {name: measurements[name]() for name in with_progress(list(measurements), "Overheads")}
    rows = ([name, subject, f"{figure:.2f}"] for name, found in results.items() for subject, figure in found.items())
    print_markdown(["Measurement", "Of", "Figure"], rows, words=2)
    save_json(json_path, results)


if __name__ == "__main__":
    main()
