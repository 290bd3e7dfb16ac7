"""CpuRef: runs each layer's NumPy reference."""

from __future__ import annotations

from collections.abc import Sequence

from armpy.backends.handles import ITensorHandle
from armpy.backends.interface import IBackendInternal, ILayerSupport, IWorkloadFactory, Support
from armpy.backends.workloads import IWorkload
from armpy.errors import InvalidArgumentException, UnimplementedException
from armpy.network.graph import AnyLayer
from armpy.options import BackendOptions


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
    takes_symbolic_sizes = True

    def GetId(self) -> str:
        return "CpuRef"

    def GetLayerSupport(self) -> ILayerSupport:
        return self

    def CreateWorkloadFactory(self) -> IWorkloadFactory:
        return self

    def GetCapabilities(self) -> BackendOptions:
        capabilities = [*super().GetCapabilities(), ("NonConstWeights", True), ("HasFp16", True)]
        return BackendOptions(self.GetId(), capabilities)

    def IsLayerSupported(self, layer: AnyLayer) -> Support:
        if not layer.has_reference:
            return Support(False, f"a {layer.type} layer has no reference; it needs a backend that knows it")
        return Support(True)

    def CreateLayerWorkload(
        self, layer: AnyLayer, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]
    ) -> IWorkload:
        if not (support := self.IsLayerSupported(layer)):
            raise UnimplementedException(support.reason)
        return RefWorkload(layer, inputs, outputs)
