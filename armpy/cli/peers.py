"""Each format's own engine, as a baseline for the commands that can use it if it is installed."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import click

from armpy.prediction.formats.tflite import TfLiteFile
from armpy.prediction.model import Model
from armpy.value import Array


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

    def trace(self, arrays: Sequence[Array]) -> tuple[list[Array], Callable[[Any], Array | None]]:
        """A run on the plainest kernels: its results, and a look-up of inner tensors by the format's number or name."""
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
    def _traced(self, arrays: Sequence[Array]) -> tuple[list[Array], Callable[[Any], Array | None]]: ...


class LiteRt(Peer):
    name, module, package = "LiteRT", "ai_edge_litert", "ai-edge-litert"

    def _timed(self, arrays: Sequence[Array], threads: int) -> Callable[[], object]:
        return self._started(arrays, "xnnpack", num_threads=threads)[1]

    def _traced(self, arrays: Sequence[Array]) -> tuple[list[Array], Callable[[Any], Array | None]]:
        assert isinstance(self.model.file, TfLiteFile)
        subgraph = self.model.file.subgraph(self.model.signature).number
        interpreter, _, results = self._started(arrays, "reference", experimental_preserve_all_tensors=True)

        def inner(number: int) -> Any:
            try:
                return interpreter.get_tensor(number, subgraph)
            except ValueError:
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


PEERS: dict[str, type[Peer]] = {"TFLite": LiteRt}


def peer_of(model: Model) -> Peer | None:
    return PEERS[model.file.format](model) if model.file.format in PEERS else None
