"""Locks that a forked child can take, even if one of its parent's other threads held them."""

from __future__ import annotations

import threading
import weakref
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import cast

from armpy._kernels import guards
from armpy.system import SYSTEM


class _ReplaceableLock:
    # Properties, so that `with` calls the inner lock itself, and Ctrl-C cannot land in a wrapper that holds it.
    __enter__ = property(attrgetter("inner.__enter__"))
    __exit__ = property(attrgetter("inner.__exit__"))

    def __init__(self) -> None:
        self.inner = threading.RLock()


_LOCKS: weakref.WeakSet[_ReplaceableLock] = weakref.WeakSet()


def new_lock() -> AbstractContextManager[bool]:
    """A reentrant lock, for `with` statements."""
    lock = _ReplaceableLock()
    _LOCKS.add(lock)
    return cast("AbstractContextManager[bool]", lock)


def _replace_orphans() -> None:
    for lock in _LOCKS:
        if lock.inner.acquire(blocking=False):
            lock.inner.release()
        else:  # only its owner could release it, and that thread is gone
            lock.inner = threading.RLock()


SYSTEM.after_fork(_replace_orphans)
SYSTEM.after_fork(guards.forget_other_threads)
