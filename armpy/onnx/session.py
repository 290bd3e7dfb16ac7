"""ONNX Runtime's InferenceSession, on armpy's engine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import armpy.backends.cpu
import armpy.backends.ref  # noqa: F401 - the default backends load with the module, not with the first model
from armpy._kernels.engine import THREAD_LIMIT
from armpy.backends.registry import DEFAULT_BACKENDS
from armpy.onnx.arrays import from_array, to_array
from armpy.onnx.networks import OnnxNetworks
from armpy.onnx.options import RunOptions, SessionOptions
from armpy.onnx.reader import Model
from armpy.optimizer.placement import Placement, Preferences
from armpy.runtime.session import Session


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        *,
        backends: Iterable[object] | None = None,
    ) -> None:
        self._model = Model(path_or_bytes)
        threads = min(sess_options.intra_op_num_threads if sess_options else 0, THREAD_LIMIT)
        preferences = Preferences(
            DEFAULT_BACKENDS if backends is None else backends, {"CpuAcc": {"NumberOfThreads": threads}}
        )
        graph = self._model.subgraph(0)
        self._session = Session(OnnxNetworks(self._model).program(graph, graph.inputs, graph.outputs, preferences))
        self._inputs = [graph.tensors[number].value for number in graph.inputs]
        self._outputs = [graph.tensors[number].value for number in graph.outputs]
        self.input_names = [value.name for value in self._inputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        results = self._session.run([to_array(input_feed.get(v.name), v.dtype, v.name) for v in self._inputs])
        names = [output.name for output in self._model.file.proto.graph.output]
        wanted = map(names.index, output_names) if output_names else range(len(names))
        return [from_array(results[position], self._outputs[position].dtype) for position in wanted]

    def placement(self) -> list[Placement]:
        return self._session.program.placement()
