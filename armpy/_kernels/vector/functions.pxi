# Functions of one float, on whole vectors. The polynomials are minimax fits, good to about 1e-6 relative.

from libc.math cimport INFINITY, NAN

cdef enum:
    GELU_LEAD = 4  # vectors


cdef inline vf32 magnitude(vf32 x) noexcept nogil:
    return as_f32(as_i32(x) & 0x7fffffff)


cdef inline vf32 clamp(vf32 x, float low, float high) noexcept nogil:
    return minimum(splat(high), maximum(splat(low), x))


cdef inline vf32 extreme(bint highest, vf32 a, vf32 b) noexcept nogil:
    """A NaN in either comes through: the two orders then give both operands, and OR keeps it."""
    if highest:
        return as_f32(as_i32(maximum(a, b)) | as_i32(maximum(b, a)))
    return as_f32(as_i32(minimum(a, b)) | as_i32(minimum(b, a)))


cdef inline vf32 exp2_slope(vf32 r) noexcept nogil:
    """(2**r - 1) / r for r within a half of zero."""
    cdef vf32 p = splat(0.00134004356) * r + splat(0.00966637273)
    return ((p * r + splat(0.0555033318)) * r + splat(0.24022349)) * r + splat(0.693147196)


cdef inline vf32 exp2_in_range(vf32 x) noexcept nogil:
    cdef vf32 power, rest = split_exponent(x, &power)
    return times_power(exp2_slope(rest) * rest + splat(1), power)


cdef inline vf32 exp2(vf32 x) noexcept nogil:
    """For x up to 128. It is exactly zero from -127 down."""
    return exp2_in_range(x if TAKES_ANY_POWER else maximum(splat(-127), x))


cdef inline vf32 exp_less_one(vf32 x) noexcept nogil:
    cdef vf32 power, rest = split_exponent(clamp(x * splat(1.44269504), -126, 126), &power)
    cdef vf32 scale = times_power(splat(1), power)
    return exp2_slope(rest) * rest * scale + (scale - splat(1))


cdef inline vf32 sigmoid(vf32 x) noexcept nogil:
    """There is a division anyway, so 2**rest is a ratio of quadratics, which takes fewer steps than a polynomial."""
    x = x * splat(-1.44269504)
    cdef vf32 power, rest = split_exponent(x if TAKES_ANY_POWER else clamp(x, -127, 128), &power)
    cdef vf32 p = multiply_add(multiply_add(splat(0.0399375257), rest, splat(0.346571424)), rest, splat(1))
    cdef vf32 q = multiply_add(multiply_add(splat(0.0399375257), rest, splat(-0.346571424)), rest, splat(1))
    return q / (times_power(p, power) + q)


cdef inline vf32 tanh(vf32 x) noexcept nogil:
    cdef vf32 z = minimum(splat(81), x * x)
    cdef vf32 p = (splat(1.34196329e-08) * z + splat(2.06611274e-05)) * z + splat(0.0034989879)
    cdef vf32 q = (splat(7.80465238e-07) * z + splat(0.000329102498)) * z + splat(0.0258901753)
    p, q = (p * z + splat(0.133839734)) * z + splat(1), (q * z + splat(0.467172949)) * z + splat(1)
    return clamp(x * p / q, -1, 1)


cdef inline vf32 log2_tail(vf32 x) noexcept nogil:
    """Of the normal distribution, beyond |x|. Unlike the tail itself it is smooth."""
    cdef vf32 t = minimum(splat(12), magnitude(x))
    cdef vf32 p = (splat(-1.00975512e-06) * t + splat(4.61236814e-05)) * t + splat(-0.000821166042)
    p = ((p * t + splat(0.00814489279)) * t + splat(-0.0533820523)) * t + splat(-0.458871821)
    return (p * t + splat(-1.15115085)) * t + splat(-0.999999043)


cdef inline vf32 gelu(vf32 x, vf32 log2_of_tail) noexcept nogil:
    return maximum(splat(0), x) - minimum(splat(12), magnitude(x)) * exp2_in_range(log2_of_tail)


cdef inline vf32 softplus(vf32 x) noexcept nogil:
    """max(x, 0) + log(1 + e) with e = exp(-|x|), as 2 atanh(e / (2 + e)), which keeps a small e."""
    cdef vf32 e = exp2(magnitude(x) * splat(-1.44269504)), s = e / (e + splat(2)), z = s * s
    cdef vf32 p = ((splat(0.339838788) * z + splat(0.396359288)) * z + splat(0.666734844)) * z + splat(2)
    return p * s + maximum(splat(0), x)


cdef inline vf32 logarithm(vf32 x) noexcept nogil:
    cdef vi32 exponent = (as_i32(x) - 0x3f3504f3) >> 23  # leaves a mantissa between sqrt(1/2) and sqrt(2)
    cdef vf32 mantissa = as_f32(as_i32(x) - (exponent << 23))
    cdef vf32 s = (mantissa - splat(1)) / (mantissa + splat(1)), z = s * s
    cdef vf32 p = ((splat(0.299295061) * z + splat(0.399746464)) * z + splat(0.666668174)) * z + splat(2)
    cdef vf32 result = multiply_add(p, s, to_f32(exponent) * splat(0.693147181))
    cdef vi32 is_unusual = ((as_i32(x) - 0x800000) | (0x7f7fffff - as_i32(x))) >> 31
    if LANES > 4 and not unlikely(nonzero_lanes(is_unusual) != 0):  # narrow vectors have no quick such test
        return result
    result = choose(less(x, splat(INFINITY)), result, x)
    return choose(equal(x, splat(0)), splat(-INFINITY), choose(less(x, splat(0)), splat(NAN), result))


cdef inline vf32 evaluate(Function function, vf32 x, float a, float b) noexcept nogil:
    cdef vf32 half
    if function == CLAMP:
        return clamp(x, b, a)
    if function == LINEAR:
        return splat(a) * x + splat(b)
    if function == LEAKY:
        return choose(less(x, splat(0)), x * splat(a), x)
    if function == ELU:
        return choose(less(x, splat(0)), splat(a) * exp_less_one(x), x)
    if function == SIGMOID:
        return sigmoid(x)
    if function == TANH:
        return splat(a) * tanh(splat(b) * x)
    if function == SWISH:
        return x * sigmoid(x)
    if function == HARD_SWISH:
        return x * clamp(x * splat(1.0 / 6) + splat(0.5), 0, 1)
    if function == GELU:
        return gelu(x, log2_tail(x))
    if function == GELU_TANH:
        return x * sigmoid(x * (splat(0.0713548163) * x * x + splat(1.59576912)))
    if function == ABS:
        return magnitude(x)
    if function == NEGATE:
        return -x
    if function == SQUARE:
        return x * x
    if function == SQRT:
        return square_root(x)
    if function == RSQRT:
        return reciprocal_root(x)
    if function == EXP:
        half = exp2(minimum(splat(127), x * splat(0.72134752)))  # squaring overflows to infinity where it should
        return half * half
    if function == LOG:
        return logarithm(x)
    if function == FLOOR:
        return round_down(x)
    if function == CEIL:
        return -round_down(-x)
    if function == SOFTPLUS:
        return softplus(x)
    return x


cdef inline void map_row(
    Function function, float a, float b, float* target, const float* source, Py_ssize_t count
) noexcept nogil:
    while count >= LANES:
        store_f32(target, evaluate(function, load_f32(source, LANES), a, b), LANES)
        target, source, count = target + LANES, source + LANES, count - LANES
    if count:
        store_f32(target, evaluate(function, load_f32(source, count), a, b), count)


cdef inline void map_gelu(float* target, const float* source, Py_ssize_t count) noexcept nogil:
    """The tails are found a few vectors ahead, since a core cannot overlap chains as long as the whole function's."""
    cdef vf32 tails[GELU_LEAD]
    cdef vf32 following
    cdef int index
    if count >= GELU_LEAD * LANES:
        for index in range(GELU_LEAD):
            tails[index] = log2_tail(load_f32(source + index * LANES, LANES))
        while count >= (GELU_LEAD + 1) * LANES:
            following = log2_tail(load_f32(source + GELU_LEAD * LANES, LANES))
            store_f32(target, gelu(load_f32(source, LANES), tails[0]), LANES)
            for index in range(GELU_LEAD - 1):
                tails[index] = tails[index + 1]
            tails[GELU_LEAD - 1] = following
            target, source, count = target + LANES, source + LANES, count - LANES
        for index in range(GELU_LEAD):
            store_f32(target, gelu(load_f32(source, LANES), tails[index]), LANES)
            target, source, count = target + LANES, source + LANES, count - LANES
    map_row(GELU, 0, 0, target, source, count)


cdef void activate(const Activation* activation, float* target, const float* source, Py_ssize_t count) noexcept nogil:
    """Apply a function to a run of floats, which may be in place. Each function has a loop of its own."""
    cdef Function function = activation.function
    cdef float a = activation.a, b = activation.b
    if function == CLAMP:
        map_row(CLAMP, a, b, target, source, count)
    elif function == LEAKY:
        map_row(LEAKY, a, b, target, source, count)
    elif function == SIGMOID:
        map_row(SIGMOID, a, b, target, source, count)
    elif function == SWISH:
        map_row(SWISH, a, b, target, source, count)
    elif function == HARD_SWISH:
        map_row(HARD_SWISH, a, b, target, source, count)
    elif function == GELU:
        map_gelu(target, source, count)
    elif function == TANH and a == b == 1:
        map_row(TANH, 1, 1, target, source, count)
    elif function == TANH:
        map_row(TANH, a, b, target, source, count)
    elif function == GELU_TANH:
        map_row(GELU_TANH, a, b, target, source, count)
    elif function == EXP:
        map_row(EXP, a, b, target, source, count)
    elif function == LINEAR:
        map_row(LINEAR, a, b, target, source, count)
    elif function == ELU:
        map_row(ELU, a, b, target, source, count)
    elif function == SOFTPLUS:
        map_row(SOFTPLUS, a, b, target, source, count)
    elif function == ABS:
        map_row(ABS, a, b, target, source, count)
    elif function == NEGATE:
        map_row(NEGATE, a, b, target, source, count)
    elif function == SQUARE:
        map_row(SQUARE, a, b, target, source, count)
    elif function == SQRT:
        map_row(SQRT, a, b, target, source, count)
    elif function == RSQRT:
        map_row(RSQRT, a, b, target, source, count)
    elif function == LOG:
        map_row(LOG, a, b, target, source, count)
    elif function == FLOOR:
        map_row(FLOOR, a, b, target, source, count)
    elif function == CEIL:
        map_row(CEIL, a, b, target, source, count)
    else:
        map_row(IDENTITY, a, b, target, source, count)
