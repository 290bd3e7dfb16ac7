"""SCATTER_ND from a flatbuffer, on each backend alone."""

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_litert, run
from armpy.errors import InvalidArgumentException
from armpy.tflite import Interpreter

TYPES = ["float32", "int32", "int8", "uint8"]


def scatter_model(indices, updates, shape):
    """As some exporters write it: every tensor has a scale of 1, and the constant shape is listed as an input."""
    model, unit = ModelBuilder(), {"scale": 1.0, "zero_point": 0}
    operands = [model.input(indices, **unit), model.input(updates, **unit), model.constant(shape, **unit)]
    model.inputs.append(operands[2])
    model.op("SCATTER_ND", operands, operands[1])
    return model.build()


def arrays(indices, updates, shape, type="float32"):
    return [np.array(indices, np.int32), np.array(updates, type), np.array(shape, np.int32)]


def allocated(backend, **source):
    interpreter = Interpreter(backends=[backend], **source)
    interpreter.allocate_tensors()
    return interpreter


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize(
    ("indices", "updates", "expected"),
    [
        pytest.param([[4], [0], [3]], [7, 8, 9], [8, 0, 0, 9, 7, 0], id="vector"),
        pytest.param([[1, 2], [0, 0]], [5, 6], [[6, 0, 0], [0, 0, 5]], id="matrix elements"),
        pytest.param([[2], [0]], [[1, 2], [3, 4]], [[3, 4], [0, 0], [1, 2]], id="matrix rows"),
        pytest.param([[[1, 0]], [[0, 1]]], [[[1, 2]], [[3, 4]]], [[[0, 0], [3, 4]], [[1, 2], [0, 0]]], id="cube rows"),
        pytest.param([[1], [2], [1], [1]], [10, 5, 20, 3], [0, 33, 5], id="duplicates add up"),
    ],
)
def test_updates_land_in_zeros_as_in_litert(backend, type, indices, updates, expected):
    feed = arrays(indices, updates, np.shape(expected), type)
    content = scatter_model(*feed)
    for interpreter in (allocated(backend, model_content=content), open_in_litert(content)):
        np.testing.assert_array_equal(run(interpreter, feed)[0], np.array(expected, type), strict=True)


def test_setting_the_constant_shape_of_a_mapped_file_is_harmless(backend, tmp_path):
    feed = arrays([[2], [0]], [1.5, -4], [3])
    content, path = scatter_model(*feed), tmp_path / "scatter.tflite"
    path.write_bytes(content)
    assert run(allocated(backend, model_path=path), feed)[0].tolist() == [-4, 0, 1.5]
    assert path.read_bytes() == content


@pytest.mark.parametrize("stray", [[2, 0], [0, 3], [-1, 0], [0, 2**31 - 1]])
def test_an_index_out_of_range_is_an_error_and_the_next_call_works(backend, stray):
    feed = arrays([[1, 1], [0, 2]], [5, 6], [2, 3])
    interpreter = allocated(backend, model_content=scatter_model(*feed))
    with pytest.raises(InvalidArgumentException, match="out of range"):
        run(interpreter, arrays([[1, 1], stray], [5, 6], [2, 3]))
    assert run(interpreter, feed)[0].tolist() == [[0, 0, 6], [0, 5, 0]]
