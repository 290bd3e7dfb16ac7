"""Building the kernels. Each is a program of its own, built when it is first needed and then cached on disk."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl as cl

from armpy.backends.opencl.abi import declarations
from armpy.backends.opencl.device import Device, UnfitDeviceException
from armpy.files import write_whole
from armpy.log import LogSeverity, log

_KERNELS = Path(__file__).parent / "kernels"
_DIGEST_BYTES = 32


class Program(NamedTuple):
    """A built kernel, with the device's limit on the size of its work-groups and the multiple that it prefers."""

    name: str
    options: str
    handle: Any
    largest_group: int
    group_multiple: int

    def new_kernel(self) -> Any:
        return cl.Kernel(self.handle, self.name)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "armpy", "opencl")


def source_of(name: str) -> str:
    return declarations() + _text("common.cl") + _text(f"{name}.cl")


def _text(file: str) -> str:
    """With its includes in place, so that the cache's key covers them."""
    return re.sub(r'#include "(.+)"', lambda match: _text(match[1]), (_KERNELS / file).read_text())


@functools.cache
def program(device: Device, name: str, options: str) -> Program:
    flags = ["-cl-std=CL1.2", *options.split()]
    if device.handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        flags.append("-cl-fp32-correctly-rounded-divide-sqrt")
    source = source_of(name)
    key = hashlib.sha256("\0".join([device.identity, *flags, source]).encode())
    path = cache_folder() / f"{name}-{key.hexdigest()[:32]}.bin"
    with device.doing(f"build the kernel {name}", UnfitDeviceException), warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers always have something to say
        handle = _from_cache(device, path, flags) or _from_source(device, source, path, flags)
        limit, info = cl.Kernel(handle, name).get_work_group_info, cl.kernel_work_group_info
        if limit(info.LOCAL_MEM_SIZE, device.handle) > device.capacity.local_bytes:
            raise UnfitDeviceException(f"{device.name} has too little local memory for the kernel {name}")
        largest = min(limit(info.WORK_GROUP_SIZE, device.handle), device.largest_group)
        return Program(name, options, handle, largest, limit(info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE, device.handle))


def _digest(path: Path, binary: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + binary).digest()


def _from_cache(device: Device, path: Path, flags: list[str]) -> Any:
    """None unless the file is whole and the driver takes it. Drivers crash on damaged binaries, hence the digest."""
    with contextlib.suppress(OSError, cl.Error):
        contents = path.read_bytes()
        if contents[:_DIGEST_BYTES] == _digest(path, binary := contents[_DIGEST_BYTES:]):
            return cl.Program(device.context, [device.handle], [binary]).build(flags)
    return None


def _from_source(device: Device, source: str, path: Path, flags: list[str]) -> Any:
    handle = cl.Program(device.context, source).build(flags, cache_dir=False)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        binary = bytes(handle.binaries[0])
        write_whole(path, _digest(path, binary) + binary)
    except (OSError, cl.Error) as error:
        log(LogSeverity.Warning, f"GpuAcc cannot cache its kernels: {error}")
    return handle
