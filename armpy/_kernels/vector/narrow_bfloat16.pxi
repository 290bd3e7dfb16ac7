# Float32 weights whose low halves are all zero, as they are in a model that was trained in bfloat16. Their panels have
# one block and no scales, and a run is the high halves of two weights.


cdef inline unsigned pack_square(
    const char* source, Py_ssize_t pitch, bint by_column, Py_ssize_t columns, Py_ssize_t inputs, char* target
) noexcept nogil:
    """For up to a vector of columns and of inputs. Returns nonzero if a low half is not zero."""
    cdef vi32 square[LANES]
    cdef vi32 all_bits = splat_i32(0)
    cdef Py_ssize_t lines = columns if by_column else inputs
    cdef int lane
    for lane in range(LANES):
        square[lane] = as_i32(load_f32(source + min(lane, lines - 1) * pitch, inputs if by_column else columns))
        all_bits |= square[lane]
    if by_column:
        transpose_square(square)
    for lane in range(LANES // 2):
        if 2 * lane < inputs:
            store(target + lane * VECTORS * VECTOR_BYTES, (square[2 * lane] >> 16) & 0xffff | square[2 * lane + 1])
    return nonzero_lanes(all_bits & 0xffff)


def pack_bfloat16(const float[:, :] filters, uint8_t[::1] packed):
    """From [column][input], with either axis dense and an even depth. Returns whether no bit was lost."""
    cdef Py_ssize_t columns = filters.shape[0], depth = filters.shape[1], first = 0, done, column
    cdef bint by_column = filters.strides[1] == 4
    cdef Py_ssize_t together = LANES if by_column else columns  # so that the source is read in order
    cdef unsigned lost = 0
    if depth % 2 or not (by_column or filters.strides[0] == 4):
        raise ValueError("the filters need a dense axis and an even depth")
    if len(packed) < 2 * depth * round_up(columns, PANEL_COLUMNS):
        raise ValueError("there is no room for the panels")
    with nogil:
        while first < columns and not lost:
            for done in range(divide_up(depth, LANES)):
                column = first
                while column < min(first + together, columns):
                    lost |= pack_square(
                        <const char*>&filters[column, done * LANES], filters.strides[not by_column], by_column,
                        columns - column, depth - done * LANES,
                        <char*>&packed[
                            2 * PANEL_COLUMNS * (column // PANEL_COLUMNS * depth + done * LANES)
                            + 4 * (column % PANEL_COLUMNS)
                        ]
                    )
                    column += LANES
            first += together
    return not lost
