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


def pack_bfloat16(matrix, bint by_column, Py_ssize_t first, Py_ssize_t end, room):
    """The panels of a range of columns, from [column][input] or its transpose. Returns whether no bit was lost."""
    cdef Array2d filters = as_2d(matrix), packed = as_2d(room)
    cdef Py_ssize_t depth = filters.columns if by_column else filters.rows, pitch = 4 * filters.columns, done, column
    cdef Py_ssize_t column_step = pitch if by_column else 4, input_step = 4 if by_column else pitch
    cdef Py_ssize_t together = LANES if by_column else end - first  # so that the source is read in order
    cdef unsigned lost = 0
    end = min(end, filters.rows if by_column else filters.columns)
    if depth % 2 or filters.itemsize != 4:
        raise ValueError("the filters need float32 and an even depth")
    if packed.rows < 2 * depth * round_up(end, PANEL_COLUMNS):
        raise ValueError("there is no room for the panels")
    with nogil:
        while first < end and not lost:
            for done in range(divide_up(depth, LANES)):
                column = first
                while column < min(first + together, end):
                    lost |= pack_square(
                        filters.data + column * column_step + done * LANES * input_step, pitch, by_column,
                        end - column, depth - done * LANES,
                        packed.data + 2 * PANEL_COLUMNS * (column // PANEL_COLUMNS * depth + done * LANES)
                        + 4 * (column % PANEL_COLUMNS)
                    )
                    column += LANES
            first += together
    return not lost
