from libc.stdint cimport int64_t

from armpy._kernels.arena cimport Arena
from armpy._kernels.slots cimport Outcome, Slot
from armpy._kernels.table cimport TensorRecord

cdef struct Output:
    Py_ssize_t slot
    char* data  # the caller's memory, and what it holds
    TensorRecord form
    bint is_apart  # from all inputs and other outputs
    Py_ssize_t replaces  # the one input that has the same memory, or -1
    bint is_filled
    bint has_strings  # which `complete` delivers, since the array must own them

cdef enum Kind:
    RUN
    COPY
    SWAP
    JUMP
    OPERATE

cdef struct Instruction:
    Kind kind
    void* runner  # or the Operation
    bint is_fitted
    Py_ssize_t destination, match  # of a jump
    Py_ssize_t input_count, tensor_count
    Py_ssize_t* slots  # the inputs, then the outputs
    Py_ssize_t* roles  # for an input, the bytes of an element if its contents are in the key; else an output's number
    Py_ssize_t* spent  # for each input, whether an output may take its memory
    int64_t* key
    Py_ssize_t key_count, key_capacity


cdef class Call:
    cdef Slot* slots
    cdef Output* outputs
    cdef Instruction* code
    cdef Py_ssize_t slot_count, input_count, output_count, instruction_count, fixed_count
    cdef list planners, runners, output_types, held, reads, writes, prerequisites
    cdef list snapshots  # for each input, if it has strings. None for a call with no strings at its edges.
    cdef dict state
    cdef list bound_state  # its keys and values in turn, while the variables stay bound to them
    cdef object adopt, error
    cdef Arena arena
    cdef bint has_moved, has_new_shapes, is_abandoned

    cdef int release(self) except -1
    cdef void point_input(self, Py_ssize_t number, char* data, const TensorRecord* form) noexcept nogil
    cdef void point_output(self, Py_ssize_t number, char* data, const TensorRecord* form) noexcept nogil
    cdef int bind_input(self, Py_ssize_t number, array) except -1
    cdef int bind_output(self, Py_ssize_t number, array) except -1
    cdef int bind_state(self) except -1
    cdef int deliver_strings(self) except -1
    cdef Outcome fit(self, Py_ssize_t number) noexcept nogil
    cdef Outcome plan(self, Py_ssize_t number) noexcept
    cdef Outcome fit_known(self, bint has_data) noexcept
    cdef Outcome reserve(self, Py_ssize_t size) noexcept
    cdef Outcome out_of_memory(self) noexcept
    cdef void find_overlaps(self) noexcept nogil
    cdef bint is_direct(self, const Output* output, Py_ssize_t number, Py_ssize_t position) noexcept nogil
    cdef Outcome run_stage(self, Py_ssize_t number) noexcept nogil
    cdef Outcome operate(self, const Instruction* instruction) noexcept nogil
    cdef Outcome jump(self, Py_ssize_t* number, double* deadline) noexcept nogil
    cdef Outcome execute(self) noexcept nogil
    cdef int complete(self) except -1
    cdef object result(self, Py_ssize_t number)
    cdef object take_error(self)
