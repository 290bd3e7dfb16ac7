"""Each format's own engine, as a baseline for the commands that can use it if it is installed."""

from __future__ import annotations

import contextlib
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import click
import numpy as np

from armpy.errors import WrongTypeException
from armpy.frontend.view import TensorView
from armpy.prediction.formats.tflite import TfLiteFile
from armpy.prediction.model import Model
from armpy.tflite.storage import HANDLE_TYPES
from armpy.value import Array

_ONLY_FATAL_LOGS = 4


class Peer(ABC):
    name: str
    module: str
    package: str

    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def is_installed(cls) -> bool:
        return find_spec(cls.module) is not None

    def repeatable(self, arrays: Sequence[Array], threads: int) -> Callable[[], object]:
        """One run for timing. It goes from arrays to arrays, as armpy's does."""
        return self._guarded(lambda: self._timed(arrays, threads))

    def trace(self, arrays: Sequence[Array]) -> tuple[list[Array], Callable[[TensorView], Array | None]]:
        """A run on the plainest kernels: its results, and a look-up of the inner tensors that it shows."""
        return self._guarded(lambda: self._traced(arrays))

    def _guarded(self, action: Callable[[], Any]) -> Any:
        if not self.is_installed():
            raise click.UsageError(f"this needs {self.name}: pip install {self.package}")
        try:
            return action()
        except Exception as error:  # the peers' errors have no base in common
            raise click.ClickException(f"{self.name} cannot run the model: {error}") from error

    @abstractmethod
    def _timed(self, arrays: Sequence[Array], threads: int) -> Callable[[], object]: ...

    @abstractmethod
    def _traced(self, arrays: Sequence[Array]) -> tuple[list[Array], Callable[[TensorView], Array | None]]: ...


class LiteRt(Peer):
    name, module, package = "LiteRT", "ai_edge_litert", "ai-edge-litert"

    def results(self, arrays: Sequence[Array]) -> list[Array]:
        """Of a first run on the default kernels."""
        results: list[Array] = self._guarded(lambda: self._started(arrays, "xnnpack")[2])
        return results

    def _timed(self, arrays: Sequence[Array], threads: int) -> Callable[[], object]:
        return self._started(arrays, "xnnpack", num_threads=threads)[1]

    def _traced(self, arrays: Sequence[Array]) -> tuple[list[Array], Callable[[TensorView], Array | None]]:
        assert isinstance(self.model.file, TfLiteFile)
        subgraph = self.model.file.subgraph(self.model.signature).number
        interpreter, _, results = self._started(arrays, "reference", experimental_preserve_all_tensors=True)

        def inner(tensor: TensorView) -> Array | None:
            with contextlib.suppress(ValueError):
                array = np.asarray(interpreter.get_tensor(tensor.number, subgraph))
                return array if array.dtype == tensor.value.dtype and tensor.type_name not in HANDLE_TYPES else None
            return None

        return results, inner

    def _started(self, arrays: Sequence[Array], kernels: str, **options: Any) -> tuple[Any, Any, list[Array]]:
        """An interpreter that has run once, a call that runs it again, and the first results."""
        from armpy.conformance.compare import open_in_litert, run

        with warnings.catch_warnings(action="ignore"):
            interpreter = open_in_litert(bytes(self.model.file.data), kernels, **options)
        if self.model.signature is not None:
            runner = interpreter.get_signature_runner(self.model.signature)
            named = {each.value.name: x for each, x in zip(self.model.inputs, arrays, strict=True)}
            first = runner(**named)
            return interpreter, lambda: runner(**named), [first[value.name] for value in self.model.outputs]
        results = run(interpreter, arrays)
        inputs = [(detail["index"], x) for detail, x in zip(interpreter.get_input_details(), arrays, strict=True)]
        outputs = [detail["index"] for detail in interpreter.get_output_details() if 0 not in detail["shape"]]

        def call() -> object:
            for index, array in inputs:
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in outputs]

        return interpreter, call, results


class OnnxRuntime(Peer):
    name, module, package = "ONNX Runtime", "onnxruntime", "onnxruntime"

    def _timed(self, arrays: Sequence[Array], threads: int) -> Callable[[], object]:
        file: Any = self.model.file
        session, named = self._session(file.source, intra_op_num_threads=threads), self._named(arrays)
        session.run(None, named)
        return lambda: session.run(None, named)

    def _traced(self, arrays: Sequence[Array]) -> tuple[list[Array], Callable[[TensorView], Array | None]]:
        """Every node's results become outputs. A tensor inside a function has a name of the function's, not its own."""
        from onnxruntime import GraphOptimizationLevel

        from armpy.onnx.arrays import to_array

        file: Any = self.model.file
        proto, tensors = file.whole(), file.model.subgraph(0).tensors
        uses, outputs = Counter(tensor.value.name for tensor in tensors), [each.name for each in proto.graph.output]
        for name in {name for node in proto.graph.node for name in node.output if name and uses[name] == 1} - {
            *outputs
        }:
            proto.graph.output.add(name=name)
        level = GraphOptimizationLevel.ORT_DISABLE_ALL
        results = self._session(proto.SerializeToString(), graph_optimization_level=level).run(
            None, self._named(arrays)
        )
        shown = {each.name: result for each, result in zip(proto.graph.output, results, strict=True)}

        def inner(tensor: TensorView) -> Array | None:
            name, dtype = tensor.value.name, tensor.value.dtype
            with contextlib.suppress(WrongTypeException):
                return to_array(shown[name], dtype, name) if name in shown and uses[name] == 1 else None
            return None

        return [to_array(shown[value.name], value.dtype, value.name) for value in self.model.outputs], inner

    def _named(self, arrays: Sequence[Array]) -> dict[str, Any]:
        from armpy.onnx.arrays import from_array

        return {each.value.name: from_array(x, x.dtype) for each, x in zip(self.model.inputs, arrays, strict=True)}

    def _session(self, source: Any, **settings: Any) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        for name, setting in (settings | {"log_severity_level": _ONLY_FATAL_LOGS}).items():
            setattr(options, name, setting)
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


PEERS: dict[str, type[Peer]] = {"TFLite": LiteRt, "ONNX": OnnxRuntime}


def peer_of(model: Model) -> Peer | None:
    return PEERS[model.file.format](model) if model.file.format in PEERS else None
