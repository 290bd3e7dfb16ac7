"""The native call, on memory that its inputs, outputs and state share."""

import itertools

import numpy as np
import pytest

from armpy.conformance.compare import open_in_armpy, run
from armpy.conformance.operators import resources

from ..cpu.harness import Loaded, assert_same_bits

COUNT = 64


@pytest.mark.parametrize("staged", [False, True])
def test_outputs_may_overlap_inputs_anywhere(model, staged):
    x, y = model.input((COUNT,)), model.input((COUNT,))
    mirrored = model.op("REVERSE_V2", [x, [0]])
    if staged:
        mirrored = model.op("GATHER_ND", [mirrored, model.op("WHERE", [model.op("EQUAL", [y, y], "bool")], "int64")])
    model.output(model.op("SUB", [y, mirrored], model.tensor(shape=(COUNT,))), model.op("NEG", [x]), y)
    loaded = Loaded(model.build())
    for starts in itertools.product([0, 5, COUNT, COUNT + 9], [0, COUNT - 1, 2 * COUNT], [0, 1, 2]):
        memory = model.random((6 * COUNT,))
        a, b, *into = (memory[at : at + COUNT] for at in (*starts[:2], *np.roll([0, COUNT, 2 * COUNT], starts[2])))
        expected = [b - a[::-1], -a, b.copy()]
        loaded.run([a, b], into)
        assert_same_bits(into, expected)


def test_a_run_that_fails_leaves_an_input_that_is_also_its_output(model):
    x = model.input((COUNT,))
    model.output(model.op("NEG", [x]), model.op("GATHER", [model.input((3,)), model.input([0])]))
    loaded, array = Loaded(model.build()), model.random((COUNT,))
    before = array.copy()
    with pytest.raises(RuntimeError, match="Gather"):
        loaded.run([array, model.random((3,)), np.int32([7])], [array, None])
    assert_same_bits([array], [before])


@pytest.mark.parametrize("count", [3, 1 << 20])
def test_state_of_any_size_is_updated_in_place(model, count):
    x = model.input((count,))
    (variable,) = resources.initialized(model, x, ("total", ""))
    before = resources.read(model, variable, x)
    resources.assign(model, variable, model.op("ADD", [model.op("REVERSE_V2", [before, [0]]), x]))
    model.output(before)
    interpreter, step = open_in_armpy(model.build(), "CpuAcc"), x.random()
    (expected,), addresses = run(interpreter, [step]), set()
    for _ in range(4):
        expected = expected[::-1] + step
        assert_same_bits(run(interpreter, [step]), [expected])
        addresses |= {array.ctypes.data for array in interpreter._state.values() if isinstance(array, np.ndarray)}
    assert len(addresses) == 1
