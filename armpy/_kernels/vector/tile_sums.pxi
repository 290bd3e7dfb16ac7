# The inner loops of a register tile.

include "tile_lanes.pxi"
include "tile_pipeline.pxi"


cdef inline void add_product(
    Arithmetic arithmetic, int index, vi32 inputs, vi32 weights, vi32* sums, vf32* float_sums
) noexcept nogil:
    if is_float(arithmetic):
        float_sums[index] = add_in_place(float_sums[index], as_f32(inputs), as_f32(weights))
    else:
        sums[index] = accumulate(arithmetic, sums[index], inputs, weights)


cdef inline void add_halved_word(
    Arithmetic arithmetic, int rows, int vectors, const char** sources, Py_ssize_t offset, const char* place,
    vi32* sums, vf32* float_sums
) noexcept nogil:
    """The last vector is at most half full, so each even row's holds the next row's too."""
    cdef vi32 weights[MOST_VECTORS]
    cdef vi32 word, even = splat_i32(0), halves = load_half_twice(place + (vectors - 1) * VECTOR_BYTES)
    cdef int row, vector
    for vector in range(vectors - 1):
        weights[vector] = load(place + vector * VECTOR_BYTES)
    for row in range(rows):
        word = splat_word(sources[row] + offset)
        KEEP_IN_REGISTER(word)
        for vector in range(vectors - 1):
            add_product(arithmetic, row * vectors + vector, word, weights[vector], sums, float_sums)
        if row % 2:
            add_product(arithmetic, row * vectors - 1, join_halves(even, word), halves, sums, float_sums)
        elif row == rows - 1:
            add_product(arithmetic, rows * vectors - 1, word, halves, sums, float_sums)
        even = word


cdef inline void add_pairs(
    Arithmetic arithmetic, int rows, int vectors, const char** sources, Py_ssize_t offset, const char* place, vi32* sums
) noexcept nogil:
    """Four inputs, whose weights are a word of bytes or two words of int16."""
    cdef vi32 first_weights[MOST_VECTORS]
    cdef vi32 second_weights[MOST_VECTORS]
    cdef vi32 first, second
    cdef int row, vector, index
    for vector in range(vectors):
        first = load(place + vector * VECTOR_BYTES)
        KEEP_IN_REGISTER(first)
        if arithmetic == DOT_PAIRED_I16:
            first, second = byte_of_halves(first, False), byte_of_halves(first, True)
        else:
            second = load(place + (vectors + vector) * VECTOR_BYTES)
            KEEP_IN_REGISTER(second)
        first_weights[vector], second_weights[vector] = first, second
    for row in range(rows):
        first, second = splat_word(sources[row] + offset), splat_word(sources[row] + offset + 4)
        for vector in range(vectors):
            index = row * vectors + vector
            sums[index] = accumulate(
                DOT_I16, sums[index], add_i16(first, second_weights[vector]), add_i16(second, first_weights[vector])
            )


cdef inline void add_word(
    Arithmetic arithmetic, int rows, int vectors, bint halved, const char** sources, Py_ssize_t offset,
    const char* place, vi32* sums, vf32* float_sums
) noexcept nogil:
    cdef vi32 weights[MOST_VECTORS]
    cdef vf32 float_weights[MOST_VECTORS]
    cdef vi32 inputs = splat_i32(0)
    cdef vf32 float_inputs = splat(0)
    cdef int row, vector, index
    if arithmetic == DOT_PAIRED_I16:
        add_pairs(arithmetic, rows, vectors, sources, offset, place, sums)
        return
    if halved:
        add_halved_word(arithmetic, rows, vectors, sources, offset, place, sums, float_sums)
        return
    for vector in range(vectors):
        if arithmetic == FMA_F32:
            float_weights[vector] = load_f32(place + vector * VECTOR_BYTES, LANES)
        elif arithmetic == FMA_F16_WEIGHTS:
            float_weights[vector] = load_f16(place + vector * word_weight_bytes(arithmetic))
        elif arithmetic == DOT_I16_I8_WEIGHTS:
            weights[vector] = i16_as_i32(load_i8_as_i16(place + vector * word_weight_bytes(arithmetic)))
        else:
            weights[vector] = load(place + vector * VECTOR_BYTES)
    if HAS_BY_LANE and arithmetic != DOT_BF16:
        for vector in range(vectors if is_float(arithmetic) else 0):
            weights[vector] = as_i32(float_weights[vector])
        add_word_by_lane(arithmetic, rows, vectors, sources, offset, place, weights, sums)
        return
    for row in range(rows):
        if is_float(arithmetic):
            float_inputs = splat((<const float*>(sources[row] + offset))[0])
        else:
            inputs = splat_word(sources[row] + offset)
        for vector in range(vectors):
            index = row * vectors + vector
            if is_float(arithmetic) and vectors == 1:  # the broadcast becomes part of the instruction
                float_sums[index] = multiply_add(float_inputs, float_weights[vector], float_sums[index])
            elif is_float(arithmetic):
                float_sums[index] = add_in_place(float_sums[index], float_inputs, float_weights[vector])
            elif arithmetic == DOT_BF16:
                sums[index] = dot_bf16(sums[index], inputs, weights[vector])
            else:
                sums[index] = accumulate(arithmetic, sums[index], inputs, weights[vector])


cdef inline const char* add_words(
    Arithmetic arithmetic, int rows, int vectors, bint halved, const char** sources, const int32_t* offsets,
    Py_ssize_t depth, const char* place, vi32* sums, vf32* float_sums, const char* ahead, Py_ssize_t ahead_stride
) noexcept nogil:
    """Two words a turn, since the loop's own instructions compete with the arithmetic for the decoder."""
    cdef const int32_t* last = offsets + depth
    cdef int line, size = vectors * word_weight_bytes(arithmetic)
    if HAS_BY_LANE and is_pipelined(arithmetic, rows, vectors):
        return add_words_pipelined(arithmetic, rows, vectors, sources, offsets, depth, place, sums, ahead, ahead_stride)
    if depth & 1 and arithmetic != DOT_PAIRED_WORDS:
        add_word(arithmetic, rows, vectors, halved, sources, offsets[0], place, sums, float_sums)
        place, offsets = place + size, offsets + 1
    while offsets != last:
        # This branch comes first, or Clang moves the products past it, away from their loads.
        if rows > 2 and lines_ahead(vectors) > 1 and unlikely(ahead_stride > 64):
            for line in range(1, lines_ahead(vectors)):
                prefetch(ahead + 64 * line)
        if arithmetic == DOT_PAIRED_WORDS:
            add_pairs(arithmetic, rows, vectors, sources, offsets[0], place, sums)
        else:
            add_word(arithmetic, rows, vectors, halved, sources, offsets[0], place, sums, float_sums)
            add_word(arithmetic, rows, vectors, halved, sources, offsets[1], place + size, sums, float_sums)
        if rows > 2:
            prefetch(ahead)
            ahead += ahead_stride
        else:
            for line in range(divide_up(2 * size, 64)):
                prefetch_to_l1(place + STREAM_DISTANCE + 64 * line)
        place, offsets = place + 2 * size, offsets + 2
    return ahead


cdef inline void sum_words(
    Arithmetic arithmetic, int rows, int vectors, bint halved, const GemmArgs* args, Py_ssize_t first_row,
    Py_ssize_t adjacent, const char** sources, vi32* totals, const char* ahead, Py_ssize_t ahead_stride
) noexcept nogil:
    cdef vi32 sums[MOST_SUMS]  # apart from the totals, which the compiler may keep in memory
    cdef vf32 float_sums[MOST_SUMS]
    cdef Py_ssize_t done = args.depth_i8 if arithmetic == DOT_MIXED else adjacent
    cdef int index
    for index in range(rows * vectors):
        sums[index] = load(args.bias + index % vectors * VECTOR_BYTES)
        if halved and index % vectors == vectors - 1:
            sums[index] = load_half_twice(args.bias + index % vectors * VECTOR_BYTES)
        if arithmetic in (DOT_PAIRED_I16, DOT_PAIRED_WORDS):
            sums[index] += splat_word(args.row_terms + first_row + index // vectors)
        float_sums[index] = as_f32(sums[index])
    if adjacent:
        ahead = add_adjacent_words(arithmetic, rows, vectors, args, sources, adjacent, sums, ahead, ahead_stride)
    if arithmetic == DOT_MIXED:
        ahead = add_words(
            DOT_I8, rows, vectors, halved, sources, args.offsets, done, args.weights, sums, float_sums, ahead,
            ahead_stride
        )
        for index in range(rows):  # widened pixels lie twice as far apart
            sources[index] += args.pixels[first_row + index]
    add_words(
        DOT_I16 if arithmetic == DOT_MIXED else arithmetic, rows, vectors, halved, sources, args.offsets + done,
        args.depth - done, args.weights + done * vectors * VECTOR_BYTES, sums, float_sums, ahead, ahead_stride
    )
    for index in range(rows * vectors):
        totals[index] = as_i32(float_sums[index]) if is_float(arithmetic) and not HAS_BY_LANE else sums[index]
        if halved and index % (2 * vectors) == 2 * vectors - 1:
            totals[index] = as_i32(swap_lanes(as_f32(totals[index - vectors]), LANES // 2))


cdef inline void sum_matrices(
    int rows, int vectors, const GemmArgs* args, const char** sources, vi32* sums
) noexcept nogil:
    """Each accumulator holds two rows by two columns until the end."""
    cdef vi32 squares[MOST_SUMS]
    cdef vi32 inputs[MOST_ROWS]
    cdef vi32 weights, left, right
    cdef const char* place = args.weights
    cdef Py_ssize_t k, offset
    cdef int pair, row, half, vector, pairs = (rows + 1) // 2
    for half in range(pairs * 2 * vectors):
        squares[half] = splat_i32(0)
    for k in range(args.depth):
        offset = args.offsets[k]
        for pair in range(pairs):
            inputs[pair] = load_two_rows(sources[2 * pair] + offset, sources[min(2 * pair + 1, rows - 1)] + offset)
        for half in range(2 * vectors):
            weights = load(place + half * VECTOR_BYTES)
            for pair in range(pairs):
                squares[half * pairs + pair] = dot_matrix(squares[half * pairs + pair], inputs[pair], weights)
        place += 2 * vectors * VECTOR_BYTES
    for row in range(rows):
        for vector in range(vectors):
            left, right = squares[2 * vector * pairs + row // 2], squares[(2 * vector + 1) * pairs + row // 2]
            sums[row * vectors + vector] = load(args.bias + vector * VECTOR_BYTES) + (
                high_halves(left, right) if row % 2 else low_halves(left, right)
            )
