import numpy as np
import pytest

import armpy as ann
from armpy.conformance.calls import tensor


class Bench:
    """Builds a network a layer at a time, and runs it."""

    def __init__(self):
        self.net, self.runtime = ann.INetwork(), ann.IRuntime()
        self._inputs = self.output_count = 0

    def input(self, shape, data_type=ann.DataType.Float32):
        layer = self.net.AddInputLayer(self._inputs, f"x{self._inputs}")
        layer.GetOutputSlot(0).SetTensorInfo(ann.TensorInfo(shape, data_type))
        self._inputs += 1
        return layer

    def feed(self, layer, *sources):
        for index, source in enumerate(sources):
            source.GetOutputSlot(0).Connect(layer.GetInputSlot(index))
        return layer

    def output(self, layer):
        self.feed(self.net.AddOutputLayer(self.output_count), layer)
        self.output_count += 1

    def optimize(self, backends=("CpuRef",), **options):
        spec = self.runtime.GetDeviceSpec()
        self.optimized, self.messages = ann.Optimize(self.net, backends, spec, ann.OptimizerOptions(**options))
        return self.optimized

    def load(self, backends=("CpuRef",), **options):
        self.id, self.message = self.runtime.LoadNetwork(self.optimize(backends, **options))
        return self

    def new_outputs(self):
        return ann.make_output_tensors(
            (i, self.runtime.GetOutputTensorInfo(self.id, i)) for i in range(self.output_count)
        )

    def run(self, *arrays):
        outputs = self.new_outputs()
        self.runtime.EnqueueWorkload(self.id, enumerate(arrays), outputs)
        return ann.workload_tensors_to_ndarray(outputs)

    def dense(self, shape=(2, 3), name="dense"):
        """Makes the network relu(x @ WEIGHTS), and returns its two layers."""
        dense = self.net.AddFullyConnectedLayer(ann.FullyConnectedDescriptor(), tensor(self.WEIGHTS), name=name)
        relu = self.net.AddActivationLayer(ann.ActivationDescriptor(ann.ActivationFunction.ReLu), "relu")
        self.output(self.feed(relu, self.feed(dense, self.input(shape))))
        return dense, relu

    WEIGHTS = np.float32([[1, -2, 0], [0, 3, 1], [2, 1, -1]])

    def expected(self, x):
        return np.maximum(x @ self.WEIGHTS, 0)


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture
def x():
    return np.float32([[1, 2, 3], [4, -5, 6]])


@pytest.fixture
def register():
    """Registers a backend class, under its name, until the test ends."""
    registry, added = ann.BackendRegistryInstance(), []

    def add(kind):
        kind.GetId = lambda self: kind.__name__
        registry.Register(kind.__name__, kind)
        added.append(kind.__name__)
        return kind

    yield add
    for name in added:
        registry.Deregister(name)
