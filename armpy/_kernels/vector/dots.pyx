"""Float products of a few rows with a computed matrix, read where it lies: packing it would cost more than they do."""

include "simd.pxi"

cdef enum:
    TOGETHER = 4

cdef struct Dots:
    Py_ssize_t rows, columns, depth
    Py_ssize_t x_pitch, y_pitch, target_pitch  # in bytes. Along the other axis each is dense.
    bint along_depth  # whether that axis of Y is the depth, and not the columns

cdef struct Image:
    int64_t x, y, target


cdef inline void dot_columns(const Dots* job, int columns, float* target, const char* x, const char* y) noexcept nogil:
    cdef vf32 totals[TOGETHER]
    cdef vf32 inputs
    cdef Py_ssize_t done = 0
    cdef int column, level
    for column in range(columns):
        totals[column] = splat(0)
    while done < job.depth:
        inputs = load_f32(x + 4 * done, job.depth - done)
        for column in range(columns):
            totals[column] = multiply_add(
                inputs, load_f32(y + column * job.y_pitch + 4 * done, job.depth - done), totals[column]
            )
        done += LANES
    for column in range(columns):
        for level in range(4):
            if 1 << level < LANES:
                totals[column] = totals[column] + swap_lanes(totals[column], 1 << level)
        target[column] = first_lane(totals[column])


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
    if job.along_depth:
        while column + TOGETHER <= end:
            dot_columns(job, TOGETHER, target + column, x, y + column * job.y_pitch)
            column += TOGETHER
        while column < end:
            dot_columns(job, 1, target + column, x, y + column * job.y_pitch)
            column += 1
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
