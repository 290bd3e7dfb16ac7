"""Arm NN's deserializer."""

from __future__ import annotations

import os
from typing import BinaryIO

from armpy.armnn.reader import read_network
from armpy.errors import ParseException
from armpy.frontend.files import read_file, unchanging
from armpy.layers.boundary import Input, Output
from armpy.network.network import INetwork
from armpy.tensor import TensorInfo


class IDeserializer:
    """The `Get...` methods describe the network that was read last. As in Arm NN, their `layerId` changes nothing."""

    def __init__(self) -> None:
        self._bindings: dict[type, dict[str, tuple[int, TensorInfo]]] | None = None

    @classmethod
    def Create(cls) -> IDeserializer:
        return cls()

    def CreateNetworkFromBinary(self, graphFile: str | os.PathLike[str] | bytes | BinaryIO) -> INetwork:
        """From a path, the file's bytes, or a binary stream."""
        self._bindings = None
        if isinstance(graphFile, (str, os.PathLike)):
            network = read_network(read_file(graphFile))
        else:
            network = read_network(unchanging(graphFile.read() if hasattr(graphFile, "read") else graphFile))
        self._bindings = {Input: {}, Output: {}}
        for layer in network.layers:
            if layer.kind in self._bindings:
                info = TensorInfo((layer.output_slots or layer.input_slots)[0].GetTensorInfo())
                info.SetConstant(False)
                self._bindings[layer.kind].setdefault(layer.name, (layer.GetParameters().m_BindingId, info))
        return network

    def GetNetworkInputBindingInfo(self, layerId: int, name: str) -> tuple[int, TensorInfo]:
        return self._binding(Input, name)

    def GetNetworkOutputBindingInfo(self, layerId: int, name: str) -> tuple[int, TensorInfo]:
        return self._binding(Output, name)

    def _binding(self, kind: type, name: str) -> tuple[int, TensorInfo]:
        if self._bindings is None:
            raise ParseException("no network has been read; call CreateNetworkFromBinary first")
        if name not in (named := self._bindings[kind]):
            raise ParseException(f"the network has no {kind.__name__.lower()} named {name!r}; it has {list(named)}")
        return named[name][0], TensorInfo(named[name][1])
