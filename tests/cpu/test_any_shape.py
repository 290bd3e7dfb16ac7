"""Every conformance case, through random sequences of shapes. One interpreter must give what new ones give."""

import logging
import zlib
from collections import defaultdict
from unittest import mock

import numpy as np
import pytest

from armpy.conformance.cases import operator_cases
from armpy.conformance.compare import run
from armpy.errors import ArmnnException
from armpy.optimizer.planner import Planner
from armpy.tflite import Interpreter

from .harness import assert_same_bits, guard_pages

REMEMBER_EARLIER_CALLS = ("random.", "resources.")
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 33]
MOST_ELEMENTS = 1 << 16

CASES = defaultdict(list)
for case in operator_cases():
    if not case.name.startswith(REMEMBER_EARLIER_CALLS):
        CASES[case.name.partition("-")[0]].append(case)


def dimension_groups(shapes):
    """Sets of (input, axis) that may have to change together: each size's first and last axes, and all of that size."""
    groups = defaultdict(set)
    for number, shape in enumerate(shapes):
        for axis, size in enumerate(shape):
            for key in ((size, axis), (size, axis - len(shape)), (size,), (size, axis, number)):
                groups[key].add((number, axis))
    return sorted({tuple(sorted(group)) for group in groups.values()})


def resized(model, feed, sizes):
    arrays = []
    for number, (tensor, array) in enumerate(zip(model.inputs, feed, strict=True)):
        shape = tuple(sizes.get((number, axis), size) for axis, size in enumerate(array.shape))
        if np.prod(shape) > MOST_ELEMENTS and shape != array.shape:
            return None
        arrays.append(
            np.resize(array, shape) if tensor.samples or shape == array.shape else tensor.like(shape).random()
        )
    return arrays


def outcome(interpreter, arrays):
    """The results, or the error's message."""
    try:
        for detail, array in zip(interpreter.get_input_details(), arrays, strict=True):
            interpreter.resize_tensor_input(detail["index"], array.shape)
        interpreter.allocate_tensors()
        interpreter.reset_all_variables()
        return run(interpreter, arrays)
    except (ArmnnException, ValueError) as error:
        return str(error)


def alone(content, arrays):
    """In a new interpreter, with a plan for this shape only."""
    with mock.patch.object(Planner, "_symbolic_plan", return_value=None):
        return outcome(Interpreter(model_content=content), arrays)


def check_sequence(case, seed, caplog):
    model, rng = case.model(), np.random.default_rng([seed, zlib.crc32(case.name.encode())])
    content, feed = model.build(), model.feeds()[0]
    groups, varied = dimension_groups([array.shape for array in feed]), []
    interpreter = Interpreter(model_content=content)
    for _ in range(CALLS if groups else 0):
        tried = [*varied, groups[rng.integers(len(groups))]][-3:] if len(varied) < 2 or rng.random() < 0.3 else varied
        sizes = {place: size for group in tried for size in [int(rng.choice(SIZES))] for place in group}
        if (arrays := resized(model, feed, sizes)) is None:
            continue
        caplog.clear()
        got, want = outcome(interpreter, arrays), alone(content, arrays)
        where = f"{case.name} at {[array.shape for array in arrays]}"
        if isinstance(got, str) or isinstance(want, str):
            assert got == want, where
            continue
        assert "There is no symbolic plan" not in caplog.text, where
        try:
            assert_same_bits(got, want)
        except AssertionError as error:
            raise AssertionError(f"{where}: {error}") from None
        varied = tried


CALLS = 5


@pytest.mark.wide
@pytest.mark.parametrize("name", CASES)
def test_one_interpreter_gives_what_new_ones_give(name, caplog):
    caplog.set_level(logging.DEBUG, "armpy")
    with guard_pages():
        for case in CASES[name]:
            check_sequence(case, 0, caplog)
