# What a kernel is: a signature in `signatures`, and two functions.

from libc.stdlib cimport free, malloc

include "structs.pxi"

cdef struct Blocking:
    # Given:
    Py_ssize_t threads, l2_bytes
    double work_per_thread
    # Found by `reshape`:
    Py_ssize_t units, most_tasks, scratch
    double work  # an estimate, in vector operations
    bint by_rows  # cleared if the units do not follow the step's Rows
    char* tables
    Py_ssize_t table_capacity

# `reshape` is called for each new shape, on a fresh copy of the parameters and with only the constant operands set.
# It fills in the derived fields, the tables and the blocking, and returns nonzero if there is no memory for them.
ctypedef int (*reshape_function)(void* parameters, char** operands, Blocking* blocking) noexcept nogil

# `run` does units `begin` to `end` of a step, and returns nonzero if the data is at fault.
# Units are independent, so that any split among threads gives the same bits. `scratch` is the thread's own,
# 64-byte aligned, and holds nothing between calls.
ctypedef int (*kernel_function)(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil


cdef inline tuple kernel(reshape_function reshape, kernel_function run, Py_ssize_t size):
    """An entry of a module's KERNELS."""
    return <size_t>reshape, <size_t>run, size


cdef inline int cut(Blocking* blocking, Py_ssize_t units, double work, Py_ssize_t scratch) noexcept nogil:
    blocking.units, blocking.work, blocking.scratch = units, work, scratch
    return 0


cdef inline char* reserve_tables(Blocking* blocking, Py_ssize_t size) noexcept nogil:
    """The step's own memory until its next reshape, or NULL."""
    if size >= blocking.table_capacity:
        free(blocking.tables)
        blocking.tables = <char*>malloc(size + 1)
        blocking.table_capacity = size + 1 if blocking.tables else 0
    return blocking.tables


cdef inline Py_ssize_t threads_for(const Blocking* blocking, double work) noexcept nogil:
    return <Py_ssize_t>max(min(<double>blocking.threads, work / blocking.work_per_thread), 1.0)


cdef inline Py_ssize_t divide_up(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t size, Py_ssize_t multiple) noexcept nogil:
    return divide_up(size, multiple) * multiple


cdef inline Py_ssize_t even_share(Py_ssize_t remaining, Py_ssize_t most) noexcept nogil:
    """The size of the next piece, when `remaining` is cut into as few and as equal pieces as `most` allows."""
    return remaining if remaining <= most else divide_up(remaining, divide_up(remaining, most))
