"""Build networks from an ONNX model's subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from armpy.frontend.networks import Networks
from armpy.frontend.translation import Source, Subgraphs, Translator
from armpy.frontend.view import OperatorView, SubgraphView, TensorView
from armpy.layers.conversion import NO_SATURATION, Cast
from armpy.network.network import INetwork
from armpy.network.slots import IOutputSlot
from armpy.onnx.datatypes import DType, working_type
from armpy.onnx.fusions import fused_operators
from armpy.onnx.registry import TRANSLATIONS
from armpy.onnx.subgraph import Subgraph
from armpy.value import UNKNOWN_SHAPE, Value, is_concrete


class OnnxTranslator(Translator):
    """Its slots have working types. Only the main graph's inputs and outputs have the model's own."""

    def __init__(
        self, network: INetwork, subgraphs: Subgraphs, subgraph_number: int = 0, is_shown: bool = False
    ) -> None:
        super().__init__(network, subgraphs, subgraph_number, is_shown)
        network.sizes_vary = True

    def add_input(self, position: int, tensor: TensorView) -> None:
        super().add_input(position, tensor)
        slot, working = self.slots[tensor.number], Value(UNKNOWN_SHAPE, working_type(tensor.value.dtype))
        if self.subgraph_number:
            slot.declared = working
        elif working.dtype != tensor.value.dtype:
            (self.slots[tensor.number],) = self.add(Cast, NO_SATURATION, [slot], [working])

    def add_output(self, position: int, tensor: TensorView) -> None:
        slot = self.slot(tensor)
        if not self.subgraph_number and slot.declared.dtype != tensor.value.dtype:
            (slot,) = self.add(Cast, NO_SATURATION, [slot], [tensor.value.like(UNKNOWN_SHAPE)])
        slot.Connect(self.network.AddOutputLayer(position, tensor.value.name).input_slots[0])

    def constant(self, source: Source) -> Value | None:
        found = super().constant(source)
        return found and _working(found)

    def slot(self, source: TensorView | IOutputSlot | Value) -> IOutputSlot:
        return super().slot(_working(source) if isinstance(source, Value) else source)

    def follows_shapes(self, tensor: TensorView | None) -> bool:
        subgraph = cast(Subgraph, cast(OnnxNetworks, self.subgraphs).model.subgraph(self.subgraph_number))
        return tensor is not None and tensor.number in subgraph.follows_shapes

    def call(self, body: Subgraph, inputs: Sequence[IOutputSlot]) -> list[IOutputSlot]:
        """Add a body's layers to this network, and return its outputs."""
        translator = OnnxTranslator(self.network, self.subgraphs, body.number)
        translator.slots.update(zip(body.inputs, inputs, strict=True))
        cast(OnnxNetworks, self.subgraphs).translate(body, translator)
        return [translator.slot(body.tensors[number]) for number in body.outputs]

    def nested(
        self, types: Sequence[DType], build: Callable[[OnnxTranslator, list[IOutputSlot]], list[IOutputSlot]]
    ) -> INetwork:
        """A network for the present operator to call. `build` gets its translator and inputs, and gives its outputs."""
        network = INetwork()
        network.declared_shapes_bind = False
        translator = OnnxTranslator(network, self.subgraphs, self.subgraph_number)
        translator._name = self._name
        inputs = [network.AddInputLayer(position).output_slots[0] for position in range(len(types))]
        for slot, dtype in zip(inputs, types, strict=True):
            slot.declared = Value(UNKNOWN_SHAPE, dtype)
        for position, slot in enumerate(build(translator, inputs)):
            slot.Connect(network.AddOutputLayer(position).input_slots[0])
        return network


def _working(constant: Value) -> Value:
    """Weights of 16 bits stay narrow where they are stored."""
    dtype = working_type(constant.dtype)
    if dtype is constant.dtype:
        return constant
    stored = constant.stored if constant.dtype.char == "e" else constant.data.astype(dtype)
    return Value(constant.shape, dtype, name=constant.name, stored=stored)


class OnnxNetworks(Networks):
    translations = TRANSLATIONS
    translator_type = OnnxTranslator

    def main_network(self) -> INetwork:
        """For IRuntime, which lets the inputs' free sizes change."""
        graph = self.model.subgraph(0)
        network = self.build(graph, graph.inputs, graph.outputs)
        shapes = [graph.tensors[number].value.shape for number in graph.inputs]
        network.input_signatures = {position: shape for position, shape in enumerate(shapes) if not is_concrete(shape)}
        return network

    def operators_to_translate(self, subgraph: SubgraphView) -> Sequence[OperatorView]:
        assert isinstance(subgraph, Subgraph)
        return fused_operators(subgraph)
