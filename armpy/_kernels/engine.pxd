cdef class Runner:
    cdef void* steps
    cdef Py_ssize_t step_count
    cdef char** operands
    cdef Py_ssize_t* links
    cdef Py_ssize_t link_count
    cdef char** tensors
    cdef Py_ssize_t* tensor_bytes
    cdef readonly Py_ssize_t input_count, output_count
    cdef char* scratch
    cdef Py_ssize_t scratch_bytes
    cdef int threads
    cdef object kept
    cdef list faults
    cdef list attached

    cpdef attach(self, inputs, outputs)
    cdef Py_ssize_t run_steps(self, double* seconds) noexcept nogil
    cdef int execute(self, double* seconds) except -1
    cdef int fail(self, Py_ssize_t outcome) except -1
    cdef int bind(self, Py_ssize_t tensor, array) except -1
