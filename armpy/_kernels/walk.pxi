# A walk over up to four strided arrays at once. The kernel's own loops cover the last two axes.

cdef struct Patch:
    # Some rows of the next-to-last axis, or a part of one row.
    char* places[4]
    Py_ssize_t pitches[4]
    Py_ssize_t rows, columns


cdef inline Py_ssize_t walk_length(const Walk* walk) noexcept nogil:
    cdef Py_ssize_t axis, count = 1
    for axis in range(walk.rank):
        count *= walk.extents[axis]
    return count


cdef inline Py_ssize_t offset_at(const Walk* walk, int array, Py_ssize_t index) noexcept nogil:
    """Of the element that is counted in row-major order."""
    cdef Py_ssize_t axis, offset = 0
    for axis in range(walk.rank - 1, -1, -1):
        offset += index % walk.extents[axis] * walk.strides[array][axis]
        index //= walk.extents[axis]
    return offset


cdef inline Patch patch_at(
    const Walk* walk, char** operands, int arrays, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    """The largest patch that starts at element `begin`, counted in row-major order, and stops by `end`."""
    cdef Patch patch
    cdef int last = walk.rank - 1, axis, array
    cdef Py_ssize_t index, remaining = begin
    patch.rows, patch.columns = min((end - begin) // walk.extents[last], walk.extents[last - 1]), walk.extents[last]
    for array in range(arrays):
        patch.places[array], patch.pitches[array] = operands[array], walk.strides[array][last - 1]
    axis = last
    while remaining:
        index = remaining % walk.extents[axis]
        remaining //= walk.extents[axis]
        for array in range(arrays):
            patch.places[array] += index * walk.strides[array][axis]
        if axis == last and index:
            patch.rows, patch.columns = 0, patch.columns - index
        elif axis == last - 1:
            patch.rows = min(patch.rows, walk.extents[axis] - index)
        axis -= 1
    if patch.rows == 0:
        patch.rows, patch.columns = 1, min(patch.columns, end - begin)
    return patch
