"""One call of a kernel, as a lowering describes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from armpy.backends.places import Place
from armpy.layers.window import Window
from armpy.value import Array, Value

Kernel: TypeAlias = tuple[int, bytes]
Operand: TypeAlias = Place | Array | None


class Rows(NamedTuple):
    """How a step makes its target, the first operand, a row at a time. Its units divide evenly among the rows.

    Row r reads `reach` rows of each source from r * stride - top on. `source_bytes` has their sizes by operand.
    """

    height: int
    pixels: int
    target_bytes: int
    source_height: int
    source_bytes: Mapping[int, int]
    stride: int = 1
    reach: int = 1
    top: int = 0
    weight_bytes: int = 0

    @classmethod
    def aligned(cls, target: Value, sources: Mapping[int, Value], weight_bytes: int = 0) -> Rows | None:
        """For a step whose rows are the same in its sources: those of images, or else the last axis."""
        if target.rank < 2:
            return None
        pixels = target.shape[-2] if target.rank > 3 else 1
        count = target.size // target.shape[-1] // pixels
        sizes = {number: source.nbytes for number, source in sources.items()}
        return cls(count, pixels, target.nbytes, count, sizes, weight_bytes=weight_bytes)

    @classmethod
    def windowed(cls, target: Value, source: Value, window: Window, weight_bytes: int = 0) -> Rows | None:
        """For a window over one image, which is the second operand."""
        if target.rank != 4 or target.shape[0] != 1:
            return None
        vertical = window.stride[0], window.span[0], window.before[0]
        count, pixels = target.shape[1:3]
        return cls(count, pixels, target.nbytes, source.shape[1], {1: source.nbytes}, *vertical, weight_bytes)


class Step(NamedTuple):
    """`work` estimates its vector operations. `multiply_adds` and `arithmetic` are for the profiler."""

    label: str
    kernel: Kernel
    operands: Sequence[Operand]
    units: int
    work: float
    scratch: int = 0
    most_tasks: int = 1 << 30
    multiply_adds: int = 0
    arithmetic: int | None = None
    fault: str = ""
    """What is wrong with the data if the kernel objects to it."""
    rows: Rows | None = None
    layer: Any = None
    parts: Sequence[Any] = ()
    """The steps that this one runs, and keeps alive."""
