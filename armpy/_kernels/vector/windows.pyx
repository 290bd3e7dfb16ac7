"""Pooling and bilinear resizing."""

from libc.math cimport INFINITY

include "simd.pxi"
include "windows.signatures.pxi"
include "rows.pxi"
include "samples.pxi"

cdef enum:
    NARROW = 64  # channels. The kernels work along rows, so a narrow image of one column is turned into a row.

cdef struct Window:
    const char* start
    Py_ssize_t rows, columns, row_bytes, pixel_bytes


cdef inline void pool_bytes(
    int vectors, const Window* window, Py_ssize_t offset, Py_ssize_t count, vi32 flip, char* target
) noexcept nogil:
    cdef vi32 best[4]
    cdef Py_ssize_t y, x
    cdef const char* place
    cdef int part
    for part in range(vectors):
        best[part] = splat_byte(-128)
    for y in range(window.rows):
        for x in range(window.columns):
            place = window.start + y * window.row_bytes + x * window.pixel_bytes + offset
            for part in range(vectors):
                best[part] = maximum_i8(best[part], load_bytes(place + part * VECTOR_BYTES, count) ^ flip)
    for part in range(vectors):
        store_bytes(target + offset + part * VECTOR_BYTES, best[part] ^ flip, count)


cdef inline vi32 load_integers(Element element, const char* place, Py_ssize_t count) noexcept nogil:
    return load_i8(place, count) if element == INT8 else load_u8(place, count)


cdef inline void pool_vectors(
    Pooling pooling, Element element, int vectors, const Window* window, Py_ssize_t channel, Py_ssize_t lanes,
    float zero, float share, float* target
) noexcept nogil:
    cdef vf32 totals[4]
    cdef vi32 sums[4]
    cdef vf32 value
    cdef Py_ssize_t y, x
    cdef const char* place
    cdef int part, size = element_bytes(element)
    cdef bint in_integers = pooling == AVERAGE and size == 1
    for part in range(vectors):
        totals[part], sums[part] = splat(-INFINITY if pooling == HIGHEST else 0), splat_i32(0)
    for y in range(window.rows):
        for x in range(window.columns):
            place = window.start + y * window.row_bytes + x * window.pixel_bytes + channel * size
            for part in range(vectors):
                if in_integers:
                    sums[part] += load_integers(element, place + part * LANES, lanes)
                    continue
                value = load_real(element, place + part * LANES * size, lanes)
                if element != FLOAT32:
                    value = value - splat(zero)
                if pooling == HIGHEST:
                    totals[part] = keep_highest(value, totals[part])
                else:
                    totals[part] = totals[part] + (value * value if pooling == L2 else value)
    for part in range(vectors):
        if in_integers:
            totals[part] = to_f32(sums[part]) - splat(zero * (window.rows * window.columns))
        value = totals[part] if pooling == HIGHEST else totals[part] * splat(share)
        store_f32(target + channel + part * LANES, square_root(value) if pooling == L2 else value, lanes)


cdef inline void pool_run(
    Pooling pooling, Element element, const Window* window, Py_ssize_t count, float zero, float share, float* target
) noexcept nogil:
    cdef Py_ssize_t done = 0
    while done + 4 * LANES <= count:
        pool_vectors(pooling, element, 4, window, done, LANES, zero, share, target)
        done += 4 * LANES
    if count < LANES:
        pool_vectors(pooling, element, 1, window, 0, count, zero, share, target)
        return
    if done + 2 * LANES <= count:
        pool_vectors(pooling, element, 2, window, done, LANES, zero, share, target)
        done += 2 * LANES
    while done < count:
        pool_vectors(pooling, element, 1, window, min(done, count - LANES), LANES, zero, share, target)
        done += LANES


cdef inline void pool_byte_run(Element element, const Window* window, Py_ssize_t count, char* target) noexcept nogil:
    cdef vi32 flip = splat_byte(128 if element == UINT8 else 0)
    cdef Py_ssize_t done = 0, last = count - VECTOR_BYTES
    if last < 0:
        pool_bytes(1, window, 0, count, flip, target)
        return
    while done + 4 * VECTOR_BYTES <= count:
        pool_bytes(4, window, done, VECTOR_BYTES, flip, target)
        done += 4 * VECTOR_BYTES
    if done + 2 * VECTOR_BYTES <= count:
        pool_bytes(2, window, done, VECTOR_BYTES, flip, target)
        done += 2 * VECTOR_BYTES
    while done < count:
        pool_bytes(1, window, min(done, last), VECTOR_BYTES, flip, target)
        done += VECTOR_BYTES


cdef inline void pool_elements(
    Pooling pooling, Element element, bint keeps_bytes, const Window* window, Py_ssize_t count, float zero,
    float share, char* target
) noexcept nogil:
    """Each of `count` neighbouring elements has a window of its own."""
    if keeps_bytes:
        pool_byte_run(element, window, count, target)
    elif pooling == HIGHEST and element == FLOAT32:
        pool_run(HIGHEST, FLOAT32, window, count, zero, 1, <float*>target)
    elif pooling == AVERAGE and element == FLOAT32:
        pool_run(AVERAGE, FLOAT32, window, count, zero, share, <float*>target)
    elif pooling == AVERAGE and element == INT8:
        pool_run(AVERAGE, INT8, window, count, zero, share, <float*>target)
    elif pooling == AVERAGE and element == UINT8:
        pool_run(AVERAGE, UINT8, window, count, zero, share, <float*>target)
    else:
        pool_run(pooling, element, window, count, zero, share, <float*>target)


cdef inline void pool_row(
    const Pool* shared, Element element, bint keeps_bytes, Window window, const float* shares, char* target
) noexcept nogil:
    """With a stride of one, the windows that meet no padding make a single run."""
    cdef Pool pool = shared[0]
    cdef const char* line = window.start
    cdef Py_ssize_t x, pixels, column = 0
    cdef Py_ssize_t excess = 0 if not pool.separable else VECTOR_BYTES - 1 if keeps_bytes else LANES - 1
    window.pixel_bytes = pool.channels * element_bytes(element)
    while column < pool.columns:
        x, pixels = column * pool.stride_x - pool.left, 1
        window.columns = min(x + pool.size_x, pool.width) - max(x, 0)
        window.start = line + max(x, 0) * window.pixel_bytes
        if pool.stride_x == 1 and window.columns == pool.size_x:
            pixels = min(pool.width - pool.size_x - x + 1, pool.columns - column)
        pool_elements(
            pool.pooling, element, keeps_bytes, &window, (pixels * pool.channels + excess) & ~excess, pool.zero,
            shares[column] if shares else 1, target + column * pool.channels * (1 if keeps_bytes else 4)
        )
        column += pixels


cdef int run_pool(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Pool* pool = <const Pool*>parameters
    cdef bint keeps_bytes = (
        pool.pooling == HIGHEST and element_bytes(pool.element) == 1 and pool.affine.scale == 1
        and pool.affine.offset == pool.zero
    )
    cdef bint in_place = (keeps_bytes or pool.element == FLOAT32) and not pool.separable
    cdef Element element = FLOAT32 if pool.separable and not keeps_bytes else pool.element
    cdef Py_ssize_t unit, y, run = pool.columns * pool.channels, line_run = pool.width * pool.channels
    cdef Py_ssize_t image = begin // pool.rows, row = begin % pool.rows
    cdef Window window
    cdef char* target
    cdef char* line = scratch + (divide_up(run, LANES) + 1) * VECTOR_BYTES
    cdef const float* shares
    window.row_bytes, window.columns, window.pixel_bytes = line_run * element_bytes(pool.element), 1, 0
    if pool.separable:
        store(line + line_run * element_bytes(element), splat_i32(0))  # stale bytes could be slow, subnormal floats
    for unit in range(begin, end):
        target, y = operands[TARGET] + unit * run * element_bytes(pool.element), row * pool.stride_y - pool.top
        shares = <const float*>operands[SHARES] + row * pool.columns if operands[SHARES] else NULL
        window.rows = min(y + pool.size_y, pool.height) - max(y, 0)
        window.start = operands[SOURCE] + (image * pool.height + max(y, 0)) * window.row_bytes
        if pool.separable:
            pool_elements(pool.pooling, pool.element, keeps_bytes, &window, line_run, pool.zero, 1, line)
            window.start, window.rows = line, 1
        pool_row(pool, element, keeps_bytes, window, shares, target if in_place else scratch)
        if keeps_bytes and not in_place:
            memcpy(target, scratch, run)
        elif not in_place:
            write_run(&pool.affine, target, <float*>scratch, run)
        row += 1
        if row == pool.rows:
            image, row = image + 1, 0
    return 0


cdef inline Py_ssize_t covered(Py_ssize_t start, Py_ssize_t size, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    return min(max(start + size, low), high) - min(max(start, low), high)


cdef void list_shares(const Pool* pool, float* shares) noexcept nogil:
    cdef Py_ssize_t row, column, rows, rows_before = -1, bottom = pool.height + pool.counted_bottom
    cdef Py_ssize_t right = pool.width + pool.counted_right
    for row in range(pool.rows):
        rows = covered(row * pool.stride_y - pool.top, pool.size_y, -pool.counted_top, bottom)
        for column in range(pool.columns):
            shares[column] = shares[column - pool.columns] if rows == rows_before else 1.0 / (
                rows * covered(column * pool.stride_x - pool.left, pool.size_x, -pool.counted_left, right)
            )
        shares, rows_before = shares + pool.columns, rows


cdef int reshape_pool(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    """Scratch holds an output row of floats and, if the pool is separable, an input row and three vectors."""
    cdef Pool* pool = <Pool*>parameters
    if pool.pooling != HIGHEST:
        operands[SHARES] = reserve_tables(blocking, 4 * pool.rows * pool.columns)
        if not operands[SHARES]:
            return -1
        list_shares(pool, <float*>operands[SHARES])
    if pool.width == pool.columns == pool.size_x == 1 and pool.channels <= NARROW:
        pool.height, pool.width, pool.rows, pool.columns = 1, pool.height, 1, pool.rows
        pool.size_y, pool.size_x, pool.stride_y, pool.stride_x = 1, pool.size_y, pool.stride_x, pool.stride_y
        pool.top, pool.left, blocking.by_rows = pool.left, pool.top, False
    cdef Py_ssize_t size = element_bytes(pool.element), lines = pool.images * pool.rows
    cdef Py_ssize_t run = pool.columns * pool.channels
    cdef Py_ssize_t taps = pool.size_y * pool.size_x
    cdef Py_ssize_t lanes = VECTOR_BYTES if pool.pooling == HIGHEST and size == 1 else LANES
    cdef bint partial = pool.stride_x + pool.size_x > 2 and pool.channels < lanes
    pool.separable = pool.pooling != L2 and (partial or 2 * taps > 3 * (pool.size_y * pool.stride_x + pool.size_x + 2))
    return cut(
        blocking, lines, 2.0 * taps * lines * run * size / VECTOR_BYTES,
        4 * (run + pool.width * pool.channels * pool.separable) + 3 * VECTOR_BYTES
    )


cdef inline void blend(
    float* target, const float* lower, const float* upper, float weight, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t lanes, done = 0
    while done < count:
        lanes = count - done
        store_f32(
            target + done,
            load_f32(lower + done, lanes) * splat(1 - weight) + load_f32(upper + done, lanes) * splat(weight), lanes
        )
        done += LANES


cdef inline void blend_to_bytes(
    const Affine* affine, char* target, const float* lower, const float* upper, float weight, Py_ssize_t count
) noexcept nogil:
    """It reads up to four vectors too far."""
    cdef Encoder encoder = byte_encoder(affine.element)
    cdef vf32 scaled[4]
    cdef vf32 scale = splat(affine.scale), offset = splat(affine.offset)
    cdef int part
    while count > 0:
        for part in range(4):
            scaled[part] = (
                load_f32(lower + part * LANES, LANES) * splat(1 - weight)
                + load_f32(upper + part * LANES, LANES) * splat(weight)
            )
            scaled[part] = minimum(splat(32767), scaled[part] * scale + offset)
        store_bytes(target, in_order(encode(&encoder, scaled)), count)
        target, count = target + VECTOR_BYTES, count - VECTOR_BYTES
        lower, upper = lower + VECTOR_BYTES, upper + VECTOR_BYTES


cdef inline void stretch(
    Element element, const Resize* resize, const Sample* samples, const char* source, float* target, bint whole
) noexcept nogil:
    """It converts only the pixels that it needs. The next pixel overwrites the excess of a `whole` vector."""
    cdef Py_ssize_t column, done, place, channels = resize.channels, size = element_bytes(element)
    cdef Py_ssize_t count = LANES if whole else channels
    cdef const char* lower
    cdef const char* upper
    cdef vf32 weight, rest
    for column in range(resize.resampling.columns):
        lower = source + samples[column].lower * channels * size
        upper = source + samples[column].upper * channels * size
        weight, rest, done = splat(samples[column].weight), splat(1 - samples[column].weight), 0
        while done < channels:
            place, done = max(min(done, channels - LANES), 0), done + LANES
            store_f32(
                target + place,
                load_real(element, lower + place * size, count) * rest
                + load_real(element, upper + place * size, count) * weight, LANES
            )
        target += channels


cdef void stretch_row(const Resize* resize, char** operands, Py_ssize_t row, float* target) noexcept nogil:
    cdef const Sample* samples = <const Sample*>operands[COLUMN_SAMPLES]
    cdef Py_ssize_t size = element_bytes(resize.element), row_bytes = resize.resampling.width * resize.channels * size
    cdef const char* source = operands[SOURCE] + row * row_bytes
    if resize.channels < LANES and resize.source_bytes - (row + 1) * row_bytes < LANES * size:
        stretch(resize.element, resize, samples, source, target, False)
    elif resize.element == FLOAT32:
        stretch(FLOAT32, resize, samples, source, target, True)
    elif resize.element == INT8:
        stretch(INT8, resize, samples, source, target, True)
    elif resize.element == UINT8:
        stretch(UINT8, resize, samples, source, target, True)
    else:
        stretch(INT16, resize, samples, source, target, True)


cdef int run_resize(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Resize* resize = <const Resize*>parameters
    cdef Py_ssize_t run = resize.resampling.columns * resize.channels, pitch = (divide_up(run, LANES) + 1) * LANES
    cdef float* stretched = <float*>scratch  # two source rows, each in the slot of its parity
    cdef float* blended = stretched + 2 * pitch
    cdef Py_ssize_t[2] held = [-1, -1]
    cdef Py_ssize_t[2] needed
    cdef Py_ssize_t unit, row, image = begin // resize.resampling.rows
    cdef bint stretches = resize.element != FLOAT32 or resize.resampling.width != resize.resampling.columns
    cdef Sample sample
    cdef float* lower
    cdef float* upper
    cdef char* target
    for unit in range(begin, end):
        if unit == (image + 1) * resize.resampling.rows:
            image += 1
        sample = (<const Sample*>operands[ROW_SAMPLES])[unit - image * resize.resampling.rows]
        needed[0] = image * resize.resampling.height + sample.lower
        needed[1] = needed[0] + sample.upper - sample.lower
        for row in needed:
            if stretches and held[row % 2] != row:
                held[row % 2] = row
                stretch_row(resize, operands, row, stretched + row % 2 * pitch)
        target = operands[TARGET] + unit * run * element_bytes(resize.element)
        lower, upper = stretched + needed[0] % 2 * pitch, stretched + needed[1] % 2 * pitch
        if not stretches:
            lower, upper = <float*>operands[SOURCE] + needed[0] * run, <float*>operands[SOURCE] + needed[1] * run
        if resize.element == FLOAT32:
            blend(<float*>target, lower, upper, sample.weight, run)
        elif resize.element != INT16:
            blend_to_bytes(&resize.affine, target, lower, upper, sample.weight, run)
        else:
            blend(blended, lower, upper, sample.weight, run)
            write_run(&resize.affine, target, blended, run)
    return 0


cdef int reshape_resize(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    """Scratch holds three output rows."""
    cdef Resize* resize = <Resize*>parameters
    cdef Resampling* how = &resize.resampling
    if how.width == how.columns == 1 and resize.channels <= NARROW:
        how.height, how.width, how.rows, how.columns = 1, how.height, 1, how.rows
    elif how.height == how.rows == 1 and resize.channels > NARROW:  # a long row would not fit the caches
        how.height, how.width, how.rows, how.columns = how.width, 1, how.columns, 1
    cdef Py_ssize_t index, lines = resize.images * how.rows, run = how.columns * resize.channels
    cdef Sample* samples = <Sample*>reserve_tables(blocking, (how.rows + how.columns) * sizeof(Sample))
    if not samples:
        return -1
    for index in range(how.rows):
        samples[index] = sample_at(how, how.height, how.rows, index)
    for index in range(how.columns):
        samples[how.rows + index] = sample_at(how, how.width, how.columns, index)
    operands[ROW_SAMPLES], operands[COLUMN_SAMPLES] = <char*>samples, <char*>(samples + how.rows)
    resize.source_bytes = resize.images * how.height * how.width * resize.channels * element_bytes(resize.element)
    return cut(blocking, lines, 5.0 * lines * run / LANES, 12 * run + 8 * VECTOR_BYTES)


KERNELS = {
    "Pool": kernel(reshape_pool, run_pool, sizeof(Pool)),
    "Resize": kernel(reshape_resize, run_resize, sizeof(Resize)),
}
