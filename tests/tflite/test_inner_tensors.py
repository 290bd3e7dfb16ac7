"""get_tensor on a tensor that is neither an input nor an output."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from armpy.conformance.compare import open_in_armpy, run
from armpy.tflite import register_custom_operator

X = np.float32([[1, -2, 3]])


@pytest.fixture
def chain(m, backend):
    """Tensor n is the input times 2 to the n. Tensor 8 is the output."""
    x = m.input((1, 3), signature=[-1, 3])
    for _ in range(8):
        x = m.op("ADD", [x, x])
    return open_in_armpy(m.build(), backend)


def test_it_follows_every_run_and_only_those_asked_for_are_kept(chain):
    for x in (X, X + 1, np.tile(X, (4, 1)), X):
        assert_array_equal(run(chain, [x])[0], x * 256)
        assert_array_equal(chain.get_tensor(3), x * 8)
        assert_array_equal(chain.get_tensor(8), x * 256)
    assert chain._main.fetched == [8, 3]


def test_every_tensor_can_be_read_in_turn(chain):
    for x in (X, X + 1):
        run(chain, [x])
        assert_array_equal([chain.get_tensor(number) for number in range(9)], [x * 2**n for n in range(9)])


@pytest.mark.parametrize("runs_before", [0, 1, 3])
def test_a_view_follows_later_runs(chain, runs_before):
    for _ in range(runs_before):
        run(chain, [X + 5])
    view = chain.tensor(2)()
    run(chain, [X])
    assert_array_equal(view, X * 4)


@pytest.mark.parametrize("write", [lambda it, x: it.set_tensor(0, x), lambda it, x: np.copyto(it.tensor(0)(), x)])
def test_it_is_never_computed_from_inputs_that_were_set_after_the_run(chain, write):
    run(chain, [X])
    write(chain, X + 1)
    assert_array_equal(chain.get_tensor(3), X * 8)
    chain.invoke()
    write(chain, X + 2)
    assert_array_equal(chain.get_tensor(3), (X + 1) * 8)
    with pytest.raises(ValueError, match="the inputs have changed"):
        chain.get_tensor(4)


def test_a_pickle_keeps_it_up_to_date_and_finds_others(chain):
    run(chain, [X])
    chain.get_tensor(3)
    twin = pickle.loads(pickle.dumps(chain))
    assert_array_equal(twin.get_tensor(4), X * 16)
    run(twin, [X + 1])
    assert_array_equal(twin.get_tensor(3), (X + 1) * 8)


def add_rnn(m, x):
    return m.op("RNN", [x, m.constant((3, 3)), m.constant((3, 3)), m.constant((3,)), m.variable((1, 3))])


def add_noise(m, x):
    return m.op("ADD", [x, m.op("RANDOM_UNIFORM", [[1, 3]], "float32", seed=1, seed2=2)])


def add_custom(m, x):
    register_custom_operator("Unchanged", lambda op, x: x)
    return m.op("Unchanged", [x])


def in_a_branch(add):
    def add_branch(m, x):
        branch = m.subgraph()
        branch.output(add(branch, branch.input((1, 3))))
        return m.op(
            "IF", [[True], x], m.tensor("float32", (1, 3)), then_subgraph_index=branch, else_subgraph_index=branch
        )

    return add_branch


def negated(m, add, backend):
    m.op("NEG", [add(m, m.input((1, 3)))])
    interpreter = open_in_armpy(m.build(), backend)
    return interpreter, interpreter._get_ops_details()[-1]["inputs"][0]


@pytest.mark.parametrize("add", [add_rnn, add_noise, add_custom, in_a_branch(add_noise)])
def test_a_model_with_state_is_never_run_again_for_it(m, backend, add):
    interpreter, inner = negated(m, add, backend)
    twin = pickle.loads(pickle.dumps(interpreter))
    twin.get_tensor(inner)
    for _ in range(3):
        (result,) = run(interpreter, [X])
        with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
            interpreter.get_tensor(inner)
        run(twin, [X])
        assert_allclose(twin.get_tensor(inner), -result, atol=1e-5)


def test_control_flow_is_no_state(m, backend):
    interpreter, inner = negated(m, in_a_branch(lambda branch, x: branch.op("ABS", [x])), backend)
    run(interpreter, [X])
    assert_array_equal(interpreter.get_tensor(inner), abs(X))


def test_its_shape_may_depend_on_the_data(m, backend):
    m.op("NEG", [m.op("WHERE", [m.input((3,), "bool")], "int64")])
    interpreter = open_in_armpy(m.build(), backend)
    for mask in np.array([[1, 0, 1], [0, 1, 0], [0, 0, 0]], bool):
        run(interpreter, [mask])
        assert_array_equal(interpreter.get_tensor(1), np.argwhere(mask))


def test_an_embedding_is_literts(both, shared):
    content = (shared / "models/reports/embedding_then_logits.tflite").read_bytes()
    ours, (_, theirs) = both(content)[0], both(content, experimental_preserve_all_tensors=True)
    embedding, shape = ours._get_ops_details()[-1]["inputs"][0], ours.get_input_details()[0]["shape"]
    for x in np.random.default_rng(0).random((3, *shape), np.float32):
        assert_allclose(run(ours, [x]), run(theirs, [x]), atol=1e-4)
        assert_allclose(ours.get_tensor(embedding), theirs.get_tensor(embedding), atol=1e-4)
