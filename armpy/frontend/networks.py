"""Build a network from each subgraph of a model."""

from __future__ import annotations

from collections.abc import Sequence

from armpy.errors import ParseException
from armpy.frontend.translation import Translations, Translator
from armpy.frontend.view import ModelView, OperatorView, SubgraphView, TensorView
from armpy.layers.boundary import Constant, Input, Output
from armpy.limits import MAX_INLINED_OPERATORS, MAX_SUBGRAPH_NESTING
from armpy.network.network import INetwork
from armpy.network.slots import IOutputSlot
from armpy.optimizer.placement import Preferences
from armpy.optimizer.program import Program
from armpy.value import Value, is_concrete


class Networks:
    """A model's subgraphs as networks. An input's or output's binding id is its position.

    With `stand_ins`, an operator that has no translation becomes a StandIn layer. `is_shown` is the Translator's.
    """

    translations: Translations
    """Each format's subclass sets them."""
    translator_type = Translator

    def __init__(self, model: ModelView, stand_ins: bool = False, is_shown: bool = False) -> None:
        self._is_shown = is_shown
        self.model, self.source = model, model.source()
        self._stand_ins = stand_ins
        self.variable_ids: dict[tuple[str, str], int] = {}
        self._shared: dict[int, INetwork] = {}
        self._inlined = 0
        self._building: list[int] = []

    def shared(self, number: int) -> INetwork:
        """The one network for a subgraph, whichever operators call it."""
        if number not in self._shared:
            subgraph = self.model.subgraph(number)
            self._shared[number] = self.build(subgraph, subgraph.inputs, subgraph.outputs)
        return self._shared[number]

    def build(self, subgraph: SubgraphView, inputs: Sequence[int], outputs: Sequence[int]) -> INetwork:
        """A new network that takes and gives these tensors."""
        network = INetwork()
        network.declared_shapes_bind, network.origin = False, (self.source, subgraph.number)
        translator = self.translator_type(network, self, subgraph.number, self._is_shown)
        for position, number in enumerate(inputs):
            translator.add_input(position, subgraph.tensors[number])
        self.translate(subgraph, translator)
        for position, number in enumerate(outputs):
            translator.add_output(position, subgraph.tensors[number])
        return network

    def program(
        self, subgraph: SubgraphView, inputs: Sequence[int], outputs: Sequence[int], on: Preferences
    ) -> Program:
        """The same as a program."""
        name = subgraph.number, tuple(inputs), tuple(outputs)

        def built() -> Program:
            network = self.build(subgraph, *name[1:])
            program = Program(network, on)
            dismantle(network)
            return program

        program: Program = on.saved.program(self.source, name, on, built) if on.saved else built()
        return program

    def operators(self, number: int) -> Sequence[OperatorView]:
        return self.model.subgraph(number).operators

    def inline(self, number: int, caller: Translator, op: OperatorView) -> Sequence[IOutputSlot] | None:
        """Add a subgraph's layers in place of the operator that calls it, and return its outputs.

        Returns None if the two describe a tensor differently, or if the model has inlined its fill.
        """
        subgraph = self.model.subgraph(number)
        inner = [[subgraph.tensors[index] for index in side] for side in (subgraph.inputs, subgraph.outputs)]
        if list(map(_types, inner)) != [_types(op.inputs), _types(op.outputs)] or self._inlined > MAX_INLINED_OPERATORS:
            return None
        self._inlined += len(subgraph.operators)
        translator = self.translator_type(caller.network, self, number, self._is_shown)
        translator.slots.update(zip(subgraph.inputs, map(caller.slot, filter(None, op.inputs)), strict=True))
        self.translate(subgraph, translator)
        return list(map(translator.slot, inner[1]))

    def describe_unsupported(self) -> str:
        """The error that lists all of the model's operators that have no translation."""
        raise NotImplementedError

    def operators_to_translate(self, subgraph: SubgraphView) -> Sequence[OperatorView]:
        return subgraph.operators

    def translate(self, subgraph: SubgraphView, translator: Translator) -> None:
        if not self._stand_ins and any(op.code not in self.translations for op in subgraph.operators):
            raise ParseException(self.describe_unsupported())
        if subgraph.number in self._building or len(self._building) > MAX_SUBGRAPH_NESTING:
            raise ParseException(f"subgraph {subgraph.number} calls itself, or is over {MAX_SUBGRAPH_NESTING} deep")
        self._building.append(subgraph.number)
        try:
            for op in self.operators_to_translate(subgraph):
                translator.translate(op)
        finally:
            self._building.pop()


def dismantle(network: INetwork) -> None:
    """Cut the cycles of a network that has served, or they would keep its weights until a collection."""
    for layer in network.layers:
        for slot in layer.output_slots:
            slot.connections.clear()
        layer.input_slots, layer.output_slots = [], []


def _types(tensors: Sequence[TensorView | None]) -> list[object]:
    return [tensor and (tensor.value.dtype, tensor.value.quantization) for tensor in tensors]


def inferred_slots(network: INetwork) -> dict[IOutputSlot, Value]:
    """What each computed slot gives for the declared input shapes, except where its shape depends on data."""
    slots = [slot for layer in network.layers if layer.kind not in (Input, Constant) for slot in layer.output_slots]
    probed = INetwork()
    probed.declared_shapes_bind = False
    probed.layers = [layer for layer in network.layers if layer.kind is not Output]
    for position, slot in enumerate(slots):
        slot.Connect(probed.AddOutputLayer(position).input_slots[0])
    try:
        program = Program(probed, Preferences(["CpuRef"], {}))
    finally:
        for slot in slots:
            slot.connections.pop()
    values = program.prepare_outputs([value.shape for value in program.inputs])
    return {slot: value.like() for slot, value in zip(slots, values, strict=True) if is_concrete(value.shape)}
