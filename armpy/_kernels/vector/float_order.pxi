# Comparisons and extremes of floats, which keep denormal numbers apart from zero.

include "../float_mode.pxi"

ctypedef fused ordered:
    int16_t  # the bits of float16 or bfloat16, which then need not be widened
    float
    double


cdef inline bint orders(Operation operation) noexcept nogil:
    return operation in (EQUAL, NOT_EQUAL, LESS, LESS_OR_EQUAL, MINIMUM, MAXIMUM)


cdef inline void real_order_loop(Operation operation, char* target, real* a, real* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    cdef real x, y
    for index in range(count):
        x, y = a[index], b[index]
        if operation == MINIMUM or operation == MAXIMUM:
            (<real*>target)[index] = x if (x != x) | (x < y if operation == MINIMUM else x > y) else y
        elif operation == LESS or operation == LESS_OR_EQUAL:
            target[index] = x < y if operation == LESS else x <= y
        else:
            target[index] = x == y if operation == EQUAL else x != y


cdef inline void half_order_loop(
    Operation operation, char* target, int16_t* a, int16_t* b, int16_t infinity, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t index
    cdef int16_t x, y, size_x, size_y, larger, takes_a
    for index in range(count):
        size_x, size_y = a[index] & 0x7fff, b[index] & 0x7fff
        larger = max(size_x, size_y)
        x, y = (size_x ^ a[index] >> 15) - (a[index] >> 15), (size_y ^ b[index] >> 15) - (b[index] >> 15)
        if operation == MINIMUM or operation == MAXIMUM:
            takes_a = (size_x > infinity) | (size_y <= infinity) & (x < y if operation == MINIMUM else x > y)
            (<int16_t*>target)[index] = b[index] ^ (a[index] ^ b[index]) & <int16_t>-takes_a
        elif operation == LESS or operation == LESS_OR_EQUAL:
            target[index] = (larger <= infinity) & (x < y if operation == LESS else x <= y)
        else:  # the same bits and no NaN, or two zeros
            x = infinity & -<int16_t>(a[index] == b[index])
            target[index] = (larger <= x) ^ (operation == NOT_EQUAL)


cdef inline void order_loop(
    Operation operation, char* target, ordered* a, ordered* b, int16_t infinity, Py_ssize_t count
) noexcept nogil:
    if ordered is int16_t:
        half_order_loop(operation, target, a, b, infinity, count)
    else:
        real_order_loop(operation, target, a, b, count)


cdef int order(
    Operation operation, char* target, ordered* a, ordered* b, int16_t infinity, Py_ssize_t count
) noexcept nogil:
    """`infinity` has its bits in a 16-bit float."""
    if operation == LESS:
        order_loop(LESS, target, a, b, infinity, count)
    elif operation == LESS_OR_EQUAL:
        order_loop(LESS_OR_EQUAL, target, a, b, infinity, count)
    elif operation == EQUAL:
        order_loop(EQUAL, target, a, b, infinity, count)
    elif operation == NOT_EQUAL:
        order_loop(NOT_EQUAL, target, a, b, infinity, count)
    elif ordered is not float:  # float32 has the extremes of its other kernels
        if operation == MINIMUM:
            order_loop(MINIMUM, target, a, b, infinity, count)
        else:
            order_loop(MAXIMUM, target, a, b, infinity, count)
    return 0


cdef inline int order_reals(Operation operation, char* target, real* a, real* b, Py_ssize_t count) noexcept nogil:
    cdef uint64_t mode = float_mode()
    set_float_mode(mode & ~FLUSH_DENORMALS)
    KEEP_IN_MEMORY(target)
    order(operation, target, a, b, 0, count)
    KEEP_IN_MEMORY(target)
    set_float_mode(mode)
    return 0
