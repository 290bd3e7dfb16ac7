"""Products of a few rows with a computed matrix, read where it lies: packing it would cost more than they do."""

include "simd.pxi"
include "functions.pxi"
include "folds.pxi"
include "product.pxi"

cdef enum:
    TOGETHER = 4

cdef struct Dots:
    Py_ssize_t rows, columns, depth
    Py_ssize_t x_pitch, y_pitch, target_pitch  # in bytes. Along the other axis each is dense.
    bint along_depth  # whether that axis of Y is the depth, and not the columns
    Element element  # bytes lie along the depth, and give int32
    int x_zero, y_zero

cdef struct Image:
    int64_t x, y, target


cdef inline vi32 load_along(Element element, const char* place, Py_ssize_t count, int zero) noexcept nogil:
    """Floats, or twice as many bytes as 16-bit distances from their zero point. Those past `count` are zero."""
    cdef vi32 short_run, kept = splat_i32(-1)
    if element == FLOAT32:
        return as_i32(load_f32(place, count))
    if count < 2 * LANES:
        short_run, kept = load_bytes(place, count), load_bytes(&kept, 2 * count)
        place = <const char*>&short_run
    return pairs_as_i32((load_i8_as_i16(place) if element == INT8 else load_u8_as_i16(place)) - splat_i16(zero)) & kept


cdef inline void dot_columns(
    Element element, const Dots* job, int columns, vi32* results, const char* x, const char* y
) noexcept nogil:
    """Each column's sum, still spread over the lanes of a vector."""
    cdef vi32 totals[TOGETHER]
    cdef vi32 inputs, weights
    cdef Py_ssize_t done = 0, size = 4 if element == FLOAT32 else 1
    cdef int column
    for column in range(columns):
        totals[column] = splat_i32(0)
    while done < job.depth:
        inputs = load_along(element, x + size * done, job.depth - done, job.x_zero)
        for column in range(columns):
            weights = load_along(element, y + column * job.y_pitch + size * done, job.depth - done, job.y_zero)
            totals[column] = accumulate(FLOATS if element == FLOAT32 else PAIRS, totals[column], inputs, weights)
        done += LANES if element == FLOAT32 else 2 * LANES
    for column in range(columns):
        results[column] = totals[column]


cdef inline void dot_strip(
    Element element, const Dots* job, float* target, const char* x, const char* y, Py_ssize_t columns
) noexcept nogil:
    cdef Combining how = FLOAT_SUM if element == FLOAT32 else INTEGER_SUM
    cdef vi32 totals[LANES]
    cdef Py_ssize_t column, count
    while columns > 0:
        column, count = 0, min(columns, <Py_ssize_t>LANES)
        while column + TOGETHER <= count:
            dot_columns(element, job, TOGETHER, totals + column, x, y + column * job.y_pitch)
            column += TOGETHER
        for column in range(column, count):
            dot_columns(element, job, 1, totals + column, x, y + column * job.y_pitch)
        for column in range(count, LANES):
            totals[column] = splat_i32(0)
        store_bytes(target, fold_each(how, totals), 4 * count)
        target, y, columns = target + LANES, y + LANES * job.y_pitch, columns - LANES


cdef inline void sum_rows(
    const Dots* job, int vectors, float* target, const char* x, const char* y, Py_ssize_t lanes
) noexcept nogil:
    cdef vf32 totals[TOGETHER]
    cdef Py_ssize_t step
    cdef int vector
    for vector in range(vectors):
        totals[vector] = splat(0)
    for step in range(job.depth):
        for vector in range(vectors):
            totals[vector] = multiply_add(
                splat((<const float*>x)[step]), load_f32(y + step * job.y_pitch + vector * VECTOR_BYTES, lanes),
                totals[vector]
            )
    for vector in range(vectors):
        store_f32(target + vector * LANES, totals[vector], lanes)


cdef inline void multiply_strip(
    const Dots* job, float* target, const char* x, const char* y, Py_ssize_t column, Py_ssize_t end
) noexcept nogil:
    if job.element == INT8:
        dot_strip(INT8, job, target + column, x, y + column * job.y_pitch, end - column)
    elif job.element == UINT8:
        dot_strip(UINT8, job, target + column, x, y + column * job.y_pitch, end - column)
    elif job.along_depth:
        dot_strip(FLOAT32, job, target + column, x, y + column * job.y_pitch, end - column)
    elif end - column == TOGETHER * LANES:
        sum_rows(job, TOGETHER, target + column, x, y + 4 * column, LANES)
    else:
        while column < end:
            sum_rows(job, 1, target + column, x, y + 4 * column, end - column)
            column += LANES


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef Dots job = (<const Dots*>parameters)[0]
    cdef Py_ssize_t unit, row, column, strips = divide_up(job.columns, TOGETHER * LANES)
    cdef Image image
    for unit in range(begin, end):
        image, column = (<const Image*>operands[3])[unit // strips], unit % strips * TOGETHER * LANES
        for row in range(job.rows):
            multiply_strip(
                &job, <float*>(operands[0] + image.target + row * job.target_pitch),
                operands[1] + image.x + row * job.x_pitch, operands[2] + image.y, column,
                min(column + TOGETHER * LANES, job.columns)
            )
    return 0


STRIP_COLUMNS = TOGETHER * LANES


def product(Dots parameters):
    """Operands: target, X, Y, and an Image for each product. A unit is a strip of one product's columns."""
    return kernel(run, &parameters, sizeof(parameters))
