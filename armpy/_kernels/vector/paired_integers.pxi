# Winograd's inner product in int16, for cores with more vector adders than multipliers.
#
# For inputs x and y with weights a and b, x a + y b = (x + b)(y + a) - x y - a b: one product in place of two.
# Inputs 0 and 2 of each four are a pair, and so are 1 and 3. DOT_PAIRED_I16 packs weights as bytes, less the lowest
# weight, c, which is otherwise zero. So a row's sums start from minus its sum of (x - c)(y - c), and a column's bias
# has its sum of c c - a b.
# All of it is exact, since 32-bit sums may wrap and come back.


cdef inline void find_row_terms(
    const GemmArgs* args, Py_ssize_t runs, Py_ssize_t words, int lowest_weight, int32_t* terms
) noexcept nogil:
    """Each run has `words` of four inputs. It writes whole vectors, and reads up to one past a run."""
    cdef vi32 totals[LANES]
    cdef Py_ssize_t row, run, done, first = 0
    cdef Py_ssize_t last = (8 * words - 1) // VECTOR_BYTES * VECTOR_BYTES
    cdef vi32 x, total, shift = i16_as_i32(splat_i16(-lowest_weight))
    cdef vi32 kept = first_lanes((8 * words - last) // 4), even = (lane_numbers() & 1) - 1
    cdef const char* source
    for row in range(LANES):
        totals[row] = splat_i32(0)
    while first < args.rows:
        for row in range(min(args.rows - first, <Py_ssize_t>LANES)):
            total = splat_i32(0)
            for run in range(runs):
                source = args.source + args.pixels[first + row] + args.offsets[run * words]
                done = 0
                while done < last:
                    x, done = add_i16(load(source + done), shift), done + VECTOR_BYTES
                    total = dot_i16(total, x, as_i32(swap_lanes(as_f32(x), 1)))
                x = add_i16(load(source + last), shift) & kept
                total = dot_i16(total, x, as_i32(swap_lanes(as_f32(x), 1)))
            totals[row] = total & even  # each odd lane repeats its neighbour
        store(terms + first, -fold_each(INTEGER_SUM, totals))
        first += LANES
