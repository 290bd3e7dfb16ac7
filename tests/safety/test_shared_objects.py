"""Threads that share what they should not get an exception, or the right answer."""

import contextlib
import copy
import gc
import multiprocessing
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import armpy as ann
from armpy.conformance.compare import open_in_armpy, run
from armpy.conformance.delegate import open_with_delegate
from armpy.tflite import Interpreter, register_custom_operator

X = np.float32([1, 2])


def on_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


class Pause:
    """A model that negates tensor 0 to give tensor 2, and whose run can be held half way."""

    def __init__(self, m):
        self.hook = lambda: None
        register_custom_operator("Pause", lambda op, x: (self.hook(), x)[1])
        m.op("NEG", [m.op("Pause", [m.input((2,), signature=[-1])])])
        m.signature_key = "serve"
        self.content = m.build()

    @contextlib.contextmanager
    def during(self, function):
        inside, leave = threading.Event(), threading.Event()

        def hold():
            self.hook = lambda: None
            inside.set()
            leave.wait(30)

        self.hook = hold
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(function)
            try:
                assert inside.wait(30)
                yield future
            finally:
                leave.set()
        future.result()


@pytest.fixture
def pause(m):
    return Pause(m)


@pytest.fixture
def interpreter(pause):
    interpreter = open_in_armpy(pause.content, "CpuAcc")
    interpreter.set_tensor(0, X)
    return interpreter


CALLS = {
    "invoke": lambda it: it.invoke(),
    "set": lambda it: it.set_tensor(0, X + 1),
    "set strided": lambda it: it.set_tensor(0, X[::-1]),
    "get": lambda it: it.get_tensor(2),
    "view": lambda it: it.tensor(0)(),
    "resize": lambda it: it.resize_tensor_input(0, [9]),
    "allocate": lambda it: it.allocate_tensors(),
    "reset": lambda it: it.reset_all_variables(),
    "signature": lambda it: it.get_signature_runner()(x0=X + 1),
    "placement": lambda it: it.placement(),
    "copy": copy.copy,
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_during_a_run_is_refused_and_leaves_the_run_alone(pause, interpreter, call):
    with pause.during(interpreter.invoke), pytest.raises(RuntimeError, match="in use on another thread"):
        CALLS[call](interpreter)
    assert_array_equal(interpreter.get_tensor(2), -X)
    assert_array_equal(run(interpreter, [X + 2])[0], -X - 2)


@pytest.mark.parametrize("call", CALLS)
def test_a_call_from_inside_a_run_is_refused(pause, interpreter, call):
    pause.hook = lambda: CALLS[call](interpreter)
    with pytest.raises(RuntimeError, match="from inside one of its own calls"):
        interpreter.invoke()


def test_details_can_be_read_during_a_run(pause, interpreter):
    with pause.during(interpreter.invoke):
        assert [detail["shape"].tolist() for detail in interpreter.get_tensor_details()[:1]] == [[2]]


def test_threads_that_take_turns_may_hand_tensors_over(interpreter):
    interpreter.invoke()
    with ThreadPoolExecutor(1) as other:
        other.submit(interpreter.set_tensor, 0, X + 1).result()
        interpreter.invoke()
        assert_array_equal(other.submit(interpreter.get_tensor, 2).result(), -X - 1)
        other.submit(run, interpreter, [X + 2]).result()
        assert_array_equal(interpreter.get_tensor(2), -X - 2)


def test_threads_that_have_collided_never_get_each_others_data(pause, interpreter):
    with pause.during(interpreter.invoke), pytest.raises(RuntimeError):
        interpreter.invoke()
    interpreter.set_tensor(0, X)
    on_another_thread(interpreter.set_tensor, 0, X + 1)
    with pytest.raises(RuntimeError, match="another thread's data in tensor 0"):
        interpreter.invoke()
    interpreter.set_tensor(0, X)
    interpreter.invoke()
    assert_array_equal(on_another_thread(run, interpreter, [X + 1])[0], -X - 1)
    with pytest.raises(RuntimeError, match="replaced this thread's results"):
        interpreter.get_tensor(2)
    assert_array_equal(run(interpreter, [X])[0], -X)


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture
def products(m):
    """A model with a signature, which multiplies any number of rows by 256."""
    x, doubling = m.input((1, 64), signature=(-1, 64)), m.constant(2 * np.eye(64, dtype=np.float32))
    for _ in range(8):
        x = m.op("FULLY_CONNECTED", [x, doubling, None])
    m.signature_key = "serve"
    return m.build()


def refusals_among_threads(call, rows):
    """Each of three threads calls until it has had 20 answers, which must be right."""

    def work(thread):
        x, answers, refusals = np.full((rows(thread), 64), thread + 1, np.float32), 0, 0
        while answers < 20:
            try:
                result = call(x)
            except (RuntimeError, ValueError):
                refusals += 1
                time.sleep(1e-4)
            else:
                assert_array_equal(result, x * 256)
                answers += 1
        return refusals

    with ThreadPoolExecutor(3) as pool:
        return sum(pool.map(work, range(3)))


@pytest.mark.parametrize("rows", [lambda thread: 300, lambda thread: 100 << thread], ids=["one shape", "resizing"])
def test_threads_that_race_get_right_answers_or_errors(products, frequent_switches, rows):
    interpreter = open_in_armpy(products, "CpuAcc")
    with pytest.raises(RuntimeError), interpreter._guard:  # until a collision, a race looks like taking turns
        on_another_thread(interpreter.invoke)
    refusals_among_threads(lambda x: run(interpreter, [x])[0], rows)


def test_signature_calls_wait_for_each_other(products, frequent_switches):
    interpreter = Interpreter(model_content=products)
    call = lambda x: interpreter.get_signature_runner()(x0=x)["y0"]  # noqa: E731
    assert refusals_among_threads(call, lambda thread: 100 << thread) == 0


def test_a_run_outlives_the_last_reference_to_its_interpreter(pause):
    holder = [Interpreter(model_content=pause.content).get_signature_runner()]
    with pause.during(lambda: holder[0](x0=X)) as future:
        holder.clear()
        gc.collect()
    assert_array_equal(future.result()["y0"], -X)


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_child_forked_during_a_run_can_use_the_interpreter(pause, interpreter):
    runner = interpreter.get_signature_runner()
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_array_equal(runner(x0=X)["y0"], -X))
    with pause.during(lambda: runner(x0=X + 1)):
        child.start()
        child.join(30)
        child.kill()
    assert child.exitcode == 0


SHARING = {
    "one output": lambda info, out: ([(0, X)], out),
    "one array": lambda info, out: ([(0, X)], [(0, ann.Tensor(info, out[0][1].get_memory_area()))]),
    "an output as an input": lambda info, out: ([(0, out[0][1])], [(0, ann.Tensor(info))]),
}


@pytest.mark.parametrize("sharing", SHARING)
def test_a_runtime_refuses_memory_that_another_run_is_writing(load_in_runtime, pause, m, sharing):
    info = ann.TensorInfo([2])
    held, outputs = load_in_runtime(pause.content), [(0, ann.Tensor(info))]
    plain = type(m)()
    plain.op("ABS", [plain.input((2,))])
    other = load_in_runtime(plain.build())
    with pause.during(lambda: held.runtime.EnqueueWorkload(held.id, [(0, X)], outputs)):
        with pytest.raises(RuntimeError, match="its own output tensors"):
            other.runtime.EnqueueWorkload(other.id, *SHARING[sharing](info, outputs))
        assert_array_equal(other(X), X)
    assert_array_equal(outputs[0][1].get_memory_area(), -X)
    other.runtime.EnqueueWorkload(other.id, *SHARING[sharing](info, outputs))


@pytest.mark.parametrize("size", [2, 4096], ids=["invoke", "resize"])
def test_the_delegate_refuses_a_second_call_of_a_litert_signature(pause, size):
    runner = open_with_delegate(pause.content, {"backends": "CpuAcc,CpuRef"}).get_signature_runner()

    def first():
        with contextlib.suppress(RuntimeError, ValueError):  # LiteRT has let the other call resize its tensors
            return runner(x0=X)

    with pause.during(first), pytest.raises(RuntimeError, match="in use on another thread"):
        runner(x0=np.resize(X, size))
    assert_array_equal(runner(x0=X + 1)["y0"], -X - 1)


def gives_up_the_gil(function):
    """With no forced switches, a thread that waits for the GIL gets it only if the function gives it up."""
    interval, start, turns = sys.getswitchinterval(), threading.Lock(), []
    start.acquire()
    sys.setswitchinterval(100)
    try:
        waiter = threading.Thread(target=lambda: turns.append(start.acquire()))
        waiter.start()
        start.release()
        for _ in range(100):
            function()
        return bool(turns)
    finally:
        sys.setswitchinterval(interval)
        waiter.join()


@pytest.mark.parametrize("type", ["float32", "int8", "bfloat16"])
def test_setting_and_getting_tensors_keeps_the_gil(m, type):
    x, constant = m.input((1024, 2048), type), m.constant((1024, 2048), type)  # long enough for a waiter to wake
    m.output(m.op("RESHAPE", [x, [2048, -1]]), constant)
    interpreter, (x,) = open_in_armpy(m.build(), "CpuAcc"), m.feeds()[0]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]
    assert not gives_up_the_gil(lambda: interpreter.set_tensor(0, x))
    assert not gives_up_the_gil(lambda: [interpreter.get_tensor(number) for number in outputs])
