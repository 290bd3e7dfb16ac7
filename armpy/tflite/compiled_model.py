"""LiteRT's CompiledModel, which runs signatures on the caller's buffers with no copy."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from armpy._kernels.copies import aligned_zeros, copy_into, copy_of
from armpy.backends.compiler.memory import WeightAllocator
from armpy.errors import RuntimeException, allocates
from armpy.frontend.entry import EntryPoint
from armpy.garbage import defers_collection
from armpy.tflite.compiled_options import CpuOptions, Environment, HardwareAccelerator, Options
from armpy.tflite.interpreter import Interpreter
from armpy.tflite.reader import Subgraph
from armpy.tflite.tensor_buffer import TensorBuffer
from armpy.value import Array, Shape, in_order, is_concrete

_Named: TypeAlias = Iterable[tuple[str, int]]
_UNNAMED = "<placeholder signature>"
_LARGE_BUFFER = 256 << 10  # bytes. Attention would spend much of its time on a cache's page tables.
_HOST_MEMORY = 1  # LiteRT's number for that kind of buffer


class _Side:
    """A signature's inputs or outputs: their names and tensor numbers, in the subgraph's order."""

    def __init__(self, kind: str, tensors: _Named, order: Sequence[int]) -> None:
        places = {number: place for place, number in enumerate(order)}
        tensors = sorted(tensors, key=lambda pair: places.get(pair[1], len(order)))
        self.kind, self.names, self.numbers = kind, [name for name, _ in tensors], [number for _, number in tensors]

    def at(self, index: int) -> int:
        if not 0 <= index < len(self.numbers):
            raise RuntimeException(f"{self.kind} index out of range: {index}, of {len(self.numbers)}")
        return self.numbers[index]

    def named(self, name: str) -> int:
        if name not in self.names:
            raise RuntimeException(f"{self.kind} tensor not found: {name}; there are {', '.join(self.names)}")
        return self.numbers[self.names.index(name)]

    def with_buffers(self, buffers: Sequence[TensorBuffer]) -> dict[int, TensorBuffer]:
        if len(buffers) != len(self.numbers):
            raise RuntimeException(f"{self.kind} buffer size mismatch: {len(buffers)} for {len(self.numbers)} tensors")
        return dict(zip(self.numbers, buffers, strict=True))


class _Signature:
    def __init__(self, key: str, entry: EntryPoint[Subgraph], inputs: _Named, outputs: _Named) -> None:
        self.key, self.entry, graph = key, entry, entry.subgraph
        self.inputs, self.outputs = _Side("Input", inputs, graph.inputs), _Side("Output", outputs, graph.outputs)
        edges = *graph.inputs, *entry.fetched, *self.inputs.numbers, *self.outputs.numbers
        self._values = {number: graph.tensors[number].value for number in edges}
        self._huge_pages = WeightAllocator()
        self._latest_inputs: dict[int, TensorBuffer] = {}
        self._result_shapes: dict[int, Shape] | None = None

    def shape(self, number: int) -> Shape:
        """An output's is the recorded one if it depends on data, until a run finds another."""
        if number in self.entry.fetched and number not in self.entry.fed:
            return self.result_shapes()[number]
        return self.entry.shape(number)

    def result_shapes(self) -> dict[int, Shape]:
        if self._result_shapes is None:
            self._result_shapes = self._plan()
        return self._result_shapes

    @defers_collection
    def _plan(self) -> dict[int, Shape]:
        entry = self.entry
        results = entry.session.program.prepare_outputs([entry.shape(number) for number in entry.fed])
        pairs = zip(entry.fetched, results, strict=True)
        return {n: result.shape if is_concrete(result.shape) else self._values[n].shape for n, result in pairs}

    def requirements(self, number: int) -> dict[str, Any]:
        return {"buffer_size": self._values[number].like(self.shape(number)).nbytes, "supported_types": [_HOST_MEMORY]}

    def details(self, side: _Side) -> dict[str, Any]:
        values = self._values
        return {
            name: {"name": values[n].name, "index": n, "dtype": values[n].dtype.name, "shape": list(self.shape(n))}
            for name, n in zip(side.names, side.numbers, strict=True)
        }

    @allocates
    def new_buffer(self, number: int) -> TensorBuffer:
        if (value := self._values[number]).dtype.hasobject:
            raise RuntimeException(f"{value.name!r} holds strings, which no TensorBuffer does; use an Interpreter")
        value = value.like(self.shape(number))
        if value.nbytes < _LARGE_BUFFER:
            return TensorBuffer(aligned_zeros(value.shape, value.dtype))
        return TensorBuffer(np.ndarray(value.shape, value.dtype, self._huge_pages.take(value.nbytes)))

    def resize(self, number: int, shape: Shape, strict: bool) -> None:
        if min(shape, default=0) < 0:
            raise RuntimeException(f"Dimensions must be nonnegative: {list(shape)}")
        # As in LiteRT, an input that declares no unknown dimension may take any shape.
        if self.entry.resize(number, shape, strict and self._is_dynamic(number)):
            self._result_shapes = None

    def run(self, inputs: Mapping[int, TensorBuffer], outputs: Sequence[TensorBuffer]) -> None:
        """An input that is left out is as in the run before, or zeros."""
        entry, targets = self.entry, dict(zip(self.outputs.numbers, outputs, strict=True))
        self._latest_inputs.update(inputs)
        arrays = [self._input(number) for number in entry.fed]
        shapes = self.result_shapes()
        into: list[Any] = [self._room(targets.get(number), number, shapes[number]) for number in entry.fetched]
        results = entry.session.run(arrays, into)
        # A result that is not in its place yet may be an input, whose memory may be another output's.
        found = {n: r if r is own else copy_of(r) for n, r, own in zip(entry.fetched, results, into, strict=True)}
        shapes.update((number, result.shape) for number, result in found.items())
        for number, buffer in zip(self.outputs.numbers, outputs, strict=True):
            if (result := found[number]) is not buffer.array:
                copy_into(self._fitted(buffer, number, result.shape), result)

    def _is_dynamic(self, number: int) -> bool:
        return -1 in self.entry.subgraph.shape_signature(number)

    def _input(self, number: int) -> Array:
        if number not in self._latest_inputs:
            self._latest_inputs[number] = self.new_buffer(number)
        buffer, shape, value = self._latest_inputs[number], self.entry.shape(number), self._values[number]
        array = buffer.array
        if array.shape == shape and array.dtype == value.dtype:
            return array
        if array.ndim == len(shape) and array.dtype == value.dtype and self._is_dynamic(number):
            self.resize(number, array.shape, strict=True)
            return array
        return in_order(self._fitted(buffer, number, shape))

    def _room(self, buffer: TensorBuffer | None, number: int, shape: Shape) -> Array | None:
        """Where the engine may write a result of the expected shape."""
        dtype = self._values[number].dtype
        if buffer is None or buffer.array.nbytes < math.prod(shape) * dtype.itemsize:
            return None
        array = buffer.viewed(shape, dtype)
        return array if array.flags.aligned else None

    def _fitted(self, buffer: TensorBuffer, number: int, shape: Shape) -> Array:
        value = self._values[number].like(shape)
        if value.dtype.hasobject or buffer.array.nbytes < value.nbytes:
            raise RuntimeException(f"{value.name!r} is {value}, and its buffer has {buffer.array.nbytes} bytes")
        return buffer.viewed(shape, value.dtype)


class CompiledModel:
    """One buffer may be both an input and an output. Calls from several threads wait for each other."""

    def __init__(self, interpreter: Interpreter, environment: Environment | None = None) -> None:
        self.environment = environment or Environment.create()
        self._lock = interpreter._signature_lock
        self._open: dict[str, _Signature] | None = {}
        for key, signature in interpreter._model.signatures.items():
            sides = signature.inputs.items(), signature.outputs.items()
            self._open[key] = _Signature(key, interpreter._entry(signature.subgraph), *sides)
        if not self._open:
            graph = interpreter._main.subgraph
            inputs, outputs = ([(graph.tensors[n].value.name, n) for n in ns] for ns in (graph.inputs, graph.outputs))
            self._open[_UNNAMED] = _Signature(_UNNAMED, interpreter._main, inputs, outputs)

    @classmethod
    def from_file(
        cls,
        model_path: str | os.PathLike[str],
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        return cls(_opened(_resolved(options, hardware_accel), model_path=model_path), environment)

    @classmethod
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        return cls(_opened(_resolved(options, hardware_accel), model_content=model_data), environment)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._open = None

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": [*s.inputs.names], "outputs": [*s.outputs.names]} for key, s in self._signatures.items()
        }

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        key = self._at(index).key
        return {"key": key, **self.get_signature_list()[key]}

    def get_num_signatures(self) -> int:
        return len(self._signatures)

    def get_signature_index(self, key: str) -> int:
        return list(self._signatures).index(key) if key in self._signatures else -1

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        with self._using(signature_key) as signature:
            return signature.details(signature.inputs)

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        with self._using(signature_key) as signature:
            return signature.details(signature.outputs)

    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> dict[str, Any]:
        with self._using(self._at(signature_index).key) as signature:
            return signature.requirements(signature.inputs.at(input_index))

    def get_output_buffer_requirements(self, output_index: int, signature_index: int = 0) -> dict[str, Any]:
        with self._using(self._at(signature_index).key) as signature:
            return signature.requirements(signature.outputs.at(output_index))

    def is_fully_accelerated(self) -> bool:
        """Whether GpuAcc runs every layer. As in LiteRT, the CPU is no accelerator."""
        with self._lock:
            for signature in self._signatures.values():
                signature.result_shapes()
                if any(record.backend != "GpuAcc" for record in signature.entry.session.program.placement()):
                    return False
        return True

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        with self._using(signature_key) as signature:
            return signature.new_buffer(signature.inputs.named(input_name))

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        with self._using(signature_key) as signature:
            return signature.new_buffer(signature.outputs.named(output_name))

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        with self._using(self._at(signature_index).key) as signature:
            return list(map(signature.new_buffer, signature.inputs.numbers))

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        with self._using(self._at(signature_index).key) as signature:
            return list(map(signature.new_buffer, signature.outputs.numbers))

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        with self._using(self._at(signature_index).key) as signature:
            signature.resize(signature.inputs.at(input_index), tuple(np.array(dims, np.int32).tolist()), strict)

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        if signature_key not in self._signatures:
            raise ValueError(f"Unknown signature: {signature_key}")
        if input_name not in (names := self._signatures[signature_key].inputs.names):
            raise ValueError(f"Unknown input '{input_name}' for signature '{signature_key}'")
        self.resize_input_tensor(names.index(input_name), dims, self.get_signature_index(signature_key), strict)

    def run_by_name(
        self, signature_key: str, input_map: Mapping[str, TensorBuffer], output_map: Mapping[str, TensorBuffer]
    ) -> None:
        with self._using(signature_key) as signature:
            inputs, outputs = signature.inputs, signature.outputs
            if missing := [name for name in outputs.names if name not in output_map]:
                raise RuntimeException(f"The given map is missing some output TensorBuffers: {', '.join(missing)}")
            pairs = zip(inputs.names, inputs.numbers, strict=True)
            given = {number: input_map[name] for name, number in pairs if name in input_map}
            signature.run(given, [output_map[name] for name in outputs.names])

    def run_by_index(
        self, signature_index: int, input_buffers: Sequence[TensorBuffer], output_buffers: Sequence[TensorBuffer]
    ) -> None:
        with self._using(self._at(signature_index).key) as signature:
            signature.outputs.with_buffers(output_buffers)
            signature.run(signature.inputs.with_buffers(input_buffers), output_buffers)

    @property
    def _signatures(self) -> dict[str, _Signature]:
        if self._open is None:
            raise RuntimeException("the CompiledModel has been closed")
        return self._open

    def _at(self, index: int) -> _Signature:
        if not 0 <= index < len(self._signatures):
            raise RuntimeException(f"Signature index is out of range: {index}, of {len(self._signatures)}")
        return list(self._signatures.values())[index]

    @contextlib.contextmanager
    def _using(self, key: str) -> Iterator[_Signature]:
        if key not in self._signatures:
            raise RuntimeException(f"Signature not found: {key}; there are {', '.join(self._signatures)}")
        with self._lock:
            yield self._signatures[key]


def _resolved(options: Options | None, accelerators: HardwareAccelerator | None) -> Options:
    if options is None:
        return Options(HardwareAccelerator.CPU if accelerators is None else accelerators, CpuOptions(num_threads=1))
    if accelerators is not None:
        raise ValueError("Pass either options or hardware_accel, not both.")
    return options


def _opened(options: Options, **source: Any) -> Interpreter:
    if not options.backends:
        raise RuntimeException("armpy has no backend for an NPU; add HardwareAccelerator.CPU")
    cpu = options.cpu_options
    threads = cpu.num_threads if cpu.num_threads > 0 else None
    return Interpreter(
        **source,
        num_threads=threads,
        backends=options.backends,
        fast_math=cpu.fast_math,
        backend_options=options.backend_options,
    )
