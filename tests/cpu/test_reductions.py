"""Reductions, searches, softmax and normalization."""

from unittest import mock

import numpy as np
import pytest

from armpy.backends.cpu.table import COSTS

from .harness import Loaded, check
from .models import any_zero_point, edge, edge_shape, pick, with_special_values

pytestmark = pytest.mark.kernels
_NOT_FINITE = np.float32([np.nan, np.inf, -np.inf])


def reduce(model, code, x, output=None):
    rank = len(x.shape)
    axes = model.rng.permutation(rank)[: model.rng.integers(1, rank + 1)].tolist()
    model.op(code, [x, axes], output, keep_dims=pick(model, False, True))


@pytest.mark.parametrize("type", ["float32", "quint8", "qint8", "qint16"])
@pytest.mark.parametrize("code", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
def test_reduction(drawn, code, type):
    x = drawn.input(edge_shape(drawn, pick(drawn, 1, 2, 3, 4)), type, low=-1, high=3)
    reduce(drawn, code, x, {"SUM": drawn.tensor(type, low=-20, high=300), "MEAN": drawn.tensor(type)}.get(code))
    check(drawn)


@pytest.mark.parametrize("type", ["quint8", "qint8"])
@pytest.mark.parametrize("code", ["MEAN", "REDUCE_MAX", "REDUCE_MIN"])
def test_rows_of_bytes_are_reduced_in_one_step(drawn, code, type):
    drawn.op(code, [drawn.input((edge(drawn, 129), edge(drawn) + 1), any_zero_point(drawn, type)), [1]])
    drawn.tolerance = "type" if code == "MEAN" else "exact"
    assert check(drawn) == ["reduce"]


@pytest.mark.parametrize("type", ["float32", "quint8", "qint8"])
@pytest.mark.parametrize("code", ["MEAN", "REDUCE_MAX"])
@pytest.mark.parametrize("rows", [2, 4, 5])
def test_many_planes_of_few_rows(drawn, code, type, rows):
    drawn.op(code, [drawn.input((20 + edge(drawn), rows, 1 + edge(drawn, 257)), type), [1]])
    check(drawn)


def test_product(drawn):
    reduce(drawn, "REDUCE_PROD", drawn.input(edge_shape(drawn, 3, 600), low=0.9, high=1.1))
    check(drawn)


@pytest.mark.parametrize("type", ["float32", "quint8", "qint8"])
def test_long_mean(drawn, type):
    shape = pick(drawn, 1, 2), pick(drawn, 512, 521, 1000, 3136, 4099), edge(drawn, 129)
    x = drawn.input(shape, type, low=-1, high=3)
    if pick(drawn, False, type != "float32"):
        x.samples = [np.full(shape, pick(drawn, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max), x.dtype)]
    drawn.op("MEAN", [x, [1]])
    check(drawn)


@pytest.mark.parametrize("code", ["SUM", "REDUCE_MAX", "REDUCE_MIN"])
def test_reduction_of_nan_and_infinity(drawn, code):
    reduce(drawn, code, with_special_values(drawn, edge_shape(drawn, 3, 600), _NOT_FINITE, 0.02))
    check(drawn)


def search(model, code, x):
    index_type = pick(model, "int32", "int64")
    model.op(code, [x, [pick(model, *range(len(x.shape)))]], index_type, output_type=index_type.upper())


@pytest.mark.parametrize("type", ["float32", "uint8", "int8"])
@pytest.mark.parametrize("code", ["ARG_MAX", "ARG_MIN"])
def test_search_finds_the_first_of_equals(drawn, code, type):
    values = drawn.rng.choice(drawn.random((pick(drawn, 1, 3, 200),), type), edge_shape(drawn, pick(drawn, 1, 2, 3)))
    search(drawn, code, drawn.input(values))
    check(drawn)


@pytest.mark.parametrize("code", ["ARG_MAX", "ARG_MIN"])
def test_search_among_nan_and_infinity(drawn, code):
    search(drawn, code, with_special_values(drawn, edge_shape(drawn, 2), _NOT_FINITE, pick(drawn, 0.05, 0.9)))
    check(drawn)


@pytest.mark.parametrize("type", ["float32", "quint8", "qint8"])
def test_softmax(drawn, type):
    reach = pick(drawn, 2, 20, 300 if type == "float32" else 5)
    x = drawn.input((*drawn.shape(pick(drawn, 0, 1, 3)), edge(drawn)), type, low=-reach, high=reach)
    output = None if type == "float32" else drawn.tensor(type, scale=1 / 256, zero_point=np.iinfo(x.dtype).min)
    drawn.op("SOFTMAX", [x], output, beta=pick(drawn, 1.0, 0.3, 2.5))
    check(drawn)


@pytest.mark.parametrize("code", ["SOFTMAX", "LOG_SOFTMAX"])
@pytest.mark.parametrize("values", [[-np.inf, -1e30], [np.nan, np.inf]], ids=str)
def test_softmax_of_nan_and_infinity(drawn, code, values):
    x = with_special_values(drawn, (9, edge(drawn, 65)), np.float32(values), 0.05)
    drawn.op(code, [x], **({"beta": 1.0} if code == "SOFTMAX" else {}))
    check(drawn)


def test_log_softmax(drawn):
    drawn.op("LOG_SOFTMAX", [drawn.input((*drawn.shape(2), edge(drawn)), low=-50, high=50)])
    check(drawn)


@pytest.mark.parametrize("type", ["float32", "qint8"])
def test_l2_normalization(drawn, type):
    x = drawn.input((*drawn.shape(2), edge(drawn)), any_zero_point(drawn, type))
    x.samples = [x.random()]
    x.samples[0][0, 0] = x.zero_point
    drawn.op("L2_NORMALIZATION", [x], None if type == "float32" else drawn.tensor(type, scale=1 / 128, zero_point=0))
    check(drawn)


@pytest.mark.parametrize("type", ["float32", "quint8", "qint8"])
@pytest.mark.parametrize("code", ["MEAN", "REDUCE_MAX", "REDUCE_MIN"])
@pytest.mark.parametrize("widths", [(2, 9), (2000, 2200)], ids=str)
def test_columns_of_very_short_and_very_long_rows(drawn, code, type, widths):
    (width,) = drawn.shape(1, *widths)
    drawn.op(code, [drawn.input((pick(drawn, 1, 3), *drawn.shape(1, 2, 40_000 // width), width), type), [1]])
    check(drawn)


@pytest.mark.parametrize("type", ["float32", "qint8"])
@pytest.mark.parametrize("classes", [1, 2, 3, 5, 6])
def test_softmax_over_a_few_classes(drawn, type, classes):
    output = drawn.tensor(type, scale=1 / 256, zero_point=-128) if type == "qint8" else None
    drawn.op("SOFTMAX", [drawn.input((edge(drawn), classes), type)], output, beta=1.0)
    check(drawn)


@pytest.mark.parametrize("shape", [(3000, 101), (2, 40, 900, 4), (3, 700, 130)], ids=str)
def test_a_large_int8_softmax_makes_no_whole_float_tensor(model, shape):
    model.op("SOFTMAX", [model.input(shape, "qint8")], model.tensor("qint8", scale=1 / 256, zero_point=-128), beta=1.0)
    with mock.patch.dict(COSTS, large_tensor=0.01):
        check(model)
        assert len(Loaded(model.build()).labels(model.feeds()[0])) == 1


@pytest.mark.parametrize("code", ["SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"])
@pytest.mark.parametrize("width", [2, 3, 4, 7, 15])
def test_many_rows_of_a_few_floats(drawn, code, width):
    drawn.op(code, [with_special_values(drawn, (edge(drawn, 129) + 20, width), _NOT_FINITE, 0.02), [1]])
    check(drawn)


@pytest.mark.parametrize("type", ["quint8", "qint8"])
@pytest.mark.parametrize("width", [16, 64, 192, 256])
def test_mean_of_many_rows_of_whole_vectors(drawn, type, width):
    x = drawn.input((pick(drawn, 64, 130, 1025), width), any_zero_point(drawn, type))
    x.samples = [x.random() // 8 + drawn.random((width,), type) // 2]
    drawn.op("MEAN", [x, [0]])
    check(drawn)


@pytest.mark.parametrize("count", [1 << 16, (1 << 16) + 1])
@pytest.mark.parametrize("stored", [-32768, 32767])
def test_a_long_sum_of_extreme_int16_does_not_wrap(model, count, stored):
    x = model.input((count,), "qint16", scale=1.0)
    x.samples = [np.full(count, stored, np.int16)]
    model.op("SUM", [x, [0]], model.tensor("qint16", scale=2.0**17))
    check(model, expected=[np.int16(round(count * stored / 2**17))])


@pytest.mark.parametrize("rows", [1, 4, 5, 6, 9])
def test_the_mean_of_large_int32_does_not_wrap(model, rows):
    numbers = model.rng.integers(1 << 30, 1 << 31, (rows, 37)).astype(np.int32)
    model.op("MEAN", [model.input(numbers), [0]])
    check(model, expected=[(numbers.sum(0, np.int64) // rows).astype(np.int32)])


@pytest.mark.parametrize("type", ["float32", "quint8", "qint8"])
@pytest.mark.parametrize("code", ["MEAN", "REDUCE_MAX", "REDUCE_MIN"])
def test_many_small_planes(drawn, code, type):
    shape = 3 + edge(drawn, 257), *drawn.shape(1, 2, 17), 1 + edge(drawn, 65)
    drawn.op(code, [drawn.input(shape, any_zero_point(drawn, type)), [1]])
    check(drawn)


@pytest.mark.parametrize("code", ["REDUCE_MAX", "REDUCE_MIN"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_lone_nan_reaches_the_extreme_from_any_place(model, code, axis):
    x = model.input((300, 300))
    x.samples = [np.where(np.eye(300, 300, 1, bool), np.float32(np.nan), x.random())]
    model.op(code, [x, [axis]])
    check(model, expected=[(np.max if code == "REDUCE_MAX" else np.min)(x.samples[0], axis)])


def test_softmax_of_long_rows_with_few_values_that_are_not_finite(drawn):
    x = with_special_values(drawn, (40, 64 + edge(drawn)), _NOT_FINITE, 0.004)
    drawn.op("SOFTMAX", [x], beta=pick(drawn, 1.0, 0.3))
    check(drawn)
