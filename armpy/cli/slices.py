"""Run a model one operator at a time, each on inputs of the caller's choice."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from armpy.frontend.view import OperatorView
from armpy.optimizer.placement import Preferences
from armpy.runtime.session import Session
from armpy.tflite import reader
from armpy.tflite.subgraphs import TfLiteNetworks
from armpy.value import Array

_UNPACKING = ("DEQUANTIZE", "DENSIFY", "CAST")


class Slices:
    """`operators` leaves out those that only unpack weights. Each runs with its reader, to which weights are constant.

    The operators share their state, so run each once, in order.
    """

    def __init__(self, model: reader.Model, preferences: Preferences) -> None:
        self.subgraph = model.subgraph(0)
        self.operators: list[OperatorView] = []
        self._networks, self._preferences = TfLiteNetworks(model), preferences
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
