"""Depthwise convolution.

A tile is up to eight outputs along x for one vector of channels. Each input is loaded once and used for every tap
that covers it. Bytes from two or four kernel rows share a lane, so that one dot product does them all. Inputs are
reached through a table of pointers, [kernel row][column], in which padding points to a pixel of zeros.
Weights are [vector of channels][group of rows][tap][lane]. The last vector overlaps the one before it.
"""

include "simd.pxi"
include "product.pxi"
include "finish.pxi"

cdef enum:
    PADDING = OWN_OPERANDS  # one pixel of it

cdef enum:
    MOST_OUTPUTS = 8
    MOST_TAPS = 7

cdef struct Depthwise:
    Finish finish
    Arithmetic arithmetic
    bint signed_input
    bint unscales  # signed bytes in pairs count 256 times: undo that, where the bias has no room for it
    Py_ssize_t height, width, channels, rows, columns
    Py_ssize_t size_y, size_x, stride_y, stride_x, dilation_y, dilation_x, top, left
    Py_ssize_t block_columns, blocks  # a unit is one block of one output row
    bint slides  # else every tap is a row of the table, for sizes and strides with no tile of their own
    Py_ssize_t sums_offset

cdef struct Strip:
    const char** table
    Py_ssize_t table_pitch, first_row, end_row, outputs
    const char* weights
    Py_ssize_t weights_pitch
    const char* bias
    char* target
    Py_ssize_t target_pitch, channels
    float low, high
    bint signed_input, unscales


cdef inline int rows_per_lane(Arithmetic arithmetic) noexcept nogil:
    return 1 if arithmetic == FLOATS else 2 if arithmetic == PAIRS else 4


cdef inline vi32 load_column(
    Arithmetic arithmetic, int rows, const char** entry, Py_ssize_t pitch, Py_ssize_t channel, vi32 conversion,
    Py_ssize_t lanes
) noexcept nogil:
    cdef const char* places[4]
    cdef int row
    if arithmetic == FLOATS:
        return as_i32(load_f32(entry[0] + 4 * channel, lanes))
    for row in range(rows):
        places[row] = entry[row * pitch] + channel
    if arithmetic == PAIRS:
        return load_pairs(places[0], places[rows - 1], rows, conversion, lanes)
    return load_quads(places, rows, lanes) ^ conversion


cdef inline void add_rows(
    Arithmetic arithmetic, int taps, int stride, int outputs, int rows, vi32* sums, const char** table,
    Py_ssize_t pitch, const char* weights, Py_ssize_t channel, vi32 conversion, Py_ssize_t lanes
) noexcept nogil:
    cdef vi32 tap_weights[MOST_TAPS]
    cdef vi32 inputs
    cdef int tap, column, output
    for tap in range(taps):
        tap_weights[tap] = load(weights + tap * VECTOR_BYTES)
    for column in range((outputs - 1) * stride + taps):
        inputs = load_column(arithmetic, rows, table + column, pitch, channel, conversion, lanes)
        KEEP_IN_REGISTER(inputs)
        for tap in range(taps):
            output = (column - tap) // stride
            if column >= tap and (column - tap) % stride == 0 and output < outputs:
                sums[output] = accumulate(arithmetic, sums[output], inputs, tap_weights[tap])
                KEEP_IN_REGISTER(sums[output])


cdef inline void sweep_channels(
    Arithmetic arithmetic, int taps, int stride, int outputs, const Strip* shared, Py_ssize_t first, Py_ssize_t lanes
) noexcept nogil:
    cdef Strip strip = shared[0]
    cdef vi32 sums[MOST_OUTPUTS]
    cdef vi32 conversion = pair_layout(strip.signed_input)
    cdef int output, together = rows_per_lane(arithmetic)
    cdef Py_ssize_t channel = 0, remaining, pitch = strip.table_pitch
    cdef const char** table
    cdef const char* weights
    cdef char* target
    if arithmetic == QUADS:
        conversion = splat_byte(128 if strip.signed_input != <bint>SIGNED_QUAD_INPUTS else 0)
    while True:
        for output in range(outputs):
            sums[output] = load(strip.bias + 4 * channel)
        table, weights = strip.table + strip.first_row * pitch + first * stride, strip.weights
        remaining = strip.end_row - strip.first_row
        while remaining >= together:
            add_rows(
                arithmetic, taps, stride, outputs, together, sums, table, pitch, weights, channel, conversion, lanes
            )
            table, weights, remaining = table + together * pitch, weights + taps * VECTOR_BYTES, remaining - together
        if together > 1 and remaining == 1:
            add_rows(arithmetic, taps, stride, outputs, 1, sums, table, pitch, weights, channel, conversion, lanes)
        elif together > 2 and remaining:
            add_rows(arithmetic, taps, stride, outputs, 3, sums, table, pitch, weights, channel, conversion, lanes)
        if arithmetic == PAIRS and strip.unscales:
            for output in range(outputs):
                sums[output] = (sums[output] - load(strip.bias + 4 * channel) >> 8) + load(strip.bias + 4 * channel)
        target = strip.target + first * strip.target_pitch + 4 * channel
        for output in range(outputs):
            if arithmetic == FLOATS:
                sums[output] = as_i32(clamp(as_f32(sums[output]), strip.low, strip.high))
            store_bytes(target, sums[output], 4 * lanes)
            target += strip.target_pitch
        if channel + LANES >= strip.channels:
            break
        channel = min(channel + LANES, strip.channels - LANES)
        strip.weights += strip.weights_pitch


cdef inline void convolve_strip(Arithmetic arithmetic, int taps, int stride, const Strip* strip) noexcept nogil:
    """Cut the strip into tiles of nearly equal width."""
    cdef Py_ssize_t first = 0, outputs = even_share(strip.outputs, MOST_OUTPUTS)
    while True:
        if outputs == 8:
            sweep_channels(arithmetic, taps, stride, 8, strip, first, LANES)
        elif outputs == 7:
            sweep_channels(arithmetic, taps, stride, 7, strip, first, LANES)
        elif outputs == 6:
            sweep_channels(arithmetic, taps, stride, 6, strip, first, LANES)
        elif outputs == 5:
            sweep_channels(arithmetic, taps, stride, 5, strip, first, LANES)
        elif outputs >= 3:
            outputs = 3
            sweep_channels(arithmetic, taps, stride, 3, strip, first, LANES)
        else:
            outputs = 1
            sweep_channels(arithmetic, taps, stride, 1, strip, first, LANES)
        first += outputs
        if first == strip.outputs:
            break
        outputs = even_share(strip.outputs - first, MOST_OUTPUTS)


cdef inline void choose_tile(Arithmetic arithmetic, const Depthwise* depthwise, const Strip* strip) noexcept nogil:
    cdef Py_ssize_t first
    if depthwise.channels < LANES:
        for first in range(strip.outputs):
            sweep_channels(arithmetic, 1, 1, 1, strip, first, depthwise.channels)
    elif not depthwise.slides:
        convolve_strip(arithmetic, 1, 1, strip)
    elif depthwise.size_x == 3 and depthwise.stride_x == 1:
        convolve_strip(arithmetic, 3, 1, strip)
    elif depthwise.size_x == 3:
        convolve_strip(arithmetic, 3, 2, strip)
    elif depthwise.size_x == 5 and depthwise.stride_x == 1:
        convolve_strip(arithmetic, 5, 1, strip)
    elif depthwise.size_x == 5:
        convolve_strip(arithmetic, 5, 2, strip)
    else:
        convolve_strip(arithmetic, 7, 1, strip)


cdef void convolve_floats(const Depthwise* depthwise, const Strip* strip) noexcept nogil:
    choose_tile(FLOATS, depthwise, strip)


cdef void convolve_bytes(const Depthwise* depthwise, const Strip* strip) noexcept nogil:
    if EXACT_QUADS and depthwise.arithmetic == QUADS:
        choose_tile(QUADS, depthwise, strip)
    else:
        choose_tile(PAIRS, depthwise, strip)


cdef inline void point_along(
    const char** table, Py_ssize_t count, const char* row, Py_ssize_t x, Py_ssize_t step, Py_ssize_t width,
    Py_ssize_t pixel_bytes, const char* padding
) noexcept nogil:
    cdef Py_ssize_t index, first = 0, end = count
    cdef const char* place = row + x * pixel_bytes
    for index in range(count):
        table[index] = place
        place += step * pixel_bytes
    while first < count and x + first * step < 0:
        table[first] = padding
        first += 1
    while end > first and x + (end - 1) * step >= width:
        end -= 1
        table[end] = padding


cdef inline void fill_table(
    const Depthwise* d, char** operands, Strip* strip, Py_ssize_t image, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    cdef Py_ssize_t pixel_bytes = d.channels * (4 if d.arithmetic == FLOATS else 1)
    cdef Py_ssize_t lines = 1 if d.slides else d.size_x, step = d.dilation_x if d.slides else d.stride_x
    cdef Py_ssize_t tap_y, line, y, x = column * d.stride_x - d.left
    strip.table_pitch = (strip.outputs - 1) * d.stride_x + d.size_x if d.slides else strip.outputs
    strip.first_row, strip.end_row = 0, d.size_y * lines
    for tap_y in range(d.size_y):
        y = row * d.stride_y - d.top + tap_y * d.dilation_y
        if d.arithmetic == FLOATS and y < 0:  # rows of zeros add nothing
            strip.first_row += lines
            continue
        if d.arithmetic == FLOATS and y >= d.height:
            strip.end_row -= lines
            continue
        for line in range(lines):
            point_along(
                strip.table + (tap_y * lines + line) * strip.table_pitch, strip.table_pitch,
                operands[SOURCE] + (image * d.height + y) * d.width * pixel_bytes, x + line * d.dilation_x, step,
                d.width if 0 <= y < d.height else 0, pixel_bytes, operands[PADDING]
            )
    if d.arithmetic == QUADS and strip.end_row % 4 == 2:  # the tile reads three rows, and the third has no weight
        memcpy(strip.table + strip.end_row * strip.table_pitch, strip.table, strip.table_pitch * sizeof(char*))


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Depthwise* d = <const Depthwise*>parameters
    # With dilation, the outputs of each phase read only inputs of one phase, so they slide as usual.
    cdef Py_ssize_t phases = d.dilation_x if d.slides else 1, taps = d.size_x if d.slides else 1
    cdef Py_ssize_t _unit, column, columns, phase, place
    cdef Py_ssize_t block = begin % d.blocks, row = begin // d.blocks % d.rows, image = begin // d.blocks // d.rows
    cdef char* sums = scratch + d.sums_offset
    cdef Strip strip
    strip.table, strip.bias, strip.channels = <const char**>scratch, operands[BIAS], d.channels
    strip.weights_pitch = divide_up(d.size_y * d.size_x // taps, rows_per_lane(d.arithmetic)) * taps * VECTOR_BYTES
    strip.low, strip.high, strip.signed_input, strip.unscales = d.finish.low, d.finish.high, d.signed_input, d.unscales
    strip.target_pitch = 4 * d.channels * phases
    for _unit in range(begin, end):
        column = block * d.block_columns
        columns = min(d.block_columns, d.columns - column)
        place = ((image * d.rows + row) * d.columns + column) * d.channels
        if d.arithmetic == FLOATS:
            sums = operands[TARGET] + 4 * place
        for phase in range(min(phases, columns)):
            strip.outputs = columns if phases == 1 else divide_up(columns - phase, phases)
            strip.target = sums + 4 * phase * d.channels
            fill_table(d, operands, &strip, image, row, column + phase)
            strip.weights = operands[WEIGHTS] + strip.first_row * taps * VECTOR_BYTES
            if d.arithmetic == FLOATS:
                convolve_floats(d, &strip)
            else:
                convolve_bytes(d, &strip)
        if d.arithmetic == FLOATS:
            activate_block(&d.finish, sums, 4 * d.channels, columns, d.channels)
        else:
            requantize(&d.finish, operands, place, d.channels, <int32_t*>sums, d.channels, columns, 0, d.channels)
        block += 1
        if block == d.blocks:
            block, row = 0, row + 1
            if row == d.rows:
                row, image = 0, image + 1
    return 0


def depthwise(Depthwise parameters):
    return kernel(run, &parameters, sizeof(parameters))


def can_slide(Py_ssize_t size, Py_ssize_t stride, Py_ssize_t dilation):
    """Whether there is a tile for this size, stride and dilation along x."""
    return (size, stride) in ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1)) and (stride == 1 or dilation == 1)
