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
from armpy.tflite.flatbuffer import MALFORMED, FlatBuffer
from armpy.tflite.options import BUILTINS, OPTION_TABLES
from armpy.tflite.storage import TYPE_NAMES, densified, dtype_of, elements, quantization_of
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


def unchanging(content: Any) -> bytes:
    """A buffer's bytes, copied if its owner could still change them."""
    return content if type(content) is bytes else memoryview(content).tobytes()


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
                tensor, record = self._tensor(index, fields, described, index in written)
            except (ParseException, *MALFORMED) as error:
                raise ParseException(f"tensor {index} ({fields['name']!r}): {error}") from error
            tensors.append(tensor)
            records.append(record)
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

    def _tensor(
        self, number: int, fields: dict[str, Any], described: list[dict[str, Any]], written: bool
    ) -> tuple[TensorView, TensorRecord]:
        type_name = _type_name(fields)
        value = Value(fields["shape"], dtype_of(type_name), None, fields["name"])
        if len(value.shape) > MAX_RANK:
            raise ParseException(f"its rank is past the limit of {MAX_RANK}")
        if not is_concrete(value.shape):
            if min(value.shape) < -1:
                raise ParseException(f"{value} has a negative dimension")
            value.shape = tuple(map(abs, value.shape))
        if value.nbytes > MAX_TENSOR_BYTES:
            raise ParseException(f"{value} is past the limit of {MAX_TENSOR_BYTES} bytes")
        quantization = self._quantization(fields["quantization"], described)
        if quantization["scales"].size and "INT" in type_name:
            self._file.spend(16 * (value.size if quantization["block_shape"] else quantization["scales"].size))
            value.quantization = quantization_of(quantization, value.shape)
        sparsity = self._sparsity(fields["sparsity"]) if fields["sparsity"] else {}
        value.stored = self._data(fields, type_name, sparsity)
        if value.stored is None and not written and 0 in value.shape and not fields["is_variable"]:
            value.stored = np.empty(value.shape, value.dtype)
        view = TensorView(number, value, fields["is_variable"], type_name)
        return view, TensorRecord(fields["shape_signature"], quantization, sparsity)

    def _data(self, fields: dict[str, Any], type_name: str, sparsity: dict[str, Any]) -> Array | None:
        """A constant's dense elements, or None for any other tensor."""
        if fields["external"]:
            raise ParseException("its data is in another file, which armpy does not read")
        if not fields["buffer"]:
            return None
        if fields["buffer"] >= len(self._buffers):
            raise ParseException(f"it names buffer {fields['buffer']} of {len(self._buffers)}")
        buffer = self._file.table(self._buffers[fields["buffer"]], _BUFFER)
        raw, shape = buffer["data"], fields["shape"]
        if not raw.size:
            if buffer["offset"] <= 1 or not buffer["size"]:
                return None
            raw = np.frombuffer(self._file.span(buffer["offset"], buffer["size"]), np.uint8)
        if not is_concrete(shape):
            raise ParseException(f"a constant cannot have the shape {list(shape)}")
        if sparsity:
            self._file.spend(raw.size + math.prod(shape) * dtype_of(type_name).itemsize)
            return densified(elements(raw, type_name), shape, sparsity)
        key = (fields["buffer"], type_name, shape)
        if key not in self._contents:
            self._file.spend(raw.size * (16 if type_name == "STRING" else 4))  # at worst, unpacked and copied
            self._contents[key] = elements(raw, type_name, math.prod(shape)).reshape(shape)
        return self._contents[key]

    def _quantization(self, position: int, described: list[dict[str, Any]]) -> dict[str, Any]:
        """The table, with a blockwise tensor's scales and zero points fetched from the tensors that hold them."""
        found = self._file.table(position, _QUANTIZATION)
        found["block_size"], found["block_shape"] = 0, ()
        if found["details_type"] == _MULTI_AXIS_DETAILS:
            raise ParseException("it is quantized along several axes, which no operator takes")
        if found["details_type"] == _BLOCKWISE_DETAILS:
            blocks = self._file.table(found["details"], _BLOCKWISE)
            _check_numbers([blocks["scales"], max(blocks["zero_points"], 0)], len(described))
            found["block_size"], found["block_shape"] = blocks["block_size"], blocks["block_shape"]
            for part in ("scales", "zero_points"):
                if blocks[part] >= 0:
                    holder = described[blocks[part]]
                    data = self._data(holder, _type_name(holder), {})
                    if data is None or data.dtype.kind in "Oc":
                        raise ParseException(f"its {part} are not constant real numbers")
                    found[part] = data.reshape(-1)
        return found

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
    return TYPE_NAMES[fields["type"]]


def _check_numbers(numbers: Sequence[int], count: int, lowest: int = 0) -> None:
    for number in numbers:
        if not lowest <= number < count:
            raise ParseException(f"it names tensor {number} in a subgraph of {count} tensors")
