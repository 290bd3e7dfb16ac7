"""GpuAcc's lowerings, which add launches to a schedule, and the checks of types that they share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from armpy.backends.compiler.lowering import Lowerings, need
from armpy.backends.compiler.strided import broadcast_strides
from armpy.backends.opencl.schedule import Builder
from armpy.network.graph import AnyLayer
from armpy.value import Shape, Value, is_scaled

Emitter: TypeAlias = Callable[[Builder], None]
Lowered: TypeAlias = Emitter | Sequence[AnyLayer]

LOWERINGS: Lowerings[Builder] = Lowerings()
lowers, emit = LOWERINGS.lowers, LOWERINGS.emit


def is_float(value: Value) -> bool:
    return value.dtype.char in "fe"


def is_integer(value: Value) -> bool:
    """Whether its stored values all fit a kernel's int."""
    return value.dtype.char in "?bBhi"


def is_wide(value: Value) -> bool:
    return value.dtype.kind == "i" and value.dtype.itemsize == 8


def need_real(*values: Value) -> None:
    for value in values:
        reason = "the kernel takes float32, float16, and 8 or 16 bits with a single scale"
        need(is_float(value) or is_scaled(value), reason)
        need(abs(value.zero_point) <= 0xFFFF, "a zero point is far outside its type")


def element_strides(value: Value, shape: Shape) -> Shape:
    """How the value broadcasts to the shape."""
    return tuple([stride // value.dtype.itemsize for stride in broadcast_strides(value, shape)])
