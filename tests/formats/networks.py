"""Running networks, and the few cases of each kind that the sweeps take."""

import itertools

import armpy as ann
from armpy.conformance.compare import open_in_litert, run


def results(network, arrays, backend="CpuRef"):
    runtime = ann.IRuntime()
    optimized, _ = ann.Optimize(network, [backend, "CpuRef"])
    outputs = ann.make_output_tensors((key, ann.TensorInfo()) for key in optimized.program.output_ids)
    inputs = list(zip(optimized.program.input_ids, arrays, strict=True))
    runtime.EnqueueWorkload(runtime.LoadNetwork(optimized)[0], inputs, outputs)
    return ann.workload_tensors_to_ndarray(outputs)


def in_litert(content, arrays, kernels="xnnpack"):
    return run(open_in_litert(content, kernels), arrays)


def read(content):
    return ann.IDeserializer().CreateNetworkFromBinary(content)


def some_of_each(cases, step):
    """Every `step`th case of each function, from its first."""
    groups = itertools.groupby(cases, lambda case: case.function)
    return [case for _, group in groups for case in list(group)[::step]]


class Builder:
    """A network in which each call adds a layer after the given slots."""

    def __init__(self):
        self.network, self._inputs, self._outputs = ann.INetwork(), itertools.count(7), itertools.count(3, -1)

    def input(self, name, *info):
        slot = self.network.AddInputLayer(next(self._inputs), name).GetOutputSlot(0)
        slot.SetTensorInfo(ann.TensorInfo(*info))
        return slot

    def add(self, kind, sources, *arguments, info=None, name=None):
        layer = getattr(self.network, f"Add{kind}Layer")(*arguments, name=name or kind.lower())
        for index, source in enumerate(sources):
            source.Connect(layer.GetInputSlot(index))
        if info:
            layer.GetOutputSlot(0).SetTensorInfo(info)
        return layer.GetOutputSlot(0)

    def output(self, name, slot):
        slot.Connect(self.network.AddOutputLayer(next(self._outputs), name).GetInputSlot(0))
        return self.network
