"""An array as a model's input."""

from __future__ import annotations

import io

import numpy as np

from armpy.prediction.errors import InputError
from armpy.prediction.model import Input
from armpy.value import Array, Value, fits


def load_npy(name: str, content: bytes) -> Array:
    try:
        return np.lib.format.read_array(io.BytesIO(content))
    except Exception as error:  # NumPy parses the header as Python
        raise InputError(f"{name} is not a readable .npy file: {error}") from error


def as_input(name: str, array: Array, wanted: Input, quantize: bool) -> Array:
    """Without `quantize`, the elements are as the input stores them."""
    value = wanted.value
    taken = f"input {value.name!r}, {value.like(wanted.signature)}"
    problem = f"{name} holds {array.dtype}{list(array.shape)}, which does not fit {taken}"
    if not (fits(array.shape, wanted.signature) or fits((1, *array.shape), wanted.signature)):
        raise InputError(f"{problem}; --shape resizes an input")
    if (converted := _converted(array, value, quantize)) is None:
        raise InputError(problem + ("; for real numbers, add --quantize" if value.quantization else ""))
    return converted if fits(array.shape, wanted.signature) else converted[np.newaxis]


def _converted(array: Array, value: Value, real: bool) -> Array | None:
    """None if the input cannot hold these elements."""
    if value.dtype == object or array.dtype.kind not in "biufc":
        strings = np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array
        return strings.astype(object) if value.dtype == object and strings.dtype.kind == "S" else None
    if array.dtype.kind == "c" and value.dtype.kind != "c":
        return None
    with np.errstate(all="ignore"):
        if real or value.dtype.kind not in "biu":
            return value.encode(array)
        converted = array.astype(value.dtype)
    return converted if np.array_equal(converted, array) else None


def made_up(value: Value) -> tuple[Array, str]:
    """Plain integers may be indices or sizes, for which 0 is the safest."""
    if value.dtype.kind == "f" or value.quantization:
        return value.encode(np.random.default_rng(0).random(value.shape)), "random numbers"
    return np.full(value.shape, b"" if value.dtype == object else 0, value.dtype), "zeros"
