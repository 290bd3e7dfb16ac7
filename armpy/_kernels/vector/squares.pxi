# A square of 32-bit elements, with a vector for each row.


cdef inline void transpose_square(vi32* square) noexcept nogil:
    cdef int index, level
    for level in range(4):
        for index in range(LANES):
            if index | 1 << level < LANES and not index & 1 << level:
                trade_lanes(&square[index], &square[index | 1 << level], 1 << level)
