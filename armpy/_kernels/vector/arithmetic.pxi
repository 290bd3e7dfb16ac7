# Arithmetic on two vectors of floats.

cdef inline vf32 operate(Operation operation, vf32 a, vf32 b) noexcept nogil:
    if operation == ADD:
        return a + b
    if operation == SUBTRACT:
        return a - b
    if operation == MULTIPLY:
        return a * b
    if operation == DIVIDE:
        return a / b
    if operation == MAXIMUM or operation == MINIMUM:
        return extreme(operation == MAXIMUM, a, b)
    if operation == SQUARED_DIFFERENCE:
        return (a - b) * (a - b)
    return choose(less(a, splat(0)), a * b, a)
