"""Reductions and running sums in a tensor's own type: plain loops, which the compiler vectorises. Integers wrap."""

include "simd.pxi"
include "accumulations.signatures.pxi"

ctypedef fused number:
    int32_t
    int64_t
    float
    double

ctypedef fused stored:
    int16_t
    int32_t
    int64_t
    double

include "../folded.pxi"

cdef enum:
    STRIP = 1024  # columns, whose totals stay in L1
    ROWS_AT_ONCE = 4


cdef inline void fold_onto(
    Fold fold, number* totals, stored* source, Py_ssize_t width, int rows, Py_ssize_t pitch
) noexcept nogil:
    cdef Py_ssize_t column, row
    cdef number total
    for column in range(width):
        total = totals[column]
        for row in range(rows):
            total = folded(fold, total, <number>source[row * pitch + column])
        totals[column] = total


cdef inline void fold_lines(
    Fold fold, const AlongAxis* job, number* target, stored* source, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t line, index, column, width, count = job.count, inner = job.inner
    cdef stored* row
    cdef number total
    if inner == 1:
        for line in range(begin, end):
            row = source + line * count
            total = <number>0 if fold == SUM else <number>1 if fold == PRODUCT else <number>row[0]
            for index in range(count):
                total = folded(fold, total, <number>row[index])
            target[line] = total
        return
    while begin < end:
        column = begin % inner
        row, width = source + (begin - column) * count + column, min(end - begin, inner - column, <Py_ssize_t>STRIP)
        for column in range(width):
            target[begin + column] = <number>row[column]
        for index in range((count - 1) // ROWS_AT_ONCE):
            fold_onto(fold, target + begin, row + (1 + index * ROWS_AT_ONCE) * inner, width, ROWS_AT_ONCE, inner)
        for index in range(count - (count - 1) % ROWS_AT_ONCE, count):
            fold_onto(fold, target + begin, row + index * inner, width, 1, inner)
        begin += width


cdef inline int fold_as(
    const PlainReduction* job, number* target, stored* source, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    if job.fold == SUM:
        fold_lines(SUM, <const AlongAxis*>job, target, source, begin, end)
    elif job.fold == MAX:
        fold_lines(MAX, <const AlongAxis*>job, target, source, begin, end)
    elif job.fold == MIN:
        fold_lines(MIN, <const AlongAxis*>job, target, source, begin, end)
    else:
        fold_lines(PRODUCT, <const AlongAxis*>job, target, source, begin, end)
    return 0


cdef int run_fold(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const PlainReduction* job = <const PlainReduction*>parameters
    cdef char* target = operands[TARGET]
    cdef char* source = operands[SOURCE]
    if job.element_type == AS_FLOAT64:
        return fold_as(job, <double*>target, <double*>source, begin, end)
    if job.element_type == AS_INT64:
        return fold_as(job, <int64_t*>target, <int64_t*>source, begin, end)
    if job.element_type == AS_INT16:
        return fold_as(job, <int32_t*>target, <int16_t*>source, begin, end)
    if not job.widens:
        return fold_as(job, <int32_t*>target, <int32_t*>source, begin, end)
    fold_lines(SUM, <const AlongAxis*>job, <int64_t*>target, <int32_t*>source, begin, end)
    return 0


cdef inline void sum_along(number* target, number* source, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t index
    cdef number total = 0
    while count >= 4:
        for index in range(4):
            total += source[index * step]
            target[index * step] = total
        target, source, count = target + 4 * step, source + 4 * step, count - 4
    for index in range(count):
        total += source[index * step]
        target[index * step] = total


cdef int sum_as(RunningSums job, number* targets, char* sources, Py_ssize_t begin, Py_ssize_t end) noexcept nogil:
    """Exclusive sums are the inclusive ones, a place further on."""
    cdef Py_ssize_t _index, place, width, outer = begin // job.inner, column = begin % job.inner
    cdef Py_ssize_t step = -job.inner if job.reverse else job.inner, count = job.count - job.exclusive
    cdef number* target
    cdef number* source
    while begin < end:
        place = (outer * job.count + job.reverse * (job.count - 1)) * job.inner + column
        target, source = targets + place, <number*>sources + place
        width = min(end - begin, job.inner - column, <Py_ssize_t>STRIP)
        if job.exclusive:
            memset(target, 0, width * sizeof(number))
            target += step
        if width == 1:
            sum_along(target, source, count, step)
        elif count:
            for place in range(width):
                target[place] = <number>0 + source[place]  # as above, for the sign of a zero
            for _index in range(1, count):
                target, source = target + step, source + step
                for place in range(width):
                    target[place] = target[place - step] + source[place]
        begin, column = begin + width, column + width
        if column == job.inner:
            outer, column = outer + 1, 0
    return 0


cdef int run_sums(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef RunningSums job = (<const RunningSums*>parameters)[0]
    if job.element_type == AS_INT32:
        return sum_as(job, <int32_t*>operands[TARGET], operands[SOURCE], begin, end)
    if job.element_type == AS_INT64:
        return sum_as(job, <int64_t*>operands[TARGET], operands[SOURCE], begin, end)
    if job.element_type == AS_FLOAT32:
        return sum_as(job, <float*>operands[TARGET], operands[SOURCE], begin, end)
    return sum_as(job, <double*>operands[TARGET], operands[SOURCE], begin, end)


cdef int reshape_fold(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef AlongAxis* job = <AlongAxis*>parameters
    return cut(blocking, job.outer * job.inner, job.outer * job.inner * (4.0 * job.count / LANES + 4), 0)


cdef int reshape_sums(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef AlongAxis* job = <AlongAxis*>parameters
    return cut(blocking, job.outer * job.inner, job.outer * job.count * (4.0 * job.inner / LANES + 1), 0)


KERNELS = {
    "PlainReduction": kernel(reshape_fold, run_fold, sizeof(PlainReduction)),
    "RunningSums": kernel(reshape_sums, run_sums, sizeof(RunningSums)),
}
