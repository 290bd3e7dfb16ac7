"""Runs a table of kernels, at any shape that its plan serves."""

import importlib

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from armpy._kernels.arena cimport Lifetime, place_buffers
from armpy._kernels.sizes cimport value_of
from armpy._kernels.table cimport (  # no-cython-lint: the included files use them
    BUFFER, CONSTANT, TENSOR, BufferRecord, Costs, LoopRecord, OperandRecord, RowsRecord, StepRecord
)

include "kernel.pxi"
include "team.pxi"
include "chains.pxi"
include "schedule.pxi"
include "execution.pxi"

USES_OPENMP = bool(WITH_OPENMP)
THREAD_LIMIT = MAX_THREADS

cdef dict implementations = {}


cdef void* allocate(Py_ssize_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef module_of(kind, instruction_set):
    return importlib.import_module(f"armpy._kernels.{kind.module}{f'_{instruction_set}' * kind.vector}")


def load_checked_kernels(list keys):
    """Those of a saved table. This build has held them against their signatures, which takes longer than loading."""
    for kind, instruction_set in keys:
        implementations[kind, instruction_set] = module_of(kind, instruction_set).KERNELS[kind.__name__][:2]


cdef Implementation implementation_of(tuple key) except *:
    if key not in implementations:
        kind, instruction_set = key
        module = module_of(kind, instruction_set)
        reshape, run, size = module.KERNELS[kind.__name__]
        if size != kind.declaration().size:
            raise ImportError(f"{module.__name__} was built for another signature of {kind.__name__}")
        implementations[key] = reshape, run
    reshape, run = implementations[key]
    return Implementation(<reshape_function><size_t>reshape, <kernel_function><size_t>run)


cdef class Runner:
    """A table, with the blocking and the addresses for one shape at a time. It serves one call at a time.

    `fault(step, sizes)` makes the exception for a kernel that objects to its data. Give it an `arena` before it runs.
    """

    def __cinit__(self, Table table not None, fault):
        cdef Py_ssize_t index
        cdef Py_buffer view
        self.table, self.sizes, self.fault = table, Sizes(table.trace), fault
        self.schedule = allocate(1, sizeof(Schedule))
        cdef Schedule* s = <Schedule*>self.schedule
        s.step_count, s.operand_count, s.buffer_count = table.steps.count, table.operands.count, table.buffers.count
        s.tensor_count, s.loop_count = table.tensors.count, table.loops.count
        s.settings.threads, s.settings.l2_bytes = table.threads, table.l2_bytes
        s.settings.work_per_thread, s.costs = table.costs.work_per_thread, table.costs
        s.image = <char*>allocate(table.image_bytes, 1)
        s.steps = <const StepRecord*>(s.image + table.steps.start)
        s.records = <const OperandRecord*>(s.image + table.operands.start)
        s.buffers = <const BufferRecord*>(s.image + table.buffers.start)
        s.loop_records = <const LoopRecord*>(s.image + table.loops.start)
        self.records = <const TensorRecord*>(s.image + table.tensors.start)
        s.kernels = <Implementation*>allocate(len(table.kernels), sizeof(Implementation))
        s.sections = <char**>allocate(len(table.sections), sizeof(char*))
        s.blockings = <Blocking*>allocate(s.step_count, sizeof(Blocking))
        s.operands = <char**>allocate(s.operand_count, sizeof(char*))
        s.links = <Link*>allocate(s.step_count, sizeof(Link))
        s.launches = <Launch*>allocate(s.step_count, sizeof(Launch))
        s.loops = <Loop*>allocate(s.loop_count, sizeof(Loop))
        s.uses = <Py_ssize_t*>allocate(s.buffer_count, sizeof(Py_ssize_t))
        s.lifetimes = <Lifetime*>allocate(2 * s.buffer_count, sizeof(Lifetime))
        s.accesses = <Access*>allocate(s.tensor_count, sizeof(Access))
        self.tensors = <char**>allocate(s.tensor_count, sizeof(char*))
        self.tensor_operands = <Py_ssize_t*>allocate(s.operand_count, sizeof(Py_ssize_t))
        for index, key in enumerate(table.kernels):
            s.kernels[index] = implementation_of(key)
        for index, section in enumerate(table.sections):
            PyObject_GetBuffer(section, &view, PyBUF_STRIDES)
            s.sections[index] = <char*>view.buf
            PyBuffer_Release(&view)
        for index in range(s.operand_count):
            if (<const OperandRecord*>(table.image + table.operands.start))[index].home == TENSOR:
                self.tensor_operands[self.tensor_operand_count] = index
                self.tensor_operand_count += 1

    def __dealloc__(self):
        cdef Schedule* s = <Schedule*>self.schedule
        cdef Py_ssize_t index
        if s:
            for index in range(s.step_count if s.blockings else 0):
                free(s.blockings[index].tables)
            PyMem_Free(s.image)
            PyMem_Free(s.kernels)
            PyMem_Free(s.sections)
            PyMem_Free(s.blockings)
            PyMem_Free(s.operands)
            PyMem_Free(s.links)
            PyMem_Free(s.launches)
            PyMem_Free(s.loops)
            PyMem_Free(s.uses)
            PyMem_Free(s.lifetimes)
            PyMem_Free(s.accesses)
        PyMem_Free(s)
        PyMem_Free(self.tensors)
        PyMem_Free(self.tensor_operands)

    @property
    def arena_bytes(self):
        """With the threads' scratch, which holds the tensors inside a chain."""
        return self.needed_bytes()

    def take_sizes(self, Sizes sizes not None):
        if sizes.trace is not self.table.trace:
            raise ValueError("the sizes belong to another plan")
        memcpy(self.sizes.registers, sizes.registers, sizes.trace.count * sizeof(int64_t))
        if self.reshape():
            raise MemoryError

    def run(self, inputs, outputs, bint timed=False):
        """Run on arrays of the present sizes. If it is `timed`, return each launch's (steps, bytes moved, seconds)."""
        cdef Schedule* s = <Schedule*>self.schedule
        cdef list arrays = [*inputs, *outputs]
        cdef Py_ssize_t tensor
        cdef Py_buffer view
        cdef int outcome
        if not self.is_shaped or self.arena is None:
            raise ValueError("the runner has no sizes or no arena")
        if len(inputs) != self.table.input_count or len(arrays) != s.tensor_count:
            raise ValueError(f"the table has {self.table.input_count} inputs among {s.tensor_count} tensors")
        for tensor in range(s.tensor_count):
            PyObject_GetBuffer(arrays[tensor], &view, PyBUF_STRIDES | PyBUF_WRITABLE * (tensor >= len(inputs)))
            self.tensors[tensor], size = <char*>view.buf, view.len
            usable = PyBuffer_IsContiguous(&view, b"C") and <size_t>view.buf % min(view.itemsize, 4) == 0
            PyBuffer_Release(&view)
            if not usable or size != self.records[tensor].nbytes:
                raise ValueError(f"tensor {tensor} must be {self.records[tensor].nbytes} aligned, contiguous bytes")
        self.arena.reserve(self.needed_bytes())
        cdef double* seconds = <double*>allocate(s.launch_count, sizeof(double)) if timed else NULL
        try:
            with nogil:
                outcome = self.run_steps(seconds)
            if outcome:
                raise self.failure(outcome)
            return [(*describe(s, &s.launches[n]), seconds[n]) for n in range(s.launch_count)] if timed else None
        finally:
            PyMem_Free(seconds)

    cdef int reshape(self) noexcept nogil:
        """To the registers of `sizes`. Nonzero if there is no memory."""
        cdef Schedule* s = <Schedule*>self.schedule
        cdef Py_ssize_t index
        memcpy(s.image, self.table.image, self.table.image_bytes)
        for index in range(self.table.patch_count):
            (<Py_ssize_t*>(s.image + self.table.patches[index].place))[0] = value_of(
                self.table.patches[index].form, self.sizes.registers
            )
        self.arena_start, self.is_shaped = NULL, not make_schedule(s)
        return not self.is_shaped

    cdef Py_ssize_t needed_bytes(self) noexcept nogil:
        cdef const Schedule* s = <const Schedule*>self.schedule
        return s.arena_bytes + s.threads * s.scratch_bytes

    cdef Py_ssize_t updated_input(self, Py_ssize_t target) noexcept nogil:
        """The input of which an output starts as a copy, and which is not read after that, or -1."""
        cdef const Schedule* s = <const Schedule*>self.schedule
        cdef Py_ssize_t first = s.accesses[target].first
        if first == s.launch_count or not s.launches[first].is_dense_copy:
            return -1
        cdef const OperandRecord* records = &s.records[s.launches[first].chain.links.first_operand]
        if not (records[0].home == records[1].home == TENSOR and records[0].index == target):
            return -1
        cdef Py_ssize_t source = records[1].index
        if records[0].offset or records[1].offset or self.records[source].nbytes != self.records[target].nbytes:
            return -1
        return source if source < self.table.input_count and s.accesses[source].last == first else -1

    cdef bint may_overwrite(self, Py_ssize_t source, Py_ssize_t target) noexcept nogil:
        """Whether an output may have an input's memory: a run that starts to write it ends, and reads it no more."""
        cdef const Schedule* s = <const Schedule*>self.schedule
        if s.last_objector >= s.accesses[target].first:
            return False
        if self.updated_input(target) == source:  # which saves so much that signals may wait
            return True
        return not s.checks_signals and s.accesses[source].last < s.accesses[target].first

    cdef int run_steps(self, double* seconds) noexcept nogil:
        """On `tensors`, with an arena of the needed bytes, which ends with scratch. `failure` explains a nonzero."""
        cdef Schedule* s = <Schedule*>self.schedule
        cdef const OperandRecord* record
        cdef Py_ssize_t index
        if self.arena_start != self.arena.start:
            self.arena_start = self.arena.start
            point_into_arena(s, self.arena_start)
        for index in range(self.tensor_operand_count):
            record = &s.records[self.tensor_operands[index]]
            s.operands[self.tensor_operands[index]] = self.tensors[record.index] + record.offset
        return run_schedule(s, self.arena_start + self.arena.size - s.threads * s.scratch_bytes, seconds)

    cdef object failure(self, int outcome):
        return interruptions.pop() if outcome == INTERRUPTED else self.fault(outcome - 1, self.sizes)


cdef tuple describe(const Schedule* schedule, const Launch* launch):
    cdef Py_ssize_t position, number, moved = 0
    cdef const Link* link
    cdef const OperandRecord* record
    for position in range(launch.chain.count):
        link = &launch.chain.links[position]
        for number in range(link.first_operand, link.first_operand + link.operand_count):
            record = &schedule.records[number]
            moved += record.size * (record.home != BUFFER or schedule.uses[record.index] > 0)
    moved *= 1 if launch.loop < 0 else schedule.loops[launch.loop].images
    return [launch.chain.links[position].step for position in range(launch.chain.count)], moved
