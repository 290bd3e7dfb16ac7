""".onnx files."""

from __future__ import annotations

import functools
import os
from typing import Any

import onnx

from armpy.errors import ParseException
from armpy.frontend.files import read_file
from armpy.onnx import files, reader
from armpy.onnx.datatypes import from_type_proto
from armpy.onnx.networks import OnnxNetworks
from armpy.prediction.formats.base import Contents, ModelFile, Parsed
from armpy.prediction.formats.properties import read_properties
from armpy.prediction.metadata import Metadata
from armpy.value import UNKNOWN_TYPE, Value


class OnnxFile(ModelFile):
    format = "ONNX"

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        self.source, self._file = source, files.ModelFile(source)

    @functools.cached_property
    def data(self) -> bytes | memoryview:  # type: ignore[override]
        """The reader keeps only the weights, and few commands need the rest."""
        return self.source if isinstance(self.source, bytes) else read_file(self.source)

    @functools.cached_property
    def model(self) -> reader.Model:
        return reader.Model(self._file)

    def parse(self, signature: str | None) -> Parsed:
        graph = self.model.subgraph(0)
        network = OnnxNetworks(self.model).main_network()
        inputs = [graph.tensors[number].value for number in graph.inputs]
        return Parsed(network, [each.name for each in inputs], [each.name for each in self._file.proto.graph.output])

    def contents(self, signature: str | None) -> Contents:
        graph = self._file.proto.graph
        constants = {tensor.name: array.nbytes for tensor, array in self._file.initializers()}
        inputs = [_declared(each) for each in graph.input if each.name not in constants]
        graphs = [graph]
        for each in graphs:
            graphs += [given.g for node in each.node for given in node.attribute if given.HasField("g")]
        operators = [node.op_type for each in graphs for node in each.node]
        return Contents(inputs, list(map(_declared, graph.output)), operators, sum(constants.values()), len(graphs))

    def metadata(self, signature: str | None) -> Metadata:
        metadata = Metadata()
        read_properties(self.properties(), metadata)
        return metadata

    def properties(self) -> dict[str, str]:
        return {each.key: each.value for each in self._file.proto.metadata_props}

    def standalone(self) -> bytes:
        if not any(map(onnx.external_data_helper.uses_external_data, self._file.proto.graph.initializer)):
            return super().standalone()
        whole = self.whole()
        if whole.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
            raise ParseException("with its external data, the model is past the 2 GB that a batch can hold")
        return bytes(whole.SerializeToString())

    def whole(self) -> Any:
        """A new protobuf message, with the main graph's weights inside it."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self._file.proto)
        for copy, (tensor, array) in zip(proto.graph.initializer, self._file.initializers(), strict=True):
            copy.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
        return proto


def _declared(info: Any) -> Value:
    dtype = from_type_proto(info.type)
    return Value(reader.declared_shape(info), UNKNOWN_TYPE if dtype is None else dtype, name=info.name)
