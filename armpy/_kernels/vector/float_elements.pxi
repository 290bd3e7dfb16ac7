# Functions of single floats with no branch, so that a loop over one becomes vectors.
#
# A `usual_` function gives NaN for the operands that it leaves to the C library.

from libc.math cimport M_LN2, M_LOG2E, NAN
from libc.math cimport atan2f, cosf, fabs, floor, fmodf, powf, rint, sinf
from libc.stdint cimport uint32_t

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
