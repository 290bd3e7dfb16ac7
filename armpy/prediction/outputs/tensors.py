"""Outputs as they are: a summary of each, and files."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armpy.value import Array, Value, container_of

_FIRST_VALUES = 6
_LONGEST_NAME = 80


def described(value: Value, array: Array | Value) -> dict[str, Any]:
    kind = container_of(value.dtype) or ("string" if array.dtype == object else array.dtype.name)
    return {"name": value.name, "type": kind, "shape": [*array.shape]}


def in_numpys_types(array: Array) -> Array:
    """Those of ml_dtypes are widened: a .npy file cannot name them, and NumPy does not count them as numbers."""
    if array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)


def plain(element: Any) -> Any:
    """JSON has no bytes, complex numbers, infinity or NaN."""
    match element:
        case bytes():
            return element.decode(errors="backslashreplace")
        case np.ndarray():
            return plain(element.tolist())
        case list() | tuple():
            return list(map(plain, element))
        case dict():
            return {str(plain(key)): plain(each) for key, each in element.items()}
    return str(element) if isinstance(element, (complex, str)) or not np.isfinite(float(element)) else element


def _first(array: Array) -> list[Any]:
    elements = array.flat[:_FIRST_VALUES].tolist()
    return [_first(each) if isinstance(each, np.ndarray) else plain(each) for each in elements]


def figures(array: Array) -> dict[str, Any]:
    summary: dict[str, Any] = {"first": _first(array)}
    if array.size > _FIRST_VALUES and array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            ends = {"min": array.min(), "mean": array.mean(dtype=np.float64), "max": array.max()}
        summary |= {name: plain(figure.item()) for name, figure in ends.items()}
    return summary


def output_paths(folder: Path, outputs: Sequence[Value], as_text: bool = False) -> list[Path]:
    """The position keeps the files apart, and only a name's harmless characters are used."""
    paths = []
    for position, value in enumerate(outputs):
        name = re.sub(r"\W", "_", value.name[:_LONGEST_NAME], flags=re.ASCII)
        paths.append(
            folder / f"{position}_{name}.{'json' if container_of(value.dtype) else 'txt' if as_text else 'npy'}"
        )
    return paths


def save_outputs(paths: Sequence[Path], arrays: Sequence[Array]) -> None:
    for path, array in zip(paths, arrays, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".json":
            path.write_text(json.dumps(plain(array)))
        elif path.suffix == ".npy":
            np.save(path, array.astype(bytes) if array.dtype == object else array)
        elif array.dtype == object:
            path.write_bytes(b"".join(element + b"\n" for element in array.flat))
        else:
            rows = np.atleast_1d(array.view(np.uint8) if array.dtype == bool else array)
            np.savetxt(path, rows.reshape(-1, rows.shape[-1]) if rows.size else [], "%s")
