"""Compare GpuAcc with CpuAcc on whole models, and with the float32 limit of its device."""

import functools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pyopencl as cl

from armpy.backends.opencl.choice import chosen_device
from armpy.backends.opencl.device import Device
from armpy.cli.display import print_line
from armpy.errors import LayerValidationException
from armpy.prediction.formats import load
from armpy.prediction.model import Engine, Model
from armpy.system import SYSTEM
from armpy.tflite import Interpreter
from armpy.value import Array
from engines import Call, interpreter_call
from models import inputs_for
from report import json_option, print_markdown, save_json, with_progress
from timing import in_alternation, seconds_per_call

_BACKENDS = ["GpuAcc", "CpuAcc", "CpuRef"]
_TRANSFERS = ("upload", "download")
_PROFILED_RUNS = 9
_LIMIT_KERNEL = """
kernel void limit(global float16 *results, float factor, int rounds) {
    float16 x = (float16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) + (float)get_global_id(0);
    float16 y = x + 0.25f, z = x + 0.5f, w = x + 0.75f;
    for (int i = 0; i < rounds; i++) {
        _Pragma("unroll") for (int k = 0; k < 8; k++) {
            x = mad(x, factor, 1.0f), y = mad(y, factor, 1.0f), z = mad(z, factor, 1.0f), w = mad(w, factor, 1.0f);
        }
    }
    results[get_global_id(0)] = x + y + z + w;
}
"""


class Figures(NamedTuple):
    model: str
    batch: int
    cpu_seconds: float
    gpu_seconds: float
    kernel_seconds: float
    launches: int
    multiply_adds: int


def float32_limit(device: Device) -> float:
    """Multiply-adds a second, in a kernel that does nothing else."""
    kernel = cl.Program(device.context, _LIMIT_KERNEL).build().limit
    items, rounds = device.capacity.compute_units * 8192, 128
    arguments = device.allocate(64 * items), np.float32(0.5), np.int32(rounds)
    events = [kernel(device.timed_queue, (items,), None, *arguments) for _ in range(_PROFILED_RUNS)]
    device.timed_queue.finish()
    return items * rounds * 8 * 64 / min(event.profile.end - event.profile.start for event in events) * 1e9


def call_on(backends: Sequence[str], path: Path, inputs: Sequence[Array], threads: int) -> Call:
    interpreter = Interpreter(model_path=path, backends=backends, num_threads=threads)
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], array.shape)
    call = interpreter_call(interpreter, inputs)
    call()
    return call


def profile(path: Path, inputs: Sequence[Array]) -> tuple[float, int, int]:
    """The device's own time for the launches, their number and their multiply-adds."""
    shapes = {str(position): array.shape for position, array in enumerate(inputs)}
    model = Model(load(path), Engine(_BACKENDS, shapes=shapes))
    run = model.repeatable(list(inputs))
    model.profiler.EnableProfiling(True)
    for _ in range(_PROFILED_RUNS):
        run()
    steps = [step.events for step in model.profiler.steps() if step.backend == "GpuAcc"]
    launches = [events for events in steps if events[0].kernel not in _TRANSFERS]
    seconds = sum(statistics.median(event.seconds for event in events) for events in launches)
    return seconds, len(launches), sum(events[0].multiply_adds for events in launches)


def measure(path: Path, batch: int, threads: int, seconds: float) -> Figures:
    inputs = [np.concatenate([array] * batch) if batch > 1 else array for array in inputs_for(path)]
    calls = {_BACKENDS[first]: call_on(_BACKENDS[first:], path, inputs, threads) for first in (0, 1)}
    timers = {name: functools.partial(seconds_per_call, call) for name, call in calls.items()}
    times = in_alternation(timers, 5, seconds, threads)
    return Figures(path.stem, batch, times["CpuAcc"], times["GpuAcc"], *profile(path, inputs))


def cells(row: Figures, limit: float) -> list[str]:
    share = row.multiply_adds / row.kernel_seconds / limit if row.kernel_seconds else 0
    cpu, gpu, kernels = (f"{1e3 * seconds:.3f}" for seconds in (row.cpu_seconds, row.gpu_seconds, row.kernel_seconds))
    speed_up = f"{row.cpu_seconds / row.gpu_seconds:.1f}"
    return [row.model, str(row.batch), cpu, gpu, speed_up, str(row.launches), kernels, f"{share:.1%}"]


@click.command(context_settings={"show_default": True})
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--batch", "batches", type=click.IntRange(1), multiple=True, default=[1, 32], help="Repeat for several.")
@click.option("--threads", type=click.IntRange(1), default=2, help="CpuAcc's threads.")
@click.option("--seconds", type=click.FloatRange(0), default=1.0, help="Time spent on each backend, for each row.")
@json_option
def main(paths: Sequence[Path], batches: Sequence[int], threads: int, seconds: float, json_path: Path | None) -> None:
    """Time .tflite files on GpuAcc and on CpuAcc, which take turns.

    A call sets the inputs, runs and reads the outputs, so it includes the transfers. The kernels' time is the device's
    own, and the share is their rate of multiply-adds over the device's float32 limit. Figures are medians.
    """
    device, rows = chosen_device(), []
    for path, batch in with_progress([(path, batch) for path in paths for batch in batches], "Timing"):
        try:
            rows.append(measure(path, batch, threads, seconds))
        except LayerValidationException:
            click.echo(f"{path.name!r} does not take a batch of {batch}", err=True)
    limit = float32_limit(device)
    print_line(
        f"### {device.name} ({limit / 1e9:.0f} GMAC/s in float32), and {threads} threads of {SYSTEM.processor()}"
    )
    print_line()
    headers = ["Model", "Batch", "CpuAcc, ms", "GpuAcc, ms", "Speed-up", "Launches", "Kernels, ms", "Share of limit"]
    print_markdown(headers, [cells(row, limit) for row in rows])
    save_json(json_path, [row._asdict() | {"device": device.name, "limit": limit} for row in rows])


if __name__ == "__main__":
    main()
