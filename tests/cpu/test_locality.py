"""A NaN, an infinity or a no-data value spoils no output that does not depend on it.

LiteRT's reference kernels say what depends on an input element: the outputs that any change to it moves.
"""

import copy
import functools
from unittest import mock

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from armpy.backends.cpu.builder import Builder
from armpy.conformance.compare import open_in_litert, run

from .harness import Loaded, assert_same_bits, guard_pages, on_threads
from .models import after_relu, convolve, edge, pick, weighted, window_options

pytestmark = pytest.mark.kernels

BAD = np.float32([np.nan, np.inf, -np.inf, 1e10, 9.97e36, -3.4e38])


def litert(content, x):
    y = run(open_in_litert(content), [x])[0]
    y[np.abs(y) == np.finfo(np.float32).max] *= np.inf  # these kernels clamp an infinity
    return y


def image(m, channels, low=9, high=20):
    return (pick(m, 1, 2), *m.shape(2, low, high), channels)


def convolution(m, size, inputs, outputs, sides=(9, 20), scheme="float32", groups=1, **options):
    options = window_options(pick(m, "SAME", "VALID"), **options)
    return weighted(m, "CONV_2D", scheme, image(m, inputs * groups, *sides), (outputs, size, size, inputs), **options)


def winograd_3x3(m):
    return convolution(m, 3, pick(m, 32, 35), pick(m, 48, 70), (18, 26))


def winograd_on_a_small_map(m):
    convolution(m, 3, 96, 96, (5, 8))


def winograd_4x4(m):
    convolution(m, 4, 24, 64, (24, 30))


def window_with_narrow_weights(m):
    convolution(m, 3, 32, 48, (18, 22), pick(m, "float32", "dynamic_per_channel"))


def winograd_with_narrow_weights(m):
    convolution(m, 3, pick(m, 64, 67), pick(m, 64, 70), (25, 31), "dynamic_per_channel")


def first_layer_with_narrow_weights(m):
    convolution(m, 7, 3, pick(m, 32, 35), (40, 48), "dynamic_per_channel", stride=(2, 2))


def winograd_on_a_row(m):
    options = window_options(pick(m, "SAME", "VALID"), dilation=(1, pick(m, 1, 3)))
    channels = pick(m, 48, 53)
    weighted(m, "CONV_2D", "float32", (1, 2, 150, channels), (64, 1, pick(m, 3, 5, 7), channels), **options)


def two_layers(m):
    convolve(m, convolve(m, m.input(image(m, 32, 16)), 32, 32, 3), 32, 32, 3)


def first_layer(m):
    convolution(m, pick(m, 7, 7, 8), pick(m, 1, 3, 4), 32, (40, 48), stride=(2, 2))


def direct(m):
    convolution(m, pick(m, 1, 2, 3), edge(m, 9), edge(m, 33), stride=m.shape(2, 1, 3), dilation=m.shape(2, 1, 2))


def grouped(m):
    convolution(m, pick(m, 1, 3), pick(m, 1, 2, 5), 3 * edge(m, 9), groups=3)


def square_groups(m):
    size, groups = pick(m, 2, 4, 8, 16), pick(m, 3, 8)
    convolution(m, 3, size, size * groups, groups=groups)


def winograd_in_groups(m):
    groups = pick(m, 2, 3, 5)
    convolution(m, 3, pick(m, 24, 34), groups * pick(m, 30, 48), (25, 31), groups=groups)


def groups_with_narrow_weights(m):
    (inputs, outputs), groups = pick(m, (8, 9), (17, 14), (64, 64)), pick(m, 2, 3)
    convolution(m, 3, inputs, groups * outputs, (25, 31), "dynamic_per_channel", groups)


def few_outputs(m):
    groups = pick(m, 1, 2)
    convolution(m, pick(m, 1, 3), pick(m, 37, 50), groups * pick(m, 1, 3), groups=groups)


def sparse(m):
    given = convolution(m, pick(m, 1, 2), 64, 48)
    after_relu(m, given)
    return given


def depthwise(m):
    channels, size, stride = edge(m, 33), pick(m, 2, 3, 5), (pick(m, 1, 2),) * 2
    weights = (1, size, size, channels * pick(m, 1, 1, 2, 8))
    return weighted(m, "DEPTHWISE_CONV_2D", "float32", image(m, channels), weights, **window_options(stride=stride))


def dense(m):
    inputs = edge(m)
    return weighted(m, "FULLY_CONNECTED", "float32", (1 + edge(m, 33), inputs), (edge(m), inputs))


def dynamic_range(m):
    weighted(m, "FULLY_CONNECTED", "dynamic_per_channel", (1 + edge(m, 33), 130), (128 + edge(m, 33), 130))


def matrix_product(m):
    x = m.input((2, 1 + edge(m, 33), edge(m, 33)))
    m.op("BATCH_MATMUL", [x, x], **{pick(m, "adj_x", "adj_y"): True})


def transposed(m, size=None, inputs=None, outputs=None):
    size, stride = size or m.shape(2, 1, 4), (2, 2) if size else m.shape(2, 1, 3)
    x, outputs = m.input(image(m, inputs or edge(m, 33))), outputs or edge(m, 33)
    target = [x.shape[0], *np.multiply(x.shape[1:3], stride).tolist(), outputs]
    tensors = [target, m.constant((outputs, *size, x.shape[3])), x, m.constant((outputs,))]
    m.op("TRANSPOSE_CONV", tensors, x, **window_options(stride=stride, activation=pick(m, "NONE", "RELU")))


def transposed_3x3(m):
    transposed(m, (3, 3))


def transposed_by_winograd(m):
    transposed(m, (pick(m, 5, 7),) * 2, 32, 12)


def transposed_3d(m):
    x, outputs = m.input((1, 4, 5, 6, edge(m, 9))), edge(m, 9)
    tensors = [[1, 8, 10, 12, outputs], m.constant((*m.shape(3, 1, 3), outputs, x.shape[4])), x]
    dilations = {f"dilation_{axis}_factor": pick(m, 1, 2) for axis in "dhw"}
    m.op("CONV_3D_TRANSPOSE", tensors, x, padding="SAME", stride_d=2, stride_h=2, stride_w=2, **dilations)


def local_response(m):
    x, radius = m.input(image(m, 8 + edge(m, 97), 2, 6)), pick(m, 0, 2, 5)
    m.op("LOCAL_RESPONSE_NORMALIZATION", [x], radius=radius, bias=2.0, alpha=0.3, beta=0.75)

    @np.errstate(invalid="ignore")
    def oracle(x):  # the window of LiteRT's reference kernel is a channel short
        squares = np.pad(np.square(x, dtype=np.float64), [(0, 0)] * 3 + [(radius, radius)])
        return x / (2 + 0.3 * sliding_window_view(squares, 2 * radius + 1, 3).sum(-1)) ** 0.75

    m.oracle = oracle


def pool(m):
    size = dict(zip(("filter_height", "filter_width"), m.shape(2, 1, 7), strict=True))
    options = window_options(pick(m, "SAME", "VALID"), m.shape(2, 1, 3))
    m.op(pick(m, "AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), [m.input(image(m, edge(m, 33)))], **size, **options)


def running_sum(m):
    x = m.input((3, edge(m, 65), edge(m, 65)))
    m.op("CUMSUM", [x, pick(m, 1, 2)], exclusive=pick(m, False, True), reverse=pick(m, False, True))


def reduction(m):
    m.op(pick(m, "SUM", "MEAN", "REDUCE_MAX"), [m.input((5, edge(m, 33), edge(m, 33))), [pick(m, 0, 1, 2)]])


def normalized_rows(m):
    code, options = pick(m, ("SOFTMAX", {"beta": 1.0}), ("LOG_SOFTMAX", {}), ("L2_NORMALIZATION", {}))
    m.op(code, [m.input((40, edge(m, 33)))], **options)


SUMS = [winograd_3x3, winograd_on_a_small_map, winograd_4x4, first_layer, direct, grouped, depthwise, dense]
SUMS += [
    winograd_on_a_row,
    transposed,
    transposed_3x3,
    transposed_by_winograd,
    transposed_3d,
    square_groups,
    winograd_in_groups,
    few_outputs,
]
BY_IMAGE = [window_with_narrow_weights, winograd_with_narrow_weights, first_layer_with_narrow_weights]
BY_IMAGE += [groups_with_narrow_weights]
OTHERS = [*BY_IMAGE, two_layers, sparse, dynamic_range, matrix_product, local_response, pool]
OTHERS += [running_sum, reduction, normalized_rows]


def bad_places(m, shape):
    """A few elements, or all channels of a block of pixels."""
    places = np.zeros(shape, bool)
    if len(shape) == 4 and min(shape[1:3]) > 8 and pick(m, False, True):
        top, left = m.shape(2, 0, 4)
        places[-1, top : top + 7, left : left + 7] = True
    places.flat[m.rng.integers(places.size, size=2)] = True
    return places


def as_float(m):
    """LiteRT quantizes a whole image at once where the weights are narrow, which is no true dependence."""
    twin = copy.deepcopy(m)
    for operator in twin.operators:
        if (weights := operator.inputs[-2:][0]).quantization:
            operator.inputs[1] = twin.constant(weights.shape)
    return twin.build()


@pytest.mark.parametrize("build", SUMS + OTHERS)
@guard_pages()
@pytest.mark.litert
def test_a_bad_input_reaches_only_what_depends_on_it(drawn, build):
    build(drawn)
    content, (clean,) = drawn.build(), drawn.feeds()[0]
    oracle = drawn.oracle or functools.partial(litert, as_float(drawn))
    places = bad_places(drawn, clean.shape)
    planted = [np.where(places, value, clean) for value in BAD]
    truths = [oracle(x) for x in planted]
    apart = (oracle(clean) == truths).all(0)
    alone, together = Loaded(content), on_threads(content, pick(drawn, 2, 3, 5))
    for loaded in (alone, Loaded(content, "CpuRef")):
        (expected,) = loaded.run([clean])
        if build in BY_IMAGE:  # an image with an outlier is not quantized
            (real,) = Loaded(content, "CpuRef").run([clean])
            expected = np.where(places.any((1, 2, 3), keepdims=True), real, expected)
        for value, x, truth in zip(BAD, planted, truths, strict=True):
            (got,) = loaded.run([x])
            np.testing.assert_allclose(got[apart], expected[apart], 0, 1e-4 * np.abs(expected).max(), err_msg=value)
            if build in SUMS and not np.isfinite(value):
                np.testing.assert_array_equal(got[~apart], truth[~apart])
            elif build in SUMS and value == 1e10:
                np.testing.assert_allclose(got, truth, 0, 1e-4 * np.abs(truth).max())
            if loaded is alone:
                assert_same_bits(together.run_guarded([x], at_end=True), [got])


def test_a_channel_that_is_nan_everywhere_spoils_only_its_group(model):
    weighted(model, "CONV_2D", "float32", (1, 30, 30, 96), (96, 3, 3, 24), **window_options("VALID"))
    loaded, (x,) = Loaded(model.build()), model.feeds()[0]
    (clean,), (got,) = loaded.run([x]), loaded.run([np.where(np.arange(96) == 30, np.float32(np.nan), x)])
    assert loaded.labels([x])[0].startswith("Winograd")
    np.testing.assert_allclose(got, np.where(np.arange(96) // 24 == 1, np.nan, clean), 0, 1e-4 * np.abs(clean).max())


@pytest.mark.parametrize("weights", ["float16", "dynamic"])
@pytest.mark.parametrize("window", [(3, 3), (1, 5)])
@guard_pages()
def test_sums_beside_an_outlier_are_done_again_from_narrow_weights_where_they_lie(model, weights, window):
    shapes, options = ((1, 20, 150, 53), (70, *window, 53)), window_options("VALID")
    given = weighted(model, "CONV_2D", "float32" if weights == "float16" else weights, *shapes, **options)
    if weights == "float16":
        narrow, product = model.constant(given.weights.data.astype(np.float16)), model.operators.pop()
        product.inputs[1], filters = model.op("DEQUANTIZE", [narrow], "float32"), narrow.data
        model.operators.append(product)
    else:
        filters = given.weights.quantization.dequantize(given.weights.data)
    (x,) = model.feeds()[0]
    x[0, 7, 9, 52], x[0, 15, 80, 0] = 1e12, np.nan
    truth = np.einsum("nyxchw,ohwc->nyxo", sliding_window_view(x, window, (1, 2)), np.float64(filters), optimize=True)
    with mock.patch.object(Builder, "add", autospec=True, side_effect=Builder.add) as add:
        loaded = Loaded(model.build())
    assert loaded.labels([x])[0].startswith("Winograd")
    assert add.call_args.args[2].plain_filters.dtype.itemsize < 4
    np.testing.assert_allclose(loaded.run([x])[0], truth + given.bias.data, 1e-5, 1e-3)


@pytest.mark.litert
def test_the_usual_no_data_mark_leaves_its_neighbours_exact(model):
    winograd_3x3(model)
    content, (x,) = model.build(), model.feeds()[0]
    x[:, :9] = -9999
    loaded, truth = Loaded(content), litert(content, x)[:, 10:]
    assert loaded.labels([x])[0].startswith("Winograd")
    np.testing.assert_allclose(loaded.run([x])[0][:, 10:], truth, 0, 1e-4 * np.abs(truth).max())


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("build", [winograd_3x3, sparse, depthwise, dense])
@pytest.mark.litert
def test_a_bad_weight_reaches_its_own_channel_though_inputs_are_zero(drawn, build, value):
    weights = build(drawn).weights.data
    weights.flat[drawn.rng.integers(weights.size)] = value
    content, (x,) = drawn.build(), drawn.feeds()[0]
    x[drawn.rng.random(x.shape) < 0.5] = 0
    truth = litert(content, x)
    bad = ~np.isfinite(truth)
    others = ~bad.any(tuple(range(bad.ndim - 1)))  # LiteRT's kernel sets differ on whether padding meets a weight
    for backend in ("CpuAcc", "CpuRef"):
        (got,) = Loaded(content, backend).run([x])
        assert not np.isfinite(got[bad]).any()
        np.testing.assert_allclose(got[..., others], truth[..., others], 0, 1e-4 * np.abs(truth[~bad]).max(initial=0))
