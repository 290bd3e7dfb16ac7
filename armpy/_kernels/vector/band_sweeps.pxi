# Float sweeps, for `depthwise.pyx`. Several output rows go together, and share each input and weight that is loaded.
# Every output adds its taps column by column, so its bits do not depend on which rows go with it.

cdef enum:
    TALLEST = 4  # output rows in one sweep
    NEXT_LINE = 127  # from the start of a vector to a byte of the next cache line that no load has touched yet


cdef inline bint holds_weights(int size) noexcept nogil:
    return size * size < VECTOR_REGISTERS // 2


cdef inline int tallest_sweep(int size, int stride) noexcept nogil:
    """Each output row takes registers for its sums in flight and for an input."""
    return min((VECTOR_REGISTERS - 4) // (divide_up(size, stride) + 1), TALLEST // stride)


cdef inline void add_float_column(
    int size, int stride, int height, int phase, vi32* sums, const char** rows, Py_ssize_t offset, const vi32* weights
) noexcept nogil:
    """To the outputs in flight. Those that started `age` turns ago are from sums[age * height] on."""
    cdef vi32 inputs[TALLEST]
    cdef vi32 loaded, weight
    cdef int first, turn, tap_y, age, row
    # Clang keeps the arrays in memory if a loop runs just once, or as often as an outer loop's index says.
    for first in range(2):
        for turn in range(divide_up(size, stride)):
            tap_y = first + turn * stride
            if first >= stride or tap_y >= size:
                continue
            for row in range(height):
                if not turn or row == height - 1:  # the last turn loaded the others
                    loaded = load(rows[row * stride + tap_y] + offset)
                    KEEP_IN_REGISTER(loaded)
                    inputs[(row + turn) % TALLEST] = loaded
            for age in range(divide_up(size, stride)):
                if age * stride + phase >= size:
                    continue
                weight = weights[tap_y * size + age * stride + phase]
                if height > 1 and not holds_weights(size):
                    KEEP_IN_REGISTER(weight)
                for row in range(height):
                    loaded = inputs[(row + turn) % TALLEST]
                    sums[age * height + row] = accumulate(FMA_F32, sums[age * height + row], loaded, weight)


cdef inline void sweep_float_rows(
    int size, int stride, int height, const Strip* strip, const char** lines, Py_ssize_t offset, char* target,
    const vi32* weights, const Lanes* lanes
) noexcept nogil:
    cdef vi32 sums[WIDEST * TALLEST]
    cdef const char* rows[2 * TALLEST + WIDEST]
    cdef int index, phase, last = (size - 1) // stride
    cdef Py_ssize_t turn, pitch = strip.pitch, target_pitch = strip.target_pitch, row_pitch = strip.target_row_pitch
    cdef Py_ssize_t x = strip.x, outputs = strip.outputs, end = min(strip.width, x + (outputs - 1) * stride + size)
    cdef bint prefetches = strip.prefetches and offset % 64 < VECTOR_BYTES
    for index in range((height - 1) * stride + size):
        rows[index] = lines[index]
    if tallest_sweep(size, stride) == 1:  # with no rows to share, it pays to unroll the ends
        sweep_row(FMA_F32, size, stride, strip, rows, offset, target, weights, lanes)
        return
    for index in range((last + 1) * height):
        sums[index] = lanes.bias
    offset += x * pitch
    for turn in range(-last, outputs):
        for phase in range(stride):
            if not unlikely(<size_t>x >= <size_t>end):
                add_float_column(size, stride, height, phase, sums, rows, offset, weights)
                if prefetches:
                    for index in range((height - 1) * stride + size):
                        prefetch_to_l1(rows[index] + offset + NEXT_LINE)
            offset, x = offset + pitch, x + 1
        if not unlikely(turn < 0):
            finish_sums(FMA_F32, lanes, sums + last * height, height, target, row_pitch, LANES)
            if prefetches:
                for index in range(height):
                    prefetch_to_l1(target + index * row_pitch + NEXT_LINE)
            target += target_pitch
        for index in range((last + 1) * height - 1, -1, -1):
            sums[index] = sums[index - height] if index >= height else lanes.bias


cdef inline void sweep_floats(int size, int stride, const Depthwise* d, const Strip* strip) noexcept nogil:
    """A band of rows for each vector of channels, so that the rows which its sweeps share stay in L1."""
    cdef Lanes lanes = make_lanes(FMA_F32, d, strip.operands)
    cdef vi32 held[9]
    cdef const vi32* packed = <const vi32*>strip.weights
    cdef const vi32* weights
    cdef const char** lines
    cdef char* target
    cdef Py_ssize_t offset, remaining, channel = strip.channel
    cdef int index, height, tallest = tallest_sweep(size, stride)
    while channel < strip.end_channel:
        offset, weights = 4 * min(channel, d.channels - LANES), packed
        lanes.bias, lines, target, remaining = load(strip.bias + offset), strip.table, strip.target + offset, strip.rows
        if holds_weights(size):
            for index in range(size * size):
                held[index] = packed[index]
            weights = held
        channel, packed = channel + LANES, packed + size * size
        for index in range(size * size * VECTOR_BYTES // 64):
            prefetch(<const char*>packed + 64 * index)
        while remaining:
            height = min(remaining, tallest) if strip.stride_y == stride else 1
            if tallest > 3 and height == 4:
                sweep_float_rows(size, stride, 4, strip, lines, offset, target, weights, &lanes)
            elif tallest > 2 and height == 3:
                sweep_float_rows(size, stride, 3, strip, lines, offset, target, weights, &lanes)
            elif tallest > 1 and height == 2:
                sweep_float_rows(size, stride, 2, strip, lines, offset, target, weights, &lanes)
            else:
                sweep_float_rows(size, stride, 1, strip, lines, offset, target, weights, &lanes)
            lines, target = lines + height * strip.stride_y, target + height * strip.target_row_pitch
            remaining -= height


cdef void sweep_floats_2(const Depthwise* d, const Strip* strip) noexcept nogil:
    sweep_floats(2, 1, d, strip)


cdef void sweep_floats_2_by_2(const Depthwise* d, const Strip* strip) noexcept nogil:
    sweep_floats(2, 2, d, strip)


cdef void sweep_floats_3(const Depthwise* d, const Strip* strip) noexcept nogil:
    sweep_floats(3, 1, d, strip)


cdef void sweep_floats_3_by_2(const Depthwise* d, const Strip* strip) noexcept nogil:
    sweep_floats(3, 2, d, strip)


cdef void sweep_floats_5(const Depthwise* d, const Strip* strip) noexcept nogil:
    sweep_floats(5, 1, d, strip)


cdef void sweep_floats_5_by_2(const Depthwise* d, const Strip* strip) noexcept nogil:
    sweep_floats(5, 2, d, strip)


cdef void sweep_floats_7(const Depthwise* d, const Strip* strip) noexcept nogil:
    sweep_floats(7, 1, d, strip)


cdef void sweep_floats_7_by_2(const Depthwise* d, const Strip* strip) noexcept nogil:
    sweep_floats(7, 2, d, strip)


cdef sweep_function float_sweep(Py_ssize_t size, Py_ssize_t stride) noexcept nogil:
    if size == 2:
        return sweep_floats_2 if stride == 1 else sweep_floats_2_by_2
    if stride == 1:
        return sweep_floats_3 if size == 3 else sweep_floats_5 if size == 5 else sweep_floats_7
    return sweep_floats_3_by_2 if size == 3 else sweep_floats_5_by_2 if size == 5 else sweep_floats_7_by_2
