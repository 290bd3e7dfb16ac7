"""Kernels that need no vectors of their own: they are cheap or rare."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

include "kernel.pxi"
include "scalars.signatures.pxi"
include "walk.pxi"

ctypedef fused term:
    float
    uint32_t
    uint64_t

cdef enum:
    WIDEST = 256  # lines that are summed together


cdef int run_magnitude(const void* _, char** operands, Py_ssize_t begin, Py_ssize_t end, char* __) noexcept nogil:
    cdef const float* source = <const float*>operands[SOURCE]
    cdef Py_ssize_t index
    cdef double real, imaginary
    for index in range(begin, end):
        real, imaginary = source[2 * index], source[2 * index + 1]
        (<float*>operands[TARGET])[index] = sqrt(real * real + imaginary * imaginary)
    return 0


cdef int reshape_magnitude(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef ComplexMagnitude* job = <ComplexMagnitude*>parameters
    return cut(blocking, job.count, 4 * job.count, 0)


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


cdef inline void sum_lines(
    const RunningSums* job, term* target, const term* source, Py_ssize_t place, Py_ssize_t width
) noexcept nogil:
    """Neighbouring lines go together, so that each cache line is read once."""
    cdef term totals[WIDEST]
    cdef term before
    cdef Py_ssize_t _index, lane, stride = -job.inner if job.reverse else job.inner
    cdef bint exclusive = job.exclusive
    for lane in range(width):
        totals[lane] = 0
    for _index in range(job.count):
        for lane in range(width):
            before = totals[lane]
            totals[lane] += source[place + lane]
            target[place + lane] = before if exclusive else totals[lane]
        place += stride


cdef inline void sum_units(
    const RunningSums* job, term* target, const term* source, Py_ssize_t line, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t place, width
    while line < end:
        place = (line // job.inner * job.count + job.reverse * (job.count - 1)) * job.inner + line % job.inner
        width = min(end - line, job.inner - line % job.inner, <Py_ssize_t>WIDEST)
        if width == 1:  # so that the total stays in a register
            sum_lines(job, target, source, place, 1)
        else:
            sum_lines(job, target, source, place, width)
        line += width


cdef int run_sums(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef RunningSums job = (<const RunningSums*>parameters)[0]
    if job.real:
        sum_units(&job, <float*>operands[TARGET], <float*>operands[SOURCE], begin, end)
    elif job.is_int64:
        sum_units(&job, <uint64_t*>operands[TARGET], <uint64_t*>operands[SOURCE], begin, end)
    else:
        sum_units(&job, <uint32_t*>operands[TARGET], <uint32_t*>operands[SOURCE], begin, end)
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
    "ComplexMagnitude": kernel(reshape_magnitude, run_magnitude, sizeof(ComplexMagnitude)),
    "Update": kernel(reshape_update, run_update, sizeof(Update)),
    "RunningSums": kernel(reshape_lines, run_sums, sizeof(RunningSums)),
    "IntegerReduction": kernel(reshape_lines, run_fold, sizeof(IntegerReduction)),
}
