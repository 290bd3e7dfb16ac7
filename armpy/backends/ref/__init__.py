"""CpuRef: runs each layer's NumPy reference."""

from __future__ import annotations

from collections.abc import Sequence

from armpy.backends.handles import ITensorHandle
from armpy.backends.interface import IBackendInternal, ILayerSupport, Support
from armpy.backends.workloads import IWorkload, IWorkloadFactory
from armpy.errors import InvalidArgumentException
from armpy.layers.base import Layer
from armpy.network.graph import AnyLayer


class RefWorkload(IWorkload):
    def __init__(self, layer: AnyLayer, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]) -> None:
        self._layer, self._inputs, self._outputs = layer, inputs, outputs

    def Execute(self) -> None:
        layer = self._layer
        try:
            results = layer.compute([handle.Map() for handle in self._inputs])
        except InvalidArgumentException as error:
            raise InvalidArgumentException(f"{layer}: {error}") from None
        for handle, result, output in zip(self._outputs, results, layer.outputs, strict=True):
            handle.Import(result if layer.dynamic else result.reshape(output.shape))


class RefBackend(IBackendInternal, ILayerSupport, IWorkloadFactory):
    def GetId(self) -> str:
        return "CpuRef"

    def GetLayerSupport(self) -> ILayerSupport:
        return self

    def CreateWorkloadFactory(self) -> IWorkloadFactory:
        return self

    def IsLayerSupported(self, layer: AnyLayer) -> Support:
        if type(layer).reference is Layer.reference:
            return Support(False, f"a {layer.type} layer has no reference; it needs a backend that knows it")
        return Support(True)

    def CreateLayerWorkload(
        self, layer: AnyLayer, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]
    ) -> IWorkload:
        return RefWorkload(layer, inputs, outputs)
