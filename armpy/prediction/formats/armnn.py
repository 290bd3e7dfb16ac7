""".armnn files."""

from __future__ import annotations

from armpy.armnn.reader import read_network
from armpy.layers.boundary import Constant, Input, Output
from armpy.network.network import INetwork
from armpy.prediction.formats.base import Contents, ModelFile, Parsed
from armpy.value import Value


class ArmnnFile(ModelFile):
    format = "Arm NN"

    def __init__(self, data: bytes | memoryview) -> None:
        super().__init__(data)
        self._network = read_network(data)

    def parse(self, signature: str | None) -> Parsed:
        network = read_network(self.data)
        return Parsed(network, *([value.name for value in side] for side in _ends(network)))

    def contents(self, signature: str | None) -> Contents:
        layers = self._network.layers
        operators = [layer.type for layer in layers if layer.kind not in (Input, Output, Constant)]
        size = sum(tensor.GetNumBytes() for layer in layers for tensor in layer.GetConstantTensorsByRef())
        inputs, outputs = _ends(self._network)
        return Contents(inputs, outputs, operators, size)


def _ends(network: INetwork) -> list[list[Value]]:
    """The inputs and the outputs, under their layers' names."""
    ends: dict[type, list[Value]] = {Input: [], Output: []}
    for layer in network.layers:
        if layer.kind in ends:
            value = (layer.output_slots or layer.input_slots)[0].declared
            name = layer.name or f"{layer.type.lower()}_{layer.GetParameters().m_BindingId}"
            ends[layer.kind].append(Value(value.shape, value.dtype, value.quantization, name))
    return list(ends.values())
