# Windows of many taps, for `depthwise.pyx`. One vector of channels of a block's inputs is first *staged* in L1: padded,
# with neighbouring columns of bytes packed into each lane, as [phase of the stride][row][column]. A tap then lies the
# same distance from every output, and costs a load and a multiplication. Weights are [group of columns][row][lane].

cdef enum:
    SEGMENT = 4  # neighbouring outputs, whose bytes fill a vector
    SEGMENTS = 2 + (LANES * VECTOR_REGISTERS > 64)  # in a tile. SSE2 needs more registers for its products.
    STAGED_VECTORS = (30 << 10) // VECTOR_BYTES
    STAGED_COLUMNS = 24  # or more, where the rows are few
    FEWEST_STAGED_ROWS = 4

cdef struct Block:
    # Some outputs, for one vector of channels.
    const char* image
    const char* padding
    char* target
    Py_ssize_t y, x  # of the first input, which may be in the padding
    Py_ssize_t rows, columns
    vf32 scales
    Encoder encoder


cdef inline Py_ssize_t staged_reach(const Depthwise* d) noexcept nogil:
    """How many more columns are staged than there are outputs."""
    cdef Py_ssize_t together = inputs_per_lane(d.arithmetic)
    return (d.size_x - 1) // together * together * d.dilation_x // d.stride_x


cdef inline Py_ssize_t staged_rows(const Depthwise* d, Py_ssize_t outputs) noexcept nogil:
    return (outputs - 1) * d.stride_y + (d.size_y - 1) * d.dilation_y + 1


cdef inline void stage_block(
    Arithmetic arithmetic, const StagedDepthwise* d, const Block* block, const Lanes* lanes, vi32* staged, bint pads
) noexcept nogil:
    """Rows of padding are the same for all channels, so only the first vector `pads`."""
    cdef const char* places[4]
    cdef Py_ssize_t steps[4]
    cdef Py_ssize_t phase, column, row, x, rows = staged_rows(<const Depthwise*>d, block.rows), pitch = d.row_pitch
    cdef Py_ssize_t first = min(max(-block.y, 0), rows), end = min(max(d.height - block.y, first), rows)
    cdef Py_ssize_t columns = block.columns + staged_reach(<const Depthwise*>d)
    cdef Py_ssize_t width = d.width, pixel_bytes = d.pixel_bytes, stride = d.stride_x, dilation = d.dilation_x
    cdef const char* line = block.image + (block.y + first) * width * pixel_bytes
    cdef int part, together = inputs_per_lane(arithmetic)
    for phase in range(d.phases):
        for row in range(rows if pads else 0):
            for column in range(0 if first <= row < end else columns):
                staged[row * pitch + column] = lanes.padding
        for column in range(columns):
            for part in range(together):
                x = block.x + column * stride + phase + part * dilation
                places[part], steps[part] = block.padding, 0
                if <size_t>x < <size_t>width:
                    places[part], steps[part] = line + x * pixel_bytes, width * pixel_bytes
            for row in range(first, end):
                staged[row * pitch + column] = load_rows(arithmetic, places, together, 0, lanes.conversion, LANES)
                for part in range(together):
                    places[part] += steps[part]
        staged += d.phase_pitch


cdef inline void finish_segment(
    Arithmetic arithmetic, const Block* block, const Lanes* lanes, vi32* sums, char* target, Py_ssize_t pitch
) noexcept nogil:
    cdef vf32 scaled[SEGMENT]
    cdef vi32 encoded
    cdef int index
    if arithmetic == FMA_F32:
        finish_sums(FMA_F32, lanes, sums, SEGMENT, target, pitch, LANES)
        return
    unscale(arithmetic, lanes, sums, SEGMENT)
    for index in range(SEGMENT):
        scaled[index] = to_f32(sums[index]) * block.scales
    encoded = in_order(encode(&block.encoder, scaled))
    for index in range(SEGMENT):
        store_piece(target + index * pitch, encoded, index * LANES, LANES)


cdef inline void sum_staged(
    Arithmetic arithmetic, const StagedDepthwise* d, const Block* block, const Lanes* lanes, const vi32* staged,
    const Py_ssize_t* offsets, const vi32* weights
) noexcept nogil:
    """The last segment of a row overlaps the one before it, and that of the block is repeated to fill its tile."""
    cdef vi32 sums[SEGMENTS * SEGMENT]
    cdef const char* inputs[SEGMENTS]
    cdef char* targets[SEGMENTS]
    cdef const char* place
    cdef vi32 weight
    cdef Py_ssize_t tap, y = 0, x = 0, row = 0, column = 0, pitch = d.pixel_bytes
    cdef int segment, index
    while row < block.rows:
        for segment in range(SEGMENTS):
            if row < block.rows:
                y, x, column = row, min(column, block.columns - SEGMENT), column + SEGMENT
            if column >= block.columns:
                row, column = row + 1, 0
            inputs[segment] = <const char*>(staged + y * d.stride_y * d.row_pitch + x)
            targets[segment] = block.target + (y * d.columns + x) * pitch
        for index in range(SEGMENTS * SEGMENT):
            sums[index] = lanes.bias
        for tap in range(d.words):
            weight = weights[tap]
            KEEP_IN_REGISTER(weight)
            for segment in range(SEGMENTS):
                place = inputs[segment] + offsets[tap]
                for index in range(SEGMENT):
                    sums[segment * SEGMENT + index] = accumulate(
                        arithmetic, sums[segment * SEGMENT + index], load(place + index * VECTOR_BYTES), weight
                    )
                    KEEP_IN_REGISTER(sums[segment * SEGMENT + index])  # or GCC keeps floats twice, once as each type
        for segment in range(SEGMENTS):
            finish_segment(arithmetic, block, lanes, sums + segment * SEGMENT, targets[segment], pitch)


cdef inline void convolve_staged(
    Arithmetic arithmetic, const StagedDepthwise* d, char** operands, Block block, vi32* staged
) noexcept nogil:
    cdef Lanes lanes = make_lanes(arithmetic, <const Depthwise*>d, operands)
    cdef const vi32* weights = <const vi32*>operands[WEIGHTS]
    cdef Py_ssize_t step, done = 0, channel = 0, size = 4 if arithmetic == FMA_F32 else 1
    block.encoder = make_encoder(&d.finish.encoding)
    while done < d.channels:
        step = min(done, d.channels - LANES) - channel
        block.image, block.target, channel = block.image + step * size, block.target + step * size, channel + step
        lanes.bias = load(operands[BIAS] + 4 * channel)
        if arithmetic != FMA_F32:
            block.scales = load_f32(operands[SCALES] + 4 * channel, LANES)
        stage_block(arithmetic, d, &block, &lanes, staged, done == 0)
        sum_staged(arithmetic, d, &block, &lanes, staged, <const Py_ssize_t*>operands[TAP_OFFSETS], weights)
        done, weights = done + LANES, weights + d.words


cdef void convolve_staged_block(
    const Depthwise* d, char** operands, Py_ssize_t image, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
    Py_ssize_t columns, char* scratch
) noexcept nogil:
    cdef Py_ssize_t pitch = d.columns * d.pixel_bytes, place = (image * d.rows + row) * pitch + column * d.pixel_bytes
    cdef Block block
    block.image, block.target = operands[SOURCE] + image * d.height * d.width * d.pixel_bytes, operands[TARGET] + place
    block.y, block.x, block.rows, block.columns = row * d.stride_y - d.top, column * d.stride_x - d.left, rows, columns
    block.padding, block.scales = operands[PADDING], splat(0)
    if d.arithmetic == FMA_F32:
        convolve_staged(FMA_F32, <const StagedDepthwise*>d, operands, block, <vi32*>scratch)
        activate_outputs(d, block.target, pitch, rows, columns * d.channels)
        return
    if EXACT_DOT_I8 and d.arithmetic == DOT_I8:
        convolve_staged(DOT_I8, <const StagedDepthwise*>d, operands, block, <vi32*>scratch)
    else:
        convolve_staged(DOT_I16, <const StagedDepthwise*>d, operands, block, <vi32*>scratch)
    finish_bytes(&d.finish, operands, place, pitch, rows, columns * d.channels)


cdef int run_staged(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Depthwise* d = <const Depthwise*>parameters
    cdef Py_ssize_t unit, count, line, column, columns
    while begin < end:
        count = even_share(min(end - begin, d.rows * d.blocks - begin % (d.rows * d.blocks)), d.band_rows * d.blocks)
        for unit in range(begin, begin + min(d.blocks, count)):
            line, column, columns = place_of_unit(d, unit)
            convolve_staged_block(
                d, operands, line // d.rows, line % d.rows, divide_up(begin + count - unit, d.blocks), column, columns,
                scratch
            )
        begin += count
    return 0


cdef int reshape_staged(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    """A row has at least a segment of outputs, and so has each block."""
    cdef StagedDepthwise* d = <StagedDepthwise*>parameters
    cdef const Depthwise* window = <const Depthwise*>parameters
    cdef Py_ssize_t word, x, together = inputs_per_lane(d.arithmetic), lines = d.images * d.rows
    d.words = divide_up(d.size_x, together) * d.size_y
    d.phases = 1 if together * d.dilation_x % d.stride_x == 0 or d.size_x <= together else d.stride_x
    cdef Py_ssize_t room = STAGED_VECTORS // d.phases, reach = staged_reach(window)
    d.blocks = divide_up(d.columns, max(room // staged_rows(window, d.rows) - reach, <Py_ssize_t>STAGED_COLUMNS))
    d.row_pitch = divide_up(d.columns, d.blocks) + reach
    d.band_rows = max((room // d.row_pitch - staged_rows(window, 1)) // d.stride_y + 1, <Py_ssize_t>FEWEST_STAGED_ROWS)
    d.phase_pitch = staged_rows(window, min(d.band_rows, d.rows)) * d.row_pitch
    cdef Py_ssize_t* offsets = <Py_ssize_t*>reserve_tables(blocking, d.words * sizeof(Py_ssize_t) + VECTOR_BYTES)
    if not offsets:
        return -1
    for word in range(d.words):
        x = word // d.size_y * together * d.dilation_x
        offsets[word] = VECTOR_BYTES * (
            x % d.stride_x * d.phase_pitch + word % d.size_y * d.dilation_y * d.row_pitch + x // d.stride_x
        )
    operands[TAP_OFFSETS], operands[PADDING] = <char*>offsets, <char*>(offsets + d.words)
    memset(operands[PADDING], d.zero_point, VECTOR_BYTES)
    return cut(
        blocking, lines * d.blocks, <double>lines * d.columns * d.channels / LANES * (d.words + 10),
        d.phases * d.phase_pitch * VECTOR_BYTES
    )
