"""LiteRT's tensors: describe them, read them and write them. Arrays are views of LiteRT's memory where they can be."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from armpy.errors import RuntimeException, UnimplementedException
from armpy.frontend.view import TensorView
from armpy.tflite.storage import (
    HANDLE_TYPES,
    PACKED_BITS,
    RecordedQuantization,
    densified,
    dtype_of,
    elements,
    encoded,
    quantization_of,
    shaped_elements,
)
from armpy.value import Array, Value

if TYPE_CHECKING:
    from armpy.tflite.delegate._plugin import Tensor

C_TYPES = (
    *("", "FLOAT32", "INT32", "UINT8", "INT64", "STRING", "BOOL", "INT16", "COMPLEX64", "INT8", "FLOAT16", "FLOAT64"),
    *("COMPLEX128", "UINT64", "RESOURCE", "VARIANT", "UINT32", "UINT16", "INT4", "BFLOAT16", "INT2", "UINT4"),
    *("FLOAT8_E4M3FN", "FLOAT8_E5M2"),
)
"""The schema's name for each type, at the code that it has in C."""

_AFFINE, _BLOCKWISE = 1, 2


class Allocation(IntEnum):
    CONSTANT = 1
    ARENA = 2
    DYNAMIC = 4
    """On the heap, and resized by the kernel that writes it when it runs."""
    PREPARED = 5
    """On the heap, and written when its kernel is prepared. LiteRT's own kernels treat it as a constant."""


def type_name_of(code: int) -> str:
    """An empty string for a type that armpy does not know."""
    return C_TYPES[code] if 0 <= code < len(C_TYPES) else ""


def is_encoded(type_name: str) -> bool:
    """Whether LiteRT's bytes differ from an array's."""
    return type_name == "STRING" or type_name in PACKED_BITS


def describe(tensors: Sequence[Tensor], number: int, type_name: str) -> TensorView:
    tensor = tensors[number]
    if not type_name:
        raise UnimplementedException(f"tensor {number} has the unknown type {tensor.type}")
    if type_name in HANDLE_TYPES:
        raise UnimplementedException(f"tensor {number} is a {type_name.lower()}, whose contents only LiteRT can reach")
    value = Value(tensor.shape, dtype_of(type_name), None, tensor.name)
    if tensor.allocation == Allocation.CONSTANT:
        value.stored = read(tensor)
    if tensor.quantization_type and "INT" in type_name:
        recorded = _quantization(tensors, tensor)
        value.quantization = quantization_of(recorded, value.shape) if recorded.scales.size else None
    return TensorView(number, value, tensor.is_variable, type_name)


def read(tensor: Tensor) -> Array:
    shape, type_name, raw = tensor.shape, type_name_of(tensor.type), np.frombuffer(tensor.memory(), np.uint8)
    if 0 in shape:
        return np.empty(shape, dtype_of(type_name))
    if not raw.size:
        raise RuntimeException(f"tensor {tensor.number} ({tensor.name!r}) has no data")
    if sparsity := tensor.sparsity():
        order, blocks, levels = sparsity
        metadata = [
            {"format": kind, "dense_size": size, "array_segments": np.array(starts), "array_indices": np.array(indices)}
            for kind, size, starts, indices in levels
        ]
        details = {"traversal_order": order, "block_map": blocks, "dim_metadata": metadata}
        return densified(elements(raw, type_name), shape, details)
    return shaped_elements(raw, type_name, shape, tensor.allocation == Allocation.CONSTANT)


def write(tensor: Tensor, array: Array) -> None:
    """Fill a tensor. One on the heap is resized to fit."""
    code, type_name = tensor.type, type_name_of(tensor.type)
    source = np.frombuffer(encoded(array, type_name), np.uint8) if is_encoded(type_name) else array
    if tensor.allocation in (Allocation.DYNAMIC, Allocation.PREPARED):
        if type_name == "STRING":  # LiteRT allocates no memory when it resizes strings, and does for bytes
            tensor.type = C_TYPES.index("UINT8")
            try:
                tensor.resize(source.shape)
            finally:
                tensor.type = code
        tensor.resize(array.shape)
    elif tensor.shape != array.shape:
        raise RuntimeException(f"tensor {tensor.number} is {list(tensor.shape)}, and came out as {list(array.shape)}")
    if source.size:
        np.ndarray(source.shape, source.dtype, tensor.memory(writable=True))[...] = source


def _quantization(tensors: Sequence[Tensor], tensor: Tensor) -> RecordedQuantization:
    if tensor.quantization_type == _AFFINE:
        scales, zero_points, axis = tensor.affine()
        return RecordedQuantization(np.frombuffer(scales, np.float32), np.frombuffer(zero_points, np.int32), axis)
    if tensor.quantization_type == _BLOCKWISE:
        *sources, block_size = tensor.blockwise()
        if block_size > 0 and sources[0] >= 0:
            factors, offsets = (
                _constant_numbers(tensors[number]) if number >= 0 else np.empty(0) for number in sources
            )
            return RecordedQuantization(factors, offsets, 0, block_size)
    raise UnimplementedException(f"tensor {tensor.number} is quantized in a way that LiteRT does not show in full")


def _constant_numbers(tensor: Tensor) -> Array:
    if tensor.allocation != Allocation.CONSTANT:
        raise UnimplementedException(f"the scales or zero points in tensor {tensor.number} are not constant")
    return read(tensor).reshape(-1)
