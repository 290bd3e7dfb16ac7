from libc.stdint cimport int64_t

from armpy._kernels.arena cimport Arena
from armpy._kernels.sizes cimport Sizes
from armpy._kernels.table cimport Table, TensorRecord


cdef class Runner:
    cdef Table table
    cdef readonly Sizes sizes
    cdef public Arena arena
    cdef object fault
    cdef void* schedule
    cdef const TensorRecord* records
    cdef char** tensors
    cdef Py_ssize_t* tensor_operands
    cdef Py_ssize_t tensor_operand_count
    cdef char* arena_start
    cdef bint is_shaped

    cdef int reshape(self) noexcept nogil
    cdef Py_ssize_t needed_bytes(self) noexcept nogil
    cdef Py_ssize_t updated_input(self, Py_ssize_t target) noexcept nogil
    cdef bint may_overwrite(self, Py_ssize_t source, Py_ssize_t target) noexcept nogil
    cdef int run_steps(self, double* seconds) noexcept nogil
    cdef object failure(self, int outcome)
