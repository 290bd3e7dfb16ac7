"""Placement, and the calls that a backend's author or tester uses."""

import numpy as np
import pytest

import armpy as ann
from armpy.backends.ref import RefBackend
from armpy.conformance.calls import tensor

INFO = ann.TensorInfo((2, 3))


@pytest.fixture
def picky(register):
    @register
    class Picky(RefBackend):
        options = None

        def Configure(self, options):
            Picky.options = dict(options)

        def IsLayerSupported(self, layer):
            return ann.Support(layer.type != "Activation", "no activations")

    return Picky


def test_each_layer_goes_to_the_first_backend_that_accepts_it(bench, picky, x):
    bench.dense()
    np.testing.assert_array_equal(bench.load(["Missing", "Picky", "CpuRef"]).run(x)[0], bench.expected(x))
    dense, relu = bench.optimized.GetPlacement()
    assert (dense.name, dense.type, dense.backend, relu.backend) == ("dense", "FullyConnected", "Picky", "CpuRef")
    assert relu.refusals["Picky"] == "no activations"
    assert bench.messages[0].startswith("WARNING: Missing is unavailable: there is no such backend")
    assert bench.messages[1:] == (
        "WARNING: Picky refused Activation layer 'relu', which runs on CpuRef: no activations",
    )


def test_a_layer_that_nothing_accepts_is_an_error_with_each_reason(bench, picky):
    bench.dense()
    with pytest.raises(ann.InvalidArgumentException, match=r"'relu'.*Picky: no activations.*Add CpuRef"):
        bench.optimize(["Picky"])
    with pytest.raises(ann.BackendUnavailableException, match="Missing: there is no such backend"):
        bench.optimize(["Missing"])


def test_a_hint_is_a_preference_and_a_backend_id_is_a_promise(bench, picky):
    dense, relu = bench.dense()
    dense.BackendSelectionHint(ann.BackendId("Picky"))
    relu.BackendSelectionHint("Picky")
    assert [record.backend for record in bench.optimize(["CpuRef", "Picky"]).GetPlacement()] == ["Picky", "CpuRef"]
    relu.SetBackendId("Picky")
    with pytest.raises(ann.InvalidArgumentException, match="no activations"):
        bench.optimize(["CpuRef", "Picky"])


def test_options_reach_their_backend_and_the_models_win_over_the_runtimes(bench, picky):
    bench.runtime = ann.IRuntime(ann.CreationOptions(m_BackendOptions={"Picky": {"A": 1, "B": 1}}))
    bench.dense()
    options = [ann.BackendOptions("Picky", {"B": 2}), ann.BackendOptions("Other", {"C": 3})]
    bench.optimize(["Picky", "CpuRef"], m_ModelOptions=options, m_ReduceFp32ToFp16=True)
    assert picky.options == {"A": 1, "B": 2, "ReduceFp32ToFp16": True}


def test_the_registry_and_the_device_spec_list_backends(register, picky):
    @register
    class Absent(RefBackend):
        def __init__(self):
            raise ann.BackendUnavailableException("no device")

    registry, spec = ann.BackendRegistryInstance(), ann.IRuntime().GetDeviceSpec()
    assert {"CpuRef", "Picky", "Absent"} <= set(registry.GetBackendIdsAsString().split(", "))
    assert {"CpuRef", "Picky", "Absent"} - spec.GetSupportedBackends() == {"Absent"}
    assert "Picky" in str(spec)
    assert ann.GetILayerSupportByBackendId("Absent").IsFloorSupported(INFO, INFO).reason.endswith("no device")
    with pytest.raises(ann.InvalidArgumentException, match="already registered"):
        registry.Register("Picky", picky)


def test_an_installed_package_adds_backends_through_entry_points(tmp_path, monkeypatch):
    (metadata := tmp_path / "plugin-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    points = "[armpy.backends]\nPlugged = armpy.backends.ref:RefBackend\nBroken = armpy.backends.ref:Nothing\n"
    (metadata / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    registry = ann.BackendRegistry()
    assert registry.GetFactory("Plugged") is RefBackend
    with pytest.raises(ann.BackendUnavailableException, match="cannot be imported"):
        registry.GetFactory("Broken")


def test_capabilities_are_found_by_name_and_value():
    assert ann.HasCapability("NonConstWeights", "CpuRef")
    assert ann.HasMatchingCapability(ann.BackendOption("NonConstWeights", True), "CpuRef")
    assert not ann.HasMatchingCapability(ann.BackendOption("NonConstWeights", False), "CpuRef")
    assert ann.GetCapability("Unheard", "CpuRef") is ann.GetCapability("NonConstWeights", "Missing") is None


def test_a_support_call_gives_the_backends_reason_or_the_layers(picky):
    support = ann.GetILayerSupportByBackendId("Picky")
    assert support.IsAdditionSupported(INFO, INFO, INFO)
    assert support.IsActivationSupported(INFO, INFO, ann.ActivationDescriptor()) == (False, "no activations")
    misfit = support.IsAdditionSupported(INFO, INFO, ann.TensorInfo((5,)))
    assert not misfit
    assert "declared with shape [5]" in misfit.reason
    views = ann.CreateDescriptorForConcatenation([(2, 3), (2, 3)], 0)
    assert support.IsConcatSupported([INFO, INFO], ann.TensorInfo((4, 3)), views)
    dense = ann.FullyConnectedDescriptor()
    assert support.IsFullyConnectedSupported(INFO, INFO, ann.TensorInfo((3, 3)), ann.TensorInfo(), dense)


def queued(factory, queue, inputs, outputs):
    queue.m_Inputs, queue.m_Outputs = ([factory.CreateTensorHandle(i) for i in side] for side in (inputs, outputs))
    for handle in (*queue.m_Inputs, *queue.m_Outputs):
        handle.Allocate()
    return factory.CreateWorkload(queue.layer_type, queue, ann.WorkloadInfo(inputs, outputs))


@pytest.fixture
def factory(backend):
    return ann.BackendRegistryInstance().GetFactory(backend)().CreateWorkloadFactory()


def test_a_workload_runs_again_on_new_contents_and_its_output_is_its_own(factory, x):
    queue = ann.ActivationQueueDescriptor()
    queue.m_Parameters.m_Function = ann.ActivationFunction.ReLu
    workload = queued(factory, queue, [INFO], [INFO])
    for given in (x, -x):
        queue.m_Inputs[0].CopyInFrom(given)
        workload.Execute()
        queue.m_Inputs[0].CopyInFrom(0 * x)
        np.testing.assert_array_equal(queue.m_Outputs[0].Map(), given.clip(0))


def test_create_workload_validates_at_once(factory):
    with pytest.raises(ann.LayerValidationException, match="needs 2 inputs"):
        queued(factory, ann.AdditionQueueDescriptor(), [INFO], [INFO])
    with pytest.raises(ann.LayerValidationException, match="m_LayerOutput"):
        queued(factory, ann.ConstantQueueDescriptor(), [], [INFO])
    queue = ann.FloorQueueDescriptor(m_Inputs=[factory.CreateTensorHandle(ann.TensorInfo((1,)))])
    with pytest.raises(ann.InvalidArgumentException, match=r"input handle 0 holds float32\[1\]"):
        factory.CreateWorkload(ann.LayerType.Floor, queue, ann.WorkloadInfo([INFO]))
    with pytest.raises(ann.InvalidArgumentException, match="1 input handles and 0 input infos"):
        factory.CreateWorkload(ann.LayerType.Floor, queue, ann.WorkloadInfo())


OPAQUE = {
    "StandIn": lambda net: net.AddStandInLayer(ann.StandInDescriptor(2, 1), "opaque"),
    "Fused": lambda net: net.AddFusedLayer(ann.FusedDescriptor(2, 1), "opaque"),
    "PreCompiled": lambda net: net.AddPrecompiledLayer(ann.PreCompiledDescriptor(2, 1), np.subtract, None, "opaque"),
}


@pytest.fixture(params=OPAQUE)
def opaque(request, bench):
    layer = OPAQUE[request.param](bench.net)
    bench.output(bench.feed(layer, bench.input((2, 3)), bench.net.AddConstantLayer(tensor([1.0, 2.0, 3.0]))))
    layer.GetOutputSlot(0).SetTensorInfo(INFO)
    return layer


def test_an_opaque_layer_runs_on_a_backend_that_knows_it(bench, opaque, register, x):
    class Workload(ann.IWorkload):
        def __init__(self, function, inputs, output):
            self.function, self.inputs, self.output = function, inputs, output

        def Execute(self):
            self.output.CopyInFrom(self.function(*(handle.Map() for handle in self.inputs)))

    @register
    class Vendor(RefBackend):
        def IsLayerSupported(self, layer):
            return ann.Support(True)

        def CreateLayerWorkload(self, layer, inputs, outputs):
            return Workload(
                layer.descriptor.m_Compiled if layer.type == "PreCompiled" else np.subtract, inputs, *outputs
            )

    np.testing.assert_array_equal(bench.load(["CpuRef", "Vendor"]).run(x)[0], x - [1, 2, 3])
    assert opaque.InferOutputShapes([(2, 3), (3,)]) == [(2, 3)]


def test_cpu_ref_refuses_an_opaque_layer_along_every_route(bench, opaque):
    with pytest.raises(ann.InvalidArgumentException, match=r"'opaque'.*needs a backend that knows it"):
        bench.optimize()
    support = ann.GetILayerSupportByBackendId("CpuRef")
    assert not support.IsLayerSupported(opaque.GetType(), [INFO, INFO], [INFO], opaque.GetParameters())
    queue = getattr(ann, f"{opaque.GetType()}QueueDescriptor")(opaque.GetParameters())
    with pytest.raises(ann.UnimplementedException, match="needs a backend that knows it"):
        queued(RefBackend(), queue, [INFO, INFO], [INFO])


def test_an_opaque_layer_needs_its_outputs_declared(bench):
    bench.output(bench.feed(OPAQUE["StandIn"](bench.net), bench.input((1,)), bench.input((1,))))
    with pytest.raises(ann.LayerValidationException, match="call SetTensorInfo"):
        bench.optimize()
