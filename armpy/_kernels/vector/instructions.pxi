# The instructions of a formula, on dense runs that do not overlap their target.
#
# Most are plain loops with no branch, which the compiler vectorises for each type. Integers wrap.

from libc.math cimport floor, ldexpf, rintf
from libc.stdint cimport int8_t, uint64_t

include "float_elements.pxi"

ctypedef fused word:  # for work in which the sign makes no difference
    int8_t
    int16_t
    int32_t
    int64_t

ctypedef fused integer:
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t


cdef inline void word_loop(Operation operation, word* target, word* a, word* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    cdef word x, y
    cdef int bits = 8 * sizeof(word)
    for index in range(count):
        x, y = a[index], b[index]
        if operation == ADD:
            target[index] = x + y
        elif operation == SUBTRACT:
            target[index] = x - y
        elif operation == MULTIPLY:
            target[index] = x * y
        elif operation == AND:
            target[index] = x & y
        elif operation == OR:
            target[index] = x | y
        elif operation == XOR:
            target[index] = x ^ y
        elif operation == SHIFT_LEFT:
            target[index] = (x << (y & (bits - 1))) & -<word>((y & -bits) == 0)
        else:
            (<uint8_t*>target)[index] = (x == y) if operation == EQUAL else (x != y)


cdef int on_words(
    Operation operation, word* target, word* a, word* b, const uint8_t* condition, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t index
    if operation == ADD:
        word_loop(ADD, target, a, b, count)
    elif operation == SUBTRACT:
        word_loop(SUBTRACT, target, a, b, count)
    elif operation == MULTIPLY:
        word_loop(MULTIPLY, target, a, b, count)
    elif operation == AND:
        word_loop(AND, target, a, b, count)
    elif operation == OR:
        word_loop(OR, target, a, b, count)
    elif operation == XOR:
        word_loop(XOR, target, a, b, count)
    elif operation == SHIFT_LEFT:
        word_loop(SHIFT_LEFT, target, a, b, count)
    elif operation == EQUAL:
        word_loop(EQUAL, target, a, b, count)
    elif operation == NOT_EQUAL:
        word_loop(NOT_EQUAL, target, a, b, count)
    else:
        for index in range(count):
            target[index] = b[index] ^ (a[index] ^ b[index]) & -<word>(condition[index] != 0)
    return 0


cdef inline integer divided(Operation operation, integer x, integer y, bint is_narrow) noexcept nogil:
    """Up to 32 bits, a quotient of doubles truncates to the exact one, and vectors have that division."""
    cdef integer negates = -<integer>((y < 0) & (y == <integer>-1))  # the lowest integer over -1 would trap
    cdef integer divisor = y + (negates & 2)
    cdef integer quotient
    if sizeof(integer) < 8:
        quotient = <integer>(<double>x / <double>divisor)
    else:
        quotient = <int32_t>(<double><int32_t>x / <double><int32_t>divisor) if is_narrow else x // divisor
    cdef integer remainder = x - quotient * divisor
    cdef integer rounded_up = (remainder != 0) & ((remainder < 0) != (y < 0))
    if operation == FLOOR_MODULO:
        return remainder + (y & -rounded_up)
    return (quotient ^ negates) - negates - (rounded_up if operation == FLOOR_DIVIDE else 0)


cdef inline integer raised(integer x, integer y) noexcept nogil:
    cdef uint64_t result = 1, factor = x, exponent = y
    while exponent:
        result, factor, exponent = result * factor if exponent & 1 else result, factor * factor, exponent >> 1
    return <integer>result


cdef inline void integer_loop(
    Operation operation, integer* target, integer* a, integer* b, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t index
    cdef integer x, y, zero = 0, top_bit = 8 * sizeof(integer) - 1
    for index in range(count):
        x, y = a[index], b[index]
        if operation == MINIMUM:
            target[index] = min(x, y)
        elif operation == MAXIMUM:
            target[index] = max(x, y)
        elif operation == SHIFT_RIGHT:
            target[index] = x >> min(max(y, zero), top_bit)
        elif operation == LESS:
            (<uint8_t*>target)[index] = x < y
        elif operation == LESS_OR_EQUAL:
            (<uint8_t*>target)[index] = x <= y
        else:
            target[index] = raised(x, y)


cdef inline void division_loops(
    Operation operation, integer* target, integer* a, integer* b, Py_ssize_t count, bint is_narrow
) noexcept nogil:
    """`is_narrow` says that 64-bit operands have only 31 bits, as indices do."""
    cdef Py_ssize_t index
    if operation == DIVIDE:
        for index in range(count):
            target[index] = divided(DIVIDE, a[index], b[index], is_narrow)
    elif operation == FLOOR_DIVIDE:
        for index in range(count):
            target[index] = divided(FLOOR_DIVIDE, a[index], b[index], is_narrow)
    else:
        for index in range(count):
            target[index] = divided(FLOOR_MODULO, a[index], b[index], is_narrow)


cdef int on_integers(Operation operation, integer* target, integer* a, integer* b, Py_ssize_t count) noexcept nogil:
    """Returns nonzero for a divisor of zero or a negative exponent."""
    cdef Py_ssize_t index
    cdef integer faults = 0, bits = 0
    if operation == MINIMUM:
        integer_loop(MINIMUM, target, a, b, count)
    elif operation == MAXIMUM:
        integer_loop(MAXIMUM, target, a, b, count)
    elif operation == SHIFT_RIGHT:
        integer_loop(SHIFT_RIGHT, target, a, b, count)
    elif operation == LESS:
        integer_loop(LESS, target, a, b, count)
    elif operation == LESS_OR_EQUAL:
        integer_loop(LESS_OR_EQUAL, target, a, b, count)
    elif operation == POWER:
        for index in range(count):
            faults |= b[index]
        if faults < 0:
            return 1
        integer_loop(POWER, target, a, b, count)
    else:
        for index in range(count):
            faults |= b[index] == 0
            bits |= a[index] | b[index]
        if faults:
            return 1
        if sizeof(integer) == 8 and <uint64_t>bits >> 31:
            division_loops(operation, target, a, b, count, False)
        else:
            division_loops(operation, target, a, b, count, True)
    return 0


cdef inline void float_loop(Operation operation, float* target, float* a, float* b, Py_ssize_t count) noexcept nogil:
    while count >= LANES:
        store_f32(target, operate(operation, load_f32(a, LANES), load_f32(b, LANES)), LANES)
        target, a, b, count = target + LANES, a + LANES, b + LANES, count - LANES
    if count:
        store_f32(target, operate(operation, load_f32(a, count), load_f32(b, count)), count)


cdef inline void compare_floats(
    Operation operation, uint8_t* target, const int32_t* a, const int32_t* b, Py_ssize_t count
) noexcept nogil:
    """As integers in the same order, since float instructions would take denormal numbers for zero."""
    cdef Py_ssize_t index
    cdef int32_t x, y, larger
    for index in range(count):
        x, y = a[index] & 0x7fffffff, b[index] & 0x7fffffff
        larger = max(x, y)
        if operation == LESS or operation == LESS_OR_EQUAL:
            x, y = -x if a[index] < 0 else x, -y if b[index] < 0 else y
            target[index] = (larger <= 0x7f800000) & (x < y if operation == LESS else x <= y)
        else:  # the same bits and no NaN, or two zeros
            target[index] = (larger <= (0x7f800000 & -<int32_t>(a[index] == b[index]))) ^ (operation == NOT_EQUAL)


cdef inline void library_loop(Operation operation, float* target, float* a, float* b, Py_ssize_t count) noexcept nogil:
    """The usual operands take the vectors. A second pass gives the others to the C library."""
    cdef Py_ssize_t index
    cdef int32_t any_left = 0
    cdef float result
    for index in range(count):
        if operation == SIN or operation == COS:
            result = usual_sine(a[index], 0.5 if operation == COS else 0)
        else:
            result = usual_power(a[index], b[index]) if operation == POWER else usual_modulo(a[index], b[index])
        target[index] = result
        any_left |= result != result
    for index in range(count if any_left else 0):
        if target[index] != target[index]:
            target[index] = from_library(operation, a[index], b[index])


cdef int on_floats(Operation operation, float* target, float* a, float* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    cdef float x
    if operation == ADD:
        float_loop(ADD, target, a, b, count)
    elif operation == SUBTRACT:
        float_loop(SUBTRACT, target, a, b, count)
    elif operation == MULTIPLY:
        float_loop(MULTIPLY, target, a, b, count)
    elif operation == DIVIDE:
        float_loop(DIVIDE, target, a, b, count)
    elif operation == MINIMUM:
        float_loop(MINIMUM, target, a, b, count)
    elif operation == MAXIMUM:
        float_loop(MAXIMUM, target, a, b, count)
    elif operation == SQUARED_DIFFERENCE:
        float_loop(SQUARED_DIFFERENCE, target, a, b, count)
    elif operation == PRELU:
        float_loop(PRELU, target, a, b, count)
    elif operation == EQUAL:
        compare_floats(EQUAL, <uint8_t*>target, <int32_t*>a, <int32_t*>b, count)
    elif operation == NOT_EQUAL:
        compare_floats(NOT_EQUAL, <uint8_t*>target, <int32_t*>a, <int32_t*>b, count)
    elif operation == LESS:
        compare_floats(LESS, <uint8_t*>target, <int32_t*>a, <int32_t*>b, count)
    elif operation == LESS_OR_EQUAL:
        compare_floats(LESS_OR_EQUAL, <uint8_t*>target, <int32_t*>a, <int32_t*>b, count)
    elif operation == FLOOR_DIVIDE:
        for index in range(count):
            target[index] = floor(a[index] / <double>b[index])
    elif operation == FLOOR_MODULO:
        library_loop(FLOOR_MODULO, target, a, b, count)
    elif operation == POWER:
        library_loop(POWER, target, a, b, count)
    elif operation == SIN:
        library_loop(SIN, target, a, a, count)
    elif operation == COS:
        library_loop(COS, target, a, a, count)
    elif operation == ATAN2:
        for index in range(count):
            target[index] = from_library(ATAN2, a[index], b[index])
    elif operation == ROUND:
        for index in range(count):
            target[index] = rintf(a[index])
    else:
        for index in range(count):
            x = a[index]
            target[index] = <float>1 if x > 0 else <float>-1 if x < 0 else x + <float>0
    return 0


cdef inline void saturate(integer* target, const float* source, Py_ssize_t count) noexcept nogil:
    """Rounds towards zero. NaN gives the highest integer."""
    cdef bint is_signed = <integer>-1 < 0
    cdef integer whole, highest = <integer>(~<uint64_t>0 >> (64 - 8 * sizeof(integer) + is_signed))
    cdef float x, limit = ldexpf(1, 8 * sizeof(integer) - is_signed), low = -limit if is_signed else 0
    cdef Py_ssize_t index
    for index in range(count):
        x = source[index]
        whole = <integer>(max(x, low) if x < limit else low)
        target[index] = whole if x < limit else highest


cdef int cast_floats(Number result, char* target, const float* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    if result == AS_INT8:
        saturate(<int8_t*>target, source, count)
    elif result == AS_UINT8:
        saturate(<uint8_t*>target, source, count)
    elif result == AS_INT16:
        saturate(<int16_t*>target, source, count)
    elif result == AS_UINT16:
        saturate(<uint16_t*>target, source, count)
    elif result == AS_INT32:
        saturate(<int32_t*>target, source, count)
    elif result == AS_UINT32:
        saturate(<uint32_t*>target, source, count)
    elif result == AS_INT64:
        saturate(<int64_t*>target, source, count)
    elif result == AS_UINT64:
        saturate(<uint64_t*>target, source, count)
    else:
        for index in range(count):
            (<uint16_t*>target)[index] = to_half((<const FloatBits*>source)[index])
    return 0


cdef int cast_integers(Number result, char* target, integer* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    if result == AS_FLOAT32:
        for index in range(count):
            (<float*>target)[index] = <float>source[index]
    elif result == AS_INT8 or result == AS_UINT8:
        for index in range(count):
            (<int8_t*>target)[index] = <int8_t>source[index]
    elif result == AS_INT16 or result == AS_UINT16:
        for index in range(count):
            (<int16_t*>target)[index] = <int16_t>source[index]
    elif result == AS_INT32 or result == AS_UINT32:
        for index in range(count):
            (<int32_t*>target)[index] = <int32_t>source[index]
    else:
        for index in range(count):
            (<int64_t*>target)[index] = <int64_t>source[index]
    return 0


cdef inline int execute_as(
    const Instruction* instruction, integer* target, char* a, char* b, Py_ssize_t count
) noexcept nogil:
    if instruction.operation == CONVERT:
        return cast_integers(instruction.result_type, <char*>target, <integer*>a, count)
    return on_integers(instruction.operation, target, <integer*>a, <integer*>b, count)


cdef inline int execute(const Instruction* instruction, char** registers, Py_ssize_t count) noexcept nogil:
    """Returns nonzero if the data is at fault."""
    cdef Operation operation = instruction.operation
    cdef Number number = instruction.operand_type
    cdef char* target = registers[instruction.result]
    cdef char* a = registers[instruction.arguments[0]]
    cdef char* b = registers[instruction.arguments[1]]
    cdef const uint8_t* condition
    cdef const Affine* affine = &instruction.affine
    cdef Py_ssize_t index
    if operation == ACTIVATE:
        activate(&instruction.activation, <float*>target, <float*>a, count)
    elif operation == DECODE:
        read_run(affine.element, <float*>target, a, count, affine.offset, affine.scale)
    elif operation == ENCODE:
        write_run(affine, target, <float*>a, count)
    elif number == AS_FLOAT32:
        if operation == CONVERT:
            return cast_floats(instruction.result_type, target, <float*>a, count)
        return on_floats(operation, <float*>target, <float*>a, <float*>b, count)
    elif number == AS_FLOAT16:
        for index in range(count):
            (<float*>target)[index] = from_half((<uint16_t*>a)[index])
    elif operation in (ADD, SUBTRACT, MULTIPLY, AND, OR, XOR, SHIFT_LEFT, EQUAL, NOT_EQUAL, SELECT):
        condition = <uint8_t*>registers[instruction.arguments[2]]
        if number == AS_INT32 or number == AS_UINT32:
            return on_words(operation, <int32_t*>target, <int32_t*>a, <int32_t*>b, condition, count)
        if number == AS_INT8 or number == AS_UINT8:
            return on_words(operation, <int8_t*>target, <int8_t*>a, <int8_t*>b, condition, count)
        if number == AS_INT16 or number == AS_UINT16:
            return on_words(operation, <int16_t*>target, <int16_t*>a, <int16_t*>b, condition, count)
        return on_words(operation, <int64_t*>target, <int64_t*>a, <int64_t*>b, condition, count)
    elif number == AS_INT8:
        return execute_as(instruction, <int8_t*>target, a, b, count)
    elif number == AS_UINT8:
        return execute_as(instruction, <uint8_t*>target, a, b, count)
    elif number == AS_INT16:
        return execute_as(instruction, <int16_t*>target, a, b, count)
    elif number == AS_UINT16:
        return execute_as(instruction, <uint16_t*>target, a, b, count)
    elif number == AS_INT32:
        return execute_as(instruction, <int32_t*>target, a, b, count)
    elif number == AS_UINT32:
        return execute_as(instruction, <uint32_t*>target, a, b, count)
    elif number == AS_INT64:
        return execute_as(instruction, <int64_t*>target, a, b, count)
    else:
        return execute_as(instruction, <uint64_t*>target, a, b, count)
    return 0
