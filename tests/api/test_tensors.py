import numpy as np
import pytest

import armpy as ann

INFO = ann.TensorInfo((2, 3), ann.DataType_Float32)


def test_a_const_tensor_shares_the_callers_array_and_leaves_it_writable(x):
    tensor = ann.ConstTensor(INFO, x)
    x[0, 0] = 9
    assert tensor.get_memory_area()[0, 0] == 9
    assert not tensor.get_memory_area().flags.writeable
    assert (tensor.GetShape(), tensor.GetNumBytes(), tensor.GetDataType()) == ((2, 3), 24, ann.DataType.Float32)


def test_a_const_tensor_takes_a_list_or_any_shape_with_the_right_count(x):
    np.testing.assert_array_equal(ann.ConstTensor(INFO, x.ravel()).array, x)
    np.testing.assert_array_equal(ann.ConstTensor(INFO, x.tolist()).get_memory_area(), x)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [(np.zeros((2, 3)), TypeError, "float32, not float64"), (np.zeros(5, np.float32), ValueError, r"shape \[5\]")],
)
def test_a_misfit_array_raises_pyarmnns_error_and_arm_nns(data, error, message):
    with pytest.raises(error, match=message) as raised:
        ann.ConstTensor(INFO, data)
    assert isinstance(raised.value, ann.InvalidArgumentException)


def test_a_copy_of_a_tensor_shares_its_flat_memory():
    tensor = ann.Tensor(INFO)
    ann.Tensor(tensor).get_memory_area()[5] = 1
    assert tensor.get_memory_area().tolist() == [0, 0, 0, 0, 0, 1]
    assert (ann.Tensor().GetNumElements(), ann.ConstTensor().GetNumDimensions()) == (0, 0)


def test_an_output_tensor_refuses_memory_that_it_cannot_write_in_place():
    with pytest.raises(ann.MemoryExportException, match="C-contiguous"):
        ann.Tensor(INFO, np.zeros((3, 2), np.float32).T)


def test_an_info_keeps_per_axis_scales_and_copies_are_independent():
    info = ann.TensorInfo((2, 3), ann.DataType.QSymmS8, [0.5, 0.25, 2.0], 1)
    twin = ann.TensorInfo(info)
    twin.SetShape((4, 3))
    assert (info.GetShape(), twin.GetQuantizationScales(), twin.GetQuantizationDim()) == ((2, 3), [0.5, 0.25, 2], 1)


def test_an_axis_that_is_set_before_its_scales_is_kept():
    info = ann.TensorInfo((2, 3), ann.DataType.QSymmS8)
    info.SetQuantizationDim(1)
    info.SetQuantizationScales([1, 2, 3])
    assert info.GetQuantizationDim() == 1
