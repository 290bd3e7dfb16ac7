"""Which OpenCL device GpuAcc uses."""

from __future__ import annotations

import functools
import os
import threading
from typing import Any

import pyopencl as cl

from armpy.backends.opencl.device import Device
from armpy.backends.opencl.programs import program
from armpy.errors import ClRuntimeUnavailableException

_CHOOSING = threading.Lock()


def chosen_device() -> Device:
    """The device that PYOPENCL_CTX names, or else the first GPU that works."""
    with _CHOOSING:
        device = _open(os.environ.get("PYOPENCL_CTX", ""))
    device.check_process()
    return device


@functools.cache
def _open(choice: str) -> Device:
    try:
        if choice:
            return _working(cl.choose_devices(interactive=False, answers=choice.split(":"))[0])
        return first_working_gpu()
    except ClRuntimeUnavailableException:
        raise
    except (cl.Error, RuntimeError) as error:
        wanted = f"the device of PYOPENCL_CTX={choice}" if choice else "an OpenCL GPU"
        raise ClRuntimeUnavailableException(f"it cannot open {wanted}: {error}") from error


def _working(handle: Any) -> Device:
    if not handle.available:
        raise ClRuntimeUnavailableException(f"{handle.name} is not available")
    if not (handle.compiler_available and handle.endian_little and handle.opencl_c_version >= "OpenCL C 1.2"):
        raise ClRuntimeUnavailableException(f"{handle.name} has no OpenCL C 1.2 compiler, or is big-endian")
    device = Device(handle)
    program(device, "lookup", "")  # the smallest kernel: some drivers have a compiler that builds nothing
    return device


def first_working_gpu() -> Device:
    handles, reasons = [], []
    for platform in cl.get_platforms():
        try:
            handles += platform.get_devices()
        except cl.Error as error:
            reasons.append(f"{platform.name} cannot list its devices: {error}")
    for handle in [handle for handle in handles if handle.type & cl.device_type.GPU]:
        try:
            return _working(handle)
        except ClRuntimeUnavailableException as error:
            reasons.append(str(error))
        except cl.Error as error:
            reasons.append(f"{handle.name} cannot be opened: {error}")
    if others := [handle.name for handle in handles if not handle.type & cl.device_type.GPU]:
        reasons.append(f"PYOPENCL_CTX can name {' or '.join(others)}")
    raise ClRuntimeUnavailableException("; ".join(["there is no usable OpenCL GPU", *reasons]))
