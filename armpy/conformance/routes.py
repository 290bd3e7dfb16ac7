"""Hold an Add...Layer case to its expected results along each route that Arm NN offers to a layer."""

from __future__ import annotations

from typing import Any

import armpy as ann
from armpy.backends.handles import ITensorHandle, allocated, contents
from armpy.backends.interface import IWorkloadFactory
from armpy.backends.registry import is_built_in
from armpy.backends.single_layer.graph import held_tensors
from armpy.backends.single_layer.queue import queue_descriptor_class
from armpy.conformance.calls import Call, LayerCase
from armpy.conformance.contract import compare
from armpy.conformance.patterns import PATTERNS
from armpy.layers.base import HostLayer
from armpy.value import Array, Value


def check(case: LayerCase, backend: str) -> bool:
    """Raises AssertionError where a route breaks the contract, or where two of them disagree about support.

    Returns whether the backend took any layer.
    """
    call = case.call()
    layer, optimized = _check_network(call, backend, "the network")
    pattern = PATTERNS[case.seed % len(PATTERNS)]  # each needs a network of its own, so a layer's cases share them out
    _check_network(case.call(pattern), backend, f"the network, given the {pattern}")

    inferred = layer.InferOutputShapes([given.GetShape() for given in call.inputs])
    wanted = [expected.GetShape() for expected in call.expected]
    assert [shape or [1] for shape in inferred] == [shape or [1] for shape in wanted], f"{inferred} are not {wanted}"

    refused = [record for record in optimized.GetPlacement() if record.backend != backend]
    bound = case.accelerated in (True, backend) and is_built_in(backend)
    assert not (refused and bound), f"{backend} must take every layer: {refused}"
    support = ask(call, layer, backend)
    if optimized.GetPlacement() and not issubclass(layer.kind, HostLayer):
        assert bool(support) == (not refused), f"Optimize found {refused}, and Is...Supported says {support}"
    if support:
        _compare_all(call, run_workload(call, layer, backend), "the workload")
    return len(refused) < len(optimized.GetPlacement())


def _check_network(call: Call, backend: str, route: str) -> tuple[ann.IConnectableLayer, ann.IOptimizedNetwork]:
    network, layer = build(call)
    runtime = ann.IRuntime()
    optimized, _ = ann.Optimize(network, [backend, "CpuRef"], runtime.GetDeviceSpec())
    network_id, _ = runtime.LoadNetwork(optimized)
    outputs = ann.make_output_tensors(enumerate(expected.GetInfo() for expected in call.expected))
    runtime.EnqueueWorkload(network_id, [pair for pair in enumerate(call.inputs) if not _is_constant(pair[1])], outputs)
    _compare_all(call, ann.workload_tensors_to_ndarray(outputs), route)
    return layer, optimized


def build(call: Call) -> tuple[ann.INetwork, ann.IConnectableLayer]:
    """A network around the layer. A binding id is the number of the slot."""
    network = ann.INetwork()
    layer: ann.IConnectableLayer = getattr(network, call.method)(*call.arguments, name="layer")
    slots = layer.GetNumInputSlots(), layer.GetNumOutputSlots()
    assert slots == (len(call.inputs), len(call.expected)), f"the layer has {slots} input and output slots"
    for index, given in enumerate(call.inputs):
        source = network.AddConstantLayer(given) if _is_constant(given) else network.AddInputLayer(index)
        source.GetOutputSlot(0).SetTensorInfo(given.GetInfo())
        source.GetOutputSlot(0).Connect(layer.GetInputSlot(index))
    for index, expected in enumerate(call.expected):
        layer.GetOutputSlot(index).SetTensorInfo(expected.GetInfo())
        layer.GetOutputSlot(index).Connect(network.AddOutputLayer(index).GetInputSlot(0))
    return network, layer


def ask(call: Call, layer: ann.IConnectableLayer, backend: str) -> ann.Support:
    """The layer's own Is...Supported call, with the arguments in Arm NN's order."""
    inputs: list[Any] = [given.GetInfo() for given in call.inputs]
    outputs = [expected.GetInfo() for expected in call.expected]
    held: list[Any] = [ann.TensorInfo.from_value(value) if value else None for value in _held(call, layer)]
    handle = ann.GetILayerSupportByBackendId(backend)
    if not held and not all(info.IsConstant() for info in inputs[1:]) and held_tensors(layer.kind):
        return handle.IsLayerSupported(layer.GetType(), inputs, outputs, layer.GetParameters())
    if layer.type.endswith("Lstm"):
        arguments = [*inputs, *outputs, ann.LstmInputParamsInfo(*held)]
    elif layer.type == "DetectionPostProcess" or not held_tensors(layer.kind):
        arguments = [*inputs, *held, *outputs]
    else:
        arguments = [*inputs[:1], *outputs, *inputs[1:], *held]
    support: ann.Support = getattr(handle, f"Is{layer.type}Supported")(*arguments, layer.GetParameters())
    return support


def run_workload(call: Call, layer: ann.IConnectableLayer, backend_id: str) -> list[Array]:
    backend = ann.BackendRegistryInstance().GetFactory(backend_id)()
    backend.Configure({})
    factory = backend.CreateWorkloadFactory()
    queue = queue_descriptor_class(layer.type)(layer.GetParameters())
    info = ann.WorkloadInfo([t.GetInfo() for t in call.inputs], [t.GetInfo() for t in call.expected])
    queue.m_Inputs = [_handle(factory, each.to_value()) for each in info.m_InputTensorInfos]
    queue.m_Outputs = [_handle(factory, each.to_value()) for each in info.m_OutputTensorInfos]
    for name, value in zip(held_tensors(layer.kind), _held(call, layer), strict=False):
        setattr(queue, name, _handle(factory, value) if value else None)
    workload = factory.CreateWorkload(layer.GetType(), queue, info)
    for handle, given in zip(queue.m_Inputs, call.inputs, strict=True):
        handle.CopyInFrom(given.array)
    workload.PostAllocationConfigure()
    workload.Execute()
    return [contents(handle) for handle in queue.m_Outputs]


def _held(call: Call, layer: ann.IConnectableLayer) -> list[Value]:
    """The layer's own tensors, with depthwise weights in the one layout that a backend takes."""
    if layer.type == "Constant":
        return [layer.GetParameters().m_Value]
    node = layer.node([t.info.to_value() for t in call.inputs], [t.info.to_value() for t in call.expected])
    if adapt := node.adapt:
        node.adapt = None
        adapt(node)
    return node.inputs[len(call.inputs) :]


def _handle(factory: IWorkloadFactory, value: Value) -> ITensorHandle:
    return allocated(factory.CreateTensorHandle, value)


def _is_constant(given: ann.ConstTensor) -> bool:
    return given.GetInfo().IsConstant()


def _compare_all(call: Call, results: list[Array], route: str) -> None:
    for index, (got, want) in enumerate(zip(results, call.expected, strict=True)):
        compare(call, got, want.array, bool(want.info.to_value().quantization), f"output {index} of {route}")
