"""State, resizing and refusals of recurrent operators, and the forms for which LiteRT is no oracle."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_armpy, open_in_litert, run
from armpy.conformance.operators import recurrent as cases
from armpy.conformance.serialize import serialize
from armpy.errors import ArmnnException
from armpy.layers.fixed_functions import MOST_TANH_BITS, inverse_square_root, logistic_table, tanh_table
from armpy.quantization import Quantization
from armpy.tflite.reader import Model

SIZES = cases.Sizes(steps=4, batch=2, features=5, units=6, outputs=6)
STATEFUL = {
    "float": lambda m: cases.lstm(m, "batch-major", "projection"),
    "int8": lambda m: cases.lstm_8x8_16(m, "batch-major", "plain", -11),
    "rnn": lambda m: cases.rnn(m, "batch-major", "TANH", "float32"),
    "svdf": lambda m: cases.svdf_integer(m, 2, 8),
    "basic": lambda m: cases.basic_lstm(m, "variable", "quint8"),
}


def model(build, seed=0):
    m = ModelBuilder(seed)
    build(m)
    return m


def first_outputs(m, backend, feed):
    return run(open_in_armpy(m.build(), backend), feed)


def assert_close(got, want):
    np.testing.assert_allclose(np.float64(got), np.float64(want), 0, 1e-4 if want.dtype.kind == "f" else 1)


@pytest.mark.parametrize("kind", STATEFUL)
def test_state_lasts_until_it_is_reset(kind, backend):
    m = model(STATEFUL[kind])
    interpreter, (feed,) = open_in_armpy(m.build(), backend), m.feeds()
    first, second = run(interpreter, feed)[0], run(interpreter, feed)[0]
    interpreter.reset_all_variables()
    assert not np.array_equal(second, first)
    np.testing.assert_array_equal(run(interpreter, feed)[0], first)


@pytest.mark.parametrize("kind", STATEFUL)
def test_a_batch_is_resized_together_with_its_states(kind, backend):
    m = model(STATEFUL[kind])
    x = np.concatenate([m.inputs[0].random() for _ in range(3)])
    states = [tensor for tensor in Model(m.build()).subgraph(0).tensors if tensor.is_variable]
    results = []
    for interpreter in (open_in_armpy(m.build(), backend), open_in_litert(m.build())):
        for state in states:
            interpreter.resize_tensor_input(state.number, [len(x), state.value.shape[1]])
        results.append([run(interpreter, [x])[0] for _ in range(2)])
    assert_close(*map(np.array, results))


def test_a_batch_that_outgrows_its_state_is_refused_and_the_old_one_still_runs():
    m = model(STATEFUL["float"])
    interpreter, (feed,) = open_in_armpy(m.build()), m.feeds()
    expected = run(interpreter, feed)[0]
    with pytest.raises(ArmnnException, match=r"the output state is float32\[.*must be \["):
        run(interpreter, [np.concatenate(feed * 2)])
    assert_close(run(interpreter, feed)[0], expected)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(kind=st.sampled_from(["float", "int8", "rnn"]), seed=st.integers(0, 99))
def test_a_sequence_fed_step_by_step_gives_what_it_gives_whole(kind, seed, backend_ids):
    m = model(STATEFUL[kind], seed)
    x = m.inputs[0].random()
    for backend in backend_ids:
        interpreter = open_in_armpy(m.build(), backend)
        steps = [run(interpreter, [x[:, [t]]])[0] for t in range(x.shape[1])]
        assert_close(np.concatenate(steps, axis=1), first_outputs(m, backend, [x])[0])


@pytest.fixture(scope="session")
def backend_ids(pytestconfig):
    return pytestconfig.option.backend


@pytest.mark.parametrize("kind", ["float", "int8", "rnn"])
def test_an_empty_sequence_gives_an_empty_result(kind, backend):
    m = model(STATEFUL[kind])
    x = m.inputs[0].random()
    batch, _, size = first_outputs(m, backend, [x])[0].shape
    assert first_outputs(m, backend, [x[:, :0]])[0].shape == (batch, 0, size)


@pytest.mark.parametrize(
    "build",
    [
        lambda m: cases.lstm_dynamic_range(m, "batch-major", "peephole+projection", False),
        lambda m: cases.bidirectional_rnn(m, "time-major", "weighted", True, "qint8"),
        lambda m: cases.svdf(m, "qint8", 1, "RELU"),
    ],
)
@pytest.mark.parametrize("storage", ["int8", "uint8", "int4"])
def test_narrow_weights_give_the_float_result(build, storage, backend):
    m = model(build)
    narrow = [tensor for tensor in m.operators[0].inputs if tensor and tensor.quantization]
    for tensor in narrow if storage == "int4" else ():
        tensor.type_name, tensor.data = "INT4", tensor.data >> 4
        tensor.quantization = Quantization(16 * tensor.scale)
    (feed,) = m.feeds()
    expected = run(open_in_litert(serialize(m.subgraphs, dequantized=True)), feed)
    for tensor in narrow if storage == "uint8" else ():  # as old converters wrote int8
        tensor.type_name, tensor.quantization = "UINT8", Quantization(tensor.scale, 128)
    assert_close(first_outputs(m, backend, feed)[0], expected[0])


def test_merged_batch_major_outputs_are_the_two_directions_side_by_side(backend):
    m = model(lambda m: cases.bidirectional_lstm(m, "batch-major", "none", False, "plain", "float32"), seed=1)
    (feed,) = m.feeds()
    assert len(feed[0]) > 1
    expected = np.concatenate(run(open_in_litert(m.build()), feed), axis=2)
    m.operators[0].options["merge_outputs"] = True
    m.operators[0].outputs.pop()
    assert_close(first_outputs(m, backend, feed)[0], expected)


def test_a_basic_lstm_keeps_a_state_that_nothing_provides(backend):
    m = model(STATEFUL["basic"])
    m.runs = 3
    theirs = open_in_litert(m.build())
    for tensor in m.operators[0].inputs:
        tensor.is_variable = False
    ours = open_in_armpy(m.build(), backend)
    for feed in m.feeds():
        assert_close(run(ours, feed)[0], run(theirs, feed)[0])


def float_lstm(m):
    cases.add_lstm(m, m.input(SIZES.sequence("batch-major")), SIZES, "batch-major", "peephole+norm")


def int8_lstm(m):
    cases.lstm_8x8_16(m, "step", "projection+norm", -11)


def replaced(position, make):
    return lambda m, op: op.inputs.__setitem__(position, make(m))


def requantized(tensor_of, *quantization):
    return lambda m, op: setattr(tensor_of(op), "quantization", Quantization(*quantization) if quantization else None)


@pytest.mark.parametrize(
    ("build", "damage", "message"),
    [
        (float_lstm, replaced(3, lambda m: m.constant((6, 4))), r"m_InputToCellWeights must have shape \[6, 5\]"),
        (float_lstm, replaced(2, lambda m: None), "m_InputToForgetWeights is none"),
        (float_lstm, replaced(5, lambda m: None), "m_RecurrentToInputWeights must have shape"),
        (float_lstm, replaced(10, lambda m: None), "m_CellToForgetWeights must have shape"),
        (float_lstm, replaced(23, lambda m: None), "m_OutputLayerNormWeights must have shape"),
        (float_lstm, replaced(17, lambda m: m.constant((6,))), "m_ProjectionWeights must have shape"),
        (float_lstm, replaced(13, lambda m: m.constant((6,), "int32")), "m_ForgetGateBias must be float"),
        (float_lstm, replaced(19, lambda m: m.variable((2, 7))), r"cell state .* must be \[2, 6\]"),
        (float_lstm, replaced(18, lambda m: m.constant((2, 6))), "must be a variable tensor"),
        (float_lstm, replaced(18, lambda m: None), "state is left out"),
        (float_lstm, replaced(0, lambda m: m.input((1, 2, 4, 5))), "rank 2 or a sequence of rank 3"),
        (float_lstm, lambda m, op: op.inputs.pop(), "20 or 24 inputs, not 23"),
        (float_lstm, lambda m, op: op.options.update(cell_clip=-1.0), "cannot be negative"),
        (float_lstm, lambda m, op: op.options.update(fused_activation_function=9), "activation 9 is none of"),
        (int8_lstm, lambda m, op: op.intermediates.pop(), "5 or 12 intermediate tensors"),
        (int8_lstm, requantized(lambda op: op.intermediates[1]), "m_ForgetIntermediateScale must be positive"),
        (int8_lstm, requantized(lambda op: op.intermediates[4]), "m_HiddenStateScale must be positive"),
        (int8_lstm, requantized(lambda op: op.inputs[19], 0.0003), "must be a power of two"),
        (int8_lstm, requantized(lambda op: op.inputs[0], 0.1, 300), "zero point 300, outside int8"),
        (int8_lstm, requantized(lambda op: op.inputs[2]), "takes quantized tensors"),
        (STATEFUL["basic"], requantized(lambda op: op.inputs[4], 2.0**-10), r"must be 2 \*\* -11"),
        (STATEFUL["basic"], requantized(lambda op: op.inputs[0], 0.1, 128), "must have scale 1/128"),
        (STATEFUL["basic"], replaced(2, lambda m: m.constant((7, 9), "quint8")), "holds four gates"),
        (STATEFUL["rnn"], replaced(2, lambda m: m.constant((2, 2))), "the recurrent matrix must have shape"),
        (STATEFUL["svdf"], lambda m, op: op.options.update(rank=0), "rank 0 does not divide"),
        (STATEFUL["svdf"], replaced(4, lambda m: m.variable((1, 3), "qint16")), "the state must have shape"),
    ],
)
def test_a_damaged_operator_is_refused_with_its_cause(build, damage, message):
    m = model(build)
    damage(m, m.operators[0])
    with pytest.raises(ArmnnException, match=message):
        open_in_armpy(m.build())


@pytest.mark.parametrize("cell_exponent", [-17, -7])
def test_a_cell_scale_beyond_litert_s_range_gives_the_same_first_step(cell_exponent, backend):
    m = model(lambda m: cases.lstm_8x8_16(m, "step", "clip", -11))
    m.operators[0].options["cell_clip"] = 0.25
    (feed,) = m.feeds()
    expected = run(open_in_litert(m.build()), feed)[0]
    m.operators[0].inputs[19].quantization = Quantization(2.0**cell_exponent)
    assert_close(first_outputs(m, backend, feed)[0], expected)


def test_fixed_point_functions_follow_the_real_ones():
    stored = np.arange(-32768, 32768)
    np.testing.assert_allclose(logistic_table()[stored] / 32768, 1 / (1 + np.exp(-stored / 4096)), 0, 3e-4)
    for bits in range(MOST_TANH_BITS + 1):
        np.testing.assert_allclose(tanh_table(bits)[stored] / 32768, np.tanh(stored * 2.0 ** (bits - 15)), 0, 5e-4)
    whole = np.unique(np.geomspace(1, 2**31 - 1, 500).astype(np.int64))
    multiplier, shift = inverse_square_root(whole)
    np.testing.assert_allclose(multiplier * 2.0 ** (shift - 31), whole**-0.5, 1e-4)
