"""The arrays behind an entry point's tensors, and the checks of what a user gives for them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armpy._kernels.copies import aligned_zeros
from armpy._kernels.strings import copy_if_strings
from armpy.errors import RuntimeException
from armpy.frontend.view import TensorView
from armpy.limits import MAX_STRINGS
from armpy.value import Array, Shape, Value


def blank_array(value: Value, shape: Shape) -> Array:
    """Zeros take no memory until they are written. Empty strings do."""
    if not value.dtype.hasobject:
        zeros: Array = aligned_zeros(shape, value.dtype)
        return zeros
    if (count := math.prod(shape)) > MAX_STRINGS:
        raise RuntimeException(f"{value.name!r} has {count} strings, and the limit is {MAX_STRINGS}")
    strings = np.empty(shape, object)
    strings.fill(b"")
    return strings


def float8_as_bytes(array: Array) -> Array:
    """LiteRT's users see 8-bit floats as int8."""
    return array.view(np.int8) if array.itemsize == 1 and array.dtype.kind in "fV" else array


def checked_array(tensor: TensorView, given: Any, shape: Shape) -> Array:
    """What the user gave, as an array that the tensor can take. The messages are LiteRT's."""
    array, where = np.asarray(given), f"input {tensor.number}"
    strings = array.dtype.kind in "OSU"
    if tensor.type_name.startswith("FLOAT8") and array.dtype in (np.int8, np.uint8, tensor.value.dtype):
        array = array.view(np.int8)
    elif not (strings if tensor.type_name == "STRING" else array.dtype.name == tensor.value.dtype.name):
        raise ValueError(
            f"Cannot set tensor: Got value of type {'STRING' if strings else array.dtype.name.upper()} "
            f"but expected type {tensor.type_name} for {where}, name: {tensor.value.name} "
        )
    mismatch = "Cannot set tensor: Dimension mismatch."
    if array.ndim != len(shape):
        raise ValueError(f"{mismatch} Got {array.ndim} but expected {len(shape)} for {where}.")
    for axis, (got, expected) in enumerate(zip(array.shape, shape, strict=True)):
        if got != expected:
            raise ValueError(f"{mismatch} Got {got} but expected {expected} for dimension {axis} of {where}.")
    return _as_bytes_objects(array, where) if strings else array


def _as_bytes_objects(array: Array, where: str) -> Array:
    strings = np.empty(array.shape, object)
    if not copy_if_strings(strings, array):
        raise ValueError(f"Cannot set tensor: {where} takes only str and bytes")
    return strings


def check_only_unknowns_change(signature: Shape, shape: Shape) -> None:
    if len(signature) != len(shape):
        raise RuntimeException(f"Attempting to resize a tensor of rank {len(signature)} to rank {len(shape)}")
    for axis, (known, extent) in enumerate(zip(signature, shape, strict=True)):
        if known not in (-1, extent):
            raise RuntimeException(
                f"Attempting to resize dimension {axis} with value {known} to {extent}. "
                "ResizeInputTensorStrict only allows mutating unknown dimensions identified by -1."
            )
