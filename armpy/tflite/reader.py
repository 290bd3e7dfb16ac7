"""Read a .tflite file. A subgraph is decoded when first asked for, and constants are views of the bytes."""

from __future__ import annotations

import contextlib
import math
import os
import stat
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flatbuffers.util import BufferHasIdentifier

from armpy.errors import FileNotFoundException, ParseException
from armpy.limits import MAX_OPERATORS, MAX_RANK, MAX_TENSOR_BYTES, MAX_TENSORS
from armpy.quantization import Quantization
from armpy.tflite.flatbuffer import MALFORMED, FlatBuffer
from armpy.tflite.options import BUILTINS, OPTION_TABLES
from armpy.tflite.storage import HANDLE_TYPES, TYPE_NAMES, densified, dtype_of, elements
from armpy.tflite.view import OperatorView, TensorView
from armpy.value import Array, Shape, Value, is_concrete

_MODEL = "version:I operator_codes:[t] subgraphs:[t] - buffers:[t] - - signature_defs:[t]"
_OPERATOR_CODE = "deprecated_builtin_code:b custom_code:s - builtin_code:i"
_SUBGRAPH = "tensors:[t] inputs:[i] outputs:[i] operators:[t] name:s"
_SIGNATURE = "inputs:[t] outputs:[t] key:s - subgraph:I"
_TENSOR_MAP = "name:s tensor:I"
_BUFFER = "data:<B> offset:Q size:Q"
_TENSOR = "shape:[i] type:B buffer:I name:s quantization:t is_variable:? sparsity:t shape_signature:[i] - - external:I"
_QUANTIZATION = "- - scales:<f> zero_points:<q> details_type:B details:t quantized_dimension:i"
_BLOCKWISE = "scales:i zero_points:i block_size:i block_shape:[i]"
_SPARSITY = "traversal_order:[i] block_map:[i] levels:[t]"
_LEVEL = "format:b dense_size:i array_segments_type:B array_segments:t array_indices_type:B array_indices:t"
_INDEX_VECTORS = {1: "values:<i>", 2: "values:<H>", 3: "values:<B>"}
_OPERATOR = (
    "code:I inputs:[i] outputs:[i] tag1:B options1:t custom_options:y - - intermediates:[i] "
    "large_options_offset:Q large_options_size:Q tag2:B options2:t"
)
_BLOCKWISE_DETAILS, _MULTI_AXIS_DETAILS = 2, 3
_BUILTIN_NAMES = frozenset(BUILTINS)


class Signature(NamedTuple):
    """A named entry point. Its inputs and outputs map names to tensor numbers, in order of name."""

    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class TensorRecord(NamedTuple):
    """What the file says about a tensor beyond its view. Only its details show this."""

    shape_signature: Shape
    quantization: dict[str, Any]
    sparsity: dict[str, Any]


class Subgraph(NamedTuple):
    number: int
    name: str
    tensors: list[TensorView]
    records: list[TensorRecord]
    inputs: Sequence[int]
    outputs: Sequence[int]
    operators: list[OperatorView]


def read_file(path: str | bytes | os.PathLike[Any]) -> memoryview:
    """The file's bytes. They are read, not mapped, so that a later change to the file cannot reach the model."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise FileNotFoundException(f"Could not open {os.fsdecode(path)!r}: it is not a regular file")
        return np.fromfile(os.fsdecode(path), np.uint8).data
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise FileNotFoundException(f"Could not open {os.fsdecode(path)!r}: {reason}") from error


@contextlib.contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except ParseException as error:
        raise ParseException(f"the model is not valid: {error}") from error
    except MALFORMED as error:
        raise ParseException(f"the model is damaged or cut short: {error}") from error


class Model:
    """`data` must never change afterwards."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data).toreadonly()
        if len(self.data) < 8:
            raise ParseException(f"the model is {'cut short' if self.data else 'empty'}: it has {len(data)} bytes")
        if not BufferHasIdentifier(self.data, 0, b"TFL3"):
            raise ParseException(f"this is not a TFLite model: its identifier is {bytes(self.data[4:8])!r}, not TFL3")
        self._file = file = FlatBuffer(self.data)
        self._subgraphs: dict[int, Subgraph] = {}
        self._contents: dict[tuple[int, str, Shape], Array] = {}
        with _damage_reported():
            root = file.root(_MODEL)
            if root["version"] != 3:
                raise ParseException(f"its schema version is {root['version']}, not 3")
            self._buffers = root["buffers"]
            self._codes = [_code_name(file.table(position, _OPERATOR_CODE)) for position in root["operator_codes"]]
            self._headers = [file.table(position, _SUBGRAPH) for position in root["subgraphs"]]
            if not self._headers:
                raise ParseException("it has no subgraph")
            for part, limit in (("operators", MAX_OPERATORS), ("tensors", MAX_TENSORS)):
                if (count := sum(len(header[part]) for header in self._headers)) > limit:
                    raise ParseException(f"it has {count} {part}, and the limit is {limit}")
            self.signatures = dict(map(self._signature, root["signature_defs"]))
        self.subgraph_count = len(self._headers)

    def subgraph(self, number: int) -> Subgraph:
        if number not in self._subgraphs:
            if not 0 <= number < self.subgraph_count:
                raise ParseException(f"there is no subgraph {number}; the model has {self.subgraph_count}")
            with _damage_reported():
                self._subgraphs[number] = self._subgraph(number, self._headers[number])
        return self._subgraphs[number]

    def _signature(self, position: int) -> tuple[str, Signature]:
        fields = self._file.table(position, _SIGNATURE)
        tensor_count = len(self._headers[fields["subgraph"]]["tensors"])
        sides = []
        for side in ("inputs", "outputs"):
            entries = [self._file.table(entry, _TENSOR_MAP) for entry in fields[side]]
            sides.append(dict(sorted((entry["name"], entry["tensor"]) for entry in entries)))
            _check_numbers(list(sides[-1].values()), tensor_count)
        return fields["key"], Signature(fields["subgraph"], *sides)

    def _subgraph(self, number: int, header: dict[str, Any]) -> Subgraph:
        table = self._file.table
        self._file.spend(1024 * (len(header["operators"]) + len(header["tensors"])))
        operators = [table(position, _OPERATOR) for position in header["operators"]]
        described = [table(position, _TENSOR) for position in header["tensors"]]
        written = {*header["inputs"], *(output for fields in operators for output in fields["outputs"])}
        _check_numbers([*written, *header["outputs"]], len(described))
        tensors, records = [], []
        for index, fields in enumerate(described):
            try:
                record = self._record(fields, described)
                tensors.append(self._tensor(index, fields, record, index in written))
                records.append(record)
            except (ParseException, *MALFORMED) as error:
                raise ParseException(f"tensor {index} ({fields['name']!r}): {error}") from error
        views = [self._operator(index, fields, tensors) for index, fields in enumerate(operators)]
        return Subgraph(number, header["name"], tensors, records, header["inputs"], header["outputs"], views)

    def _operator(self, number: int, fields: dict[str, Any], tensors: list[TensorView]) -> OperatorView:
        file, code, custom = self._file, self._codes[fields["code"]], fields["custom_options"]
        if code in OPTION_TABLES:
            union, tag, option_fields = OPTION_TABLES[code]
            options = file.table(fields[f"options{union}"] if fields[f"tag{union}"] == tag else 0, option_fields)
        elif code in _BUILTIN_NAMES:
            options = {}
        else:
            if fields["large_options_offset"] > 1:
                custom = file.copy(file.span(fields["large_options_offset"], fields["large_options_size"]))
            options = file.flexbuffer_map(custom)
        _check_numbers(fields["inputs"], len(tensors), -1)
        _check_numbers(fields["intermediates"], len(tensors))
        inputs = [tensors[index] if index >= 0 else None for index in fields["inputs"]]
        outputs = [tensors[index] for index in fields["outputs"]]
        return OperatorView(
            number, code, options, inputs, outputs, [tensors[i] for i in fields["intermediates"]], custom
        )

    def _tensor(self, number: int, fields: dict[str, Any], record: TensorRecord, written: bool) -> TensorView:
        type_name = _type_name(fields)
        value = Value(fields["shape"], dtype_of(type_name), None, fields["name"])
        if len(value.shape) > MAX_RANK:
            raise ParseException(f"its rank is past the limit of {MAX_RANK}")
        if fields["external"]:
            raise ParseException("its data is in another file, which armpy does not read")
        if not is_concrete(value.shape):
            value.shape = tuple(1 if extent == -1 else extent for extent in value.shape)
        if not is_concrete(value.shape) or value.nbytes > MAX_TENSOR_BYTES:
            raise ParseException(f"{value} has a negative dimension or is past the limit of {MAX_TENSOR_BYTES} bytes")
        if record.quantization["scales"].size and value.dtype.kind in "iu" and type_name not in HANDLE_TYPES:
            value.quantization = self._quantization(record.quantization, value.shape)
        value.stored = self._data(fields, record.sparsity)
        if value.stored is None and not written and 0 in value.shape and not fields["is_variable"]:
            value.stored = np.empty(value.shape, value.dtype)
        return TensorView(number, value, fields["is_variable"], type_name)

    def _data(self, fields: dict[str, Any], sparsity: dict[str, Any]) -> Array | None:
        """A constant's dense elements, or None for any other tensor."""
        if not fields["buffer"]:
            return None
        buffer = self._file.table(self._buffers[fields["buffer"]], _BUFFER)
        raw = buffer["data"]
        if not raw.size and buffer["offset"] > 1:
            raw = np.frombuffer(self._file.span(buffer["offset"], buffer["size"]), np.uint8)
        if not raw.size:
            return None
        shape, type_name = fields["shape"], _type_name(fields)
        if sparsity:
            self._file.spend(raw.size + math.prod(shape) * dtype_of(type_name).itemsize)
            return densified(elements(raw, type_name), shape, sparsity)
        key = (fields["buffer"], type_name, shape)
        if key not in self._contents:
            self._file.spend(raw.size)
            self._contents[key] = elements(raw, type_name, math.prod(shape)).reshape(shape)
        return self._contents[key]

    def _record(self, fields: dict[str, Any], described: list[dict[str, Any]]) -> TensorRecord:
        quantization = self._file.table(fields["quantization"], _QUANTIZATION)
        quantization["block_size"] = 0
        if quantization["details_type"] in (_BLOCKWISE_DETAILS, _MULTI_AXIS_DETAILS):
            blocks = self._file.table(quantization["details"], _BLOCKWISE)
            _check_numbers([blocks["scales"], max(blocks["zero_points"], 0)], len(described))
            quantization["block_size"] = blocks["block_size"]
            for part in ("scales", "zero_points"):
                if blocks[part] >= 0:
                    if (data := self._data(described[blocks[part]], {})) is None:
                        raise ParseException(f"its {part} are not constant")
                    quantization[part] = data.reshape(-1)
        sparsity = self._sparsity(fields["sparsity"]) if fields["sparsity"] else {}
        return TensorRecord(fields["shape_signature"], quantization, sparsity)

    def _quantization(self, recorded: dict[str, Any], shape: Shape) -> Quantization | None:
        scales, zero_points = recorded["scales"], recorded["zero_points"]
        if zero_points.size not in (0, 1, scales.size):
            raise ParseException(f"it has {scales.size} scales and {zero_points.size} zero points")
        self._file.spend(16 * scales.size)
        if scales.size == 1:
            return Quantization(scales, zero_points if zero_points.size else 0) if scales[0] else None
        if block_size := recorded["block_size"]:
            if not shape or block_size < 0 or shape[-1] % block_size or math.prod(shape) != scales.size * block_size:
                raise ParseException(f"{scales.size} blocks of {block_size} do not make up the rows of {list(shape)}")
            blocks = (*shape[:-1], -1)
            offsets = zero_points.reshape(blocks) if zero_points.size > 1 else zero_points if zero_points.size else 0
            return Quantization(scales.reshape(blocks), offsets, len(shape) - 1, block_size)
        axis = recorded["quantized_dimension"] if len(shape) != 1 else 0
        if shape and (not 0 <= axis < len(shape) or shape[axis] != scales.size):
            raise ParseException(f"its {scales.size} scales do not fit axis {axis} of {list(shape)}")
        return Quantization(scales, zero_points if zero_points.size else 0, axis)

    def _sparsity(self, position: int) -> dict[str, Any]:
        fields = self._file.table(position, _SPARSITY)
        found: dict[str, Any] = {"traversal_order": np.array(fields["traversal_order"], np.int32)}
        if fields["block_map"]:
            found["block_map"] = np.array(fields["block_map"], np.int32)
        return found | {"dim_metadata": [self._level(level) for level in fields["levels"]]}

    def _level(self, position: int) -> dict[str, Any]:
        fields = self._file.table(position, _LEVEL)
        if not fields["format"]:
            return {"format": 0, "dense_size": fields["dense_size"]}
        level: dict[str, Any] = {"format": 1}
        for part in ("array_segments", "array_indices"):
            values = self._file.table(fields[part], _INDEX_VECTORS[fields[f"{part}_type"]])["values"]
            self._file.spend(4 * values.size)
            level[part] = values.astype(np.int32)
        return level


def _code_name(fields: dict[str, Any]) -> str:
    code = max(fields["builtin_code"], fields["deprecated_builtin_code"])
    if not 0 <= code < len(BUILTINS):
        return f"BUILTIN {code}"
    if BUILTINS[code] != "CUSTOM":
        return BUILTINS[code]
    name: str = fields["custom_code"]
    return f"CUSTOM {name}" if name in _BUILTIN_NAMES else name


def _type_name(fields: dict[str, Any]) -> str:
    if fields["type"] >= len(TYPE_NAMES):
        raise ParseException(f"its type {fields['type']} is unknown")
    return str(TYPE_NAMES[fields["type"]])


def _check_numbers(numbers: Sequence[int], count: int, lowest: int = 0) -> None:
    for number in numbers:
        if not lowest <= number < count:
            raise ParseException(f"it names tensor {number} in a subgraph of {count} tensors")
