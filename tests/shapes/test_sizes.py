"""Symbolic sizes, against Python's integers."""

import math
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy._kernels.sizes import Trace, holds, is_fixed, maximum, minimum, select

OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "and_", "or_")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    "minimum": minimum,
    "maximum": maximum,
    "distance": lambda a, b: abs(a - b),
    "round_up": lambda a, b: -(-a // b) * b,
    "shifts": lambda a, b: (a << 3) + (b >> 2),
    "both": lambda a, b: (a > 2) & (b < 9),
    "either": lambda a, b: (a == b) | (b >= 4),
    "select": lambda a, b: select(a % 2 == 0, a, b),
    "branch": lambda a, b: a + 1 if a < b else b * 2,
    "truth": lambda a, b: a and b,
    "pin": lambda a, b: int(a) + b,
    "shortcut": lambda a, b: b if holds(a == 1) else a * b,
}
small = st.integers(-9, 20)
numbers = st.one_of(small, small, st.sampled_from([2**31, -(2**31), 2**52 + 1, 2**61, -(2**62), 2**63 - 1]))
triples = st.tuples(numbers, numbers, numbers)
operands = st.one_of(st.tuples(st.integers(0, 30)), st.tuples(st.integers(0, 30)), numbers)
programs = st.lists(st.tuples(st.sampled_from(list(OPERATIONS)), operands, operands), min_size=1, max_size=10)


def results(program, inputs):
    """An operand is a constant or, in a tuple, the position of an earlier value. None for a division by zero."""
    values = list(inputs)
    for name, *sources in program:
        pair = [values[each[0] % len(values)] if isinstance(each, tuple) else each for each in sources]
        try:
            values.append(OPERATIONS[name](*pair))
        except ZeroDivisionError:
            return None
    return values


def wrapped(values):
    return [value % 2**64 for value in values]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(programs, triples, st.tuples(*[st.sampled_from([None, 0, 1, 1, -math.inf])] * 3), st.lists(triples, max_size=4))
def test_a_trace_gives_pythons_results_wherever_its_guards_hold(program, example, lowest, others):
    trace = Trace(example, lowest)
    traced = results(program, trace.inputs)
    trace.close()
    assert (traced is None) == (results(program, example) is None)
    neighbours = [[n + step * (i == at) for i, n in enumerate(example)] for at in range(3) for step in (-7, -1, 1, 2)]
    for inputs in (example, *others, *neighbours) if traced else ():
        sizes = trace.evaluate(inputs) if max(inputs) < 2**63 else None
        if sizes:  # a result that no instruction reads is not checked for overflow, and wraps
            assert wrapped(sizes.resolve(traced)) == wrapped(results(program, inputs))
    if traced and all(abs(number) < 2**20 for number in results(program, example)):
        assert trace.evaluate(example)


def test_arithmetic_needs_no_guard():
    def compute(a, b):
        return [select(a < b, a * b, (a + 3) // b), minimum(a, 7) - maximum(a % 5, b), (a > 1) & (b > 1)]

    trace = Trace([4, 6], [1, 1])
    traced = compute(*trace.inputs)
    for inputs in ((1, 1), (100, 3), (3, 100)):
        assert trace.evaluate(inputs).resolve(traced) == compute(*inputs)
    assert trace.evaluate((0, 1)) is None


def test_a_branch_guards_its_condition_and_a_plain_use_pins():
    trace = Trace([4, 6], [1, 1])
    a, b = trace.inputs
    assert a < 10
    assert len(range(b)) == 6
    assert is_fixed(b) and not is_fixed(a)
    assert [bool(trace.evaluate(inputs)) for inputs in ((9, 6), (10, 6), (9, 7))] == [True, False, False]
    assert trace.objection((10, 6))[0] == __file__


def test_an_overflow_fails_as_a_guard_does():
    trace = Trace([4], [1])
    cube = math.prod(trace.inputs * 3)
    assert trace.evaluate([2**20]).resolve(cube) == 2**60
    assert trace.evaluate([2**21]) is None


def test_sizes_stay_in_their_own_open_trace():
    first, second = Trace([4], [1]), Trace([4], [1])
    (a,), (b,) = first.inputs, second.inputs
    with pytest.raises(RuntimeError, match="two plans"):
        a + b
    first.close()
    with pytest.raises(RuntimeError, match="after its plan"):
        a * a
