"""Each fusion fires, and does not where it would be wrong."""

import numpy as np
import pytest

from .harness import check
from .models import convolve, edge, pick, window_options

pytestmark = pytest.mark.kernels
_PATTERNS = {}


def pattern(*types, steps=1):
    """Register a function that builds a pattern on an image, and returns the intermediates that fusion removes."""

    def register(build):
        _PATTERNS.update({f"{build.__name__}-{type}": (build, type, steps) for type in types})
        return build

    return register


def sigmoid(model, x):
    zero_point = -128 if x.type == "qint8" else 0
    return model.op("LOGISTIC", [x], x.quantization and model.tensor(x.type, scale=1 / 256, zero_point=zero_point))


def wider(model, x):
    return model.tensor(x.type, low=-4, high=4)


@pattern("float32", "qint8", "quint8")
def function_after_convolution(model, x, channels):
    y = convolve(model, x, channels, pick(model, None, edge(model, 65)), pick(model, 1, 3))
    model.op(pick(model, "RELU6", "HARD_SWISH", "GELU"), [y], y.quantization and wider(model, y))
    return [y]


@pattern("float32", "qint8", "quint8")
def residual(model, x, channels):
    depthwise = (x.quantization or channels >= 8) and pick(model, False, True)
    y = convolve(model, x, channels, None if depthwise else channels, pick(model, 1, 3))
    model.op("ADD", pick(model, [x, y], [y, x]), wider(model, x), fused_activation_function=pick(model, "NONE", "RELU"))
    return [y]


@pattern("qint8", "quint8")
def table_before_residual(model, x, channels):
    y = convolve(model, x, channels, channels)
    z = model.op("LEAKY_RELU", [y], wider(model, x), alpha=0.2)
    model.op("ADD", [z, x], wider(model, x), fused_activation_function="RELU6")
    model.steps = 2
    return [y, z]


@pattern("float32", "qint8")
def swish_after_convolution(model, x, channels):
    y = convolve(model, x, channels, pick(model, None, edge(model, 65)), 3)
    gate = sigmoid(model, y)
    model.op("MUL", pick(model, [y, gate], [gate, y]), wider(model, x))
    return [y, gate]


@pattern("float32", "qint8")
def clamp_after_arithmetic(model, x, channels):
    y = model.op("MUL", [x, model.input((channels,), x.type)], wider(model, x))
    model.op("RELU6", [y])
    return [y]


@pattern("qint8", "quint8")
def chain_of_byte_functions(model, x, channels):
    real = model.op("DEQUANTIZE", [x], "float32")
    shifted = model.op("SIN", [model.op("ADD", [real, model.constant(())])])
    model.op("QUANTIZE", [shifted], model.tensor(pick(model, "qint8", "quint8")))
    return [real, shifted]


@pattern("float32", "qint8", "quint8")
def pad_before_convolution(model, x, channels):
    y = model.op("PAD", [x, [[0, 0], [1, 2], [2, 0], [0, 0]]])
    convolve(model, y, channels, pick(model, None, 9), 3, padding=pick(model, "SAME", "VALID"), stride=(2, 2))
    return [y]


def max_pool(model, x):
    return model.op("MAX_POOL_2D", [x], filter_height=3, filter_width=3, **window_options("VALID", (2, 2)))


@pattern("float32", steps=2)
def pad_between_relu_and_max_pool(model, x, channels):
    y = model.op("PAD", [model.op("RELU", [x]), [[0, 0], [1, 1], [1, 1], [0, 0]]])
    max_pool(model, y)
    return [y]


@pattern("float32")
def layer_norm(model, x, channels):
    mean = model.op("MEAN", [x, [3]], keep_dims=True)
    squares = model.op("SQUARED_DIFFERENCE", [x, mean])
    variance = model.op("MEAN", [squares, [3]], keep_dims=True)
    shifted = model.op("ADD", [variance, model.constant(1e-3)])
    factor, centered = model.op("RSQRT", [shifted]), model.op("SUB", [x, mean])
    model.op("MUL", [centered, factor])
    return [mean, squares, variance, shifted, factor, centered]


@pattern("float32")
def masked_softmax(model, x, channels):
    scaled = model.op("MUL", [x, model.constant(pick(model, 0.125, -3.0))])
    masked = model.op("ADD", [scaled, model.input(pick(model, (channels,), (x.shape[1], 1, channels), x.shape))])
    model.op("SOFTMAX", [masked], beta=1.0)
    return [scaled, masked]


def transpose(model, x, order=(0, 2, 1, 3)):
    return model.op("TRANSPOSE", [x, order])


@pytest.fixture(params=_PATTERNS)
def built(request, drawn):
    """The pattern's intermediates, and how many steps it should take."""
    build, type, steps = _PATTERNS[request.param]
    channels = 1 + edge(drawn, 49)
    return build(drawn, drawn.input((1, *drawn.shape(2, 3, 14), channels), type), channels), steps


def test_a_pattern_is_fused(drawn, built):
    drawn.steps = drawn.steps or 3  # a function may steepen a product's one step
    assert len([label for label in check(drawn) if label != "regroup"]) == built[1]  # depthwise, of few channels


@pytest.mark.parametrize("use", ["output", "second consumer"])
def test_an_intermediate_that_is_needed_is_kept(drawn, built, use):
    needed, drawn.steps = pick(drawn, *built[0]), 3
    drawn.output(*drawn.outputs, needed if use == "output" else drawn.op("REVERSE_V2", [needed, [1]]))
    assert len(check(drawn)) > built[1]


def test_attention_reads_and_writes_through_its_transposes(drawn):
    tokens, heads, depth = 1 + edge(drawn, 33), pick(drawn, 2, 3), edge(drawn, 33)
    query, key, value = (drawn.input((2, tokens, heads, depth)) for _ in range(3))
    scores = drawn.op("BATCH_MATMUL", [transpose(drawn, query), transpose(drawn, key, (0, 2, 3, 1))])
    transpose(drawn, drawn.op("BATCH_MATMUL", [scores, transpose(drawn, value)]))
    labels = check(drawn)
    assert labels[-1] == "GEMM"
    assert labels.count("GEMM") == 2


@pytest.mark.parametrize("needed", [None, 0, 1, 2])
def test_any_transposes_around_a_product(drawn, needed):
    x, y = (transpose(drawn, drawn.input((5, 5, 5)), drawn.rng.permutation(3).tolist()) for _ in range(2))
    product = drawn.op("BATCH_MATMUL", [x, y], adj_x=pick(drawn, False, True), adj_y=pick(drawn, False, True))
    drawn.output(transpose(drawn, product, drawn.rng.permutation(3).tolist()))
    if needed is not None:
        drawn.output([x, y, product][needed])
    check(drawn)


@pytest.mark.parametrize("order", [1, -1])
def test_a_matrix_times_its_own_transpose(model, order):
    x = model.input((2, 5, 9))
    model.op("BATCH_MATMUL", [x, transpose(model, x, (0, 2, 1))][::order])
    check(model)


@pytest.mark.parametrize("type", ["float32", "qint8"])
@pytest.mark.parametrize("other", ["itself", "channels", "larger", "constant", "convolution"])
def test_additions_that_are_no_plain_residual(model, type, other):
    x = model.input((1, 5, 6, 9), type)
    y = convolve(model, x, 9, 9)
    addend = {
        "itself": lambda: y,
        "channels": lambda: model.input((9,), type),
        "larger": lambda: model.input((2, 5, 6, 9), type),
        "constant": lambda: model.constant((5, 6, 9), type),
        "convolution": lambda: convolve(model, x, 9, 9, 3),
    }[other]()
    model.op("ADD", [y, addend], wider(model, x))
    check(model)


@pytest.mark.parametrize("type", ["float32", "qint8"])
def test_a_clamp_before_a_residual_stays_before_it(model, type):
    x = model.input((1, 5, 6, 9), type)
    model.op(
        "TANH" if type == "float32" else "GELU", [model.op("ADD", [convolve(model, x, 9, 9, activation="RELU"), x])]
    )
    model.steps = 3
    check(model)


@pytest.mark.parametrize("kind", ["filled", "channels", "batch", "mirrored", "very wide", "around nothing"])
def test_pads_that_a_convolution_cannot_absorb(model, kind):
    x = model.input((1, 0 if kind == "around nothing" else 4, 5, 6))
    widths = [[kind == "batch", 0], [1, 2], [5000 if kind == "very wide" else 1, 1], [0, kind == "channels"]]
    filler = [model.constant(1.5)] if kind == "filled" else []
    y = model.op({"filled": "PADV2", "mirrored": "MIRROR_PAD"}.get(kind, "PAD"), [x, np.int32(widths), *filler])
    convolve(model, y, 6 + (kind == "channels"), 4, 3, padding="VALID")
    check(model)


@pytest.mark.parametrize("type", ["float32", "qint8"])
@pytest.mark.parametrize("width", [1, 4])
def test_a_pad_that_can_win_a_max_pool_is_kept(model, type, width):
    x = model.input(model.random((1, 5, 5, 3), type, high=-1), type)
    max_pool(model, model.op("PAD", [x, [[0, 0], [width, 1], [1, width], [0, 0]]]))
    assert {"copy", "join"} & set(check(model))


def test_the_sigmoid_of_another_tensor_is_no_swish(model):
    model.op("MUL", [model.input((3, 9)), sigmoid(model, model.input((3, 9)))])
    assert check(model) == ["formula"]


def test_a_mask_of_one_column_is_no_row_of_a_softmax(model):
    model.op("SOFTMAX", [model.op("ADD", [model.input((3, 9)), model.input((3, 1))])], beta=1.0)
    check(model)
