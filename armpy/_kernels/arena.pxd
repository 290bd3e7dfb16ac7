cdef struct Lifetime:
    Py_ssize_t size, first, last  # the first and last steps that use a buffer. A first of -1 is never.
    Py_ssize_t offset


cdef class Arena:
    cdef object allocate, memory
    cdef char* start
    cdef readonly Py_ssize_t size, capacity

    cdef int reserve(self, Py_ssize_t size) except -1


cdef Py_ssize_t place_buffers(
    Lifetime* buffers, Py_ssize_t count, Py_ssize_t steps, Py_ssize_t alignment
) noexcept nogil
