"""GEMMs of 8-bit rows with 4-bit weights, which have a scale for each block of each column.

The weights stay two to a byte, since these GEMMs are bound by memory. A panel is two vectors of columns. For each
block it holds the vectors of each run of eight inputs, then a vector pair of float scales. A lane's four bytes have
the weights of the first four inputs, plus 8, in their low halves and those of the others in their high halves.
Such small unsigned numbers cannot saturate any instruction set's int8 dot products.
"""

include "simd.pxi"
include "int4.signatures.pxi"

cdef enum:
    VECTORS = 2
    MOST_ROWS = 3
    BATCH_ROWS = 24

cdef inline void multiply_tile(
    const Int4Gemm* job, int rows, char** operands, Py_ssize_t first_row, Py_ssize_t panel, const int32_t* starts
) noexcept nogil:
    cdef vf32 totals[MOST_ROWS * VECTORS]
    cdef vi32 sums[MOST_ROWS * VECTORS]
    cdef vi32 packed, low, high, mask = splat_byte(15)
    cdef vf32 value
    cdef Py_ssize_t block, _run, column, depth = job.blocks * job.block_size, runs = job.block_size // 8
    cdef const char* weights = operands[WEIGHTS] + panel * job.blocks * (runs + 1) * VECTORS * VECTOR_BYTES
    cdef const char* source = operands[SOURCE] + first_row * depth
    cdef const float* terms = <const float*>operands[COLUMN_TERMS] + panel * 2 * VECTORS * LANES
    cdef const float* encoding = <const float*>operands[ROW_ENCODINGS] + 2 * first_row
    cdef int row, vector, index
    for index in range(rows * VECTORS):
        totals[index] = splat(0)
    for block in range(job.blocks):
        for index in range(rows * VECTORS):
            sums[index] = splat_i32(starts[index // VECTORS * job.blocks + block])
        for _run in range(runs):
            for vector in range(VECTORS):
                packed = load(weights + vector * VECTOR_BYTES)
                low, high = packed & mask, (packed >> 4) & mask
                for row in range(rows):
                    index = row * VECTORS + vector
                    sums[index] = dot_i8(sums[index], low, splat_word(source + row * depth))
                    sums[index] = dot_i8(sums[index], high, splat_word(source + row * depth + 4))
                    KEEP_IN_REGISTER(sums[index])
            weights, source = weights + VECTORS * VECTOR_BYTES, source + 8
        for index in range(rows * VECTORS):
            totals[index] = totals[index] + to_f32(sums[index]) * load_f32(
                weights + index % VECTORS * VECTOR_BYTES, LANES
            )
        weights += VECTORS * VECTOR_BYTES
    for index in range(rows * VECTORS):
        row, vector = index // VECTORS, index % VECTORS
        column = (panel * VECTORS + vector) * LANES
        value = totals[index] - to_f32(splat_word(encoding + 2 * row + 1)) * load_f32(terms + vector * LANES, LANES)
        value = value * splat(encoding[2 * row]) + load_f32(terms + (VECTORS + vector) * LANES, LANES)
        if column < job.columns:
            store_f32(<float*>operands[TARGET] + (first_row + row) * job.columns + column, value, job.columns - column)


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef Int4Gemm job = (<const Int4Gemm*>parameters)[0]
    cdef int32_t* starts = <int32_t*>scratch  # what takes the 8 out of each block's sums
    cdef const signed char* source = <const signed char*>operands[SOURCE]
    cdef Py_ssize_t first = 0, count, row, panel, block, index
    cdef int32_t total
    while first < job.rows:
        count = min(job.rows - first, <Py_ssize_t>BATCH_ROWS)
        for block in range(count * job.blocks):
            total = 0
            for index in range(job.block_size):
                total += source[index]
            starts[block], source = -8 * total, source + job.block_size
        for panel in range(begin, end):
            row = 0
            while row + MOST_ROWS <= count:
                multiply_tile(&job, MOST_ROWS, operands, first + row, panel, starts + row * job.blocks)
                row += MOST_ROWS
            while row < count:
                multiply_tile(&job, 1, operands, first + row, panel, starts + row * job.blocks)
                row += 1
        first += count
    return 0


PANEL_VECTORS = VECTORS


cdef int reshape(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Int4Gemm* job = <Int4Gemm*>parameters
    cdef double work = <double>job.rows * job.columns * job.blocks * job.block_size / LANES
    return cut(blocking, divide_up(job.columns, VECTORS * LANES), work, 4 * BATCH_ROWS * job.blocks)


KERNELS = {"Int4Gemm": kernel(reshape, run, sizeof(Int4Gemm))}
