"""Run a sample of the operator cases with each tensor in a buffer of its own, so that a stray access leaves it.

Usage: under_oclgrind.py STRIDE [MISSING_BYTES]. It prints the programs that ran.
"""

import sys
from unittest import mock

from armpy.backends.opencl import schedule, workload
from armpy.backends.opencl.device import Device, chosen_device
from armpy.conformance.cases import operator_cases

_FAMILIES = "activation conversion convolution elementwise gather joining matmul normalization padding permutation "
_FAMILIES += "pooling reduction resize scatter slicing softmax"


def main(stride, missing_bytes=0):
    assert "Oclgrind" in chosen_device().name
    allocate = Device.allocate
    Device.allocate = lambda device, size: allocate(device, size - missing_bytes)
    workload.allocate = workload.allocate_apart
    schedule.program = mock.Mock(side_effect=schedule.program)
    for family in _FAMILIES.split():
        for case in [case for case in operator_cases() if case.name.startswith(f"{family}.")][::stride]:
            case.check("GpuAcc")
    print(*sorted({" ".join(call.args[1:]).strip() for call in schedule.program.call_args_list}), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
