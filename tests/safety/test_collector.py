"""Loading defers garbage collection, and leaves the collector as it found it."""

import gc
import os
import threading

import pytest

from armpy.garbage import defers_collection


@pytest.fixture(autouse=True)
def collector():
    yield
    gc.enable()


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_off_inside_and_as_it_was_after_an_error(enabled):
    seen = []

    @defers_collection
    def load():
        seen.append(defers_collection(gc.isenabled)())
        seen.append(gc.isenabled())
        raise KeyError

    (gc.enable if enabled else gc.disable)()
    with pytest.raises(KeyError):
        load()
    assert seen == [False, False]
    assert gc.isenabled() == enabled


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_collects_though_another_thread_was_loading():
    started, finish = threading.Event(), threading.Event()
    thread = threading.Thread(target=defers_collection(lambda: (started.set(), finish.wait())))
    thread.start()
    started.wait()
    if not (child := os.fork()):
        os._exit(gc.isenabled())
    finish.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
