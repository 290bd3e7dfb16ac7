"""SPLIT and SPLIT_V become a Splitter layer, on each backend alone."""

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.builder import ModelBuilder

SHAPE = (2, 6, 4)
X = np.arange(48, dtype=np.float32).reshape(SHAPE)


def built(sizes, axis, shape=SHAPE):
    network = ann.INetwork()
    splitter = network.AddSplitterLayer(ann.CreateDescriptorForSplit(shape, sizes, axis), "split")
    source = network.AddInputLayer(0).GetOutputSlot(0)
    source.SetTensorInfo(ann.TensorInfo(shape, ann.DataType_Float32))
    source.Connect(splitter.GetInputSlot(0))
    for index in range(splitter.GetNumOutputSlots()):
        splitter.GetOutputSlot(index).Connect(network.AddOutputLayer(index).GetInputSlot(0))
    return network


def parsed(sizes, axis, shape=SHAPE):
    model = ModelBuilder()
    x = model.input(shape)
    if isinstance(sizes, int):
        model.op("SPLIT", [axis, x], [x] * sizes, num_splits=sizes)
    else:
        model.op("SPLIT_V", [x, sizes, axis], [x] * len(sizes), num_splits=len(sizes))
    return ann.ITfLiteParser().CreateNetworkFromBinary(model.build())


@pytest.fixture(params=[built, parsed])
def split(request, backend):
    def run(x, sizes, axis):
        runtime = ann.IRuntime()
        optimized, _ = ann.Optimize(request.param(sizes, axis, x.shape), [backend], runtime.GetDeviceSpec())
        assert [(record.type, record.backend) for record in optimized.GetPlacement()] == [("Splitter", backend)]
        count = optimized.GetNumOutputs()
        network_id, _ = runtime.LoadNetwork(optimized)
        inputs = ann.make_input_tensors([(0, runtime.GetInputTensorInfo(network_id, 0))], [x])
        outputs = ann.make_output_tensors([(i, runtime.GetOutputTensorInfo(network_id, i)) for i in range(count)])
        runtime.EnqueueWorkload(network_id, inputs, outputs)
        return [part.tolist() for part in ann.workload_tensors_to_ndarray(outputs)]

    return run


def test_parts_follow_each_other_along_the_axis(split):
    x = np.array([[1, 2, 3, 4], [5, 6, 7, 8]], np.float32)
    assert split(x, 2, 1) == [[[1, 2], [5, 6]], [[3, 4], [7, 8]]]
    assert split(x, [3, 1], 1) == [[[1, 2, 3], [5, 6, 7]], [[4], [8]]]


@pytest.mark.parametrize(("count", "axis"), [(2, 0), (3, 1), (1, 2), (4, -1), (6, -2), (2, -3)])
def test_equal_parts_along_any_axis(split, count, axis):
    assert split(X, count, axis) == [part.tolist() for part in np.split(X, count, axis)]


@pytest.mark.parametrize(("sizes", "cuts"), [([-1, 1, 2], [3, 4]), ([1, -1, 2], [1, 4]), ([5, -1], [5]), ([-1], [])])
def test_one_size_is_inferred(split, sizes, cuts):
    assert split(X, sizes, -2) == [part.tolist() for part in np.split(X, cuts, 1)]


def test_rank_is_not_limited_to_five(split):
    x = X.reshape(2, 1, 3, 2, 2, 2)
    assert split(x, 3, 2) == [part.tolist() for part in np.split(x, 3, 2)]


@pytest.mark.parametrize(
    ("sizes", "axis", "cause"),
    [
        (2, 3, "axis 3 is out of range"),
        (2, -4, "axis -4 is out of range"),
        ([1, 1], 3, "axis 3 is out of range"),
        (4, 1, "size 6 does not split evenly into 4 parts"),
        ([-1, 2, -1], 1, "only one size can be inferred"),
        ([2, 3], 1, r"sizes \[2, 3\] .* sum to 6"),
        ([7, -1], 1, r"sizes \[7, -1\] .* sum to 6"),
        ([8, -2], 1, r"sizes \[8, -2\] must be 0 or more"),
    ],
)
def test_a_split_that_does_not_fit_is_an_error_that_names_the_cause(split, sizes, axis, cause):
    with pytest.raises(ann.ArmnnException, match=cause):
        split(X, sizes, axis)
