# Where each pick of a scatter reads and writes. The module names its kernel's struct `Scattering`.

include "indices.pxi"

cdef enum:
    SKIPPED = -1
    STRAY = -2


cdef inline Py_ssize_t source_row(const Scattering* job, const char* rows, Py_ssize_t pick) noexcept nogil:
    """Or STRAY."""
    if not rows:
        return pick
    cdef int64_t row = index_at(rows, job.index_bytes, pick)
    return row if 0 <= row < job.row_count else STRAY


cdef inline Py_ssize_t target_row(
    const Scattering* job, const char* indices, Py_ssize_t depth, Py_ssize_t pick
) noexcept nogil:
    """Or SKIPPED, or STRAY."""
    cdef Py_ssize_t axis, row = 0
    cdef int64_t index
    for axis in range(depth):
        index = index_at(indices, job.index_bytes, pick * depth + axis)
        if <size_t>index >= <size_t>job.bounds[axis]:
            return SKIPPED if index < 0 and job.skips_negative else STRAY
        row = row * job.bounds[axis] + index
    return row
