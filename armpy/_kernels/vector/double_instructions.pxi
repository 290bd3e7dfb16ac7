# Instructions on float64 and on complex numbers. Their functions are the C library's.

from libc cimport math


cdef inline double double_function(Function function, double x, double a, double b) noexcept nogil:
    if function == LINEAR:
        return a * x + b
    if function == LEAKY or function == ELU:
        return x if not x < 0 else a * (x if function == LEAKY else math.expm1(x))
    if function == SIGMOID or function == SWISH:
        return (x if function == SWISH else 1) / (1 + math.exp(-x))
    if function == TANH:
        return a * math.tanh(b * x)
    if function == HARD_SWISH:
        return x * min(max(x + 3, 0.0), 6.0) / 6
    if function == GELU:
        return 0.5 * x * math.erfc(-x * math.M_SQRT1_2)
    if function == GELU_TANH:
        return x / (1 + math.exp(-math.sqrt(8 / math.M_PI) * (x + 0.044715 * x * x * x)))
    if function == SOFTPLUS:
        return max(x, 0.0) + math.log1p(math.exp(-math.fabs(x)))
    if function == SQRT or function == RSQRT:
        return math.sqrt(x) if function == SQRT else 1 / math.sqrt(x)
    if function == EXP or function == LOG:
        return math.exp(x) if function == EXP else math.log(x)
    return math.floor(x) if function == FLOOR else math.ceil(x)


cdef inline double double_result(Operation operation, double x, double y) noexcept nogil:
    if operation == FLOOR_DIVIDE:
        return math.floor(x / y)
    if operation == FLOOR_MODULO:
        x = math.fmod(x, y)
        return x + y if x != 0 and (x < 0) != (y < 0) else x
    if operation == POWER or operation == ATAN2:
        return math.pow(x, y) if operation == POWER else math.atan2(x, y)
    if operation == SIN or operation == COS:
        return math.sin(x) if operation == SIN else math.cos(x)
    if operation == PRELU:
        return x * y if x < 0 else x
    return math.rint(x) if operation == ROUND else math.erf(x)


cdef int on_doubles(
    const Instruction* instruction, double* target, double* a, double* b, Py_ssize_t count
) noexcept nogil:
    cdef Operation operation = instruction.operation
    cdef Activation activation = instruction.activation
    cdef Py_ssize_t index
    if operation == ADD:
        for index in range(count):
            target[index] = a[index] + b[index]
    elif operation == SUBTRACT:
        for index in range(count):
            target[index] = a[index] - b[index]
    elif operation == MULTIPLY:
        for index in range(count):
            target[index] = a[index] * b[index]
    elif operation == SQUARED_DIFFERENCE:
        for index in range(count):
            target[index] = (a[index] - b[index]) * (a[index] - b[index])
    elif operation == DIVIDE:
        for index in range(count):
            target[index] = a[index] / b[index]
    elif operation == SIGN:
        sign_loop(target, a, count)
    elif operation == ACTIVATE:
        for index in range(count):
            target[index] = double_function(activation.function, a[index], activation.a, activation.b)
    else:
        for index in range(count):
            target[index] = double_result(operation, a[index], b[index])
    return 0


cdef inline void take_parts(real* target, real* source, Py_ssize_t count, bint imaginary) noexcept nogil:
    cdef Py_ssize_t index
    while real is float and count >= LANES:
        store_f32(target, every_other_lane(load_f32(source, LANES), load_f32(source + LANES, LANES), imaginary), LANES)
        target, source, count = target + LANES, source + 2 * LANES, count - LANES
    for index in range(count):
        target[index] = source[2 * index + imaginary]


cdef inline vf32 complex_products(vf32 x, vf32 y) noexcept nogil:
    """Each real product is rounded, so that a number times its conjugate is real."""
    cdef vi32 by_real = as_i32(x * pick_lanes(y, y, lane_numbers() & -2))
    cdef vi32 by_imaginary = as_i32(swap_lanes(x, 1) * pick_lanes(y, y, lane_numbers() | 1))
    KEEP_IN_REGISTER(by_real)
    return as_f32(by_real) + as_f32(by_imaginary ^ ~lane_numbers() << 31)


cdef int on_complex(Operation operation, real* target, real* a, real* b, Py_ssize_t count) noexcept nogil:
    """A number is two neighbouring reals. Quotients are worked out in float64."""
    cdef Py_ssize_t index
    cdef double complex x, y
    if operation == REAL_PART:
        take_parts(target, a, count, False)
    elif operation == IMAGINARY_PART:
        take_parts(target, a, count, True)
    elif operation == TO_COMPLEX:
        for index in range(count):
            target[2 * index], target[2 * index + 1] = a[index], 0
    elif operation == COMPLEX_MAGNITUDE:
        for index in range(count):
            target[index] = <real>magnitude_of(a[2 * index], a[2 * index + 1])
    elif operation == MULTIPLY and real is float:
        count *= 2
        while count > 0:
            store_f32(target, complex_products(load_f32(a, count), load_f32(b, count)), count)
            target, a, b, count = target + LANES, a + LANES, b + LANES, count - LANES
    else:
        for index in range(count):
            x.real, x.imag, y.real, y.imag = a[2 * index], a[2 * index + 1], b[2 * index], b[2 * index + 1]
            if operation == EQUAL or operation == NOT_EQUAL:
                (<uint8_t*>target)[index] = (x == y) ^ (operation == NOT_EQUAL)
            else:
                x = x * y if operation == MULTIPLY else x / y
                target[2 * index], target[2 * index + 1] = x.real, x.imag
    return 0


cdef inline double magnitude_of(real x, real y) noexcept nogil:
    """The squares of float32 are exact. Those of float64 may leave its range, and then the library scales them."""
    cdef double squares = <double>x * x + <double>y * y
    return math.sqrt(squares) if real is float or 1e-290 < squares < 1e290 else math.hypot(x, y)
