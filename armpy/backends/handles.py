"""Tensor handles: a backend's memory for one tensor."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.tensor import MemorySource, TensorInfo, TensorShape
from armpy.value import Array, Value


class ITensorHandle(ABC):
    """A subclass needs only `Map` and `CopyInFrom`."""

    def __init__(self, info: TensorInfo) -> None:
        self.value = info.to_value()

    @abstractmethod
    def Map(self) -> Array:
        """The contents as a C-contiguous array, valid until `Unmap`. It may be a copy."""

    @abstractmethod
    def CopyInFrom(self, source: Array) -> None:
        """Take the elements of an array of this type and size."""

    def Import(self, source: Array) -> None:
        """Hold these contents for one run, in place where the memory allows. Workloads only read them."""
        self.CopyInFrom(source)

    def Release(self) -> None:
        """The contents are no longer needed in this run."""

    def Manage(self) -> None:
        """The tensor's lifetime starts. Arm NN calls this before `Allocate`."""

    def Allocate(self) -> None:
        """Reserve the memory."""

    def Unmap(self) -> None:
        """The mapped array is no longer in use."""

    def CopyOutTo(self, destination: Array) -> None:
        destination[...] = self.Map().reshape(destination.shape)
        self.Unmap()

    def GetTensorInfo(self) -> TensorInfo:
        return TensorInfo.from_value(self.value)

    def GetImportFlags(self) -> MemorySource:
        """The kind of memory that `Import` takes without a copy."""
        return MemorySource.Undefined

    def GetParent(self) -> ITensorHandle | None:
        """None: there are no sub-tensors. A backend avoids copies inside its own compiled runs."""
        return None

    def GetShape(self) -> TensorShape:
        return TensorShape(self.value.shape)

    def GetStrides(self) -> TensorShape:
        shape = self.value.shape
        return TensorShape(self.value.like(shape[axis + 1 :]).nbytes for axis in range(len(shape)))

    def checked(self, source: Array) -> Array:
        """The array in this tensor's shape, if it has the right type and size."""
        source = np.asarray(source)
        if source.dtype != self.value.dtype or source.size != self.value.size:
            raise InvalidArgumentException(f"the handle holds {self.value}, not {source.dtype}{list(source.shape)}")
        return source.reshape(self.value.shape)


class ITensorHandleFactory(ABC):
    """Backends whose factories have the same id share memory. Between others, the runtime copies."""

    @abstractmethod
    def GetId(self) -> str: ...

    @abstractmethod
    def CreateTensorHandle(self, info: TensorInfo) -> ITensorHandle: ...

    def SupportsSubTensors(self) -> bool:
        return False

    def SupportsMapUnmap(self) -> bool:
        return True


class IMemoryManager:
    """A backend's pool of memory, if it keeps one. The runtime holds it for as long as a network is loaded."""

    def Acquire(self) -> None:
        """Called before the network's first tensor handle is made."""

    def Release(self) -> None:
        """Called once the network is unloaded and its last run has ended."""


def allocated(create: Callable[[TensorInfo], ITensorHandle], value: Value) -> ITensorHandle:
    """A new handle that is ready for workloads, holding the value's data if it is a constant."""
    handle = create(TensorInfo.from_value(value))
    handle.Manage()
    handle.Allocate()
    if value.is_constant:
        handle.Import(value.data)
    return handle


def contents(handle: ITensorHandle) -> Array:
    """A copy of what the handle holds."""
    array = np.array(handle.Map())
    handle.Unmap()
    return array


class ScopedTensorHandle(ITensorHandle):
    """A tensor in host memory, allocated when it is first needed. `Map` gives the memory itself."""

    def __init__(self, info: TensorInfo) -> None:
        super().__init__(info)
        self._owned: Array | None = None
        self._imported: Array | None = None

    def Map(self) -> Array:
        if self._imported is not None:
            return self._imported
        if self._owned is None:
            self._owned = np.zeros(self.value.shape, self.value.dtype)
        return self._owned

    def CopyInFrom(self, source: Array) -> None:
        self._imported = None
        self.Map()[...] = self.checked(source)

    def Import(self, source: Array) -> None:
        self._imported = source if source.flags.c_contiguous and source.flags.aligned else np.array(source, order="C")

    def Release(self) -> None:
        self._imported = None

    def GetImportFlags(self) -> MemorySource:
        return MemorySource.Malloc


class HostTensorHandleFactory(ITensorHandleFactory):
    def GetId(self) -> str:
        return "Host"

    def CreateTensorHandle(self, info: TensorInfo) -> ScopedTensorHandle:
        return ScopedTensorHandle(info)
