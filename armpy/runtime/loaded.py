"""A network inside a runtime: runs its session on the caller's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armpy._kernels.copies import copy_into, copy_of
from armpy._kernels.fast_paths import Binding, TensorCall
from armpy.errors import WrongSizeException, allocates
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

    @allocates
    def _tensor_call(self, network: IOptimizedNetwork) -> Any:
        """A way round all the Python below, for the declared shapes of a network that runs natively as a whole."""
        program = network.program
        shapes, call = [value.shape for value in program.inputs], self.session.new_workspace().call
        declared = call and all(map(is_concrete, shapes)) and not any(p.stage.host_layer for p in program.planners)
        if not (declared and call.prepare(shapes) == [value.shape for value in network.outputs]):
            return None
        inputs = zip(program.input_ids, program.inputs, strict=True)
        outputs = zip(program.output_ids, network.outputs, strict=True)
        return TensorCall(
            call,
            [Binding(key, BaseTensor, value.dtype, value.shape) for key, value in inputs],
            [Binding(key, Tensor, value.dtype, value.shape) for key, value in outputs],
        )

    def run(self, inputs: Sequence[Array], outputs: Sequence[Tensor]) -> None:
        """Both are checked, and in the order of the bindings."""
        if self.profiler.enabled:
            self.session.observer = self.debugger or self.profiler
            with self.profiler.recording():
                results = self.session.run(inputs)
        else:
            self.session.observer = self.debugger
            results = self.session.run(inputs, self._memory_of(outputs))
        self._deliver(results, outputs)

    def _memory_of(self, outputs: Sequence[Tensor]) -> list[Any]:
        pairs = zip(outputs, self.session.program.outputs, strict=True)
        return [t.array if t.has_shape and t.array.dtype == value.dtype else None for t, value in pairs]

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
