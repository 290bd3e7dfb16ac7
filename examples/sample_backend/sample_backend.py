"""SampleAcc: a backend to copy. Its device is pretend: bytes for memory, and NumPy for kernels."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import armpy as ann

Array = NDArray[Any]
Kernel = Callable[..., Array]

_BY_TYPE = {"Addition": np.add, "Subtraction": np.subtract, "Multiplication": np.multiply}
_BY_OPERATION = {
    ann.BinaryOperation.Add: np.add,
    ann.BinaryOperation.Sub: np.subtract,
    ann.BinaryOperation.Mul: np.multiply,
}


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def multiply_add(a: Array, b: Array, c: Array) -> Array:
    return a * b + c


def kernel_for(layer: ann.Layer[Any]) -> Kernel | None:
    """Support and workloads both come from here, so they cannot disagree."""
    if layer.type == "Activation":
        return relu if layer.descriptor.m_Function == ann.ActivationFunction.ReLu else None
    if layer.type == "ElementwiseBinary":
        return _BY_OPERATION.get(layer.descriptor.m_Operation)
    return _BY_TYPE.get(layer.type)


class SampleHandle(ann.ITensorHandle):
    """A tensor on the device. The runtime copies to and from it wherever another backend meets this one."""

    def Allocate(self) -> None:
        self._memory = bytearray(self.value.nbytes)

    def on_device(self) -> Array:
        return np.frombuffer(self._memory, self.value.dtype).reshape(self.value.shape)

    def Map(self) -> Array:
        return self.on_device().copy()

    def CopyInFrom(self, source: Array) -> None:
        self.on_device()[...] = self.checked(source)


class SampleWorkload(ann.IWorkload):
    def __init__(self, kernel: Kernel, inputs: Sequence[SampleHandle], output: SampleHandle) -> None:
        self._kernel, self._inputs, self._output = kernel, inputs, output

    def Execute(self) -> None:
        with np.errstate(all="ignore"):  # infinity and NaN are results like any other
            self._output.on_device()[...] = self._kernel(*(handle.on_device() for handle in self._inputs))


class SampleBackend(ann.IBackendInternal, ann.ILayerSupport, ann.IWorkloadFactory, ann.ITensorHandleFactory):
    def GetId(self) -> str:
        return GetBackendId()

    def GetLayerSupport(self) -> ann.ILayerSupport:
        return self

    def CreateWorkloadFactory(self) -> ann.IWorkloadFactory:
        return self

    def CreateTensorHandleFactory(self) -> ann.ITensorHandleFactory:
        return self

    def CreateTensorHandle(self, info: ann.TensorInfo) -> SampleHandle:
        return SampleHandle(info)

    def IsLayerSupported(self, layer: ann.Layer[Any]) -> ann.Support:
        if kernel_for(layer) is None:
            return ann.Support(False, "it runs only addition, subtraction, multiplication and ReLU")
        if any(value.dtype != np.float32 for value in (*layer.inputs, *layer.outputs)):
            return ann.Support(False, "it runs only float32")
        return ann.Support(True)

    def OptimizeSubgraphView(self, subgraph: ann.Graph) -> ann.OptimizationViews:
        """Fuse a * b + c, where nothing else needs a * b."""
        reads = Counter([*subgraph.outputs, *(value for layer in subgraph.layers for value in layer.inputs)])
        products = {layer.output: layer for layer in subgraph.layers if kernel_for(layer) is np.multiply}
        views = ann.OptimizationViews()
        for add in (layer for layer in subgraph.layers if kernel_for(layer) is np.add):
            for product, other in (add.inputs, add.inputs[::-1]):
                if product in products and reads[product] == 1:
                    descriptor = ann.PreCompiledDescriptor(3, 1, multiply_add)
                    fused = ann.PreCompiled(descriptor, [*products[product].inputs, other], add.outputs, add.name)
                    views.AddSubstitution([products[product], add], [fused])
                    break
        return views

    def CreateLayerWorkload(
        self, layer: ann.Layer[Any], inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> ann.IWorkload:
        if layer.type == "PreCompiled":
            return SampleWorkload(layer.descriptor.m_Compiled, inputs, outputs[0])
        kernel, support = kernel_for(layer), self.IsLayerSupported(layer)
        if not (kernel and support):
            raise ann.UnimplementedException(support.reason)
        return SampleWorkload(kernel, inputs, outputs[0])


# These two names let m_DynamicBackendsPath load the file with no installation.
BackendFactory = SampleBackend


def GetBackendId() -> str:
    return "SampleAcc"
