# Float sums done again, plainly, where a fast algorithm would spread a NaN, an infinity or a huge value to outputs
# that do not depend on it.

include "peaks.pxi"

cdef enum:
    PLAIN_PIXELS = 16  # the most for one call of `sum_plainly`
    PLAIN_ROWS = 4  # of its register tile
    PLAIN_COLUMNS = VECTOR_REGISTERS >> 3
    PLAIN_SUMS = PLAIN_ROWS * PLAIN_COLUMNS


cdef inline vf32 load_plain_weights(
    WeightType type, const char* filters, Py_ssize_t place, Py_ssize_t count
) noexcept nogil:
    cdef vi32 halves
    if type == FLOAT32_WEIGHTS:
        return load_f32(<const float*>filters + place, count)
    if type == INT8_WEIGHTS:
        return to_f32(load_i8(filters + place, count))
    halves = load_bytes(filters + 2 * place, 2 * min(count, LANES))
    return load_f16(&halves)


cdef inline void add_plain_vectors(
    WeightType type, bint zero_filled, const char* filters, const Py_ssize_t* starts, Py_ssize_t place,
    const char** windows, Py_ssize_t offset, Py_ssize_t count, vf32* totals
) noexcept nogil:
    cdef vi32 inputs[PLAIN_ROWS]
    cdef vf32 weights
    cdef vi32 taps
    cdef int pixel, column, index
    for pixel in range(PLAIN_ROWS):
        inputs[pixel] = load_bytes(windows[pixel] + offset, 4 * count)
    for column in range(PLAIN_COLUMNS):
        weights = load_plain_weights(type, filters, starts[column] + place, count)
        taps = ~equal(weights, splat(0)) if zero_filled else splat_i32(-1)
        for pixel in range(PLAIN_ROWS):
            index = pixel * PLAIN_COLUMNS + column
            totals[index] = multiply_add(as_f32(taps & inputs[pixel]), weights, totals[index])


cdef inline void sum_plain_tile(
    WeightType type, bint zero_filled, const PlainFilters* shape, const char* filters, const Py_ssize_t* starts,
    const char** windows, Py_ssize_t row_bytes, float* sums
) noexcept nogil:
    """As [pixel][column]. `starts` has each column's first weight."""
    cdef vf32 totals[PLAIN_SUMS]
    cdef vi32 finished[PLAIN_SUMS]
    cdef Py_ssize_t run, piece, place, offset, left, length = shape.run // shape.pieces
    cdef int index
    for index in range(PLAIN_SUMS):
        totals[index] = splat(0)
    for run in range(shape.runs):
        for piece in range(shape.pieces):
            place, left = run * shape.run + piece * length, length
            offset = run * row_bytes + 4 * piece * length * shape.groups
            while left >= LANES:
                add_plain_vectors(type, zero_filled, filters, starts, place, windows, offset, LANES, totals)
                place, offset, left = place + LANES, offset + VECTOR_BYTES, left - LANES
            if left:
                add_plain_vectors(type, zero_filled, filters, starts, place, windows, offset, left, totals)
    for index in range(PLAIN_SUMS):
        finished[index] = as_i32(totals[index])
    for index in range(PLAIN_SUMS // LANES):
        store(sums + index * LANES, fold_each(FLOAT_SUM, finished + index * LANES))


cdef void sum_plainly(
    const Dequantizing* job, char** operands, Py_ssize_t first, Py_ssize_t columns, const char** windows,
    Py_ssize_t row_bytes, float** sums, int pixels
) noexcept nogil:
    """Each pixel's sums, from its own window alone."""
    cdef const PlainFilters* shape = &job.plain
    cdef const float* bias = <const float*>operands[BIAS]
    cdef const char* filters = operands[PLAIN_FILTERS]
    cdef const char* inputs[PLAIN_ROWS]
    cdef Py_ssize_t starts[PLAIN_COLUMNS]
    cdef float tile[PLAIN_SUMS]
    cdef float scale
    cdef Py_ssize_t column, output, taken, group, done = 0, group_outputs = job.outputs // shape.groups
    cdef Py_ssize_t piece_bytes = 4 * shape.run // shape.pieces
    cdef int part, pixel
    if operands[REAL_SOURCE]:
        bias = <const float*>operands[COLUMN_TERMS] + job.outputs
    while done < columns:
        group = (first + done) // group_outputs
        taken = min(min(columns, (group + 1) * group_outputs - first) - done, <Py_ssize_t>PLAIN_COLUMNS)
        for column in range(PLAIN_COLUMNS):
            starts[column] = (first + done + min(column, taken - 1)) * shape.runs * shape.run
        for part in range(divide_up(pixels, PLAIN_ROWS)):
            for pixel in range(PLAIN_ROWS):
                inputs[pixel] = windows[min(PLAIN_ROWS * part + pixel, pixels - 1)] + group * piece_bytes
            if shape.type == INT8_WEIGHTS and not shape.zero_filled:
                sum_plain_tile(INT8_WEIGHTS, False, shape, filters, starts, inputs, row_bytes, tile)
            else:
                sum_plain_tile(shape.type, shape.zero_filled, shape, filters, starts, inputs, row_bytes, tile)
            for column in range(taken):
                output = first + done + column
                scale = (<const float*>operands[SCALES])[output] if shape.type == INT8_WEIGHTS else 1
                for pixel in range(min(pixels - PLAIN_ROWS * part, <int>PLAIN_ROWS)):
                    sums[PLAIN_ROWS * part + pixel][done + column] = (
                        bias[output] + scale * tile[pixel * PLAIN_COLUMNS + column]
                    )
        done += taken
