import subprocess
import sys
import textwrap

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import run
from armpy.tflite import Interpreter


class ThroughInterpreter:
    def __init__(self, content, threads=2):
        self.interpreter = Interpreter(model_content=content, num_threads=threads)
        self.interpreter.allocate_tensors()

    def __call__(self, x):
        return run(self.interpreter, [x])[0]


class ThroughRuntime:
    def __init__(self, content, threads=2):
        self.runtime = ann.IRuntime()
        options = ann.OptimizerOptions(m_ModelOptions={"CpuAcc": {"NumberOfThreads": threads}})
        optimized, _ = ann.Optimize(ann.ITfLiteParser().CreateNetworkFromBinary(content), options=options)
        self.id, _ = self.runtime.LoadNetwork(optimized)
        self._output = [(0, self.runtime.GetOutputTensorInfo(self.id, 0))]

    def __call__(self, x):
        outputs = ann.make_output_tensors(self._output)
        self.runtime.EnqueueWorkload(self.id, [(0, x)], outputs)
        return ann.workload_tensors_to_ndarray(outputs)[0]


@pytest.fixture(params=[ThroughInterpreter, ThroughRuntime], ids=["interpreter", "runtime"])
def load(request):
    """Loads a model of one input through each interface, on the default backends, as a function of that input."""
    return request.param


@pytest.fixture
def load_in_runtime():
    return ThroughRuntime


class Convolutions:
    """A model with enough work for several threads, inputs for it, and what one thread makes of them."""

    def __init__(self, layers=3, size=24, channels=16, count=4):
        m = ModelBuilder()
        x = m.input((1, size, size, channels))
        weights, bias = m.constant((channels, 3, 3, channels), low=-0.1, high=0.1), m.constant((channels,))
        for _ in range(layers):
            x = m.op("CONV_2D", [x, weights, bias], padding="SAME", stride_w=1, stride_h=1)
        self.content = m.build()
        self.inputs = [m.random((1, size, size, channels)) for _ in range(count)]
        self.expected = list(map(ThroughInterpreter(self.content, threads=1), self.inputs))

    def check(self, network, number):
        number %= len(self.inputs)
        np.testing.assert_array_equal(network(self.inputs[number]), self.expected[number])


@pytest.fixture(scope="session")
def convolutions():
    return Convolutions()


@pytest.fixture
def make_convolutions():
    return Convolutions


_CAPPED = """
import resource, sys, time
import armpy as ann
from armpy.tflite import Interpreter, ITfLiteParser
content = sys.stdin.buffer.read()
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (256 << 20),) * 2)
"""


@pytest.fixture
def capped():
    """Runs code in a process that may take 256 MiB more, with the model as `content`. Returns the printed lines."""

    def call(code, content):
        command = [sys.executable, "-c", _CAPPED + textwrap.dedent(code)]
        return subprocess.check_output(command, input=content, timeout=120).decode().splitlines()

    return call
