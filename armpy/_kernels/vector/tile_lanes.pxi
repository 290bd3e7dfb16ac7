# A tile's steps on NEON, whose multiplies take an input from one lane of a register, with no broadcast.
#
# Each row has a register for its inputs, and loads come well before their uses: an in-order core waits for them.


cdef inline void add_word_by_lane(
    Arithmetic arithmetic, int rows, int vectors, const char** sources, Py_ssize_t offset, vi32* weights, vi32* sums
) noexcept nogil:
    cdef vi32 inputs[MOST_ROWS]
    cdef int row, half, vector, index, halves = 2 if inputs_per_lane(arithmetic) == 2 else 1
    for row in range(rows):
        inputs[row] = load_first_lane(sources[row] + offset)
    for vector in range(vectors if halves == 2 else 0):
        weights[vector] = halves_apart(weights[vector])
    for half in range(halves):
        for row in range(rows):
            for vector in range(vectors):
                index = row * vectors + vector
                if halves == 2:
                    sums[index] = multiply_add_i16_by_half(sums[index], inputs[row], half, weights[vector])
                else:
                    sums[index] = accumulate_by_lane(arithmetic, sums[index], inputs[row], 0, weights[vector])


cdef inline vi32 accumulate_by_lane(
    Arithmetic arithmetic, vi32 sums, vi32 inputs, int lane, vi32 weights
) noexcept nogil:
    if is_float(arithmetic):
        return multiply_add_by_lane(sums, inputs, lane, weights)
    return dot_i8_by_lane(sums, inputs, lane, weights)


cdef inline Py_ssize_t adjacent_words(Arithmetic arithmetic, int rows, const GemmArgs* args) noexcept nogil:
    """How many of the first words come in adjacent fours. In int16 the multiplies hide the loads anyway."""
    cdef const int32_t* offsets = args.offsets
    cdef const int32_t* end = offsets + (args.depth & ~3)
    if not HAS_BY_LANE or rows <= 2 or not (arithmetic == FMA_F32 or arithmetic == DOT_I8):
        return 0
    while offsets != end and offsets[1] - offsets[0] == offsets[2] - offsets[1] == offsets[3] - offsets[2] == 4:
        offsets += 4
    return offsets - args.offsets


cdef inline const char* add_adjacent_words(
    Arithmetic arithmetic, int rows, int vectors, const GemmArgs* args, const char** sources, Py_ssize_t depth,
    vi32* sums, const char* ahead, Py_ssize_t ahead_stride
) noexcept nogil:
    """Four words a turn, with one load for each row."""
    cdef vi32 inputs[MOST_ROWS]
    cdef vi32 weights[MOST_VECTORS]
    cdef vi32 current
    cdef const char* place = args.weights
    cdef const int32_t* offsets = args.offsets
    cdef const int32_t* end = offsets + depth
    cdef int row, lane, vector, index
    while offsets != end:
        for index in range(vectors):
            weights[index] = load(place + index * VECTOR_BYTES)
        for row in range(rows):
            inputs[row] = load(sources[row] + offsets[0])
        prefetch(ahead)
        prefetch(ahead + ahead_stride)
        for lane in range(4):
            place += vectors * VECTOR_BYTES
            for vector in range(vectors):
                current = weights[vector]
                for index in range(vectors if vector == vectors - 1 and lane < 3 else 0):
                    weights[index] = load(place + index * VECTOR_BYTES)
                for row in range(rows):
                    index = row * vectors + vector
                    sums[index] = accumulate_by_lane(arithmetic, sums[index], inputs[row], lane, current)
        offsets, ahead = offsets + 4, ahead + 2 * ahead_stride
    return ahead
