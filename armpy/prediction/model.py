"""A model file, loaded into a runtime."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from armpy.backends.registry import DEFAULT_BACKENDS
from armpy.errors import ArmnnException
from armpy.layers.boundary import Input as InputLayer
from armpy.layers.detection import DetectionPostProcess
from armpy.network.graph import Graph
from armpy.optimizer.optimize import Optimize
from armpy.optimizer.options import OptimizerOptions
from armpy.prediction.errors import OptionError
from armpy.prediction.formats.base import ModelFile, Parsed
from armpy.prediction.metadata import Metadata
from armpy.runtime.helpers import make_output_tensors, workload_tensors_to_ndarray
from armpy.runtime.runtime import IRuntime
from armpy.value import Array, Shape, Value, container_of


class Engine(NamedTuple):
    """How a model is loaded."""

    backends: Sequence[str] = DEFAULT_BACKENDS
    threads: int | None = None
    options: Mapping[str, Any] = {}
    shapes: Mapping[str, Shape] = {}
    dynamic_backends: Mapping[str, Path] = {}
    signature: str | None = None
    fast_math: bool = False

    def by_backend(self) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {"CpuAcc": {"NumberOfThreads": self.threads}} if self.threads else {}
        if self.fast_math:
            found.setdefault("CpuAcc", {})["FastMathEnabled"] = True
        for key, value in self.options.items():
            backend, _, name = key.partition(".")
            if not name or backend not in self.backends:
                raise OptionError(f"--option {key} must start with one of the backends and a dot")
            found.setdefault(backend, {})[name] = value
        return found


class Input(NamedTuple):
    """`signature` has -1 where the model lets the shape differ from the recorded one."""

    value: Value
    signature: Shape


def input_position(key: str, names: Sequence[str]) -> int:
    if key in names:
        return names.index(key)
    if key.isdecimal() and int(key) < len(names):
        return int(key)
    raise OptionError(f"the model has no input {key!r}; it has {', '.join(map(repr, names)) or 'none'}")


class Model:
    """Threads may run it at once."""

    def __init__(self, file: ModelFile, engine: Engine) -> None:
        start = time.perf_counter()
        file.check_signature(engine.signature)
        self.file, self.engine, self.signature = file, engine, engine.signature
        parsed = file.parse(engine.signature)
        network = parsed.network
        _resize(parsed, engine.shapes)
        self._runtime, options = IRuntime(), OptimizerOptions(m_ModelOptions=engine.by_backend())
        self.optimized, _ = Optimize(network, engine.backends, self._runtime.GetDeviceSpec(), options)
        self._id, _ = self._runtime.LoadNetwork(self.optimized)
        self.load_seconds = time.perf_counter() - start
        self.profiler = self._runtime.GetProfiler(self._id)
        program = self.optimized.program
        self._input_ids = program.input_ids
        self.inputs = [
            Input(Value(v.shape, v.dtype, v.quantization, name), network.input_signatures.get(key, v.shape))
            for key, v, name in zip(program.input_ids, program.inputs, parsed.inputs, strict=True)
        ]
        self._infos = [(key, self._runtime.GetOutputTensorInfo(self._id, key)) for key in program.output_ids]
        self.outputs = [
            Value(v.shape, v.dtype, name=name) if container_of(v.dtype) else info.to_value(name)
            for (_, info), v, name in zip(self._infos, program.outputs, parsed.outputs, strict=True)
        ]
        detectors = (layer.GetParameters() for layer in network.layers if layer.kind is DetectionPostProcess)
        self.detector_classes: int | None = next((descriptor.m_NumClasses for descriptor in detectors), None)
        self._has_state = any(planner.stage.host_layer for planner in program.planners)

    @functools.cached_property
    def metadata(self) -> Metadata:
        return self.file.metadata(self.signature)

    def output_shapes(self, position: int, shape: Shape) -> list[Shape]:
        """If one input has this shape. There are none if the model refuses it."""
        try:
            return [value.shape for value in self.optimized.program.prepare_outputs(self._shapes(position, shape))]
        except ArmnnException:
            return []

    def first_reader(self, position: int, shape: Shape) -> tuple[Graph, Value] | None:
        """The concrete graph of the first stage that reads an input, and that input's value in it."""
        self.output_shapes(position, shape)
        program = self.optimized.program
        for planner in program.planners:
            if program.inputs[position] in (read := planner.stage.graph.inputs) and (fitted := planner.latest):
                graph = fitted.graph
                return graph, graph.inputs[read.index(program.inputs[position])]
        return None

    def _shapes(self, position: int, shape: Shape) -> list[Shape]:
        return [shape if n == position else each.value.shape for n, each in enumerate(self.inputs)]

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """The results from the model's initial state, whatever ran before."""
        return self.run_in_turn([arrays])[0]

    def run_in_turn(self, calls: Iterable[Sequence[Array]]) -> list[list[Array]]:
        """The first call starts from the initial state, and each later one from the state that the last left."""
        network_id = self._runtime.LoadNetwork(self.optimized)[0] if self._has_state else self._id
        results = []
        try:
            for arrays in calls:
                tensors = make_output_tensors(self._infos)
                self._runtime.EnqueueWorkload(network_id, self._bound(arrays), tensors)
                results.append(workload_tensors_to_ndarray(tensors))
        finally:
            if self._has_state:
                self._runtime.UnloadNetwork(network_id)
        return results

    def repeatable(self, arrays: Sequence[Array]) -> Callable[[], object]:
        """One run for timing, on the same tensors each time."""
        inputs, outputs = self._bound(arrays), make_output_tensors(self._infos)
        return lambda: self._runtime.EnqueueWorkload(self._id, inputs, outputs)

    def _bound(self, arrays: Sequence[Array]) -> list[tuple[int, Array]]:
        return list(zip(self._input_ids, arrays, strict=True))


def _resize(parsed: Parsed, shapes: Mapping[str, Shape]) -> None:
    layers = [layer for layer in parsed.network.layers if layer.kind is InputLayer]
    for key, shape in shapes.items():
        layer = layers[input_position(str(key), parsed.inputs)]
        slot = layer.GetOutputSlot(0)
        slot.declared = slot.declared.like(tuple(shape))
        parsed.network.input_signatures.pop(layer.GetParameters().m_BindingId, None)
