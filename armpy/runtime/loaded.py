"""A network inside a runtime: checks the caller's tensors, and runs its session on them."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from armpy.errors import InvalidArgumentException, WrongSizeException, WrongTypeException
from armpy.optimizer.optimize import IOptimizedNetwork
from armpy.runtime.debugger import Debugger
from armpy.runtime.profiler import IProfiler
from armpy.runtime.session import Session
from armpy.tensor import BaseTensor, ConstTensor, Tensor, TensorInfo
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Array, Shape, Value, fits, is_concrete

InputTensors: TypeAlias = Iterable[tuple[int, BaseTensor | Array]]
OutputTensors: TypeAlias = Iterable[tuple[int, Tensor]]


class Bindings:
    """A network's inputs or outputs by binding id, and the tensors that were imported for them.

    `accepted` has the shapes that a binding takes, where those are more than its value's shape stands for.
    """

    def __init__(self, side: str, ids: Sequence[int], values: Sequence[Value], accepted: dict[int, Shape]) -> None:
        self.side = side
        self.values = dict(zip(ids, values, strict=True))
        self._accepted = accepted
        self._imported: dict[int, tuple[int, BaseTensor]] = {}
        self._new_id = itertools.count().__next__

    def info(self, binding_id: int) -> TensorInfo:
        value = self._value(binding_id)
        return TensorInfo() if value.dtype == UNKNOWN_TYPE else TensorInfo.from_value(value.like())

    def import_tensors(self, tensors: Iterable[tuple[int, Any]]) -> list[int]:
        checked = [(binding_id, self._checked(binding_id, tensor)) for binding_id, tensor in tensors]
        imported = {self._new_id(): pair for pair in checked}
        self._imported.update(imported)
        return list(imported)

    def clear(self, imported_ids: Iterable[int]) -> None:
        for imported_id in imported_ids:
            self._find_imported(imported_id)
            del self._imported[imported_id]

    def in_order(self, tensors: Iterable[tuple[int, Any]], imported_ids: Iterable[int]) -> list[Any]:
        """One checked tensor for each binding."""
        pairs = [*tensors, *map(self._find_imported, imported_ids)]
        given = dict(pairs)
        if len(given) != len(pairs) or given.keys() != self.values.keys():
            raise InvalidArgumentException(
                f"the network has {self.side}s {list(self.values)}, and was given {[pair[0] for pair in pairs]}"
            )
        return [self._checked(binding_id, given[binding_id]) for binding_id in self.values]

    def _checked(self, binding_id: int, tensor: Any) -> BaseTensor:
        value = self._value(binding_id)
        if not isinstance(tensor, Tensor if self.side == "output" else BaseTensor):
            if self.side == "output" or not isinstance(tensor, np.ndarray):
                problem = f"must be a tensor from make_{self.side}_tensors, not {type(tensor).__name__}"
                raise WrongTypeException(f"{self._named(binding_id)} {problem}")
            tensor = ConstTensor(TensorInfo(tensor.shape, self.info(binding_id).GetDataType()), tensor)
        array = tensor.array
        if array.shape == value.shape and array.dtype == value.dtype:
            return tensor
        if self.side == "output" and not tensor.has_shape:
            return tensor
        problem = f"{self._named(binding_id)} is {value}, and was given {array.dtype}{list(array.shape)}"
        if value.dtype not in (array.dtype, UNKNOWN_TYPE):
            raise WrongTypeException(problem)
        if fits(array.shape, self._accepted.get(binding_id, value.shape)):
            return tensor
        if not is_concrete(value.shape) or _squeezed(array.shape) not in (_squeezed(value.shape), [value.size]):
            raise WrongSizeException(problem)
        return type(tensor)(TensorInfo.from_value(value), array)

    def _value(self, binding_id: int) -> Value:
        if binding_id not in self.values:
            raise InvalidArgumentException(f"there is no {self.side} {binding_id}; the ids are {list(self.values)}")
        return self.values[binding_id]

    def _find_imported(self, imported_id: int) -> tuple[int, BaseTensor]:
        if imported_id not in self._imported:
            raise InvalidArgumentException(f"no {self.side} was imported with id {imported_id}")
        return self._imported[imported_id]

    def _named(self, binding_id: int) -> str:
        return f"{self.side} {binding_id} ({self.values[binding_id].name!r})"


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


class LoadedNetwork:
    """A run holds a reference to this, so unloading frees nothing under it."""

    def __init__(self, network: IOptimizedNetwork, debug_folder: Path | None) -> None:
        program = network.program
        for backend in program.preferences.backends.values():
            manager = backend.CreateMemoryManager()
            manager.Acquire()
            weakref.finalize(self, manager.Release)
        self.inputs = Bindings("input", program.input_ids, program.inputs, network.input_signatures)
        any_shape = dict.fromkeys(program.output_ids if network.input_signatures else (), UNKNOWN_SHAPE)
        self.outputs = Bindings("output", program.output_ids, network.outputs, any_shape)
        self.profiler = IProfiler()
        debugged = network.options.m_Debug or network.options.m_DebugToFile
        self.debugger = Debugger(self.profiler, debug_folder) if debugged else None
        self.session = Session(program)
        self.session.load()
        self._planned_shapes = [value.shape for value in (*program.inputs, *network.outputs)]

    def run(self, inputs: Sequence[Array], outputs: Sequence[Tensor]) -> None:
        """Both are checked, and in the order of the bindings."""
        if self.profiler.enabled:
            self.session.observer = self.debugger or self.profiler
            with self.profiler.recording():
                results = self.session.run(inputs)
        else:
            self.session.observer = self.debugger
            results = self.session.run(inputs, self._usable_in_place(inputs, outputs))
        self._deliver(results, outputs)

    def _usable_in_place(self, inputs: Sequence[Array], outputs: Sequence[Tensor]) -> list[Array] | None:
        arrays = list(inputs)
        for tensor in outputs:
            if not tensor.has_shape:
                return None
            for other in arrays:
                if np.may_share_memory(tensor.array, other):
                    return None
            arrays.append(tensor.array)
        return arrays[len(inputs) :] if [array.shape for array in arrays] == self._planned_shapes else None

    def _deliver(self, results: Sequence[Array], outputs: Sequence[Tensor]) -> None:
        if len(results) > 1:  # a result may be an input, whose memory may be another output's
            results = [r if r is t.array else r.copy() for r, t in zip(results, outputs, strict=True)]
        for binding_id, result, tensor in zip(self.outputs.values, results, outputs, strict=True):
            if result is tensor.array:
                continue
            if tensor.has_shape and (tensor.array.shape, tensor.array.dtype) == (result.shape, result.dtype):
                tensor.array[...] = result
            elif tensor.array.flags.owndata:
                tensor.array = np.array(result, order="C")
            else:
                came = f"{result.dtype}{list(result.shape)}"
                raise WrongSizeException(f"output {binding_id} came out as {came}, and its tensor is {tensor.info}")
