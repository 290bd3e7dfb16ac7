# A walk over up to four strided arrays at once. The kernel's own loops cover the last two axes.

cdef enum:
    WALK_RANK = 18

cdef struct Walk:
    int rank  # at least 2
    Py_ssize_t extents[WALK_RANK]
    Py_ssize_t strides[4][WALK_RANK]  # in bytes

cdef struct Patch:
    # Some rows of the next-to-last axis, or a part of one row.
    char* places[4]
    Py_ssize_t pitches[4]
    Py_ssize_t rows, columns


cdef Walk make_walk(extents, strides) except *:
    cdef Walk walk
    memset(&walk, 0, sizeof(walk))
    if not 2 <= len(extents) <= WALK_RANK or len(strides) > 4:
        raise ValueError(f"a walk has 2 to {WALK_RANK} axes and up to four arrays")
    walk.rank = len(extents)
    for axis in range(walk.rank):
        walk.extents[axis] = extents[axis]
        for array in range(len(strides)):
            walk.strides[array][axis] = strides[array][axis]
    return walk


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
