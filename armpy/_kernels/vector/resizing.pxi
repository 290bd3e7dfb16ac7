# Bilinear resizing. Input rows are *stretched* to the output's width, and then blended.

include "samples.pxi"

cdef struct RowPair:
    # Two neighbouring input rows of a resize, and the second one's weight.
    const char* first
    Py_ssize_t apart
    float weight


cdef inline vf32 between(
    Element element, const void* lower, const void* upper, Py_ssize_t count, vf32 rest, vf32 weight
) noexcept nogil:
    return load_real(element, <char*>lower, count) * rest + load_real(element, <char*>upper, count) * weight


cdef inline void blend(
    float* target, const float* lower, const float* upper, float weight, Py_ssize_t count
) noexcept nogil:
    cdef vf32 rest = splat(1 - weight)
    cdef Py_ssize_t done = 0
    while done + LANES <= count:
        store_f32(target + done, between(FLOAT32, lower + done, upper + done, LANES, rest, splat(weight)), LANES)
        done += LANES
    if count := count - done:
        store_f32(target + done, between(FLOAT32, lower + done, upper + done, count, rest, splat(weight)), count)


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
            scaled[part] = between(
                FLOAT32, lower + part * LANES, upper + part * LANES, LANES, splat(1 - weight), splat(weight)
            )
            scaled[part] = minimum(splat(32767), scaled[part] * scale + offset)
        store_bytes(target, in_order(encode(&encoder, scaled)), count)
        target, count = target + VECTOR_BYTES, count - VECTOR_BYTES
        lower, upper = lower + VECTOR_BYTES, upper + VECTOR_BYTES


cdef inline vf32 resampled(
    Element element, bint blends, RowPair rows, Sample sample, Py_ssize_t channels, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef const char* lower = rows.first + (sample.lower * channels + first) * element_bytes(element)
    cdef const char* upper = rows.first + (sample.upper * channels + first) * element_bytes(element)
    cdef vf32 weight = splat(sample.weight), rest = splat(1) - weight
    cdef vf32 x = between(element, lower, upper, count, rest, weight)
    if not blends:
        return x
    cdef vf32 y = between(element, lower + rows.apart, upper + rows.apart, count, rest, weight)
    return x * splat(1 - rows.weight) + y * splat(rows.weight)


cdef inline void stretch(
    Element element, bint blends, const Resize* resize, const Sample* samples, RowPair rows, float* target, bint whole
) noexcept nogil:
    """It converts only the pixels that it needs. The next pixel overwrites the excess of a `whole` vector."""
    cdef Py_ssize_t column, done, channels = resize.channels, columns = resize.resampling.columns
    cdef Py_ssize_t count = LANES if whole else channels, last = channels - LANES
    cdef Sample sample
    if last <= 0 or not whole:
        for column in range(columns):
            store_f32(target, resampled(element, blends, rows, samples[column], channels, 0, count), LANES)
            target += channels
        return
    for column in range(columns):
        sample, done = samples[column], 0
        while done < last:
            store_f32(target + done, resampled(element, blends, rows, sample, channels, done, LANES), LANES)
            done += LANES
        store_f32(target + last, resampled(element, blends, rows, sample, channels, last, LANES), LANES)
        target += channels


cdef inline void stretch_rows(
    bint blends, const Resize* resize, char** operands, RowPair rows, float* target
) noexcept nogil:
    cdef const Sample* samples = <const Sample*>operands[COLUMN_SAMPLES]
    cdef Py_ssize_t size = element_bytes(resize.element), row_bytes = resize.resampling.width * resize.channels * size
    cdef Py_ssize_t after = operands[SOURCE] + resize.source_bytes - (rows.first + rows.apart + row_bytes)
    if resize.channels < LANES and after < LANES * size:
        stretch(resize.element, blends, resize, samples, rows, target, False)
    elif resize.element == FLOAT32:
        stretch(FLOAT32, blends, resize, samples, rows, target, True)
    elif resize.element == INT8:
        stretch(INT8, blends, resize, samples, rows, target, True)
    elif resize.element == UINT8:
        stretch(UINT8, blends, resize, samples, rows, target, True)
    else:
        stretch(INT16, blends, resize, samples, rows, target, True)


cdef void stretch_row(const Resize* resize, char** operands, const char* source, float* target) noexcept nogil:
    stretch_rows(False, resize, operands, RowPair(source, 0, 0), target)


cdef void resize_row_at_once(
    const Resize* resize, char** operands, RowPair rows, char* target, float* spare
) noexcept nogil:
    """Where no other output row reads these inputs, keeping them stretched would gain nothing."""
    cdef bint in_place = resize.element == FLOAT32 and resize.channels >= LANES
    cdef float* result = <float*>target if in_place else spare
    cdef Py_ssize_t run = resize.resampling.columns * resize.channels
    if rows.apart:
        stretch_rows(True, resize, operands, rows, result)
    else:
        stretch_row(resize, operands, rows.first, result)
    if resize.element != FLOAT32:
        write_run(&resize.affine, target, spare, run)
    elif not in_place:
        memcpy(target, spare, 4 * run)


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
    cdef Py_ssize_t row_bytes = resize.resampling.width * resize.channels * element_bytes(resize.element)
    cdef bint shares_rows = 2 * resize.resampling.rows > resize.resampling.height + 1
    cdef RowPair rows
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
        target = operands[TARGET] + unit * run * element_bytes(resize.element)
        if stretches and not shares_rows:
            rows = RowPair(operands[SOURCE] + needed[0] * row_bytes, (needed[1] - needed[0]) * row_bytes, sample.weight)
            resize_row_at_once(resize, operands, rows, target, stretched)
            continue
        for row in needed:
            if stretches and held[row % 2] != row:
                held[row % 2] = row
                stretch_row(resize, operands, operands[SOURCE] + row * row_bytes, stretched + row % 2 * pitch)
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
