"""Tensor types as the kernels name them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from armpy._kernels.signatures.codes import TRAITS, Arithmetic, Element, Fold, Number
from armpy._kernels.signatures.common import Affine, Encoding, Walk
from armpy.backends.compiler.lowering import need_type
from armpy.backends.compiler.strided import broadcast_strides, merge_axes
from armpy.backends.cpu.lowering import need
from armpy.layers.stablehlo import Combiner
from armpy.value import Shape, Value, is_float32

_ELEMENTS = {"f": Element.FLOAT32, "B": Element.UINT8, "?": Element.UINT8, "b": Element.INT8, "h": Element.INT16}
_ELEMENTS["i"] = Element.INT32

# The kernels round halves to even. A factor this much too large sends them away from zero, as in LiteRT.
TIES_AWAY = 1 + 2.0**-22


def element(value: Value) -> Element:
    need_type(value.dtype.char in _ELEMENTS, value)
    return _ELEMENTS[value.dtype.char]


@functools.cache
def number_type(dtype: np.dtype[Any]) -> Number:
    name = "AS_UINT8" if dtype == np.bool_ else f"AS_{dtype.name.upper()}"
    need(name in Number.__members__, f"the kernel does not take {dtype}")
    return Number[name]


def is_half(value: Value) -> bool:
    """Float16 or bfloat16."""
    return value.dtype.char in "eE"


def labelled(kernel: str, arithmetic: Arithmetic) -> str:
    """A step's name in a profile."""
    return f"{kernel} {TRAITS[arithmetic].label}"


COMBINER_FOLDS = {Combiner.Add: Fold.SUM, Combiner.Mul: Fold.PRODUCT, Combiner.All: Fold.MIN, Combiner.Any: Fold.MAX}
COMBINER_FOLDS |= {Combiner.Minimum: Fold.MIN, Combiner.Maximum: Fold.MAX}


def combining(table: Value, fold: Fold | None) -> dict[str, Any]:
    """The fields of a `Combining`, but for its operands. With no fold, an element replaces the one in its place."""
    dtype = table.dtype
    taken = dtype.itemsize <= 8 if fold is None else dtype.char in "?bBhilqfd"
    need(taken or (dtype.kind == "u" and fold in (Fold.SUM, Fold.PRODUCT)), f"the kernel does not combine {dtype}")
    if fold is None:
        return {"itemsize": dtype.itemsize, "replaces": True}
    return {
        "itemsize": dtype.itemsize,
        "replaces": False,
        "fold": {Fold.SUM: Fold.MAX, Fold.PRODUCT: Fold.MIN}.get(fold, fold) if dtype == np.bool_ else fold,
        "real": dtype.kind == "f",
        "unsigned_bytes": dtype.char in "?B",
    }


def affine(target: Value, scale: float = 1.0, offset: float = 0.0) -> Affine:
    """How to store x * scale + offset, a real number, in the target."""
    if is_float32(target):
        return Affine(element=Element.FLOAT32, scale=scale, offset=offset)
    need_type(target.dtype.char in "bBh", target)
    scale, offset = scale / target.scale * TIES_AWAY, offset / target.scale + target.zero_point
    return Affine(element=element(target), scale=scale, offset=offset)


def byte_encoding(target: Value, bounds: tuple[int, int] | None = None) -> Encoding:
    """The kernels' signed view of an 8-bit type, with a clamp to stored values."""
    flip = 128 if target.dtype.char == "B" else 0
    low, high = (bounds[0] - flip, bounds[1] - flip) if bounds else (-128, 127)
    return Encoding(zero_point=target.zero_point - flip, low=low, high=high, flip=flip)


def broadcast_walk(shape: Shape, values: Iterable[Value]) -> Walk:
    return walk(*merge_axes(shape, [broadcast_strides(value, shape) for value in values]))


def walk(extents: Shape, strides: Sequence[Shape]) -> Walk:
    """With axes added in front, if it has fewer than two."""
    missing = max(2 - len(extents), 0)
    extents = (1,) * missing + extents
    return Walk(rank=len(extents), extents=extents, strides=[(0,) * missing + each for each in strides])
