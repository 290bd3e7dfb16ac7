cimport cython


@cython.final
cdef class CallGuard:
    cdef object error
    cdef str name
    cdef long owner, runner
    cdef size_t forks_at_entry
    cdef bint collided
    cdef dict writers  # by tensor, the thread that set it last
    cdef dict overwritten  # by thread, the tensors that it set and that another has set since
    cdef set read  # the tensors read since the latest run
    cdef dict overrun  # by thread, the tensors read from its latest run before another thread's replaced them

    cdef int enter(self) except -1
    cpdef writing(self, tensor)
    cpdef running(self)
    cpdef reading(self, tensor)
    cdef race(self, str problem)


@cython.final
cdef class MemoryClaim:
    cdef object inputs, outputs, error
    cdef long thread
    cdef list read, written  # address ranges, found only when two claims meet

    cdef enter(self)
    cdef release(self)
    cdef bint conflicts_with(self, MemoryClaim other) except -1
