"""A formula: elementwise instructions in any type, which take a strip of elements at a time through L1.

A *register* is where a strip lies. The first ones are the operands, so the target is number 0, and the rest are in
scratch. A source that broadcasts is written out to scratch too, so instructions see only dense runs.
"""

include "simd.pxi"
include "formulas.signatures.pxi"
include "functions.pxi"
include "rows.pxi"
include "arithmetic.pxi"

cdef enum:
    STRIP_BYTES = 2048  # of the widest type
    WIDENED_VECTORS = STRIP_BYTES // 2 // LANES  # a strip of 16-bit floats, as float32
    LONGEST_PERIOD_BYTES = 1024
    LONG_RUN_BYTES = 512
    REGISTER_BYTES = STRIP_BYTES + LONGEST_PERIOD_BYTES + 64  # with room to overshoot by a vector
    MOST_REGISTERS = 64

include "instructions.pxi"


cdef inline void fill(char* target, const char* source, Py_ssize_t size, Py_ssize_t count) noexcept nogil:
    """Writes whole vectors."""
    cdef char* end = target + count * size
    cdef vi32 pattern
    if size == 4:
        pattern = splat_word(source)
    elif size == 1:
        pattern = splat_byte(source[0])
    elif size == 2:
        pattern = i16_as_i32(splat_i16((<const int16_t*>source)[0]))
    elif size == 8:
        pattern = splat_word(source) ^ (splat_word(source) ^ splat_word(source + 4)) & -(lane_numbers() & 1)
    else:
        pattern = as_i32(pick_lanes(load_f32(source, 4), splat(0), lane_numbers() & 3))
    while target < end:
        store(target, pattern)
        target += VECTOR_BYTES


cdef inline void repeat(char* target, const char* row, Py_ssize_t row_bytes, Py_ssize_t size) noexcept nogil:
    """So that `size` bytes can be read from any place in the first row."""
    cdef Py_ssize_t done = row_bytes, total = row_bytes + size
    memcpy(target, row, row_bytes)
    while done < total:
        memcpy(target + done, target, min(done, total - done))
        done *= 2


cdef void write_out(
    const Spread* spread, char* target, const char* source, Py_ssize_t begin, Py_ssize_t count
) noexcept nogil:
    """What a source holds for `count` elements of the result, from `begin` on. It may overshoot by a vector."""
    cdef Py_ssize_t last = spread.rank - 1, size = spread.itemsize, columns = spread.extents[last]
    cdef Py_ssize_t pitch = spread.strides[last - 1], step = spread.strides[last]
    cdef Py_ssize_t line = begin // columns, column = begin % columns, rows, run, done
    cdef const char* row
    while count:
        row = source + spread_offset(spread, line, last - 1)
        rows = spread.extents[last - 1] - line % spread.extents[last - 1]
        line += rows
        while rows and count:
            run = min(columns - column, count)
            if step:
                done = 0
                while done < run * size:
                    store(target + done, load_bytes(row + column * size + done, run * size - done))
                    done += VECTOR_BYTES
            else:
                fill(target, row, size, run)
            target, row, count, rows, column = target + run * size, row + pitch, count - run, rows - 1, 0


cdef inline Py_ssize_t spread_offset(const Spread* spread, Py_ssize_t index, Py_ssize_t axis) noexcept nogil:
    """Of an index that counts through the axes up to this one."""
    cdef Py_ssize_t offset = 0
    while axis:
        offset += index % spread.extents[axis] * spread.strides[axis]
        index, axis = index // spread.extents[axis], axis - 1
    return offset + index * spread.strides[0]


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Formula* formula = <const Formula*>parameters
    cdef const Spread* spread
    cdef const Instruction* instruction
    cdef char* registers[MOST_REGISTERS]
    cdef Py_ssize_t number, columns, count, first = begin, strip = min(end - begin, formula.strip)
    for number in range(formula.operand_count, formula.register_count):
        registers[number] = scratch + number * REGISTER_BYTES
    while begin < end:
        count = min(end - begin, strip)
        for number in range(formula.operand_count):
            spread = &formula.spreads[number]
            if spread.access == ACCESS_DENSE:
                registers[number] = operands[number] + begin * spread.itemsize
            elif spread.access == ACCESS_SCALAR:
                if begin == first:
                    registers[number] = scratch + number * REGISTER_BYTES
                    fill(registers[number], operands[number], spread.itemsize, strip)
            elif spread.access == ACCESS_PERIODIC:
                registers[number], columns = scratch + number * REGISTER_BYTES, spread.extents[1]
                if begin == first:
                    repeat(registers[number], operands[number], columns * spread.itemsize, strip * spread.itemsize)
                registers[number] += begin % columns * spread.itemsize
            elif spread.access == ACCESS_LONG_RUNS:
                registers[number] = operands[number] + spread_offset(spread, begin, spread.rank - 1)
                columns = spread.extents[spread.rank - 1]
                count = min(count, columns - begin % columns)
            else:
                registers[number] = scratch + number * REGISTER_BYTES
                write_out(spread, registers[number], operands[number], begin, count)
        for number in range(formula.instruction_count):
            instruction = &formula.instructions[number]
            if execute(instruction, registers, count):
                return 1
        begin += count
    return 0


cdef inline OperandAccess access_of(const Spread* spread, Py_ssize_t count) noexcept nogil:
    if spread.rank < 2:
        return ACCESS_DENSE if count == 1 or spread.strides[0] else ACCESS_SCALAR
    cdef Py_ssize_t run_bytes = spread.extents[spread.rank - 1] * spread.strides[spread.rank - 1]
    if spread.rank == 2 and not spread.strides[0] and run_bytes and run_bytes <= LONGEST_PERIOD_BYTES:
        return ACCESS_PERIODIC
    return ACCESS_LONG_RUNS if run_bytes >= LONG_RUN_BYTES else ACCESS_SHORT_RUNS


cdef inline int cost_of(const Instruction* instruction) noexcept nogil:
    """In operations for each vector of elements."""
    cdef Operation operation = instruction.operation
    cdef bint is_function = operation in (ACTIVATE, SIN, COS, ERROR_FUNCTION)
    if operation == ATAN2 or (is_function and instruction.operand_type == AS_FLOAT64):
        return 40 * LANES
    if operation in (POWER, FLOOR_DIVIDE, FLOOR_MODULO):
        return 50
    return 8 if is_function or operation == DIVIDE else 3


cdef inline bint needs_strips(const Formula* formula) noexcept nogil:
    """Whether anything waits in scratch, or in an instruction's own buffer, or is gone over twice."""
    cdef const Instruction* first = &formula.instructions[0]
    cdef Py_ssize_t number
    for number in range(formula.operand_count):
        if formula.spreads[number].access != ACCESS_DENSE:
            return True
    if formula.instruction_count > 1 or first.operation in (SIN, COS, POWER, FLOOR_MODULO):
        return True
    if first.operation == CONVERT:
        return formula.widest_itemsize >= 8
    return first.operand_type in (AS_FLOAT16, AS_BFLOAT16) and not orders(first.operation)


cdef int reshape(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Formula* formula = <Formula*>parameters
    cdef Py_ssize_t number, cost = 0
    for number in range(formula.operand_count):
        formula.spreads[number].access = access_of(&formula.spreads[number], formula.count)
    for number in range(formula.instruction_count):
        cost += cost_of(&formula.instructions[number])
    formula.strip = STRIP_BYTES // formula.widest_itemsize if needs_strips(formula) else formula.count
    cdef double vectors = <double>formula.count * formula.widest_itemsize / VECTOR_BYTES
    return cut(blocking, formula.count, cost * vectors, formula.register_count * REGISTER_BYTES)


KERNELS = {"Formula": kernel(reshape, run, sizeof(Formula))}
