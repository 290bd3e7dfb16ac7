"""Loops, branches and the variables inside them run with no Python, and as they do in Python."""

from unittest import mock

import numpy as np
import pytest

from armpy.conformance.compare import open_in_armpy, run
from armpy.conformance.operators.control_flow import repeat, subgraph, with_item
from armpy.conformance.operators.resources import assign, handle, initialized, read
from armpy.errors import ArmnnException
from armpy.layers.control_flow import Case, While
from armpy.optimizer.planner import Planner

ROWS = 4


def random_block(m, g, values, counters, depth):
    """As many matrices as it was given. They may be those, repeats or constants."""
    pool, rng, like = list(values), m.rng, g.tensor("int32", (ROWS, 3))

    def some():
        return pool[rng.integers(len(pool))]

    for _ in range(rng.integers(2, 7)):
        variable, i = handle(g, "ab"[rng.integers(2)]), counters[rng.integers(len(counters))]
        operands = [some() for _ in range(rng.integers(1, 4))]
        match rng.integers(8 if depth else 6):
            case 0:
                pool.append(g.op("SUB", [some(), some()]))
            case 1 | 2:
                pool.append(with_item(g, some(), i, g.op("ADD", [g.op("GATHER", [some(), 0]), i])))
            case 3:
                pool.append(read(g, variable, like))
            case 4:
                assign(g, variable, some())
            case 5:
                pool.append(g.constant(like.shape, like, low=-9, high=9))
            case 6:
                pool += repeat(m, g, i, operands, lambda b, j, *xs: random_block(m, b, xs, [j], depth - 1))
            case 7:
                then, otherwise = (
                    subgraph(m, [i, *operands], lambda b, j, *xs: random_block(m, b, xs, [j], depth - 1))
                    for _ in range(2)
                )
                inputs, outputs = [g.op("EQUAL", [i, 2], "bool"), i, *operands], [x.like(x.shape) for x in operands]
                pool += g.op("IF", inputs, outputs, then_subgraph_index=then, else_subgraph_index=otherwise)
    return [pool[-1], *(some() for _ in values[1:])]


def without_python(interpreter, inputs):
    with mock.patch.object(While, "run") as loops, mock.patch.object(Case, "run") as branches:
        results = run(interpreter, inputs)
    assert not (loops.called or branches.called)
    return results


@pytest.mark.parametrize("part", range(10))
def test_random_nests_of_loops_branches_and_variables(drawn, part):
    m = drawn
    count, x, y = m.input(1), m.input((ROWS, 3), "int32"), m.input((ROWS, 3), "int32")
    first, second = initialized(m, x, ("a", ""), ("b", ""))
    results = repeat(m, m, count, [x, y], lambda g, i, *xs: random_block(m, g, xs, [i], 2))
    results += [read(m, first, x), read(m, second, x)]
    m.output(*(m.op("NEG", [result]) for result in [*random_block(m, m, results, [count], 2), *results]))
    native, python = (open_in_armpy(m.build(), backend) for backend in ("CpuAcc", "CpuRef"))
    for call, turns in enumerate([1, 3, 0, 2, 3]):
        inputs = [np.array(turns, np.int32), *m.rng.integers(-99, 99, (2, ROWS, 3), np.int32)]
        for got, wanted in zip((without_python if call else run)(native, inputs), run(python, inputs), strict=True):
            np.testing.assert_array_equal(got, wanted)


def counting_list(m):
    def fill(g, i, rows):
        return [with_item(g, rows, i, g.op("ADD", [g.op("GATHER", [rows, i]), i]))]

    m.output(*repeat(m, m, m.input(1), [m.input((ROWS, 3), "int32")], fill))
    return open_in_armpy(m.build(), "CpuAcc")


def test_a_counter_is_data_and_a_list_is_updated_in_place(model):
    """With a copy of the list on each turn, this would move 480 GB."""
    interpreter, turns = counting_list(model), 200_000
    rows = np.ones((turns + 1, 3), np.int32)
    with mock.patch.object(Planner, "_make_plan", autospec=True, side_effect=Planner._make_plan) as plans:
        (result,) = without_python(interpreter, [np.array(turns, np.int32), rows])
    assert plans.call_count <= 2
    np.testing.assert_array_equal(result, rows + np.arange(turns + 1)[:, np.newaxis])


def test_an_index_past_a_list_is_an_error_and_the_next_call_works(model):
    interpreter, rows = counting_list(model), np.zeros((ROWS, 3), np.int32)
    with pytest.raises(ArmnnException, match="out of range"):
        run(interpreter, [np.array(ROWS, np.int32), rows])
    assert run(interpreter, [np.array(2, np.int32), rows])[0][:, 0].tolist() == [0, 1, 2, 0]
