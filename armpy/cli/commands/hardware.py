"""`armpy hardware`"""

from __future__ import annotations

import math
import mmap
import os
import platform
from typing import Any, NamedTuple
from unittest import mock

import click
import numpy as np

from armpy._kernels import host
from armpy.backends.cpu.machine import runnable_instruction_sets, thread_count
from armpy.cli.differences import largest_difference
from armpy.cli.display import print_json, print_line, print_table, progress
from armpy.cli.model import seconds_of
from armpy.cli.options import Real, json_option
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_armpy, run
from armpy.conformance.contract import float_tolerance
from armpy.conformance.gemm_operands import operands
from armpy.system import SYSTEM
from armpy.value import Shape
from armpy.version import __version__

_WINDOW = {"padding": "SAME", "stride_h": 1, "stride_w": 1}


class _Layer(NamedTuple):
    operator: str
    input: Shape
    weights: Shape
    options: dict[str, Any]


_LAYERS = {
    "convolution 1x1": _Layer("CONV_2D", (1, 28, 28, 192), (128, 1, 1, 192), _WINDOW),
    "convolution 3x3": _Layer("CONV_2D", (1, 28, 28, 64), (64, 3, 3, 64), _WINDOW),
    "depthwise 3x3": _Layer("DEPTHWISE_CONV_2D", (1, 56, 56, 96), (1, 3, 3, 96), _WINDOW | {"depth_multiplier": 1}),
    "fully connected, 1 row": _Layer("FULLY_CONNECTED", (1, 1024), (1024, 1024), {}),
}
_SCHEMES = {"float32": "float32", "int8": "int8_per_channel"}


@click.command()
@click.option("--seconds", type=Real(0.001, 1e3), default=0.2, show_default=True, help="How long to time each figure.")
@json_option
def hardware(seconds: float, as_json: bool) -> None:
    """Describe this machine, and time typical layers on it.

    Each instruction set that the CPU runs is timed, and checked against CpuRef. The output names no user, host or file.
    """
    machine = {
        "armpy": f"{__version__}, built by {host.COMPILER} for {host.SYSTEM}",
        "Python": platform.python_version(),
        "System": f"{platform.system()} {platform.release()}, {platform.machine()}",
        "Processor": SYSTEM.processor(),
        "CPUs": os.cpu_count(),
        "Default threads": thread_count(0),
        "L2 of a core, KiB": SYSTEM.l2_bytes() >> 10 or "unknown",
        "Page, KiB": mmap.PAGESIZE >> 10,
    }
    cases = [(name, scheme) for name in _LAYERS for scheme in _SCHEMES]
    layers = [row for name, scheme in progress(cases, "Timing") for row in _measure(name, scheme, seconds)]
    (print_json if as_json else _print)({"machine": machine, "layers": layers})


def _measure(name: str, scheme: str, seconds: float) -> list[dict[str, Any]]:
    layer, model = _LAYERS[name], ModelBuilder()
    axis = 3 if layer.operator == "DEPTHWISE_CONV_2D" else 0
    given = operands(model, _SCHEMES[scheme], layer.input, layer.weights, axis)
    model.op(layer.operator, given[:3], given.output, **layer.options)
    content, feed = model.build(), model.feeds()[0]
    (expected,) = run(open_in_armpy(content), feed)
    allowed = float_tolerance(expected) if scheme == "float32" else 1
    multiply_adds = math.prod(layer.input[:-1]) * math.prod(layer.weights)
    rows = []
    for variant in runnable_instruction_sets():
        rates, agrees = {}, True
        for threads in sorted({1, thread_count(0)}):
            with mock.patch.dict(os.environ, ARMPY_ISA=variant):
                interpreter = open_in_armpy(content, "CpuAcc", num_threads=threads)
                agrees &= largest_difference(run(interpreter, feed)[0], expected) <= allowed
            calls = math.ceil(seconds / seconds_of(interpreter.invoke))
            times = [seconds_of(interpreter.invoke) for _ in range(calls)]
            rates[threads] = multiply_adds / float(np.median(times)) / 1e9
        rows.append({"layer": name, "type": scheme, "variant": variant, "gmacs_by_threads": rates, "agrees": agrees})
    return rows


def _print(report: dict[str, Any]) -> None:
    for name, value in report["machine"].items():
        print_line(f"{name:19}{value}")
    print_line()
    words, rows = ["Layer", "Type", "Variant"], []
    for each in report["layers"]:
        rates = (f"{rate:.1f}" for rate in each["gmacs_by_threads"].values())
        rows.append([each["layer"], each["type"], each["variant"], *rates, "yes" if each["agrees"] else "NO"])
    headers = [f"GMAC/s on {threads}" for threads in report["layers"][0]["gmacs_by_threads"]]
    print_table([*words, *headers, "Agrees"], rows, words=words)
