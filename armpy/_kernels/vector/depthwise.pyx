"""Depthwise convolution.

Bytes from two or four kernel rows share a lane, so that one dot product does them all. Weights are
[vector of channels][group of rows][tap][lane], and the last vector overlaps the one before it.

Square windows of 3, 5 or, in floats, 7 *sweep* along a row, loading each input column once.
Floats sweep a band of rows for each vector of channels, so that the rows which they share stay in L1. Any
other window is *gathered*: each tap counts as a row, and a table holds a pointer for each tap. Only outputs near
the ends of a row, which meet padding, have pointers of their own.
Where the CPU has exact int8 dot products, `strips` takes most of the square 8-bit windows.
"""

include "simd.pxi"
include "depthwise.signatures.pxi"
include "gemm.pxi"
include "finish.pxi"

cdef enum:
    WIDEST = 7
    GATHERED_OUTPUTS = 6
    SUMS_BYTES = 32 << 10
    MANY_CHANNELS = 128  # more are cut into blocks, in preference to narrower strips
    FLOAT_COLUMNS = 64
    BAND_ROWS = 16

cdef struct Strip:
    # Some outputs of one row, or of a band of rows, for a range of channels.
    const char** table
    const char* padding
    Py_ssize_t size, stride
    Py_ssize_t x, width, pitch  # sweeps: the first input column, the columns that exist, and the bytes between them
    Py_ssize_t step  # gathers: the bytes between outputs that share their pointers, or 0
    Py_ssize_t outputs, channel, end_channel
    const char* weights
    const char* bias
    char* target  # of channel 0
    Py_ssize_t target_pitch
    Py_ssize_t rows, stride_y, target_row_pitch

cdef struct Aimed:
    # The gathered outputs for which the table was last made, if their windows lie within the image's rows.
    const char* line
    Py_ssize_t column, outputs

cdef struct Lanes:
    # What stays the same along a strip, for one vector of channels.
    vi32 bias, conversion, padding
    vf32 low, high
    bint unscales

ctypedef void (*sweep_function)(const Strip*, Py_ssize_t channel, const char* weights, const Lanes*) noexcept nogil


cdef inline vi32 load_rows(
    Arithmetic arithmetic, const char** rows, int count, Py_ssize_t offset, vi32 conversion, Py_ssize_t lanes
) noexcept nogil:
    """As many of `count` rows as share a lane."""
    cdef const char* places[4]
    cdef int row
    if arithmetic == FMA_F32:
        return as_i32(load_f32(rows[0] + offset, lanes))
    count = min(count, inputs_per_lane(arithmetic))
    for row in range(4):
        places[row] = rows[min(row, count - 1)] + offset
    if arithmetic == DOT_I16:
        return load_rows_i16(places[0], places[1], count, conversion, lanes)
    return load_rows_i8(places, count, lanes) ^ conversion


cdef inline Lanes make_lanes(Arithmetic arithmetic, const Depthwise* d, const char* padding) noexcept nogil:
    cdef Lanes lanes
    cdef const char* rows[4]
    lanes.conversion = layout_i16(d.signed_input)
    if arithmetic == DOT_I8:
        lanes.conversion = splat_byte(128 if d.signed_input != <bint>SIGNED_DOT_I8 else 0)
    rows[0] = rows[1] = rows[2] = rows[3] = padding
    lanes.padding = load_rows(arithmetic, rows, 4, 0, lanes.conversion, LANES)
    lanes.low, lanes.high, lanes.unscales = splat(d.finish.low), splat(d.finish.high), d.unscales
    return lanes


cdef inline vi32 finished(Arithmetic arithmetic, const Lanes* lanes, vi32 sums) noexcept nogil:
    if arithmetic == FMA_F32:
        return as_i32(minimum(lanes.high, maximum(lanes.low, as_f32(sums))))
    if arithmetic == DOT_I16 and unlikely(lanes.unscales):
        return (sums - lanes.bias >> 8) + lanes.bias
    return sums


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
    Arithmetic arithmetic, int size, int stride, const Strip* strip, const char** rows, char* target,
    const vi32* weights, const Lanes* lanes
) noexcept nogil:
    """Only the first and last turns can meet padding. They are unrolled, and skip the outputs that do not exist."""
    cdef vi32 sums[WIDEST]
    cdef int turn, phase, last = (size - 1) // stride
    cdef Py_ssize_t pitch = strip.pitch, target_pitch = strip.target_pitch, x = strip.x, offset = x * pitch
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
        store(target, finished(arithmetic, lanes, sums[last]))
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
        store(target, finished(arithmetic, lanes, sums[last]))
        target += target_pitch
        grow_older(sums, lanes.bias)


cdef inline void sweep_band(
    Arithmetic arithmetic, int size, int stride, const Strip* strip, Py_ssize_t channel, const char* packed, Lanes own
) noexcept nogil:
    cdef vi32 held[WIDEST * WIDEST]
    cdef int index, count = divide_up(size, inputs_per_lane(arithmetic)) * size
    cdef const vi32* weights = <const vi32*>packed
    cdef const char* rows[WIDEST]
    cdef Py_ssize_t row
    own.bias = load(strip.bias + 4 * channel)
    if count + size + 4 <= VECTOR_REGISTERS:
        for index in range(count):
            held[index] = weights[index]
        weights = held
    for row in range(strip.rows if arithmetic == FMA_F32 else 1):
        for index in range(size):
            rows[index] = strip.table[row * strip.stride_y + index] + channel * (4 if arithmetic == FMA_F32 else 1)
        sweep_row(
            arithmetic, size, stride, strip, rows, strip.target + row * strip.target_row_pitch + 4 * channel, weights,
            &own
        )


cdef inline void sweep_vector(
    Arithmetic arithmetic, const Strip* strip, Py_ssize_t channel, const char* weights, const Lanes* lanes
) noexcept nogil:
    if strip.size == 3 and strip.stride == 1:
        sweep_band(arithmetic, 3, 1, strip, channel, weights, lanes[0])
    elif strip.size == 3:
        sweep_band(arithmetic, 3, 2, strip, channel, weights, lanes[0])
    elif strip.stride == 1:
        sweep_band(arithmetic, 5, 1, strip, channel, weights, lanes[0])
    else:
        sweep_band(arithmetic, 5, 2, strip, channel, weights, lanes[0])


cdef void sweep_floats(const Strip* strip, Py_ssize_t channel, const char* weights, const Lanes* lanes) noexcept nogil:
    sweep_vector(FMA_F32, strip, channel, weights, lanes)


cdef void sweep_floats_7(const Strip* strip, Py_ssize_t channel, const char* packed, const Lanes* lanes) noexcept nogil:
    if strip.stride == 1:
        sweep_band(FMA_F32, 7, 1, strip, channel, packed, lanes[0])
    else:
        sweep_band(FMA_F32, 7, 2, strip, channel, packed, lanes[0])


cdef void sweep_i16(const Strip* strip, Py_ssize_t channel, const char* weights, const Lanes* lanes) noexcept nogil:
    sweep_vector(DOT_I16, strip, channel, weights, lanes)


cdef inline void sweep(Arithmetic arithmetic, const Depthwise* d, const Strip* strip) noexcept nogil:
    cdef Lanes lanes = make_lanes(arithmetic, d, strip.padding)
    cdef const char* weights = strip.weights
    cdef Py_ssize_t channel = strip.channel
    while channel < strip.end_channel:
        (<sweep_function>d.sweep)(strip, min(channel, d.channels - LANES), weights, &lanes)
        channel += LANES
        weights += divide_up(strip.size, inputs_per_lane(arithmetic)) * strip.size * VECTOR_BYTES


cdef inline void gather_outputs(
    Arithmetic arithmetic, int outputs, bint shares, const Depthwise* d, const Strip* strip, Py_ssize_t first,
    Py_ssize_t count
) noexcept nogil:
    """The table is [output][tap], with the taps padded to whole lanes."""
    cdef Lanes lanes = make_lanes(arithmetic, d, strip.padding)
    cdef vi32 sums[GATHERED_OUTPUTS]
    cdef int output, together = inputs_per_lane(arithmetic)
    cdef Py_ssize_t group, channel, offset, next_channel = strip.channel, end_channel = strip.end_channel
    cdef Py_ssize_t groups = divide_up(d.size_y * d.size_x, together)
    cdef const char* weights = strip.weights
    cdef const char* bias = strip.bias
    cdef const char** table = strip.table + (0 if shares else first * groups * together)
    cdef Py_ssize_t step = strip.step if shares else 0, pitch = strip.target_pitch, last = d.channels - count
    cdef char* target = strip.target + first * pitch
    cdef const char** taps
    cdef bint prefetches = arithmetic == FMA_F32 and shares and d.prefetches
    while next_channel < end_channel:
        channel, next_channel = min(next_channel, last), next_channel + LANES
        lanes.bias, offset = load(bias + 4 * channel), channel * (4 if arithmetic == FMA_F32 else 1)
        for output in range(outputs):
            sums[output] = lanes.bias
            if prefetches:
                prefetch(target + (outputs + output) * pitch + 4 * channel)
        for group in range(groups):
            for output in range(outputs):
                taps = table + (group if shares else output * groups + group) * together
                if prefetches:
                    prefetch(taps[0] + offset + (first + outputs + output) * step)
                sums[output] = accumulate(
                    arithmetic, sums[output],
                    load_rows(arithmetic, taps, 4, offset + (first + output) * step, lanes.conversion, count),
                    load(weights)
                )
            weights += VECTOR_BYTES
        for output in range(outputs):
            store_bytes(target + output * pitch + 4 * channel, finished(arithmetic, &lanes, sums[output]), 4 * count)


cdef inline void gather(
    Arithmetic arithmetic, int outputs, const Depthwise* d, const Strip* strip, Py_ssize_t count
) noexcept nogil:
    """The last group of outputs overlaps the one before it."""
    cdef Py_ssize_t first = 0
    while first < strip.outputs:
        if outputs > 1 and strip.step:
            gather_outputs(arithmetic, outputs, True, d, strip, min(first, strip.outputs - outputs), count)
        else:
            gather_outputs(arithmetic, outputs, False, d, strip, min(first, strip.outputs - outputs), count)
        first += outputs


cdef inline void convolve(Arithmetic arithmetic, const Depthwise* d, const Strip* strip) noexcept nogil:
    if d.sweep:
        sweep(arithmetic, d, strip)
    elif d.channels >= LANES and strip.outputs >= 2 * GATHERED_OUTPUTS:
        gather(arithmetic, GATHERED_OUTPUTS, d, strip, LANES)
    elif strip.outputs >= 3:
        gather(arithmetic, 3, d, strip, min(d.channels, <Py_ssize_t>LANES))
    else:
        gather(arithmetic, 1, d, strip, min(d.channels, <Py_ssize_t>LANES))


cdef void convolve_floats(const Depthwise* d, const Strip* strip) noexcept nogil:
    convolve(FMA_F32, d, strip)


cdef void convolve_bytes(const Depthwise* d, const Strip* strip) noexcept nogil:
    if EXACT_DOT_I8 and d.arithmetic == DOT_I8:
        convolve(DOT_I8, d, strip)
    else:
        convolve(DOT_I16, d, strip)


cdef inline void aim(
    const Depthwise* d, Strip* strip, const char* image, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    """Point the strip at the inputs of an output row, from a column on."""
    cdef Py_ssize_t pixel_bytes = d.pixel_bytes
    cdef Py_ssize_t tap_y, tap_x, output, y, x, phase = 0, taps = d.size_y * d.size_x
    cdef Py_ssize_t padded_taps = d.padded_taps
    cdef Py_ssize_t width, outputs = 1 if strip.step else strip.outputs, stride = d.stride_x
    cdef const char* line
    cdef const char* padding = strip.padding
    cdef const char** entry
    strip.x, strip.width, strip.pitch = column * d.stride_x - d.left, d.width, pixel_bytes * d.dilation_x
    if d.sweep and d.dilation_x > 1:  # outputs a dilation apart read only inputs a dilation apart
        phase = (strip.x + WIDEST * d.dilation_x) % d.dilation_x
        strip.x, strip.width = (strip.x - phase) // d.dilation_x, divide_up(d.width - phase, d.dilation_x)
    for tap_y in range((strip.rows - 1) * d.stride_y + d.size_y):
        y = row * d.stride_y - d.top + tap_y * d.dilation_y
        line = image + y * d.width * pixel_bytes if 0 <= y < d.height else strip.padding
        if d.sweep:
            strip.table[tap_y] = line + phase * pixel_bytes
            continue
        width = d.width if 0 <= y < d.height else 0
        for tap_x in range(d.size_x):
            x, entry = strip.x + tap_x * d.dilation_x, strip.table + tap_y * d.size_x + tap_x
            for output in range(outputs):
                entry[output * padded_taps] = line + x * pixel_bytes if <size_t>x < <size_t>width else padding
                x += stride
    if not d.sweep:
        for output in range(outputs):
            for tap_x in range(taps, padded_taps):
                strip.table[output * padded_taps + tap_x] = strip.padding


cdef inline void aim_again(
    const Depthwise* d, Strip* strip, const char* image, Py_ssize_t row, Py_ssize_t column, Aimed* aimed
) noexcept nogil:
    """The same outputs of another row need only their pointers moved."""
    cdef Py_ssize_t index, y = row * d.stride_y - d.top, outputs = 1 if strip.step else strip.outputs
    cdef const char* line = image + y * d.width * d.pixel_bytes
    cdef const char* padding = strip.padding
    cdef const char** table = strip.table
    cdef Py_ssize_t shift = line - aimed.line
    cdef bint inside = 0 <= y < d.height - (d.size_y - 1) * d.dilation_y
    if inside and aimed.outputs == outputs and aimed.column == column:
        for index in range(outputs * d.padded_taps):
            table[index] += shift if table[index] != padding else 0
    else:
        aim(d, strip, image, row, column)
    aimed[0] = Aimed(line, column, outputs if inside else 0)


cdef inline Py_ssize_t next_stretch(const Depthwise* d, Strip* strip, Py_ssize_t column, Py_ssize_t end) noexcept nogil:
    """How many gathered outputs from this column on are alike in whether they meet padding."""
    cdef Py_ssize_t first = max(column, d.first_inside), last = min(end, d.end_inside)
    strip.step = 0
    if last - first < (3 if first == column and last == end else 2 * GATHERED_OUTPUTS):
        return end - column
    if first > column:
        return first - column
    strip.step = d.stride_x * d.pixel_bytes
    return last - first


cdef inline void convolve_block(
    const Depthwise* d, char** operands, Py_ssize_t image, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
    Py_ssize_t columns, char* scratch, Aimed* aimed
) noexcept nogil:
    """The rows lie a dilation apart."""
    cdef bint floats = d.arithmetic == FMA_F32
    cdef Py_ssize_t done, start, count, line, phases = d.dilation_x if d.sweep else 1
    cdef Py_ssize_t taps = d.size_x if d.sweep else 1
    cdef Py_ssize_t words = divide_up(d.size_y * d.size_x // taps, inputs_per_lane(d.arithmetic)) * taps
    cdef const char* source = operands[SOURCE] + image * d.height * d.width * d.pixel_bytes
    cdef Py_ssize_t place = ((image * d.rows + row) * d.columns + column) * d.channels
    cdef char* sums = scratch + d.sums_offset
    cdef Strip strip
    strip.table, strip.padding, strip.bias = <const char**>scratch, operands[PADDING], operands[BIAS]
    strip.size, strip.stride, strip.step, strip.end_channel = d.size_x, d.stride_x, 0, 0
    strip.rows, strip.stride_y, strip.target_row_pitch = rows, d.stride_y, 4 * d.dilation_y * d.columns * d.channels
    while strip.end_channel < d.channels:
        start = strip.channel = strip.end_channel
        strip.end_channel = start + d.block_channels if start + d.block_channels + LANES <= d.channels else d.channels
        count, strip.weights = strip.end_channel - start, operands[WEIGHTS] + 4 * start * words
        strip.target_pitch = 4 * phases * (d.channels if floats else count)
        done = 0
        while done < (min(phases, columns) if d.sweep else columns):
            if d.sweep:
                strip.outputs = columns if phases == 1 else divide_up(columns - done, phases)
                aim(d, &strip, source, row, column + done)
            else:
                strip.outputs = next_stretch(d, &strip, column + done, column + columns)
                aim_again(d, &strip, source, row, column + done, aimed)
            if floats:
                strip.target = operands[TARGET] + 4 * (place + done * d.channels)
                convolve_floats(d, &strip)
            else:
                strip.target = sums + 4 * (done * count - start)
                convolve_bytes(d, &strip)
            done += 1 if d.sweep else strip.outputs
        for line in range(rows if floats else 0):
            activate_block(
                &d.finish, operands[TARGET] + 4 * (place + start) + line * strip.target_row_pitch, 4 * d.channels,
                columns, count
            )
        if not floats:
            requantize(&d.finish, operands, place + start, d.channels, <int32_t*>sums, count, columns, start, count)


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Depthwise* d = <const Depthwise*>parameters
    cdef Py_ssize_t unit, line, column, end_column, count, apart = d.blocks * d.dilation_y
    cdef bint in_bands = d.sweeps and d.arithmetic == FMA_F32 and (d.stride_y == 1 or d.dilation_y == 1)
    cdef Aimed aimed = Aimed(NULL, 0, 0)
    while begin < end:
        count = min(end - begin, d.rows * d.blocks - begin % (d.rows * d.blocks))
        count = even_share(count, BAND_ROWS * apart) if in_bands else count
        for unit in range(begin, begin + (min(apart, count) if in_bands else count)):
            line, column, end_column = unit, 0, d.columns
            if d.blocks > 1:
                line, column = unit // d.blocks, d.columns * (unit % d.blocks) // d.blocks
                end_column = d.columns * (unit % d.blocks + 1) // d.blocks
            convolve_block(
                d, operands, line // d.rows, line % d.rows, divide_up(begin + count - unit, apart) if in_bands else 1,
                column, end_column - column, scratch, &aimed
            )
        begin += count
    return 0


cdef int reshape(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    """Integer sums wait in L1, so they take narrower blocks."""
    cdef Depthwise* d = <Depthwise*>parameters
    cdef bint floats = d.arithmetic == FMA_F32
    cdef Py_ssize_t widest = FLOAT_COLUMNS if floats else SUMS_BYTES // (4 * min(d.channels, <Py_ssize_t>MANY_CHANNELS))
    cdef Py_ssize_t taps = d.size_y * d.size_x, lines = d.images * d.rows, columns, parts
    cdef Py_ssize_t source_bytes = d.images * d.height * d.width * d.pixel_bytes
    if not (floats or d.sweeps) and source_bytes > 2 * blocking.l2_bytes:  # whole pixels come from memory in order
        widest = max(SUMS_BYTES // (4 * d.channels), <Py_ssize_t>(2 * GATHERED_OUTPUTS))
    d.blocks = max((d.columns + widest * d.dilation_x // 2) // (widest * d.dilation_x), 1)
    columns, d.block_channels = divide_up(d.columns, d.blocks), d.channels
    if not floats:
        parts = divide_up(4 * columns * d.channels, SUMS_BYTES * (2 if d.channels <= MANY_CHANNELS else 1))
        d.block_channels = round_up(divide_up(d.channels, parts), VECTOR_BYTES)
    if d.sweeps:
        d.sweep = <Py_ssize_t>sweep_floats if floats else <Py_ssize_t>sweep_i16
        d.sweep = <Py_ssize_t>sweep_floats_7 if d.size_x == 7 else d.sweep
    cdef Py_ssize_t pointers = BAND_ROWS * d.stride_y + d.size_y if d.sweeps else columns * round_up(taps, 4)
    cdef Py_ssize_t padding_bytes = (d.width if d.sweeps else (columns - 1) * d.stride_x) * d.pixel_bytes
    padding_bytes += (d.channels + LANES) * (4 if floats else 1)
    d.padded_taps = round_up(taps, inputs_per_lane(d.arithmetic))
    d.prefetches = source_bytes > 4 * blocking.l2_bytes
    d.first_inside = divide_up(d.left, d.stride_x)
    d.end_inside = divide_up(max(d.left + d.width - (d.size_x - 1) * d.dilation_x, 0), d.stride_x)
    d.sums_offset = round_up(8 * pointers, 64)
    operands[PADDING] = reserve_tables(blocking, padding_bytes)
    if not operands[PADDING]:
        return -1
    memset(operands[PADDING], d.zero_point, padding_bytes)
    return cut(
        blocking, lines * d.blocks, <double>lines * d.columns * d.channels / LANES * (taps + 6),
        d.sums_offset + (0 if floats else 4 * columns * (d.block_channels + LANES))
    )


KERNELS = {"Depthwise": kernel(reshape, run, sizeof(Depthwise))}
