""".tflite files."""

from __future__ import annotations

from armpy.prediction.formats.base import Contents, ModelFile, Parsed
from armpy.prediction.formats.tflite_metadata import read_metadata
from armpy.prediction.metadata import Metadata
from armpy.tflite import reader
from armpy.tflite.subgraphs import TfLiteNetworks
from armpy.value import Value


class TfLiteFile(ModelFile):
    format = "TFLite"

    def __init__(self, data: bytes | memoryview) -> None:
        self.model = reader.Model(data)
        super().__init__(self.model.data)
        signatures = self.model.signatures.items()
        self.signatures = {key: {"inputs": [*s.inputs], "outputs": [*s.outputs]} for key, s in signatures}

    def subgraph(self, signature: str | None) -> reader.Subgraph:
        return self.model.subgraph(0 if signature is None else self.model.signatures[signature].subgraph)

    def parse(self, signature: str | None) -> Parsed:
        network = TfLiteNetworks(self.model, is_shown=True).whole(self.subgraph(signature))
        return Parsed(network, *([value.name for value in side] for side in self._ends(signature)))

    def contents(self, signature: str | None) -> Contents:
        subgraphs = list(map(self.model.subgraph, range(self.model.subgraph_count)))
        values = [tensor.value for subgraph in subgraphs for tensor in subgraph.tensors]
        inputs, outputs = self._ends(signature)
        operators = [op.code for subgraph in subgraphs for op in subgraph.operators]
        return Contents(inputs, outputs, operators, sum(v.nbytes for v in values if v.is_constant), len(subgraphs))

    def metadata(self, signature: str | None) -> Metadata:
        return read_metadata(self.model, self.subgraph(signature).number)

    def _ends(self, signature: str | None) -> list[list[Value]]:
        """The inputs and the outputs, under the signature's names for them."""
        subgraph, ends = self.subgraph(signature), []
        for side in ("inputs", "outputs"):
            named = {} if signature is None else getattr(self.model.signatures[signature], side)
            names = {number: name for name, number in named.items()}
            values = [(number, subgraph.tensors[number].value) for number in getattr(subgraph, side)]
            ends.append([Value(v.shape, v.dtype, v.quantization, names.get(number, v.name)) for number, v in values])
        return ends
