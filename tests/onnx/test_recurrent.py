"""LSTM, GRU and RNN, against ONNX Runtime."""

import numpy as np
import pytest

from .graphs import assert_close, noise, ort, steps_of, whole_numbers
from .nodes import check_node, node_model

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
SHAPES = [(5, 3), (9, 1), (2, 4)]
FORMS = [("LSTM", {}), ("LSTM", {"input_forget": 1}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("RNN", {})]


def operands(kind, directions, units=19, ragged=False):
    rows, is_lstm = GATES[kind] * units, kind == "LSTM"
    weights = noise(directions, rows, 6) / 3, noise(directions, rows, units) / 5, noise(directions, 2 * rows) / 3
    lengths = [np.int32([steps, 1, steps - 1, 0][:batch]) for steps, batch in SHAPES] if ragged else None
    states = [[noise(directions, batch, units, seed=seed) for _, batch in SHAPES] for seed in range(1 + is_lstm)]
    return [
        [noise(*shape, 6) for shape in SHAPES],
        *weights,
        lengths,
        *states,
        *[noise(directions, 3 * units)] * is_lstm,
    ]


@pytest.mark.parametrize(("kind", "options"), FORMS)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("ragged", [False, True])
def test_each_direction_is_one_kernel(kind, options, direction, ragged):
    count = 1 + (direction == "bidirectional")
    inputs = operands(kind, count, ragged=ragged)
    session = check_node(kind, inputs, 2 + (kind == "LSTM"), hidden_size=19, direction=direction, **options)
    assert steps_of(session).count("recurrent loop") == count


@pytest.mark.parametrize(("kind", "options"), FORMS)
@pytest.mark.parametrize("ragged", [False, True])
def test_other_activations_and_a_clip_agree(kind, options, ragged):
    names = {"LSTM": ["HardSigmoid", "Tanh", "Softsign"], "GRU": ["HardSigmoid", "Tanh"], "RNN": ["HardSigmoid"]}[kind]
    options = {"activations": names * 2, "activation_alpha": [0.3, 0.1], "activation_beta": [0.4, 0.6], **options}
    inputs = operands(kind, 2, 4, ragged)
    check_node(kind, inputs, 2 + (kind == "LSTM"), hidden_size=4, direction="bidirectional", clip=0.9, **options)


@pytest.mark.parametrize("kind", GATES)
def test_the_batch_may_come_first(kind):
    def results(layout):
        inputs = operands(kind, 2)
        inputs = [[a.swapaxes(0, layout) for a in each] if isinstance(each, list) else each for each in inputs]
        model, feeds = node_model(kind, inputs, 2, hidden_size=19, direction="bidirectional", layout=layout)
        return ort.InferenceSession(model.SerializeToString()).run(None, feeds[0])

    every, last = results(0)
    assert_close(results(1), [every.transpose(2, 0, 1, 3), last.swapaxes(0, 1)])


@pytest.mark.parametrize("scales", [(2,), (2, 32)])
def test_a_dynamically_quantized_lstm_agrees(scales):
    matrices = [whole_numbers(2, depth, 32, dtype=np.int8) // 2 for depth in (6, 8)]
    scaling = [np.abs(noise(*scales)) / 200, np.zeros(scales, np.int8)]
    inputs = [[noise(*shape, 6) for shape in SHAPES], *matrices, noise(2, 64), *[None] * 4, *scaling * 2]
    options = {"hidden_size": 8, "direction": "bidirectional"}
    check_node("com.microsoft.DynamicQuantizeLSTM", inputs, 3, opset=1, tolerance=0.03, **options)


@pytest.mark.parametrize("kind", GATES)
def test_a_batch_has_the_same_bits_however_threads_group_it(kind):
    _, *weights = operands(kind, 1)[:4]
    inputs = [[noise(40, batch, 6) for batch in (2, 3, 19, 41)], *weights]
    check_node(kind, inputs, 2, hidden_size=19)
    model, feeds = node_model(kind, inputs, 2, hidden_size=19)
    one, three = (
        ort.InferenceSession(model.SerializeToString(), ort.SessionOptions(intra_op_num_threads=n)) for n in (1, 3)
    )
    for feed in feeds:
        assert_close(three.run(None, feed), one.run(None, feed), tolerance=0)
