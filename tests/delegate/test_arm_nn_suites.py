"""As in Arm NN's delegate tests: LiteRT alone, and each backend alone, give the expected values and shape."""

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_litert, run
from armpy.conformance.delegate import NO_FALLBACK, delegate_runs, open_with_delegate

UNIT = {"scale": 1.0, "zero_point": 0}
GRID = [[1, 2, 3, 4], [5, 6, 7, 8]]


@pytest.fixture
def expect(backend):
    def check(model, *expected):
        content, (feed,) = model.build(), model.feeds()
        with delegate_runs(natively=backend == "CpuAcc"):
            delegated = run(open_with_delegate(content, {"backends": backend} | NO_FALLBACK), feed)
        for results in (run(open_in_litert(content), feed), delegated):
            for got, want, output in zip(results, expected, model.outputs, strict=True):
                np.testing.assert_array_equal(got, np.array(want, output.dtype), strict=True)

    return check


@pytest.fixture(params=["float32", "int8", "uint8"])
def dtype(request):
    return request.param


def test_scatter_nd_adds_duplicates_and_has_its_constant_shape_among_its_inputs(expect, dtype):
    model = ModelBuilder()
    indices, updates = model.input([[2], [0], [2]]), model.input([[1, 2], [3, 4], [10, 20]], dtype, **UNIT)
    shape = model.constant([4, 2])
    model.op("SCATTER_ND", [indices, updates, shape], updates)
    model.inputs.append(shape)
    shape.samples = [shape.data]
    expect(model, [[3, 4], [0, 0], [11, 22], [0, 0]])


def test_space_to_batch_pads_with_the_zero_point(expect, dtype):
    model, zero = ModelBuilder(), 0 if dtype == "float32" else 9
    x = model.input(np.reshape([1, 2, 3, 4, 5, 6], (1, 2, 3, 1)), dtype, scale=1.0, zero_point=zero)
    model.op("SPACE_TO_BATCH_ND", [x, [2, 2], [[0, 0], [1, 0]]])
    expect(model, np.reshape([zero, 2, 1, 3, zero, 5, 4, 6], (4, 1, 2, 1)))


def test_batch_to_space_crops(expect, dtype):
    model = ModelBuilder()
    x = model.input(np.reshape(GRID, (4, 1, 2, 1)), dtype, **UNIT)
    model.op("BATCH_TO_SPACE_ND", [x, [2, 2], [[0, 0], [0, 1]]])
    expect(model, np.reshape([1, 3, 2, 5, 7, 6], (1, 2, 3, 1)))


def test_split_along_a_negative_axis(expect, dtype):
    model = ModelBuilder()
    x = model.input(GRID, dtype, **UNIT)
    model.op("SPLIT", [-1, x], [x, x], num_splits=2)
    expect(model, [[1, 2], [5, 6]], [[3, 4], [7, 8]])


def test_split_v_infers_one_size(expect, dtype):
    model = ModelBuilder()
    x = model.input(GRID, dtype, **UNIT)
    model.op("SPLIT_V", [x, [-1, 1], 1], [x, x], num_splits=2)
    expect(model, [[1, 2, 3], [5, 6, 7]], [[4], [8]])


def test_a_split_along_a_missing_axis_is_declined_with_the_cause(backend):
    model = ModelBuilder()
    x = model.input(GRID, "float32")
    model.op("SPLIT", [2, x], [x, x], num_splits=2)
    with pytest.raises(RuntimeError, match="axis 2 is out of range"):
        open_with_delegate(model.build(), {"backends": backend} | NO_FALLBACK)
