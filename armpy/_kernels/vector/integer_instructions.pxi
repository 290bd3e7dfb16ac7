# Instructions on integers, which wrap.

cdef inline word shifted_left(word x, word y) noexcept nogil:
    """Only AVX-512 and Arm shift each narrow lane by a count of its own. Elsewhere it goes bit by bit of the count."""
    cdef int bit, bits = 8 * sizeof(word)
    if sizeof(word) >= 4 or VECTOR_REGISTERS > 16:
        x <<= y & (bits - 1)
    else:
        for bit in range(2 + sizeof(word)):
            x = <word>(x << (1 << bit)) if y & 1 << bit else x
    return x & -<word>((y & -bits) == 0)


cdef inline void word_loop(Operation operation, word* target, word* a, word* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    cdef word x, y, top_bit = <word>(<uint64_t>1 << (8 * sizeof(word) - 1))
    for index in range(count):
        x, y = a[index], b[index]
        if operation == NEGATIVE:
            target[index] = -x
        elif operation == FLIP_TOP_BIT or operation == CLEAR_TOP_BIT:
            target[index] = x ^ top_bit if operation == FLIP_TOP_BIT else x & ~top_bit
        elif operation == ADD:
            target[index] = x + y
        elif operation == SUBTRACT:
            target[index] = x - y
        elif operation == MULTIPLY:
            target[index] = x * y
        elif operation == SQUARED_DIFFERENCE:
            target[index] = <word>(x - y) * <word>(x - y)
        elif operation == AND:
            target[index] = x & y
        elif operation == OR:
            target[index] = x | y
        elif operation == XOR:
            target[index] = x ^ y
        elif operation == SHIFT_LEFT:
            target[index] = shifted_left(x, y)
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
    elif operation == SQUARED_DIFFERENCE:
        word_loop(SQUARED_DIFFERENCE, target, a, b, count)
    elif operation == AND:
        word_loop(AND, target, a, b, count)
    elif operation == OR:
        word_loop(OR, target, a, b, count)
    elif operation == XOR:
        word_loop(XOR, target, a, b, count)
    elif operation == SHIFT_LEFT:
        word_loop(SHIFT_LEFT, target, a, b, count)
    elif operation == NEGATIVE:
        word_loop(NEGATIVE, target, a, a, count)
    elif operation == FLIP_TOP_BIT:
        word_loop(FLIP_TOP_BIT, target, a, a, count)
    elif operation == CLEAR_TOP_BIT:
        word_loop(CLEAR_TOP_BIT, target, a, a, count)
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
        elif operation == SIGN:
            target[index] = <integer>(x > 0) - <integer>(x < 0)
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
    elif operation == SIGN:
        integer_loop(SIGN, target, a, a, count)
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
