# The rows of a paired GEMM. An input is added to a weight there, so each row is scaled to the size of the weights.
#
# Triple t has inputs t, T + t and 2 T + t. A row lies as a vector of first members, one of second and one of third,
# and so on. Its encoding is what undoes its scale, and its sum of x y or UNPAIRED.

include "triples.pxi"

cdef extern from *:
    const float UNPAIRED "INFINITY"
    const float LARGEST_PAIRED_SQUARE "0x1p60f"  # an input above 2**30 may stand for no data
    const float SMALLEST_PAIRED_SQUARE "0x1p-96f"  # squares below 2**-126 are flushed to zero
    const float HEADROOM "0x1p16f"  # above any input's scale


cdef inline Py_ssize_t paired_row_bytes(Py_ssize_t depth) noexcept nogil:
    return 3 * VECTOR_BYTES * divide_up(divide_up(depth, 3), LANES)


cdef void scale_unpaired_row(
    const float* source, const float* scales, Py_ssize_t depth, float* row, float* encoding
) noexcept nogil:
    """Pairs would spread a huge value through weights that are zero, and would leave noise in a row of zeros."""
    cdef Py_ssize_t group, start, count, triples = divide_up(depth, 3)
    cdef int32_t peak = peak_bits(<const char*>source, depth)
    cdef int member
    encoding[0], encoding[1] = HEADROOM if peak > HUGE_BITS else 1, UNPAIRED
    for group in range(divide_up(triples, LANES)):
        for member in range(3):
            start, count = members_of(depth, member, group * LANES)
            store_f32(
                row + (3 * group + member) * LANES,
                load_f32(source + start, count) * splat(1 / encoding[0]) * load_f32(scales + start, LANES), LANES
            )
    if not peak:
        encoding[0] = encoding[1] = 0


cdef inline void scale_row(
    const float* source, const float* scales, Py_ssize_t depth, float* row, float* encoding, const float* ahead
) noexcept nogil:
    cdef vf32 members[3]
    cdef vf32 squares[3]
    cdef vf32 given[3]
    cdef vf32 size, factor, products = splat(0)
    cdef Py_ssize_t group, start, count, triples = divide_up(depth, 3), groups = divide_up(triples, LANES)
    cdef int member
    for member in range(3):
        squares[member] = given[member] = splat(0)
    for group in range(groups):
        for member in range(3):
            start, count = member * triples + group * LANES, LANES
            if unlikely(start + LANES > (member + 1) * triples - 2):
                start, count = members_of(depth, member, group * LANES)
            members[member] = load_f32(source + start, count)
            prefetch_to_l1(ahead + start)
            given[member] = multiply_add(members[member], members[member], given[member])
            members[member] = members[member] * load_f32(scales + start, LANES)
            squares[member] = multiply_add(members[member], members[member], squares[member])
            store_f32(row + (3 * group + member) * LANES, members[member], LANES)
        products = multiply_add(members[0], members[1], products)
    size = fold_lanes(FLOAT_SUM, squares[0] + squares[1] + squares[2])
    if (
        nonzero_lanes(~less(given[0] + given[1] + given[2], splat(LARGEST_PAIRED_SQUARE)))
        or first_lane(size) < SMALLEST_PAIRED_SQUARE
    ):
        scale_unpaired_row(source, scales, depth, row, encoding)
        return
    size = root_as_power_of_two(size * splat(<float>1 / depth))
    factor = inverse_of_power(size)
    encoding[0], encoding[1] = first_lane(size), first_lane(fold_lanes(FLOAT_SUM, products) * factor * factor)
    for group in range(3 * groups):
        store_f32(row + group * LANES, load_f32(row + group * LANES, LANES) * factor, LANES)


cdef void gather_inputs(
    const char* window, const int32_t* run_starts, Py_ssize_t run, Py_ssize_t first, Py_ssize_t end, char* target
) noexcept nogil:
    """Some of the bytes of a window's runs."""
    cdef Py_ssize_t size, index = first // run
    while first < end:
        size = min((index + 1) * run, end) - first
        memcpy(target, window + run_starts[index] + first - index * run, size)
        target, first, index = target + size, first + size, index + 1


cdef void scale_rows(
    const PairedGemm* gemm, char** operands, const char* source, Py_ssize_t count, Py_ssize_t first, char* rows,
    float* encodings
) noexcept nogil:
    """One section, from input `first` on. A window of several runs is gathered in the place of the next row."""
    cdef Py_ssize_t pixel, run = run_bytes(<const Blocked*>gemm, 1), pitch = paired_row_bytes(gemm.section_depth)
    cdef Py_ssize_t depth = min(gemm.section_depth, gemm.runs * run // 4 - first)
    cdef const float* scales = <const float*>operands[INPUT_SCALES] + first
    cdef const int32_t* pixels = <const int32_t*>operands[PIXELS]
    cdef const int32_t* run_starts = <const int32_t*>operands[RUN_STARTS]
    cdef bint is_one_row = output_pixels(<const Sliding*>gemm) == 1
    cdef const float* inputs
    cdef const float* ahead
    cdef const char* window
    for pixel in range(count if HAS_PAIRED_TILES else 0):
        window = source + pixels[pixel]
        inputs = <const float*>window + first
        ahead = <const float*>(source + pixels[min(pixel + 2, count - 1)]) + first
        if gemm.runs > 1:
            gather_inputs(window, run_starts, run, 4 * first, 4 * (first + depth), rows + pitch)
            inputs = ahead = <const float*>(rows + pitch)
        if is_one_row:  # reading the weights is all the work
            scale_unpaired_row(inputs, scales, depth, <float*>rows, encodings)
        else:
            scale_row(inputs, scales, depth, <float*>rows, encodings + 2 * pixel, ahead)
        rows += pitch
