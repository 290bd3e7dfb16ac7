"""A model as the commands use it, and the options that choose how it is loaded."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from armpy import IRuntime, ITfLiteParser, Optimize, OptimizerOptions, make_output_tensors, workload_tensors_to_ndarray
from armpy._kernels.engine import THREAD_LIMIT
from armpy.backends.dynamic import load_dynamic_backends
from armpy.backends.registry import DEFAULT_BACKENDS
from armpy.cli.options import assignments, grouped, words
from armpy.layers.boundary import Input as InputLayer
from armpy.layers.detection import DetectionPostProcess
from armpy.network.network import INetwork
from armpy.value import Array, Shape, Value


class Engine(NamedTuple):
    backends: list[str]
    threads: int | None
    options: dict[str, Any]
    shapes: dict[str, Shape]
    dynamic_backends: dict[str, Path]

    def by_backend(self) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {"CpuAcc": {"NumberOfThreads": self.threads}} if self.threads else {}
        for key, value in self.options.items():
            backend, _, name = key.partition(".")
            if not name or backend not in self.backends:
                raise click.UsageError(f"--option {key} must start with one of the backends and a dot")
            found.setdefault(backend, {})[name] = value
        return found


def _option_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


_loads_backends = functools.partial(
    click.option,
    "--dynamic-backends-path",
    "dynamic_backends",
    type=click.Path(exists=True, file_okay=False),
    callback=lambda context, parameter, folder: load_dynamic_backends(folder),
    help="Also load the backends in this folder's *_backend.py files.",
)
dynamic_backends_option = _loads_backends(expose_value=False)
engine_options = grouped(
    "engine",
    Engine,
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="NAME=N,N...",
        callback=assignments(lambda text: tuple(map(click.IntRange(0), words(text)))),
        help="Resize the input with this name or position.",
    ),
    click.option(
        "--backends",
        default=",".join(DEFAULT_BACKENDS),
        show_default=True,
        metavar="ID,...",
        callback=lambda context, parameter, text: words(text),
        help="Backends in order of preference.",
    ),
    _loads_backends(),
    click.option("--threads", type=click.IntRange(1, THREAD_LIMIT), help="CpuAcc's threads. By default, one a core."),
    click.option(
        "--option",
        "options",
        multiple=True,
        metavar="ID.NAME=VALUE",
        callback=assignments(_option_value),
        help="An option of a backend's own.",
    ),
)


class Input(NamedTuple):
    """`signature` has -1 where the model lets the shape differ from the recorded one."""

    value: Value
    signature: Shape


def input_position(key: str, names: Sequence[str]) -> int:
    if key in names:
        return names.index(key)
    if key.isdecimal() and int(key) < len(names):
        return int(key)
    raise click.UsageError(f"the model has no input {key!r}; it has {', '.join(map(repr, names)) or 'none'}")


class Model:
    """The first subgraph of a .tflite file, or of its bytes, loaded into a runtime."""

    def __init__(self, source: Path | bytes, engine: Engine) -> None:
        start = time.perf_counter()
        parser = ITfLiteParser()
        is_path = isinstance(source, Path)
        parse: Any = parser.CreateNetworkFromBinaryFile if is_path else parser.CreateNetworkFromBinary
        network = parse(source)
        _resize(network, engine.shapes)
        self._runtime, options = IRuntime(), OptimizerOptions(m_ModelOptions=engine.by_backend())
        self.optimized, _ = Optimize(network, engine.backends, self._runtime.GetDeviceSpec(), options)
        self._id, _ = self._runtime.LoadNetwork(self.optimized)
        self.load_seconds = time.perf_counter() - start
        self.profiler = self._runtime.GetProfiler(self._id)
        signatures = network.input_signatures
        self.inputs = [Input(v, signatures.get(i, v.shape)) for i, v in enumerate(self.optimized.program.inputs)]
        names = parser.GetSubgraphOutputTensorNames(0)
        self._infos = [self._runtime.GetOutputTensorInfo(self._id, position) for position in range(len(names))]
        self.outputs = [info.to_value(name) for info, name in zip(self._infos, names, strict=True)]
        detectors = (layer.GetParameters() for layer in network.layers if layer.kind is DetectionPostProcess)
        self.detector_classes: int | None = next((descriptor.m_NumClasses for descriptor in detectors), None)
        self._has_state = any(planner.stage.host_layer for planner in self.optimized.program.planners)

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """The results from the model's initial state, whatever ran before. Threads may call it at once."""
        network_id = self._runtime.LoadNetwork(self.optimized)[0] if self._has_state else self._id
        tensors = make_output_tensors(enumerate(self._infos))
        try:
            self._runtime.EnqueueWorkload(network_id, enumerate(arrays), tensors)
        finally:
            if self._has_state:
                self._runtime.UnloadNetwork(network_id)
        return workload_tensors_to_ndarray(tensors)

    def repeatable(self, arrays: Sequence[Array]) -> Callable[[], object]:
        """One run for timing, on the same tensors each time."""
        inputs, outputs = list(enumerate(arrays)), make_output_tensors(enumerate(self._infos))
        return lambda: self._runtime.EnqueueWorkload(self._id, inputs, outputs)


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _resize(network: INetwork, shapes: dict[str, Shape]) -> None:
    layers = [layer for layer in network.layers if layer.kind is InputLayer]
    for key, shape in shapes.items():
        position = input_position(key, [layer.name for layer in layers])
        slot = layers[position].GetOutputSlot(0)
        slot.declared = slot.declared.like(shape)
        network.input_signatures.pop(position, None)
