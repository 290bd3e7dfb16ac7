"""Locks that a forked child can take, even if one of its parent's other threads held them."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

_LOCKS: weakref.WeakSet[Any] = weakref.WeakSet()


def new_lock() -> threading.RLock:
    lock = threading.RLock()
    _LOCKS.add(lock)
    return lock


def _free_orphans() -> None:
    for lock in _LOCKS:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()  # as `logging` does: only its owner could release it


os.register_at_fork(after_in_child=_free_orphans)
