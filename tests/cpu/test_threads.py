"""Threads help, and do no harm."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import armpy as ann
from armpy._kernels import engine, host
from armpy.backends.cpu import machine
from armpy.system import SYSTEM

from .harness import Loaded, assert_same_bits
from .models import convolve

needs_pthreads = pytest.mark.skipif(engine.USES_OPENMP, reason="OpenMP's runtime acts on the process")
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def deep_model(model, layers=3, side=24, channels=32):
    x = model.input((1, side, side, channels))
    for _ in range(layers):
        x = convolve(model, x, channels, channels, 5, activation="RELU6")
    return model.build(), model.feeds()[0]


@pytest.mark.parametrize(
    "cpus, variable, expected",
    [
        (6, "", 6),
        (6, "2", 2),
        (6, "4,2", 4),
        (2, "16", 2),
        (6, "0", 6),
        (6, "many", 6),
        (500, "", engine.THREAD_LIMIT),
    ],
)
def test_the_default_is_the_tightest_limit_and_a_request_overrides_it(monkeypatch, cpus, variable, expected):
    monkeypatch.setattr(SYSTEM, "usable_cpus", lambda: cpus)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert (machine.thread_count(0), machine.thread_count(7)) == (expected, 7)


@pytest.mark.parametrize("threads", [-1, engine.THREAD_LIMIT + 1])
def test_an_impossible_count_is_refused(model, threads):
    with pytest.raises(ann.InvalidArgumentException, match="number of threads"):
        Loaded(deep_model(model)[0], threads=threads)


def test_any_count_gives_the_same_bits(model):
    content, feed = deep_model(model)
    expected = Loaded(content).run(feed)
    for threads in (2, 3, 5, engine.THREAD_LIMIT):
        assert_same_bits(Loaded(content, threads=threads).run(feed), expected)


@pytest.mark.parametrize("threads", [1, 2])
def test_concurrent_calls_of_one_network_do_not_mix(model, threads):
    loaded = Loaded(deep_model(model)[0], threads=threads)
    feeds = [model.feeds()[0] for _ in range(8)]
    expected = [loaded.run(feed) for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        for got, want in zip(pool.map(loaded.run, feeds * 5), expected * 5, strict=True):
            assert_same_bits(got, want)


def run_script(script, content, tmp_path, **environment):
    """In a process of its own, where `load(threads)` gives a function that runs the model."""
    (tmp_path / "model.tflite").write_bytes(content)
    prelude = """
import os, sys, time, numpy as np
from armpy.tflite import Interpreter
def load(threads):
    interpreter = Interpreter(model_path=sys.argv[1], num_threads=threads)
    interpreter.allocate_tensors()
    (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.set_tensor(x["index"], np.ones(x["shape"], np.float32))
    return lambda read=True: interpreter.invoke() or read and interpreter.get_tensor(y["index"]).tobytes()
"""
    command = [sys.executable, "-c", prelude + script, tmp_path / "model.tflite"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment
    subprocess.run(command, check=True, timeout=120, env=environment, cwd=Path(__file__).parent)


def test_a_child_forked_after_threads_ran_can_run_too(model, tmp_path):
    script = """
call = load(2)
expected = call()
if not os.fork():
    import signal
    signal.alarm(60)
    os._exit(call() != expected or load(3)() != expected)
assert os.wait()[1] == 0 and call() == expected
"""
    run_script(script, deep_model(model)[0], tmp_path)


def test_helpers_take_work_then_use_no_cpu_and_wake_for_more(model, tmp_path):
    script = """
helpers_time = lambda: time.process_time() - time.thread_time()
call, deadline = load(2), time.monotonic() + 60
for _ in range(2):
    start = helpers_time()
    while helpers_time() - start < 0.02:
        call()
        assert time.monotonic() < deadline
    time.sleep(0.1)
    start = helpers_time()
    time.sleep(0.2)
    assert helpers_time() - start < 0.002
"""
    run_script(script, deep_model(model)[0], tmp_path)


@pytest.mark.skipif(host.SYSTEM != "linux", reason="POSIX has no affinity")
def test_a_process_pinned_to_one_cpu_starts_no_threads(model, tmp_path):
    script = """
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
before = os.listdir("/proc/self/task")
load(None)()
assert os.listdir("/proc/self/task") == before
"""
    run_script(script, deep_model(model)[0], tmp_path)


@needs_proc
@needs_pthreads
def test_openmp_variables_leave_the_hosts_affinity_alone(model, tmp_path):
    script = f"""
load(2)()
assert os.sched_getaffinity(0) == {os.sched_getaffinity(0)}
assert "libgomp" not in open("/proc/self/maps").read()
"""
    run_script(script, deep_model(model)[0], tmp_path, OMP_PROC_BIND="true")


@needs_proc
@needs_pthreads
@pytest.mark.parametrize("spare_kib", [6144, 16384])
def test_threads_that_cannot_be_started_are_done_without(model, tmp_path, spare_kib):
    script = f"""
import resource
expected, call = load(1)(), load(64)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 1024 * {spare_kib}, resource.RLIM_INFINITY))
call(read=False)
time.sleep(0.1)
resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
assert len(os.listdir("/proc/self/task")) < 64 and call() == expected
"""
    run_script(script, deep_model(model, side=8)[0], tmp_path)


def test_a_signal_that_the_host_blocks_waits_for_it(model, tmp_path):
    script = """
import signal
load(2)()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(0.1)
assert signal.sigwait([signal.SIGTERM]) == signal.SIGTERM
"""
    run_script(script, deep_model(model)[0], tmp_path)


def test_a_team_that_openmp_keeps_small_still_finishes(model, tmp_path):
    run_script("assert load(5)() == load(1)()", deep_model(model)[0], tmp_path, OMP_THREAD_LIMIT="2")


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_long_run_and_the_next_call_works(model, threads):
    x = model.input((1024, 1024))
    for _ in range(2000):  # two million million multiply-adds
        x = model.op("BATCH_MATMUL", [x, model.inputs[0]])
    checked = model.op("GATHER", [model.inputs[0], model.input(0)])
    model.operators.insert(0, model.operators.pop())
    model.output(checked, x)
    loaded, feed = Loaded(model.build(), threads=threads), model.feeds()[0]
    outputs = [np.zeros(1024, np.float32), np.zeros((1024, 1024), np.float32)]
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        start = time.thread_time()
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            loaded.run(feed, outputs)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.thread_time() - start < 8
    with pytest.raises(ann.InvalidArgumentException, match="index is out of range"):
        loaded.run([feed[0], np.array(-1, np.int32)], outputs)


def test_the_callers_float_mode_is_restored(model):
    content, feed = deep_model(model)
    Loaded(content, threads=2).run(feed)
    assert np.float32(1e-30) * np.float32(1e-10) > 0
