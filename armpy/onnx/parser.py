"""Arm NN's ONNX parser."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import onnx
from google.protobuf import text_format

from armpy.errors import InvalidArgumentException, LayerValidationException, ParseException
from armpy.frontend.files import read_file, unchanging
from armpy.frontend.networks import inferred_slots
from armpy.layers.boundary import Output
from armpy.network.network import INetwork
from armpy.onnx.files import ModelFile
from armpy.onnx.networks import OnnxNetworks
from armpy.onnx.reader import Model, declared_shape
from armpy.tensor import TensorInfo
from armpy.value import UNKNOWN_SHAPE, Value, fits, is_concrete

Shapes: TypeAlias = Mapping[str, Iterable[int]] | None


class IOnnxParser:
    """The `Get...` methods describe the model that was parsed last.

    `inputShapes` fixes, by name, sizes that the model leaves free. One that stays free is -1, and may change by call.
    """

    def __init__(self) -> None:
        self._bindings: dict[str, dict[str, tuple[int, Value]]] = {}

    def CreateNetworkFromBinaryFile(self, graphFile: str | os.PathLike[str], inputShapes: Shapes = None) -> INetwork:
        self._bindings = {}
        return self._parse(ModelFile(graphFile), inputShapes)

    def CreateNetworkFromBinary(self, binaryContent: bytes, inputShapes: Shapes = None) -> INetwork:
        self._bindings = {}
        return self._parse(ModelFile(unchanging(binaryContent)), inputShapes)

    def CreateNetworkFromTextFile(self, graphFile: str | os.PathLike[str], inputShapes: Shapes = None) -> INetwork:
        return self.CreateNetworkFromString(bytes(read_file(graphFile)), inputShapes)

    def CreateNetworkFromString(self, protoText: str | bytes, inputShapes: Shapes = None) -> INetwork:
        """From protobuf's text format."""
        self._bindings = {}
        try:
            proto = text_format.Parse(protoText, onnx.ModelProto())
        except (text_format.Error, ValueError, RecursionError) as error:
            raise ParseException(f"the text is no ONNX model: {error}") from error
        return self.CreateNetworkFromBinary(proto.SerializeToString(), inputShapes)

    def GetNetworkInputBindingInfo(self, name: str) -> tuple[int, TensorInfo]:
        return self._binding("input", name)

    def GetNetworkOutputBindingInfo(self, name: str) -> tuple[int, TensorInfo]:
        """The shape is the inferred one, or the declared one where it depends on data or on a free size."""
        return self._binding("output", name)

    def _binding(self, side: str, name: str) -> tuple[int, TensorInfo]:
        if not self._bindings:
            raise ParseException("no model has been parsed; call CreateNetworkFromBinaryFile first")
        if name not in self._bindings[side]:
            raise ParseException(f"the model has no {side} named {name!r}; it has {list(self._bindings[side])}")
        position, value = self._bindings[side][name]
        return position, TensorInfo.from_value(value)

    def _parse(self, file: ModelFile, shapes: Shapes) -> INetwork:
        model = Model(file)
        graph = model.subgraph(0)
        inputs = {graph.tensors[number].value.name: graph.tensors[number].value for number in graph.inputs}
        _fix_shapes(inputs, shapes or {})
        network = OnnxNetworks(model).main_network()
        try:
            values = inferred_slots(network)
        except (LayerValidationException, InvalidArgumentException) as error:
            raise ParseException(f"the model is not valid: {error}") from error
        for slot, value in values.items():
            slot.declared = value
        slots = [layer.input_slots[0].source for layer in network.layers if layer.kind is Output]
        outputs = {}
        for position, (declared, source) in enumerate(zip(file.proto.graph.output, filter(None, slots), strict=True)):
            shape = declared_shape(declared) if source.declared.shape == UNKNOWN_SHAPE else source.declared.shape
            outputs[declared.name] = position, source.declared.like(shape)
        self._bindings = {"input": {v.name: (n, v.like()) for n, v in enumerate(inputs.values())}, "output": outputs}
        return network


def _fix_shapes(inputs: Mapping[str, Value], shapes: Mapping[str, Iterable[int]]) -> None:
    for name, sizes in shapes.items():
        if name not in inputs:
            raise ParseException(f"the model has no input named {name!r}; it has {list(inputs)}")
        shape = tuple(map(int, sizes))
        if not (is_concrete(shape) and fits(shape, inputs[name].shape)):
            raise ParseException(f"input {name!r} has shape {list(inputs[name].shape)}, and cannot be {list(shape)}")
        inputs[name].shape = shape
