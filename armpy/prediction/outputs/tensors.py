"""Outputs as they are: a summary of each, and files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armpy.value import Array, Value

_FIRST_VALUES = 6
_LONGEST_NAME = 80


def described(value: Value, array: Array | Value) -> dict[str, Any]:
    return {
        "name": value.name,
        "type": "string" if array.dtype == object else array.dtype.name,
        "shape": [*array.shape],
    }


def plain(element: Any) -> Any:
    """JSON has no bytes, complex numbers, infinity or NaN."""
    if isinstance(element, bytes):
        return element.decode(errors="backslashreplace")
    return str(element) if isinstance(element, complex) or not np.isfinite(float(element)) else element


def figures(array: Array) -> dict[str, Any]:
    summary: dict[str, Any] = {"first": list(map(plain, array.flat[:_FIRST_VALUES].tolist()))}
    if array.size > _FIRST_VALUES and array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            ends = {"min": array.min(), "mean": array.mean(dtype=np.float64), "max": array.max()}
        summary |= {name: plain(figure.item()) for name, figure in ends.items()}
    return summary


def save_outputs(folder: Path, names: Sequence[str], arrays: Sequence[Array], as_text: bool = False) -> list[str]:
    """The position keeps the files apart, and only a name's harmless characters are used."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for position, (name, array) in enumerate(zip(names, arrays, strict=True)):
        stem = f"{position}_" + re.sub(r"\W", "_", name[:_LONGEST_NAME], flags=re.ASCII)
        paths.append(folder / f"{stem}.{'txt' if as_text else 'npy'}")
        if not as_text:
            np.save(paths[-1], array.astype(bytes) if array.dtype == object else array)
        elif array.dtype == object:
            paths[-1].write_bytes(b"".join(element + b"\n" for element in array.flat))
        else:
            rows = np.atleast_1d(array.view(np.uint8) if array.dtype == bool else array)
            np.savetxt(paths[-1], rows.reshape(-1, rows.shape[-1]) if rows.size else [], "%s")
    return list(map(str, paths))
