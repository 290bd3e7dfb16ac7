# Winograd's inner product in int16, for cores with one vector multiplier and three adders.
#
# For inputs x and y with weights a and b, x a + y b = (x + b)(y + a) - x y - a b: one product in place of two.
# Inputs 0 and 2 of each four are a pair, and so are 1 and 3. Weights are packed as bytes, less the lowest weight, c.
# So a row's sums start from minus its sum of (x - c)(y - c), and a column's bias has its sum of c c - a b.
# All of it is exact, since 32-bit sums may wrap and come back.


cdef void find_row_terms(const Gemm* gemm, char** operands, const GemmArgs* args, int32_t* terms) noexcept nogil:
    """It writes whole vectors, and reads up to one past a run."""
    cdef vi32 totals[LANES]
    cdef Py_ssize_t row, run, done, first = 0, words = gemm.word_count // gemm.runs
    cdef Py_ssize_t last = (8 * words - 1) // VECTOR_BYTES * VECTOR_BYTES
    cdef vi32 x, total, shift = i16_as_i32(splat_i16(-gemm.lowest_weight))
    cdef vi32 kept = first_lanes((8 * words - last) // 4), even = (lane_numbers() & 1) - 1
    cdef const char* source
    for row in range(LANES):
        totals[row] = splat_i32(0)
    while first < args.rows:
        for row in range(min(args.rows - first, <Py_ssize_t>LANES)):
            total = splat_i32(0)
            for run in range(gemm.runs):
                source = args.source + args.pixels[first + row] + (<const int32_t*>operands[OFFSETS])[run * words]
                done = 0
                while done < last:
                    x, done = add_i16(load(source + done), shift), done + VECTOR_BYTES
                    total = dot_i16(total, x, as_i32(swap_lanes(as_f32(x), 1)))
                x = add_i16(load(source + last), shift) & kept
                total = dot_i16(total, x, as_i32(swap_lanes(as_f32(x), 1)))
            totals[row] = total & even  # each odd lane repeats its neighbour
        store(terms + first, -fold_each(INTEGER_SUM, totals))
        first += LANES
