"""The second pass: a program for each partition that LiteRT makes of the nodes taken."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.limits import PLANS_PER_STAGE
from armpy.log import LogSeverity, log
from armpy.optimizer.drawing import Drawing
from armpy.optimizer.program import Program
from armpy.runtime.debugger import Debugger
from armpy.runtime.direct import DirectCall, direct_call
from armpy.runtime.profiler import IProfiler
from armpy.runtime.session import Session
from armpy.tflite.delegate.network import NodeNetwork
from armpy.tflite.delegate.selection import Selection
from armpy.tflite.delegate.tensors import C_TYPES, Allocation, is_encoded, read, type_name_of, write
from armpy.tflite.networks import dismantle
from armpy.tflite.options import BUILTINS
from armpy.value import Array, Shape, Value, is_concrete

if TYPE_CHECKING:
    from armpy.tflite.delegate._plugin import Tensor


class Binding(NamedTuple):
    """How to run a partition without Python. `runner` is None if preparing it has left nothing to do."""

    runner: Any
    tensors: list[int]
    """The number of LiteRT's tensor for each of the runner's, or -1 for one that is in `staging`."""
    staging: dict[int, Array]
    copies: list[tuple[int, int]]
    """After the run, from a tensor of the runner to one of LiteRT."""


class Partition:
    """One of LiteRT's delegate nodes. It gets one call at a time, and LiteRT frees it before the model."""

    def __init__(self, selection: Selection, nodes: Sequence[int], outputs: Sequence[int]) -> None:
        self._settings = settings = selection.settings
        operators = [selection.taken[number] for number in nodes if not selection.is_folded(number)]
        view, tensors = selection.decoder.view, selection.decoder.tensors
        self._unwritten = [tensors[number] for number in outputs if number in selection.private]
        wanted = [selection.constants.get(n) or view(n) for n in outputs if n not in selection.private]
        translated = NodeNetwork(operators, wanted)
        self._program = Program(translated.network, selection.preferences, separate_layers=settings.debug)
        dismantle(translated.network)
        written = [*translated.outputs, *translated.updated.values()]
        self._inputs, self._outputs = ([tensors[t.number] for t in side] for side in (translated.inputs, written))
        self._type_names = {tensor.number: tensor.type_name for tensor in (*translated.inputs, *written)}
        self._variables = set(translated.updated)
        self._name = f"the partition of {len(nodes)} nodes from #{nodes[0]}"
        self._has_custom_operator = any(op.code not in BUILTINS for op in operators)
        selection.preferences.hold_memory_for(self)
        self._session = Session(self._program)
        self._profiler = IProfiler()
        if settings.profiling:
            self._session.observer = self._profiler
            weakref.finalize(self, self._profiler.Print)
        if settings.debug:
            self._session.observer = Debugger(self._profiler, None)
        in_place = not self._session.observer and not any(map(is_encoded, self._type_names.values()))
        self._plan = functools.lru_cache(PLANS_PER_STAGE)(functools.partial(_plan, self._program, in_place))
        self._is_shown = False

    def prepare(self) -> Binding | None:
        """Plan for the inputs' present shapes, and tell LiteRT about the outputs."""
        for tensor in self._inputs:
            if (found := type_name_of(tensor.type)) != (recorded := self._type_names[tensor.number]):
                raise InvalidArgumentException(f"tensor {tensor.number} is {found}, and the model records {recorded}")
        results, call = self._plan(*[tensor.shape for tensor in self._inputs])
        for tensor, result in zip(self._outputs, results, strict=True):
            if tensor.number not in self._variables:
                self._declare(tensor, result)
        for tensor in self._unwritten:
            tensor.resize([0])
        binding = self._bind(results, call)
        if not self._is_shown:
            self._is_shown = True
            self._show(binding)
        return binding

    def invoke(self) -> None:
        # A user's function could keep its arguments for longer than LiteRT's memory lasts.
        inputs = [read(tensor).copy() if self._has_custom_operator else read(tensor) for tensor in self._inputs]
        if self._settings.profiling:
            with self._profiler.recording():
                results = self._session.run(inputs)
        else:
            results = self._session.run(inputs)
        for tensor, result in zip(self._outputs, results, strict=True):
            if tensor.allocation != Allocation.PREPARED:
                write(tensor, result)

    def _declare(self, tensor: Tensor, result: Value) -> None:
        tensor.type = C_TYPES.index(self._type_names[tensor.number])
        if tensor.allocation == Allocation.ARENA:
            if not is_concrete(result.shape) or result.dtype == object:
                tensor.move_to_heap(Allocation.DYNAMIC)
            elif result.is_constant:
                tensor.move_to_heap(Allocation.PREPARED)
        elif tensor.allocation == Allocation.PREPARED and not result.is_constant:  # by LiteRT's kernel, before ours
            tensor.move_to_heap(Allocation.DYNAMIC)
        if tensor.allocation == Allocation.PREPARED:
            write(tensor, result.data)
        elif is_concrete(result.shape) and result.dtype != object:
            tensor.resize(result.shape)

    def _bind(self, results: Sequence[Value], call: DirectCall | None) -> Binding | None:
        pending = [index for index, tensor in enumerate(self._outputs) if tensor.allocation != Allocation.PREPARED]
        if not pending and not self._session.observer and not self._has_custom_operator:
            return Binding(None, [], {}, [])
        if call is None:
            return None
        tensors = [self._inputs[position].number for position in call.inputs] + [-1] * call.runner.output_count
        copies, sizes = [], {}
        for index in pending:
            source, number = call.outputs[index], self._outputs[index].number
            if source is None:
                return None
            sizes[source] = results[index].nbytes
            # A variable is also an input, which the kernels may read until the end.
            if tensors[source] < 0 and number not in self._variables:
                tensors[source] = number
            else:
                copies.append((source, number))
        staging = {source: np.empty(sizes[source], np.uint8) for source, number in enumerate(tensors) if number < 0}
        return Binding(call.runner, tensors, staging, copies)

    def _show(self, binding: Binding | None) -> None:
        backends = ", ".join(dict.fromkeys(record.backend for record in self._program.placement() if record.backend))
        log(LogSeverity.Info, f"{self._name} runs{backends and ' on '}{backends}, with{'out' * bool(binding)} Python")
        if self._settings.dot_path:
            with open(self._settings.dot_path, "a", encoding="utf-8") as file:
                Drawing(self._program).network.SerializeToDot(file)


def _plan(program: Program, in_place: bool, *shapes: Shape) -> tuple[list[Value], DirectCall | None]:
    return program.prepare_outputs(shapes), direct_call(program, shapes) if in_place else None
