"""A model's main graph as a program, run on a user's values by name."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from armpy._kernels.copies import copy_of
from armpy.errors import WrongSizeException
from armpy.layers.containers import as_dicts
from armpy.onnx.arrays import from_array, to_array
from armpy.onnx.binding import OrtValue
from armpy.onnx.networks import OnnxNetworks
from armpy.onnx.operators.features import class_labels
from armpy.onnx.reader import Model
from armpy.optimizer.placement import Preferences
from armpy.runtime.session import Session
from armpy.runtime.tasks import Workspace
from armpy.value import Array, Shape, Value, container_of, fits, is_concrete


class _OwningSession(Session):
    """Its results are never an input, a constant or each other, as those of a native call never are."""

    def _run_tasks(self, inputs: Sequence[Array], workspace: Workspace) -> list[Array]:
        return list(map(copy_of, super()._run_tasks(inputs, workspace)))


class Entry:
    """Any number of threads may call it."""

    def __init__(self, model: Model, preferences: Preferences, state: dict[Hashable, Any]) -> None:
        graph = model.subgraph(0)
        self.inputs = [graph.tensors[number].value for number in graph.inputs]
        self.output_types = [graph.tensors[number].value.dtype for number in graph.outputs]
        # The dicts of a last ZipMap are made here, which leaves a program that can run natively.
        zips = {op.outputs[0].number: op for op in graph.operators if op.code == "ai.onnx.ml.ZipMap" and op.outputs}
        self._keys = {position: class_labels(zips[n].options) for position, n in enumerate(graph.outputs) if n in zips}
        outputs = [scores.number if n in zips and (scores := zips[n].inputs[0]) else n for n in graph.outputs]
        program = OnnxNetworks(model).program(graph, graph.inputs, outputs, preferences)
        self.session = _OwningSession(program, state)
        if all(is_concrete(value.shape) for value in self.inputs):
            self.session.load()
        self._has_objects = any(dtype.hasobject for dtype in self.output_types)
        # Each input's name, the type that needs no conversion, and the latest shape that was found to fit.
        self._checked: list[list[Any]] = [
            [v.name, None if v.dtype.hasobject else v.dtype, None, v] for v in self.inputs
        ]

    def run(self, feed: Mapping[str, Any], into: Sequence[Any] | None = None) -> list[Any]:
        arrays = []
        for entry in self._checked:
            name, dtype, shape, value = entry
            array = feed.get(name)
            if type(array) is not np.ndarray or dtype is None or array.dtype != dtype or array.shape != shape:
                array = self._converted(feed, value)
                if fits(array.shape, value.shape):
                    entry[2] = array.shape
                else:
                    array = _as_scalar(array, value)
            arrays.append(array)
        results: list[Any] = self.session.run(arrays, into)
        if not self._has_objects:
            return results
        for position, dtype in enumerate(self.output_types):
            if position in self._keys:
                results[position] = as_dicts(results[position], self._keys[position])
            elif dtype.hasobject:
                results[position] = from_array(results[position], dtype)
        return results

    def _converted(self, feed: Mapping[str, Any], value: Value) -> Array:
        if value.name not in feed and container_of(value.dtype) != "optional":
            missing = [v.name for v in self.inputs if v.name not in feed and container_of(v.dtype) != "optional"]
            raise WrongSizeException(f"Required inputs ({missing}) are missing from input feed ({list(feed)}).")
        given = feed.get(value.name)
        return to_array(given.contents if isinstance(given, OrtValue) else given, value.dtype, value.name)


def _as_scalar(array: Array, declared: Value) -> Array:
    """ONNX Runtime lets any shape through where a scalar is declared, and scripts give those as [1]."""
    if declared.shape == () and array.size == 1:
        return array.reshape(())
    raise WrongSizeException(_describe_misfit(declared.name, array.shape, declared.shape))


def _describe_misfit(name: str, shape: Shape, declared: Shape) -> str:
    problem = "Got invalid dimensions" if len(shape) == len(declared) else "Invalid rank"
    return f"{problem} for input: {name!r}. Got: {list(shape)} Expected: {[n if n >= 0 else None for n in declared]}"
