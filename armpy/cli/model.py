"""A model as the commands use it, and the options that choose how it is loaded."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from armpy import IRuntime, ITfLiteParser, Optimize, OptimizerOptions, make_output_tensors, workload_tensors_to_ndarray
from armpy.backends.dynamic import load_dynamic_backends
from armpy.backends.registry import DEFAULT_BACKENDS
from armpy.value import Array, Shape, Value

Command = TypeVar("Command", bound=Callable[..., Any])
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


dynamic_backends_option = click.option(
    "--dynamic-backends-path",
    type=click.Path(exists=True, file_okay=False),
    expose_value=False,
    callback=lambda context, parameter, folder: load_dynamic_backends(folder),
    help="Also load the backends in this folder's *_backend.py files.",
)


def engine_options(command: Command) -> Command:
    """Adds the parameters `backends` and `threads`."""
    backends = click.option(
        "--backends",
        default=",".join(DEFAULT_BACKENDS),
        show_default=True,
        metavar="ID,...",
        callback=lambda context, parameter, text: text.replace(",", " ").split(),
        help="Backends in order of preference.",
    )
    threads = click.option("--threads", type=click.IntRange(1, 64), help="CpuAcc's threads. By default, one a core.")
    return backends(dynamic_backends_option(threads(command)))


class Input(NamedTuple):
    """`signature` has -1 where the model lets the shape differ from the recorded one."""

    value: Value
    signature: Shape


class Model:
    """The first subgraph of a .tflite file, loaded into a runtime."""

    def __init__(self, path: Path, backends: Sequence[str], threads: int | None) -> None:
        start = time.perf_counter()
        parser = ITfLiteParser()
        network = parser.CreateNetworkFromBinaryFile(path)
        options = OptimizerOptions(m_ModelOptions={"CpuAcc": {"NumberOfThreads": threads}} if threads else {})
        self._runtime = IRuntime()
        self.optimized, _ = Optimize(network, backends, self._runtime.GetDeviceSpec(), options)
        self._id, _ = self._runtime.LoadNetwork(self.optimized)
        self.load_seconds = time.perf_counter() - start
        self.profiler = self._runtime.GetProfiler(self._id)
        signatures = network.input_signatures
        self.inputs = [Input(v, signatures.get(i, v.shape)) for i, v in enumerate(self.optimized.program.inputs)]
        names = parser.GetSubgraphOutputTensorNames(0)
        infos = [self._runtime.GetOutputTensorInfo(self._id, position) for position in range(len(names))]
        self.outputs = [info.to_value(name) for info, name in zip(infos, names, strict=True)]
        self._tensors = make_output_tensors(enumerate(infos))

    def run(self, arrays: Sequence[Array]) -> tuple[list[Array], float]:
        """The results, and the seconds that they took."""
        start = time.perf_counter()
        self._runtime.EnqueueWorkload(self._id, enumerate(arrays), self._tensors)
        seconds = time.perf_counter() - start
        return [array.copy() for array in workload_tensors_to_ndarray(self._tensors)], seconds
