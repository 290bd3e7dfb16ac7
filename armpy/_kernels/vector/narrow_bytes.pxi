# Rows of signed bytes by 4-bit weights. Unsigned numbers so small cannot saturate any instruction set's dot products.

cdef enum:
    # A tile has integer and float sums. On NEON the floats wait in memory, and 4 or 8 rows fill the registers.
    BYTE_ROWS = HAS_BY_LANE * (4 << EXACT_DOT_I8) + (1 - HAS_BY_LANE) * 3 * (VECTOR_REGISTERS >> 4)
    BYTE_STREAM_DISTANCE = 4 * STREAM_DISTANCE  # these matrices are large, and come from memory

include "narrow_lanes.pxi"


ctypedef struct ByteRows:
    char* source
    int32_t* starts  # for each block, what takes the weights' zero points out of its sums
    float* scales  # for each block, or NULL where each row has its encoding


cdef void quantize_blocks(const float* source, Py_ssize_t count, Py_ssize_t size, ByteRows* rows) noexcept nogil:
    """Each to -127..127. A block with a NaN or an infinity gets the scale NaN."""
    cdef vi32 steps[4]
    cdef vf32 x, peak, zeros, factor
    cdef Py_ssize_t block, done
    cdef int part
    for block in range(count):
        peak, zeros, done = splat(0), splat(0), 0
        while done < size:
            x = load_f32(source + done, size - done)
            peak, zeros, done = maximum(peak, maximum(x, -x)), multiply_add(x, splat(0), zeros), done + LANES
        peak = fold_lanes(FLOAT_MAX, peak)
        factor, done = choose(less(splat(1e-36), peak), splat(127) / peak, splat(0)), 0
        rows.scales[block] = first_lane(peak + fold_lanes(FLOAT_SUM, zeros)) / 127
        while done < size:
            for part in range(4):
                steps[part] = splat_i32(0)
                if done + part * LANES < size:
                    x = load_f32(source + done + part * LANES, size - done - part * LANES)
                    steps[part] = round_to_i32(x * factor)
            store_bytes(
                rows.source + block * size + done,
                in_order(narrow_signed(steps[0], steps[1], steps[2], steps[3], splat_i16(0))), size - done
            )
            done += VECTOR_BYTES
        source += size


cdef void sum_blocks(const char* source, Py_ssize_t count, Py_ssize_t size, int factor, int32_t* sums) noexcept nogil:
    """Each block's sum, times the factor. It may write a vector more."""
    cdef vi32 partial[LANES]
    cdef Py_ssize_t done
    cdef int lane
    while count > 0:
        for lane in range(LANES):
            partial[lane] = splat_i32(0)
        done = 0
        while done < size:
            for lane in range(LANES):
                if lane < count:
                    partial[lane] = dot_i8(
                        partial[lane], splat_byte(1), load_bytes(source + lane * size + done, size - done)
                    )
            done += VECTOR_BYTES
        store(sums, fold_each(INTEGER_SUM, partial) * factor)
        source, sums, count = source + LANES * size, sums + LANES, count - LANES


cdef inline void add_byte_run(
    int rows, const char* weights, const char* source, Py_ssize_t depth, vi32* sums
) noexcept nogil:
    cdef vi32 halves[VECTORS]
    cdef vi32 inputs
    cdef int half, row, vector
    for half in range(2):
        for vector in range(VECTORS):
            halves[vector] = unpack_nibbles(load(weights + vector * VECTOR_BYTES), half)
        for row in range(rows):
            inputs = splat_word(source + row * depth + 4 * half)
            KEEP_IN_REGISTER(inputs)
            for vector in range(VECTORS):
                sums[row * VECTORS + vector] = accumulate(DOT_I8, sums[row * VECTORS + vector], halves[vector], inputs)


cdef void multiply_bytes(
    Height* height, const NarrowGemm* job, char** operands, Py_ssize_t first_row, Py_ssize_t panel,
    const ByteRows* given, const char* ahead, Py_ssize_t ahead_stride
) noexcept nogil:
    """It fetches from `ahead` on, as it goes."""
    cdef int row, vector, index, rows = sizeof(Height)
    if rows > BYTE_ROWS:
        return
    cdef vf32 totals[BYTE_ROWS * VECTORS]
    cdef vi32 sums[BYTE_ROWS * VECTORS]
    cdef vf32 scales
    cdef NarrowPanels shape = job.panels
    cdef Py_ssize_t block, _run, runs = block_runs(&shape), depth = job.channels, size = block_bytes(&shape)
    cdef const char* start = operands[WEIGHTS] + panel * shape.blocks * size
    cdef const char* weights
    cdef const char* source = given.source
    cdef const int32_t* starts = given.starts
    cdef const float* block_scales = given.scales
    cdef const float* column_sums = <const float*>operands[COLUMN_SUMS] + panel * PANEL_COLUMNS
    cdef const float* encodings = <const float*>operands[ROW_ENCODINGS] + 2 * first_row
    for index in range(rows * VECTORS):
        totals[index] = splat(0)
    for block in range(shape.blocks):
        weights = start + block * size
        for index in range(rows * VECTORS):
            sums[index] = splat_word(starts + index // VECTORS * shape.blocks + block)
        if shape.has_zero_points:
            for index in range(rows * VECTORS):
                sums[index] *= load_zero_points(&shape, weights + runs * VECTORS * VECTOR_BYTES, index % VECTORS)
        if HAS_BY_LANE:
            add_block_on_neon(rows, runs, weights, source, depth, sums, ahead, ahead_stride)
            weights, source = weights + runs * VECTORS * VECTOR_BYTES, source + 8 * runs
            ahead += runs * ahead_stride
        for _run in range(0 if HAS_BY_LANE else runs):
            add_byte_run(rows, weights, source, depth, sums)
            for index in range(1 if rows > 2 else divide_up(3 * VECTOR_BYTES, 64)):
                prefetch(ahead + 64 * index)
            weights, source, ahead = weights + VECTORS * VECTOR_BYTES, source + 8, ahead + ahead_stride
        if block_scales:
            for index in range(rows * VECTORS):
                row, scales = index // VECTORS, load_scales(&shape, weights, index % VECTORS)
                scales *= splat(block_scales[row * shape.blocks + block])
                totals[index] = add_in_place(totals[index], to_f32(sums[index]), scales)
            continue
        for vector in range(VECTORS):
            scales = load_scales(&shape, weights, vector)
            for row in range(rows):
                index = row * VECTORS + vector
                totals[index] = add_in_place(totals[index], to_f32(sums[index]), scales)
    if not block_scales:
        for index in range(rows * VECTORS):
            row, sums[index] = index // VECTORS, splat_word(encodings + 2 * (index // VECTORS) + 1)
            totals[index] -= to_f32(sums[index]) * load_f32(column_sums + index % VECTORS * LANES, LANES)
            totals[index] *= splat(encodings[2 * row])
    store_sums(job, operands, rows, first_row, panel, totals)


cdef void multiply_byte_rows(
    const NarrowGemm* job, char** operands, Py_ssize_t first_row, Py_ssize_t count, Py_ssize_t panel, ByteRows given
) noexcept nogil:
    """Several tiles share the fetching of the next panel. A single one fetches its own weights."""
    cdef Py_ssize_t rows, size = job.panels.blocks * block_bytes(&job.panels), runs = job.channels // 8
    cdef Py_ssize_t tiles = divide_up(count, BYTE_ROWS), stride = divide_up(size, runs * tiles)
    cdef const char* ahead = operands[WEIGHTS] + panel * size + (BYTE_STREAM_DISTANCE if count <= 2 else size)
    while count:
        rows = even_share(count, BYTE_ROWS)
        if rows == 1:
            multiply_bytes(<One*>NULL, job, operands, first_row, panel, &given, ahead, stride)
        elif rows == 2:
            multiply_bytes(<Two*>NULL, job, operands, first_row, panel, &given, ahead, stride)
        elif rows == 3:
            multiply_bytes(<Three*>NULL, job, operands, first_row, panel, &given, ahead, stride)
        elif rows == 4:
            multiply_bytes(<Four*>NULL, job, operands, first_row, panel, &given, ahead, stride)
        elif rows == 5:
            multiply_bytes(<Five*>NULL, job, operands, first_row, panel, &given, ahead, stride)
        elif rows == 6:
            multiply_bytes(<Six*>NULL, job, operands, first_row, panel, &given, ahead, stride)
        elif rows == 7:
            multiply_bytes(<Seven*>NULL, job, operands, first_row, panel, &given, ahead, stride)
        else:
            multiply_bytes(<Eight*>NULL, job, operands, first_row, panel, &given, ahead, stride)
        first_row, count = first_row + rows, count - rows
        given.source, given.starts = given.source + rows * job.channels, given.starts + rows * job.panels.blocks
        if given.scales:
            given.scales += rows * job.panels.blocks
        ahead += stride * runs
