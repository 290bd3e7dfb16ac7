"""The loops of float LSTMs, GRUs and RNNs. A group of the batch's members steps together, and shares each GEMM.

Scratch has a block for each member: four rows and the gates, each `stride` floats apart. A block of zeros follows.
"""

from libc.math cimport sqrtf

include "simd.pxi"
include "cells.signatures.pxi"
include "functions.pxi"
include "sequence.pxi"

cdef enum:
    LARGEST_GROUP = 18

cdef struct Group:
    Py_ssize_t first, count  # of the members
    Py_ssize_t pitch  # floats from one block to the next
    bint is_alone  # in its batch
    const float* zeros
    int16_t* whole


cdef void add_gemv(
    const Matrix* matrix, char** operands, float* target, const float* row, const float* start, int16_t* whole
) noexcept nogil:
    """With 8-bit weights the row is rounded to 16 bits, in `whole`: as fast as bytes, and nearly exact."""
    cdef const float* scales = <const float*>operands[COLUMN_SCALES]
    if not scales:
        multiply_row(matrix, operands, target, row, start)
        return
    cdef Py_ssize_t index, vectors = divide_up(matrix.depth, LANES)
    cdef vf32 x, highest = splat(1e-30), poison = splat(0)
    for index in range(vectors):
        x = load_f32(row + index * LANES, matrix.depth - index * LANES)
        highest, poison = maximum(magnitude(x), highest), poison + (x - x)
    for index in range(4):
        if 1 << index < LANES:
            highest, poison = maximum(highest, swap_lanes(highest, 1 << index)), poison + swap_lanes(poison, 1 << index)
    for index in range(vectors):
        x = load_f32(row + index * LANES, matrix.depth - index * LANES) * (splat(matrix.reach) / highest)
        store_i16(whole + index * LANES, round_to_i32(x), LANES)
    memset(target, 0, 4 * matrix.columns)
    multiply_row(matrix, operands, target, whole, target)
    highest = highest / splat(matrix.reach) + poison
    for index in range(matrix.columns // LANES):
        x = to_f32(load(target + index * LANES)) * highest * load_f32(scales + index * LANES, LANES)
        store_f32(target + index * LANES, x + load_f32(start + index * LANES, LANES), LANES)


cdef inline Py_ssize_t block_floats(Py_ssize_t stride) noexcept nogil:
    return 8 * stride + 16  # no power of two, at which the members' rows would share cache sets


cdef inline Group group_at(const Recurrence* job, Py_ssize_t size, Py_ssize_t unit, float* scratch) noexcept nogil:
    """It clears the blocks."""
    cdef Py_ssize_t pitch = block_floats(job.stride), count = min(size, job.sequence.batch - unit * size)
    cdef bint is_alone = job.sequence.batch == 1
    memset(scratch, 0, 8 * job.stride if is_alone else 4 * (count + 1) * pitch)
    return Group(unit * size, count, pitch, is_alone, scratch + count * pitch, <int16_t*>(scratch + 3 * job.stride))


cdef inline void add_products(
    const Matrix* matrix, char** operands, const Group* group, float* target, const float* row, const float* start,
    Py_ssize_t start_pitch
) noexcept nogil:
    """For each member, target = start + row * matrix. The bits do not depend on how a batch is grouped."""
    cdef Py_ssize_t member, vector
    cdef float* sums
    if group.is_alone or operands[COLUMN_SCALES]:
        for member in range(group.count):
            add_gemv(
                matrix, operands, target + member * group.pitch, row + member * group.pitch,
                start + member * start_pitch, group.whole
            )
        return
    cdef int32_t origins[LARGEST_GROUP]
    for member in range(group.count):
        origins[member] = 4 * member * group.pitch
    multiply_rows(matrix, operands, target, row, group.zeros, origins, group.count, 4 * group.pitch)
    for member in range(group.count):
        for vector in range(matrix.columns // LANES):
            sums = target + member * group.pitch + vector * LANES
            store_f32(sums, load_f32(sums, LANES) + load_f32(start + vector * LANES, LANES), LANES)
        start += start_pitch


cdef inline void copy_rows(
    const Group* group, void* target, Py_ssize_t target_pitch, const void* source, Py_ssize_t source_pitch,
    Py_ssize_t count
) noexcept nogil:
    """One of floats for each member."""
    cdef Py_ssize_t member
    for member in range(group.count):
        memcpy(<float*>target + member * target_pitch, <const float*>source + member * source_pitch, 4 * count)


cdef void normalize(float* sums, const float* weights, const float* bias, Py_ssize_t count) noexcept nogil:
    cdef float mean = 0, variance = 0
    cdef Py_ssize_t index
    for index in range(count):
        mean += sums[index]
    mean /= count
    for index in range(count):
        variance += (sums[index] - mean) * (sums[index] - mean)
    cdef float scale = 1 / sqrtf(variance / count + <float>1e-8)
    for index in range(count):
        sums[index] = (sums[index] - mean) * scale * weights[index] + bias[index]


cdef void open_gate(const Cell* cell, char** operands, int gate, float* gates, const float* state) noexcept nogil:
    """From a gate's products to its value, in place."""
    cdef Py_ssize_t index, pitch = cell.sequence.pitch, first = gate * pitch
    cdef float* sums = gates + first
    cdef Activation logistic = Activation(SIGMOID, 0, 0)
    if operands[PEEPHOLE_WEIGHTS] and gate != CELL_GATE:
        for index in range(pitch):
            sums[index] += state[index] * (<const float*>operands[PEEPHOLE_WEIGHTS])[first + index]
    if operands[NORM_WEIGHTS]:
        normalize(
            sums, <const float*>operands[NORM_WEIGHTS] + first, <const float*>operands[NORM_BIAS] + first,
            cell.sequence.units
        )
    activate(&cell.activation if gate == CELL_GATE else &logistic, sums, sums, pitch)


cdef inline void lstm_cell(const Cell* cell, char** operands, float* gates, float* state, float* hidden) noexcept nogil:
    cdef Py_ssize_t vector, index, pitch = cell.sequence.pitch
    cdef bint coupled = cell.sequence.gates == INPUT_GATE
    cdef vf32 forget, admit, x
    open_gate(cell, operands, FORGET_GATE, gates, state)
    open_gate(cell, operands, CELL_GATE, gates, state)
    if not coupled:
        open_gate(cell, operands, INPUT_GATE, gates, state)
    for vector in range(pitch // LANES):
        index = vector * LANES
        forget = load_f32(gates + index, LANES)
        admit = splat(1) - forget if coupled else load_f32(gates + INPUT_GATE * pitch + index, LANES)
        x = forget * load_f32(state + index, LANES) + admit * load_f32(gates + CELL_GATE * pitch + index, LANES)
        store_f32(state + index, clamp(x, -cell.cell_limit, cell.cell_limit), LANES)
    open_gate(cell, operands, OUTPUT_GATE, gates, state)
    # With no activation, the candidate stands in for the cell state.
    activate(&cell.activation, hidden, gates + pitch if cell.activation.function == IDENTITY else state, pitch)
    for vector in range(pitch // LANES):
        index = vector * LANES
        x = load_f32(hidden + index, LANES) * load_f32(gates + OUTPUT_GATE * pitch + index, LANES)
        store_f32(hidden + index, x, LANES)


cdef inline void step(
    const Cell* cell, char** operands, const Group* group, Py_ssize_t row, float* output
) noexcept nogil:
    cdef Py_ssize_t member, stride = cell.stride, columns = cell.recurrent.columns
    cdef Activation limit = Activation(CLAMP, cell.output_limit, -cell.output_limit)
    cdef float* own
    add_products(
        &cell.recurrent, operands + RECURRENT_WEIGHTS, group, output + 4 * stride, output,
        <const float*>operands[INPUT_SUMS] + row * columns, cell.sequence.batch_rows * columns
    )
    for member in range(group.count):
        own = output + member * group.pitch
        if cell.sequence.gates == 1:
            activate(&cell.activation, own, own + 4 * stride, cell.sequence.pitch)
        else:
            lstm_cell(cell, operands, own + 4 * stride, own + stride, own + 2 * stride * (cell.projection.panels > 0))
    if cell.projection.panels:
        add_products(
            &cell.projection, operands + PROJECTION_WEIGHTS, group, output, output + 2 * stride,
            <const float*>operands[PROJECTION_BIAS], 0
        )
        for member in range(group.count):
            activate(&limit, output + member * group.pitch, output + member * group.pitch, cell.projection.columns)


cdef inline void gru_step(
    const GatedUnit* cell, char** operands, const Group* group, Py_ssize_t row, float* output
) noexcept nogil:
    cdef Py_ssize_t member, vector, at, pitch = cell.sequence.pitch, sums_pitch = 3 * cell.sequence.batch_rows * pitch
    cdef const float* sums = <const float*>operands[INPUT_SUMS] + 3 * row * pitch
    cdef float* candidate = output + cell.stride
    cdef float* held = candidate + cell.stride
    cdef float* gates = held + 2 * cell.stride
    cdef Activation logistic = Activation(SIGMOID, 0, 0), tangent = Activation(TANH, 1, 1)
    cdef vf32 x, update
    add_products(&cell.recurrent, operands + RECURRENT_WEIGHTS, group, gates, output, sums, sums_pitch)
    for member in range(group.count):
        activate(&logistic, gates + member * group.pitch, gates + member * group.pitch, 2 * pitch)
        for vector in range(0 if cell.resets_product else pitch // LANES):
            at = member * group.pitch + vector * LANES
            store_f32(held + at, load_f32(output + at, LANES) * load_f32(gates + pitch + at, LANES), LANES)
    add_products(
        &cell.projection, operands + PROJECTION_WEIGHTS, group, candidate, output if cell.resets_product else held,
        <const float*>operands[PROJECTION_BIAS], 0
    )
    for member in range(group.count):
        for vector in range(pitch // LANES):
            at = member * group.pitch + vector * LANES
            x = load_f32(gates + pitch + at, LANES) if cell.resets_product else splat(1)
            update = load_f32(sums + member * sums_pitch + 2 * pitch + vector * LANES, LANES)
            store_f32(candidate + at, multiply_add(x, load_f32(candidate + at, LANES), update), LANES)
        activate(&tangent, candidate + member * group.pitch, candidate + member * group.pitch, pitch)
        for vector in range(pitch // LANES):
            at = member * group.pitch + vector * LANES
            update = load_f32(gates + at, LANES)
            x = (splat(1) - update) * load_f32(candidate + at, LANES)
            store_f32(output + at, multiply_add(update, load_f32(output + at, LANES), x), LANES)


cdef inline void run_group(
    const Recurrence* job, bint is_gru, char** operands, Group group, float* output
) noexcept nogil:
    cdef Py_ssize_t time_step, row, width = job.sequence.outputs, units = job.sequence.units
    cdef float* state = output + job.stride
    copy_rows(&group, output, group.pitch, <float*>operands[FIRST_OUTPUT] + group.first * width, width, width)
    if operands[FIRST_CELL]:
        copy_rows(&group, state, group.pitch, <float*>operands[FIRST_CELL] + group.first * units, units, units)
    for time_step in range(job.sequence.time_steps):
        row = row_at(&job.sequence, group.first, time_step)
        if is_gru:
            gru_step(<const GatedUnit*>job, operands, &group, row, output)
        else:
            step(<const Cell*>job, operands, &group, row, output)
        copy_rows(
            &group, <float*>operands[RESULT] + row * width, job.sequence.batch_rows * width, output, group.pitch, width
        )
    copy_rows(&group, <float*>operands[LAST_OUTPUT] + group.first * width, width, output, group.pitch, width)
    if operands[FIRST_CELL]:
        copy_rows(&group, <float*>operands[LAST_CELL] + group.first * units, units, state, group.pitch, units)


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Recurrence* job = <const Recurrence*>parameters
    cdef Py_ssize_t unit, size = (<const Cell*>parameters).group
    for unit in range(begin, end):
        run_group(job, False, operands, group_at(job, size, unit, <float*>scratch), <float*>scratch)
    return 0


cdef int run_gru(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Recurrence* job = <const Recurrence*>parameters
    cdef Py_ssize_t unit, size = (<const GatedUnit*>parameters).group
    for unit in range(begin, end):
        run_group(job, True, operands, group_at(job, size, unit, <float*>scratch), <float*>scratch)
    return 0


cdef int reshape_groups(void* parameters, Py_ssize_t* size, Blocking* blocking) noexcept nogil:
    """As few groups as give each thread its share."""
    cdef Recurrence* job = <Recurrence*>parameters
    cdef Py_ssize_t batch = job.sequence.batch
    reshape_recurrence(parameters, NULL, blocking)
    size[0] = even_share(max(divide_up(batch, threads_for(blocking, blocking.work)), 1), LARGEST_GROUP)
    return cut(blocking, divide_up(batch, size[0]), blocking.work, 4 * (size[0] + 1) * block_floats(job.stride))


cdef int reshape(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return reshape_groups(parameters, &(<Cell*>parameters).group, blocking)


cdef int reshape_gru(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return reshape_groups(parameters, &(<GatedUnit*>parameters).group, blocking)


cdef int run_rows(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Matrix* matrix = &(<const Gemv*>parameters).matrix
    cdef Py_ssize_t row
    for row in range(begin, end):
        add_gemv(
            matrix, operands + WEIGHTS, <float*>operands[TARGET] + row * matrix.columns,
            <const float*>operands[SOURCE] + row * matrix.depth, <const float*>operands[BIAS], <int16_t*>scratch
        )
    return 0


cdef int reshape_rows(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds a row of int16."""
    cdef Gemv* job = <Gemv*>parameters
    job.matrix.multiply = multipliers[<int>job.matrix.arithmetic]
    return cut(
        blocking, job.rows, <double>job.rows * job.matrix.columns * job.matrix.depth / LANES, 2 * job.matrix.depth
    )


KERNELS = {
    "Cell": kernel(reshape, run, sizeof(Cell)),
    "GatedUnit": kernel(reshape_gru, run_gru, sizeof(GatedUnit)),
    "Gemv": kernel(reshape_rows, run_rows, sizeof(Gemv)),
}
