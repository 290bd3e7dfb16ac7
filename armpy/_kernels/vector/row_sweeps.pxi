# Sweeps of one output row, for `depthwise.pyx`. Bytes of two input rows share each lane, as int16.

cdef inline void add_column(
    Arithmetic arithmetic, int size, int stride, int phase, int youngest, int oldest, vi32* sums, const char** rows,
    Py_ssize_t offset, bint inside, const vi32* weights, const Lanes* lanes
) noexcept nogil:
    """Add an input column to the outputs in flight. The one that started `age` outputs ago is `sums[age]`."""
    cdef int group, age, tap, together = inputs_per_lane(arithmetic)
    cdef vi32 inputs
    if arithmetic == FMA_F32 and not inside:
        return
    for group in range(divide_up(size, together)):
        inputs = lanes.padding
        if inside:
            inputs = load_rows(
                arithmetic, rows + group * together, size - group * together, offset, lanes.conversion, LANES
            )
        KEEP_IN_REGISTER(inputs)
        for age in range(WIDEST):
            tap = age * stride + phase
            if youngest <= age <= oldest and tap < size:
                sums[age] = accumulate(arithmetic, sums[age], inputs, weights[group * size + tap])


cdef inline void grow_older(vi32* sums, vi32 bias) noexcept nogil:
    cdef int age
    for age in range(WIDEST - 1, 0, -1):
        sums[age] = sums[age - 1]
    sums[0] = bias


cdef inline void sweep_row(
    Arithmetic arithmetic, int size, int stride, const Strip* strip, const char** rows, Py_ssize_t start, char* target,
    const vi32* weights, const Lanes* lanes
) noexcept nogil:
    """Only the first and last turns can meet padding. They are unrolled, and skip the outputs that do not exist."""
    cdef vi32 sums[WIDEST]
    cdef int turn, phase, last = (size - 1) // stride
    cdef Py_ssize_t pitch = strip.pitch, target_pitch = strip.target_pitch, x = strip.x, offset = start + x * pitch
    cdef Py_ssize_t end = offset + strip.outputs * stride * pitch
    for turn in range(WIDEST):
        sums[turn] = lanes.bias
    for turn in range(last):
        for phase in range(stride):
            add_column(arithmetic, size, stride, phase, 0, turn, sums, rows, offset, x >= 0, weights, lanes)
            offset, x = offset + pitch, x + 1
        grow_older(sums, lanes.bias)
    while offset < end:
        for phase in range(stride):
            add_column(arithmetic, size, stride, phase, 0, last, sums, rows, offset, True, weights, lanes)
            offset += pitch
        finish_sums(arithmetic, lanes, sums + last, 1, target, 0, LANES)
        target += target_pitch
        grow_older(sums, lanes.bias)
    x = strip.x + strip.outputs * stride
    for turn in range(1, last + 1):
        for phase in range(stride):
            if turn * stride + phase < size:
                add_column(
                    arithmetic, size, stride, phase, turn, last, sums, rows, offset, x < strip.width, weights, lanes
                )
            offset, x = offset + pitch, x + 1
        finish_sums(arithmetic, lanes, sums + last, 1, target, 0, LANES)
        target += target_pitch
        grow_older(sums, lanes.bias)


cdef inline void sweep_channels(int size, int stride, const Depthwise* d, const Strip* strip) noexcept nogil:
    cdef Lanes lanes = make_lanes(DOT_I16, d, strip.operands)
    cdef vi32 held[WIDEST * WIDEST]
    cdef int index, count = divide_up(size, 2) * size
    cdef const vi32* packed = <const vi32*>strip.weights
    cdef const vi32* weights
    cdef const char* rows[WIDEST]
    cdef Py_ssize_t channel, next_channel = strip.channel
    while next_channel < strip.end_channel:
        channel, next_channel = min(next_channel, d.channels - LANES), next_channel + LANES
        lanes.bias, weights = load(strip.bias + 4 * channel), packed
        if count + size + 4 <= VECTOR_REGISTERS:
            for index in range(count):
                held[index] = packed[index]
            weights = held
        for index in range(size):
            rows[index] = strip.table[index] + channel
        sweep_row(DOT_I16, size, stride, strip, rows, 0, strip.target + 4 * channel, weights, &lanes)
        packed += count


cdef void sweep_integers(const Depthwise* d, const Strip* strip) noexcept nogil:
    if d.size_x == 3 and d.stride_x == 1:
        sweep_channels(3, 1, d, strip)
    elif d.size_x == 3:
        sweep_channels(3, 2, d, strip)
    elif d.stride_x == 1:
        sweep_channels(5, 1, d, strip)
    else:
        sweep_channels(5, 2, d, strip)
