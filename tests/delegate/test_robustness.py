import ctypes
import gc
import itertools
import os
import shutil
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, load_delegate

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import run
from armpy.conformance.delegate import delegate_runs, open_with_delegate
from armpy.tflite import delegate_path, register_custom_operator
from armpy.tflite.delegate.partition import Partition

X, DOUBLED = np.float32([[1, -2, 3, 4]]), [[2, 0, 6, 8]]
SCRIPT = """
import sys
import numpy as np
from ai_edge_litert.interpreter import Interpreter, load_delegate

def opened(delegate):
    interpreter = Interpreter(model_path=sys.argv[2], experimental_delegates=[delegate])
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.float32([[1, -2, 3, 4]]))
    return interpreter

delegate = load_delegate(sys.argv[1], {"backends": sys.argv[3]})
interpreter = opened(delegate)
interpreter.invoke()
from armpy.tflite.delegate import invocation_counts
print(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist(), sum(invocation_counts()))
"""


@pytest.fixture
def in_a_new_process(doubling, tmp_path):
    def start(library, backend="CpuAcc", ending="", **environment):
        (tmp_path / "model.tflite").write_bytes(doubling)
        command = [sys.executable, "-c", SCRIPT + textwrap.dedent(ending), library, tmp_path / "model.tflite", backend]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=60)
        assert (done.returncode, done.stdout) == (0, "[[2.0, 0.0, 6.0, 8.0]] 1\n"), done.stderr
        assert "Error" not in done.stderr

    return start


@pytest.fixture
def custom_operator():
    """Makes an interpreter whose one operator is this function, of an input and a constant."""

    def opened(function):
        register_custom_operator("Mine", function)
        model = ModelBuilder()
        model.op("Mine", [model.input((2,)), [5.0, 6.0]])
        return open_with_delegate(model.build(), {"backends": "CpuRef"})

    return opened


def test_bad_data_is_a_litert_error_with_the_cause_and_the_next_call_works(backend):
    model = ModelBuilder()
    model.op("GATHER", [[10.0, 20.0, 30.0], model.input([0, 0])])
    interpreter = open_with_delegate(model.build(), {"backends": backend})
    with pytest.raises(RuntimeError, match=r"armpy: .*GATHER #0.*out of range"):
        run(interpreter, [np.int32([1, 3])])
    with delegate_runs():
        assert run(interpreter, [np.int32([2, 0])])[0].tolist() == [30, 10]


def test_a_shape_that_does_not_fit_fails_the_allocation_and_the_next_one_works(doubling, backend):
    interpreter = open_with_delegate(doubling, {"backends": backend})
    with pytest.raises(RuntimeError, match=r"armpy: .*FULLY_CONNECTED #0.*\[1, 5\]"):
        run(interpreter, [np.zeros((1, 5), np.float32)])
    with delegate_runs():
        assert run(interpreter, [X])[0].tolist() == DOUBLED


def test_a_failure_to_build_a_partition_is_reported(doubling, monkeypatch):
    monkeypatch.setattr(Partition, "__init__", lambda *_: 1 / 0)
    with pytest.raises(RuntimeError, match=r"ZeroDivisionError: division by zero\n.*could not be built"):
        open_with_delegate(doubling, {})


def test_any_exception_reaches_the_caller_as_text(custom_operator):
    def refuse(op, x, y):
        raise KeyError("100%s %n")

    with pytest.raises(RuntimeError, match="armpy: KeyError: '100%s %n'"):
        run(custom_operator(refuse), [np.float32([1, 2])])


def test_a_users_function_may_keep_its_arguments(custom_operator):
    kept = []
    interpreter = custom_operator(lambda op, x, y: kept.extend([x, y]) or x + y)
    assert [run(interpreter, [np.float32(x)])[0].tolist() for x in ([1, 2], [3, 4])] == [[6, 8], [8, 10]]
    model_bytes = np.frombuffer(interpreter._model_content, np.uint8)
    assert not any(np.shares_memory(array, model_bytes) for array in kept)
    assert [array.tolist() for array in kept[:2]] == [[1, 2], [5, 6]]


def test_one_delegate_serves_interpreters_on_several_threads(doubling, backend):
    delegate = load_delegate(delegate_path(), {"backends": backend})

    def serve(factor):
        interpreter = Interpreter(model_content=doubling, experimental_delegates=[delegate], num_threads=2)
        interpreter.allocate_tensors()
        batches = [np.repeat(X * factor, 1 + call % 3, 0) for call in range(100)]
        return all(np.array_equal(run(interpreter, [x])[0], 2 * x.clip(0)) for x in batches)

    with delegate_runs(), ThreadPoolExecutor(4) as pool:
        assert all(pool.map(serve, range(1, 9)))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_delegate_and_its_interpreters_may_go_in_any_order(doubling, order):
    delegates = [load_delegate(delegate_path())]
    interpreters = {n: Interpreter(model_content=doubling, experimental_delegates=delegates) for n in (1, 2)}
    for number in order:
        interpreters.pop(number) if number else delegates.clear()
        for rows, key in enumerate(interpreters, 2 + 2 * number):
            with delegate_runs():
                assert run(interpreters[key], [X.repeat(rows, 0)])[0].tolist() == DOUBLED * rows


def test_nothing_that_points_into_a_model_outlives_its_interpreter(doubling, backend, monkeypatch):
    views, frombuffer = [], np.frombuffer

    def noting(*arguments):
        views.append(weakref.ref(array := frombuffer(*arguments)))
        return array

    monkeypatch.setattr(np, "frombuffer", noting)
    gc.disable()
    try:
        run(open_with_delegate(doubling, {"backends": backend}), [X])
        assert views
        assert not any(view() is not None for view in views)
    finally:
        gc.enable()


def test_a_thousand_cycles_leak_nothing():
    model = ModelBuilder()
    model.op("ABS", [model.input((4,))])
    content = model.build()

    def cycle(count):
        for _ in range(count):
            open_with_delegate(content, {}).invoke()
        gc.collect()
        return sys.getallocatedblocks(), heap_bytes()

    with delegate_runs(natively=True):
        growth = np.diff([cycle(200) for _ in range(6)], axis=0)
    blocks, heap = growth.min(axis=0)  # a leak grows in every round, and the allocators' caches only in some
    assert blocks < 200
    assert heap < 200 * 32


def heap_bytes():
    """What malloc has handed out, where the C library tells."""
    library = ctypes.CDLL(None)
    if not hasattr(library, "mallinfo2"):
        return 0
    library.mallinfo2.restype = type("Info", (ctypes.Structure,), {"_fields_": [("sizes", ctypes.c_size_t * 10)]})
    return library.mallinfo2().sizes[7]


@pytest.mark.parametrize("provide", [os.symlink, shutil.copy])
def test_it_loads_by_arm_nns_name_in_a_script_that_never_imports_armpy(in_a_new_process, tmp_path, provide):
    provide(delegate_path(), tmp_path / "libarmnnDelegate.so")
    in_a_new_process("libarmnnDelegate.so", LD_LIBRARY_PATH=str(tmp_path))


def test_exit_is_clean_with_interpreters_in_cycles_and_on_daemon_threads(in_a_new_process, backend):
    ending = """
        import threading, time
        interpreter.itself = interpreter
        def forever(interpreter):
            try:
                while True:
                    interpreter.invoke()
            except RuntimeError as refusal:  # GpuAcc's answer, if the thread gets a turn during the exit
                assert "Python is exiting" in str(refusal)
        threading.Thread(target=forever, args=[opened(delegate)], daemon=True).start()
        time.sleep(0.02)
    """
    in_a_new_process(delegate_path(), backend, ending)


def test_an_interrupt_is_not_lost_in_a_loop_that_catches_litert_errors(in_a_new_process):
    ending = """
        from armpy.tflite.delegate.partition import Partition
        def interrupted(_):
            raise KeyboardInterrupt
        Partition.invoke = interrupted
        try:
            for _ in range(10):
                try:
                    interpreter.invoke()
                except RuntimeError:
                    pass
            sys.exit("the interrupt was lost")
        except KeyboardInterrupt:
            pass
    """
    in_a_new_process(delegate_path(), "CpuRef", ending)
