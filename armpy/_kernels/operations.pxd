from armpy._kernels.slots cimport Outcome, Slot


cdef class Operation:
    cdef object error

    cdef bint bind(self, dict state, dict shared) except -1
    cdef void fit(self, const Slot* source, Slot* target) noexcept nogil
    cdef Outcome run(self, const Slot* source, const Slot* other, Slot* target) noexcept nogil
