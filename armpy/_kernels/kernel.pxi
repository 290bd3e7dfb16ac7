from armpy._kernels.codes cimport *  # no-cython-lint

# What a kernel is. It does units `begin` to `end` of a step, and returns nonzero if the data is at fault.
# Units are independent, so that any split among threads gives the same bits. `scratch` is the thread's own,
# 64-byte aligned, and holds nothing between calls.
ctypedef int (*kernel_function)(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil


cdef inline tuple kernel(kernel_function function, const void* parameters, Py_ssize_t size):
    """A kernel as Python passes it to the engine: the function's address and a copy of its parameters."""
    return <size_t>function, (<const char*>parameters)[:size]


cdef inline Py_ssize_t divide_up(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t even_share(Py_ssize_t remaining, Py_ssize_t most) noexcept nogil:
    """The size of the next piece, when `remaining` is cut into as few and as equal pieces as `most` allows."""
    return remaining if remaining <= most else divide_up(remaining, divide_up(remaining, most))
