"""TFLite's element types, and how a tensor's bytes become a dense array. The same for a file and for the delegate."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from armpy.constants import deferred, is_worth_deferring
from armpy.errors import ParseException
from armpy.quantization import Quantization
from armpy.value import Array, Shape

TYPE_NAMES = (
    *("FLOAT32", "FLOAT16", "INT32", "UINT8", "INT64", "STRING", "BOOL", "INT16", "COMPLEX64", "INT8", "FLOAT64"),
    *("COMPLEX128", "UINT64", "RESOURCE", "VARIANT", "UINT32", "UINT16", "INT4", "BFLOAT16", "INT2", "UINT4"),
    *("FLOAT8_E4M3FN", "FLOAT8_E5M2"),
)
"""The schema's name for each type, at its code."""

PACKED_BITS = {"INT4": 4, "UINT4": 4, "INT2": 2}
HANDLE_TYPES = ("RESOURCE", "VARIANT")
_HELD_AS = dict.fromkeys(HANDLE_TYPES, "int32") | {"STRING": "object", "INT4": "int8", "INT2": "int8", "UINT4": "uint8"}


@functools.cache
def dtype_of(type_name: str) -> np.dtype[Any]:
    """The type of the arrays that hold a TFLite type inside armpy."""
    if type_name.startswith(("BFLOAT", "FLOAT8")):
        import ml_dtypes  # noqa: F401 - it registers the names with NumPy, and is slow to import
    return np.dtype(_HELD_AS.get(type_name, type_name.lower()))


def elements(raw: Array, type_name: str, count: int | None = None) -> Array:
    """The elements in an array of bytes, flat and aligned. Where `count` is given, there must be that many."""
    if type_name == "STRING":
        flat = _strings(raw)
    elif bits := PACKED_BITS.get(type_name):
        flat = _unpacked(raw, bits, dtype_of(type_name))[:count]
    elif type_name == "BOOL":
        flat = raw != 0
    else:
        dtype = dtype_of(type_name)
        flat = raw[: raw.size - raw.size % dtype.itemsize].view(dtype)
    if count is not None and flat.size != count:
        raise ParseException(f"its buffer holds {flat.size} elements, and its shape needs {count}")
    return flat if flat.flags.aligned else flat.copy()


def shaped_elements(raw: Array, type_name: str, shape: Shape, is_constant: bool = True) -> Array:
    """A large constant matrix of 4-bit elements is unpacked only if something needs it so."""

    def unpack() -> Array:
        return elements(raw, type_name, math.prod(shape)).reshape(shape)

    holds_nibbles = PACKED_BITS.get(type_name) == 4 and raw.size * 2 == math.prod(shape)
    if holds_nibbles and is_constant and is_worth_deferring(shape):
        return deferred(shape, dtype_of(type_name), unpack, None if shape[1] % 2 else raw.reshape(shape[0], -1))
    return unpack()


def encoded(array: Array, type_name: str) -> bytes:
    """The bytes from which `elements` gives this array."""
    if type_name == "STRING":
        words = array.ravel().tolist()
        offsets = itertools.accumulate(map(len, words), initial=4 * (len(words) + 2))
        return np.array([len(words), *offsets], "<i4").tobytes() + b"".join(words)
    if bits := PACKED_BITS.get(type_name):
        fields = np.unpackbits(array.reshape(-1, 1).view(np.uint8), axis=1, count=bits, bitorder="little")
        return np.packbits(fields, bitorder="little").tobytes()
    return array.tobytes()


def _unpacked(raw: Array, bits: int, dtype: np.dtype[Any]) -> Array:
    """The low bits come first. Each field goes to the top of a byte and back, which extends its sign."""
    fields = np.empty((raw.size, 8 // bits), dtype)
    for field in range(8 // bits):
        np.right_shift((raw * np.uint8(1 << (8 - bits * (field + 1)))).view(dtype), 8 - bits, out=fields[:, field])
    return fields.reshape(-1)


def _strings(raw: Array) -> Array:
    """A count, the offset of each string and of the end, then the text."""
    count = int(raw[:4].view("<u4")[0])
    offsets = np.frombuffer(raw, "<u4", count + 1, 4)
    if offsets[-1] > raw.size or np.any(offsets[1:] < offsets[:-1]):
        raise ParseException("its strings lie outside its buffer")
    text = raw.tobytes()
    return np.array([text[start:end] for start, end in itertools.pairwise(offsets.tolist())], object)


_NO_ZERO_POINT = np.zeros(1, np.int64)


class RecordedQuantization(NamedTuple):
    """As a model gives it: flat arrays, which are empty for a tensor that has none."""

    scales: Array
    zero_points: Array
    axis: int
    block_size: int = 0
    block_shape: Shape = ()


def quantization_of(recorded: RecordedQuantization, shape: Shape) -> Quantization | None:
    """A scale of 0 means none."""
    scales, zero_points, axis, block_size, block_shape = recorded
    if zero_points.size not in (0, 1, scales.size):
        raise ParseException(f"it has {scales.size} scales and {zero_points.size} zero points")
    if zero_points.size != 1 and not np.count_nonzero(zero_points):
        zero_points = _NO_ZERO_POINT
    if scales.size == 1:
        return Quantization(scales, zero_points) if scales.item(0) else None
    if block_size or block_shape:
        block = block_shape or (*[1] * (len(shape) - 1), block_size)
        return Quantization(
            _by_row(scales, shape, block), _by_row(zero_points, shape, block), len(shape) - 1, block[-1]
        )
    if len(shape) == 1:
        axis = 0  # old converters gave a bias its filter's axis
    if shape and (not 0 <= axis < len(shape) or shape[axis] != scales.size):
        raise ParseException(f"its {scales.size} scales do not fit axis {axis} of {list(shape)}")
    return Quantization(scales, zero_points, axis)


def _by_row(values: Array, shape: Shape, block: Shape) -> Array:
    """One value for each block, repeated so that every row of the tensor has its own."""
    if values.size == 1:
        return values
    divides = len(block) == len(shape) and all(b > 0 and n % b == 0 for n, b in zip(shape, block, strict=True))
    if not divides or values.size * math.prod(block) != math.prod(shape):
        raise ParseException(f"{values.size} blocks of {list(block)} do not make up {list(shape)}")
    values = values.reshape([n // b for n, b in zip(shape, block, strict=True)])
    for axis, rows in enumerate(block[:-1]):
        values = values.repeat(rows, axis)
    return values


def densified(values: Array, shape: Shape, sparsity: Mapping[str, Any]) -> Array:
    """A sparse tensor, with zeros filled in. `sparsity` is as in a tensor's details.

    Blocks add axes after the tensor's own. The levels walk all the axes in traversal order, each dense or compressed.
    """
    order, blocked = list(sparsity["traversal_order"]), list(sparsity.get("block_map", ()))
    levels, rank = sparsity["dim_metadata"], len(shape)
    if sorted(order) != list(range(rank + len(blocked))) or len(levels) != len(order):
        raise ParseException(f"its sparse traversal order {order} does not fit rank {rank} and {len(blocked)} blocks")
    extents = list(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(blocked, rank):
        block = levels[order.index(inner)].get("dense_size", 0)
        if not 0 <= axis < rank or block <= 0 or extents[axis] % block:
            raise ParseException(f"its sparse blocks of {block} do not divide axis {axis} of {list(shape)}")
        extents.append(block)
        strides.append(strides[axis])
        extents[axis] //= block
        strides[axis] *= block
    offsets = np.zeros(min(1, math.prod(shape)), np.int64)
    for axis, level in zip(order, levels, strict=True):
        if offsets.size:
            offsets = _descend(offsets, level, extents[axis], strides[axis])
    dense = np.zeros(shape, values.dtype)
    dense.reshape(-1)[offsets] = values[: offsets.size]
    return dense


def _descend(offsets: Array, level: Mapping[str, Any], extent: int, stride: int) -> Array:
    """From the flat offsets of one level's entries to those of the next level's."""
    if not level["format"]:
        return (offsets[:, None] + np.arange(extent) * stride).reshape(-1)
    segments = level["array_segments"][: offsets.size + 1].astype(np.int64)
    if segments.size <= offsets.size or segments[0] < 0 or np.any(segments[1:] < segments[:-1]):
        raise ParseException("its sparse segments are too few or out of order")
    indices = level["array_indices"][segments[0] : segments[-1]].astype(np.int64)
    counts = np.diff(segments)
    if indices.size != counts.sum() or counts.max() > extent or np.any((indices < 0) | (indices >= extent)):
        raise ParseException("its sparse indices are out of range")
    return np.repeat(offsets, counts) + indices * stride
