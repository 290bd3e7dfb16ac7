"""Pooling and bilinear resizing. The operands are the target, then the source, and a unit is an output row."""

from libc.math cimport INFINITY

include "simd.pxi"
include "rows.pxi"

cdef struct Pool:
    Pooling pooling
    Element source
    float zero
    Affine target
    Py_ssize_t height, width, channels, rows, columns
    Py_ssize_t size_y, size_x, stride_y, stride_x, top, left

cdef struct Window:
    const char* start
    Py_ssize_t rows, columns, row_bytes, pixel_bytes

cdef struct Resize:
    Element source
    float zero
    Affine target
    Py_ssize_t height, width, channels, rows, columns

cdef struct Sample:
    int32_t lower, upper
    float weight


cdef inline vi32 highest_bytes(const Window* window, Py_ssize_t offset, Py_ssize_t count, vi32 flip) noexcept nogil:
    cdef vi32 best = splat_byte(-128)
    cdef Py_ssize_t y, x
    cdef const char* place
    for y in range(window.rows):
        place = window.start + y * window.row_bytes + offset
        for x in range(window.columns):
            best = maximum_i8(best, load_bytes(place + x * window.pixel_bytes, count) ^ flip)
    return best ^ flip


cdef inline void pool_vectors(
    Pooling pooling, Element element, int vectors, const Window* window, Py_ssize_t channel, Py_ssize_t lanes,
    float zero, float share, float* target
) noexcept nogil:
    cdef vf32 totals[4]
    cdef vf32 value
    cdef Py_ssize_t y, x
    cdef const char* place
    cdef int part, size = element_bytes(element)
    for part in range(vectors):
        totals[part] = splat(-INFINITY if pooling == HIGHEST else 0)
    for y in range(window.rows):
        for x in range(window.columns):
            place = window.start + y * window.row_bytes + x * window.pixel_bytes + channel * size
            for part in range(vectors):
                value = load_real(element, place + part * LANES * size, lanes)
                if element != FLOAT32:
                    value = value - splat(zero)
                if pooling == HIGHEST:
                    totals[part] = keep_highest(value, totals[part])
                else:
                    totals[part] = totals[part] + (value * value if pooling == L2 else value)
    for part in range(vectors):
        value = totals[part] if pooling == HIGHEST else totals[part] * splat(share)
        store_f32(target + channel + part * LANES, square_root(value) if pooling == L2 else value, lanes)


cdef inline void pool_pixel(
    Pooling pooling, Element element, const Pool* pool, const Window* window, float share, float* target
) noexcept nogil:
    cdef Py_ssize_t channel = 0
    while channel + 4 * LANES <= pool.channels:
        pool_vectors(pooling, element, 4, window, channel, LANES, pool.zero, share, target)
        channel += 4 * LANES
    while channel < pool.channels:
        pool_vectors(pooling, element, 1, window, channel, pool.channels - channel, pool.zero, share, target)
        channel += LANES


cdef inline void pool_byte_pixel(const Pool* pool, const Window* window, char* target) noexcept nogil:
    cdef vi32 flip = splat_byte(128 if pool.source == UINT8 else 0)
    cdef Py_ssize_t done = 0, last = pool.channels - VECTOR_BYTES
    if last < 0:
        store_bytes(target, highest_bytes(window, 0, pool.channels, flip), pool.channels)
        return
    while done < pool.channels:
        store(target + min(done, last), highest_bytes(window, min(done, last), VECTOR_BYTES, flip))
        done += VECTOR_BYTES


cdef int run_pool(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef Pool pool = (<const Pool*>parameters)[0]
    cdef bint keeps_bytes = (
        pool.pooling == HIGHEST and element_bytes(pool.source) == 1 and pool.target.scale == 1
        and pool.target.offset == pool.zero
    )
    cdef Py_ssize_t unit, row, column, y, x, run = pool.columns * pool.channels
    cdef Window window
    cdef char* target
    cdef const float* shares
    cdef float* pixel
    window.pixel_bytes = pool.channels * element_bytes(pool.source)
    window.row_bytes = pool.width * window.pixel_bytes
    for unit in range(begin, end):
        row, target = unit % pool.rows, operands[0] + unit * run * element_bytes(pool.source)
        y, shares = row * pool.stride_y - pool.top, <const float*>operands[2] + row * pool.columns
        window.rows = min(y + pool.size_y, pool.height) - max(y, 0)
        y = unit // pool.rows * pool.height + max(y, 0)
        for column in range(pool.columns):
            x = column * pool.stride_x - pool.left
            window.columns = min(x + pool.size_x, pool.width) - max(x, 0)
            window.start = operands[1] + y * window.row_bytes + max(x, 0) * window.pixel_bytes
            pixel = <float*>(target if pool.source == FLOAT32 else scratch) + column * pool.channels
            if keeps_bytes:
                pool_byte_pixel(&pool, &window, target + column * pool.channels)
            elif pool.pooling == HIGHEST and pool.source == FLOAT32:
                pool_pixel(HIGHEST, FLOAT32, &pool, &window, 1, pixel)
            elif pool.pooling == AVERAGE and pool.source == FLOAT32:
                pool_pixel(AVERAGE, FLOAT32, &pool, &window, shares[column], pixel)
            elif pool.pooling == AVERAGE and pool.source == INT8:
                pool_pixel(AVERAGE, INT8, &pool, &window, shares[column], pixel)
            else:
                pool_pixel(pool.pooling, pool.source, &pool, &window, shares[column] if operands[2] else 1, pixel)
        if pool.source != FLOAT32 and not keeps_bytes:
            write_run(&pool.target, target, <float*>scratch, run)
    return 0


def pool(Pool parameters):
    """The third operand is one over each position's divisor. No window may be empty. Scratch holds a row of floats."""
    return kernel(run_pool, &parameters, sizeof(parameters))


cdef inline void blend(
    float* target, const float* lower, const float* upper, float weight, Py_ssize_t count
) noexcept nogil:
    """It reads up to a vector too far."""
    cdef Py_ssize_t done = 0
    while done < count:
        store_f32(
            target + done,
            load_f32(lower + done, LANES) * splat(1 - weight) + load_f32(upper + done, LANES) * splat(weight),
            count - done
        )
        done += LANES


cdef void stretch_row(const Resize* resize, char** operands, Py_ssize_t row, float* target, float* real) noexcept nogil:
    cdef const Sample* samples = <const Sample*>operands[3]
    cdef Py_ssize_t column, channels = resize.channels, run = resize.width * channels
    cdef Py_ssize_t whole_vectors = divide_up(channels, LANES) * LANES  # the next pixel overwrites the excess
    read_run(resize.source, real, operands[1] + row * run * element_bytes(resize.source), run, resize.zero, 1)
    for column in range(resize.columns):
        blend(
            target + column * channels, real + samples[column].lower * channels,
            real + samples[column].upper * channels, samples[column].weight, whole_vectors
        )


cdef int run_resize(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Resize* resize = <const Resize*>parameters
    cdef Py_ssize_t run = resize.columns * resize.channels, pitch = (divide_up(run, LANES) + 1) * LANES
    cdef float* stretched = <float*>scratch  # two source rows, each in the slot of its parity
    cdef float* blended = stretched + 2 * pitch
    cdef Py_ssize_t[2] held = [-1, -1]
    cdef Py_ssize_t[2] needed
    cdef Py_ssize_t unit, row
    cdef Sample sample
    cdef char* target
    for unit in range(begin, end):
        sample = (<const Sample*>operands[2])[unit % resize.rows]
        needed[0] = unit // resize.rows * resize.height + sample.lower
        needed[1] = needed[0] + sample.upper - sample.lower
        for row in needed:
            if held[row % 2] != row:
                held[row % 2] = row
                stretch_row(resize, operands, row, stretched + row % 2 * pitch, blended + pitch)
        target = operands[0] + unit * run * element_bytes(resize.source)
        blend(
            <float*>target if resize.source == FLOAT32 else blended, stretched + needed[0] % 2 * pitch,
            stretched + needed[1] % 2 * pitch, sample.weight, run
        )
        if resize.source != FLOAT32:
            write_run(&resize.target, target, blended, run)
    return 0


def resize(Resize parameters):
    """Then come the Samples of the rows and of the columns. Scratch holds three output rows and an input row."""
    return kernel(run_resize, &parameters, sizeof(parameters))
