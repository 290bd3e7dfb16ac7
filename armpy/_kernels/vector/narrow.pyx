"""GEMMs whose weights are narrow in memory: bfloat16, or 4 or 8 bits with a scale for each block of each column."""

include "simd.pxi"
include "narrow.signatures.pxi"
include "gemm.pxi"
include "finish.pxi"
include "folds.pxi"
include "counts.pxi"
include "multipliers.pxi"
include "arrays.pxi"
include "squares.pxi"

cdef enum:
    CHUNK_PANELS = 4  # that are summed before they are activated

include "narrow_panels.pxi"
include "narrow_bfloat16.pxi"

PANEL_WIDTH = PANEL_COLUMNS


cdef inline bint clamps(const Finish* finish) noexcept nogil:
    return finish.low > -INFINITY or finish.high < INFINITY


cdef inline void store_sums(
    const NarrowGemm* job, char** operands, int rows, Py_ssize_t first_row, Py_ssize_t panel, const vf32* sums
) noexcept nogil:
    cdef vf32 parked[8 * VECTORS]
    cdef int index
    for index in range(rows * VECTORS):
        parked[index] = sums[index]
    finish_sums(job, operands, rows, first_row, panel * PANEL_COLUMNS, parked)


cdef void finish_sums(
    const NarrowGemm* job, char** operands, int rows, Py_ssize_t first_row, Py_ssize_t column, const vf32* sums
) noexcept nogil:
    """The bias, the residual and the clamp."""
    cdef Py_ssize_t place, count, pitch = job.outputs
    cdef const float* residual = <const float*>operands[RESIDUAL]
    cdef float* target = <float*>operands[TARGET]
    cdef float low = job.finish.low, high = job.finish.high
    cdef vf32 bias, result
    cdef int row, vector
    for vector in range(VECTORS):
        count, place = pitch - column, first_row * pitch + column
        if count > 0:
            bias = load_f32(<const float*>operands[BIAS] + column, LANES)
            for row in range(rows):
                result = sums[row * VECTORS + vector] + bias
                if residual:
                    result += load_f32(residual + place, count)
                store_f32(target + place, clamp(result, low, high), count)
                place += pitch
        column += LANES


include "narrow_bytes.pxi"
include "narrow_floats.pxi"


cdef inline Py_ssize_t unit_panels(const NarrowGemm* job) noexcept nogil:
    return 1 if job.byte_inputs or job.columns <= FLOAT_ROWS else TILE_PANELS


cdef void multiply_rows(
    const NarrowGemm* job, char** operands, Py_ssize_t first_row, Py_ssize_t rows, Py_ssize_t panel, Py_ssize_t end,
    char* scratch
) noexcept nogil:
    cdef Py_ssize_t columns, finished = panel, step = unit_panels(job)
    cdef Py_ssize_t blocks = rows * job.panels.blocks, size = job.panels.block_size
    cdef ByteRows given = ByteRows(operands[SOURCE] + first_row * job.channels, <int32_t*>scratch, NULL)
    if job.quantizes_blocks:
        given.scales = <float*>(scratch + 4 * blocks + VECTOR_BYTES)
        given.source = <char*>(given.scales + blocks)
        quantize_blocks(<const float*>operands[SOURCE] + first_row * job.channels, blocks, size, &given)
    if job.byte_inputs:
        sum_blocks(given.source, blocks, size, -1 if job.panels.has_zero_points else -8, given.starts)
    while panel < end:
        if job.byte_inputs:
            multiply_byte_rows(job, operands, first_row, rows, panel, given)
        elif job.columns <= FLOAT_ROWS:
            multiply_few_float_rows(job, operands, panel)
        else:
            columns = min(step * PANEL_COLUMNS, job.outputs - panel * PANEL_COLUMNS)
            multiply_widened(job, operands, first_row, rows, panel, columns, <vf32*>scratch)
        panel += step
        if panel >= min(finished + CHUNK_PANELS, end):
            activate_block(
                &job.finish, operands[TARGET] + 4 * (first_row * job.outputs + finished * PANEL_COLUMNS),
                4 * job.outputs, rows, min(panel * PANEL_COLUMNS, job.outputs) - finished * PANEL_COLUMNS
            )
            finished = panel


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const NarrowGemm* job = <const NarrowGemm*>parameters
    cdef Py_ssize_t rows, done = 0
    while done < job.columns:
        rows = even_share(job.columns - done, job.block_rows)
        multiply_rows(job, operands, done, rows, begin * unit_panels(job), end * unit_panels(job), scratch)
        done += rows
    return 0


cdef int reshape(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef NarrowGemm* job = <NarrowGemm*>parameters
    cdef Py_ssize_t index, row_bytes, depth = job.channels
    cdef Py_ssize_t units = divide_up(job.outputs, unit_panels(job) * PANEL_COLUMNS)
    cdef double work = (job.columns + 2.0) * job.outputs * depth / LANES
    blocking.most_tasks = 1  # each goes through all of the rows
    if job.byte_inputs:
        job.block_rows = min(max(blocking.l2_bytes // 4 // depth, 24), job.columns)
        row_bytes = 4 * job.panels.blocks + job.quantizes_blocks * (4 * job.panels.blocks + depth)
        return cut(blocking, units, work / 3, job.block_rows * row_bytes + VECTOR_BYTES)
    job.block_rows = min(max(blocking.l2_bytes // 8 // depth, 128), job.columns)
    if job.columns <= FLOAT_ROWS:
        return cut(blocking, units, work, 0)
    operands[OFFSETS] = reserve_tables(blocking, 4 * (depth + job.block_rows))
    if not operands[OFFSETS]:
        return -1
    for index in range(depth + job.block_rows):
        (<int32_t*>operands[OFFSETS])[index] = 4 * (index if index < depth else (index - depth) * depth)
    return cut(blocking, units, work, 4 * depth * TILE_PANELS * PANEL_COLUMNS)


KERNELS = {"NarrowGemm": kernel(reshape, run, sizeof(NarrowGemm))}
