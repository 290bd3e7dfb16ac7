"""Runs a table of kernels: one call, without the GIL and with no allocation."""

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free

include "kernel.pxi"
include "team.pxi"

USES_OPENMP = bool(WITH_OPENMP)
THREAD_LIMIT = MAX_THREADS
ARENA = -1

cdef enum:
    INTERRUPTED = -1

cdef struct Step:
    Job job
    bint checks_signals


cdef void* allocate(Py_ssize_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef char* address(const unsigned char[::1] memory):
    return <char*>&memory[0]


cdef list interruptions = []  # only the main thread handles signals, so this holds at most one


cdef bint interrupted(uint64_t callers_mode) noexcept with gil:
    """Run Python's signal handlers, and keep what one of them raises."""
    set_float_mode(callers_mode)
    try:
        PyErr_CheckSignals()
    except BaseException as interruption:
        interruptions.append(interruption)
        return True
    set_float_mode(callers_mode | FLUSH_DENORMALS)
    return False


cdef class Runner:
    """A table of steps with an arena of its own. It serves one call at a time.

    A step is (kernel, operands, units, tasks, checks_signals, fault). An operand is None, a constant's address, or
    (place, offset), where place is ARENA or the number of a tensor: the inputs, then the outputs. `fault` makes the
    exception for a kernel that objects to its data. `constants` is kept alive. The arena ends with scratch.
    """

    def __cinit__(
        self, list steps, list input_bytes, list output_bytes, unsigned char[::1] arena, Py_ssize_t scratch_bytes,
        int threads, constants
    ):
        cdef Step* step
        cdef Py_ssize_t operand = 0, operand_count = sum([len(entry[1]) for entry in steps])
        self.kept = steps, arena, constants
        self.faults = [entry[5] for entry in steps]
        self.threads = threads
        self.scratch, self.scratch_bytes = address(arena) + arena.shape[0] - threads * scratch_bytes, scratch_bytes
        self.input_count, self.output_count = len(input_bytes), len(output_bytes)
        self.tensors = <char**>allocate(self.input_count + self.output_count, sizeof(char*))
        self.tensor_bytes = <Py_ssize_t*>allocate(self.input_count + self.output_count, sizeof(Py_ssize_t))
        for index, size in enumerate(input_bytes + output_bytes):
            self.tensor_bytes[index] = size
        self.steps = allocate(len(steps), sizeof(Step))
        self.operands = <char**>allocate(operand_count, sizeof(char*))
        self.links = <Py_ssize_t*>allocate(3 * operand_count, sizeof(Py_ssize_t))
        cdef char* arena_start = address(arena)
        for (function, parameters), operands, units, tasks, checks_signals, _ in steps:
            step = <Step*>self.steps + self.step_count
            self.step_count += 1
            step.job = Job(
                <kernel_function><size_t>function, <const char*><bytes?>parameters, self.operands + operand,
                self.scratch, scratch_bytes, units, tasks
            )
            step.checks_signals = checks_signals
            for source in operands:
                if not isinstance(source, tuple):
                    self.operands[operand] = <char*><size_t>(source or 0)
                elif source[0] == ARENA:
                    self.operands[operand] = arena_start + <Py_ssize_t>source[1]
                else:
                    self.links[3 * self.link_count] = operand
                    self.links[3 * self.link_count + 1], self.links[3 * self.link_count + 2] = source
                    self.link_count += 1
                operand += 1

    def __dealloc__(self):
        PyMem_Free(self.steps)
        PyMem_Free(self.operands)
        PyMem_Free(self.links)
        PyMem_Free(self.tensors)
        PyMem_Free(self.tensor_bytes)

    def run(self, inputs, outputs, double[::1] seconds=None):
        """Run on arrays of the planned sizes. `seconds` receives each step's time."""
        if seconds is not None and seconds.shape[0] != self.step_count:
            raise ValueError(f"the table has {self.step_count} steps")
        self.attach(inputs, outputs)
        try:
            self.execute(NULL if seconds is None else &seconds[0])
        finally:
            self.attached = None

    cpdef attach(self, inputs, outputs):
        """Keep these arrays for `rerun`. An input that is strided or unaligned is copied now."""
        cdef list arrays = [*inputs, *outputs]
        cdef Py_ssize_t tensor
        if len(inputs) != self.input_count or len(outputs) != self.output_count:
            raise ValueError(f"the table has {self.input_count} inputs and {self.output_count} outputs")
        self.attached = None
        for tensor in range(len(arrays)):
            if not self.bind(tensor, arrays[tensor]):
                if tensor >= self.input_count:
                    raise ValueError("an output must be aligned and C-contiguous")
                arrays[tensor] = arrays[tensor].copy()
                self.bind(tensor, arrays[tensor])
        self.attached = arrays

    def rerun(self):
        """Run on the attached arrays."""
        if self.attached is None:
            raise ValueError("no arrays are attached")
        self.execute(NULL)

    cdef int bind(self, Py_ssize_t tensor, array) except -1:
        """Point a tensor at an array, which the caller keeps alive. Returns whether kernels can use it as it is."""
        cdef Py_buffer view
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES | (PyBUF_WRITABLE if tensor >= self.input_count else 0))
        self.tensors[tensor] = <char*>view.buf
        cdef Py_ssize_t size = view.len
        cdef bint usable = PyBuffer_IsContiguous(&view, b"C") and <size_t>view.buf % min(view.itemsize, 4) == 0
        PyBuffer_Release(&view)
        if size != self.tensor_bytes[tensor]:
            raise ValueError(f"tensor {tensor} has {size} bytes, and was planned with {self.tensor_bytes[tensor]}")
        return usable

    cdef int execute(self, double* seconds) except -1:
        cdef Py_ssize_t outcome
        with nogil:
            outcome = self.run_steps(seconds)
        return self.fail(outcome) if outcome else 0

    cdef int fail(self, Py_ssize_t outcome) except -1:
        """Raise for a nonzero outcome of `run_steps`."""
        if outcome == INTERRUPTED:
            raise interruptions.pop()
        raise self.faults[outcome - 1]()

    cdef Py_ssize_t run_steps(self, double* seconds) noexcept nogil:
        """Returns 0, INTERRUPTED, or one more than the number of the step that objected to its data."""
        cdef Py_ssize_t index, outcome = 0
        cdef Step* step
        cdef Job* job
        cdef int fault
        cdef double start = 0
        for index in range(self.link_count):
            self.operands[self.links[3 * index]] = self.tensors[self.links[3 * index + 1]] + self.links[3 * index + 2]
        cdef Team* team = borrow_team(self.threads)
        cdef uint64_t callers_mode = float_mode()
        set_float_mode(callers_mode | FLUSH_DENORMALS)
        for index in range(self.step_count):
            step = <Step*>self.steps + index
            job = &step.job
            if seconds:
                start = now()
            if team and job.tasks > 1:
                fault = run_together(team, job)
            else:
                fault = job.function(job.parameters, job.operands, 0, job.units, job.scratch)
            if seconds:
                seconds[index] = now() - start
            if fault or step.checks_signals and interrupted(callers_mode):
                outcome = index + 1 if fault else INTERRUPTED
                break
        set_float_mode(callers_mode)
        if team:
            atomic_write(&team.busy, 0)
        return outcome
