# Functions of single floats with no branch, so that a loop over one becomes vectors.
#
# A `usual_` function gives NaN for the operands that it leaves to the C library.

from libc.math cimport M_1_PI, M_LN2, M_LOG2E, M_PI_2, NAN
from libc.math cimport atan2f, cosf, fabs, fabsf, floor, fmodf, powf, rint, rintf, sinf
from libc.stdint cimport uint16_t, uint32_t

cdef union FloatBits:
    float real
    uint32_t bits


cdef float from_library(Operation operation, float a, float b) noexcept nogil:
    if operation == SIN or operation == COS:
        return sinf(a) if operation == SIN else cosf(a)
    if operation == POWER or operation == ATAN2:
        return powf(a, b) if operation == POWER else atan2f(a, b)
    a = fmodf(a, b)
    return a + b if a != 0 and (a < 0) != (b < 0) else a


cdef inline float usual_sine(float angle, float phase) noexcept nogil:
    """Of the angle plus `phase` times pi: Taylor's series about the nearest zero."""
    cdef bint is_usual = fabsf(angle) < <float>32768
    cdef float r = angle if is_usual else <float>0
    cdef float turns = rintf(r * <float>M_1_PI + phase), k = turns - phase
    # Pi, in parts so short that their products are exact.
    r = (r - k * <float>3.140625) - k * <float>0.0009670257568359375
    r = (r - k * <float>6.277114152908325e-07) - k * <float>1.21541888e-10
    cdef float z = r * r
    cdef float p = (z * <float>(1.0 / 6227020800.0) - <float>(1.0 / 39916800)) * z + <float>(1.0 / 362880)
    p = ((p * z - <float>(1.0 / 5040)) * z + <float>(1.0 / 120)) * z - <float>(1.0 / 6)
    cdef FloatBits result, signed_r
    signed_r.real, r = r, fabsf(r)
    result.real = <float>1 if fabsf(r - <float>M_PI_2) < <float>2e-4 else min(r * z * p + r, <float>1)  # cos(0) is 1
    result.bits ^= (signed_r.bits & 0x80000000u) ^ <uint32_t><int32_t>turns << 31
    return result.real if is_usual else <float>NAN


cdef inline float usual_power(float x, float y) noexcept nogil:
    """Of a positive number. The logarithm and the exponential are series in doubles."""
    cdef FloatBits mantissa, scale
    mantissa.real = x
    cdef bint is_usual = <uint32_t>(mantissa.bits - 0x800000) < 0x7f000000
    cdef int32_t exponent = <int32_t>(mantissa.bits - 0x3f3504f3) >> 23  # leaves sqrt(1/2) to sqrt(2)
    mantissa.bits -= exponent << 23
    cdef double s = (<double>mantissa.real - 1) / (<double>mantissa.real + 1), z = s * s
    cdef double p = ((((z * (2.0 / 11) + 2.0 / 9) * z + 2.0 / 7) * z + 2.0 / 5) * z + 2.0 / 3) * z + 2
    cdef double bits = (p * s * M_LOG2E + exponent) * y
    is_usual &= fabs(bits) < 125
    bits = bits if fabs(bits) < 125 else 0
    cdef double whole = rint(bits), r = (bits - whole) * M_LN2
    p = (((r * (1.0 / 40320) + 1.0 / 5040) * r + 1.0 / 720) * r + 1.0 / 120) * r + 1.0 / 24
    p = (((p * r + 1.0 / 6) * r + 0.5) * r + 1) * r + 1
    scale.bits = (<int32_t>whole + 127) << 23
    return <float>p * scale.real if is_usual else <float>NAN


cdef inline float usual_modulo(float x, float y) noexcept nogil:
    """With a quotient of up to 28 bits, doubles make no error. An infinite divisor gives NaN by itself."""
    cdef double quotient = floor(<double>x / y)
    return <float>(x - quotient * y) if fabs(quotient) < 1 << 28 else <float>NAN


cdef inline uint16_t to_half(FloatBits x) noexcept nogil:
    cdef uint32_t sign = x.bits >> 16 & 0x8000, size = x.bits & 0x7fffffff
    x.bits = size
    x.real += <float>0.5  # leaves a subnormal half's rounded digits in the low bits
    cdef uint32_t normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13
    cdef uint32_t finite = x.bits - 0x3f000000 if size < 0x38800000 else normal
    return sign | (0x7e00 if size > 0x7f800000 else 0x7c00 if size >= 0x47800000 else finite)


cdef inline float from_half(uint32_t bits) noexcept nogil:
    cdef uint32_t size = bits & 0x7fff, is_small = -<uint32_t>(size < 0x400)
    cdef FloatBits small, x
    small.real = <int32_t>size * <float>5.9604644775390625e-08
    x.bits = (size << 13) + (0x70000000 if size >= 0x7c00 else 0x38000000)
    x.bits = (small.bits & is_small) | (x.bits & ~is_small) | (bits & 0x8000) << 16
    return x.real
