"""The second pass: a program for each partition that LiteRT makes of the nodes taken."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from armpy.errors import InvalidArgumentException
from armpy.frontend.networks import dismantle
from armpy.log import LogSeverity, log
from armpy.optimizer.drawing import Drawing
from armpy.optimizer.program import Program
from armpy.runtime.debugger import Debugger
from armpy.runtime.profiler import IProfiler
from armpy.runtime.session import Session, is_repeatable
from armpy.tflite.delegate.network import NodeNetwork
from armpy.tflite.delegate.selection import Selection
from armpy.tflite.delegate.tensors import C_TYPES, Allocation, is_encoded, read, type_name_of, write
from armpy.tflite.options import BUILTINS
from armpy.value import Array, Value, is_concrete

if TYPE_CHECKING:
    from armpy.tflite.delegate._plugin import Tensor


class Partition:
    """One of LiteRT's delegate nodes. It gets one call at a time, and LiteRT frees it before the model."""

    def __init__(self, selection: Selection, nodes: Sequence[int], outputs: Sequence[int]) -> None:
        self._settings = settings = selection.settings
        operators = [selection.taken[number] for number in nodes if not selection.is_folded(number)]
        view, tensors = selection.decoder.view, selection.decoder.tensors
        self._unwritten = [tensors[number] for number in outputs if number in selection.private]
        wanted = [selection.constants.get(n) or view(n) for n in outputs if n not in selection.private]
        translated = NodeNetwork(operators, wanted)
        translated.network.origin = selection.source, nodes[0]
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
        self._session.arena = selection.arena
        self._profiler = IProfiler()
        if settings.profiling:
            self._session.observer = self._profiler
            weakref.finalize(self, self._profiler.Print)
        if settings.debug:
            self._session.observer = Debugger(self._profiler, None)
        in_place = not self._session.observer and not any(map(is_encoded, self._type_names.values()))
        # The plugin binds only LiteRT's tensors, and a random stream is in the session's state.
        self._call = self._session.call if in_place and is_repeatable(self._program) else None
        self._is_shown = False

    def prepare(self) -> tuple[Any, list[int], bool]:
        """Plan for the inputs' present shapes, and tell LiteRT about the outputs.

        Returns the native call or None, the tensors that it takes and gives, and whether nothing is left to run.
        """
        for tensor in self._inputs:
            if (found := type_name_of(tensor.type)) != (recorded := self._type_names[tensor.number]):
                raise InvalidArgumentException(f"tensor {tensor.number} is {found}, and the model records {recorded}")
        results = self._program.prepare_outputs([tensor.shape for tensor in self._inputs])
        for tensor, result in zip(self._outputs, results, strict=True):
            if tensor.number not in self._variables:
                self._declare(tensor, result)
        for tensor in self._unwritten:
            tensor.resize([0])
        outputs = [-1 if tensor.allocation == Allocation.PREPARED else tensor.number for tensor in self._outputs]
        is_idle = max(outputs, default=-1) < 0 and not self._session.observer and not self._has_custom_operator
        if not self._is_shown:
            self._is_shown = True
            planned = [planner.latest for planner in self._program.planners]
            self._show(is_idle or bool(self._call and all(fitted.plan.table for fitted in planned if fitted)))
        return self._call, [tensor.number for tensor in self._inputs] + outputs, is_idle

    def invoke(self) -> None:
        # A user's function could keep its arguments for longer than LiteRT's memory lasts.
        inputs = [read(tensor).copy() if self._has_custom_operator else read(tensor) for tensor in self._inputs]
        if self._settings.profiling:
            with self._profiler.recording():
                results = self._session.run(inputs)
        else:
            results = self._session.run(inputs)
        for index, result in enumerate(results):
            self.deliver(index, result)

    def deliver(self, index: int, result: Array) -> None:
        if self._outputs[index].allocation != Allocation.PREPARED:
            write(self._outputs[index], result)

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

    def _show(self, is_native: bool) -> None:
        backends = ", ".join(dict.fromkeys(record.backend for record in self._program.placement() if record.backend))
        log(LogSeverity.Info, f"{self._name} runs{backends and ' on '}{backends}, with{'out' * is_native} Python")
        if self._settings.dot_path:
            with open(self._settings.dot_path, "a", encoding="utf-8") as file:
                Drawing(self._program).network.SerializeToDot(file)
