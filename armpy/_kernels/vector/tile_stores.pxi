# From a register tile's sums to the target.


cdef inline void store_requantized(
    int rows, int vectors, const GemmArgs* args, Py_ssize_t first_row, const vi32* sums, Py_ssize_t columns
) noexcept nogil:
    """Four vectors of sums make one of bytes: a row, half of a very wide one, or several narrow ones."""
    cdef vf32 scales[MOST_VECTORS]
    cdef vf32 scaled[4]
    cdef vi32 encoded
    cdef const Encoder* encoder = args.encoder
    cdef Py_ssize_t pitch = args.pitch
    cdef char* target = args.target + first_row * pitch
    cdef int group, part, row, vector, slots = vectors if vectors <= 2 else divide_up(vectors, 4) * 4
    for vector in range(vectors):
        scales[vector] = load_f32(args.scales + vector * LANES, LANES)
    for group in range(divide_up(rows * slots, 4)):
        for part in range(4):
            row, vector = min((4 * group + part) // slots, rows - 1), min((4 * group + part) % slots, vectors - 1)
            scaled[part] = to_f32(sums[row * vectors + vector]) * scales[vector]
        encoded = in_order(encode(encoder, scaled))
        if slots > 4 and not group:
            store(target, encoded)
        elif slots > 4:
            store_piece(target + VECTOR_BYTES, encoded, 0, columns - VECTOR_BYTES)
        elif slots < 4 and pitch == columns == slots * LANES and 4 * (group + 1) <= rows * slots:
            store(target, encoded)
            target += VECTOR_BYTES
        else:
            for part in range(4 // slots):
                if 4 * group // slots + part < rows:
                    store_piece(target, encoded, part * slots * LANES, columns)
                    target += pitch


cdef inline vf32 dequantize(const GemmArgs* args, Py_ssize_t row, int vector, vi32 sums) noexcept nogil:
    cdef const float* encoding = args.row_encodings + 2 * row
    return dequantized(
        sums - splat_word(encoding + 1) * load(args.weight_sums + vector * LANES),
        load_f32(args.scales + vector * LANES, LANES), encoding[0], load_f32(args.real_bias + vector * LANES, LANES)
    )


cdef inline void store_words(
    int rows, int vectors, const GemmArgs* shared, Py_ssize_t first_row, const vi32* sums, Py_ssize_t last_lanes,
    bint dequantizes=False
) noexcept nogil:
    """A row at a time: a branch around the whole tile has the compiler keep most of it in memory."""
    cdef GemmArgs args = shared[0]  # a copy, which no store can change
    cdef Py_ssize_t place = first_row * args.pitch
    cdef vf32 words[MOST_VECTORS]
    cdef bint has_ceiling = args.clamps and args.high < INFINITY
    cdef Py_ssize_t lanes[MOST_VECTORS]
    cdef int row, vector
    for vector in range(vectors):
        lanes[vector] = last_lanes if vector == vectors - 1 else LANES
    for row in range(rows):
        for vector in range(vectors):
            words[vector] = as_f32(sums[row * vectors + vector])
        if dequantizes:
            for vector in range(vectors):
                words[vector] = dequantize(&args, first_row + row, vector, sums[row * vectors + vector])
        if args.residual:
            for vector in range(vectors):
                words[vector] += load_f32(args.residual + place + vector * VECTOR_BYTES, lanes[vector])
        if args.clamps:
            for vector in range(vectors):
                words[vector] = maximum(splat(args.low), words[vector])
        if has_ceiling:
            for vector in range(vectors):
                words[vector] = minimum(splat(args.high), words[vector])
        for vector in range(vectors):
            store_f32(args.target + place + vector * VECTOR_BYTES, words[vector], lanes[vector])
        place += args.pitch


cdef inline void store_tile(
    Arithmetic arithmetic, int rows, int vectors, const GemmArgs* args, Py_ssize_t first_row, vi32* sums,
    Py_ssize_t last_lanes
) noexcept nogil:
    cdef bint may_rescale = not is_float(arithmetic) and arithmetic not in (DOT_BF16, DOT_PAIRED_WORDS)
    if may_rescale and args.result == REQUANTIZED:
        store_requantized(rows, vectors, args, first_row, sums, (vectors - 1) * LANES + last_lanes)
    else:
        store_words(rows, vectors, args, first_row, sums, last_lanes, may_rescale and args.result == DEQUANTIZED)
