"""Casts and functions that need no vectors of their own: they are cheap, rare, or a call to the C library."""

from libc.math cimport atan2f, floor, fmodf, powf, rintf, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memcpy

include "kernel.pxi"
include "scalars.signatures.pxi"
include "walk.pxi"

cdef union Word:
    float real
    uint32_t bits


cdef inline uint16_t to_half(Word x) noexcept nogil:
    cdef uint32_t sign = x.bits >> 16 & 0x8000, size = x.bits & 0x7fffffff
    x.bits = size
    x.real += <float>0.5  # leaves a subnormal half's rounded digits in the low bits
    cdef uint32_t normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13
    cdef uint32_t finite = x.bits - 0x3f000000 if size < 0x38800000 else normal
    return sign | (0x7e00 if size > 0x7f800000 else 0x7c00 if size >= 0x47800000 else finite)


cdef inline float from_half(uint32_t bits) noexcept nogil:
    cdef uint32_t size = bits & 0x7fff, is_small = -<uint32_t>(size < 0x400)
    cdef Word small, x
    small.real = <int32_t>size * <float>5.9604644775390625e-08
    x.bits = (size << 13) + (0x70000000 if size >= 0x7c00 else 0x38000000)
    x.bits = (small.bits & is_small) | (x.bits & ~is_small) | (bits & 0x8000) << 16
    return x.real


cdef inline void to_integers(
    ScalarUnary job, int size, char* target, const float* source, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t index
    cdef int64_t whole
    for index in range(begin, end):
        whole = <int64_t>max(<double>source[index], job.low) if source[index] < job.limit else job.highest
        if size == 1:
            (<int8_t*>target)[index] = <int8_t>whole
        elif size == 2:
            (<int16_t*>target)[index] = <int16_t>whole
        elif size == 4:
            (<int32_t*>target)[index] = <int32_t>whole
        else:
            (<int64_t*>target)[index] = whole


cdef int run_unary(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef ScalarUnary job = (<const ScalarUnary*>parameters)[0]
    cdef float* target = <float*>operands[TARGET]
    cdef const float* source = <const float*>operands[SOURCE]
    cdef Py_ssize_t index
    cdef double real, imaginary
    if job.function == ROUND:
        for index in range(begin, end):
            target[index] = rintf(source[index])
    elif job.function == SIGN:
        for index in range(begin, end):
            target[index] = 1 if source[index] > 0 else -1 if source[index] < 0 else source[index] + 0
    elif job.function == COMPLEX_ABS:
        for index in range(begin, end):
            real, imaginary = source[2 * index], source[2 * index + 1]
            target[index] = sqrt(real * real + imaginary * imaginary)
    elif job.function == TO_HALF:
        for index in range(begin, end):
            (<uint16_t*>target)[index] = to_half((<const Word*>source)[index])
    elif job.function == FROM_HALF:
        for index in range(begin, end):
            target[index] = from_half((<const uint16_t*>source)[index])
    elif job.function == FROM_INT64:
        for index in range(begin, end):
            target[index] = (<const int64_t*>source)[index]
    else:
        to_integers(job, job.target_bytes, operands[TARGET], source, begin, end)
    return 0


cdef int reshape_unary(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef ScalarUnary* job = <ScalarUnary*>parameters
    return cut(blocking, job.count, 4 * job.count, 0)


cdef inline float apply(ScalarOperation function, float a, float b) noexcept nogil:
    if function == POWER:
        return powf(a, b)
    if function == ATAN2:
        return atan2f(a, b)
    if function == FLOOR_QUOTIENT:
        return floor(a / <double>b)
    a = fmodf(a, b)
    return a + b if a != 0 and (a < 0) != (b < 0) else a


cdef int run_binary(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const ScalarBinary* job = <const ScalarBinary*>parameters
    cdef Py_ssize_t row, column, last = job.walk.rank - 1
    cdef Patch patch
    while begin < end:
        patch = patch_at(&job.walk, operands, 3, begin, end)
        for row in range(patch.rows):
            for column in range(patch.columns):
                (<float*>(patch.places[0] + row * patch.pitches[0]))[column] = apply(
                    job.function,
                    (<float*>(patch.places[1] + row * patch.pitches[1] + column * job.walk.strides[1][last]))[0],
                    (<float*>(patch.places[2] + row * patch.pitches[2] + column * job.walk.strides[2][last]))[0],
                )
        begin += patch.rows * patch.columns
    return 0


cdef int reshape_binary(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef ScalarBinary* job = <ScalarBinary*>parameters
    return cut(blocking, walk_length(&job.walk), 40 * walk_length(&job.walk), 0)


cdef int run_update(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Update* job = <const Update*>parameters
    cdef char* places[2]
    cdef Py_ssize_t axis, row
    cdef int64_t start
    cdef Patch patch
    places[0], places[1] = operands[TARGET], operands[SOURCE]
    for axis in range(job.rank):
        start = (<int32_t*>operands[START])[axis] if job.index_bytes == 4 else (<int64_t*>operands[START])[axis]
        places[0] += min(max(start, 0), job.latest[axis]) * job.strides[axis]
    while begin < end:
        patch = patch_at(&job.walk, places, 2, begin, end)
        for row in range(patch.rows):
            memcpy(patch.places[0] + row * patch.pitches[0], patch.places[1] + row * patch.pitches[1], patch.columns)
        begin += patch.rows * patch.columns
    return 0


cdef int reshape_update(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Update* job = <Update*>parameters
    return cut(blocking, walk_length(&job.walk), walk_length(&job.walk) / 16.0, 0)


cdef int run_sums(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef RunningSums job = (<const RunningSums*>parameters)[0]
    cdef Word* target = <Word*>operands[TARGET]
    cdef const Word* source = <const Word*>operands[SOURCE]
    cdef Py_ssize_t line, place, _index, stride = -job.inner if job.reverse else job.inner
    cdef Word total, before
    for line in range(begin, end):
        place = (line // job.inner * job.count + job.reverse * (job.count - 1)) * job.inner + line % job.inner
        total.bits = 0
        for _index in range(job.count):
            before = total
            if job.real:
                total.real += source[place].real
            else:
                total.bits += source[place].bits
            target[place] = before if job.exclusive else total
            place += stride
    return 0


cdef int run_fold(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef IntegerReduction job = (<const IntegerReduction*>parameters)[0]
    cdef Py_ssize_t line, index, place
    cdef int64_t x, total = 0
    for line in range(begin, end):
        for index in range(job.count):
            place = (line // job.inner * job.count + index) * job.inner + line % job.inner
            x = (<int64_t*>operands[SOURCE])[place] if job.is_int64 else (<int32_t*>operands[SOURCE])[place]
            if index == 0:
                total = x
            elif job.fold == SUM or job.fold == PRODUCT:
                total = total + x if job.fold == SUM else total * x
            else:
                total = max(total, x) if job.fold == MAX else min(total, x)
        if job.is_int64:
            (<int64_t*>operands[TARGET])[line] = total
        else:
            (<int32_t*>operands[TARGET])[line] = <int32_t>total
    return 0


cdef int reshape_lines(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef AlongAxis* job = <AlongAxis*>parameters
    return cut(blocking, job.outer * job.inner, 6 * job.outer * job.count * job.inner, 0)


KERNELS = {
    "ScalarUnary": kernel(reshape_unary, run_unary, sizeof(ScalarUnary)),
    "ScalarBinary": kernel(reshape_binary, run_binary, sizeof(ScalarBinary)),
    "Update": kernel(reshape_update, run_update, sizeof(Update)),
    "RunningSums": kernel(reshape_lines, run_sums, sizeof(RunningSums)),
    "IntegerReduction": kernel(reshape_lines, run_fold, sizeof(IntegerReduction)),
}
