from libc.stdint cimport int64_t

cdef struct Linear:
    # scale * registers[term] + offset. Register 0 holds zero.
    int64_t term, scale, offset

cdef struct Instruction:
    int operation
    Linear a, b

cdef struct Term:
    int64_t example
    double low, high


cdef class Trace:
    cdef Instruction* instructions
    cdef Term* terms
    cdef Py_ssize_t count, capacity
    cdef int64_t* expected
    cdef char* varies
    cdef Py_ssize_t input_count
    cdef dict known, origins
    cdef readonly list inputs
    cdef readonly bint is_symbolic, is_closed

    cdef int64_t append(self, int operation, Linear a, Linear b, Term term) except -1
    cdef Py_ssize_t run(self, const int64_t* inputs, Py_ssize_t count, int64_t* registers) noexcept nogil


cdef class Size:
    cdef Trace trace
    cdef Linear form


cdef class Sizes:
    cdef readonly Trace trace
    cdef int64_t* registers


cdef inline int64_t value_of(Linear form, const int64_t* registers) noexcept nogil:
    return form.scale * registers[form.term] + form.offset
