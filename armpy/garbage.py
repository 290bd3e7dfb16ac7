"""Loading makes many objects and next to no garbage. A full collection in its midst can take longer than it does."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from armpy.system import SYSTEM

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_pauses: set[object] = set()


def defers_collection(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Only the call that turns the collector off turns it on again, so it stays off for a program that wants that."""

    @functools.wraps(function)
    def paused(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if not gc.isenabled():
            return function(*arguments, **keywords)
        pause = object()
        try:
            _pauses.add(pause)
            gc.disable()
            return function(*arguments, **keywords)
        finally:
            gc.enable()
            _pauses.discard(pause)

    return paused


def _end_other_threads_pauses() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


SYSTEM.after_fork(_end_other_threads_pauses)
