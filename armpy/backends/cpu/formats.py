"""Tensor types as the kernels name them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from armpy._kernels.codes import Element
from armpy.backends.cpu.lowering import need
from armpy.backends.strided import broadcast_strides, merge_axes
from armpy.value import Shape, Value, is_float32

_ELEMENTS = {"f": Element.FLOAT32, "B": Element.UINT8, "?": Element.UINT8, "b": Element.INT8, "h": Element.INT16}
_ELEMENTS["i"] = Element.INT32

# The kernels round halves to even. A factor this much too large sends them away from zero, as in LiteRT.
TIES_AWAY = 1 + 2.0**-22


def element(value: Value) -> int:
    need(value.dtype.char in _ELEMENTS, f"the kernel does not take {value.dtype}")
    return int(_ELEMENTS[value.dtype.char])


def affine(target: Value, scale: float = 1.0, offset: float = 0.0) -> dict[str, Any]:
    """How to store x * scale + offset, a real number, in the target."""
    if is_float32(target):
        return {"element": Element.FLOAT32, "scale": scale, "offset": offset}
    need(target.dtype.char in "bBh", f"the kernel does not give {target.dtype}")
    return {
        "element": element(target),
        "scale": scale / target.scale * TIES_AWAY,
        "offset": offset / target.scale + target.zero_point,
    }


def byte_encoding(target: Value, bounds: tuple[int, int] | None = None) -> dict[str, int]:
    """The kernels' signed view of an 8-bit type, with a clamp to stored values."""
    flip = 128 if target.dtype == np.uint8 else 0
    low, high = (bounds[0] - flip, bounds[1] - flip) if bounds else (-128, 127)
    return {"zero_point": target.zero_point - flip, "low": low, "high": high, "flip": flip}


def broadcast_walk(shape: Shape, values: Iterable[Value]) -> tuple[Shape, list[Shape]]:
    return padded_walk(*merge_axes(shape, [broadcast_strides(value, shape) for value in values]))


def padded_walk(extents: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """The kernels' walks have at least two axes."""
    missing = max(2 - len(extents), 0)
    return (1,) * missing + extents, [(0,) * missing + steps for steps in strides]
