"""Arithmetic on plain integers, comparisons and selection: small tensors, mostly indices and masks."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t

include "kernel.pxi"
include "integers.signatures.pxi"
include "walk.pxi"

cdef enum:
    STRIP = 64

cdef inline int64_t ordered(int32_t bits) noexcept nogil:
    """A float as an integer in the same order."""
    return -(bits & 0x7fffffff) if bits < 0 else bits


cdef inline void read(
    int64_t* values, const char* place, Py_ssize_t stride, Py_ssize_t count, IntegerType kind
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        if kind.size == 1:
            values[index] = <int64_t>(<int8_t*>place)[0] if kind.is_signed else <int64_t>(<uint8_t*>place)[0]
        elif kind.size == 2:
            values[index] = <int64_t>(<int16_t*>place)[0] if kind.is_signed else <int64_t>(<uint16_t*>place)[0]
        elif kind.size == 4:
            values[index] = <int64_t>(<int32_t*>place)[0] if kind.is_signed else <int64_t>(<uint32_t*>place)[0]
        else:
            values[index] = (<int64_t*>place)[0]
        place += stride


cdef inline void write(char* place, const int64_t* values, Py_ssize_t count, int size) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        if size == 1:
            (<int8_t*>place)[index] = <int8_t>values[index]
        elif size == 2:
            (<int16_t*>place)[index] = <int16_t>values[index]
        elif size == 4:
            (<int32_t*>place)[index] = <int32_t>values[index]
        else:
            (<int64_t*>place)[index] = values[index]


cdef inline int64_t divide(Operation operation, int64_t a, int64_t b) noexcept nogil:
    cdef int64_t quotient = -a if b == -1 else a // b  # the lowest integer over -1 would trap
    cdef int64_t remainder = a - quotient * b
    cdef bint rounded_up = remainder != 0 and (remainder < 0) != (b < 0)
    if operation == FLOOR_MODULO:
        return remainder + b if rounded_up else remainder
    return quotient - (rounded_up and operation == FLOOR_DIVIDE)


cdef inline int64_t apply(Operation operation, bint real, int64_t a, int64_t b) noexcept nogil:
    if real:
        if max(a & 0x7fffffff, b & 0x7fffffff) > 0x7f800000:  # not a number
            return operation == NOT_EQUAL
        a, b = ordered(a), ordered(b)
    if operation == ADD:
        return a + b
    if operation == SUBTRACT:
        return a - b
    if operation == MULTIPLY:
        return a * b
    if operation == MINIMUM:
        return min(a, b)
    if operation == MAXIMUM:
        return max(a, b)
    if operation <= FLOOR_MODULO:
        return divide(operation, a, b)
    if operation == AND:
        return a & b
    if operation == OR:
        return a | b
    if operation == XOR:
        return a ^ b
    if operation == FIRST:
        return a
    if operation == LESS:
        return a < b
    return a <= b if operation == LESS_OR_EQUAL else (a == b) == (operation == EQUAL)


cdef int run_row(const IntegerBinary* job, char** places, Py_ssize_t columns) noexcept nogil:
    cdef int64_t a[STRIP]
    cdef int64_t b[STRIP]
    cdef Py_ssize_t done = 0, count, index, last = job.walk.rank - 1
    while done < columns:
        count = min(<Py_ssize_t>STRIP, columns - done)
        read(a, places[1] + done * job.walk.strides[1][last], job.walk.strides[1][last], count, job.source_type)
        read(b, places[2] + done * job.walk.strides[2][last], job.walk.strides[2][last], count, job.source_type)
        for index in range(count):
            if job.operation == SELECT:
                a[index] = a[index] if places[3][(done + index) * job.walk.strides[3][last]] else b[index]
            elif b[index] == 0 and DIVIDE <= job.operation <= FLOOR_MODULO:
                return 1
            else:
                a[index] = apply(job.operation, job.source_type.real, a[index], b[index])
        write(places[0] + done * job.target_size, a, count, job.target_size)
        done += count
    return 0


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const IntegerBinary* job = <const IntegerBinary*>parameters
    cdef int array, arrays = 4 if job.operation == SELECT else 3
    cdef Py_ssize_t _row
    cdef Patch patch
    while begin < end:
        patch = patch_at(&job.walk, operands, arrays, begin, end)
        for _row in range(patch.rows):
            if run_row(job, patch.places, patch.columns):
                return 1
            for array in range(arrays):
                patch.places[array] += patch.pitches[array]
        begin += patch.rows * patch.columns
    return 0


cdef int reshape(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef IntegerBinary* job = <IntegerBinary*>parameters
    return cut(blocking, walk_length(&job.walk), 5 * walk_length(&job.walk), 0)


KERNELS = {"IntegerBinary": kernel(reshape, run, sizeof(IntegerBinary))}
