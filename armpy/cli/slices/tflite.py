"""A TFLite subgraph, one operator at a time."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from armpy.cli.display import progress
from armpy.cli.slices.base import Compared, Other
from armpy.frontend.view import OperatorView, TensorView
from armpy.optimizer.placement import Preferences
from armpy.prediction.formats.tflite import TfLiteFile
from armpy.prediction.model import Engine, Model
from armpy.runtime.session import Session
from armpy.tflite.storage import HANDLE_TYPES
from armpy.tflite.subgraphs import TfLiteNetworks
from armpy.value import Array

_UNPACKING = ("DEQUANTIZE", "DENSIFY", "CAST")
_RANDOM = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")


def compare_tflite(file: TfLiteFile, model: Model, arrays: Sequence[Array], other: Other) -> Iterator[Compared]:
    ours = _Slices(file, model.engine)
    theirs = _Slices(file, other) if isinstance(other, Engine) else other
    tensors = dict(zip(ours.subgraph.inputs, arrays, strict=True))
    for op in progress(ours.operators, "Comparing"):
        results, backends = ours.run(op, tensors)
        wanted: Sequence[Array | None]
        if isinstance(theirs, _Slices):
            wanted = theirs.run(op, tensors)[0]
        else:
            wanted = [_if_comparable(tensor, theirs(tensor.number)) for tensor in op.outputs]
        quantized = any(t and t.value.is_constant and t.value.quantization for t in op.inputs[1:])
        for tensor, got, want in zip(op.outputs, results, wanted, strict=True):
            tensors[tensor.number] = got if want is None else want
            if want is not None and op.code not in _RANDOM:
                yield Compared(str(op), backends, tensor.value, got, want, quantized)


def _if_comparable(tensor: TensorView, shown: Any) -> Array | None:
    if shown is None or tensor.type_name in HANDLE_TYPES:
        return None
    return np.asarray(shown) if np.asarray(shown).dtype == tensor.value.dtype else None


class _Slices:
    """`operators` leaves out those that only unpack weights. Each runs with its reader, to which weights are constant.

    The operators share their state, so run each once, in order.
    """

    def __init__(self, file: TfLiteFile, engine: Engine) -> None:
        self.subgraph = file.subgraph(engine.signature)
        self.operators: list[OperatorView] = []
        self._networks, self._preferences = (
            TfLiteNetworks(file.model),
            Preferences(engine.backends, engine.by_backend()),
        )
        self._state: dict[Hashable, Any] = {}
        self._unpacked: dict[int, list[OperatorView]] = {}
        for op in self.subgraph.operators:
            if (
                op.code in _UNPACKING
                and not self._fed(op)
                and not any(t.number in self.subgraph.outputs for t in op.outputs)
            ):
                self._unpacked.update({tensor.number: self._with_unpacking(op) for tensor in op.outputs})
            else:
                self.operators.append(op)

    def run(self, op: OperatorView, tensors: Mapping[int, Array]) -> tuple[list[Array], list[str]]:
        """The results, and the backends that made them. `tensors` has the operator's inputs by number."""
        fed, part = self._fed(op), self.subgraph._replace(operators=self._with_unpacking(op))
        program = self._networks.program(part, fed, [tensor.number for tensor in op.outputs], self._preferences)
        results = Session(program, self._state).run([tensors[number] for number in fed])
        return results, sorted({record.backend for record in program.placement() if record.backend})

    def _fed(self, op: OperatorView) -> list[int]:
        computed = [t.number for t in op.inputs if t and not t.value.is_constant and not t.is_variable]
        return [number for number in dict.fromkeys(computed) if number not in self._unpacked]

    def _with_unpacking(self, op: OperatorView) -> list[OperatorView]:
        return [*(earlier for t in op.inputs if t for earlier in self._unpacked.get(t.number, ())), op]
