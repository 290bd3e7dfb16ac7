"""Winograd's inner product adds inputs to weights, so its rounding has to be held against the direct form's."""

import numpy as np
import pytest

from .harness import Loaded, as_if_the_cpu_had, assert_same_bits, check
from .models import edge, pick, random_window, weighted

pytestmark = pytest.mark.kernels


@pytest.fixture(autouse=True)
def on_any_cpu_with_the_tiles():
    with as_if_the_cpu_had("has_idle_adders", tiles="has_paired_tiles"):
        yield


def fully_connected(model, weights, rows, bias=0.0):
    given = weighted(model, "FULLY_CONNECTED", "float32", (rows, weights.shape[1]), weights.shape)
    given.weights.data[...], given.bias.data[...] = weights, bias
    return Loaded(model.build())


@pytest.mark.parametrize("depth", [(96, 200), (760, 780), (1500, 1700)], ids=str)
def test_fully_connected(drawn, depth):
    (depth,), rows, outputs = drawn.shape(1, *depth), 7 + edge(drawn), 160 + edge(drawn, 129)
    activation = pick(drawn, "NONE", "RELU", "RELU6")
    weighted(drawn, "FULLY_CONNECTED", "float32", (rows, depth), (outputs, depth), fused_activation_function=activation)
    assert check(drawn) == ["paired"]


def test_few_rows(drawn):
    depth = pick(drawn, 100, 800) + edge(drawn)
    weighted(drawn, "FULLY_CONNECTED", "float32", (pick(drawn, 1, 2, 3), depth), (160 + edge(drawn), depth))
    assert check(drawn) == ["paired"]


def test_convolution(drawn):
    size, dilation = drawn.shape(2, 2, 4), pick(drawn, (1, 1), drawn.shape(2, 1, 3))
    image, options = random_window(drawn, size, (2, pick(drawn, 1, 2, 3)), dilation, (9, 20))
    inputs = 30 + edge(drawn, 65)
    x, weights = (pick(drawn, 4, 5), *(side + 4 for side in image), inputs), (150 + edge(drawn, 33), *size, inputs)
    weighted(drawn, "CONV_2D", "float32", x, weights, **options)
    assert check(drawn) == ["paired"]


def test_a_residual_and_an_activation_follow_the_last_section(drawn):
    rows, depth, outputs = 7 + edge(drawn), 1000 + edge(drawn), 160 + edge(drawn, 33)
    total = weighted(drawn, "FULLY_CONNECTED", "float32", (rows, depth), (outputs, depth)).output
    drawn.op(pick(drawn, "RELU", "GELU", "LOGISTIC"), [drawn.op("ADD", [total, drawn.input((rows, outputs))])])
    assert check(drawn)[0] == "paired"


def spread(rng, count, decades):
    return 10 ** rng.uniform(-decades, decades, count)


def few(rng, count, value):
    return np.where(rng.random(count) < 0.02, value, 1.0)


# From noise as inputs [row][input] and weights [column][input], to what trained networks have.
STRUCTURES = {
    "noise": lambda r, x, w: (x, w),
    "rectified inputs": lambda r, x, w: (np.maximum(x, 0), w),
    "an offset": lambda r, x, w: (x + 100, w),
    "constant rows": lambda r, x, w: (x[:, :1] + 0 * x, w),
    "one-hot rows": lambda r, x, w: (np.eye(*x.shape), w),
    "rows of any size": lambda r, x, w: (x * spread(r, len(x), 14)[:, None], w),
    "faint rows": lambda r, x, w: (x * 1e-15 * spread(r, len(x), 2)[:, None], w),
    "columns of any size": lambda r, x, w: (x, w * spread(r, len(w), 3)[:, None]),
    "loud inputs with small weights": lambda r, x, w: (x * (loud := few(r, x.shape[1], 1e5)), w / loud),
    "loud inputs with no weights": lambda r, x, w: (x * (loud := few(r, x.shape[1], 1e5)), w * (loud == 1)),
    "dead inputs with large weights": lambda r, x, w: (x * ((large := few(r, x.shape[1], 100)) == 1), w * large),
    "heavy tails": lambda r, x, w: (x**3, r.standard_t(3, w.shape)),
}


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("rows, depth", [(24, 100), (24, 1536), (1, 768)])
def test_rounding_is_near_the_direct_forms(model, structure, rows, depth):
    """Each error counts beside the size of its own sum's terms, so a quiet row or column cannot hide."""
    rng = model.rng
    x, weights = map(
        np.float32, STRUCTURES[structure](rng, rng.normal(size=(rows, depth)), rng.normal(size=(200, depth)))
    )
    loaded = fully_connected(model, weights, len(x))
    assert loaded.labels([x]) == ["paired GEMM float32"]
    (got,), x, weights = loaded.run([x]), np.float64(x), np.float64(weights)
    sizes = np.sqrt(x**2 @ weights.T**2)
    typical = np.outer(np.median(sizes / np.median(sizes, 0), 1), np.median(sizes, 0))
    assert (np.abs(got - x @ weights.T) / np.maximum(sizes, typical)).max() < 1e-5


def test_rows_and_columns_of_zeros_give_exactly_the_bias(model):
    x, weights, bias = (np.float32(model.rng.normal(size=shape)) for shape in [(20, 900), (200, 900), 200])
    x[[0, 7, 8]], weights[[3, 199]], bias[:100] = 0, 0, 0
    (got,) = fully_connected(model, weights, len(x), bias).run([x])
    np.testing.assert_array_equal(got[[0, 7, 8]], [bias] * 3)
    np.testing.assert_array_equal(got[:, [3, 199]], [bias[[3, 199]]] * len(x))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e10, 9.97e36, -3.4e38])
def test_an_outlier_stays_in_its_row_and_passes_no_zero_weight(model, bad):
    x, weights = (np.float32(model.rng.normal(size=shape)) for shape in [(20, 300), (200, 300)])
    weights[::7, 5] = 0
    weights[:, 5] *= 30
    loaded, spoiled = fully_connected(model, weights, len(x)), x.copy()
    spoiled[[0, 9], 5] = bad
    (clean,), (got,) = loaded.run([x]), loaded.run([spoiled])
    assert_same_bits([np.delete(got, [0, 9], 0)], [np.delete(clean, [0, 9], 0)])
    assert not (np.abs(got[[0, 9]][:, weights[:, 5] != 0]) < 1e6).any()
    if np.isfinite(bad):
        np.testing.assert_allclose(got[[0, 9], ::7], clean[[0, 9], ::7], atol=1e-4)


DESIGNED = {
    "Fourier": lambda n, k: np.hanning(400) * np.cos(2 * np.pi * n * k / 400),
    "a permutation": lambda n, k: n * 7 % 400 == k,
    "two blocks": lambda n, k: (n % 2 == k // 200) * np.random.default_rng(0).normal(size=(200, 400)),
}


@pytest.mark.parametrize("kind", DESIGNED)
def test_designed_matrices_stay_direct(model, kind):
    loaded = fully_connected(model, DESIGNED[kind](*np.ogrid[:200, :400]), 16)
    assert loaded.labels([np.ones((16, 400), np.float32)]) == ["GEMM float32"]
