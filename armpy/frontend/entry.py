"""A subgraph that an Interpreter's user runs: its tensors' arrays, and the session that fills them."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from armpy._kernels.copies import copy_if_alike, copy_into, copy_of
from armpy._kernels.fast_paths import BoundArrays
from armpy._kernels.strings import copy_if_strings
from armpy.backends.compiler.memory import RecycledArrays, zeros_in_huge_pages
from armpy.errors import ArmnnException, RuntimeException, allocates
from armpy.frontend.arrays import blank_array, check_only_unknowns_change, checked_array, float8_as_bytes
from armpy.frontend.networks import Networks
from armpy.frontend.translation import initial_state, variable_key
from armpy.frontend.view import SubgraphView, TensorView
from armpy.garbage import defers_collection
from armpy.optimizer.placement import Preferences
from armpy.optimizer.program import Program
from armpy.rewrites.specialize import check_size
from armpy.runtime.session import Session, is_repeatable
from armpy.value import Array, Shape, Value, in_order, is_concrete, owned_copy

Graph = TypeVar("Graph", bound=SubgraphView)
_FIRST_INPUTS_BYTES = 16 << 20
_SINGLE_RECOMPUTATIONS = 4  # after one run; a script that asks for more is probably reading every tensor


class _Loan(NamedTuple):
    """A caller's array in a tensor's place. Only the main subgraph, which `invoke` may run again, keeps it alive."""

    shape: Shape
    array: Callable[[], Array | None]
    kept: Array | None


class EntryPoint(BoundArrays, Generic[Graph]):
    """`arrays` holds the inputs and outputs by tensor number. Each stays the same array for as long as its shape does.

    `fed` and `fetched` are the tensors that the program takes and gives. A constant joins `fed` once the user
    changes it, and an inner tensor joins `fetched` once the user reads it, or from the start with `preserve_all`.

    One thread uses it at a time, but any may call `shape`. `planning_lock` is the same for all of a model's.
    """

    def __init__(
        self,
        networks: Networks,
        subgraph: Graph,
        preferences: Preferences,
        state: dict[Hashable, Any],
        planning_lock: AbstractContextManager[bool],
        preserve_all: bool,
    ) -> None:
        self.subgraph = subgraph
        self.resized: dict[int, Shape] = {}
        self.allocated = False
        self.fed = [index for index in dict.fromkeys(subgraph.inputs) if not self._value(index).is_constant]
        wanted = dict.fromkeys([*subgraph.outputs, *(self._computed if preserve_all else ())])
        self.fetched = list(wanted)
        self._networks, self._preferences, self._state = networks, preferences, state
        self._session: Session | None = None
        self._inner_shapes: dict[int, Shape] | None = None
        self._has_constant_outputs = False
        self._planning_lock = planning_lock
        self._is_new, self._has_run = True, False
        self._recomputed: dict[int, Array] = {}
        self._lent: dict[int, _Loan] = {}

    @functools.cached_property
    def _computed(self) -> list[int]:
        return [tensor.number for op in self.subgraph.operators for tensor in op.outputs]

    @functools.cached_property
    def _variables(self) -> list[Hashable]:
        return [variable_key(self.subgraph.number, t.number) for t in self.subgraph.tensors if t.is_variable]

    @property
    def session(self) -> Session:
        if self._session is None:
            self._session = Session(self._program(self.fetched, self._preferences), self._state)
        return self._session

    def _program(self, fetched: list[int], preferences: Preferences) -> Program:
        with self._planning_lock:
            return self._networks.program(self.subgraph, self.fed, fetched, preferences)

    def allocate(self) -> None:
        if not self.allocated:
            with self._planning_lock:
                self._allocate()

    @allocates
    def _allocate(self) -> None:
        shapes = self._fed_shapes()
        results = self.call.prepare(shapes) if self.call and not self._has_constant_outputs else None
        if results is None:
            self._plan(shapes)
        else:
            self._reserve(self.fed + self.fetched, shapes + results)
        self.reset_variables()
        self._inner_shapes, self._has_run, self.allocated = None, False, True

    @defers_collection
    def _plan(self, shapes: list[Shape]) -> None:
        for number, shape in zip(self.fed, shapes, strict=True):
            check_size(self._value(number).like(shape))
        outputs = self.session.program.prepare_outputs(shapes)
        fed = set(self.fed)
        results = {number: output for number, output in zip(self.fetched, outputs, strict=True) if number not in fed}
        numbers = [*self.fed, *results]
        shapes = shapes + [v.shape if is_concrete(v.shape) else self._value(n).shape for n, v in results.items()]
        if not self.arrays:
            values = {n: self._value(n).like(shape) for n, shape in zip(numbers, shapes, strict=True)}
            values = {number: value for number, value in values.items() if not value.dtype.hasobject}
            self.arrays.update(zip(values, zeros_in_huge_pages(list(values.values())), strict=False))
        self._reserve(numbers, shapes)
        for number, output in results.items():
            if output.is_constant:
                self.arrays[number][...] = output.data
                self._has_constant_outputs = True

    def _run_in_python(self) -> None:
        arrays = self.arrays
        results = self.session.run([arrays[number] for number in self.fed])
        for number, result in zip(self.fetched, results, strict=True):
            if arrays[number].shape == result.shape:
                copy_into(arrays[number], result)
            else:
                arrays[number] = copy_of(result)

    @allocates
    def _connect(self) -> None:
        """Attach the arrays to a native call of the whole program, if there is one."""
        if not self.allocated:
            raise RuntimeException("Invoke called on model that is not ready. Call allocate_tensors() first")
        self._copy_lent(*self._lent)
        if self._is_new:  # a script finds its inner tensors after the first run, perhaps with the next inputs set
            self._is_new = False
            if sum(self.arrays[number].nbytes for number in self.fed) <= _FIRST_INPUTS_BYTES:
                self.first_inputs = {number: copy_of(self.arrays[number]) for number in self.fed}
        self._has_run, self._recomputed = True, {}
        if not self.call and (call := self.session.call):
            self.attach(call, self.fed, self.fetched)
        self.is_connected = True

    def _drop_session(self) -> None:
        self._session, self.is_connected = None, False
        self.attach(None)

    @allocates
    def invoke_on(self, inputs: dict[int, Any], outputs: list[int], memory: RecycledArrays) -> dict[int, Array]:
        """Run on the caller's own arrays for some inputs, and into new ones for some outputs, which it returns.

        None of them is copied, unless something else asks for those tensors before the next such run.
        """
        if not inputs:
            self.invoke()
            return {}
        lent = {
            number: in_order(checked_array(self.tensor(number), x, self.shape(number))) for number, x in inputs.items()
        }
        wanted = [self._value(number).like(self.shape(number)) for number in outputs]
        self._lent = {number: loan._replace(kept=None) for number, loan in self._lent.items()}  # for `memory` to reuse
        lent |= zip(outputs, memory.take(wanted), strict=True)
        self._lent = {number: loan for number, loan in self._lent.items() if number not in lent}
        self.arrays.update(lent)
        try:
            self.invoke()
        finally:
            lent = {number: self.arrays.pop(number) for number in lent}
            is_main = not self.subgraph.number
            self._lent |= {n: _Loan(x.shape, weakref.ref(x), x if is_main else None) for n, x in lent.items()}
            self.disconnect()
        return {number: lent[number] for number in outputs}

    def _copy_lent(self, *numbers: int) -> None:
        for number in numbers:
            if loan := self._lent.pop(number, None):
                array = loan.array()
                self.arrays[number] = blank_array(self._value(number), loan.shape) if array is None else copy_of(array)

    def write(self, number: int, given: Any) -> None:
        self._copy_lent(number)
        if copy_if_alike(memory := self.arrays.get(number), given) or copy_if_strings(memory, given):
            self.written = True
            return
        tensor = self.tensor(number)
        array = checked_array(tensor, given, self.shape(number))
        if tensor.value.is_constant and number not in self.fed:
            if np.array_equal(array, self.memory(number)):
                return
            self._feed_constant(number)
        if number in self.arrays or tensor.is_variable or not self.allocated:
            copy_into(self.memory(number), array)
            self.written = True

    def memory(self, number: int) -> Array:
        """The array behind a tensor. A constant's is read-only."""
        return float8_as_bytes(self._stored(number))

    def _stored(self, number: int) -> Array:
        if number in self._lent and self._lent[number].array() is None:
            raise ValueError(f"Tensor data is null. Tensor {number} was a signature's cache, whose array is gone")
        self._copy_lent(number)
        if number in self.arrays:
            return self.arrays[number]
        tensor = self.tensor(number)
        if tensor.value.is_constant:
            constant = tensor.value.data.view()
            constant.flags.writeable = False
            return constant
        if not self.allocated:
            raise ValueError(f"Tensor {number} is unallocated. Try calling allocate_tensors() first")
        if tensor.is_variable:
            key = variable_key(self.subgraph.number, number)
            if key not in self._state:
                self._state[key] = owned_copy(initial_state(tensor.value).data)
            variable: Array = self._state[key]
            return variable
        return self._keep(number)

    @allocates
    def _keep(self, number: int) -> Array:
        """Give an inner tensor the contents that the latest run dropped, and make it a result of those to come."""
        if number not in self._computed:
            raise ValueError(f"Tensor data is null. No operator gives tensor {number}")
        if self._has_run:
            array = self._recomputed[number] if number in self._recomputed else self._recompute(number)
        else:
            array = blank_array(self._value(number), self.shape(number))
        self.arrays[number] = blank_array(self._value(number), array.shape)
        copy_into(self.arrays[number], array)
        self.fetched.append(number)
        self._drop_session()
        return self.arrays[number]

    def _recompute(self, number: int) -> Array:
        self._copy_lent(*self._lent)
        wanted = [number] if len(self._recomputed) < _SINGLE_RECOMPUTATIONS else self._computed
        program = self._program(wanted, self._preferences)
        inputs = self.first_inputs or (None if self.written else self.arrays)
        if not (repeatable := is_repeatable(program)) or inputs is None:
            why = "the inputs have changed since" if repeatable else "the model has state or a custom operator"
            raise ValueError(
                f"Tensor data is null. The run did not keep tensor {number}, and {why}. "
                "Read it once before invoke(), or pass experimental_preserve_all_tensors=True"
            )
        self._recomputed.update(zip(wanted, Session(program).run([inputs[fed] for fed in self.fed]), strict=True))
        return self._recomputed[number]

    def view(self, number: int) -> Array:
        """The memory, for the user to write to."""
        if self.tensor(number).value.is_constant and number in self.subgraph.inputs and number not in self.fed:
            self._feed_constant(number)
        self.written = self.written or number in self.fed
        return self.memory(number).view()

    def resize(self, number: int, shape: Shape, strict: bool) -> bool:
        """Returns whether that is a change."""
        if not 0 <= number < len(self.subgraph.tensors):
            raise RuntimeException(f"Cannot resize tensor {number}: there are {len(self.subgraph.tensors)} tensors")
        current = self.shape(number)
        if strict:
            check_only_unknowns_change(self.subgraph.shape_signature(number) or current, shape)
        if shape == current:
            return False
        value = self._value(number)
        if value.is_constant and number not in self.fed:
            raise RuntimeException(f"Attempting to resize a fixed-size tensor: {number} is a constant")
        check_size(value.like(shape))
        self.allocated = False
        self._copy_lent(*self._lent)
        self.disconnect()
        if number in self.fed:
            self.resized[number] = shape
            self.arrays.pop(number, None)
        elif self.tensor(number).is_variable:
            self.resized[number] = value.shape = shape
            self._drop_session()
        return True

    def reset_variables(self) -> None:
        for key in self._variables if self._state else ():
            self._state.pop(key, None)

    def saved(self) -> tuple[Any, ...]:
        """All that the user has changed, for `restore` on an entry point of the same model."""
        self._copy_lent(*self._lent)
        arrays = {number: copy_of(array) for number, array in self.arrays.items()}
        return list(self.fed), dict(self.resized), arrays, self.allocated, self._has_run, self.written

    def restore(
        self,
        fed: list[int],
        resized: dict[int, Shape],
        arrays: dict[int, Array],
        allocated: bool,
        has_run: bool = True,
        written: bool = True,
    ) -> None:
        self.fed = list(fed)
        self.fetched = list(dict.fromkeys([*self.fetched, *(number for number in arrays if number not in fed)]))
        for number, shape in resized.items():
            self.resize(number, shape, strict=False)
        if allocated:
            self.allocate()
        self.arrays.update({number: array.copy() for number, array in arrays.items()})
        self._has_run, self.written = has_run, written
        self.disconnect()

    def tensor(self, number: int) -> TensorView:
        if not 0 <= number < len(self.subgraph.tensors):
            raise ValueError(f"Invalid tensor index {number} exceeds max tensor index {len(self.subgraph.tensors)}")
        return self.subgraph.tensors[number]

    def shape(self, number: int) -> Shape:
        """The tensor's present shape: as recorded until it is resized or inferred."""
        if (array := self.arrays.get(number, self._lent.get(number))) is not None:
            return array.shape
        value = self._value(number)
        if number in self.resized or value.is_constant or not self.allocated:
            return self.resized.get(number, value.shape)
        with self._planning_lock:
            if self._inner_shapes is None:
                self._inner_shapes = self._infer_inner_shapes()
            return self._inner_shapes.get(number, value.shape)

    def _infer_inner_shapes(self) -> dict[int, Shape]:
        try:
            values = self._program(self._computed, Preferences(["CpuRef"], {})).prepare_outputs(self._fed_shapes())
        except ArmnnException:  # in an operator that no output needs, or that only another backend runs
            return {}
        return {n: value.shape for n, value in zip(self._computed, values, strict=True) if is_concrete(value.shape)}

    def _value(self, number: int) -> Value:
        return self.subgraph.tensors[number].value

    def _fed_shapes(self) -> list[Shape]:
        return [self.resized.get(number, self._value(number).shape) for number in self.fed]

    def _reserve(self, numbers: list[int], shapes: list[Shape]) -> None:
        arrays, tensors = self.arrays, self.subgraph.tensors
        for number, shape in zip(numbers, shapes, strict=True):
            if number not in arrays or arrays[number].shape != shape:
                arrays[number] = blank_array(tensors[number].value, shape)

    def _feed_constant(self, number: int) -> None:
        self.arrays[number] = self._value(number).data.copy()
        with self._planning_lock:
            self.fed.append(number)
        if self.first_inputs is not None:
            self.first_inputs[number] = self._value(number).data
        self._drop_session()
