"""Read the tensors of one subgraph from a .tflite file."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from armpy.constants import interned
from armpy.errors import ParseException
from armpy.flatbuffer.reader import MALFORMED, FlatBuffer
from armpy.frontend.view import TensorView
from armpy.limits import MAX_RANK, MAX_TENSOR_BYTES
from armpy.tflite import schema
from armpy.tflite.storage import (
    TYPE_NAMES,
    RecordedQuantization,
    densified,
    dtype_of,
    elements,
    quantization_of,
    shaped_elements,
)
from armpy.value import Array, Shape, Value


class Buffers:
    """The bytes of a model's constants. Tensors that share a buffer, type and shape share one array."""

    def __init__(self, data: memoryview, file: FlatBuffer, positions: Sequence[int]) -> None:
        self.data = data
        self._dense: dict[tuple[int, str, Shape], Array] = {}
        columns = file.columns(positions, schema.BUFFER)
        self.raw: list[Array | None] = [data if data.size else None for data in columns["data"]]
        for number, offset in enumerate(columns["offset"]):
            if offset > 1 and self.raw[number] is None and columns["size"][number]:
                self.raw[number] = file.span(offset, columns["size"][number])
        self.raw[:1] = [None]  # the schema reserves it for tensors that have no data

    def dense(self, file: FlatBuffer, number: int, raw: Array, type_name: str, shape: Shape) -> Array:
        key = (number, type_name, shape)
        if key not in self._dense:
            file.spend(raw.size * (16 if type_name == "STRING" else 4))  # at worst, unpacked or copied
            self._dense.setdefault(key, shaped_elements(raw, type_name, shape))
        return self._dense[key]


class TensorRecords:
    """What the file says about each tensor, by number."""

    def __init__(self, file: FlatBuffer, buffers: Buffers, positions: Sequence[int]) -> None:
        self._file, self._buffers = file, buffers
        self._tensors = file.columns(positions, schema.TENSOR)
        self.types = self._tensors["type"] = list(self._tensors["type"])
        self._scales = file.columns(self._tensors["quantization"], schema.QUANTIZATION)
        self._blockwise: dict[int, RecordedQuantization] = {}
        self._sparse: dict[int, dict[str, Any]] = {}
        if any(self._tensors["external"]):
            raise ParseException("it keeps weights in other files, which armpy does not read")
        if schema.MULTI_AXIS_DETAILS in self._scales["details_type"]:
            raise ParseException("a tensor is quantized along several axes, which no operator takes")
        if (code := max(self._tensors["type"], default=0)) >= len(TYPE_NAMES):
            raise ParseException(f"the tensor type {code} is unknown")
        if (buffer := max(self._tensors["buffer"], default=0)) >= len(buffers.raw):
            raise ParseException(f"a tensor names buffer {buffer}, and there are {len(buffers.raw)}")

    def views(self, written: Collection[int], only: int | None = None) -> list[TensorView]:
        """`written` has the inputs and the operators' outputs. Any other empty tensor is a constant."""
        views = []
        wanted = slice(None) if only is None else slice(only, only + 1)
        columns = (self._tensors[field][wanted] for field in ("shape", "type", "name", "is_variable"))
        for number, (shape, code, name, is_variable) in enumerate(zip(*columns, strict=True), only or 0):
            type_name = TYPE_NAMES[code]
            try:
                value = Value(_checked(shape, type_name), dtype_of(type_name), None, name, self._data(number))
                recorded = self.quantization(number)
                if recorded.scales.size and "INT" in type_name:
                    self._file.spend(16 * (value.size if recorded.block_shape else recorded.scales.size))
                    value.quantization = quantization_of(recorded, value.shape)
            except (ParseException, *MALFORMED) as error:
                raise ParseException(f"tensor {number} ({name!r}): {error}") from error
            if 0 in shape and number not in written and not is_variable:
                value.stored = np.empty(value.shape, value.dtype)
            views.append(TensorView(number, value, is_variable, type_name))
        return views

    def shape_signature(self, number: int) -> Shape:
        signature: Shape = self._tensors["shape_signature"][number]
        return signature

    def quantization(self, number: int) -> RecordedQuantization:
        found = self._scales
        if found["details_type"][number] != schema.BLOCKWISE_DETAILS:
            return RecordedQuantization(found["scales"][number], found["zero_points"][number], found["axis"][number])
        if number not in self._blockwise:
            (blocks,) = self._file.rows([found["details"][number]], schema.BLOCKWISE)
            scales = self._numbers_in(blocks["scales"])
            zero_points = self._numbers_in(blocks["zero_points"]) if blocks["zero_points"] != -1 else np.empty(0)
            sizes = blocks["block_size"], blocks["block_shape"]
            self._blockwise[number] = RecordedQuantization(scales, zero_points, found["axis"][number], *sizes)
        return self._blockwise[number]

    def sparsity(self, number: int) -> dict[str, Any]:
        """As in a tensor's details. It is empty for a dense tensor."""
        if number not in self._sparse and (position := self._tensors["sparsity"][number]):
            (fields,) = self._file.rows([position], schema.SPARSITY)
            found: dict[str, Any] = {"traversal_order": np.array(fields["traversal_order"], np.int32)}
            if fields["block_map"]:
                found["block_map"] = np.array(fields["block_map"], np.int32)
            found["dim_metadata"] = list(map(self._level, self._file.rows(fields["levels"], schema.LEVEL)))
            self._sparse[number] = found
        return self._sparse.get(number, {})

    def _level(self, fields: dict[str, Any]) -> dict[str, Any]:
        if not fields["format"]:
            return {"format": 0, "dense_size": fields["dense_size"]}
        level: dict[str, Any] = {"format": 1}
        for part in ("array_segments", "array_indices"):
            (values,) = self._file.columns([fields[part]], schema.INDEX_VECTORS[fields[f"{part}_type"]])["values"]
            self._file.spend(4 * values.size)
            level[part] = values.astype(np.int32)
        return level

    def _data(self, number: int) -> Array | None:
        """A constant's dense elements, or None for any other tensor."""
        buffer = self._tensors["buffer"][number]
        if (raw := self._buffers.raw[buffer]) is None:
            return None
        shape, type_name = self._tensors["shape"][number], TYPE_NAMES[self._tensors["type"][number]]
        if shape != _checked(shape, type_name):
            raise ParseException(f"a constant cannot have the shape {list(shape)}")
        if sparsity := self.sparsity(number):
            self._file.spend(raw.size + math.prod(shape) * dtype_of(type_name).itemsize)
            return interned(densified(elements(raw, type_name), shape, sparsity))
        return self._buffers.dense(self._file, buffer, raw, type_name, shape)

    def _numbers_in(self, number: int) -> Array:
        check_numbers([number], len(self._tensors["shape"]))
        data = self._data(number)
        if data is None or data.dtype.kind in "Oc":
            raise ParseException(f"its scales or zero points, in tensor {number}, are not constant real numbers")
        return data.reshape(-1)


@functools.lru_cache(256)
def _checked(shape: Shape, type_name: str) -> Shape:
    """A recorded shape, with 1 for an unknown dimension."""
    if len(shape) > MAX_RANK:
        raise ParseException(f"its rank is past the limit of {MAX_RANK}")
    if min(shape, default=0) < -1:
        raise ParseException(f"its shape {list(shape)} has a negative dimension")
    if math.prod(abs(extent) or 1 for extent in shape) * dtype_of(type_name).itemsize > MAX_TENSOR_BYTES:
        raise ParseException(f"its shape {list(shape)} is past the limit of {MAX_TENSOR_BYTES} bytes")
    return tuple(map(abs, shape))


def check_numbers(numbers: Sequence[int], count: int, optional: bool = False) -> None:
    """Refuse a reference to a tensor that the subgraph lacks. An optional one may be -1."""
    for number in (min(numbers), max(numbers)) if numbers else ():
        if not -optional <= number < count:
            raise ParseException(f"it names tensor {number} in a subgraph of {count} tensors")
