"""What a backend is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from armpy._kernels.sizes import Sizes
from armpy.backends.handles import (
    HostTensorHandleFactory,
    IMemoryManager,
    ITensorHandle,
    ITensorHandleFactory,
    ScopedTensorHandle,
)
from armpy.backends.workloads import IWorkload
from armpy.layers.opaque import PreCompiled, PreCompiledDescriptor
from armpy.network.graph import AnyLayer, Graph
from armpy.options import BackendOptions
from armpy.tensor import TensorInfo

if TYPE_CHECKING:
    from armpy.backends.single_layer.queue import QueueDescriptor, WorkloadInfo


class Support(NamedTuple):
    """A backend's answer about a layer. It is true if the layer is supported."""

    supported: bool
    reason: str = ""

    def __bool__(self) -> bool:
        return self.supported


class ILayerSupport(ABC):
    @abstractmethod
    def IsLayerSupported(self, layer: AnyLayer) -> Support:
        """Whether the backend runs this concrete layer, and if not, why. Asking must be cheap."""


class IWorkloadFactory(ABC):
    @abstractmethod
    def CreateLayerWorkload(
        self, layer: AnyLayer, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]
    ) -> IWorkload:
        """Bind a concrete layer, which the backend accepted or substituted, to one handle for each of its values.

        Raises UnimplementedException, with the reason, for a layer that the backend does not support.
        """

    def CreateTensorHandle(self, info: TensorInfo) -> ITensorHandle:
        """A handle that this factory's workloads take. A backend with memory of its own overrides this."""
        return ScopedTensorHandle(info)

    def CreateWorkload(self, type: str, descriptor: QueueDescriptor, info: WorkloadInfo) -> IWorkload:
        """Validate one layer, given its LayerType, and bind it to the descriptor's handles."""
        from armpy.backends.single_layer.queue import (
            QueuedWorkload,  # it imports every layer, which is slow
        )

        return QueuedWorkload(self, type, descriptor, info)

    def SupportsSubTensors(self) -> bool:
        return False


class OptimizationViews:
    """A backend's changes to its run of layers. Layers that it does not mention stay as they are."""

    def __init__(self) -> None:
        self.substitutions: list[tuple[Sequence[AnyLayer], Sequence[AnyLayer]]] = []

    def AddSubstitution(self, old: Sequence[AnyLayer], new: Sequence[AnyLayer]) -> None:
        """Run `new` where the last of `old` stood. It must make every value of `old` that others read."""
        self.substitutions.append((old, new))

    @classmethod
    def precompiled(cls, subgraph: Graph, compiled: Any, name: str) -> OptimizationViews:
        """Replace the whole run by one PreCompiled layer that carries `compiled`."""
        descriptor = PreCompiledDescriptor(len(subgraph.inputs), len(subgraph.outputs), compiled)
        views = cls()
        views.AddSubstitution(subgraph.layers, [PreCompiled(descriptor, subgraph.inputs, subgraph.outputs, name)])
        return views


class NativeTable(Protocol):
    def new_runner(self) -> Any:
        """A `_kernels.engine.Runner`, whose tensors are the run's inputs and then its outputs."""

    def resolved(self, sizes: Sizes) -> NativeTable:
        """The same table, for workloads of these sizes."""


class IBackendInternal(ABC):
    """Each optimized network gets an instance of its own, so it may keep what that network's plans share.

    The constructor raises BackendUnavailableException where the backend cannot work.
    """

    runs_natively: ClassVar[bool] = False
    """Whether it compiles each run into one PreCompiled layer, which carries a `NativeTable`."""
    saves_plans: ClassVar[bool] = False
    """Whether its tables can go to a file. It then has a `machine` that they hold for, and its number of `threads`."""
    takes_symbolic_sizes: ClassVar[bool] = False
    """Whether it may be offered layers that have those. Its workloads are made for concrete layers all the same."""

    @abstractmethod
    def GetId(self) -> str: ...

    @abstractmethod
    def GetLayerSupport(self) -> ILayerSupport: ...

    @abstractmethod
    def CreateWorkloadFactory(self) -> IWorkloadFactory: ...

    def CreateTensorHandleFactory(self) -> ITensorHandleFactory:
        return HostTensorHandleFactory()

    def CreateMemoryManager(self) -> IMemoryManager:
        return IMemoryManager()

    def GetCapabilities(self) -> BackendOptions:
        """Named facts about the backend, for `HasCapability`. They do not affect placement."""
        return BackendOptions(self.GetId(), {"ConstantTensorsAsInputs": True, "AsyncExecution": True})

    def GetNumberOfCacheFiles(self) -> int:
        return 0

    def Configure(self, options: Mapping[str, Any]) -> None:
        """Take the options addressed to this backend, such as NumberOfThreads, before any layer is offered."""

    def OptimizeSubgraphView(self, subgraph: Graph) -> OptimizationViews:
        """Fuse or compile a run of accepted layers."""
        return OptimizationViews()
