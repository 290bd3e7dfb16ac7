"""Integer Winograd whose GEMMs take two words at a time, by Winograd's inner product."""

import numpy as np
import pytest

from .harness import Loaded, as_if_the_cpu_had, check
from .models import edge, pick, weighted, window_options
from .test_gemm import check_dynamic_range

pytestmark = pytest.mark.kernels
schemes = pytest.mark.parametrize("scheme", ["uint8", "int8_per_channel"])


@pytest.fixture(autouse=True)
def on_any_cpu_with_the_tiles():
    with as_if_the_cpu_had("has_paired_words", tiles="has_paired_words"):
        yield


def arithmetic(model):
    label = Loaded(model.build()).labels(model.feeds()[0])[-1]
    assert label.startswith("Winograd")
    return label.split(" ", 2)[2]


def convolution(model, scheme, side, inputs, outputs):
    options = window_options(pick(model, "SAME", "VALID"))
    return weighted(model, "CONV_2D", scheme, (1, side, side + 1, inputs), (outputs, 3, 3, inputs), **options)


@schemes
def test_convolution(drawn, scheme):
    convolution(drawn, scheme, 26 + edge(drawn, 9), 4 * (15 + edge(drawn, 9)), 63 + edge(drawn, 65))
    check(drawn, portable=True)
    assert arithmetic(drawn) == "paired int16"


def test_dynamic_range(drawn):
    given = convolution(drawn, "dynamic_per_channel", 28, 4 * (15 + edge(drawn, 9)), 63 + edge(drawn, 65))
    check_dynamic_range(drawn, given, by_image=True)
    assert arithmetic(drawn) == "paired int16"


@schemes
def test_the_largest_inputs_and_weights_add_up_within_16_bits(model, scheme):
    """Signs that are a product of a row and a column are what the transforms magnify most."""
    given = convolution(model, scheme, 40, 64, 64)
    limits = np.iinfo(given.weights.dtype)
    signs = np.array([[1, 1, 1], [1, -1, 1], [-1, -1, -1], [-1, 1, -1]])[model.rng.integers(4, size=(2, 64, 64))]
    is_high = np.einsum("oiy,oix->oyxi", *signs) > 0
    given.weights.data[...] = np.where(is_high, limits.max, limits.min + 1)
    down, across = model.rng.choice([-1, 1], (2, 41, 64))
    is_high = down[np.newaxis, :40, np.newaxis] * across > 0
    given.x.samples = [np.where(is_high, limits.max, limits.min).astype(given.x.dtype)]
    check(model, portable=True)
    assert arithmetic(model) == "paired int16"


@pytest.mark.parametrize(("inputs", "dead"), [(66, 0), (64, 2)])
def test_an_odd_number_of_words_or_words_of_zeros_stay_unpaired(model, inputs, dead):
    convolution(model, "int8_per_channel", 28, inputs, 64).weights.data[..., inputs - dead :] = 0
    check(model, portable=True)
    assert arithmetic(model) == "int16"
