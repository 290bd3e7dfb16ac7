"""Run small models with each tensor in a buffer of its own, so that a stray access leaves it.

Usage: oclgrind python under_oclgrind.py STRIDE, which takes one operator case in STRIDE. It prints the kernels that
ran. With a stride of 0 it reads past a buffer on purpose, which Oclgrind must report.
"""

import contextlib
import math
import sys
from pathlib import Path
from unittest import mock

import pytest

from armpy.backends.opencl import programs, workload
from armpy.backends.opencl.choice import chosen_device
from armpy.backends.opencl.device import Device
from armpy.backends.opencl.lowerings import gemm
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import operator_cases
from armpy.conformance.compare import check

_LARGEST_TENSOR = 1200  # Oclgrind interprets each work-item


def is_small(model):
    tensors = [tensor for operator in model.operators for tensor in operator.inputs if tensor]
    return all(math.prod(tensor.shape) <= _LARGEST_TENSOR for tensor in tensors)


def allocate_apart(device, buffers):
    return {buffer: (device.allocate(buffer.size), 0) for buffer in buffers}


def overrun():
    """Gather the last element of a table that has lost its last byte."""
    upload = Device.upload
    Device.upload = lambda device, array: upload(device, array.view("u1")[:-1] if array.nbytes == 1024 else array)
    model = ModelBuilder()
    model.op("GATHER", [model.constant((256,)), model.input([255])])
    with contextlib.suppress(AssertionError):
        check(model, "GpuAcc")


def main(stride):
    programs.program = mock.Mock(side_effect=programs.program)
    for case in operator_cases()[::stride]:
        if is_small(model := case.model()):
            check(model, "GpuAcc")
    files = [str(Path(__file__).with_name(name)) for name in ("test_kernels.py", "test_tiles.py", "test_attention.py")]
    chosen = "test_kernels or an_infinity or one_row or small_sizes"
    assert not pytest.main([*files, "--seeds=1", "-qpno:cacheprovider", "-k", chosen])
    print(*{call.args[1] for call in programs.program.call_args_list})


if __name__ == "__main__":
    assert "Oclgrind" in chosen_device().name
    workload.allocate = allocate_apart
    gemm._build_every_tile = mock.Mock()  # building tiles that never run would only cost time
    if stride := int(sys.argv[1]):
        main(stride)
    else:
        overrun()
