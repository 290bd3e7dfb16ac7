"""The Interpreter, side by side with LiteRT's."""

import copy
import gc
import inspect
import pickle
import weakref

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from numpy.testing import assert_array_equal, assert_equal

from armpy import tflite
from armpy.backends.ref import RefBackend
from armpy.backends.registry import BackendRegistryInstance
from armpy.conformance.compare import open_in_armpy, run
from armpy.tflite import Interpreter

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def content(m):
    """Tensor 0 is the input, 1 a constant, 2 their sum, and 3 the output: the sum negated."""
    x = m.input((2, 3), signature=[-1, 3], name="x")
    m.op("NEG", [m.op("ADD", [x, [1.0, 2.0, 3.0]])])
    m.signature_key = "serve"
    return m.build()


@pytest.fixture
def interpreter(content, backend):
    return open_in_armpy(content, backend)


def expected(x):
    return -(x + np.float32([1, 2, 3]))


def described(value):
    """Equal only for the same types as well as the same values."""
    with np.printoptions(threshold=1 << 30, floatmode="unique"):
        return repr(value)


def outcome(action, interpreter):
    try:
        return described(action(interpreter))
    except ValueError:
        return ValueError
    except RuntimeError:
        return RuntimeError


def add_counter(graph, key, step):
    handle = graph.op("VAR_HANDLE", [], "resource", shared_name=key)
    total = graph.op("ADD", [graph.op("READ_VARIABLE", [handle], graph.tensor("float32", (1,))), step])
    graph.op("ASSIGN_VARIABLE", [handle, total], [])
    return total


def add_counters(m):
    """Signatures "a" and "b" add to their own variables, and "a_again" to the first. CALL_ONCE starts both at 100."""
    graphs = {"a": m, "b": m.subgraph(), "a_again": m.subgraph()}
    start = m.subgraph()
    for name in "ab":
        start.op("ASSIGN_VARIABLE", [start.op("VAR_HANDLE", [], "resource", shared_name=name), [100.0]], [])
    for key, graph in graphs.items():
        graph.signature_key = key
        graph.op("CALL_ONCE", [], [], init_subgraph_index=start)
        graph.output(add_counter(graph, key[0], graph.input((1,))))


def add_rnn(m):
    """Returns the number of the state tensor."""
    m.op("RNN", [m.input((1, 3)), m.constant((2, 3)), m.constant((2, 2)), m.constant((2,)), m.variable((1, 2))])
    return 4


def test_it_has_every_public_method_with_the_same_parameters():
    for kind in ("Interpreter", "InterpreterWithCustomOps", "SignatureRunner", "Delegate"):
        for name, method in inspect.getmembers(getattr(litert, kind), inspect.isfunction):
            if not name.startswith("_") or name == "__init__":
                theirs = list(inspect.signature(method).parameters)
                assert list(inspect.signature(getattr(getattr(tflite, kind), name)).parameters)[: len(theirs)] == theirs


def resized(it):
    it.resize_tensor_input(0, [5, 3], strict=True)
    before = it.get_input_details()
    it.allocate_tensors()
    return before, it.get_tensor_details(), run(it, [np.ones((5, 3), np.float32)])


def with_indices_as(kind):
    def action(it):
        it.resize_tensor_input(kind(0), [1, 3])
        it.allocate_tensors()
        it.set_tensor(kind(0), X[:1])
        it.invoke()
        results = it.get_tensor(kind(3), kind(0)), it.tensor(kind(3))().copy(), it.get_tensor(kind(1))
        return results, it.get_tensor_details(kind(0)), it._get_tensor_details(kind(1), kind(0))

    return action


def own_runner(it, **arguments):
    return inspect.getmodule(it).SignatureRunner(**arguments)


ACTIONS = {
    "NumPy integers as indices": with_indices_as(np.int64),
    "0-d arrays as indices": with_indices_as(np.array),
    "one operator": lambda it: (it._get_op_details(1), it._get_op_details(np.array(0))),
    "no such operator": lambda it: it._get_op_details(2),
    "a runner made directly": lambda it: own_runner(it, interpreter=it, signature_key="serve")(x0=X),
    "a runner of no interpreter": lambda it: own_runner(it, signature_key="serve"),
    "a runner with no key": lambda it: own_runner(it, interpreter=it),
    "details": lambda it: (it.get_input_details(), it.get_output_details(), it.get_tensor_details()),
    "one tensor's details": lambda it: it._get_tensor_details(1, 0),
    "operators": lambda it: it._get_ops_details(),
    "signatures": lambda it: (it.get_signature_list(), it._get_full_signature_list(), it.num_subgraphs()),
    "a run": lambda it: run(it, [X]),
    "a constant": lambda it: it.get_tensor(1),
    "an input read back": lambda it: (it.set_tensor(np.int32(0), X), it.get_tensor(0)),
    "invoke": lambda it: it.invoke(),
    "resize": resized,
    "resize and invoke": lambda it: (it.resize_tensor_input(0, [4, 3]), it.invoke()),
    "resize to the same shape": lambda it: (it.allocate_tensors(), it.resize_tensor_input(0, [2, 3]), it.invoke()),
    "resize a known dimension strictly": lambda it: it.resize_tensor_input(0, [2, 1], strict=True),
    "resize the rank strictly": lambda it: it.resize_tensor_input(0, [3], strict=True),
    "resize to a misfit": lambda it: (it.resize_tensor_input(0, [2, 2]), it.allocate_tensors()),
    "resize to a matrix": lambda it: it.resize_tensor_input(0, [[2, 3]]),
    "resize no tensor": lambda it: it.resize_tensor_input(9, [2, 3]),
    "resize a constant": lambda it: it.resize_tensor_input(1, [4]),
    "set a list": lambda it: it.set_tensor(0, X.tolist()),
    "set no tensor": lambda it: it.set_tensor(9, X),
    "get no tensor": lambda it: it.get_tensor(-1),
    "get from no subgraph": lambda it: it.get_tensor(0, 1),
    "view no tensor": lambda it: it.tensor(9)(),
    "details of no subgraph": lambda it: it.get_tensor_details(1),
    "the only signature": lambda it: it.get_signature_runner()(x0=np.ones((4, 3), np.float32)),
    "a signature's details": lambda it: ((r := it.get_signature_runner()).get_input_details(), r.get_output_details()),
    "no such signature": lambda it: it.get_signature_runner("other"),
    "a wrong name": lambda it: it.get_signature_runner("serve")(y=X),
    "too few inputs": lambda it: it.get_signature_runner("serve")(),
    "a signature's wrong type": lambda it: it.get_signature_runner("serve")(x0=X.astype(np.int8)),
}


@pytest.mark.parametrize("allocate", [False, True], ids=["unallocated", "allocated"])
@pytest.mark.parametrize("action", ACTIONS)
def test_it_answers_or_fails_as_litert_does(both, content, action, allocate):
    ours, theirs = both(content, allocate)
    assert outcome(ACTIONS[action], ours) == outcome(ACTIONS[action], theirs)


@pytest.mark.parametrize("value", [X.astype(np.float64), X.astype("S"), X.ravel(), X.T], ids=str)
def test_a_misfit_input_gets_literts_message(both, content, value):
    messages = []
    for interpreter in both(content):
        with pytest.raises(ValueError, match="Cannot set tensor") as caught:
            interpreter.set_tensor(0, value)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    "arguments",
    [
        {"model_content": None},
        {"model_path": "a"},
        {"num_threads": 0},
        {"num_threads": 1.0},
        {"experimental_op_resolver_type": 7},
    ],
    ids=str,
)
def test_wrong_arguments_get_literts_message(content, arguments):
    messages = []
    for module in (tflite, litert):
        with pytest.raises(ValueError) as caught:
            module.Interpreter(**{"model_content": content} | arguments)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_delegates_are_refused_with_advice(content):
    with pytest.raises(ValueError, match="backends="):
        tflite.load_delegate("libedgetpu.so.1")
    with pytest.raises(ValueError, match="backends="):
        tflite.Delegate("libedgetpu.so.1")
    with pytest.raises(ValueError, match="backends="):
        Interpreter(model_content=content, experimental_delegates=[object()])


def test_an_interpreter_with_custom_ops_runs_what_armpy_knows(content):
    interpreter = tflite.InterpreterWithCustomOps(custom_op_registerers=["Register"], model_content=content)
    assert_array_equal(interpreter.get_signature_runner()(x0=X)["y0"], expected(X))


def test_real_models_have_literts_details(both, shared):
    def interface(it):
        return it.get_input_details(), it.get_output_details(), it._get_full_signature_list()

    for path in sorted((shared / "models").rglob("*.tflite")):
        if path.stat().st_size < 100_000:
            ours, theirs = both(path.read_bytes())
            assert described(interface(ours)) == described(interface(theirs)), path


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "array",
    [
        np.repeat(X, 2, 1)[:, ::2],
        X[::-1, ::-1],
        np.asfortranarray(X),
        unaligned(X),
        np.broadcast_to(X[0], (2, 3)),
        X.astype(">f4"),
        memoryview(X),
    ],
    ids=["strided", "reversed", "fortran", "unaligned", "read-only", "big-endian", "memoryview"],
)
def test_any_layout_of_array_is_an_input(interpreter, array):
    interpreter.set_tensor(0, array)
    interpreter.invoke()
    assert_array_equal(interpreter.get_tensor(3), expected(np.asarray(array)))


def test_inputs_and_results_are_copies(interpreter):
    given = X.copy()
    interpreter.set_tensor(0, given)
    given[:] = 0
    interpreter.invoke()
    first = interpreter.get_tensor(3)
    interpreter.get_tensor(1)[:] = 0
    assert_array_equal(run(interpreter, [X + 1])[0], expected(X + 1))
    assert_array_equal(first, expected(X))


def test_tensor_gives_the_interpreters_own_memory(interpreter):
    source, result = interpreter.tensor(0), interpreter.tensor(3)
    held = result()
    for x in (X, X * 2):
        source()[...] = x
        interpreter.invoke()
        assert_array_equal(held, expected(x))
    run(interpreter, [X[:1]])
    assert_array_equal(result(), expected(X[:1]))
    assert_array_equal(held, expected(X * 2))


def test_a_failed_resize_can_be_put_right(interpreter):
    with pytest.raises(RuntimeError, match=r"ADD #0.*\[2, 2\]"):
        run(interpreter, [X[:, :2]])
    with pytest.raises(RuntimeError, match="negative"):
        interpreter.resize_tensor_input(0, [-1, 3])
    assert_array_equal(run(interpreter, [X])[0], expected(X))


def test_intermediates_are_kept_on_request(both, content):
    for preserving in both(content, experimental_preserve_all_tensors=True):
        run(preserving, [X])
        assert_array_equal(preserving.get_tensor(2), -expected(X))


def test_outputs_may_repeat_or_be_inputs_constants_and_scalars(both, m):
    x, scalar = m.input((2, 3)), m.input((), "int64")
    y = m.op("NEG", [x])
    m.output(y, x, m.constant((2,)), y, m.op("NEG", [scalar]))
    answers = []
    for it in both(m.build()):
        run(it, [X, np.array(4)])
        answers.append(described([it.get_tensor(detail["index"]) for detail in it.get_output_details()]))
    assert answers[0] == answers[1]


def test_an_outputs_shape_follows_the_data(both, m):
    m.op("WHERE", [m.input((4,), "bool")], "int64")
    ours, theirs = both(m.build())
    for mask in ([1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]):
        assert_equal(run(ours, [np.array(mask, bool)]), run(theirs, [np.array(mask, bool)]))
        assert_equal(ours.get_output_details(), theirs.get_output_details())


@pytest.mark.parametrize("through_view", [False, True])
def test_a_constant_among_the_inputs_can_be_set(m, tmp_path, backend, through_view):
    x, order = m.input((2, 3)), m.constant([1, 0])
    m.inputs.append(order)
    m.op("TRANSPOSE", [x, order])
    path = tmp_path / "model.tflite"
    path.write_bytes(m.build())
    interpreter = Interpreter(path, backends=[backend, "CpuRef"])
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, X)
    interpreter.invoke()
    assert_array_equal(interpreter.get_tensor(2), X.T)
    for axes in np.int32([[1, 0], [0, 1], [1, 0]]):
        if through_view:
            interpreter.tensor(1)()[:] = axes
        else:
            interpreter.set_tensor(1, axes)
        interpreter.invoke()
        assert_array_equal(interpreter.get_tensor(2), X.transpose(axes))
    assert path.read_bytes() == m.build()


def test_setting_a_weight_changes_only_that_interpreter(interpreter, content):
    interpreter.set_tensor(1, np.zeros(3, np.float32))
    assert_array_equal(run(interpreter, [X])[0], -X)
    assert_array_equal(Interpreter(model_content=content).get_tensor(1), [1, 2, 3])


def test_signatures_share_their_variables(both, m):
    add_counters(m)
    for interpreter in both(m.build(), allocate=False):
        totals = [interpreter.get_signature_runner(key)(x0=np.float32([1])) for key in ("a", "b", "a_again", "a")]
        assert [total["y0"].item() for total in totals] == [101, 101, 102, 103]
        with pytest.raises(ValueError, match="3 Signatures"):
            interpreter.get_signature_runner()


def test_variable_tensors_can_be_read_set_reset_and_resized(both, m):
    state = add_rnn(m)
    histories = []
    for it in both(m.build()):
        history = [run(it, [X[:1]]), run(it, [X[:1]]), it.get_tensor(state)]
        it.reset_all_variables()
        history += [it.get_tensor(state), run(it, [X[:1]])]
        it.set_tensor(state, np.float32([[1, 2]]))
        history.append(run(it, [X[:1]]))
        it.resize_tensor_input(state, [2, 2])
        histories.append(np.concatenate([*history, run(it, [X]), run(it, [X])], axis=None))
    np.testing.assert_allclose(*histories, rtol=1e-5)


def pickled(interpreter):
    return pickle.loads(pickle.dumps(interpreter))


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, copy.copy])
def test_a_copy_keeps_shapes_contents_and_backends(interpreter, duplicate):
    interpreter.set_tensor(1, np.ones(3, np.float32))
    run(interpreter, [X[:1]])
    twin = duplicate(interpreter)
    run(interpreter, [X[1:]])
    assert_array_equal(twin.get_tensor(3), -X[:1] - 1)
    twin.invoke()
    assert_array_equal(twin.get_tensor(3), -X[:1] - 1)
    assert twin.placement() == interpreter.placement()


def add_random(m):
    m.op("RANDOM_UNIFORM", [[3]], "float32", seed=1, seed2=2)


@pytest.mark.parametrize("add_state", [add_rnn, add_counters, add_random])
def test_a_pickle_goes_on_from_the_same_state(m, add_state):
    add_state(m)
    interpreter = Interpreter(model_content=m.build())
    interpreter.allocate_tensors()
    (feed,) = m.feeds()
    first = run(interpreter, feed)
    twin = pickled(interpreter)
    second = run(interpreter, feed)
    assert_equal(run(twin, feed), second)
    assert not np.array_equal(first, second)


def test_a_random_stream_that_was_pickled_as_a_tuple_goes_on(m):
    add_random(m)
    interpreter = Interpreter(model_content=m.build())
    interpreter.allocate_tensors()
    run(interpreter, [])
    restore, (*arguments, state, variable_ids) = interpreter.__reduce__()
    assert list(state) == [("random", (0, 0))]
    twin = restore(*arguments, {("random", (0, 0)): (1, 2, 1)}, variable_ids)
    assert_equal(run(twin, []), run(interpreter, []))


@pytest.mark.parametrize("weights", [3, 1 << 19], ids=["small", "large"])
def test_a_later_change_to_the_file_or_buffer_does_not_reach_the_model(m, tmp_path, weights):
    addend = m.constant((weights,))
    m.op("ADD", [m.input((1,)), addend])
    path, buffer = tmp_path / "model.tflite", bytearray(m.build())
    path.write_bytes(buffer)
    interpreters = Interpreter(path), Interpreter(model_content=buffer)
    path.write_bytes(b"")
    buffer[:] = bytes(len(buffer))
    for interpreter in interpreters:
        interpreter.allocate_tensors()
        assert_array_equal(run(interpreter, [np.zeros(1, np.float32)])[0], addend.data)


def test_dropping_an_interpreter_frees_its_weights_without_a_collection(content, backend):
    gc.disable()
    try:
        interpreter = Interpreter(model_content=content, backends=[backend, "CpuRef"])
        interpreter.allocate_tensors()
        run(interpreter, [X])
        memory = weakref.ref(interpreter.tensor(1)().base)
        del interpreter
        assert memory() is None
    finally:
        gc.enable()


def test_placement_names_each_layers_backend_and_the_refusals(content):
    records = Interpreter(model_content=content, backends=["Absent", "CpuRef"]).placement()
    assert [(r.name, r.backend, list(r.refusals)) for r in records] == [
        ("ADD #0", "CpuRef", ["Absent"]),
        ("NEG #1", "CpuRef", ["Absent"]),
    ]


@pytest.mark.parametrize(
    ("threads", "options"), [(None, {}), (3, {"NumberOfThreads": 3}), (96, {"NumberOfThreads": 64})]
)
def test_num_threads_is_an_option_of_cpuacc(content, monkeypatch, threads, options):
    seen = []

    class Recorder(RefBackend):
        def Configure(self, options):
            seen.append(options)

    monkeypatch.setitem(BackendRegistryInstance()._factories, "CpuAcc", Recorder)
    Interpreter(model_content=content, num_threads=threads)
    assert seen == [options]
