"""The loops of float LSTMs, GRUs and RNNs. Scratch holds the gates and four more rows, each `stride` floats apart."""

from libc.math cimport sqrtf

include "simd.pxi"
include "cells.signatures.pxi"
include "functions.pxi"
include "sequence.pxi"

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


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Cell* cell = <const Cell*>parameters
    cdef Order sequence = cell.sequence
    cdef float* output = <float*>scratch
    cdef float* state = output + cell.stride
    cdef float* hidden = state + cell.stride
    cdef int16_t* whole = <int16_t*>(hidden + cell.stride)
    cdef float* gates = hidden + 2 * cell.stride
    cdef Py_ssize_t member, time_step, row, cell_bytes = 4 * sequence.units, output_bytes = 4 * sequence.outputs
    cdef Activation limit = Activation(CLAMP, cell.output_limit, -cell.output_limit)
    for member in range(begin, end):
        memset(state, 0, 4 * cell.stride)
        memcpy(output, operands[FIRST_OUTPUT] + member * output_bytes, output_bytes)
        if sequence.gates > 1:
            memcpy(state, operands[FIRST_CELL] + member * cell_bytes, cell_bytes)
        for time_step in range(sequence.time_steps):
            row = row_at(&sequence, member, time_step)
            add_gemv(
                &cell.recurrent, operands + RECURRENT_WEIGHTS, gates, output,
                <const float*>operands[INPUT_SUMS] + row * cell.recurrent.columns, whole
            )
            if sequence.gates == 1:
                activate(&cell.activation, output, gates, sequence.pitch)
            else:
                lstm_cell(cell, operands, gates, state, hidden if cell.projection.panels else output)
            if cell.projection.panels:
                add_gemv(
                    &cell.projection, operands + PROJECTION_WEIGHTS, output, hidden,
                    <const float*>operands[PROJECTION_BIAS], whole
                )
                activate(&limit, output, output, cell.projection.columns)
            memcpy(operands[RESULT] + row * output_bytes, output, output_bytes)
        memcpy(operands[LAST_OUTPUT] + member * output_bytes, output, output_bytes)
        if sequence.gates > 1:
            memcpy(operands[LAST_CELL] + member * cell_bytes, state, cell_bytes)
    return 0


cdef inline void gru_step(const GatedUnit* cell, char** operands, const float* sums, float* output) noexcept nogil:
    cdef Py_ssize_t vector, index, pitch = cell.sequence.pitch
    cdef float* candidate = output + cell.stride
    cdef float* held = candidate + cell.stride
    cdef int16_t* whole = <int16_t*>(held + cell.stride)
    cdef float* gates = held + 2 * cell.stride
    cdef Activation logistic = Activation(SIGMOID, 0, 0), tangent = Activation(TANH, 1, 1)
    cdef vf32 x, update
    add_gemv(&cell.recurrent, operands + RECURRENT_WEIGHTS, gates, output, sums, whole)
    activate(&logistic, gates, gates, 2 * pitch)
    for vector in range(0 if cell.resets_product else pitch // LANES):
        index = vector * LANES
        store_f32(held + index, load_f32(output + index, LANES) * load_f32(gates + pitch + index, LANES), LANES)
    add_gemv(
        &cell.projection, operands + PROJECTION_WEIGHTS, candidate, output if cell.resets_product else held,
        <const float*>operands[PROJECTION_BIAS], whole
    )
    for vector in range(pitch // LANES):
        index = vector * LANES
        x = load_f32(gates + pitch + index, LANES) if cell.resets_product else splat(1)
        x = multiply_add(x, load_f32(candidate + index, LANES), load_f32(sums + 2 * pitch + index, LANES))
        store_f32(candidate + index, x, LANES)
    activate(&tangent, candidate, candidate, pitch)
    for vector in range(pitch // LANES):
        index = vector * LANES
        update = load_f32(gates + index, LANES)
        x = (splat(1) - update) * load_f32(candidate + index, LANES)
        store_f32(output + index, multiply_add(update, load_f32(output + index, LANES), x), LANES)


cdef int run_gru(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const GatedUnit* cell = <const GatedUnit*>parameters
    cdef const float* sums = <const float*>operands[INPUT_SUMS]
    cdef Py_ssize_t member, time_step, row, size = 4 * cell.sequence.units
    for member in range(begin, end):
        memset(scratch, 0, 4 * cell.stride)
        memcpy(scratch, operands[FIRST_OUTPUT] + member * size, size)
        for time_step in range(cell.sequence.time_steps):
            row = row_at(&cell.sequence, member, time_step)
            gru_step(cell, operands, sums + 3 * row * cell.sequence.pitch, <float*>scratch)
            memcpy(operands[RESULT] + row * size, scratch, size)
        memcpy(operands[LAST_OUTPUT] + member * size, scratch, size)
    return 0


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
    "Cell": kernel(reshape_recurrence, run, sizeof(Cell)),
    "GatedUnit": kernel(reshape_recurrence, run_gru, sizeof(GatedUnit)),
    "Gemv": kernel(reshape_rows, run_rows, sizeof(Gemv)),
}
