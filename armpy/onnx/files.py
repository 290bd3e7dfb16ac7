"""An .onnx file: its protobuf message, and the arrays of its tensors."""

from __future__ import annotations

import copy
import io
import math
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from armpy._kernels.copies import address
from armpy.constants import interned
from armpy.errors import FileNotFoundException, InvalidArgumentException, ParseException, allocates
from armpy.frontend.files import large_buffer, opened
from armpy.limits import EXPANSION_ALLOWANCE, MAX_EXPANSION, MAX_RANK, MAX_TENSOR_BYTES
from armpy.onnx.datatypes import HALVES, dtype_of
from armpy.value import Array, in_order, owned_copy, round_up

_PATH_TO_WEIGHTS = 7, 5, 9  # the field numbers of ModelProto.graph, GraphProto.initializer and TensorProto.raw_data
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_VARINT, _DELIMITED = 0, 2
_SMALLEST_WEIGHTS = 1 << 12  # bytes
_ALIGNMENT = 64
_FILTER_TYPES = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.INT8, onnx.TensorProto.UINT8
# Which input has the weights, and their axis of input channels.
_FILTERS = {"Conv": (1, 1), "ConvInteger": (1, 1), "QLinearConv": (3, 1), "ConvTranspose": (1, 0)}


class ModelFile:
    """Protobuf would copy the weights twice, so `proto` lacks the raw data of the main graph's larger initializers.

    It pickles with all that has been read of it, external data included.
    """

    @allocates
    def __init__(self, source: str | os.PathLike[Any] | bytes, data_folder: str | None = None) -> None:
        """External data lies in the model's own folder, unless another is given."""
        with io.BytesIO(source) if isinstance(source, bytes) else opened(source) as file:
            splitter = _Splitter(file)
        self._folders = [] if data_folder is None else [os.path.realpath(data_folder)]
        if data_folder is None and not isinstance(source, bytes):
            path = os.path.abspath(os.fsdecode(source))
            self._folders = [os.path.realpath(os.path.dirname(path)), os.path.dirname(os.path.realpath(path))]
        self._replaced: dict[str, Array] = {}
        self._external: dict[bytes, Array] = {}
        self._weights, self._size = splitter.weights, splitter.size
        self._memory: Any = splitter.memory
        self._expanded = 0
        try:
            self.proto = onnx.ModelProto.FromString(splitter.message)
        except DecodeError as error:
            raise ParseException(f"the model is damaged, or is no ONNX model: {error}") from error
        if not self.proto.HasField("graph"):
            raise ParseException("the model has no graph, so it is cut short, or is no ONNX model")
        self._put_channels_last()

    def _put_channels_last(self) -> None:
        """Reorder the weights of convolutions where they lie, so that no copy is kept. Their arrays are then views."""
        graph = self.proto.graph
        axes = _channel_axes(graph)
        for number, tensor in enumerate(graph.initializer if axes else ()):
            is_plain = number in self._weights and not tensor.data_location and tensor.data_type in _FILTER_TYPES
            if is_plain and tensor.name in axes and len(tensor.dims) in (3, 4):
                given, axis = self.array(tensor, self._weights[number]), axes[tensor.name]
                moved = np.moveaxis(given, axis, -1)
                if given.shape[1] > 1 and not moved.flags.c_contiguous:
                    own = self._weights.pop(number).view(given.dtype).reshape(moved.shape)
                    own[...] = moved.copy()
                    self._replaced[tensor.name] = np.moveaxis(own, -1, axis)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_memory": None}

    def contents(self) -> list[Any]:
        """All that the model was read from, once its tensors have been."""
        places = (
            {number: (address(raw) - address(self._memory), raw.size) for number, raw in self._weights.items()}
            if self._memory
            else self._weights
        )
        return [memoryview(self.proto.SerializeToString()), self._memory, places, self._external, self._replaced]

    def initializers(self) -> Iterator[tuple[onnx.TensorProto, Array]]:
        for number, tensor in enumerate(self.proto.graph.initializer):
            replaced = self._replaced.get(tensor.name)
            yield tensor, interned(self.array(tensor, self._weights.get(number))) if replaced is None else replaced

    def replace_initializers(self, arrays: Mapping[str, Array]) -> None:
        for tensor in self.proto.graph.initializer if arrays else ():
            if (array := arrays.get(tensor.name)) is not None:
                if (array.dtype, array.shape) != (wanted := (dtype_of(tensor.data_type), tuple(tensor.dims))):
                    raise InvalidArgumentException(f"initializer {tensor.name!r} must be {wanted[0]}{list(wanted[1])}")
                self._replaced[tensor.name] = interned(owned_copy(array))

    def fix_sizes(self, by_name: Mapping[str, int], by_denotation: Mapping[str, int]) -> None:
        """Give numbers to free sizes of the inputs and outputs."""
        for declaration in (*self.proto.graph.input, *self.proto.graph.output) if by_name or by_denotation else ():
            for size in declaration.type.tensor_type.shape.dim:
                number = by_name.get(size.dim_param, by_denotation.get(size.denotation.upper()))
                if number is not None and not size.HasField("dim_value"):
                    size.dim_value = number

    def save(self, path: str) -> None:
        """With the initializers inside it, or beside it where protobuf could not hold them."""
        whole = copy.deepcopy(self.proto)
        arrays = [array for _, array in self.initializers()]
        for tensor, array in zip(whole.graph.initializer, arrays, strict=True):
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
        is_large = sum(array.nbytes for array in arrays) > onnx.checker.MAXIMUM_PROTOBUF // 2
        onnx.save(whole, path, "protobuf", save_as_external_data=is_large)

    def array(self, tensor: onnx.TensorProto, raw: Array | None = None) -> Array:
        """Strings are objects of `bytes`."""
        shape, dtype = _checked_shape(tensor.name, tensor.dims, tensor.data_type), dtype_of(tensor.data_type)
        try:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                return self._external_array(tensor)
            if dtype.hasobject:
                return np.array(list(tensor.string_data), object).reshape(shape)
            if dtype.isbuiltin == 1 or dtype in HALVES:
                if raw is not None:
                    return raw.view(dtype).reshape(shape)
                if data := tensor.raw_data:
                    return in_order(np.frombuffer(data, dtype).reshape(shape))
            elif raw is not None:
                tensor = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=raw.tobytes())
            return interned(onnx.numpy_helper.to_array(tensor))
        except (ValueError, TypeError) as error:
            raise ParseException(f"the data of tensor {tensor.name!r} is no {dtype}{list(shape)}: {error}") from error

    def dense_array(self, sparse: onnx.SparseTensorProto) -> Array:
        values, indices = self.array(sparse.values), self.array(sparse.indices)
        shape = _checked_shape(sparse.values.name, sparse.dims, sparse.values.data_type)
        self._expanded += math.prod(shape) * values.itemsize
        if self._expanded > MAX_EXPANSION * self._size + EXPANSION_ALLOWANCE:
            raise ParseException(f"the sparse tensors decode to over {MAX_EXPANSION} times the file's size")
        dense = np.full(shape, b"", object) if values.dtype.hasobject else np.zeros(shape, values.dtype)
        try:
            dense.reshape(-1)[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
        except (ValueError, TypeError, IndexError) as error:
            raise ParseException(f"sparse tensor {sparse.values.name!r} does not fit its shape: {error}") from error
        return dense

    def _external_array(self, tensor: onnx.TensorProto) -> Array:
        if (key := tensor.SerializeToString()) not in self._external:
            location = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
            where = f"tensor {tensor.name!r} has its data in {location!r}"
            if not self._folders:
                raise FileNotFoundException(f"{where}, so the model must be given by its path")
            try:
                self._external[key] = interned(self._read_external(tensor, location))
            except (onnx.checker.ValidationError, OSError, RuntimeError) as error:
                raise FileNotFoundException(f"{where}, which cannot be read: {error}") from error
        return self._external[key]

    def _read_external(self, tensor: onnx.TensorProto, location: str) -> Array:
        """A link may lead into the model's folder, or where the model's own link does, as in Hugging Face's cache."""
        path = pathlib.Path(os.path.realpath(os.path.join(self._folders[0], location)))
        climbs = os.path.isabs(location) or os.path.normpath(location).split(os.sep)[0] == os.pardir
        if climbs or not any(map(path.is_relative_to, self._folders)):
            raise OSError("it is outside the model's folder")
        resolved = copy.deepcopy(tensor)
        for entry in resolved.external_data:
            entry.value = path.name if entry.key == "location" else entry.value
        return onnx.numpy_helper.to_array(resolved, str(path.parent))


def _channel_axes(graph: onnx.GraphProto) -> dict[str, int]:
    """By the name of a convolution's weights, and of the integers that they are dequantized from."""
    axes = {}
    for node in reversed(graph.node):
        if (kind := node.op_type) in _FILTERS:
            position, axis = _FILTERS[kind]
            axes.update(dict.fromkeys(node.input[position : position + 1], axis))
        elif kind == "DequantizeLinear" and node.input and node.output and node.output[0] in axes:
            axes[node.input[0]] = axes[node.output[0]]
    return axes


def _checked_shape(name: str, dims: Any, data_type: int) -> tuple[int, ...]:
    shape = tuple(dims)
    nbytes = math.prod(shape[:MAX_RANK]) * dtype_of(data_type).itemsize
    if len(shape) > MAX_RANK or nbytes > MAX_TENSOR_BYTES or min(shape, default=0) < 0:
        limits = f"rank {MAX_RANK} and {MAX_TENSOR_BYTES} bytes"
        raise ParseException(f"tensor {name!r} has shape {list(shape[:32])}, which is negative, or past {limits}")
    return shape


class _Splitter:
    """Reads protobuf's wire format into `weights`, by the number of each initializer, and the rest of the `message`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file: Any = file
        self.size = file.seek(0, os.SEEK_END)
        self.weights: dict[int, Array] = {}
        memory = large_buffer(self.size + self.size // _SMALLEST_WEIGHTS * _ALIGNMENT)
        self._spare = np.frombuffer(memory, np.uint8)
        self._initializers = 0
        file.seek(0)
        self.message = self._without_weights(self.size, 0)
        self.memory = memory[: len(memory) - len(self._spare)]
        """What the weights lie in."""

    def _without_weights(self, end: int, depth: int) -> bytes:
        file, parts = self._file, []
        kept = position = file.tell()
        while position < end:
            start, tag = position, self._varint()
            number, wire_type = tag >> 3, tag & 7
            length = self._varint() if wire_type in (_VARINT, _DELIMITED) else _FIXED_SIZES.get(wire_type, self.size)
            data = file.tell()
            position = data + (0 if wire_type == _VARINT else length)
            if position > end:
                raise ParseException(f"the model is cut short or damaged at byte {start}, or is no ONNX model")
            if wire_type == _DELIMITED and number == _PATH_TO_WEIGHTS[depth]:
                self._initializers += depth == 1
                if length >= _SMALLEST_WEIGHTS or depth == 0:
                    parts.append(self._bytes(kept, start))
                    file.seek(data)
                    if depth == 2:
                        self._take_weights(length)
                    else:
                        inner = self._without_weights(position, depth + 1)
                        parts += [_as_varint(tag), _as_varint(len(inner)), inner]
                    kept = position
            file.seek(position)
        return b"".join([*parts, self._bytes(kept, end)])

    def _bytes(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return bytes(self._file.read(end - start))

    def _take_weights(self, length: int) -> None:
        weights, self._spare = self._spare[:length], self._spare[round_up(length, _ALIGNMENT) :]
        if self._file.readinto(weights) != length:
            raise ParseException("the model was cut short while it was read")
        self.weights[self._initializers - 1] = weights

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            if not (byte := self._file.read(1)):
                break
            number |= (byte[0] & 127) << shift
            if byte[0] < 128:
                return number
        raise ParseException(f"the model is cut short or damaged at byte {self._file.tell()}, or is no ONNX model")


def _as_varint(number: int) -> bytes:
    digits = [number >> shift & 127 for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(digit | 128 for digit in digits[:-1]), digits[-1]])
