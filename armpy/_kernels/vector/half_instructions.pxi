# Instructions on float16 and bfloat16. Each works in float32, and rounds its result.

cdef enum:
    WIDENED_VECTORS = STRIP_BYTES // 2 // LANES


cdef inline vf32 half_tanh(vf32 x) noexcept nogil:
    """A minimax fit, good to a fourteenth of float16's last place."""
    cdef vf32 z = minimum(splat(21.16), x * x)
    cdef vf32 p = (splat(0.000716326277) * z + splat(0.103886923)) * z + splat(1)
    return clamp(x * p / ((splat(0.013269891) * z + splat(0.437073483)) * z + splat(1)), -1, 1)


cdef inline void half_loop(
    Operation operation, Activation activation, Function function, char* target, char* a, char* b, Py_ssize_t vectors
) noexcept nogil:
    cdef Py_ssize_t index
    cdef vf32 x
    for index in range(vectors):
        x = load_f16(a + 2 * LANES * index)
        if operation == SIN or operation == COS:
            x = sine(x, operation == COS, True)
        elif operation != ACTIVATE:
            x = float_result(operation, x, load_f16(b + 2 * LANES * index))
        else:
            x = half_tanh(x) if function == TANH else evaluate(function, x, activation.a, activation.b)
        store_f16(target + 2 * LANES * index, x)


cdef bint in_registers(const Instruction* instruction, char* target, char* a, char* b, Py_ssize_t count) noexcept nogil:
    """For `count` vectors of float16. False unless the instruction is so cheap that more passes would show."""
    cdef Operation operation = instruction.operation
    cdef Activation activation = instruction.activation
    if operation == ADD:
        half_loop(ADD, activation, IDENTITY, target, a, b, count)
    elif operation == SUBTRACT:
        half_loop(SUBTRACT, activation, IDENTITY, target, a, b, count)
    elif operation == MULTIPLY:
        half_loop(MULTIPLY, activation, IDENTITY, target, a, b, count)
    elif operation == ROUND:
        half_loop(ROUND, activation, IDENTITY, target, a, a, count)
    elif operation == SIN:
        half_loop(SIN, activation, IDENTITY, target, a, a, count)
    elif operation == COS:
        half_loop(COS, activation, IDENTITY, target, a, a, count)
    elif activation.function == CLAMP:
        half_loop(ACTIVATE, activation, CLAMP, target, a, a, count)
    elif activation.function == FLOOR:
        half_loop(ACTIVATE, activation, FLOOR, target, a, a, count)
    elif activation.function == CEIL:
        half_loop(ACTIVATE, activation, CEIL, target, a, a, count)
    elif activation.function == SIGMOID:
        half_loop(ACTIVATE, activation, SIGMOID, target, a, a, count)
    elif activation.function == TANH and activation.a == activation.b == 1:
        half_loop(ACTIVATE, activation, TANH, target, a, a, count)
    else:
        return False
    return True


cdef int on_halves(const Instruction* instruction, char* target, char* a, char* b, Py_ssize_t count) noexcept nogil:
    cdef vf32 wide[3][WIDENED_VECTORS]
    cdef vi32 last[3]
    cdef Number number = instruction.operand_type
    cdef Py_ssize_t done = count // LANES * LANES * 2, rest = 2 * count - done
    if number == AS_FLOAT16 and in_registers(instruction, target, a, b, count // LANES):
        if rest:
            last[1], last[2] = load_bytes(a + done, rest), load_bytes(b + done, rest)
            in_registers(instruction, <char*>&last[0], <char*>&last[1], <char*>&last[2], 1)
            store_bytes(target + done, last[0], rest)
        return 0
    widen(number, <float*>wide[1], <uint16_t*>a, count)
    if instruction.arguments[1]:
        widen(number, <float*>wide[2], <uint16_t*>b, count)
    if instruction.operation == ACTIVATE:
        activate(&instruction.activation, <float*>wide[0], <float*>wide[1], count)
    else:
        on_floats(instruction.operation, <float*>wide[0], <float*>wide[1], <float*>wide[2], count)
    return narrow(number, <uint16_t*>target, <float*>wide[0], count)
