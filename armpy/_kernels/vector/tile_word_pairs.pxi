# Tiles for panels of one vector, whose words come in adjacent pairs.
#
# The usual tile loads an input for each product, and so waits for its loads. Here one load serves two words, whose
# products lie in neighbouring lanes until the end. The weights are interleaved to match, as they are loaded.


cdef inline void multiply_pair_tile(
    Arithmetic arithmetic, int rows, int vectors, const GemmArgs* args, Py_ssize_t first_row
) noexcept nogil:
    """A row's sums take two vectors, or one if the panel is at most half full."""
    cdef vi32 sums[2 * MOST_ROWS]
    cdef vf32 float_sums[2 * MOST_ROWS]
    cdef vi32 totals[MOST_ROWS]
    cdef vi32 weights[2]
    cdef vi32 inputs, picks = (lane_numbers() >> 1) + (lane_numbers() & 1) * <int>LANES
    cdef vf32 first, second
    cdef const char* sources[MOST_ROWS]
    cdef const char* place = args.weights
    cdef const int32_t* offsets = args.offsets
    cdef const int32_t* end = offsets + args.depth
    cdef int row, vector, index
    for row in range(rows):
        sources[row] = args.source + args.pixels[first_row + row]
    for index in range(rows * vectors):
        sums[index], float_sums[index] = splat_i32(0), splat(0)
    while offsets != end:
        first, second = load_f32(place, LANES), load_f32(place + VECTOR_BYTES, LANES)
        for vector in range(vectors):
            weights[vector] = (
                as_i32(pick_lanes(first, second, picks)) if vectors == 1
                else zip_elements(as_i32(first), as_i32(second), 4, vector)
            )
        for row in range(rows):
            inputs = splat_word_pair(sources[row] + offsets[0])
            for vector in range(vectors):
                add_product(arithmetic, row * vectors + vector, inputs, weights[vector], sums, float_sums)
        place, offsets = place + 2 * VECTOR_BYTES, offsets + 2
    for index in range(rows * vectors):
        sums[index] = as_i32(float_sums[index]) if is_float(arithmetic) else sums[index]
    for row in range(rows):
        totals[row] = load(args.bias)
        first, second = as_f32(sums[row * vectors]), as_f32(sums[(row + 1) * vectors - 1])
        for index in range(2):
            picks = (lane_numbers() & 1) * 2 + (lane_numbers() & 2) * <int>(LANES // 2) + (lane_numbers() & -4)
            inputs = as_i32(pick_lanes(first, second, (2 * lane_numbers() if vectors == 1 else picks) + index))
            totals[row] = as_i32(as_f32(totals[row]) + as_f32(inputs)) if is_float(arithmetic) else totals[row] + inputs
    if not HAS_MASKS:  # partial stores are calls
        KEEP_IN_MEMORY(totals)
    store_tile(arithmetic, rows, 1, args, first_row, totals, args.columns)


cdef void multiply_pair_shape(
    Kind* kind, Width* width, Height* height, const GemmArgs* args, Py_ssize_t first_row
) noexcept nogil:
    multiply_pair_tile(<Arithmetic>(sizeof(Kind) - 1), sizeof(Height), sizeof(Width), args, first_row)


cdef inline void multiply_pair_rows(Kind* kind, Width* width, const GemmArgs* args) noexcept nogil:
    cdef Py_ssize_t done = 0
    while done < args.rows:
        if (VECTOR_REGISTERS > 16 or sizeof(Width) == 1) and args.rows - done >= 8:
            multiply_pair_shape(kind, width, <Eight*>NULL, args, done)
            done += 8
        elif VECTOR_REGISTERS == 16 and args.rows - done >= 6:
            multiply_pair_shape(kind, width, <Six*>NULL, args, done)
            done += 6
        elif args.rows - done >= 4:
            multiply_pair_shape(kind, width, <Four*>NULL, args, done)
            done += 4
        elif args.rows - done == 3:
            multiply_pair_shape(kind, width, <Three*>NULL, args, done)
            done += 3
        elif args.rows - done == 2:
            multiply_pair_shape(kind, width, <Two*>NULL, args, done)
            done += 2
        else:
            multiply_pair_shape(kind, width, <One*>NULL, args, done)
            done += 1


cdef inline void multiply_word_pairs(Kind* kind, const GemmArgs* args) noexcept nogil:
    if args.columns <= LANES // 2:
        multiply_pair_rows(kind, <One*>NULL, args)
    else:
        multiply_pair_rows(kind, <Two*>NULL, args)


cdef void multiply_float_word_pairs(const GemmArgs* args) noexcept nogil:
    if HAS_WORD_PAIR_TILES:
        multiply_word_pairs(<One*>NULL, args)


cdef void multiply_i8_word_pairs(const GemmArgs* args) noexcept nogil:
    if HAS_WORD_PAIR_TILES and EXACT_DOT_I8:
        multiply_word_pairs(<Three*>NULL, args)
