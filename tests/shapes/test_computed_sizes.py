"""Sizes that depend on data."""

import numpy as np
import pytest

from armpy.conformance.compare import open_in_litert, run

from ..cpu.models import convolve
from .interfaces import INTERFACES, built
from .models import dense


def boolean_mask(m):
    rows = m.op("SQUEEZE", [m.op("WHERE", [m.input((80,), "bool")], "int64")], squeeze_dims=[1])
    m.op("TANH", [dense(m, m.op("GATHER", [m.input((80, 16)), rows]), 16, 24)])
    return lambda: [m.rng.random(80) < m.rng.uniform(0.1, 1), m.random((80, 16))]


def points_above_a_threshold(m):
    x = m.input((12, 12))
    found = m.op("WHERE", [m.op("GREATER", [x, m.input(())], "bool")], "int64")
    m.output(found, m.op("EXP", [m.op("GATHER_ND", [x, found])]))
    return lambda: [m.random((12, 12)), m.random((), high=1.5)]


def repeats(m):
    x, counts = m.input((10, 8)), m.input((10,), "int32")
    steps = m.op("RANGE", [m.constant(0), m.op("REDUCE_MAX", [counts, [0]]), 1])
    mask = m.op("LESS", [steps, m.op("EXPAND_DIMS", [counts, 1])], "bool")
    dense(m, m.op("GATHER", [x, m.op("GATHER", [m.op("WHERE", [mask], "int64"), 0], axis=1)]), 8, 8)
    return lambda: [m.random((10, 8)), m.rng.integers(1, m.rng.integers(3, 30), 10, np.int32)]


def crop(m):
    x = m.op("SLICE", [m.input((1, 40, 40, 8)), m.input([0, 0, 0, 0]), m.input([1, 9, 9, 8])])
    m.op("RESIZE_BILINEAR", [convolve(m, x, 8, size=3), [6, 6]], half_pixel_centers=True)
    return lambda: [
        m.random((1, 40, 40, 8)),
        np.int32([0, *m.rng.integers(0, 15, 2), 0]),
        np.int32([1, *m.rng.integers(3, 25, 2), 8]),
    ]


def up_to_the_peak(m):
    x = m.input((100,))
    end = m.op("ADD", [m.op("ARG_MAX", [x, 0], "int32", output_type="INT32"), [1]])
    m.op("SOFTMAX", [m.op("STRIDED_SLICE", [x, [0], end, [1]])], beta=1.0)
    return lambda: [m.random((100,))]


def padding_and_tiles(m):
    padded = m.op("PAD", [m.input((3, 5)), m.input([[1, 1], [1, 1]])])
    m.op("NEG", [m.op("TILE", [padded, m.input([1, 1])])])
    return lambda: [m.random((3, 5)), m.rng.integers(1, 9, (2, 2), np.int32), m.rng.integers(2, 6, 2, np.int32)]


MODELS = [boolean_mask, points_above_a_threshold, repeats, crop, up_to_the_peak, padding_and_tiles]


@pytest.mark.parametrize("interface", ["interpreter", "signature", "delegate"])
@pytest.mark.parametrize("build", MODELS)
def test_a_few_plans_give_literts_answers(model, plans, interface, build):
    draw = build(model)
    content = built(model)
    call, litert = INTERFACES[interface](content), open_in_litert(content, "builtin")
    for number in range(80):
        feed = draw()
        for got, want in zip(call(feed), run(litert, feed), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4, strict=True)
        if number == 30:
            plans.clear()
    assert len(plans) <= 2


@pytest.mark.parametrize("interface", ["interpreter", "signature"])
def test_a_mask_may_select_nothing(model, interface):
    draw = boolean_mask(model)
    call = INTERFACES[interface](built(model))
    for count in (5, 9, 0, 7, 0, 1, 80):
        assert call([np.arange(80) < count, draw()[1]])[0].shape == (count, 24)


@pytest.mark.parametrize("interface", ["interpreter", "signature"])
def test_a_crop_past_the_edge_is_refused_and_the_next_works(model, interface):
    draw = crop(model)
    content = built(model)
    call, litert = INTERFACES[interface](content), open_in_litert(content, "builtin")
    for wrong in ([0, 39, 0, 0], [0, 0, 38, 0], [0, -20, 0, 0], [0, 2**31 - 1, 0, 0]):
        for feed in (draw(), draw()):
            np.testing.assert_allclose(call(feed), run(litert, feed), atol=1e-4)
        with pytest.raises(RuntimeError, match="Slice"):
            call([feed[0], np.int32(wrong), feed[2]])


PARAMETERS = {
    "TILE": lambda m, x, p: m.op("TILE", [x, p]),
    "PAD": lambda m, x, p: m.op("PAD", [x, m.op("PACK", [p, p], values_count=2)]),
    "SLICE": lambda m, x, p: m.op("SLICE", [x, p, p]),
    "STRIDED_SLICE": lambda m, x, p: m.op("STRIDED_SLICE", [x, np.int64([1, 0]), p, p]),
    "FILL": lambda m, x, p: m.op("FILL", [p, 1.0], "float32"),
    "BROADCAST_TO": lambda m, x, p: m.op("BROADCAST_TO", [m.op("SUM", [x, [0, 1]]), p]),
    "RANGE": lambda m, x, p: m.op("RANGE", [m.op("GATHER", [p, 0]), np.int64(9), m.op("GATHER", [p, 1])]),
}
EXTREMES = [-1, 0, 2**32 + 2, 2**59 + 1, 2**61 + 1, 2**62 + 2, 2**63 - 1, -(2**62) + 1, -(2**63)]


@pytest.mark.parametrize("add", PARAMETERS.values(), ids=PARAMETERS)
def test_a_size_that_overflows_gets_what_it_gets_in_a_new_interpreter(model, add):
    add(model, model.input((8, 8)), model.input([1, 1], "int64"))
    content, x = model.build(), model.random((8, 8))

    def outcome(call, numbers):
        try:
            return call([x, np.int64(numbers)])[0]
        except (RuntimeError, ValueError) as error:
            return str(error)

    call = INTERFACES["interpreter"](content)
    for extreme in EXTREMES:
        for numbers in ([2, 3], [3, 2], [extreme, 2], [2, 3], [2, extreme]):
            np.testing.assert_array_equal(outcome(call, numbers), outcome(INTERFACES["interpreter"](content), numbers))
