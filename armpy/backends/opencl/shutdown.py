"""Keep daemon threads out of pyopencl while Python exits: one that it ends in there aborts the process."""

from __future__ import annotations

import atexit
import contextlib
import threading
import time
from collections.abc import Iterator

from armpy.errors import RuntimeException
from armpy.system import SYSTEM

_running: set[int] = set()
_exiting = threading.Event()


@contextlib.contextmanager
def holding_off_exit() -> Iterator[None]:
    _running.add(threading.get_ident())
    try:
        if _exiting.is_set() and threading.current_thread().daemon:
            raise RuntimeException("Python is exiting, so GpuAcc starts no run on a daemon thread")
        yield
    finally:
        _running.discard(threading.get_ident())


@atexit.register
def _wait_for_runs() -> None:
    _exiting.set()
    while _running:
        time.sleep(0.001)


SYSTEM.after_fork(_running.clear)
