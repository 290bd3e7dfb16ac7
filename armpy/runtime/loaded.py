"""A network inside a runtime: runs its session on the caller's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy._kernels import calls
from armpy._kernels.copies import copy_into, copy_of
from armpy.errors import WrongSizeException
from armpy.optimizer.optimize import IOptimizedNetwork
from armpy.runtime.bindings import InputBindings, OutputBindings
from armpy.runtime.debugger import Debugger
from armpy.runtime.profiler import IProfiler
from armpy.runtime.session import Session
from armpy.tensor import BaseTensor, Tensor
from armpy.value import UNKNOWN_SHAPE, Array, is_concrete


class LoadedNetwork:
    """A run holds a reference to this, so unloading frees nothing under it."""

    def __init__(self, network: IOptimizedNetwork, debug_folder: str | None) -> None:
        program = network.program
        program.preferences.hold_memory_for(self)
        self.inputs = InputBindings(program.input_ids, program.inputs, network.input_signatures)
        any_shape = dict.fromkeys(program.output_ids if network.input_signatures else (), UNKNOWN_SHAPE)
        self.outputs = OutputBindings(program.output_ids, network.outputs, any_shape)
        self.profiler = IProfiler()
        debugged = network.options.m_Debug or network.options.m_DebugToFile
        self.debugger = Debugger(self.profiler, debug_folder) if debugged else None
        self.session = Session(program)
        self.quick = None if debugged else self._tensor_call(network)
        if self.quick is None:
            self.session.load()
        self._planned_shapes = [value.shape for value in (*program.inputs, *network.outputs)]

    def _tensor_call(self, network: IOptimizedNetwork) -> Any:
        """A way round all the Python below, for the declared shapes of a network that runs natively as a whole."""
        program = network.program
        shapes = tuple(value.shape for value in program.inputs)
        call = self.session.direct_call(shapes) if all(map(is_concrete, shapes)) else None
        if not (call and call.output_order):
            return None
        read = {position: tensor for tensor, position in enumerate(call.inputs)}
        inputs = enumerate(zip(program.input_ids, program.inputs, strict=True))
        outputs = zip(program.output_ids, network.outputs, call.outputs, strict=True)
        return calls.TensorCall(
            call.runner,
            [(key, BaseTensor, value.dtype, value.shape, read.get(position, -1)) for position, (key, value) in inputs],
            [(key, Tensor, value.dtype, value.shape, tensor) for key, value, tensor in outputs],
        )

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
            results = [r if r is t.array else copy_of(r) for r, t in zip(results, outputs, strict=True)]
        for binding_id, result, tensor in zip(self.outputs.values, results, outputs, strict=True):
            if result is tensor.array:
                continue
            if tensor.has_shape and (tensor.array.shape, tensor.array.dtype) == (result.shape, result.dtype):
                copy_into(tensor.array, result)
            elif tensor.array.flags.owndata:
                tensor.array = copy_of(result)
            else:
                came = f"{result.dtype}{list(result.shape)}"
                raise WrongSizeException(f"output {binding_id} came out as {came}, and its tensor is {tensor.info}")
