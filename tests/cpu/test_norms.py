"""Norms and GELU run as one step, however they are written out, and only what computes one is taken for one."""

import math

import numpy as np
import pytest

from armpy.tflite import Interpreter

from .harness import Loaded, check
from .models import convolve, edge, pick

pytestmark = pytest.mark.kernels
EPSILON = 1e-3


class Speller:
    """Writes each step of a formula in one of the ways that converters have."""

    def __init__(self, model):
        self.model = model

    def one_of(self, *ways):
        return pick(self.model, *ways)()

    def op(self, code, *inputs):
        inputs = [np.float32(each) if isinstance(each, (int, float)) else each for each in inputs]
        return self.model.op(code, inputs[:: pick(self.model, 1, -1) if code in ("ADD", "MUL") else 1], "float32")

    def reshape(self, x, shape):
        return self.model.op("RESHAPE", [x, np.int32(shape)])

    def mean(self, x, shape, axes):
        keeps, code = pick(self.model, True, False), pick(self.model, "MEAN", "SUM")
        result = self.model.op(code, [x, np.int32(axes)], keep_dims=keeps)
        if code == "SUM":
            result = self.divided(result, math.prod(shape[axis] for axis in axes))
        return result if keeps else self.reshape(result, [1 if a in axes else n for a, n in enumerate(shape)])

    def divided(self, x, number):
        return self.one_of(lambda: self.op("DIV", x, number), lambda: self.op("MUL", x, 1 / number))

    def square(self, x):
        return self.one_of(lambda: self.op("SQUARE", x), lambda: self.op("MUL", x, x), lambda: self.op("POW", x, 2))

    def minus(self, x, y):
        return self.one_of(
            lambda: self.op("SUB", x, y),
            lambda: self.op("ADD", x, self.op("NEG", y)),
            lambda: self.op("ADD", x, self.op("MUL", y, -1)),
        )

    def variance(self, x, mean, shape, axes):
        def by_moments(of, first):
            difference = self.minus(self.mean(self.square(of), shape, axes), self.square(first))
            return self.one_of(lambda: self.op("MAXIMUM", difference, 0), lambda: self.op("RELU", difference))

        def by_moments_of_deviations():
            deviations = self.minus(x, mean())
            return by_moments(deviations, self.mean(deviations, shape, axes))

        return self.one_of(
            lambda: self.mean(self.op("SQUARED_DIFFERENCE", x, mean()), shape, axes),
            lambda: self.mean(self.square(self.minus(x, mean())), shape, axes),
            lambda: by_moments(x, mean()),
            by_moments_of_deviations,
        )

    def inverse_root(self, x):
        return self.one_of(
            lambda: self.op("RSQRT", x), lambda: self.op("DIV", 1, self.op("SQRT", x)), lambda: self.op("POW", x, -0.5)
        )

    def norm(self, x, shape, axes, centers, gamma=None, beta=None):
        means = []

        def mean():
            if not means or self.model.rng.random() < 0.3:
                means.append(self.mean(x, shape, axes))
            return means[-1]

        spread = self.variance(x, mean, shape, axes) if centers else self.mean(self.square(x), shape, axes)
        spread = self.op("ADD", spread, EPSILON)
        if centers and self.model.rng.random() < 0.4:  # as a batch normalization
            factor = self.inverse_root(spread)
            factor = factor if gamma is None else self.op("MUL", factor, gamma)
            offset = self.op("SUB", 0 if beta is None else beta, self.op("MUL", mean(), factor))
            return self.op("ADD", self.op("MUL", x, factor), offset)
        x = self.minus(x, mean()) if centers else x
        x = self.one_of(
            lambda: self.op("MUL", x, self.inverse_root(spread)), lambda: self.op("DIV", x, self.op("SQRT", spread))
        )
        x = x if gamma is None else self.op("MUL", x, gamma)
        return x if beta is None else self.op("ADD", x, beta)


def normalized(x, axes, centers=True):
    x = x.astype(np.float64)
    x = x - x.mean(axes, keepdims=True) * centers
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + EPSILON)


def check_with_litert(model):
    """Against the model's float64 oracle, and against LiteRT."""
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    ((data,),) = model.feeds()
    results = [run(kind(model_content=model.build()), data) for kind in (Interpreter, litert.Interpreter)]
    np.testing.assert_allclose(*results, atol=2e-3)
    return check(model)


def run(interpreter, data):
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, data.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, data)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def with_oracle(model, function):
    model.oracle = lambda *arrays: [function(*arrays).astype(np.float32)]


@pytest.mark.parametrize("draw", range(6))
@pytest.mark.parametrize("centers", [True, False])
@pytest.mark.litert
def test_a_layer_or_rms_norm_is_one_step(drawn, centers, draw):
    shape = (*drawn.shape(2, 1, 7), 2 + edge(drawn))
    gamma, beta = (pick(drawn, None, drawn.random(shape[-1:])) for _ in range(2))
    Speller(drawn).norm(drawn.input(shape), shape, [2], centers, gamma, beta)
    scale, shift = 1 if gamma is None else gamma, 0 if beta is None else beta
    with_oracle(drawn, lambda x: normalized(x, 2, centers) * scale + shift)
    assert check_with_litert(drawn) == ["normalize"]


@pytest.mark.parametrize("draw", range(4))
@pytest.mark.parametrize("framework", ["TensorFlow", "PyTorch"])
@pytest.mark.litert
def test_a_group_norm_of_pixels_is_one_step(drawn, framework, draw):
    spell, (images, height, width) = Speller(drawn), drawn.shape(1, 1, 2) + drawn.shape(2, 2, 12)
    groups, size = pick(drawn, 2, 3, 8, 33), pick(drawn, 1, 2, 5, 16)
    shape, split = (images, height, width, groups * size), (images, height, width, groups, size)
    x, gamma, beta = drawn.input(shape), drawn.random(shape[-1:]), drawn.random(shape[-1:])
    if framework == "TensorFlow":
        affine = gamma.reshape(groups, size), beta.reshape(groups, size)
        y = spell.reshape(spell.norm(spell.reshape(x, split), split, [1, 2, 4], True, *affine), shape)
        drawn.op("RELU", [y])
    else:
        rows = (images, groups, size * height * width)
        y = spell.norm(spell.reshape(drawn.op("TRANSPOSE", [x, np.int32([0, 3, 1, 2])]), rows), rows, [2], True)
        y = spell.op("MUL", spell.reshape(y, (images, -1, height, width)), gamma.reshape(-1, 1, 1))
        y = spell.op("RELU", spell.op("ADD", y, beta.reshape(-1, 1, 1)))
        drawn.op("TRANSPOSE", [y, np.int32([0, 2, 3, 1])])
    with_oracle(drawn, lambda x: np.maximum(normalized(x.reshape(split), (1, 2, 4)).reshape(shape) * gamma + beta, 0))
    assert check_with_litert(drawn) == ["normalize"]


@pytest.mark.parametrize("draw", range(12))
def test_a_norm_over_any_axes_is_right(drawn, draw):
    shape, centers = drawn.shape(4, 1, 5), pick(drawn, True, False)
    axes = tuple(sorted(drawn.rng.choice(4, pick(drawn, 1, 2, 3, 4), replace=False).tolist()))
    gamma, beta = (drawn.random(tuple(pick(drawn, 1, size) for size in shape)) for _ in range(2))
    y = Speller(drawn).norm(drawn.input(shape), shape, axes, centers, gamma, beta)
    drawn.op("RELU", [y])
    with_oracle(drawn, lambda x: np.maximum(normalized(x, axes, centers) * gamma + beta, 0))
    drawn.steps = 10
    check(drawn)


def test_a_variance_by_moments_does_not_lose_a_small_spread(model):
    spell, data = Speller(model), 1000 + model.random((3, 64))
    x = model.input(data)
    mean = spell.mean(x, data.shape, [1])
    variance = spell.op("SUB", spell.mean(spell.square(x), data.shape, [1]), spell.square(mean))
    spell.op("MUL", spell.op("SUB", x, mean), spell.op("RSQRT", spell.op("ADD", variance, EPSILON)))
    np.testing.assert_allclose(Loaded(model.build()).run([data])[0], normalized(data, 1), atol=3e-4)


@pytest.mark.parametrize("flaw", [None, "mean by column", "root by column", "axis", "half a mean", "mean is read"])
def test_what_only_resembles_a_norm_keeps_its_meaning(model, flaw):
    spell, x = Speller(model), model.input((6, 6))
    mean = model.op("MEAN", [x, np.int32([1])], keep_dims=flaw != "mean by column")
    centered = spell.op("SUB", x, spell.op("MUL", mean, 0.5) if flaw == "half a mean" else mean)
    axes = np.int32([flaw != "axis"])
    variance = model.op("MEAN", [spell.square(centered), axes], keep_dims=flaw != "root by column")
    y = spell.op("MUL", centered, spell.op("RSQRT", spell.op("ADD", variance, EPSILON)))
    model.output(y, *[mean] * (flaw == "mean is read"))
    assert (len(check(model)) == 1) == (flaw is None)


@pytest.mark.parametrize("groups", [False, True])
def test_a_nan_spoils_only_its_own_block(model, groups):
    data, axes = model.random((2, 20, 24)), (1,) if groups else (2,)
    data[1, 3, 5] = np.nan
    model.op("RELU", [Speller(model).norm(model.input(data), data.shape, axes, True)])
    np.testing.assert_array_equal(np.isnan(Loaded(model.build()).run([data])[0]), np.isnan(normalized(data, axes)))


@pytest.mark.parametrize("draw", range(3))
@pytest.mark.parametrize("cubic", [0.044715, 0.05])
@pytest.mark.litert
def test_gelu_is_one_function(drawn, cubic, draw):
    spell, weights, slope = Speller(drawn), drawn.random((24, 8)) / 2, math.sqrt(2 / math.pi)
    x = drawn.op("FULLY_CONNECTED", [drawn.input((5, 8)), weights, None])
    inner = spell.one_of(
        lambda: spell.op("ADD", x, spell.op("MUL", spell.op("POW", x, 3), cubic)),
        lambda: spell.op("MUL", x, spell.op("ADD", spell.op("MUL", spell.square(x), cubic), 1)),
    )

    def gate():
        return spell.op("ADD", spell.op("TANH", spell.op("MUL", inner, slope)), 1)

    spell.one_of(
        lambda: spell.op("MUL", spell.divided(x, 2), gate()),
        lambda: spell.divided(spell.op("MUL", x, gate()), 2),
        lambda: spell.op("MUL", x, spell.op("LOGISTIC", spell.op("MUL", inner, 2 * slope))),
    )

    def gelu(source):
        x = source.astype(np.float64) @ weights.T
        return x / 2 * (1 + np.tanh(slope * (x + cubic * x**3)))

    with_oracle(drawn, gelu)
    assert (len(check_with_litert(drawn)) == 1) == (cubic == 0.044715)


@pytest.mark.parametrize("axes", [(1, 2), (3,), (0, 1, 2)])
def test_a_norm_is_right_in_a_batch_that_goes_an_image_at_a_time(model, axes):
    shape = (6, 48, 48, 32)
    x = convolve(model, model.input(shape), 32, 32)
    convolve(model, Speller(model).norm(x, shape, axes, True, model.random((32,))), 32, 32)
    model.steps = 3
    check(model)


@pytest.mark.parametrize("axes", [(2,), (1,)])
def test_a_channels_first_norm_gives_the_same_bits_whatever_shapes_came_before(model, axes):
    x = model.op("TRANSPOSE", [model.input((1, 5, 24)), np.int32([0, 2, 1])])
    spell, mean = Speller(model), model.op("MEAN", [x, np.int32(axes)], keep_dims=True)
    variance = model.op("MEAN", [spell.op("SQUARED_DIFFERENCE", x, mean), np.int32(axes)], keep_dims=True)
    y = spell.op("MUL", spell.minus(x, mean), spell.inverse_root(spell.op("ADD", variance, EPSILON)))
    model.op("TRANSPOSE", [spell.op("MUL", y, model.random((24, 1))), np.int32([0, 2, 1])])
    kept = Interpreter(model_content=model.build())
    for shape in [(1, 5, 24), (1, 9, 24), (1, 24, 24), (1, 1, 24), (3, 70, 24), (2, 2, 24)]:
        data = model.random(shape)
        np.testing.assert_array_equal(run(kept, data), run(Interpreter(model_content=model.build()), data))


def test_sums_with_a_fixed_divisor_give_the_same_bits_whatever_shapes_came_before(model):
    x, spell = model.input((50, 70)), Speller(model)

    def mean(terms):
        return spell.op("DIV", model.op("SUM", [terms, np.int32([1])], keep_dims=True), 200.0)

    deviation = spell.minus(x, mean(x))
    spell.op(
        "MUL", deviation, spell.inverse_root(spell.op("ADD", mean(spell.op("MUL", deviation, deviation)), EPSILON))
    )
    kept = Interpreter(model_content=model.build())
    for length in (70, 90, 200, 300):
        data = model.random((50, length))
        np.testing.assert_array_equal(run(kept, data), run(Interpreter(model_content=model.build()), data))
