# A tile's steps on NEON, whose multiplies take an input from one lane of a register, with no broadcast.
#
# Each row has a register for its inputs, and loads come well before their uses: an in-order core waits for them.


cdef inline void add_word_by_lane(
    Arithmetic arithmetic, int rows, int vectors, const char** sources, Py_ssize_t offset, const char* place,
    vi32* weights, vi32* sums
) noexcept nogil:
    cdef vi32 inputs[MOST_ROWS]
    cdef int row, index
    if inputs_per_lane(arithmetic) == 2:
        add_i16_by_half(arithmetic, rows, vectors, sources, offset, place, weights, sums)
        return
    for row in range(rows):
        inputs[row] = load_first_lane(sources[row] + offset)
    for index in range(rows * vectors):
        sums[index] = accumulate_by_lane(arithmetic, sums[index], inputs[index // vectors], 0, weights[index % vectors])


cdef inline void add_i16_by_half(
    Arithmetic arithmetic, int rows, int vectors, const char** sources, Py_ssize_t offset, const char* place,
    vi32* weights, vi32* sums
) noexcept nogil:
    """A load parts the halves of two vectors' words. Widened weights, and an odd last vector, take a shuffle."""
    cdef vi32 inputs[MOST_ROWS]
    cdef int half, index, vector, paired = 0 if has_narrow_weights(arithmetic) else vectors & ~1
    for vector in range(0, paired, 2):
        load_halves_apart(place + vector * VECTOR_BYTES, vector // 2, weights + vector)
    for index in range(rows):
        inputs[index] = load_i16_word(sources[index] + offset, index)
    for vector in range(paired, vectors):
        weights[vector] = halves_apart(weights[vector])
    for half in range(2):
        for index in range(rows * vectors):
            vector = index % vectors
            sums[index] = multiply_add_i16_by_half(
                sums[index], inputs[index // vectors], half,
                weights[(vector & ~1) + half if vector < paired else vector], vector & 1 if vector < paired else half
            )


cdef inline vi32 accumulate_by_lane(
    Arithmetic arithmetic, vi32 sums, vi32 inputs, int lane, vi32 weights
) noexcept nogil:
    if is_float(arithmetic):
        return multiply_add_by_lane(sums, inputs, lane, weights)
    return dot_i8_by_lane(sums, inputs, lane, weights)


cdef inline bint loads_matter(Arithmetic arithmetic, int rows) noexcept nogil:
    """In int16 the multiplies hide them, and few rows wait for memory."""
    return rows > 2 and (arithmetic == FMA_F32 or arithmetic == DOT_I8)


cdef inline Py_ssize_t adjacent_words(Arithmetic arithmetic, int rows, const GemmArgs* args) noexcept nogil:
    """How many of the first words come in adjacent fours."""
    cdef const int32_t* offsets = args.offsets
    cdef const int32_t* end = offsets + (args.depth & ~3)
    if not (HAS_BY_LANE and loads_matter(arithmetic, rows)):
        return 0
    while offsets != end and offsets[1] - offsets[0] == offsets[2] - offsets[1] == offsets[3] - offsets[2] == 4:
        offsets += 4
    return offsets - args.offsets


cdef inline void add_lane(
    Arithmetic arithmetic, int rows, int vectors, int lane, const vi32* inputs, vi32* weights, const char* following,
    vi32* sums
) noexcept nogil:
    """The `following` lane's weights take the place of this one's, before its last multiplies.

    The loops are not nested: GCC would unroll those too late to keep the sums in registers.
    """
    cdef vi32 last = weights[vectors - 1]
    cdef int index, place
    for index in range(rows * (vectors - 1)):
        place = index % rows * vectors + index // rows
        sums[place] = accumulate_by_lane(arithmetic, sums[place], inputs[index % rows], lane, weights[index // rows])
    if lane < 3:
        for index in range(vectors):
            weights[index] = load(following + index * VECTOR_BYTES)
    for index in range(rows):
        place = (index + 1) * vectors - 1
        sums[place] = accumulate_by_lane(arithmetic, sums[place], inputs[index], lane, last)


cdef inline const char* add_adjacent_words(
    Arithmetic arithmetic, int rows, int vectors, const GemmArgs* args, const char** sources, Py_ssize_t depth,
    vi32* sums, const char* ahead, Py_ssize_t ahead_stride
) noexcept nogil:
    """Four words a turn, with one load for each row."""
    cdef vi32 inputs[MOST_ROWS]
    cdef vi32 weights[MOST_VECTORS]
    cdef const char* place = args.weights
    cdef const int32_t* offsets = args.offsets
    cdef const int32_t* end = offsets + depth
    cdef int row, lane, index, size = vectors * VECTOR_BYTES
    while offsets != end:
        for index in range(vectors):
            weights[index] = load(place + index * VECTOR_BYTES)
        for row in range(rows):
            inputs[row] = load(sources[row] + offsets[0])
        prefetch(ahead)
        prefetch(ahead + ahead_stride)
        for lane in range(4):
            add_lane(arithmetic, rows, vectors, lane, inputs, weights, place + (lane + 1) * size, sums)
        place, offsets, ahead = place + 4 * size, offsets + 4, ahead + 2 * ahead_stride
    return ahead
