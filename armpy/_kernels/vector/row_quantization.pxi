# The inputs of dynamic-range layers, to bytes that span each row's own range.

cdef enum:
    SIGN_BIT = -0x80000000


cdef bint has_outlier(const float* image, Py_ssize_t pixels, Py_ssize_t channels) noexcept nogil:
    cdef int32_t own, peak = 0, weakest = INFINITY_BITS
    cdef Py_ssize_t pixel
    for pixel in range(pixels):
        own = peak_bits(<const char*>(image + pixel * channels), channels)
        peak, weakest = max(peak, own), min(weakest, own or INFINITY_BITS)  # zeros lose nothing
    return is_outlier(peak, weakest)


cdef inline (vi32, vi32) row_extremes(const float* source, Py_ssize_t count) noexcept nogil:
    """Each lane's largest magnitude below zero, and above it. As unsigned numbers, negative floats are the larger."""
    cdef vi32 x, y, below = splat_i32(SIGN_BIT), above = splat_i32(0)
    while count >= 2 * LANES:
        x, y = load(source), load(source + LANES)
        below, above = maximum_u32(maximum_u32(x, y), below), maximum_i32(maximum_i32(x, y), above)
        source, count = source + 2 * LANES, count - 2 * LANES
    while count > 0:
        x = load_bytes(source, 4 * count)
        below, above = maximum_u32(x, below), maximum_i32(x, above)
        source, count = source + LANES, count - LANES
    return below ^ splat_i32(SIGN_BIT), above


cdef inline vi32 quantized_vector(const float* source, Py_ssize_t count, vf32 factor, vf32 zero_point) noexcept nogil:
    cdef vi32 whole[4]
    cdef int part
    for part in range(4):
        if part and count <= part * LANES:
            whole[part] = whole[0]
        else:
            whole[part] = round_to_i32(load_f32(source + part * LANES, count - part * LANES) * factor + zero_point)
    return in_order(narrow_unsigned(whole[0], whole[1], whole[2], whole[3]))


cdef inline void quantize_row(
    char* target, const float* source, Py_ssize_t count, vf32 factor, vf32 zero_point, vi32 flip
) noexcept nogil:
    """The bytes of a row that is not finite mean nothing, since its scale is NaN."""
    while count >= VECTOR_BYTES:
        store(target, quantized_vector(source, VECTOR_BYTES, factor, zero_point) ^ flip)
        target, source, count = target + VECTOR_BYTES, source + VECTOR_BYTES, count - VECTOR_BYTES
    if count:
        store_bytes(target, quantized_vector(source, count, factor, zero_point) ^ flip, count)


cdef inline void quantize_rows(
    const RowQuantization* job, char** operands, Py_ssize_t begin, Py_ssize_t end, Py_ssize_t count
) noexcept nogil:
    """Each lane works out one row's scale and zero point."""
    cdef Py_ssize_t row, rows, most = max(min(TOGETHER_BYTES // (4 * count), <Py_ssize_t>LANES), 1)
    cdef const float* source = <const float*>operands[SOURCE] + begin * count
    cdef char* target = operands[TARGET] + begin * count
    cdef char* encodings = operands[ENCODINGS] + 8 * begin
    cdef vi32 belows[LANES]
    cdef vi32 aboves[LANES]
    cdef vi32 pairs[2]
    cdef float factors[LANES]
    cdef float zero_points[LANES]
    cdef vf32 below, above, scale, zero_point
    cdef int half, flip = 128 if job.element == INT8 else 0
    for row in range(LANES):
        belows[row] = aboves[row] = splat_i32(0)
    while begin < end:
        rows = min(end - begin, most)
        for row in range(rows):
            belows[row], aboves[row] = row_extremes(source + row * count, count)
        if rows == 1:
            below, above = fold_lanes(MAGNITUDE_MAX, as_f32(belows[0])), fold_lanes(MAGNITUDE_MAX, as_f32(aboves[0]))
        else:
            below, above = as_f32(fold_each(MAGNITUDE_MAX, belows)), as_f32(fold_each(MAGNITUDE_MAX, aboves))
        scale = (above + below) / splat(255) + splat(1e-37)
        for row in range(rows if job.channels < count else 0):
            store_f32(factors, scale, LANES)
            if 255 * factors[row] > LARGE and has_outlier(source + row * count, count // job.channels, job.channels):
                scale = choose(first_lanes(row + 1) ^ first_lanes(row), splat(NAN), scale)
        zero_point = choose(less(scale, splat(INFINITY)), round_down(splat(0.5) + below / scale), splat(0))
        store_f32(zero_points, zero_point, LANES)
        store_f32(factors, splat(1) / scale, LANES)
        scale = choose(less(scale, splat(INFINITY)), scale, splat(NAN))
        for half in range(2):
            pairs[half] = as_i32(pick_lanes(
                scale, as_f32(round_to_i32(zero_point) - flip),
                (lane_numbers() + half * LANES >> 1) + (lane_numbers() & 1) * LANES
            ))
        store_bytes(encodings, pairs[0], 8 * rows)
        if 2 * rows > LANES:
            store_bytes(encodings + VECTOR_BYTES, pairs[1], 8 * rows - VECTOR_BYTES)
        for row in range(rows):
            quantize_row(target, source, count, splat(factors[row]), splat(zero_points[row]), splat_byte(flip))
            source, target = source + count, target + count
        begin, encodings = begin + rows, encodings + 8 * rows


cdef int run_row_quantization(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    """The shortest rows have a copy each, from which the compiler drops the loops."""
    cdef const RowQuantization* job = <const RowQuantization*>parameters
    if job.count == LANES:
        quantize_rows(job, operands, begin, end, LANES)
    elif job.count == 2 * LANES:
        quantize_rows(job, operands, begin, end, 2 * LANES)
    elif job.count == 4 * LANES:
        quantize_rows(job, operands, begin, end, 4 * LANES)
    else:
        quantize_rows(job, operands, begin, end, job.count)
    return 0


cdef int reshape_row_quantization(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef RowQuantization* job = <RowQuantization*>parameters
    return cut(blocking, job.outer, 8.0 * job.outer * job.count / LANES, 0)
