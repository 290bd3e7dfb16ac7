"""Convolutions of every kind, fully connected layers and matrix products."""

import numpy as np
import pytest

from armpy.backends.cpu.machine import chosen_variant
from armpy.conformance import compare
from armpy.conformance.serialize import serialize
from armpy.quantization import Quantization

from .harness import Loaded, check
from .models import after_relu, convolve, edge, pick, random_window, weighted, window_options, with_special_values

pytestmark = pytest.mark.kernels
schemes = pytest.mark.parametrize("scheme", ["float32", "uint8", "int8_per_channel"])


def check_product(model, given):
    """Converters leave weights of any spread, which decides the arithmetic on CPUs whose byte products saturate."""
    weights = given.weights
    if weights.quantization and model.rng.random() < 0.5:
        spread, limits = pick(model, 8, 30, 50), np.iinfo(weights.dtype)
        normal = model.rng.normal(weights.zero_point, spread, weights.shape)
        weights.data = normal.clip(limits.min, limits.max).astype(weights.dtype)
    return check(model, portable=bool(weights.quantization))


@schemes
@pytest.mark.parametrize("rows", [(1, 1), (2, 4), (5, 17), (18, 300)], ids=str)
def test_fully_connected(drawn, scheme, rows):
    (rows,), depth = drawn.shape(1, *rows), edge(drawn)
    check_product(drawn, weighted(drawn, "FULLY_CONNECTED", scheme, (rows, depth), (edge(drawn), depth)))


@schemes
@pytest.mark.parametrize("kind", ["pointwise", "plain", "dilated", "grouped", "column"])
def test_convolution(drawn, scheme, kind):
    size = {"pointwise": (1, 1), "column": (pick(drawn, 2, 3, 9), 1)}.get(kind) or drawn.shape(2, 1, 5)
    dilation = drawn.shape(2, 1, 4) if kind in ("dilated", "column") else (1, 1)
    spare = (40, 1) if kind == "column" else pick(drawn, (6, 20), (2, 2), (1, 300), (20, 20))
    image, options = random_window(drawn, size, drawn.shape(2, 1, 3), dilation, spare)
    groups = pick(drawn, 2, 3, 5) if kind == "grouped" else 1
    inputs, outputs = edge(drawn, 33), edge(drawn, 129 // groups)
    x, weights = (pick(drawn, 1, 1, 3), *image, groups * inputs), (groups * outputs, *size, inputs)
    check_product(drawn, weighted(drawn, "CONV_2D", scheme, x, weights, **options))


@schemes
@pytest.mark.parametrize("size", [2, 4, 8, 16])
def test_convolution_of_small_square_groups(drawn, scheme, size):
    window, channels = pick(drawn, (3, 3), (1, 1), drawn.shape(2, 1, 4)), size * (1 + edge(drawn, 33))
    image, options = random_window(drawn, window, drawn.shape(2, 1, 2), drawn.shape(2, 1, 2))
    x = (pick(drawn, 1, 2), *image, channels)
    check_product(drawn, weighted(drawn, "CONV_2D", scheme, x, (channels, *window, size), **options))


@schemes
@pytest.mark.parametrize("groups", [1, 3, 20])
def test_deep_convolution_of_few_outputs(drawn, scheme, groups):
    window, inputs = drawn.shape(2, 1, 3), 24 + edge(drawn, 129)
    spare = pick(drawn, (1, 3), (6, 20), (2, 100))
    image, options = random_window(drawn, window, drawn.shape(2, 1, 2), drawn.shape(2, 1, 2), spare)
    x, weights = (pick(drawn, 1, 2), *image, groups * inputs), (groups * edge(drawn, 9), *window, inputs)
    check_product(drawn, weighted(drawn, "CONV_2D", scheme, x, weights, **options))


@pytest.mark.parametrize(("inputs", "outputs", "kernel"), [(2, 32, "shuffled groups"), (32, 1, "dot products")])
def test_narrow_groups_do_not_leave_lanes_idle(model, inputs, outputs, kernel):
    weighted(model, "CONV_2D", "float32", (1, 6, 6, 32), (outputs, 3, 3, inputs), **window_options())
    assert Loaded(model.build()).labels(model.feeds()[0]) == [f"GEMM float32 {kernel}"]


@pytest.mark.parametrize("scheme", ["uint8", "int8_per_channel"])
def test_very_deep_sums_of_ordinary_weights(model, scheme):
    weighted(model, "CONV_2D", scheme, (1, 9, 10, 900), (pick(model, 3, 20), 9, 9, 900), **window_options("VALID"))
    check(model, portable=True)


@schemes
@pytest.mark.parametrize("spare", [(5, 5), (18, 18), (4, 130)], ids=str)
def test_three_by_three_convolution(drawn, scheme, spare):
    image, options = random_window(drawn, (3, 3), (1, 1), (1, 1), spare)
    inputs, outputs = 7 + edge(drawn, 65), edge(drawn, 97)
    x = (pick(drawn, 1, 1, 2), *image, inputs)
    check_product(drawn, weighted(drawn, "CONV_2D", scheme, x, (outputs, 3, 3, inputs), **options))


@schemes
def test_wide_three_by_three_convolutions_use_winograd_unless_byte_products_are_faster(model, scheme):
    weighted(model, "CONV_2D", scheme, (1, 24, 24, 48), (64, 3, 3, 48), **window_options())
    direct = scheme != "float32" and chosen_variant().exact_dot_i8 and chosen_variant().signed_dot_i8
    assert check(model) == ["GEMM" if direct else "Winograd"]


@schemes
@pytest.mark.parametrize(("inputs", "outputs"), [(24, 30), (32, 32), (50, 47), (96, 100)])
def test_wide_groups_use_winograd(drawn, scheme, inputs, outputs):
    groups, options = pick(drawn, 2, 3, 5), window_options(pick(drawn, "SAME", "VALID"))
    x = (pick(drawn, 1, 2), *drawn.shape(2, 26, 33), groups * inputs)
    given = weighted(drawn, "CONV_2D", scheme, x, (groups * outputs, 3, 3, inputs), **options)
    dead = slice(*sorted(drawn.rng.integers(inputs, size=2) // pick(drawn, 1, inputs)))
    given.weights.data[-outputs:, :, :, dead] = given.weights.zero_point
    kinds = check(drawn, portable=scheme != "float32")
    assert kinds == ["Winograd"] or (scheme != "float32" and chosen_variant().exact_dot_i8)


@pytest.mark.parametrize(("inputs", "outputs"), [(8, 8), (13, 9), (24, 24), (96, 100)])
def test_dynamic_range_groups_take_byte_products(drawn, inputs, outputs):
    groups, stride = pick(drawn, 2, 3, 5), pick(drawn, 1, 1, 2)
    x, options = (2, *drawn.shape(2, 26, 33), groups * inputs), window_options(stride=(stride, stride))
    given = weighted(drawn, "CONV_2D", "dynamic_per_channel", x, (groups * outputs, 3, 3, inputs), **options)
    assert ("quantize" in check_dynamic_range(drawn, given, by_image=True)) == chosen_variant().exact_dot_i8


def test_a_clamp_far_below_the_sums_does_not_expose_winograds_rounding(model):
    options = window_options(activation="RELU_N1_TO_1")
    weighted(model, "CONV_2D", "float32", (1, 24, 24, 96), (32, 3, 3, 96), **options)
    check(model)


@schemes
@pytest.mark.parametrize("width", [3, 5, 7, None])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_depthwise(drawn, scheme, width, stride):
    size = pick(drawn, width or 3, *range(1, 8)), width or pick(drawn, 1, 2, 4, 9)
    dilation = pick(drawn, (1, 1), (1, 1), drawn.shape(2, 1, 4))
    spare = pick(drawn, (4, 20), (4, 20), (3, 3), (2, 150), (20, 1))
    image, options = random_window(drawn, size, (pick(drawn, 1, 2, 3), stride), dilation, spare)
    channels = edge(drawn, 129)
    x = (pick(drawn, 1, 1, 2), *image, channels)
    check_product(drawn, weighted(drawn, "DEPTHWISE_CONV_2D", scheme, x, (1, *size, channels), **options))


@schemes
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_depthwise_with_few_channels(drawn, scheme, stride):
    size, channels = drawn.shape(2, 1, 6), pick(drawn, 1, 2, 3, 4, 7, 8, 12)
    dilation, spare = pick(drawn, (1, 1), drawn.shape(2, 1, 3)), pick(drawn, (4, 20), (3, 150), (70, 1))
    image, options = random_window(drawn, size, (pick(drawn, 1, 2), stride), dilation, spare)
    x = (pick(drawn, 1, 2), *image, channels)
    check_product(drawn, weighted(drawn, "DEPTHWISE_CONV_2D", scheme, x, (1, *size, channels), **options))


@pytest.mark.parametrize(("scheme", "size"), [("float32", 2), ("int8_per_channel", 2), ("int8_per_channel", 3)])
def test_depthwise_of_an_image_that_misses_the_caches(model, scheme, size):
    x = (1, 5 * chosen_variant().l2_bytes // (200 * (104 * 4 if scheme == "float32" else 208)), 200, 104)
    weighted(model, "DEPTHWISE_CONV_2D", scheme, x, (1, size, size, 104), **window_options(stride=(2, 2)))
    check(model)


@schemes
def test_depthwise_with_a_multiplier(drawn, scheme):
    size, channels = drawn.shape(2, 1, 5), edge(drawn, 17)
    image, options = random_window(drawn, size, drawn.shape(2, 1, 2), drawn.shape(2, 1, 2))
    weights = (1, *size, channels * pick(drawn, 2, 3, 7, 8, 17))
    check_product(drawn, weighted(drawn, "DEPTHWISE_CONV_2D", scheme, (2, *image, channels), weights, **options))


@schemes
@pytest.mark.parametrize("code", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_padding_far_wider_than_the_window(drawn, scheme, code):
    size, channels = pick(drawn, (3, 3), drawn.shape(2, 1, 5)), edge(drawn, 33)
    x, weights = (1, *drawn.shape(2, 1, 6), channels), (edge(drawn, 33) if code == "CONV_2D" else 1, *size, channels)
    options = window_options("VALID", pick(drawn, (1, 1), drawn.shape(2, 1, 3)))
    given = weighted(drawn, code, scheme, x, weights, **options)
    convolution = drawn.operators.pop()
    convolution.inputs[0] = drawn.op("PAD", [given.x, [[0, 0], drawn.shape(2, 2, 12), drawn.shape(2, 2, 30), [0, 0]]])
    drawn.operators.append(convolution)
    check_product(drawn, given)


@schemes
def test_weights_that_are_mostly_zero(drawn, scheme):
    size, inputs, groups = pick(drawn, 1, 2, 3), edge(drawn, 33), pick(drawn, 1, 1, 2)
    x, shape = (1, *drawn.shape(2, 1, 12), groups * inputs), (groups * edge(drawn, 129), size, size, inputs)
    weights = weighted(drawn, "CONV_2D", scheme, x, shape, **window_options()).weights
    weights.data[..., drawn.rng.random(inputs) < 0.7] = weights.zero_point
    weights.data[:, 0, 0] = weights.zero_point
    weights.data[pick(drawn, 0, 16, 64) :][:64] = weights.zero_point
    check(drawn, portable=scheme != "float32")


_EXTREME_SHAPES = {
    "short": ("FULLY_CONNECTED", (7, 67), (19, 67)),
    "one row": ("FULLY_CONNECTED", (1, 1030), (35, 1030)),
    "longest": ("FULLY_CONNECTED", (3, 33000), (5, 33000)),
    "large patches": ("CONV_2D", (1, 18, 18, 56), (32, 3, 3, 56)),
    "too deep for large patches": ("CONV_2D", (1, 18, 18, 116), (32, 3, 3, 116)),
    "too deep for any patches": ("CONV_2D", (1, 10, 10, 1840), (16, 3, 3, 1840)),
    "depthwise": ("DEPTHWISE_CONV_2D", (1, 4, 12, 35), (1, 3, 3, 35)),
    "widest depthwise": ("DEPTHWISE_CONV_2D", (1, 16, 18, 17), (1, 16, 16, 17)),
    "too wide for depthwise": ("DEPTHWISE_CONV_2D", (1, 17, 18, 17), (1, 17, 17, 17)),
}


@pytest.mark.parametrize("shapes", _EXTREME_SHAPES)
@pytest.mark.parametrize("type, weight_zero", [("qint8", 0), ("quint8", 0), ("quint8", 128), ("quint8", 255)])
@pytest.mark.parametrize("level", [0, 255])
def test_the_largest_sums_are_exact(model, shapes, type, weight_zero, level):
    """Every input is at one end of its range. The bias cancels the sum, and a step of what is left is only 4."""
    code, x_shape, shape = _EXTREME_SHAPES[shapes]
    limits, depthwise = np.iinfo(type[1:]), code == "DEPTHWISE_CONV_2D"
    x = model.input(np.full(x_shape, limits.min + level), type, scale=1, zero_point=limits.max - level)
    stored = model.rng.choice([limits.min, limits.max], shape)
    filters = np.moveaxis(stored, 3, 0) if depthwise else stored
    filters[0], filters[1] = limits.min, limits.max
    sums = (filters - weight_zero).reshape(len(filters), -1).sum(1) * (2 * level - 255)
    left = model.rng.integers(limits.min + 1, limits.max, len(sums))
    weights, bias = model.constant(stored, type, scale=1, zero_point=weight_zero), 4 * left - sums
    options = {} if code == "FULLY_CONNECTED" else window_options("VALID")
    output = model.tensor(type, scale=4, zero_point=0)
    model.op(code, [x, weights, model.constant(bias, "int32", scale=1)], output, **options)
    size = [n - k + 1 for n, k in zip(x_shape[1:-1], shape[1:-1], strict=True)]
    model.tolerance = "exact"
    check(model, expected=[np.broadcast_to(left.astype(limits.dtype), (x_shape[0], *size, len(left)))])


@pytest.mark.parametrize("scheme", ["uint8", "int8_per_channel"])
@pytest.mark.parametrize("code", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_huge_biases(drawn, scheme, code):
    channels = edge(drawn, 65)
    weights = (channels if code == "CONV_2D" else 1, 3, 3, channels)
    given = weighted(drawn, code, scheme, (1, 5, 11, channels), weights, **window_options())
    given.bias.data[::2] = drawn.rng.integers(-1, 2, len(given.bias.data[::2])) << pick(drawn, 22, 23, 24, 30)
    check(drawn, portable=True)


@pytest.mark.parametrize("code", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("multiplier", [300, 2**20, 2**30])
def test_results_far_outside_the_range_saturate_on_their_own_side(model, code, multiplier):
    x = model.input((1, 3, 7, 19), "qint8", scale=1, zero_point=0)
    weights = np.diag([100] * 19).reshape(19, 1, 1, 19) if code == "CONV_2D" else np.full((1, 1, 1, 19), 100)
    operands = [x, model.constant(weights, "qint8", scale=1, zero_point=0), model.constant([0] * 19, scale=1)]
    model.op(code, operands, model.tensor("qint8", scale=1 / multiplier, zero_point=3), **window_options())
    model.oracle = lambda x: [np.int8(np.clip(1000 * np.int32(x) + 3, -128, 127))]
    compare.check(model, "CpuAcc")  # which may leave such a layer to CpuRef


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_float16_weights(drawn, rows):
    depth = edge(drawn)
    weights = drawn.constant((edge(drawn), depth), "float16")
    weights.data[::3] *= np.float16(pick(drawn, 1, 2e-5))
    drawn.op("FULLY_CONNECTED", [drawn.input((rows, depth)), drawn.op("DEQUANTIZE", [weights], "float32"), None])
    check(drawn)


@pytest.mark.parametrize("type", ["float32", "float16", "qint8"])
@pytest.mark.parametrize("rows", [1, 2, 5])
def test_every_short_depth_of_words_that_lie_apart(model, type, rows):
    """Pipelined loops have a prologue, whole turns and words left over. Zero weights make the gaps."""
    word_length = 1 if type != "qint8" else 4 if chosen_variant().has_dot_i8 else 2
    for words in range(1, 12):
        live = np.tile(np.repeat([True, False], word_length), words)
        scheme, shape = "int8_per_channel" if type == "qint8" else "float32", (64, len(live))
        weights = weighted(model, "FULLY_CONNECTED", scheme, (rows, len(live)), shape).weights
        weights.data[:, ~live] = 0
        if type == "float16":
            product = model.operators.pop()
            product.inputs[1] = model.op("DEQUANTIZE", [model.constant(weights.data, type)], "float32")
            model.operators.append(product)
    check(model)


def check_dynamic_range(model, given, by_image=False):
    """Whole numbers whose rows span 0 to 255 times a power of two lose nothing when they are quantized."""
    x = model.rng.integers(0, 256, given.x.shape)
    x[..., 0], x[..., -1] = 0, 255
    rows = (len(x), 1, 1, 1) if by_image else (*x.shape[:-1], 1)
    given.x.samples = [np.float32((x - model.rng.integers(0, 256, rows)) * 2.0 ** model.rng.integers(-9, -5, rows))]
    model.tolerance = "type"
    return check(model, expected=Loaded(serialize(model.subgraphs, dequantized=True), "CpuRef").run(given.x.samples))


@pytest.mark.parametrize("scheme", ["dynamic", "dynamic_per_channel"])
@pytest.mark.parametrize("rows", [1, 2, 7, 70])
def test_dynamic_range_fully_connected(drawn, scheme, rows):
    depth = 128 + edge(drawn)
    given = weighted(drawn, "FULLY_CONNECTED", scheme, (rows, depth), (max(256 // rows, 8) + edge(drawn), depth))
    assert check_dynamic_range(drawn, given) == ["quantize", "GEMM"]


@pytest.mark.parametrize("inputs", [4, 8, 16, 24, 32, 40, 64, 72, 200])
def test_each_dynamic_range_row_has_a_range_of_its_own(model, inputs):
    given = weighted(model, "FULLY_CONNECTED", "dynamic_per_channel", (37, inputs), (260, inputs))
    x = model.feeds()[0][0] * np.float32(10 ** model.rng.uniform(-3, 3, (37, 1)))
    x[0], x[1], x[2], x[3] = 0, -0.0, abs(x[2]), -abs(x[3])
    x[[5, 20, 21, 36], [0, -1, 1, -2]] = np.nan, -np.nan, np.inf, -np.inf
    is_finite, filters = np.isfinite(x).all(1), given.weights.quantization.dequantize(given.weights.data)
    loaded, rows = Loaded(model.build()), np.float64(x[is_finite])
    (got,) = loaded.run([x])
    half_steps = (rows.max(1, initial=0) - rows.min(1, initial=0)) / 255 / 2
    errors = abs(got[is_finite] - rows @ filters.T - given.bias.data)
    assert (errors <= 2 * np.outer(half_steps, abs(filters).sum(1)) + 1e-6).all()
    assert np.isnan(got[~is_finite]).all()
    assert loaded.labels([x])[0] == "quantize rows"


@pytest.mark.parametrize("size, stride", [(1, 1), (1, 2), (3, 1)])
@pytest.mark.parametrize("image", [(1, 4, 4), (2, 1, 8), (1, 9, 1)], ids=str)
def test_dynamic_range_convolution(model, size, stride, image):
    options = window_options("SAME", (stride, stride), activation="RELU")
    given = weighted(model, "CONV_2D", "dynamic_per_channel", (*image, 100), (90, size, size, 100), **options)
    check_dynamic_range(model, given, by_image=True)


@pytest.mark.parametrize("activation", ["NONE", "RELU"])
def test_wide_dynamic_range_windows_use_winograd_where_8_bit_ones_do(drawn, activation):
    inputs, outputs = 63 + edge(drawn, 33), 63 + edge(drawn, 33)
    x, options = (
        (2, *drawn.shape(2, 27, 33), inputs),
        window_options(pick(drawn, "SAME", "VALID"), activation=activation),
    )
    given = weighted(drawn, "CONV_2D", "dynamic_per_channel", x, (outputs, 3, 3, inputs), **options)
    variant = chosen_variant()
    kinds = check_dynamic_range(drawn, given, by_image=True)
    assert (kinds[0] == "quantize") == variant.exact_dot_i8
    assert (kinds[-1] == "Winograd") != (variant.exact_dot_i8 and variant.signed_dot_i8)


@pytest.mark.parametrize("size, stride", [(4, 4), (7, 2), (11, 4), (16, 16)])
def test_a_large_dynamic_range_window_quantizes_a_picture(drawn, size, stride):
    options = window_options(pick(drawn, "SAME", "VALID"), (stride, stride))
    given = weighted(
        drawn, "CONV_2D", "dynamic_per_channel", (2, 48, 64, 3), (15 + edge(drawn), size, size, 3), **options
    )
    assert ("quantize" in check_dynamic_range(drawn, given, by_image=True)) == chosen_variant().exact_dot_i8


@pytest.mark.parametrize("size", [2, 3, 5])
def test_dynamic_range_windows_take_int8_dot_products(drawn, size):
    inputs, outputs = 15 + edge(drawn, 65), 1 + edge(drawn)
    stride, dilation = pick(drawn, ((1, 1), (1, 1)), ((2, 2), (1, 1)), ((1, 1), (2, 3)))
    options = window_options(pick(drawn, "SAME", "VALID"), stride, dilation, activation=pick(drawn, "NONE", "RELU"))
    x = (pick(drawn, 1, 3), *drawn.shape(2, 13, 30), inputs)
    given = weighted(drawn, "CONV_2D", "dynamic_per_channel", x, (outputs, size, size, inputs), **options)
    assert ("quantize" in check_dynamic_range(drawn, given, by_image=True)) == chosen_variant().exact_dot_i8


@pytest.mark.parametrize("adj_x", [False, True])
@pytest.mark.parametrize("adj_y", [False, True])
def test_product_of_two_inputs(drawn, adj_x, adj_y):
    rows, depth, columns = edge(drawn, 65), edge(drawn, 65), edge(drawn)
    first, second = pick(drawn, ((), ()), ((3,), (3,)), ((2, 1), (3,)), ((2,), ()), ((), (2, 2)))
    x = drawn.input((*first, *((depth, rows) if adj_x else (rows, depth))))
    y = drawn.input((*second, *((columns, depth) if adj_y else (depth, columns))))
    drawn.op("BATCH_MATMUL", [x, y], adj_x=adj_x, adj_y=adj_y)
    check(drawn)


@pytest.mark.parametrize("code", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_nan_and_infinity_reach_only_the_windows_that_hold_them(drawn, code):
    channels, size = edge(drawn, 33), pick(drawn, 1, 2, 5)
    x = with_special_values(drawn, (1, 6, 13, channels), np.float32([np.nan, np.inf]), 0.003)
    weights = drawn.constant((channels if code == "CONV_2D" else 1, size, size, channels))
    drawn.op(code, [x, weights, drawn.constant((channels,))], **window_options())
    check(drawn)


@schemes
@pytest.mark.parametrize("size", [2, 3, 5, 7])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2), (1, 3)])
def test_square_depthwise_windows_from_the_shortest_rows_up(drawn, scheme, size, stride, dilation):
    spare = pick(drawn, (3, 8), (3, 24), (2, 150), (90, 8), (40, 150))
    image, options = random_window(drawn, (size, size), (stride, stride), (dilation, dilation), spare)
    channels = pick(drawn, 16, 17, 40, 64, 200)
    check_product(
        drawn, weighted(drawn, "DEPTHWISE_CONV_2D", scheme, (1, *image, channels), (1, size, size, channels), **options)
    )


@pytest.mark.parametrize("size", [2, 3, 5, 7])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
def test_square_depthwise_windows_on_every_narrow_image(model, size, stride, dilation):
    options = window_options("SAME", (stride, stride), (dilation, dilation))
    for width in range(1, 2 * size + 2):
        weighted(model, "DEPTHWISE_CONV_2D", "float32", (1, 2 + width, width, 16), (1, size, size, 16), **options)
    check(model)


@schemes
@pytest.mark.parametrize("size", [(9, 9), (4, 6), (1, 31), (11, 1), (13, 13)])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (3, 1), (1, 2)])
def test_depthwise_windows_of_many_taps(drawn, scheme, size, stride, dilation):
    spare = pick(drawn, (8, 12), (2, 600), (50, 60))
    image, options = random_window(drawn, size, (stride, stride), (dilation, dilation), spare)
    channels = pick(drawn, 16, 17, 40)
    weighted(drawn, "DEPTHWISE_CONV_2D", scheme, (pick(drawn, 1, 2), *image, channels), (1, *size, channels), **options)
    check(drawn, portable=scheme != "float32")


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1), (7, 1), (4, 1)])
@pytest.mark.parametrize("function", ["RELU", "HARD_SWISH", "GELU"])
def test_a_float_depthwise_adds_a_residual_before_its_function(drawn, size, stride, function):
    channels, (rows, columns) = pick(drawn, 9, 24, 170), drawn.shape(2, 5, 30)
    x = drawn.input((1, rows * stride, columns * stride, channels))
    y = convolve(drawn, x, channels, size=size, stride=(stride, stride))
    drawn.op(function, [drawn.op("ADD", [y, drawn.input((1, rows, columns, channels))])])
    assert check(drawn) == ["depthwise"]


@pytest.mark.parametrize("scheme", ["int8", "uint8"])
@pytest.mark.parametrize("size", [1, 2])
def test_weights_that_would_saturate_in_some_steps_only(drawn, scheme, size):
    inputs, outputs = 120 + edge(drawn, 33), 30 + edge(drawn, 33)
    options = window_options(stride=drawn.shape(2, 1, 2))
    given = weighted(drawn, "CONV_2D", scheme, (2, 5, 7, inputs), (outputs, size, size, inputs), **options)
    limits, data = np.iinfo(given.weights.dtype), drawn.rng.normal(given.weights.zero_point, 15, given.weights.shape)
    data[..., drawn.rng.random(inputs) < 0.25] = limits.max
    given.weights.data = data.clip(limits.min, limits.max).astype(given.weights.dtype)
    check(drawn, portable=True)


@pytest.mark.parametrize("kind", ["one row", "dense", "pointwise", "window", "dilated"])
def test_products_after_a_relu_skip_its_zeros(drawn, kind):
    inputs, outputs = 63 + edge(drawn, 129), 47 + edge(drawn, 257)
    if kind in ("one row", "dense"):
        rows = 15 + edge(drawn) if kind == "dense" else 1
        given = weighted(drawn, "FULLY_CONNECTED", "float32", (rows, inputs), (outputs, inputs))
    else:
        size, dilation = (1, 1) if kind == "pointwise" else pick(drawn, (2, 2), (2, 3)), 1 + (kind == "dilated")
        options = window_options("SAME", drawn.shape(2, 1, 2), (dilation, dilation))
        x = (pick(drawn, 1, 2), *drawn.shape(2, 7, 20), inputs)
        given = weighted(drawn, "CONV_2D", "float32", x, (outputs, *size, inputs), **options)
    after_relu(drawn, given)
    assert check(drawn)[-1] == ("sparse" if chosen_variant().lanes >= 8 else "GEMM")


def test_a_rows_bits_do_not_depend_on_whether_its_neighbours_have_zeros(drawn):
    rows, inputs, outputs = 30 + edge(drawn), 63 + edge(drawn, 129), 47 + edge(drawn, 257)
    given = weighted(drawn, "FULLY_CONNECTED", "float32", (rows, inputs), (outputs, inputs))
    density = np.sort(drawn.rng.choice([0, 0.1, 0.5, 1], (rows, 1)), 0)
    given.x.samples = [(density - drawn.rng.random((rows, inputs))).astype(np.float32)]
    after_relu(drawn, given)
    check(drawn)
    (x,), order, loaded = given.x.samples, drawn.rng.permutation(rows), Loaded(drawn.build())
    assert loaded.run([x])[0][order].tobytes() == loaded.run([x[order]])[0].tobytes()


@pytest.mark.parametrize("level", [-1, 1, np.nan, np.inf])
def test_skipping_zeros_takes_inputs_that_are_all_alike(model, level):
    given = weighted(model, "FULLY_CONNECTED", "float32", (20, 70), (50, 70))
    given.x.samples = [np.full(given.x.shape, level, np.float32)]
    after_relu(model, given)
    check(model)


@pytest.mark.parametrize("scheme", ["uint8", "int8_per_channel"])
@pytest.mark.parametrize("outputs", [1, 2, 3, 8])
def test_convolutions_with_few_outputs(drawn, scheme, outputs):
    size, stride, inputs = drawn.shape(2, 1, 4), pick(drawn, 1, 2), edge(drawn, 17)
    x = (pick(drawn, 1, 2), pick(drawn, 1, 5), stride * pick(drawn, 6, 16, 48, 1000), inputs)
    options = window_options("SAME", (stride, stride))
    check_product(drawn, weighted(drawn, "CONV_2D", scheme, x, (outputs, *size, inputs), **options))


@pytest.mark.parametrize("scheme", ["uint8", "int8_per_channel"])
@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("channels", [1, 3, 8, 24, 63, 72])
def test_square_depthwise_windows_whose_pixels_share_vectors(drawn, scheme, size, channels):
    stride, dilation = pick(drawn, ((1, 1), (1, 1)), (drawn.shape(2, 1, 3), (1, 1)), ((1, 1), drawn.shape(2, 1, 3)))
    image, options = random_window(drawn, (size, size), stride, dilation, (pick(drawn, 3, 70), 600 // channels))
    x, weights = (pick(drawn, 1, 2), *image, channels), (1, size, size, channels)
    check_product(drawn, weighted(drawn, "DEPTHWISE_CONV_2D", scheme, x, weights, **options))


@pytest.mark.parametrize("size", [7, 8])
def test_a_large_strided_window_over_a_picture(drawn, size):
    channels, padding = pick(drawn, 1, 3, 3, 4), pick(drawn, "SAME", "VALID")
    options = window_options(padding, (2, 2), activation=pick(drawn, "NONE", "RELU", "RELU_N1_TO_1"))
    x, weights = (pick(drawn, 1, 2), *drawn.shape(2, 38, 60), channels), (31 + edge(drawn, 65), size, size, channels)
    weighted(drawn, "CONV_2D", "float32", x, weights, **options)
    check(drawn)


@pytest.mark.parametrize("size, stride, channels", [(4, 1, 24), (7, 2, 3)])
def test_windows_that_are_or_become_4x4_use_winograd(model, size, stride, channels):
    options = window_options(stride=(stride, stride))
    weighted(model, "CONV_2D", "float32", (1, 48, 48, channels), (64, size, size, channels), **options)
    assert check(model)[-1] == "Winograd"


@schemes
def test_a_convolution_with_a_group_for_each_channel_is_depthwise(drawn, scheme):
    size, channels = pick(drawn, 1, 2, 3, 5), 1 + edge(drawn, 65)
    x, weights = (2, *drawn.shape(2, 5, 12), channels), (channels, size, size, 1)
    assert "depthwise" in check_product(drawn, weighted(drawn, "CONV_2D", scheme, x, weights, **window_options()))


def test_a_later_channels_zero_point_can_put_a_depthwise_weight_out_of_two_bytes_reach(model):
    x = model.input(np.ones((1, 3, 3, 64)), "qint8", scale=1, zero_point=0)
    weights = model.constant(np.full((1, 3, 3, 64), 127), "qint8", scale=1, zero_point=0)
    weights.quantization = Quantization([1] * 64, [0] + [-128] * 63, 3)
    operands = [x, weights, model.constant([0] * 64, scale=1)]
    model.op("DEPTHWISE_CONV_2D", operands, model.tensor("qint8", scale=27, zero_point=0), **window_options("VALID"))
    check(model, expected=[np.int8([42] + [85] * 63).reshape(1, 1, 1, 64)])


@pytest.mark.parametrize("taps", [3, 4, 5, 7, 11])
def test_one_row_filters_use_winograd(drawn, taps):
    inputs, outputs, dilation = pick(drawn, 48, 61, 64), pick(drawn, 48, 70, 129), pick(drawn, 1, 1, 2, 3, 5)
    x, weights = (pick(drawn, 1, 2), pick(drawn, 1, 1, 3), *drawn.shape(1, 150, 400)), (1, taps)
    order = pick(drawn, 1, 1, -1) if x[1] == 1 else 1  # a column is turned
    options = window_options(pick(drawn, "SAME", "VALID"), dilation=(1, dilation)[::order])
    weighted(
        drawn, "CONV_2D", "float32", (x[0], *x[1:][::order], inputs), (outputs, *weights[::order], inputs), **options
    )
    assert check(drawn) == ["Winograd"]


@pytest.mark.parametrize("depth", range(1, 10))
def test_shallow_products_of_many_outputs(drawn, depth):
    groups, outputs = pick(drawn, 1, 1, 3), 130 + edge(drawn, 257)
    x, weights = (1, edge(drawn, 9), edge(drawn, 17), groups * depth), (groups * outputs, 1, 1, depth)
    options = window_options(activation=pick(drawn, "NONE", "RELU6"))
    check_product(drawn, weighted(drawn, "CONV_2D", "float32", x, weights, **options))


@pytest.mark.parametrize("scheme", ["float32", "int8_per_channel"])
@pytest.mark.parametrize("outputs", [4, 7, 8, 11, 16])
def test_windows_of_one_vector_of_outputs_and_an_even_number_of_words(drawn, scheme, outputs):
    window, inputs, groups = drawn.shape(2, 3, 5), pick(drawn, 2, 8, 24), pick(drawn, 1, 1, 3)
    image, options = random_window(drawn, window, drawn.shape(2, 1, 2), drawn.shape(2, 1, 2))
    x, weights = (pick(drawn, 1, 2), *image, groups * inputs), (groups * outputs, *window, inputs)
    check_product(drawn, weighted(drawn, "CONV_2D", scheme, x, weights, **options))


@pytest.mark.parametrize("scheme", ["uint8", "int8_per_channel"])
@pytest.mark.parametrize("size", [2, 3, 5])
def test_deep_windows_on_a_small_image_whose_padding_is_the_lowest_byte(drawn, scheme, size):
    x = (pick(drawn, 1, 2), *drawn.shape(1, 1, 15), *drawn.shape(1, 12, 15), 64 + edge(drawn, 33))
    options = window_options(stride=(pick(drawn, 1, 1, 2), pick(drawn, 1, 2)))
    given = weighted(drawn, "CONV_2D", scheme, x, (17 + edge(drawn, 65), size, size, x[3]), **options)
    given.x.quantization = Quantization(given.x.scale, np.iinfo(given.x.dtype).min)
    check_product(drawn, given)
