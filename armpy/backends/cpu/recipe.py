"""Writing a layer as simpler ones and steps."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from armpy._kernels.signatures.fields import Kernel
from armpy.backends.compiler.parts import FLOAT32, Parts, floats
from armpy.backends.cpu.builder import Builder, Fault
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import WithEpilogue
from armpy.value import Array, Value

__all__ = ["FLOAT32", "Recipe", "core_of", "floats"]


def core_of(layer: AnyLayer) -> Any:
    return layer.core if isinstance(layer, WithEpilogue) else layer


class Recipe(Parts):
    """It may also hold emitters."""

    def derived(self, source: Value, key: Hashable, like: Value, make: Callable[[], Array]) -> Value:
        """A constant that `make` derives from another. It is made when the steps are, and once for all plans."""
        origin = source.stored
        assert origin is not None
        value = copy.copy(like)
        value.stored = np.broadcast_to(np.zeros((), like.dtype), like.shape)

        def fill(builder: Builder) -> None:
            value.stored = builder.shared(origin, key, make)

        self.append(fill)
        return value

    def take_epilogue(self, fused: AnyLayer) -> Value:
        """Give the latest layer the epilogue of `fused`, whose core gives the same elements in another arrangement.

        A residual must be in the same order, too.
        """
        latest: Any = self.pop()
        parts, replaced = [latest], core_of(fused).output
        for original in fused.parts[1:] if isinstance(fused, WithEpilogue) else ():
            part, result = copy.copy(original), parts[-1].output
            part.inputs = [result if v is replaced else self.viewed(v, result.shape) for v in original.inputs]
            part.outputs, replaced = [original.output.like(result.shape)], original.output
            parts.append(part)
        self.append(WithEpilogue(parts) if len(parts) > 1 else latest)
        last: Value = parts[-1].output
        return last

    def step(self, label: str, kernel: Kernel, fault: Fault | None = None) -> Recipe:
        self.append(lambda builder: builder.add(label, kernel, fault=fault))
        return self
