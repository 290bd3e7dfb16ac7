"""The numerical contract: how far a result may be from the expected one."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from armpy.value import Array

_FLOAT_TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2}


class Contract(Protocol):
    @property
    def tolerance(self) -> str: ...

    @property
    def steps(self) -> int | None: ...


def compare(model: Contract, got: Array, want: Array, quantized: bool, what: str) -> None:
    assert_same_kind(got, want, what)
    if model.tolerance == "random":
        _assert_same_distribution(got, want, what)
    elif model.tolerance == "exact" or (want.dtype.kind in "biuO" and not quantized):
        np.testing.assert_array_equal(_widened(got), _widened(want), what)
    elif quantized:
        steps = 16 if model.tolerance == "approximated" and want.itemsize > 1 else 1
        allowed = steps if model.steps is None else model.steps
        np.testing.assert_allclose(got.astype(np.int64), want.astype(np.int64), 0, allowed, err_msg=what)
    else:
        np.testing.assert_allclose(_widened(got), _widened(want), 0, float_tolerance(want), err_msg=what)


def assert_same_kind(got: Array, want: Array, what: str) -> None:
    found, expected = (f"{array.dtype}{list(array.shape)}" for array in (got, want))
    assert found == expected, f"{what} is {found}, and should be {expected}"


def _widened(array: Array) -> Array:
    return array if array.dtype.kind in "biucO" else array.astype(np.float64)


def float_tolerance(want: Array) -> float:
    values = _widened(want)
    reach = np.abs(values[np.isfinite(values)]).max(initial=0)
    return float(reach * _FLOAT_TOLERANCES.get(want.dtype.name, 1e-4) + 1e-7)


def _assert_same_distribution(got: Array, want: Array, what: str) -> None:
    """A two-sample Kolmogorov-Smirnov test, which a right distribution fails about once in a million."""
    ours, theirs = np.sort(got, None), np.sort(want, None)
    points = np.concatenate([ours, theirs])
    gap = np.abs(ours.searchsorted(points, "right") - theirs.searchsorted(points, "right")).max() / got.size
    assert gap <= 3.8 / np.sqrt(got.size), f"{what} has another distribution: they differ by {gap:.3f}"
