"""Depthwise convolution.

Bytes from two or four kernel rows share a lane, so that one dot product does them all. Weights are
[vector of channels][group of rows][tap][lane], and the last vector overlaps the one before it.

Square windows of 3, 5 or, in floats, 2 and 7 *sweep* along a row, loading each input column once. Others of many
taps are *staged*. The rest are *gathered*: each tap counts as a row, and a table holds a pointer for each tap. Only
outputs near the ends of a row, which meet padding, have pointers of their own.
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
    BAND_ROWS = 12
    # A sweep takes one cache line from each pixel. Those of wide pixels compete for a few sets, so blocks are small.
    WIDE_PIXEL_BYTES = 640
    WIDE_PIXEL_COLUMNS = 16
    NARROW_OUTPUTS = 4 * GATHERED_OUTPUTS  # gathered rows of less than a quarter of this go together

cdef struct Strip:
    # Some outputs of one row, or of a band of rows, for a range of channels.
    const char** table
    char** operands
    const char* padding
    Py_ssize_t x, width, pitch  # sweeps: the first input column, the columns that exist, and the bytes between them
    Py_ssize_t step  # gathers: the bytes between outputs that share their pointers, or 0
    Py_ssize_t outputs, channel, end_channel
    const char* weights
    const char* bias
    char* target  # of channel 0
    Py_ssize_t target_pitch
    Py_ssize_t rows, stride_y, target_row_pitch
    bint prefetches

cdef struct Aimed:
    # The gathered outputs for which the table was last made, if their windows lie within the image's rows.
    const char* line
    Py_ssize_t column, outputs

cdef struct Lanes:
    # What stays the same along a strip, for one vector of channels.
    vi32 bias, conversion, padding
    vf32 low, high
    bint unscales, hard_swish, has_residual
    Py_ssize_t residual  # how far it lies from the target

ctypedef void (*sweep_function)(const Depthwise*, const Strip*) noexcept nogil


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


cdef inline bint activates_in_registers(const Depthwise* d) noexcept nogil:
    return VECTOR_REGISTERS > 16 and d.finish.activation.function == HARD_SWISH


cdef inline Lanes make_lanes(Arithmetic arithmetic, const Depthwise* d, char** operands) noexcept nogil:
    cdef Lanes lanes
    cdef const char* rows[4]
    lanes.conversion = layout_i16(d.signed_input)
    if arithmetic == DOT_I8:
        lanes.conversion = splat_byte(128 if d.signed_input != <bint>SIGNED_DOT_I8 else 0)
    rows[0] = rows[1] = rows[2] = rows[3] = operands[PADDING]
    lanes.padding = load_rows(arithmetic, rows, 4, 0, lanes.conversion, LANES)
    lanes.low, lanes.high, lanes.unscales = splat(d.finish.low), splat(d.finish.high), d.unscales
    lanes.hard_swish = activates_in_registers(d)
    lanes.has_residual, lanes.residual = operands[RESIDUAL] != NULL, operands[RESIDUAL] - operands[TARGET]
    return lanes


cdef inline void unscale(Arithmetic arithmetic, const Lanes* lanes, vi32* sums, int outputs) noexcept nogil:
    cdef int index
    if arithmetic == DOT_I16 and unlikely(lanes.unscales):
        for index in range(outputs):
            sums[index] = (sums[index] - lanes.bias >> 8) + lanes.bias


cdef inline void finish_sums(
    Arithmetic arithmetic, const Lanes* lanes, vi32* sums, int outputs, char* target, Py_ssize_t pitch, Py_ssize_t count
) noexcept nogil:
    """And store `count` lanes of each."""
    cdef int index
    if arithmetic == FMA_F32 and unlikely(lanes.has_residual):
        for index in range(outputs):
            sums[index] = as_i32(as_f32(sums[index]) + load_f32(target + index * pitch + lanes.residual, count))
    if arithmetic == FMA_F32 and lanes.hard_swish:
        for index in range(outputs):
            sums[index] = as_i32(evaluate(HARD_SWISH, as_f32(sums[index]), 0, 0))
    elif arithmetic == FMA_F32:
        for index in range(outputs):
            sums[index] = as_i32(minimum(lanes.high, maximum(lanes.low, as_f32(sums[index]))))
    unscale(arithmetic, lanes, sums, outputs)
    for index in range(outputs):
        store_bytes(target + index * pitch, sums[index], 4 * count)


cdef inline void activate_outputs(
    const Depthwise* d, char* target, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t count
) noexcept nogil:
    """Apply a function that `finish_sums` has not."""
    if not activates_in_registers(d):
        activate_block(&d.finish, target, pitch, rows, count)


cdef inline (Py_ssize_t, Py_ssize_t, Py_ssize_t) place_of_unit(const Depthwise* d, Py_ssize_t unit) noexcept nogil:
    """Its row among those of all the images, its first column and its number of columns."""
    if d.blocks == 1:
        return unit, 0, d.columns
    cdef Py_ssize_t block = unit % d.blocks, column = d.columns * block // d.blocks
    return unit // d.blocks, column, d.columns * (block + 1) // d.blocks - column


include "row_sweeps.pxi"
include "band_sweeps.pxi"
include "staged_blocks.pxi"


cdef inline void gather_outputs(
    Arithmetic arithmetic, int outputs, bint shares, const Depthwise* d, const Strip* strip, Py_ssize_t first,
    Py_ssize_t count
) noexcept nogil:
    """The table is [output][tap], with the taps padded to whole lanes."""
    cdef Lanes lanes = make_lanes(arithmetic, d, strip.operands)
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
        finish_sums(arithmetic, &lanes, sums, outputs, target + 4 * channel, pitch, count)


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
        (<sweep_function>d.sweep)(d, strip)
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


cdef inline const char* line_at(const Depthwise* d, const Strip* strip, const char* image, Py_ssize_t y) noexcept nogil:
    return image + y * d.width * d.pixel_bytes if 0 <= y < d.height else strip.padding


cdef inline void aim_sweep(
    const Depthwise* d, Strip* strip, const char* image, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    """Point the strip at the input rows of a band, from an output column on."""
    cdef Py_ssize_t index, phase = 0
    strip.x, strip.width, strip.pitch = column * d.stride_x - d.left, d.width, d.pixel_bytes * d.dilation_x
    if d.dilation_x > 1:  # outputs a dilation apart read only inputs a dilation apart
        phase = (strip.x + WIDEST * d.dilation_x) % d.dilation_x
        strip.x, strip.width = (strip.x - phase) // d.dilation_x, divide_up(d.width - phase, d.dilation_x)
    for index in range((strip.rows - 1) * d.stride_y + d.size_y):
        strip.table[index] = (
            line_at(d, strip, image, row * d.stride_y - d.top + index * d.dilation_y) + phase * d.pixel_bytes
        )


cdef inline void aim_taps(
    const Depthwise* d, const Strip* strip, const char** table, const char* image, Py_ssize_t row, Py_ssize_t column,
    Py_ssize_t outputs
) noexcept nogil:
    """Point at the taps of some outputs of one row."""
    cdef Py_ssize_t tap_y, tap_x, output, y, x, width, pixel_bytes = d.pixel_bytes
    cdef Py_ssize_t padded_taps = d.padded_taps, stride = d.stride_x
    cdef const char* line
    cdef const char* padding = strip.padding
    cdef const char** entry
    for tap_y in range(d.size_y):
        y = row * d.stride_y - d.top + tap_y * d.dilation_y
        line = line_at(d, strip, image, y)
        width = d.width if 0 <= y < d.height else 0
        for tap_x in range(d.size_x):
            x, entry = column * stride - d.left + tap_x * d.dilation_x, table + tap_y * d.size_x + tap_x
            for output in range(outputs):
                entry[output * padded_taps] = line + x * pixel_bytes if <size_t>x < <size_t>width else padding
                x += stride
    for output in range(outputs):
        for tap_x in range(d.size_y * d.size_x, padded_taps):
            table[output * padded_taps + tap_x] = padding


cdef inline void aim_gather(
    const Depthwise* d, Strip* strip, const char* image, Py_ssize_t row, Py_ssize_t column, Aimed* aimed
) noexcept nogil:
    """The same outputs of other rows need only their pointers moved."""
    cdef Py_ssize_t index, y = row * d.stride_y - d.top, outputs = 1 if strip.step else strip.outputs
    cdef const char* line = image + y * d.width * d.pixel_bytes
    cdef const char* padding = strip.padding
    cdef const char** table = strip.table
    cdef Py_ssize_t shift = line - aimed.line, columns = outputs if strip.rows == 1 else d.columns
    cdef bint inside = 0 <= y < d.height - (d.size_y - 1) * d.dilation_y - (strip.rows - 1) * d.stride_y
    if inside and aimed.outputs == outputs and aimed.column == column:
        for index in range(outputs * d.padded_taps):
            table[index] += shift if table[index] != padding else 0
    else:
        for index in range(strip.rows):
            aim_taps(d, strip, table + index * columns * d.padded_taps, image, row + index, column, columns)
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
    """Swept rows lie a dilation apart. Gathered ones are whole if there are several, and pass for one."""
    cdef bint floats = d.arithmetic == FMA_F32
    cdef Py_ssize_t done, start, count, phases = d.dilation_x if d.sweep else 1
    cdef Py_ssize_t taps = d.size_x if d.sweep else 1
    cdef Py_ssize_t words = divide_up(d.size_y * d.size_x // taps, inputs_per_lane(d.arithmetic)) * taps
    cdef const char* source = operands[SOURCE] + image * d.height * d.width * d.pixel_bytes
    cdef Py_ssize_t place = ((image * d.rows + row) * d.columns + column) * d.channels
    cdef char* sums = scratch + d.sums_offset
    cdef Strip strip
    strip.table, strip.padding, strip.bias = <const char**>scratch, operands[PADDING], operands[BIAS]
    strip.step, strip.end_channel, strip.prefetches = 0, 0, d.prefetches
    strip.rows, strip.stride_y, strip.target_row_pitch = rows, d.stride_y, 4 * d.dilation_y * d.columns * d.channels
    strip.operands = operands
    if not d.sweep:
        rows, columns = 1, rows * columns
    while strip.end_channel < d.channels:
        start = strip.channel = strip.end_channel
        strip.end_channel = start + d.block_channels if start + d.block_channels + LANES <= d.channels else d.channels
        count, strip.weights = strip.end_channel - start, operands[WEIGHTS] + 4 * start * words
        strip.target_pitch = 4 * phases * (d.channels if floats else count)
        done = 0
        while done < (min(phases, columns) if d.sweep else columns):
            if d.sweep:
                strip.outputs = columns if phases == 1 else divide_up(columns - done, phases)
                aim_sweep(d, &strip, source, row, column + done)
            else:
                strip.outputs = columns if strip.rows > 1 else next_stretch(d, &strip, column + done, column + columns)
                aim_gather(d, &strip, source, row, column + done, aimed)
            if floats:
                strip.target = operands[TARGET] + 4 * (place + done * d.channels)
                convolve_floats(d, &strip)
            else:
                strip.target = sums + 4 * (done * count - start)
                convolve_bytes(d, &strip)
            done += 1 if d.sweep else strip.outputs
        if floats:
            activate_outputs(d, operands[TARGET] + 4 * place, strip.target_row_pitch, rows, columns * count)
        else:
            requantize(&d.finish, operands, place + start, d.channels, <int32_t*>sums, count, columns, start, count)


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Depthwise* d = <const Depthwise*>parameters
    cdef Py_ssize_t unit, line, column, columns, count, apart = d.blocks * d.dilation_y
    cdef bint in_bands = d.sweeps and d.arithmetic == FMA_F32 and (d.stride_y == 1 or d.dilation_y == 1)
    cdef Aimed aimed = Aimed(NULL, 0, 0)
    if not d.sweeps and d.band_rows > 1:
        in_bands, apart = True, 1
    while begin < end:
        count = min(end - begin, d.rows * d.blocks - begin % (d.rows * d.blocks))
        count = even_share(count, d.band_rows * apart) if in_bands else count
        for unit in range(begin, begin + (min(apart, count) if in_bands else count)):
            line, column, columns = place_of_unit(d, unit)
            convolve_block(
                d, operands, line // d.rows, line % d.rows, divide_up(begin + count - unit, apart) if in_bands else 1,
                column, columns, scratch, &aimed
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
    d.prefetches, d.band_rows = source_bytes > 4 * blocking.l2_bytes, BAND_ROWS
    if floats and d.sweeps:
        d.prefetches = d.pixel_bytes >= WIDE_PIXEL_BYTES
        if d.prefetches:
            d.band_rows = round_up(TALLEST, tallest_sweep(d.size_x, d.stride_x))
            widest = WIDE_PIXEL_COLUMNS if d.size_x <= 3 else widest  # both blocks sweep the columns that they share
    d.blocks = max((d.columns + widest * d.dilation_x // 2) // (widest * d.dilation_x), 1)
    columns, d.block_channels = divide_up(d.columns, d.blocks), d.channels
    if not d.sweeps:
        d.band_rows = NARROW_OUTPUTS // columns if d.blocks == 1 and 0 < 4 * columns < NARROW_OUTPUTS else 1
        columns *= d.band_rows
    if not floats:
        parts = divide_up(4 * columns * d.channels, SUMS_BYTES * (2 if d.channels <= MANY_CHANNELS else 1))
        d.block_channels = round_up(divide_up(d.channels, parts), VECTOR_BYTES)
    if d.sweeps:
        d.sweep = <Py_ssize_t>(float_sweep(d.size_x, d.stride_x) if floats else sweep_integers)
    cdef Py_ssize_t pointers = BAND_ROWS * d.stride_y + d.size_y if d.sweeps else columns * round_up(taps, 4)
    cdef Py_ssize_t padding_bytes = (d.width if d.sweeps else (columns - 1) * d.stride_x) * d.pixel_bytes
    padding_bytes += (d.channels + LANES) * (4 if floats else 1)
    d.padded_taps = round_up(taps, inputs_per_lane(d.arithmetic))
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


KERNELS = {
    "Depthwise": kernel(reshape, run, sizeof(Depthwise)),
    "StagedDepthwise": kernel(reshape_staged, run_staged, sizeof(StagedDepthwise)),
}
