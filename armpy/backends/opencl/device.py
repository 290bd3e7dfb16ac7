"""An OpenCL device: its limits and its memory."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyopencl as cl

from armpy.backends.opencl.abi import ALIGNMENT, LARGEST_GROUP
from armpy.backends.opencl.tiles import Capacity
from armpy.errors import ClRuntimeUnavailableException, RuntimeException
from armpy.value import Array

_LARGEST_BUFFER = 1 << 30  # so that offsets, and counts that are rounded up to whole work-groups, fit 32 bits


class UnfitDeviceException(ClRuntimeUnavailableException, RuntimeException):
    """The device cannot build a kernel or hold a buffer, so the next backend takes over, if there is one."""


class Device:
    """One for each process. Its queues run in order, and concurrent calls share them."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.name: str = handle.name.strip()
        self.identity = " | ".join([self.name, handle.version, handle.driver_version, handle.platform.version])
        self.largest_buffer: int = min(handle.max_mem_alloc_size, _LARGEST_BUFFER)
        self.largest_group: int = min(handle.max_work_group_size, *handle.max_work_item_sizes[:2], LARGEST_GROUP)
        self.deepest_group: int = handle.max_work_item_sizes[2]
        self.has_long: bool = handle.profile == "FULL_PROFILE" or "cles_khr_int64" in handle.extensions
        is_gpu, local = bool(handle.type & cl.device_type.GPU), handle.local_mem_type == cl.device_local_mem_type.LOCAL
        self.capacity = Capacity(handle.max_compute_units, is_gpu, handle.local_mem_size, local)
        self.context = cl.Context([handle])
        self.queue = cl.CommandQueue(self.context)
        self.timed_queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self._process = os.getpid()

    def check_process(self) -> None:
        """A driver's threads do not survive a fork, so a call would hang."""
        if self._process != os.getpid():
            raise ClRuntimeUnavailableException("OpenCL was in use before this process forked; start it with spawn")

    @contextlib.contextmanager
    def doing(self, what: str, failure: type[RuntimeException] = RuntimeException) -> Iterator[None]:
        """Turn pyopencl's errors into one that names the device and the task."""
        self.check_process()
        try:
            yield
        except cl.Error as error:
            raise failure(f"GpuAcc failed to {what} on {self.name}: {error}") from error

    def allocate(self, size: int) -> Any:
        return self._buffer(size, cl.mem_flags.READ_WRITE)

    def upload(self, array: Array) -> Any:
        """A read-only copy."""
        contents = as_bytes(array) if array.size else np.zeros(ALIGNMENT, np.uint8)
        return self._buffer(contents.size, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, contents)

    def check_size(self, size: int) -> None:
        if size > (most := self.largest_buffer):
            raise UnfitDeviceException(f"GpuAcc needs {size} bytes at once, and {self.name} allows {most}")

    def _buffer(self, size: int, flags: int, contents: Array | None = None) -> Any:
        self.check_size(size)
        with self.doing(f"allocate {size} bytes"):
            return cl.Buffer(self.context, flags, max(size, 1), contents)


def as_bytes(array: Array) -> Array:
    """A view, if the array is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
