"""Copies, the views that replace them, and gathers."""

import numpy as np
import pytest

import armpy as ann

from .harness import Loaded, check
from .models import convolve, edge, edge_shape, pick

pytestmark = pytest.mark.kernels


@pytest.fixture
def x(drawn):
    """An input with elements of any width."""
    drawn.tolerance = "exact"
    return drawn.input(edge_shape(drawn, pick(drawn, 2, 3, 4, 5)), pick(drawn, "int8", "int16", "float32", "int64"))


def any_axis(model, x):
    return pick(model, *range(len(x.shape)))


def test_transpose(drawn, x):
    drawn.op("TRANSPOSE", [x, drawn.rng.permutation(len(x.shape)).tolist()])
    check(drawn)


def test_strided_slice(drawn, x):
    steps = [pick(drawn, 1, 1, 1, -1, 2, -3) for _ in x.shape]
    begin = [pick(drawn, *range(n)) for n in x.shape]
    end = [n if step > 0 else -n - 1 for n, step in zip(x.shape, steps, strict=True)]
    drawn.op("STRIDED_SLICE", [x, begin, end, steps])
    check(drawn)


@pytest.mark.parametrize("code", ["PAD", "MIRROR_PAD"])
def test_pad(drawn, x, code):
    drawn.op(code, [x, [drawn.shape(2, 0, min(n - 1, 3)) for n in x.shape]])
    check(drawn)


def test_tile(drawn, x):
    drawn.op("TILE", [x, drawn.shape(len(x.shape), 1, 2)])
    check(drawn)


@pytest.mark.parametrize("type", ["int8", "float32"])
@pytest.mark.parametrize("planes", [2, 3, 4])
def test_a_few_planes_become_pixels_and_back(drawn, type, planes):
    drawn.tolerance, (images, pixels) = "exact", (pick(drawn, 1, 2), 130 + edge(drawn))
    drawn.op("TRANSPOSE", [drawn.input((images, planes, pixels), type), [0, 2, 1]])
    drawn.op("TRANSPOSE", [drawn.input((images, pixels, planes), type), [0, 2, 1]])
    drawn.op("TILE", [drawn.input((pixels, 1), type), [1, planes]])
    check(drawn)


@pytest.mark.parametrize("steps", [(2, 2, 1), (1, 2, 1), (2, 1, 2), (3, 2, 1)], ids=str)
def test_dilation_fills_every_gap(drawn, steps):
    x = drawn.random((*drawn.shape(2, 1, 5), edge(drawn, 65)))
    expected = np.full([(size - 1) * step + 1 for size, step in zip(x.shape, steps, strict=True)], 7, np.float32)
    expected[:: steps[0], :: steps[1], :: steps[2]] = x
    drawn.op("DILATE", [drawn.input(x), list(steps), drawn.constant(7, "float32")])
    check(drawn, expected=[expected])


def test_split_and_join_in_another_order(drawn, x):
    axis = any_axis(drawn, x)
    sizes = np.diff([0, *sorted(drawn.shape(2, 0, x.shape[axis])), x.shape[axis]]).tolist()
    parts = drawn.op("SPLIT_V", [x, sizes, [axis]], [x] * 3, num_splits=3)
    drawn.output(drawn.op("CONCATENATION", [parts[2], x, parts[0], parts[2]], axis=axis), parts[1])
    check(drawn)


@pytest.mark.parametrize("count", [2, 6, 9])
@pytest.mark.parametrize("type", ["int8", "float32"])
def test_channels_are_joined_in_one_pass(drawn, count, type):
    drawn.tolerance, lines = "exact", (2, edge(drawn, 33), 1 + edge(drawn, 9))
    drawn.op("CONCATENATION", [drawn.input((*lines, edge(drawn, 129)), type) for _ in range(count)], axis=3)
    assert check(drawn) == ["join"] * (1 + (count > 6))


@pytest.mark.parametrize("type", ["int8", "float32"])
def test_channels_are_padded_as_they_are_copied(drawn, type):
    drawn.tolerance, x = "exact", drawn.input((2, 3, 1 + edge(drawn, 33), edge(drawn, 65)), type)
    drawn.op("PADV2", [x, [[0, 0], [0, 0], [1, 2], drawn.shape(2, 1, 20)], drawn.constant(7, type)])
    assert check(drawn)[0] == "join"


def test_gather(drawn, x):
    axis = any_axis(drawn, x)
    indices = drawn.input(
        drawn.shape(pick(drawn, 0, 1, 2)), pick(drawn, "int32", "int64"), low=0, high=x.shape[axis] - 1
    )
    drawn.op("GATHER", [x, indices], axis=axis)
    check(drawn)


def test_gather_nd(drawn, x):
    bounds = x.shape[: 1 + any_axis(drawn, x)]
    drawn.op("GATHER_ND", [x, drawn.input(drawn.rng.integers(0, bounds, (edge(drawn, 17), len(bounds)), np.int32))])
    check(drawn)


def test_scatter_adds_updates_that_collide(drawn):
    shape, picks = (5, edge(drawn, 65)), edge(drawn, 33)
    updates = drawn.input((picks, shape[1]), pick(drawn, "float32", "int32", "int64", "int8"))
    drawn.op("SCATTER_ND", [drawn.input((picks, 1), "int32", low=0, high=4), updates, shape], updates)
    check(drawn)


@pytest.mark.parametrize("type", ["qint8", "quint8"])
def test_a_quantized_scatter_sums_rows_of_no_one_or_many_picks_in_one_step(drawn, type):
    picks = edge(drawn, 33)
    shape = picks, edge(drawn, 65)
    updates = drawn.input((picks, shape[1]), type)
    drawn.op("SCATTER_ND", [drawn.input((picks, 1), "int32", low=0, high=picks - 1), updates, shape], updates)
    drawn.tolerance = "exact"
    assert check(drawn) == ["scatter"]


def test_reshaping_and_joining_whole_results_copy_nothing(model):
    x = model.input((1, 3, 5, 7))
    halves = [model.op("RESHAPE", [convolve(model, x, 7, outputs), [-1]]) for outputs in (3, 9)]
    model.op("CONCATENATION", halves, axis=0)
    assert check(model) == ["GEMM", "GEMM"]


def test_a_result_that_lies_in_an_output_can_be_read_again_and_joined_twice(model):
    y = model.op("NEG", [model.input((2, 37))])
    inner = model.op("CONCATENATION", [y, model.op("ABS", [y]), y], axis=0)
    model.output(model.op("CONCATENATION", [y, inner], axis=0), model.op("EXP", [inner]), inner, y)
    check(model)


def test_a_view_keeps_its_memory_while_later_steps_need_room(model):
    x = model.input((4, 64))
    view, y = model.op("SLICE", [model.op("NEG", [x]), [2, 0], [1, 64]]), x
    for code in ("ABS", "SQRT", "EXP", "TANH"):
        y = model.op(code, [y])
    model.op("ADD", [y, view])
    assert "copy" not in check(model)


def test_updating_a_slice_leaves_the_original_alone(model):
    y = model.op("NEG", [model.input((4, 9))])
    model.op("SUB", [model.op("DYNAMIC_UPDATE_SLICE", [y, model.input((2, 9)), [1, 0]]), y])
    check(model)


@pytest.mark.parametrize("code", ["TRANSPOSE", "FULLY_CONNECTED", "SQUARE"])
def test_one_array_may_be_both_the_input_and_the_output(model, code):
    others = {"TRANSPOSE": [[1, 0]], "FULLY_CONNECTED": [model.constant((77, 77)), None], "SQUARE": []}[code]
    model.op(code, [model.input((77, 77)), *others])
    loaded, (feed,) = Loaded(model.build()), model.feeds()
    (expected,) = loaded.run(feed)
    loaded.run(feed, into=feed)
    np.testing.assert_array_equal(feed[0], expected)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("index", [-1, 50, 2**31 - 1])
def test_a_bad_index_raises_and_the_next_call_works(model, threads, index):
    table, indices = model.constant((50, 64)), model.input((4000,), "int32", low=0, high=49)
    model.op("GATHER", [table, indices])
    loaded, good = Loaded(model.build(), threads=threads), indices.random()
    for position in (0, -1):
        bad = good.copy()
        bad[position] = index
        with pytest.raises(ann.InvalidArgumentException, match="index is out of range"):
            loaded.run([bad])
        np.testing.assert_array_equal(loaded.run([good])[0], table.data[good])


@pytest.mark.parametrize("type", ["int8", "int16", "float32"])
@pytest.mark.parametrize("order", [(0, 2, 1), (2, 1, 0), (2, 0, 1)], ids=str)
def test_transposition_in_squares(drawn, type, order):
    shape = [3, 3, 15 + edge(drawn, 65)]
    shape[order[-1]] = 15 + edge(drawn, 257)
    drawn.op("TRANSPOSE", [drawn.input(tuple(shape), type), order])
    check(drawn)


@pytest.mark.parametrize("type", ["int8", "int16", "float32", "int64"])
def test_transposition_to_rows_that_are_whole_pages_apart(drawn, type):
    x = drawn.input((4096 // np.dtype(type).itemsize, pick(drawn, 8, 16, 21, 40)), type)
    drawn.op("TRANSPOSE", [x, [1, 0]])
    check(drawn)


@pytest.mark.parametrize("type", ["int8", "int16", "float32"])
def test_short_axes_are_joined_to_make_squares(drawn, type):
    shape = pick(drawn, 2, 3), pick(drawn, 1, 5), 7 + edge(drawn, 17), 15 + edge(drawn, 257)
    drawn.op("TRANSPOSE", [drawn.input(shape, type), [1, 3, 2, 0]])
    assert check(drawn) == ["copy", "copy"]


@pytest.mark.parametrize("type", ["int8", "int16", "float32", "int64"])
def test_transposing_a_short_last_axis(drawn, type):
    order = pick(drawn, [2, 1, 0], [2, 0, 1], [1, 2, 0], [0, 2, 1])
    shape = pick(drawn, (edge(drawn, 33), edge(drawn, 65), edge(drawn, 17)), (edge(drawn, 17), 3, edge(drawn, 65)))
    drawn.op("TRANSPOSE", [drawn.input(shape, type), order])
    check(drawn)


@pytest.mark.parametrize("order", [(0, 2, 1), (2, 1, 0), (1, 2, 0)], ids=str)
def test_transpose_of_eight_floats_by_many(drawn, order):
    drawn.op("TRANSPOSE", [drawn.input((3, *drawn.rng.permutation([8, 15 + edge(drawn, 33)]).tolist())), order])
    drawn.tolerance = "exact"
    check(drawn)


@pytest.mark.parametrize("type", ["int8", "float32"])
def test_transposition_to_short_rows_that_are_whole_pages_apart(drawn, type):
    columns, rows = pick(drawn, 32, 48, 160, 192, 200), 15 + edge(drawn, 17)
    middle = 4096 // np.gcd(4096, columns * np.dtype(type).itemsize)
    drawn.op("TRANSPOSE", [drawn.input((columns, int(middle), rows), type), [2, 1, 0]])
    check(drawn)


@pytest.mark.parametrize("short", [4, 5, 7, 9, 15])
def test_transpose_of_under_a_vector_of_floats_by_many(drawn, short):
    drawn.op("TRANSPOSE", [drawn.input(tuple(drawn.rng.permutation([short, 15 + edge(drawn)]).tolist())), [1, 0]])
    drawn.tolerance = "exact"
    check(drawn)
