# Instructions on float16 and bfloat16. Each works in float32, and rounds its result.

cdef inline vf32 half_tanh(vf32 x) noexcept nogil:
    """A minimax fit, good to a fourteenth of float16's last place."""
    cdef vf32 z = minimum(splat(21.16), x * x)
    cdef vf32 p = (splat(0.000716326277) * z + splat(0.103886923)) * z + splat(1)
    return clamp(x * p / ((splat(0.013269891) * z + splat(0.437073483)) * z + splat(1)), -1, 1)


cdef inline vf32 half_sigmoid(vf32 x) noexcept nogil:
    """With a minimax fit for the exponential, good to a fifth of float16's last place."""
    cdef vf32 power, rest = split_exponent(clamp(x * splat(-1.44269504), -127, 128), &power)
    cdef vf32 p = ((splat(0.0550089089) * rest + splat(0.242211178)) * rest + splat(0.693282954)) * rest + splat(1)
    return splat(1) / (times_power(p, power) + splat(1))


cdef inline void half_loop(
    Operation operation, Activation activation, Function function, char* target, char* a, char* b, Py_ssize_t vectors
) noexcept nogil:
    cdef Py_ssize_t index
    cdef vf32 x
    for index in range(vectors):
        x = load_f16(a + 2 * LANES * index)
        if operation == SIN or operation == COS:
            x = sine_near_zero(reduced_angle(x, operation == COS, True))
        elif operation != ACTIVATE:
            x = float_result(operation, x, load_f16(b + 2 * LANES * index))
        elif function == TANH or function == SIGMOID:
            x = half_tanh(x) if function == TANH else half_sigmoid(x)
        else:
            x = evaluate(function, x, activation.a, activation.b)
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


cdef inline void widen_for_work(Number number, vf32* target, const char* source, Py_ssize_t count) noexcept nogil:
    """Bfloat16 stays in its lanes: a vector of it becomes one of its even elements, and one of its odd ones."""
    cdef Py_ssize_t size = 2 * count
    cdef vi32 pairs
    if number == AS_FLOAT16:
        widen(number, <float*>target, <const uint16_t*>source, count)
        return
    while size > 0:
        pairs = load_bytes(source, size)
        target[0], target[1] = as_f32(pairs << 16), as_f32(pairs & -0x10000)
        target, source, size = target + 2, source + VECTOR_BYTES, size - VECTOR_BYTES


cdef inline vi32 near_bf16(vf32 x) noexcept nogil:
    """The upper half of each lane is the nearest bfloat16."""
    return as_i32(x) + 0x7fff + (as_i32(x) >> 16 & 1) | unordered(x)


cdef inline void narrow_after_work(Number number, char* target, const vf32* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t size = 2 * count
    if number == AS_FLOAT16:
        narrow(number, <uint16_t*>target, <const float*>source, count)
        return
    while size > 0:
        store_bytes(target, upper_halves(near_bf16(source[0]), near_bf16(source[1])), size)
        target, source, size = target + VECTOR_BYTES, source + 2, size - VECTOR_BYTES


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
    cdef Py_ssize_t widened = count if number == AS_FLOAT16 else divide_up(count, 2 * LANES) * 2 * LANES
    widen_for_work(number, wide[1], a, count)
    if instruction.arguments[1]:
        widen_for_work(number, wide[2], b, count)
    if instruction.operation == ACTIVATE:
        activate(&instruction.activation, <float*>wide[0], <float*>wide[1], widened)
    else:
        on_floats(instruction.operation, <float*>wide[0], <float*>wide[1], <float*>wide[2], widened)
    narrow_after_work(number, target, wide[0], count)
    return 0
