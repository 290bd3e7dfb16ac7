# Instructions on float32.

from libc.math cimport M_1_PI, fabsf, floor

include "float_elements.pxi"

cdef enum:
    LARGEST_ANGLE = 32768  # for `reduced_angle` to be within a few roundings


cdef inline vf32 reduced_angle(vf32 angle, bint is_cosine, bint for_half) noexcept nogil:
    """The angle within pi / 2 of zero whose sine is the result. Float16 needs less of pi."""
    cdef vf32 shifter = splat(12582912), half = splat(0.5)  # 1.5 * 2**23 leaves a whole number's bits lowest
    cdef vf32 turns = (angle * splat(M_1_PI) + half if is_cosine else angle * splat(M_1_PI)) + shifter
    cdef vf32 k = turns - shifter - half if is_cosine else turns - shifter
    # Pi, in parts so short that their products are exact.
    cdef vf32 r = angle - k * splat(3.140625)
    if for_half:
        r = (r - k * splat(0.000965118408203125)) - k * splat(2.53518159e-06)
    else:
        r = (r - k * splat(0.0009670257568359375)) - k * splat(6.277114152908325e-07) - k * splat(1.21541888e-10)
    return as_f32(as_i32(r) ^ as_i32(turns) << 31)


cdef inline vf32 sine_near_zero(vf32 r) noexcept nogil:
    """A minimax fit, which may pass 1 by a rounding."""
    cdef vf32 z = r * r
    cdef vf32 p = (splat(2.606e-06) * z + splat(-0.000198090867)) * z + splat(0.00833305963)  # high, so cos(0) is 1
    return r * ((p * z + splat(-0.166666593)) * z + splat(1))


cdef inline vf32 float_result(Operation operation, vf32 a, vf32 b) noexcept nogil:
    return round_to_even(a) if operation == ROUND else operate(operation, a, b)


cdef inline void float_loop(Operation operation, float* target, float* a, float* b, Py_ssize_t count) noexcept nogil:
    while count >= LANES:
        store_f32(target, float_result(operation, load_f32(a, LANES), load_f32(b, LANES)), LANES)
        target, a, b, count = target + LANES, a + LANES, b + LANES, count - LANES
    if count:
        store_f32(target, float_result(operation, load_f32(a, count), load_f32(b, count)), count)


cdef void multiply_add_loop(
    float* target, float* a, float* b, float* c, Py_ssize_t count, float low, float high
) noexcept nogil:
    """Not by an FMA, or a layer's bits would depend on whether it joined a formula."""
    cdef vf32 x
    while count >= LANES:
        x = rounded_product(load_f32(a, LANES), load_f32(b, LANES)) + load_f32(c, LANES)
        store_f32(target, clamp(x, low, high), LANES)
        target, a, b, c, count = target + LANES, a + LANES, b + LANES, c + LANES, count - LANES
    if count:
        x = rounded_product(load_f32(a, count), load_f32(b, count)) + load_f32(c, count)
        store_f32(target, clamp(x, low, high), count)


cdef inline void sine_loop(Operation operation, float* target, float* angles, Py_ssize_t count) noexcept nogil:
    """Two passes, whose shorter chains a core can overlap. A third gives the large angles to the C library."""
    cdef vf32 reduced[WIDENED_VECTORS]
    cdef Py_ssize_t index, vectors = divide_up(count, LANES)
    cdef vf32 x, largest = splat(0)
    for index in range(vectors):
        x = load_f32(angles + index * LANES, count - index * LANES)
        reduced[index], largest = reduced_angle(x, operation == COS, False), keep_highest(magnitude(x), largest)
    for index in range(vectors):
        store_f32(target + index * LANES, clamp(sine_near_zero(reduced[index]), -1, 1), count - index * LANES)
    for index in range(count if nonzero_lanes(less(splat(LARGEST_ANGLE), largest)) else 0):
        if fabsf(angles[index]) > LARGEST_ANGLE:
            target[index] = from_library(operation, angles[index], 0)


cdef inline void library_loop(Operation operation, float* target, float* a, float* b, Py_ssize_t count) noexcept nogil:
    """The usual operands take the vectors. A second pass gives the others to the C library."""
    cdef Py_ssize_t index
    cdef int32_t any_left = 0
    cdef float result
    for index in range(count):
        result = usual_power(a[index], b[index]) if operation == POWER else usual_modulo(a[index], b[index])
        target[index] = result
        any_left |= result != result
    for index in range(count if any_left else 0):
        if target[index] != target[index]:
            target[index] = from_library(operation, a[index], b[index])


cdef inline void sign_loop(real* target, real* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    cdef real x
    for index in range(count):
        x = source[index]
        target[index] = <real>1 if x > 0 else <real>-1 if x < 0 else x + <real>0


cdef int on_floats(Operation operation, float* target, float* a, float* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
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
    elif operation == FLOOR_DIVIDE:
        for index in range(count):
            target[index] = floor(a[index] / <double>b[index])
    elif operation == FLOOR_MODULO:
        library_loop(FLOOR_MODULO, target, a, b, count)
    elif operation == POWER:
        library_loop(POWER, target, a, b, count)
    elif operation == SIN:
        sine_loop(SIN, target, a, count)
    elif operation == COS:
        sine_loop(COS, target, a, count)
    elif operation == ATAN2:
        for index in range(count):
            target[index] = from_library(ATAN2, a[index], b[index])
    elif operation == ROUND:
        float_loop(ROUND, target, a, a, count)
    else:
        sign_loop(target, a, count)
    return 0
