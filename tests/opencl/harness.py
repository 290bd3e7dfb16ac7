"""Run a model on GpuAcc alone."""

import os
import subprocess
import sys

import armpy as ann
from armpy.backends.opencl.tiles import Capacity
from armpy.conformance.contract import compare

from ..cpu import harness as cpu

LARGE = Capacity(compute_units=100, is_gpu=True, local_bytes=48 << 10, has_local_memory=True)
MOBILE = Capacity(compute_units=10, is_gpu=True, local_bytes=32 << 10, has_local_memory=False)
_AS_ON_CPUACC = {"tiled_gemm": "gemm", "normalize_rows": "normalize"}


class Loaded(cpu.Loaded):
    def __init__(self, content, halves=False, **options):
        self.runtime = ann.IRuntime()
        network = ann.ITfLiteParser().CreateNetworkFromBinary(content)
        options = ann.OptimizerOptions(m_ReduceFp32ToFp16=halves, m_ModelOptions={"GpuAcc": options})
        optimized, _ = ann.Optimize(network, ["GpuAcc"], self.runtime.GetDeviceSpec(), options)
        self.id, _ = self.runtime.LoadNetwork(optimized)
        self.infos = [self.runtime.GetOutputTensorInfo(self.id, i) for i in range(optimized.GetNumOutputs())]


def reference(content, feed):
    return cpu.Loaded(content, "CpuRef").run(feed)


def check(model, *, portable=False, expected=None, **options):
    """Hold the results against CpuRef's, and return the kernels that ran. It takes the arguments of CpuAcc's check."""
    content, (feed,) = model.build(), model.feeds()
    loaded = Loaded(content, **options)
    if expected is None:
        expected = model.oracle(*feed) if model.oracle else reference(content, feed)
    for got, want, tensor in zip(loaded.run(feed), expected, model.outputs, strict=True):
        compare(model, got, want, bool(tensor.quantization), "the output")
    upload, *kernels, download = loaded.labels(feed)
    assert (upload, download) == ("upload", "download")
    return [_AS_ON_CPUACC.get(kernel, kernel) for kernel in kernels]


def run_python(*arguments, under=(), **environment):
    """A new process, in which None removes a variable."""
    variables = {name: str(value) for name, value in (os.environ | environment).items() if value is not None}
    command = [*under, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done
