# A formula's conversions between types.

from libc.math cimport ldexpf

cdef enum:
    STRIP_DOUBLES = STRIP_BYTES // 8

cdef union DoubleBits:
    double real
    uint64_t bits


cdef int widen(Number number, float* target, const uint16_t* source, Py_ssize_t count) noexcept nogil:
    """From float16 or bfloat16."""
    cdef Py_ssize_t index
    cdef vi32 last
    if number == AS_BFLOAT16:
        for index in range(count):
            (<uint32_t*>target)[index] = <uint32_t>source[index] << 16
        return 0
    while count >= LANES:
        store_f32(target, load_f16(source), LANES)
        target, source, count = target + LANES, source + LANES, count - LANES
    if count:
        last = load_bytes(source, 2 * count)
        store_f32(target, load_f16(&last), count)
    return 0


cdef int narrow(Number number, uint16_t* target, const float* source, Py_ssize_t count) noexcept nogil:
    """To the nearest float16 or bfloat16."""
    cdef Py_ssize_t index
    cdef uint32_t bits, rounded
    cdef vi32 last = splat_i32(0)
    if number == AS_BFLOAT16:
        for index in range(count):
            bits = (<const uint32_t*>source)[index]
            rounded = bits + <uint32_t>0x7fff + (bits >> 16 & 1u)
            target[index] = (bits | 0x400000u if <uint32_t>(bits << 1) > 0xff000000u else rounded) >> 16
        return 0
    while count >= LANES:
        store_f16(target, load_f32(source, LANES))
        target, source, count = target + LANES, source + LANES, count - LANES
    if count:
        store_f16(&last, load_f32(source, count))
        store_bytes(target, last, 2 * count)
    return 0


cdef int narrow_doubles(uint16_t* target, const uint64_t* source, Py_ssize_t count) noexcept nogil:
    """To float16. On the way float32 is rounded to odd, so that the two roundings make one."""
    cdef float floats[STRIP_DOUBLES]
    cdef uint64_t dropped = (1 << 29) - 1
    cdef DoubleBits x
    cdef Py_ssize_t index
    for index in range(count):
        x.bits = (source[index] | (source[index] & dropped) + dropped) & ~dropped
        floats[index] = <float>x.real
    return narrow(AS_FLOAT16, target, floats, count)


cdef inline void saturate(integer* target, real* source, Py_ssize_t count) noexcept nogil:
    """Rounds towards zero. NaN gives the highest integer."""
    cdef bint is_signed = <integer>-1 < 0
    cdef integer whole, highest = <integer>(~<uint64_t>0 >> (64 - 8 * sizeof(integer) + is_signed))
    cdef real x, limit = ldexpf(1, 8 * sizeof(integer) - is_signed), low = -limit if is_signed else 0
    cdef Py_ssize_t index
    for index in range(count):
        x = source[index]
        whole = <integer>(max(x, low) if x < limit else low)
        target[index] = whole if x < limit else highest


cdef int cast_floats(Number result, char* target, real* source, Py_ssize_t count) noexcept nogil:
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
    elif real is float:
        if result == AS_FLOAT16 or result == AS_BFLOAT16:
            return narrow(result, <uint16_t*>target, source, count)
        for index in range(count):
            (<double*>target)[index] = source[index]
    elif result == AS_FLOAT16:
        return narrow_doubles(<uint16_t*>target, <uint64_t*>source, count)
    else:
        for index in range(count):
            (<float*>target)[index] = <float>source[index]
    return 0


cdef inline bint cast_if_narrow(float* target, integer* source, Py_ssize_t count) noexcept nogil:
    """Whether 64-bit integers all had only 31 bits, as masks and indices do. AVX2 converts no wider ones."""
    cdef uint64_t bits = 0
    cdef Py_ssize_t index
    for index in range(count):
        target[index], bits = <float><int32_t>source[index], bits | source[index] + (<integer>-1 < 0) * 0x40000000
    return bits >> 31 == 0


cdef int cast_integers(Number result, char* target, integer* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    if result == AS_FLOAT32 and (integer is int8_t or integer is uint8_t or integer is int16_t):
        # GCC would widen them in several steps, each with a shuffle across the vector.
        read_elements(
            INT16 if sizeof(integer) == 2 else INT8 if <integer>-1 < 0 else UINT8,
            <float*>target, <const char*>source, count, 0, 1
        )
    elif result == AS_FLOAT32:
        if sizeof(integer) == 8 and VECTOR_BYTES < 64 and cast_if_narrow(<float*>target, source, count):
            return 0
        for index in range(count):
            (<float*>target)[index] = <float>source[index]
    elif result == AS_FLOAT64:
        for index in range(count):
            (<double*>target)[index] = <double>source[index]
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
