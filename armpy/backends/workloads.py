"""Workloads: a layer, or a compiled run of layers, bound to tensor handles."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from armpy.backends.handles import ITensorHandle, ScopedTensorHandle
from armpy.network.graph import AnyLayer
from armpy.tensor import TensorInfo

if TYPE_CHECKING:
    from armpy.backends.single_layer.queue import QueueDescriptor, WorkloadInfo


class Event(NamedTuple):
    """One timed step of a workload. The counts are zero where they are not known."""

    name: str
    kernel: str
    seconds: float
    multiply_adds: int = 0
    bytes_moved: int = 0
    peak_rate: float = 0.0
    """Multiply-adds a second that the device reaches in this step's arithmetic."""


class IWorkload(ABC):
    native: Any = None
    """A `_kernels.engine.Runner` that does all of this workload's work on plain arrays, if there is one."""

    @abstractmethod
    def Execute(self) -> None:
        """Read the input handles and fill the output handles."""

    def ExecuteTimed(self) -> Sequence[Event]:
        """Execute, and return the steps' times. With none, the profiler times the workload as a whole."""
        self.Execute()
        return ()

    def PostAllocationConfigure(self) -> None:
        """Called once, after the handles are allocated and before the first `Execute`."""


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
            QueuedWorkload,  # it builds on this module, and imports every layer
        )

        return QueuedWorkload(self, type, descriptor, info)

    def SupportsSubTensors(self) -> bool:
        return False
