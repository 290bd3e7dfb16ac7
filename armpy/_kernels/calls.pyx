"""A program as one native call, with no Python between the caller's arrays and the kernels. Every interface uses it."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memmove
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from armpy._kernels.copies cimport copy_of
from armpy._kernels.engine cimport Runner
from armpy._kernels.operations cimport Operation
from armpy._kernels.records cimport copy_form, same_form, shape_of, view_of
from armpy._kernels.slots cimport DONE, FAILED, NOT_NATIVE, RESHAPED, own_memory
from armpy._kernels.strings cimport Snapshot, assign_references
from armpy._kernels.table cimport MAX_RANK

import numpy as np

include "keys.pxi"

cdef object empty = np.empty
cdef dict KINDS = {"run": RUN, "copy": COPY, "swap": SWAP, "jump": JUMP, "operate": OPERATE}
cdef double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.1


cdef void* allocate(Py_ssize_t count, size_t size) except NULL:
    cdef void* memory = calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef inline bint overlap(const char* a, Py_ssize_t a_bytes, const char* b, Py_ssize_t b_bytes) noexcept nogil:
    return a < b + b_bytes and b < a + a_bytes


cdef inline int require_objects(array) except -1:
    if array.dtype.kind != "O":
        raise ValueError(f"a tensor of strings cannot be an array of {array.dtype}")
    return 0


cdef bint has_items(dict mapping, list items) except -1:
    """The very same keys and values, in order. Looking each up would take a third of a small streaming model's run."""
    cdef Py_ssize_t index = 0
    if 2 * len(mapping) != len(items):
        return False
    for key, value in mapping.items():
        if key is not items[index] or value is not items[index + 1]:
            return False
        index += 2
    return True


@cython.final
cdef class Call:
    """Instructions over numbered slots: the inputs, the variables that are read, the constants, and the rest.

    It serves one caller at a time, and follows new shapes by itself for as long as each stage's plan serves them.

    An instruction is (kind, planner, input slots, their key sizes, whether each is spent, output slots, destination,
    match): see `runtime.instructions`. One that runs a stage has a planner: `planner(shapes, keyed bytes)` gives a
    Runner, or None if the plan needs Python. One that operates has an Operation in its place.

    `inputs` are values, and end with the variables in `reads`.
    An output is (slot, value with its type), and no other value has its slot. The last outputs go to the variables in
    `writes`. `adopt(key, is_read)` gives a variable's array, which is then changed in place. The call is not native
    until all `prerequisites` are keys of the state.

    Slots borrow their strings from the inputs' snapshots, the constants, the tables and the operations.
    """

    def __cinit__(
        self, Py_ssize_t slot_count, list inputs, list constants, list code, list outputs, Arena arena,
        dict state=None, reads=(), writes=(), prerequisites=(), adopt=None
    ):
        cdef Py_ssize_t number, position
        cdef Instruction* stage
        cdef dict output_numbers = {slot: number for number, (slot, _) in enumerate(outputs)}
        self.slots = <Slot*>allocate(slot_count, sizeof(Slot))
        self.outputs = <Output*>allocate(len(outputs), sizeof(Output))
        self.code = <Instruction*>allocate(len(code), sizeof(Instruction))
        self.slot_count, self.output_count, self.instruction_count = slot_count, len(outputs), len(code)
        self.input_count, self.fixed_count = len(inputs), len(inputs) + len(constants)
        self.arena, self.state, self.adopt = arena, state, adopt
        self.reads, self.writes, self.prerequisites = list(reads), list(writes), list(prerequisites)
        self.planners, self.runners = [entry[1] for entry in code], [None] * len(code)
        self.output_types = [value for _, value in outputs]
        self.held = [None] * (self.fixed_count + self.output_count)
        for number, constant in enumerate(constants, self.input_count):
            self.bind_input(number, constant)
        for slot, number in output_numbers.items():
            self.outputs[number].slot, self.outputs[number].form.rank = slot, -1
            self.outputs[number].has_strings = self.output_types[number].dtype.hasobject
        if any([value.dtype.hasobject for value in inputs + self.output_types]):
            self.snapshots = [Snapshot() if value.dtype.hasobject else None for value in inputs]
        for number, (kind, planner, sources, key_sizes, spent, targets, destination, match) in enumerate(code):
            stage = &self.code[number]
            stage.kind, stage.destination, stage.match = KINDS[kind], destination, match
            if stage.kind == OPERATE:
                stage.runner = <void*><Operation?>planner
            stage.input_count, stage.tensor_count = len(sources), len(sources + targets)
            stage.slots = <Py_ssize_t*>allocate(3 * stage.tensor_count, sizeof(Py_ssize_t))
            stage.roles, stage.spent = stage.slots + stage.tensor_count, stage.slots + 2 * stage.tensor_count
            for position in range(stage.input_count):
                stage.spent[position] = spent[position]
            roles = [*key_sizes, *[output_numbers.get(slot, -1) for slot in targets]]
            for position, (slot, role) in enumerate(zip(sources + targets, roles, strict=True)):
                stage.slots[position], stage.roles[position] = slot, role

    def __dealloc__(self):
        cdef Py_ssize_t index
        for index in range(self.slot_count):
            PyMem_RawFree(self.slots[index].memory)
        for index in range(self.instruction_count):
            free(self.code[index].slots)
            free(self.code[index].key)
        free(self.slots)
        free(self.outputs)
        free(self.code)

    def run(self, inputs, into=None):
        """The results, or None if the program needs Python for these inputs. `into` offers an array for each."""
        cdef Py_ssize_t number, count = self.output_count - len(self.writes)
        if len(inputs) != self.input_count - len(self.reads):
            raise ValueError(f"the call takes {self.input_count - len(self.reads)} inputs")
        try:
            for number, array in enumerate(inputs):
                self.bind_input(number, array)
            for number in range(count):
                self.bind_output(number, None if into is None else into[number])
            return self.held[self.fixed_count : self.fixed_count + count] if self.complete() else None
        finally:
            self.release()

    def prepare(self, shapes):
        """Do what a first run on these shapes would have to. Returns the outputs' shapes if that tells them all."""
        cdef Py_ssize_t number, axis
        cdef TensorRecord* form
        if self.reads or self.is_abandoned or len(shapes) != self.input_count:
            return None
        for number, shape in enumerate(shapes):
            self.held[number], self.has_new_shapes, form = None, True, &self.slots[number].form
            if len(shape) > MAX_RANK:
                return None
            form.rank = len(shape)
            for axis in range(form.rank):
                form.shape[axis] = shape[axis]
        if self.fit_known(False) == FAILED:
            raise self.take_error()
        found = []
        for number in range(self.output_count - len(self.writes)):
            form = &self.slots[self.outputs[number].slot].form
            if form.rank < 0:
                return None
            found.append(shape_of(form))
        return found

    cdef int release(self) except -1:
        """Let go of the caller's arrays."""
        cdef Py_ssize_t number
        for number in range(self.input_count - len(self.reads)):
            self.held[number] = None
            if self.snapshots is not None and self.snapshots[number] is not None:
                (<Snapshot>self.snapshots[number]).clear()
        for number in range(self.output_count - len(self.writes)):
            self.held[self.fixed_count + number] = None
        return 0

    cdef void point_input(self, Py_ssize_t number, char* data, const TensorRecord* form) noexcept nogil:
        cdef Slot* slot = &self.slots[number]
        if not same_form(&slot.form, form):
            copy_form(&slot.form, form)
            self.has_moved = self.has_new_shapes = True
        if slot.data != data:
            slot.data, self.has_moved = data, True

    cdef void point_output(self, Py_ssize_t number, char* data, const TensorRecord* form) noexcept nogil:
        cdef Output* output = &self.outputs[number]
        if output.data != data or not same_form(&output.form, form):
            copy_form(&output.form, form)
            output.data, self.has_moved = data, True

    cdef int bind_input(self, Py_ssize_t number, array) except -1:
        """One that is strided or unaligned is copied."""
        cdef TensorRecord form
        cdef char* data
        if not view_of(array, &data, &form, 0):
            array = copy_of(array)
            view_of(array, &data, &form, 0)
        if self.snapshots is not None and (snapshot := self.snapshots[number]) is not None:
            require_objects(array)
            self.held[number] = None
            (<Snapshot>snapshot).follow(data, form.nbytes)
            data = <char*>(<Snapshot>snapshot).items
        self.held[number] = array
        self.point_input(number, data, &form)
        return 0

    cdef int bind_output(self, Py_ssize_t number, array) except -1:
        cdef TensorRecord form
        cdef char* data = NULL
        form.rank, form.nbytes = -1, 0
        if array is None:
            self.has_new_shapes = True
        elif not view_of(array, &data, &form, PyBUF_WRITABLE):
            raise ValueError("an output must be aligned and C-contiguous")
        elif self.outputs[number].has_strings:
            require_objects(array)
        self.held[self.fixed_count + number] = array
        if number >= self.output_count - len(self.writes):
            self.bound_state = None
        self.point_output(number, data, &form)
        return 0

    cdef int bind_state(self) except -1:
        """Returns whether the prerequisites are met."""
        cdef Py_ssize_t number, first = self.input_count - len(self.reads)
        cdef bint was_bound = True
        if self.bound_state is not None and has_items(self.state, self.bound_state):
            return True
        self.bound_state = None
        for key in self.prerequisites:
            if key not in self.state:
                return False
        shared = {}
        for number in range(self.instruction_count):
            if self.code[number].kind == OPERATE and not (<Operation>self.code[number].runner).bind(self.state, shared):
                return False
        for number in range(len(self.reads)):
            if (array := self.state.get(self.reads[number])) is None or array is not self.held[first + number]:
                self.bind_input(first + number, self.adopt(self.reads[number], True))
                was_bound = False
        first = self.output_count - len(self.writes)
        for number in range(len(self.writes)):
            if (array := self.state.get(self.writes[number])) is None or (
                array is not self.held[self.fixed_count + first + number]
            ):
                self.bind_output(first + number, self.adopt(self.writes[number], False))
                was_bound = False
        if was_bound:
            self.bound_state = [each for item in self.state.items() for each in item]
        return True

    cdef int complete(self) except -1:
        """Run on what is bound, and leave an array for each output in `held`. Returns whether that was native."""
        cdef Py_ssize_t number, first = self.output_count - len(self.writes)
        cdef Outcome outcome = DONE
        cdef const TensorRecord* form
        if self.is_abandoned or self.state is not None and not self.bind_state():
            return False
        if self.has_new_shapes:
            outcome = self.fit_known(True)
            for number in range(self.output_count if outcome == DONE else 0):
                form = &self.slots[self.outputs[number].slot].form
                if form.rank >= 0 and not same_form(form, &self.outputs[number].form):
                    self.bind_output(number, empty(shape_of(form), self.output_types[number].dtype))
            self.has_new_shapes = outcome != DONE
        if outcome == DONE:
            if self.snapshots is not None:
                for snapshot in self.snapshots:
                    if snapshot is not None:
                        (<Snapshot>snapshot).refresh()
            with nogil:
                outcome = self.execute()
        if outcome == FAILED:
            raise self.take_error()
        if outcome == NOT_NATIVE:
            return False
        if self.snapshots is not None:
            self.deliver_strings()
        for number in range(self.output_count if outcome == RESHAPED else 0):
            if not self.outputs[number].is_filled:
                self.bind_output(number, self.result(number))
        for number in range(len(self.writes) if self.bound_state is None else 0):
            self.state[self.writes[number]] = self.held[self.fixed_count + first + number]
        return True

    cdef int deliver_strings(self) except -1:
        cdef Py_ssize_t number
        cdef const Output* output
        for number in range(self.output_count):
            output = &self.outputs[number]
            if output.has_strings and output.is_filled:
                assign_references(output.data, self.slots[output.slot].data, output.form.nbytes)
        return 0

    cdef object result(self, Py_ssize_t number):
        """A new array with an output that did not fit its memory."""
        cdef const Slot* slot = &self.slots[self.outputs[number].slot]
        cdef TensorRecord form
        cdef char* data
        array = empty(shape_of(&slot.form), self.output_types[number].dtype)
        view_of(array, &data, &form, PyBUF_WRITABLE)
        if self.outputs[number].has_strings:
            assign_references(data, slot.data, min(form.nbytes, slot.form.nbytes))
        else:
            memcpy(data, slot.data, min(form.nbytes, slot.form.nbytes))
        return array

    cdef object take_error(self):
        error, self.error = self.error, None
        return error

    cdef Outcome out_of_memory(self) noexcept:
        self.error = MemoryError()
        return FAILED

    cdef Outcome reserve(self, Py_ssize_t size) noexcept:
        try:
            self.arena.reserve(size)
        except BaseException as error:
            self.error = error
            return FAILED
        return DONE

    cdef Outcome plan(self, Py_ssize_t number) noexcept:
        """Ask Python for the runner of a stage whose present one does not serve its inputs."""
        cdef Instruction* stage = &self.code[number]
        cdef const Slot* slot
        cdef Runner runner
        cdef list shapes = [], keyed = []
        stage.runner = NULL
        try:
            self.runners[number] = None
            for position in range(stage.input_count):
                slot = &self.slots[stage.slots[position]]
                shapes.append(shape_of(&slot.form))
                if stage.roles[position]:
                    keyed.append(slot.data[: slot.form.nbytes])
            runner = self.runners[number] = self.planners[number](shapes, keyed)
            if runner is not None:
                if runner.table.tensors.count != stage.tensor_count or (
                    runner.table.trace.run(stage.key, stage.key_count, runner.sizes.registers)
                ):
                    raise RuntimeError("a stage was given a plan that does not serve it")
                stage.runner, runner.arena = <void*>runner, self.arena
        except BaseException as error:
            self.error = error
            return FAILED
        return DONE

    cdef Outcome fit(self, Py_ssize_t number) noexcept nogil:
        """Shape a stage's runner for the stage's inputs, and give its output slots their shapes."""
        cdef Instruction* stage = &self.code[number]
        cdef Py_ssize_t position
        cdef Outcome outcome = DONE
        if stage.kind == COPY:
            copy_form(&self.slots[stage.slots[1]].form, &self.slots[stage.slots[0]].form)
            return DONE
        if stage.kind == OPERATE:
            (<Operation>stage.runner).fit(&self.slots[stage.slots[0]], &self.slots[stage.slots[stage.input_count]])
            return DONE
        if not update_key(stage, self.slots):
            return with_gil(self, OUT_OF_MEMORY, 0)
        if not stage.is_fitted:
            if not stage.runner or (<Runner>stage.runner).table.trace.run(
                stage.key, stage.key_count, (<Runner>stage.runner).sizes.registers
            ):
                outcome = with_gil(self, PLAN, number)
            if outcome == DONE and stage.runner and (<Runner>stage.runner).reshape():
                outcome = with_gil(self, OUT_OF_MEMORY, 0)
            stage.is_fitted = outcome == DONE
        if outcome != DONE or not stage.runner:
            return NOT_NATIVE if outcome == DONE else outcome
        for position in range(stage.input_count, stage.tensor_count):
            copy_form(&self.slots[stage.slots[position]].form, &(<Runner>stage.runner).records[position])
        if (<Runner>stage.runner).needed_bytes() > self.arena.size:
            return with_gil(self, RESERVE, (<Runner>stage.runner).needed_bytes())
        return DONE

    cdef Outcome fit_known(self, bint has_data) noexcept:
        """Fit the stages whose shapes wait neither for another's results nor for a jump."""
        cdef Py_ssize_t number, position, slot
        cdef const Instruction* stage
        cdef Outcome outcome = DONE
        cdef bint is_known, has_jumped = False
        for number in range(self.instruction_count):
            stage = &self.code[number]
            has_jumped |= stage.kind == JUMP
            is_known = outcome == DONE and not has_jumped
            for position in range(stage.input_count):
                slot = stage.slots[position]
                is_known &= self.slots[slot].form.rank >= 0
                is_known &= not stage.roles[position] or has_data and slot < self.fixed_count
            if is_known:
                outcome = self.fit(number)
            for position in range(stage.input_count, 0 if is_known and outcome == DONE else stage.tensor_count):
                self.slots[stage.slots[position]].form.rank = -1
        return outcome

    cdef void find_overlaps(self) noexcept nogil:
        cdef Py_ssize_t number, other, count
        cdef Output* output
        for number in range(self.output_count):
            output, count = &self.outputs[number], 0
            output.replaces = -1
            for other in range(self.input_count):
                if overlap(output.data, output.form.nbytes, self.slots[other].data, self.slots[other].form.nbytes):
                    output.replaces, count = other, count + 1
            for other in range(self.output_count):
                if other != number:
                    count += 2 * overlap(
                        output.data, output.form.nbytes, self.outputs[other].data, self.outputs[other].form.nbytes
                    )
            output.is_apart, output.replaces = count == 0, output.replaces if count == 1 else -1
        self.has_moved = False

    cdef bint is_direct(self, const Output* output, Py_ssize_t number, Py_ssize_t position) noexcept nogil:
        """Whether a stage may write straight to the caller's memory. A call that fails leaves its inputs whole."""
        cdef const Instruction* stage = &self.code[number]
        cdef Py_ssize_t source
        if output.has_strings or not same_form(&output.form, &self.slots[output.slot].form):
            return False
        if output.is_apart:
            return True
        if output.replaces >= 0 and number == self.instruction_count - 1 and stage.kind == RUN:
            for source in range(stage.input_count):
                if stage.slots[source] == output.replaces:
                    return (<Runner>stage.runner).may_overwrite(source, position)
        return False

    cdef Outcome run_stage(self, Py_ssize_t number) noexcept nogil:
        cdef const Instruction* stage = &self.code[number]
        cdef Py_ssize_t position, role, source
        cdef Slot* slot
        cdef Slot* other
        cdef int failure
        for position in range(stage.input_count, stage.tensor_count):
            slot, role = &self.slots[stage.slots[position]], stage.roles[position]
            if role >= 0 and self.is_direct(&self.outputs[role], number, position):
                slot.data = self.outputs[role].data
                continue
            source = (<Runner>stage.runner).updated_input(position) if stage.kind == RUN else -1
            if source >= 0 and stage.spent[source]:
                other = &self.slots[stage.slots[source]]
                slot.memory, other.memory = other.memory, slot.memory
                slot.capacity, other.capacity = other.capacity, slot.capacity
            if not own_memory(slot):
                return with_gil(self, OUT_OF_MEMORY, 0)
        if stage.kind == COPY:
            memcpy(slot.data, self.slots[stage.slots[0]].data, slot.form.nbytes)
            return DONE
        for position in range(stage.tensor_count):
            slot = &self.slots[stage.slots[position]]
            if slot.form.nbytes != (<Runner>stage.runner).records[position].nbytes:
                return with_gil(self, WRONG_TYPE, position)
            (<Runner>stage.runner).tensors[position] = slot.data
        if failure := (<Runner>stage.runner).run_steps(NULL):
            return stopped(self, <Runner>stage.runner, failure)
        return DONE

    cdef Outcome operate(self, const Instruction* instruction) noexcept nogil:
        cdef const Slot* source = &self.slots[instruction.slots[0]]
        cdef const Slot* other = &self.slots[instruction.slots[max(instruction.input_count - 1, 0)]]
        cdef Slot* target = &self.slots[instruction.slots[instruction.input_count]]
        cdef Outcome outcome = (<Operation>instruction.runner).run(source, other, target)
        return take_failure(self, <Operation>instruction.runner) if outcome == FAILED else outcome

    cdef Outcome jump(self, Py_ssize_t* number, double* deadline) noexcept nogil:
        """Moves on to the next instruction. A loop looks for signals at the deadline, and then sets another."""
        cdef const Instruction* jump = &self.code[number[0]]
        cdef const Slot* slot = &self.slots[jump.slots[0]]
        cdef Py_ssize_t size = jump.roles[0] if jump.input_count else 0
        cdef timespec clock
        cdef double now
        number[0] += 1
        if size and slot.form.nbytes != size:
            return NOT_NATIVE
        if size and jump.match == (<int64_t>(slot.data[0] != 0) if size == 1 else number_at(slot.data, size, 0)):
            return DONE
        if jump.destination < number[0]:
            clock_gettime(CLOCK_MONOTONIC, &clock)
            now = clock.tv_sec + 1e-9 * clock.tv_nsec
            if now >= deadline[0]:
                if deadline[0] and with_gil(self, SIGNALS, 0) == FAILED:
                    return FAILED
                deadline[0] = now + SECONDS_BETWEEN_SIGNAL_CHECKS
        number[0] = jump.destination
        return DONE

    cdef Outcome execute(self) noexcept nogil:
        """Run on the memory that was pointed at."""
        cdef Py_ssize_t number = 0
        cdef const Py_ssize_t* pair
        cdef double deadline = 0
        cdef Outcome outcome = DONE
        cdef Output* output
        cdef const Slot* slot
        if self.is_abandoned:
            return NOT_NATIVE
        if self.has_moved:
            self.find_overlaps()
        while number < self.instruction_count:
            if self.code[number].kind == JUMP:
                outcome = self.jump(&number, &deadline)
            elif self.code[number].kind == SWAP:
                pair, number = self.code[number].slots, number + 1
                self.slots[pair[0]], self.slots[pair[1]] = self.slots[pair[1]], self.slots[pair[0]]
            else:
                outcome = self.fit(number)
                if outcome == DONE and self.code[number].kind == OPERATE:
                    outcome = self.operate(&self.code[number])
                elif outcome == DONE:
                    outcome = self.run_stage(number)
                number += 1
            if outcome != DONE:
                # Python starts again from the first stage, so do not pay for these twice on every call.
                self.is_abandoned = outcome == NOT_NATIVE and number > 1
                return outcome
        for number in range(self.output_count):
            output = &self.outputs[number]
            slot = &self.slots[output.slot]
            output.is_filled = same_form(&output.form, &slot.form)
            if not output.is_filled:
                outcome = RESHAPED
            elif output.data != slot.data and not output.has_strings:
                memmove(output.data, slot.data, slot.form.nbytes)
        return outcome


cdef enum Errand:
    PLAN
    RESERVE
    OUT_OF_MEMORY
    SIGNALS
    WRONG_TYPE


cdef Outcome with_gil(Call call, Errand errand, Py_ssize_t number) noexcept with gil:
    if errand == PLAN:
        return call.plan(number)
    if errand == RESERVE:
        return call.reserve(number)
    if errand == OUT_OF_MEMORY:
        return call.out_of_memory()
    if errand == SIGNALS:
        try:
            PyErr_CheckSignals()
        except BaseException as interruption:
            call.error = interruption
            return FAILED
        return DONE
    call.error = ValueError(f"a stage's tensor {number} has another type than was planned")
    return FAILED


cdef Outcome stopped(Call call, Runner runner, int failure) noexcept with gil:
    try:
        call.error = runner.failure(failure)
    except BaseException as error:
        call.error = error
    return FAILED


cdef Outcome take_failure(Call call, Operation operation) noexcept with gil:
    call.error, operation.error = operation.error, None
    return FAILED
