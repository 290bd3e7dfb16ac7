"""BATCH_TO_SPACE_ND and SPACE_TO_BATCH_ND, on each backend alone."""

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_litert, run
from armpy.errors import LayerValidationException
from armpy.tflite import Interpreter

NO_BORDERS = [[0, 0], [0, 0]]
ZERO_POINT = 37
pytestmark = pytest.mark.parametrize("type", ["float32", "uint8"])


@pytest.fixture
def rearranged(backend, type):
    """Runs one operator, and holds the result against LiteRT's."""

    def rearrange(code, values, shape, block, borders=NO_BORDERS):
        x = np.array(values, type).reshape(shape)
        quantization = {"scale": 0.25, "zero_point": ZERO_POINT} if type == "uint8" else {}
        model = ModelBuilder()
        model.op(code, [model.input(x, **quantization), block, borders])
        interpreter = Interpreter(model_content=model.build(), backends=[backend])
        interpreter.allocate_tensors()
        (result,) = run(interpreter, [x])
        np.testing.assert_array_equal(result, run(open_in_litert(model.build()), [x])[0], strict=True)
        return result.shape, result.ravel().tolist()

    return rearrange


def test_four_batches_become_one_block_of_pixels(rearranged):
    values = list(range(20, 32))
    assert rearranged("BATCH_TO_SPACE_ND", values, (4, 1, 1, 3), [2, 2]) == ((1, 2, 2, 3), values)


def test_one_block_of_pixels_becomes_four_batches(rearranged):
    values = list(range(20, 32))
    assert rearranged("SPACE_TO_BATCH_ND", values, (1, 2, 2, 3), [2, 2]) == ((4, 1, 1, 3), values)


@pytest.mark.parametrize("code", ["BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"])
def test_blocks_of_one_change_nothing(rearranged, code):
    assert rearranged(code, [9, 7, 5, 3, 1, 8], (1, 2, 3, 1), [1, 1]) == ((1, 2, 3, 1), [9, 7, 5, 3, 1, 8])


def test_batches_interleave_along_each_axis(rearranged):
    shape, values = rearranged("BATCH_TO_SPACE_ND", [10, 11, 20, 21, 30, 31, 40, 41], (4, 1, 2, 1), [2, 2])
    assert (shape, values) == ((1, 2, 4, 1), [10, 20, 11, 21, 30, 40, 31, 41])


def test_crops_apply_after_interleaving(rearranged):
    batches = [10, 11, 20, 21, 30, 31, 40, 41]
    assert rearranged("BATCH_TO_SPACE_ND", batches, (4, 1, 2, 1), [2, 2], [[1, 0], [1, 1]]) == ((1, 1, 2, 1), [40, 31])


def test_padding_is_a_real_zero_and_the_batch_varies_fastest(rearranged, type):
    z = ZERO_POINT if type == "uint8" else 0
    shape, values = rearranged("SPACE_TO_BATCH_ND", [1, 2, 3, 51, 52, 53], (2, 1, 3, 1), [2, 2], [[0, 1], [1, 0]])
    assert (shape, values) == ((8, 1, 2, 1), [z, 2, z, 52, 1, 3, 51, 53, *[z] * 8])


@pytest.mark.parametrize(
    ("code", "block", "borders", "cause"),
    [
        ("SPACE_TO_BATCH_ND", [2, 2], NO_BORDERS, r"padded sizes \[2, 3\] do not divide into blocks \[2, 2\]"),
        ("SPACE_TO_BATCH_ND", [0, 1], NO_BORDERS, "must be positive"),
        ("SPACE_TO_BATCH_ND", [1, 1], [[0, -1], [0, 0]], "not negative"),
        ("BATCH_TO_SPACE_ND", [2, 2], NO_BORDERS, "a batch of 2 does not divide"),
        ("BATCH_TO_SPACE_ND", [2, 1], [[3, 2], [0, 0]], "remove more than there is"),
        ("BATCH_TO_SPACE_ND", [2, 1], [[0, 0]], "crops must be 2 pairs"),
    ],
)
def test_blocks_and_borders_must_fit(rearranged, code, block, borders, cause):
    with pytest.raises(LayerValidationException, match=cause):
        rearranged(code, range(12), (2, 2, 3, 1), block, borders)
