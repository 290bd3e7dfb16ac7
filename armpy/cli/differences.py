"""How far apart two results are."""

from __future__ import annotations

import numpy as np

from armpy.cli.display import number
from armpy.value import Array


def largest_difference(got: Array, want: Array) -> float:
    """In steps if the tensor is quantized. NaN equals NaN, and other shapes or strings are far apart."""
    if got.shape != want.shape or want.dtype == object:
        gap = 0.0 if np.array_equal(got, want) else np.inf
    elif want.dtype.kind in "iu":
        gap = int((np.maximum(got, want) - np.minimum(got, want)).view(f"u{want.itemsize}").max(initial=0))
    else:
        with np.errstate(all="ignore"):
            a, b = got.astype(np.complex128), want.astype(np.complex128)
            gaps = np.abs(a - b)[(a != b) & ~(np.isnan(a) & np.isnan(b))]
        gap = np.inf if np.isnan(gaps).any() else float(gaps.max(initial=0))
    return gap


def amount(gap: object, is_quantized: bool) -> str:
    return number(gap) + ("" if not is_quantized else " step" if gap == 1 else " steps")
