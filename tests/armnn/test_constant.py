"""Arm NN's Constant suite: a workload over tensor handles, with no network."""

import numpy as np
import pytest

import armpy as ann


@pytest.mark.parametrize(
    ("data_type", "scale", "offset"),
    [
        (ann.DataType.Float32, 0.0, 0),
        (ann.DataType.QAsymmU8, 1.0, 0),
        (ann.DataType.QAsymmU8, 2e-6, 1),
        (ann.DataType.QSymmS16, 1.0, 0),
        (ann.DataType.QSymmS16, 2e-6, 1),
    ],
)
def test_a_constant_workload_copies_its_tensor_to_the_output(backend, data_type, scale, offset):
    instance = ann.BackendRegistryInstance().GetFactory(backend)()
    info = ann.TensorInfo((2, 3, 4, 3), data_type, scale, offset)
    data = np.random.default_rng(0).integers(0, 256, (2, 3, 4, 3)).astype(data_type.dtype)
    constant = ann.ScopedTensorHandle(info)
    constant.Allocate()
    constant.CopyInFrom(data)
    output = instance.CreateTensorHandleFactory().CreateTensorHandle(info)
    descriptor = ann.ConstantQueueDescriptor()
    descriptor.m_LayerOutput = constant
    descriptor.m_Outputs.append(output)
    workload_info = ann.WorkloadInfo()
    workload_info.m_OutputTensorInfos.append(info)

    workload = instance.CreateWorkloadFactory().CreateWorkload(ann.LayerType.Constant, descriptor, workload_info)
    output.Allocate()
    workload.PostAllocationConfigure()
    workload.Execute()

    actual = np.empty_like(data)
    output.CopyOutTo(actual)
    np.testing.assert_array_equal(actual, data)
    assert output.GetShape() == info.GetShape()
