"""Translate a run of LiteRT's nodes into a network."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NoReturn

from armpy.errors import ParseException
from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView, TensorView
from armpy.network.network import INetwork
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import TRANSLATIONS


class _NoSubgraphs:
    translations = TRANSLATIONS
    variable_ids: dict[tuple[str, str], int] = {}

    def shared(self, *_: object) -> NoReturn:
        raise ParseException("LiteRT does not show subgraphs to a delegate")

    operators = inline = shared


class NodeNetwork(Translator):
    """`inputs` and `outputs` list the tensors at each binding id.

    LiteRT keeps the state, so a variable tensor is an input, and one that is written is also in `updated`.
    Those follow the other outputs.
    """

    def __init__(self, operators: Sequence[OperatorView], outputs: Iterable[TensorView]) -> None:
        super().__init__(INetwork(), _NoSubgraphs())
        self.network.declared_shapes_bind = False
        self.inputs: list[TensorView] = []
        self.outputs = list(outputs)
        self.updated: dict[int, TensorView] = {}
        for op in operators:
            for tensor in op.inputs:
                if tensor and not tensor.value.is_constant and tensor.number not in self.slots:
                    self.add_input(len(self.inputs), tensor)
                    self.inputs.append(tensor)
            self.translate(op)
        for position, tensor in enumerate([*self.outputs, *self.updated.values()]):
            self.add_output(position, tensor)

    def update(self, variable: TensorView, contents: IOutputSlot) -> None:
        self.updated[variable.number] = variable
        self.slots[variable.number] = contents
