# Rows of floats by weights that are widened as they are used: in registers for few rows, and else into scratch.

cdef enum:
    FLOAT_ROWS = VECTOR_REGISTERS >> 3  # the most that count as few
    TILE_PANELS = VECTOR_REGISTERS >> 4  # that make one panel for the GEMM tiles
    FLOAT_OF_ZERO = 0x4b000000  # 2**23, whose last bits count in ones


cdef inline vf32 centered(int bits, vi32 run, int index, vi32 zero_points) noexcept nogil:
    """One weight of each lane's run, less its zero point."""
    cdef int shift = 8 * index if bits == 8 else 8 * (index % 4) + 4 * (index // 4)
    if bits == 16:
        return as_f32(run & -0x10000 if index else run << 16)
    return as_f32((run >> shift) & ((1 << bits) - 1) | FLOAT_OF_ZERO) - as_f32(zero_points + FLOAT_OF_ZERO)


cdef inline void multiply_few_rows(
    int bits, int rows, const NarrowGemm* job, char** operands, Py_ssize_t first_row, Py_ssize_t panel
) noexcept nogil:
    """A single row has two sums for each vector, to hide the latency of its additions."""
    cdef vf32 totals[FLOAT_ROWS * VECTORS]
    cdef vf32 sums[FLOAT_ROWS * VECTORS]
    cdef vi32 zero_points[VECTORS]
    cdef vf32 weight
    cdef NarrowPanels shape = job.panels
    cdef Py_ssize_t _block, _run, runs = block_runs(&shape), depth = job.channels
    cdef const char* weights = operands[WEIGHTS] + panel * shape.blocks * block_bytes(&shape)
    cdef const float* source = <const float*>operands[SOURCE] + first_row * depth
    cdef int row, vector, index, place
    for index in range(rows * VECTORS):
        totals[index] = splat(0)
    for _block in range(shape.blocks):
        for index in range(max(rows, 2) * VECTORS):
            sums[index] = splat(0)
        for vector in range(VECTORS):
            zero_points[vector] = load_zero_points(&shape, weights + runs * VECTORS * VECTOR_BYTES, vector)
        for _run in range(runs):
            for index in range(32 // bits):
                for vector in range(VECTORS):
                    weight = centered(bits, load(weights + vector * VECTOR_BYTES), index, zero_points[vector])
                    for row in range(rows):
                        place = (row if rows > 1 else index % 2) * VECTORS + vector
                        sums[place] = multiply_add(splat(source[row * depth + index]), weight, sums[place])
            for index in range(divide_up(VECTORS * VECTOR_BYTES, 64)):
                prefetch_to_l1(weights + STREAM_DISTANCE + 64 * index)
            weights, source = weights + VECTORS * VECTOR_BYTES, source + 32 // bits
        for index in range(rows * VECTORS):
            weight = sums[index] if rows > 1 else sums[index] + sums[VECTORS + index]
            if bits != 16:
                weight = multiply_add(weight, load_scales(&shape, weights, index % VECTORS), totals[index])
            totals[index] = weight
        weights += scale_bytes(&shape) + shape.has_zero_points * VECTOR_BYTES
    store_sums(job, operands, rows, first_row, panel, totals)


cdef void multiply_floats(Height* height, const NarrowGemm* job, char** operands, Py_ssize_t panel) noexcept nogil:
    if sizeof(Height) <= FLOAT_ROWS and job.panels.bits == 4:
        multiply_few_rows(4, sizeof(Height), job, operands, 0, panel)
    elif sizeof(Height) <= FLOAT_ROWS and job.panels.bits == 8:
        multiply_few_rows(8, sizeof(Height), job, operands, 0, panel)
    elif sizeof(Height) <= FLOAT_ROWS:
        multiply_few_rows(16, sizeof(Height), job, operands, 0, panel)


cdef void multiply_few_float_rows(const NarrowGemm* job, char** operands, Py_ssize_t panel) noexcept nogil:
    if job.columns == 1:
        multiply_floats(<One*>NULL, job, operands, panel)
    elif job.columns == 2:
        multiply_floats(<Two*>NULL, job, operands, panel)
    elif job.columns == 3:
        multiply_floats(<Three*>NULL, job, operands, panel)
    else:
        multiply_floats(<Four*>NULL, job, operands, panel)


cdef inline void widen_vector(
    int bits, const NarrowPanels* shape, const char* weights, int vector, vf32* target, int pitch
) noexcept nogil:
    cdef Py_ssize_t _block, run, runs = block_runs(shape), size = block_bytes(shape)
    cdef vf32 scales
    cdef vi32 zero_points, packed
    cdef int index
    for _block in range(shape.blocks):
        scales = splat(1) if bits == 16 else load_scales(shape, weights + runs * VECTORS * VECTOR_BYTES, vector)
        zero_points = load_zero_points(shape, weights + runs * VECTORS * VECTOR_BYTES, vector)
        for run in range(runs):
            packed = load(weights + (run * VECTORS + vector) * VECTOR_BYTES)
            prefetch(weights + (run * VECTORS + vector) * VECTOR_BYTES + STREAM_DISTANCE)
            for index in range(32 // bits):
                target[0], target = centered(bits, packed, index, zero_points) * scales, target + pitch
        weights += size


cdef void multiply_widened(
    const NarrowGemm* job, char** operands, Py_ssize_t first_row, Py_ssize_t rows, Py_ssize_t panel,
    Py_ssize_t columns, vf32* widened
) noexcept nogil:
    cdef NarrowPanels shape = job.panels
    cdef int vector, vectors = divide_up(columns, LANES)
    cdef Py_ssize_t place = 4 * (first_row * job.outputs + panel * PANEL_COLUMNS)
    cdef const char* weights
    cdef GemmArgs args
    for vector in range(vectors):
        weights = operands[WEIGHTS] + (panel + vector // VECTORS) * shape.blocks * block_bytes(&shape)
        if shape.bits == 4:
            widen_vector(4, &shape, weights, vector % VECTORS, widened + vector, vectors)
        elif shape.bits == 8:
            widen_vector(8, &shape, weights, vector % VECTORS, widened + vector, vectors)
        else:
            widen_vector(16, &shape, weights, vector % VECTORS, widened + vector, vectors)
    memset(&args, 0, sizeof(args))
    args.source, args.weights = operands[SOURCE] + 4 * first_row * job.channels, <char*>widened
    args.offsets, args.pixels = <int32_t*>operands[OFFSETS], <int32_t*>operands[OFFSETS] + job.channels
    args.rows, args.depth, args.columns = rows, job.channels, columns
    args.bias, args.target = operands[BIAS] + 4 * panel * PANEL_COLUMNS, operands[TARGET] + place
    args.residual, args.pitch = operands[RESIDUAL] + place if operands[RESIDUAL] else NULL, 4 * job.outputs
    args.clamps, args.low, args.high = clamps(&job.finish), job.finish.low, job.finish.high
    (<multiply_function>multipliers[<int>FMA_F32])(&args)
