"""armpy inside a program that has threads, children and signals of its own."""

import gc
import itertools
import multiprocessing
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.compare import run
from armpy.tflite import Interpreter, register_custom_operator

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def on_threads(function, count=4):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


def test_threads_that_share_a_network_get_their_own_answers(load_in_runtime, convolutions):
    network = load_in_runtime(convolutions.content)
    on_threads(lambda thread: [convolutions.check(network, thread + turn) for turn in range(100)])


def test_threads_that_each_load_a_model_get_their_own_answers(load, convolutions):
    def work(thread):
        for network in (load(convolutions.content, threads) for threads in (1, 2, 3)):
            for turn in range(20):
                convolutions.check(network, thread + turn)

    on_threads(work)


def test_threads_may_bring_new_shapes_to_one_network_at_once(load_in_runtime, m):
    weights = m.constant((8, 8))
    m.op("FULLY_CONNECTED", [m.input((1, 8), signature=(-1, 8)), weights, None])
    network, x = load_in_runtime(m.build()), m.random((24, 8))

    def work(thread):
        for rows in np.random.default_rng(thread).integers(1, 25, 60):
            np.testing.assert_allclose(network(x[:rows]), x[:rows] @ weights.data.T, atol=1e-4)

    on_threads(work)


def test_a_run_lets_other_threads_go_on(load, make_convolutions):
    model = make_convolutions(layers=60, size=96, channels=64, count=1)
    network, ticks = load(model.content, 1), []
    worker = threading.Thread(target=model.check, args=(network, 0))
    worker.start()
    while worker.is_alive():
        ticks.append(time.sleep(0.001))
    assert len(ticks) > 8


def test_a_run_either_finishes_or_is_refused_when_its_network_is_unloaded(load_in_runtime, convolutions):
    for _ in range(10):
        network, running = load_in_runtime(convolutions.content), threading.Barrier(4, timeout=60)

        def work(thread, network=network, running=running):
            convolutions.check(network, thread)
            running.wait()
            if thread == 0:
                time.sleep(0.002)
                network.runtime.UnloadNetwork(network.id)
            with pytest.raises(ann.InvalidArgumentException, match="no network is loaded"):
                for turn in itertools.count():
                    convolutions.check(network, turn)

        on_threads(work)


def succeeds_in_a_forked_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(30)
    child.kill()
    return child.exitcode == 0


def test_a_forked_child_goes_on_after_its_parent_ran_on_several_threads(load, convolutions):
    network = load(convolutions.content)
    convolutions.check(network, 0)
    on_threads(lambda thread: convolutions.check(load(convolutions.content), thread))
    assert succeeds_in_a_forked_child(lambda: [convolutions.check(n, 1) for n in (network, load(convolutions.content))])
    convolutions.check(network, 2)


def test_a_child_forked_during_another_threads_run_does_not_wait_for_it(load_in_runtime, m):
    inside, leave = threading.Event(), threading.Event()

    def linger(op, x):
        if x[0]:
            inside.set()
            leave.wait()
        return x

    register_custom_operator("Linger", linger)
    m.op("Linger", [m.input((1,))])
    network = load_in_runtime(m.build())
    worker = threading.Thread(target=network, args=(np.float32([1]),))
    worker.start()
    try:
        assert inside.wait(30)
        assert succeeds_in_a_forked_child(lambda: network(np.float32([0])))
    finally:
        leave.set()
        worker.join()


def test_an_interpreter_works_in_the_process_that_it_is_sent_to(convolutions):
    interpreter = Interpreter(model_content=convolutions.content, num_threads=2)
    interpreter.allocate_tensors()
    run(interpreter, convolutions.inputs[:1])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        (result,) = pool.apply(run, (interpreter, convolutions.inputs[1:2]))
    np.testing.assert_array_equal(result, convolutions.expected[1])


def test_an_error_pickles_with_its_type_and_message():
    with pytest.raises(ValueError, match="cut short") as caught:
        Interpreter(model_content=b"abc")
    assert repr(pickle.loads(pickle.dumps(caught.value))) == repr(caught.value)


def long_run(m):
    """Half a minute or so of matrix products."""
    x, weights = m.input((1024, 1024)), m.constant(np.eye(1024, dtype=np.float32))
    for _ in range(1000):
        x = m.op("FULLY_CONNECTED", [x, weights, None])
    return np.ones((1024, 1024), np.float32)


def endless_loop(m):
    condition, body = m.subgraph(), m.subgraph()
    condition.op("NOT_EQUAL", [condition.input(1), 0], "bool")
    body.op("NEG", [body.input(1)])
    m.op("WHILE", [m.input(1)], cond_subgraph_index=condition, body_subgraph_index=body)
    return np.array(1, np.int32)


@pytest.mark.parametrize("build", [long_run, endless_loop])
def test_ctrl_c_stops_a_run_within_a_second(load, m, build):
    x = build(m)
    network = load(m.build())
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(2):
            start = time.thread_time()
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            with pytest.raises(KeyboardInterrupt):
                network(x)
            assert time.thread_time() - start < 1.1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


ARRANGEMENTS = {
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "reversed": lambda x: x[:, ::-1].copy()[:, ::-1],
    "fortran": np.asfortranarray,
    "unaligned": unaligned,
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "subclass": np.ma.masked_array,
}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_an_array_may_lie_in_memory_in_any_way_and_results_last(load, convolutions, arrangement):
    network, arrays = load(convolutions.content), list(map(ARRANGEMENTS[arrangement], convolutions.inputs))
    np.testing.assert_array_equal(list(map(network, arrays)), convolutions.expected)
    np.testing.assert_array_equal(arrays, convolutions.inputs)


def test_a_run_leaves_the_callers_denormals_alone(load, convolutions):
    convolutions.check(load(convolutions.content), 0)
    assert (np.float32([1e-38]) / 100).view(np.int32) > 0


def growth_in_megabytes(action, times):
    def resident():
        gc.collect()
        return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024

    for _ in range(times // 10):
        action()
    before = resident()
    for _ in range(times):
        action()
    return resident() - before


def test_memory_is_flat_over_10_000_runs(load, make_convolutions):
    model = make_convolutions(size=8)
    network = load(model.content)
    assert growth_in_megabytes(lambda: network(model.inputs[0]), 10_000) < 0.5


def test_memory_is_flat_over_200_loads(load, make_convolutions):
    model = make_convolutions(size=8, channels=96)  # each load holds over a megabyte
    threads = len(list(Path("/proc/self/task").iterdir()))
    assert growth_in_megabytes(lambda: (load(bytearray(model.content))(model.inputs[0]), gc.collect(1)), 200) < 12
    assert len(list(Path("/proc/self/task").iterdir())) <= threads + 1


def test_a_runtime_keeps_nothing_of_an_unloaded_network(make_convolutions):
    runtime, content = ann.IRuntime(), make_convolutions(size=8, channels=96).content

    def load_and_unload():
        optimized, _ = ann.Optimize(ann.ITfLiteParser().CreateNetworkFromBinary(bytearray(content)))
        runtime.UnloadNetwork(runtime.LoadNetwork(optimized)[0])

    assert growth_in_megabytes(load_and_unload, 200) < 12
