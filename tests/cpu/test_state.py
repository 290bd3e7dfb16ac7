"""Stateful programs, which run as one native call."""

import copy

import numpy as np
import pytest

from armpy.conformance.compare import run
from armpy.conformance.operators import recurrent as cases
from armpy.tflite import Interpreter


@pytest.fixture
def engines(model):
    sizes = cases.Sizes(3, 2, 7, 9, 9)
    cases.add_lstm(model, model.input(sizes.sequence("batch-major")), sizes, "batch-major", "plain")
    both = [Interpreter(model_content=model.build(), backends=[backend]) for backend in ("CpuAcc", "CpuRef")]
    for interpreter in both:
        interpreter.allocate_tensors()
    assert_agree(model, both)
    both[0]._main._run_in_python = lambda: pytest.fail("the call is not native")
    assert_agree(model, both)
    return both


def assert_agree(model, engines, steps=3):
    for _ in range(4):
        feed = [model.random((2, steps, 7))]
        np.testing.assert_allclose(*[run(interpreter, feed) for interpreter in engines], atol=1e-5)


def test_a_reset_starts_again(model, engines):
    for interpreter in engines:
        interpreter.reset_all_variables()
    assert_agree(model, engines)


def test_the_user_reads_and_writes_the_live_state(model, engines):
    states = [detail["index"] for detail in engines[0].get_tensor_details() if tuple(detail["shape"]) == (2, 9)]
    assert len(states) == 2
    np.testing.assert_allclose(*[interpreter.get_tensor(states[0]) for interpreter in engines], atol=1e-5)
    for interpreter in engines:
        interpreter.set_tensor(states[1], np.full((2, 9), 0.7, np.float32))
    assert_agree(model, engines)


def test_other_lengths_come_and_go(model, engines):
    for steps in (5, 1, 3):
        assert_agree(model, engines, steps)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_a_state_of_its_own(model, engines, duplicate):
    copies = list(map(duplicate, engines))
    assert_agree(model, engines)
    assert_agree(model, copies)
