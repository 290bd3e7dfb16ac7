"""GpuAcc: OpenCL kernels, through pyopencl."""

from __future__ import annotations

from armpy.backends.interface import IBackendInternal
from armpy.errors import ClRuntimeUnavailableException


def create_backend() -> IBackendInternal:
    try:
        import pyopencl  # noqa: F401 - it is optional, and slow to import
    except ImportError as error:
        raise ClRuntimeUnavailableException(f"it needs pyopencl, which armpy[gpu] installs: {error}") from error
    from armpy.backends.opencl.backend import GpuBackend

    return GpuBackend()
