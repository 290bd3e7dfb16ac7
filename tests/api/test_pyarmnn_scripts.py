"""What a script that was written for PyArmNN relies on."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import armpy as ann

LAYERS_BY_KEYWORD = {
    "desc": "ArgMinMax BatchNormalization InstanceNormalization L2Normalization",
    "convolution2dDescriptor": "Convolution2d DepthwiseConvolution2d",
    "descriptor": "Gather Stack StandIn TransposeConvolution2d",
}
OTHER_KEYWORDS = """activation batchToSpaceNd comparison concat depthToSpace elementwiseUnary fill fullyConnected
    logSoftmax mean normalization pad permute pooling2d reshape resize slice softmax spaceToBatchNd spaceToDepth
    splitter stridedSlice"""
CALLS = [(layer, keyword) for keyword, layers in LAYERS_BY_KEYWORD.items() for layer in layers.split()]
CALLS += [(word[0].upper() + word[1:], f"{word}Descriptor") for word in OTHER_KEYWORDS.split()]


@pytest.mark.parametrize(("layer", "keyword"), CALLS)
def test_a_descriptor_is_given_by_pyarmnns_keyword_or_as_descriptor(layer, keyword):
    add, descriptor = getattr(ann.INetwork(), f"Add{layer}Layer"), getattr(ann, f"{layer}Descriptor")()
    names = ["mean", "variance", "beta", "gamma"] if layer == "BatchNormalization" else []
    tensors = dict.fromkeys(names, ann.ConstTensor(ann.TensorInfo((1,)), [1]))
    for given in (keyword, "descriptor"):
        added = add(**{given: descriptor}, **tensors, name="named")
        assert (added.GetName(), added.descriptor) == ("named", descriptor)
    with pytest.raises(TypeError):
        add(descriptor, **{keyword: descriptor}, **tensors)


@pytest.mark.parametrize(
    ("kind", "field"),
    [("Reshape", "m_TargetShape"), ("Stack", "m_InputShape"), ("BroadcastTo", "m_BroadcastToShape")],
)
def test_a_shape_field_is_a_tensor_shape(kind, field):
    descriptor = getattr(ann, f"{kind}Descriptor")()
    assert getattr(descriptor, field).GetNumDimensions() == 0
    setattr(descriptor, field, (2, 3))
    getattr(descriptor, field)[0] = 4
    assert getattr(descriptor.replace(), field).GetNumElements() == 12


@pytest.mark.parametrize("kind", ["FullyConnected", "Convolution2d", "DepthwiseConvolution2d"])
def test_empty_weights_are_refused_only_by_optimize(kind):
    network = ann.INetwork()
    source = network.AddInputLayer(0).GetOutputSlot(0)
    source.SetTensorInfo(ann.TensorInfo((1, 2, 2, 2)))
    layer = getattr(network, f"Add{kind}Layer")(getattr(ann, f"{kind}Descriptor")(), ann.ConstTensor(), name="named")
    source.Connect(layer.GetInputSlot(0))
    layer.GetOutputSlot(0).Connect(network.AddOutputLayer(0).GetInputSlot(0))
    with pytest.raises(ann.LayerValidationException, match=r"named.*empty ConstTensor"):
        ann.Optimize(network)


def test_a_list_field_holds_a_list_of_its_own():
    sizes = [3, 4]
    descriptor = ann.SliceDescriptor((1, 2), sizes)
    sizes[0] = 9
    assert (descriptor.m_Begin, descriptor.m_Size) == ([1, 2], [3, 4])


def test_a_shapes_elements_become_integers():
    assert np.zeros(ann.TensorShape((1, "2", 6 / 2))).shape == (1, 2, 3)


def test_a_const_tensors_memory_is_shaped_as_it_was_given():
    info = ann.TensorInfo((2, 3))
    output = ann.Tensor(info)
    twin = ann.ConstTensor(output)
    output.get_memory_area()[4] = 7
    assert twin.get_memory_area().tolist() == [0, 0, 0, 0, 7, 0]
    for shape in ((6,), (2, 3), (1, 3, 2)):
        tensor = ann.ConstTensor(info, np.zeros(shape, np.float32))
        assert tensor.get_memory_area().shape == ann.ConstTensor(tensor).get_memory_area().shape == shape


def test_the_fourth_optimizer_option_is_a_flag_or_a_method():
    old, new = (ann.OptimizerOptions(False, False, False, x) for x in (True, ann.ShapeInferenceMethod_InferAndValidate))
    assert (old.m_ImportEnabled, old.m_shapeInferenceMethod) == (True, ann.ShapeInferenceMethod_ValidateOnly)
    assert (new.m_ImportEnabled, new.m_shapeInferenceMethod) == (False, ann.ShapeInferenceMethod_InferAndValidate)


def test_a_backend_id_is_given_by_keyword():
    assert ann.BackendId(id="CpuRef").IsCpuRef()


def test_a_profile_that_arm_nn_saved_can_be_read():
    def event(times):
        return {"type": "Event", "Wall clock time_#9": {"type": "Measurement", "raw": times, "unit": "us"}}

    execute = event([5, 6]) | {"NeonSoftmaxWorkload_Execute_#3": event([1, 2])}
    text = json.dumps({"ArmNN": {"inference_measurements_#1": {"Execute_#2": execute}}})
    totals, workloads = ann.get_profiling_data(SimpleNamespace(as_json=lambda: text))
    assert totals == {"time_unit": "us", "execution_time": [5, 6]}
    assert list(workloads.values()) == [{"time_unit": "us", "execution_time": [1, 2], "backend": "CpuAcc"}]


def test_the_supported_backends_are_a_sequence_and_a_set():
    backends = ann.IRuntime().GetDeviceSpec().GetSupportedBackends()
    assert [backends[number] for number in range(len(backends))] == list(backends) == sorted(backends)
    assert backends[:2] == ("CpuAcc", "CpuRef")
    assert backends & {"CpuRef", "Absent"} == {"CpuRef"}


@pytest.mark.parametrize("kind", [ann.ConcatDescriptor, ann.SplitterDescriptor])
def test_only_a_descriptor_with_views_has_four_dimensions_by_default(kind):
    assert [kind(*given).GetNumDimensions() for given in ((), (2,), (2, 3), (0, 4))] == [0, 4, 3, 4]


def test_a_permutation_is_given_by_keyword():
    assert ann.PermutationVector(dimMappings=(0, 2, 1)) == (0, 2, 1)
