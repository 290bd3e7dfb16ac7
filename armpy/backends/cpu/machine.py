"""The CPU at hand: which variant of the kernels runs, and on how many threads."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import math
import os
import threading
from collections.abc import Callable
from typing import Any

from armpy._kernels import engine, host
from armpy.errors import InvalidArgumentException
from armpy.system import SYSTEM

_COMMON_MODULES = ("packing", "convolution", "elementwise", "movement", "normalization", "reductions")
_USUAL_L2_BYTES = 512 << 10
_BYTES_WORTH_A_THREAD = 768 << 10


class Variant:
    """The kernel modules for one instruction set, and the shape of its vectors."""

    def __init__(self, name: str) -> None:
        self.name = name
        shape: dict[str, Any] = self.tiles.SHAPE
        self.lanes: int = shape["lanes"]
        self.vector_bytes = 4 * self.lanes
        self.registers: int = shape["registers"]
        self.has_dot_i8: bool = shape["has_dot_i8"]
        self.exact_dot_i8: bool = shape["exact_dot_i8"]
        self.has_dot_bf16: bool = shape["has_dot_bf16"] and (name == "emulated512" or host.has_bfloat16())
        self.has_idle_adders: bool = shape["has_paired_tiles"] and (name == "emulated512" or host.has_idle_adders())
        self.has_one_multiplier: bool = shape["has_paired_i16"] and host.has_one_multiplier()
        self.has_paired_words: bool = shape["has_paired_words"] and self.has_idle_adders
        self.signed_dot_i8: bool = shape["signed_dot_i8"]
        self.dot_i8_length: int = shape["dot_i8_length"]
        self.l2_bytes: int = SYSTEM.l2_bytes() or _USUAL_L2_BYTES

    def __getattr__(self, module: str) -> Any:
        """A module of armpy/_kernels/vector, imported when it is first needed."""
        if module.startswith("_"):
            raise AttributeError(module)
        found = vars(self)[module] = importlib.import_module(f"armpy._kernels.{module}_{self.name}")
        return found


@functools.cache
def is_runnable(name: str) -> bool:
    """Whether the variant was built, and this CPU runs it."""
    runs = name in host.instruction_sets() and host.runs(name)
    return bool(runs and importlib.util.find_spec(f"armpy._kernels.tiles_{name}"))


def runnable_instruction_sets() -> list[str]:
    """The best first."""
    return list(filter(is_runnable, host.instruction_sets()))


load_variant = functools.cache(Variant)


def chosen_variant() -> Variant:
    name = os.environ.get("ARMPY_ISA") or next(filter(is_runnable, host.instruction_sets()))
    if not is_runnable(name):
        runnable = ", ".join(runnable_instruction_sets())
        raise InvalidArgumentException(f"ARMPY_ISA is {name!r}; this CPU and this build have {runnable}")
    return load_variant(name)


def load_common_kernels() -> None:
    """Those that nearly every network has. A wrong ARMPY_ISA is reported when a backend is made."""
    with contextlib.suppress(InvalidArgumentException):
        for module in _COMMON_MODULES:
            getattr(chosen_variant(), module)


def thread_count(requested: int) -> int:
    """0 asks for as many as the process may really use."""
    if not 0 <= requested <= engine.THREAD_LIMIT:
        raise InvalidArgumentException(f"the number of threads is {requested}, and must be 0 to {engine.THREAD_LIMIT}")
    if requested:
        return requested
    from_environment = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    limit = int(from_environment) if from_environment.isdecimal() else 0
    return int(min(SYSTEM.usable_cpus(), limit or math.inf, engine.THREAD_LIMIT))


def on_threads(work: Callable[[int, int], None], units: int, nbytes: int, threads: int) -> None:
    """Share out ranges of some packing, which must release the GIL and may be done twice.

    A pool of `concurrent.futures` takes longer to import than most models take to pack.
    """
    if (threads := min(threads, units, nbytes // _BYTES_WORTH_A_THREAD)) <= 1:
        work(0, units)
        return
    left = {share: (units * share // threads, units * (share + 1) // threads) for share in range(threads)}

    def help_with(share: int) -> None:
        with contextlib.suppress(Exception):  # the caller then meets it
            work(*left[share])
            del left[share]

    helpers = []
    with contextlib.suppress(RuntimeError):  # a thread may not start
        for share in range(1, threads):
            helper = threading.Thread(target=help_with, args=[share])
            helper.start()
            helpers.append(helper)
    work(*left.pop(0))
    for helper in helpers:
        helper.join()
    for first, end in left.values():
        work(first, end)
