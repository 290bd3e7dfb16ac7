"""GpuAcc runs what the shared rewrites make."""

import numpy as np
import pytest

from ..cpu.models import convolve, pick
from ..cpu.test_layouts import dequantized, grow, shuffled
from ..cpu.test_norms import Speller, normalized, with_oracle
from .harness import check

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("axes, centers", [((3,), True), ((3,), False), ((1, 2), True), ((0, 2), True)])
def test_a_norm_with_its_gamma_and_clamp_is_one_launch(model, axes, centers):
    shape = model.shape(4, 2, 5)
    gamma = pick(model, None, model.random(shape[-1:]))
    model.op("RELU", [Speller(model).norm(model.input(shape), shape, axes, centers, gamma)])
    with_oracle(model, lambda x: np.maximum(normalized(x, axes, centers) * (1 if gamma is None else gamma), 0))
    assert check(model) == ["normalize"]


@pytest.mark.parametrize("draw", range(6))
def test_a_random_graph_with_transposes_is_right(model, draw):
    data = model.random((2, 3, 4, 6))
    tensors = [(model.input(data), data.astype(np.float64))]
    for _ in range(10):
        tensors.append(grow(model, tensors))
    model.output(tensors[-1][0])
    check(model, expected=[tensors[-1][1].astype(np.float32)])


def test_a_shuffle_folds_into_a_convolution(model):
    convolve(model, shuffled(model, model.input((1, 3, 4, 12)), (1, 3, 4, 12), 2), 12, 8)
    check(model)


def test_an_addition_between_conversions_runs_in_integers(model):
    total = model.op("ADD", [dequantized(model, model.input((3, 9), "qint8")) for _ in range(2)])
    model.op("QUANTIZE", [total], model.tensor("qint8", low=-4, high=4))
    assert len(check(model)) == 1
