"""8-bit GEMMs by Winograd's inner product."""

import numpy as np
import pytest

from .harness import Loaded, as_if_the_cpu_had, check
from .models import edge, pick, random_window, weighted
from .test_gemm import check_dynamic_range

pytestmark = pytest.mark.kernels
schemes = pytest.mark.parametrize("scheme", ["uint8", "int8_per_channel"])


@pytest.fixture(autouse=True)
def on_any_cpu_with_the_tiles():
    with as_if_the_cpu_had("has_one_multiplier", tiles="has_paired_i16"):
        yield


def is_paired(model):
    return "GEMM paired int16" in Loaded(model.build()).labels(model.feeds()[0])


@schemes
@pytest.mark.parametrize("rows", [(3, 9), (10, 500)], ids=str)
def test_fully_connected(drawn, scheme, rows):
    (rows,), depth = drawn.shape(1, *rows), 4 * (21 + edge(drawn, 33))
    weighted(drawn, "FULLY_CONNECTED", scheme, (rows, depth), (24 + edge(drawn), depth))
    check(drawn, portable=True)
    assert is_paired(drawn)


@schemes
@pytest.mark.parametrize("dilation", [1, 2])
def test_convolution(drawn, scheme, dilation):
    size, inputs = pick(drawn, (2, 2), (4, 1), (2, 5)), 4 * (5 + edge(drawn, 9))
    image, options = random_window(drawn, size, drawn.shape(2, 1, 2), (dilation, dilation), (9, 20))
    x, weights = (pick(drawn, 1, 2), image[0] + 4, image[1] + 4, inputs), (24 + edge(drawn), *size, inputs)
    weighted(drawn, "CONV_2D", scheme, x, weights, **options)
    check(drawn, portable=True)
    assert is_paired(drawn)


@schemes
def test_sums_of_pairs_may_wrap(model, scheme):
    """The inputs and the weights are at the ends of their ranges, and the sums of pairs pass 32 bits."""
    given = weighted(model, "FULLY_CONNECTED", scheme, (5, 32000), (24, 32000))
    limits = np.iinfo(given.weights.dtype)
    given.weights.data[...] = model.rng.choice([limits.min + 1, limits.max - 1], given.weights.shape)
    given.x.samples = [model.rng.choice([limits.min, limits.max], given.x.shape).astype(given.x.dtype)]
    given.x.samples[0][0], given.x.samples[0][1] = limits.min, limits.max
    check(model, portable=True)
    assert is_paired(model)


def test_dynamic_range(drawn):
    depth = 4 * (21 + edge(drawn, 33))
    given = weighted(
        drawn, "FULLY_CONNECTED", "dynamic_per_channel", (8 + edge(drawn), depth), (24 + edge(drawn), depth)
    )
    check_dynamic_range(drawn, given)
    assert is_paired(drawn)


@schemes
def test_weights_that_are_mostly_zeros_stay_direct(model, scheme):
    given = weighted(model, "FULLY_CONNECTED", scheme, (20, 128), (32, 128))
    given.weights.data[:, 64:] = given.weights.zero_point
    check(model, portable=True)
    assert not is_paired(model)
