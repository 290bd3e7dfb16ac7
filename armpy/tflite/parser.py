"""Arm NN's TFLite parser."""

from __future__ import annotations

import os
from collections.abc import Sequence

from armpy.errors import InvalidArgumentException, LayerValidationException, ParseException
from armpy.frontend.files import read_file, unchanging
from armpy.frontend.networks import inferred_slots
from armpy.layers.boundary import Output
from armpy.layers.descriptor import Descriptor
from armpy.network.network import INetwork
from armpy.tensor import TensorInfo
from armpy.tflite.reader import Model, Subgraph
from armpy.tflite.subgraphs import TfLiteNetworks


class TfLiteParserOptions(Descriptor):
    m_StandInLayerForUnsupported: bool = False
    m_InferAndValidate: bool = False
    """Refuse an invalid layer while parsing. Otherwise `Optimize` does. Shapes are inferred either way."""
    m_AllowExpandedDims: bool = False
    """It changes nothing: a recorded shape never has to match the inferred one."""


class ITfLiteParser:
    """The `Get...` methods describe the model that was parsed last."""

    def __init__(self, options: TfLiteParserOptions | None = None) -> None:
        self._options = TfLiteParserOptions() if options is None else options.replace()
        self._networks: TfLiteNetworks | None = None
        self._output_infos: dict[int, list[TensorInfo]] = {}

    def CreateNetworkFromBinaryFile(self, graphFile: str | os.PathLike[str], subgraphId: int = 0) -> INetwork:
        return self._parse(read_file(graphFile), subgraphId)

    def CreateNetworkFromBinary(self, binaryContent: bytes, subgraphId: int = 0) -> INetwork:
        return self._parse(unchanging(binaryContent), subgraphId)

    def GetSubgraphCount(self) -> int:
        return self._parsed().model.subgraph_count

    def GetSubgraphInputTensorNames(self, subgraphId: int) -> tuple[str, ...]:
        subgraph = self._parsed().model.subgraph(subgraphId)
        return _names(subgraph, subgraph.inputs)

    def GetSubgraphOutputTensorNames(self, subgraphId: int) -> tuple[str, ...]:
        subgraph = self._parsed().model.subgraph(subgraphId)
        return _names(subgraph, subgraph.outputs)

    def GetNetworkInputBindingInfo(self, subgraphId: int, name: str) -> tuple[int, TensorInfo]:
        position = _position(name, self.GetSubgraphInputTensorNames(subgraphId), "input")
        subgraph = self._parsed().model.subgraph(subgraphId)
        return position, TensorInfo.from_value(subgraph.tensors[subgraph.inputs[position]].value.like())

    def GetNetworkOutputBindingInfo(self, subgraphId: int, name: str) -> tuple[int, TensorInfo]:
        """The shape is the inferred one, or the recorded one where it depends on data."""
        position = _position(name, self.GetSubgraphOutputTensorNames(subgraphId), "output")
        if subgraphId not in self._output_infos:
            self._create(subgraphId)
        return position, TensorInfo(self._output_infos[subgraphId][position])

    def _parsed(self) -> TfLiteNetworks:
        if self._networks is None:
            raise ParseException("no model has been parsed; call CreateNetworkFromBinaryFile first")
        return self._networks

    def _parse(self, data: bytes | memoryview, number: int) -> INetwork:
        self._networks, self._output_infos = None, {}
        self._networks = TfLiteNetworks(Model(data), self._options.m_StandInLayerForUnsupported, is_shown=True)
        return self._create(number)

    def _create(self, number: int) -> INetwork:
        network = self._parsed().whole(self._parsed().model.subgraph(number))
        try:
            values = inferred_slots(network)
        except (LayerValidationException, InvalidArgumentException) as error:
            if self._options.m_InferAndValidate and isinstance(error, LayerValidationException):
                raise ParseException(f"the model is not valid: {error}") from error
            values = {}  # the recorded shapes stay, and Optimize reports a layer that is wrong or that nothing runs
        for slot, value in values.items():
            slot.declared = value
        outputs = [layer.input_slots[0].source for layer in network.layers if layer.kind is Output]
        self._output_infos[number] = [TensorInfo.from_value(slot.declared.like()) for slot in outputs if slot]
        return network


def _names(subgraph: Subgraph, numbers: Sequence[int]) -> tuple[str, ...]:
    return tuple(subgraph.tensors[number].value.name for number in numbers)


def _position(name: str, names: Sequence[str], side: str) -> int:
    if name not in names:
        raise ParseException(f"the subgraph has no {side} named {name!r}; it has {list(names)}")
    return names.index(name)
