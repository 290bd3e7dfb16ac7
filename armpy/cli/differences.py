"""How far apart two results are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from armpy.cli.display import number
from armpy.value import Array


def largest_difference(got: Array, want: Array) -> float:
    """In steps if the tensor is quantized. NaN equals NaN, and other shapes or strings are far apart."""
    if got.shape != want.shape or "S" in (got.dtype.kind, want.dtype.kind):
        gap = 0.0 if np.array_equal(got, want) else np.inf
    elif want.dtype == object:
        ours, theirs = list(_tensors(got)), list(_tensors(want))
        gap = max(map(largest_difference, ours, theirs), default=0.0) if len(ours) == len(theirs) else np.inf
    elif want.dtype.kind in "iu":
        gap = int((np.maximum(got, want) - np.minimum(got, want)).view(f"u{want.itemsize}").max(initial=0))
    else:
        with np.errstate(all="ignore"):
            a, b = got.astype(np.complex128), want.astype(np.complex128)
            gaps = np.abs(a - b)[(a != b) & ~(np.isnan(a) & np.isnan(b))]
        gap = np.inf if np.isnan(gaps).any() else float(gaps.max(initial=0))
    return gap


def _tensors(item: Any) -> Iterator[Array]:
    """The arrays, numbers and strings inside ONNX's sequences and maps."""
    if isinstance(item, dict):
        item = tuple(item.items())
    elif isinstance(item, np.ndarray) and item.dtype == object:
        item = tuple(item.flat)
    elif isinstance(item, str):
        item = item.encode()
    if isinstance(item, tuple):
        for part in item:
            yield from _tensors(part)
    else:
        yield np.frombuffer(item, "S1") if isinstance(item, bytes) else np.asarray(item)


def amount(gap: object, is_quantized: bool) -> str:
    return number(gap) + ("" if not is_quantized else " step" if gap == 1 else " steps")
