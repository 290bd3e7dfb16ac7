"""The loops of integer LSTMs and SVDF, with the bits of their references: an error would live on in the state."""

from libc.stdint cimport INT32_MAX, INT32_MIN, int8_t, uint16_t

include "simd.pxi"
include "integer_cells.signatures.pxi"
include "sequence.pxi"

cdef inline int32_t within(int32_t x, int32_t low, int32_t high) noexcept nogil:
    return min(max(x, low), high)


cdef inline int32_t saturate16(int32_t x) noexcept nogil:
    return within(x, -32768, 32767)


cdef inline int32_t high_product(int32_t a, int32_t b) noexcept nogil:
    return <int32_t>((<int64_t>a * b + (1 << 30)) >> 31)


cdef inline int32_t rounding_shift(int32_t x, int bits) noexcept nogil:
    cdef int32_t mask = <int32_t>((<int64_t>1 << bits) - 1)
    return (x >> bits) + ((x & mask) > (mask >> 1) + (x < 0))


cdef inline int32_t shifted_left(int32_t x, int bits) noexcept nogil:
    return INT32_MAX if x > INT32_MAX >> bits else INT32_MIN if x < INT32_MIN >> bits else x << bits


cdef inline int32_t rescale(int32_t x, Multiplier multiplier) noexcept nogil:
    """The result is cut to 20 bits, which is past all the types that it goes to, so that sums cannot overflow."""
    x = high_product(shifted_left(x, within(multiplier.shift, 0, 31)), multiplier.mantissa)
    return within(rounding_shift(x, max(-multiplier.shift, 0)), -(1 << 19), 1 << 19)


cdef inline int32_t multiply16(int32_t a, int32_t b) noexcept nogil:
    return (a * b + (1 << 14)) >> 15


cdef Multiplier inverse_square_root(int32_t x) noexcept nogil:
    if x < 2:
        return Multiplier(INT32_MAX, 0)
    cdef int _round, pairs = -1 if x >= 1 << 29 else 0
    x >>= -2 * pairs
    while x < 1 << 27:
        x, pairs = x << 2, pairs + 1
    cdef int32_t cube, half = rounding_shift(x >> 1, 1), root = 1 << 28
    for _round in range(5):
        cube = shifted_left(high_product(high_product(root, root), root), 6)
        root = (high_product(3 << 27, root) - high_product(half, cube)) << 3
    return Multiplier(high_product(root, 1518500250) << max(pairs - 11, 0), min(pairs - 11, 0))


cdef void normalize(
    const Gate* gate, int32_t* sums, const int32_t* weights, const int32_t* bias, Py_ssize_t count
) noexcept nogil:
    cdef int64_t total = 0, squares = 0, weighted
    cdef Py_ssize_t index
    for index in range(count):
        total += sums[index]
        squares += sums[index] * sums[index]
    cdef int64_t mean = total * 1024 // count, variance = (squares * ((1 << 20) // count) - mean * mean) >> 20
    cdef Multiplier deviation = inverse_square_root(gate.least_variance if variance < 1 else <int32_t>variance)
    for index in range(count):
        weighted = high_product(sums[index] * 1024 - <int32_t>mean, deviation.mantissa)
        weighted = <int64_t>rounding_shift(<int32_t>weighted, -deviation.shift) * weights[index] + bias[index]
        sums[index] = saturate16(rescale(<int32_t>((weighted + 512 - (weighted < 0)) >> 10), gate.norm))


cdef void open_gate(
    const IntegerCell* cell, char** operands, int number, int32_t* gates, const int32_t* from_input,
    const int32_t* state
) noexcept nogil:
    """From a gate's recurrent products to its value, in place."""
    cdef Py_ssize_t index, pitch = cell.sequence.pitch, first = number * pitch
    cdef Gate gate = cell.gates[number]
    cdef int32_t* sums = gates + first
    cdef const int32_t* peephole = <const int32_t*>operands[PEEPHOLE_WEIGHTS]
    cdef const int16_t* table = <const int16_t*>operands[GATE_TANH if number == CELL_GATE else LOGISTIC]
    cdef int left = within(gate.input.shift, 0, 31), right = max(-gate.input.shift, 0)
    cdef int64_t scaled
    from_input += first
    if cell.basic:
        for index in range(pitch):
            scaled = high_product(shifted_left(sums[index] + from_input[index], left), gate.input.mantissa)
            sums[index] = saturate16(<int32_t>((scaled + (<int64_t>1 << right >> 1)) >> right))
    else:
        for index in range(pitch):
            sums[index] = saturate16(
                saturate16(rescale(from_input[index], gate.input)) + rescale(sums[index], gate.recurrent)
            )
    if peephole and number != CELL_GATE:
        for index in range(pitch):
            sums[index] = saturate16(sums[index] + rescale(state[index] * peephole[first + index], gate.peephole))
    if operands[NORM_WEIGHTS]:
        normalize(
            &gate, sums, <const int32_t*>operands[NORM_WEIGHTS] + first, <const int32_t*>operands[NORM_BIAS] + first,
            cell.sequence.units
        )
    for index in range(cell.sequence.units):
        sums[index] = table[<uint16_t>sums[index]]


cdef void next_state(const IntegerCell* cell, int32_t* gates, int32_t* state) noexcept nogil:
    cdef Py_ssize_t index, pitch = cell.sequence.pitch
    cdef const int32_t* candidate = gates + CELL_GATE * pitch
    cdef int32_t* admit = gates + INPUT_GATE * pitch
    cdef int32_t total, bits = 30 + cell.cell_exponent, limit = cell.cell_limit
    if cell.sequence.gates == INPUT_GATE:
        for index in range(pitch):
            admit[index] = 32767 - gates[index]
    if cell.basic:
        for index in range(pitch):
            total = rounding_shift(multiply16(admit[index], candidate[index]), 4)
            state[index] = saturate16(multiply16(state[index], gates[index]) + total)
        return
    for index in range(pitch):
        total = rounding_shift(gates[index] * state[index], 15) + rounding_shift(admit[index] * candidate[index], bits)
        state[index] = within(saturate16(total), -limit, limit)


cdef void next_hidden(
    const IntegerCell* cell, const int16_t* table, int32_t* gates, const int32_t* state, int16_t* hidden, int zero
) noexcept nogil:
    """The result, less `zero`. It overwrites the forget gate."""
    cdef Py_ssize_t index, pitch = cell.sequence.pitch
    cdef const int32_t* release = gates + OUTPUT_GATE * pitch
    cdef int left = max(cell.tanh_shift, 0), right = max(-cell.tanh_shift, 0), own_zero = cell.hidden_zero
    cdef Multiplier multiplier = cell.hidden
    for index in range(pitch):
        gates[index] = rounding_shift(saturate16(state[index] << left), right)
    for index in range(cell.sequence.units):
        gates[index] = table[<uint16_t>gates[index]]
    if cell.basic:
        for index in range(pitch):
            hidden[index] = within(rounding_shift(multiply16(release[index], gates[index]), 8), -128, 127)
        return
    for index in range(pitch):
        hidden[index] = within(rescale(release[index] * gates[index], multiplier) + own_zero, -128, 127) - zero


cdef void project(
    const IntegerCell* cell, char** operands, int16_t* output, const int16_t* hidden, int32_t* sums
) noexcept nogil:
    cdef Py_ssize_t index
    cdef Multiplier multiplier = cell.projected
    cdef int zero = cell.output_zero, low = -cell.output_limit, high = min(cell.output_limit, 127)
    multiply_row(&cell.projection, operands + PROJECTION_WEIGHTS, sums, hidden, operands[PROJECTION_BIAS])
    for index in range(cell.projection.columns):
        output[index] = within(rescale(sums[index], multiplier) + zero, low, high) - zero


cdef int run_lstm(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const IntegerCell* cell = <const IntegerCell*>parameters
    cdef Order sequence = cell.sequence
    cdef int32_t* state = <int32_t*>scratch
    cdef int16_t* output = <int16_t*>(state + cell.stride)  # less its zero point
    cdef int16_t* hidden = <int16_t*>(state + 2 * cell.stride)
    cdef int32_t* gates = state + 4 * cell.stride
    cdef const int16_t* table = <const int16_t*>operands[STATE_TANH]
    cdef const int32_t* from_input
    cdef char* result = NULL
    cdef Py_ssize_t member, time_step, row, index, units = sequence.units, outputs = sequence.outputs
    cdef int gate, zero = cell.output_zero, flip = -128 if cell.basic else 0
    for member in range(begin, end):
        memset(scratch, 0, 12 * cell.stride)
        for index in range(units):
            state[index] = (<const int16_t*>operands[FIRST_CELL])[member * units + index]
        for index in range(outputs):
            output[index] = ((<const int8_t*>operands[FIRST_OUTPUT])[member * outputs + index] ^ flip) - zero
        for time_step in range(sequence.time_steps):
            row = row_at(&sequence, member, time_step)
            from_input = <const int32_t*>operands[INPUT_SUMS] + row * cell.recurrent.columns
            memset(gates, 0, 4 * cell.recurrent.columns)
            multiply_row(&cell.recurrent, operands + RECURRENT_WEIGHTS, gates, output, gates)
            for gate in range(sequence.gates):
                if gate != OUTPUT_GATE:
                    open_gate(cell, operands, gate, gates, from_input, state)
            next_state(cell, gates, state)
            open_gate(cell, operands, OUTPUT_GATE, gates, from_input, state)
            if cell.projection.panels:
                next_hidden(cell, table, gates, state, hidden, cell.hidden_zero)
                project(cell, operands, output, hidden, gates)
            else:
                next_hidden(cell, table, gates, state, output, zero)
            result = operands[RESULT] + row * outputs
            for index in range(outputs):
                result[index] = (output[index] + zero) ^ flip
        memcpy(operands[LAST_OUTPUT] + member * outputs, result, outputs)
        for index in range(units):
            (<int16_t*>operands[LAST_CELL])[member * units + index] = state[index]
    return 0


cdef inline void weigh_history(
    int32_t* sums, const int16_t* history, const int16_t* weights, Py_ssize_t units, Py_ssize_t span
) noexcept nogil:
    cdef Py_ssize_t unit, index
    cdef int32_t total
    for unit in range(units):
        total = 0
        for index in range(span):
            total += history[unit * span + index] * weights[unit * span + index]
        sums[unit] = total


cdef int run_svdf(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef Svdf svdf = (<const Svdf*>parameters)[0]
    cdef Py_ssize_t member, index, filters = svdf.units * svdf.rank, size = filters * svdf.memory
    cdef const int32_t* features
    cdef const int32_t* bias = <const int32_t*>operands[BIAS]
    cdef int32_t* sums = <int32_t*>scratch
    cdef int16_t* history
    cdef char* result
    for member in range(begin, end):
        result, history = operands[RESULT] + member * svdf.units, <int16_t*>operands[NEW_STATE] + member * size
        features = <const int32_t*>operands[FEATURE_SUMS] + member * filters
        memcpy(history, <const int16_t*>operands[OLD_STATE] + member * size + 1, 2 * (size - 1))
        for index in range(filters):
            sums[index] = saturate16(rescale(features[index], svdf.features))
        for index in range(filters):
            history[(index + 1) * svdf.memory - 1] = sums[index]
        weigh_history(sums, history, <const int16_t*>operands[TIME_WEIGHTS], svdf.units, svdf.rank * svdf.memory)
        for index in range(svdf.units):
            result[index] = within(rescale(sums[index] + bias[index], svdf.time) + svdf.zero, -128, 127)
    return 0


cdef int reshape_svdf(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch has an int32 for each filter."""
    cdef Svdf* job = <Svdf*>parameters
    return cut(blocking, job.batch, job.batch * job.units * job.rank * job.memory, 4 * job.units * job.rank)


KERNELS = {
    "IntegerCell": kernel(reshape_recurrence, run_lstm, sizeof(IntegerCell)),
    "Svdf": kernel(reshape_svdf, run_svdf, sizeof(Svdf)),
}
