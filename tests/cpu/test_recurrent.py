"""LSTM, RNN and SVDF."""

import pytest

from armpy.conformance.operators import recurrent as cases

from .harness import Loaded, check
from .models import edge, pick

pytestmark = pytest.mark.kernels


def sizes_for(model, variant=""):
    units = max(edge(model, 97), 3)
    outputs = max(edge(model, units - 1), 2) if "projection" in variant else units
    return cases.Sizes(pick(model, 1, 2, 9), pick(model, 1, 1, 3), edge(model, 65), units, outputs)


def check_repeated(model, **options):
    """The operator runs three times, so that it also starts from a state that is not blank."""
    operator = model.operators[-1]
    model.operators += [operator._replace(outputs=[operator.outputs[0].like()]) for _ in range(2)]
    return check(model, **options)


@pytest.mark.parametrize("variant", [*cases.VARIANTS, "diagonal"])
@pytest.mark.parametrize("type", ["float32", "qint8"])
def test_float_lstm(drawn, variant, type):
    sizes, order = sizes_for(drawn, variant), pick(drawn, *cases.CODES)
    cases.add_lstm(drawn, drawn.input(sizes.sequence(order)), sizes, order, variant, type)
    if (variant, type) == ("cifg+peephole+projection+norm+clip", "qint8"):
        drawn.operators[-1].options["proj_clip"] = 0.0  # a clip leaves too small a range for the 16-bit rounding
    assert "recurrent" in check_repeated(drawn)


@pytest.mark.parametrize("variant", cases.VARIANTS)
def test_integer_lstm_has_the_bits_of_the_reference(drawn, variant):
    gates = [drawn.tensor("qint16", low=-6, high=6) if "norm" in variant else drawn.tensor() for _ in range(4)]
    hidden, order = drawn.tensor("qint8", low=-0.7, high=1), pick(drawn, *cases.CODES)
    output = drawn.tensor("qint8", low=-0.6, high=0.7) if "projection" in variant else hidden
    exponent, drawn.steps = pick(drawn, -20, -15, -11, -9, -5), 0
    cases.add_integer_lstm(drawn, order, variant, sizes_for(drawn, variant), exponent, output, [*gates, hidden])
    check_repeated(drawn, portable=True)


@pytest.mark.parametrize("type", ["float32", "qint8"])
def test_rnn(drawn, type):
    sizes, order = sizes_for(drawn), pick(drawn, *cases.CODES)
    inputs = [drawn.input(sizes.sequence(order)), *cases.rnn_tensors(drawn, sizes, type)]
    options = cases.lstm_options(order, "", pick(drawn, *cases.ACTIVATIONS))
    drawn.op(cases.CODES[order].replace("LSTM", "RNN"), inputs, **options)
    check_repeated(drawn)


@pytest.mark.parametrize("integer", [False, True])
def test_svdf(drawn, monkeypatch, integer):
    sizes, rank = sizes_for(drawn)._replace(steps=edge(drawn, 33)), pick(drawn, 1, 2, 3)
    monkeypatch.setattr(cases, "draw_sizes", lambda model: sizes)
    if integer:
        drawn.steps = 0
        cases.svdf_integer(drawn, rank, sizes.steps)
    else:
        cases.svdf(drawn, "float32", rank, "RELU")
    check_repeated(drawn, portable=integer)


def test_a_nan_in_the_input_reaches_the_output_of_a_dynamic_range_lstm(model):
    sizes = cases.Sizes(1, 1, 11, 9, 9)
    cases.add_lstm(model, model.input([[0.5] * 10 + [float("nan")]]), sizes, "step", "plain", "qint8")
    (result,) = Loaded(model.build()).run(model.feeds()[0])
    assert (result != result).all()
