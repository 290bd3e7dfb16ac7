"""Kernels that combine or copy slices of any type: by indices, or along a window."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

include "kernel.pxi"
include "combining.signatures.pxi"
include "combine.pxi"

ctypedef Scatter Scattering

include "picks.pxi"

cdef enum:
    BLOCK_ELEMENTS = 2048  # of a window's target, which stay in L1 from one tap to the next
    MOST_AXES = 18


cdef int run_scatter(const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* ___) noexcept nogil:
    cdef Scatter job = (<const Scatter*>parameters)[0]
    cdef combine_function combine = combiner_of(<const Combining*>parameters)
    cdef Py_ssize_t pick, row, place, size = job.run * job.itemsize
    for pick in range(job.picks):
        row, place = source_row(&job, operands[ROWS], pick), target_row(&job, operands[INDICES], job.depth, pick)
        if row == STRAY or place == STRAY:
            return 1
        if place != SKIPPED:
            combine(operands[TARGET] + place * size, operands[SOURCE] + row * size, job.run, 1)
    return 0


cdef int reshape_scatter(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Scatter* job = <Scatter*>parameters
    return cut(blocking, 1, job.picks * (10 + job.run / 2.0), 0)


cdef inline Py_ssize_t table_rows(const Scatter* job) noexcept nogil:
    cdef Py_ssize_t axis, rows = 1
    for axis in range(job.depth):
        rows *= job.bounds[axis]
    return rows


cdef void sum_picks(
    const QuantizedScatter* job, uint8_t* target, const uint8_t* source, const int32_t* earlier, int32_t pick,
    int32_t* sums
) noexcept nogil:
    """Signed bytes are summed as unsigned ones, with their top bit flipped."""
    cdef uint8_t flip = 0 if job.unsigned_bytes else 128
    cdef int32_t zero_point = job.zero_point + flip
    cdef Py_ssize_t index, run = job.run
    for index in range(run):
        sums[index] = zero_point
    while pick >= 0:
        for index in range(run):
            sums[index] += (source[pick * run + index] ^ flip) - zero_point
        pick = earlier[pick]
    for index in range(run):
        target[index] = min(max(sums[index], 0), 255) ^ flip


cdef int run_quantized_scatter(
    const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* scratch
) noexcept nogil:
    """Every pick is copied, and linked to its row's earlier ones. Only a row with several is then summed."""
    cdef const QuantizedScatter* job = <const QuantizedScatter*>parameters
    cdef Py_ssize_t pick, row, run = job.run, rows = table_rows(<const Scatter*>job)
    cdef int32_t* latest = <int32_t*>memset(scratch, -1, 4 * rows)
    cdef int32_t* earlier = latest + rows
    cdef uint8_t* target = <uint8_t*>memset(operands[TARGET], job.zero_point, rows * run)
    cdef const uint8_t* source = <const uint8_t*>operands[SOURCE]
    cdef bint repeats = False
    for pick in range(job.picks):
        if (row := target_row(<const Scatter*>job, operands[INDICES], job.depth, pick)) == STRAY:
            return 1
        earlier[pick], latest[row] = latest[row], pick
        repeats |= earlier[pick] >= 0
        memcpy(target + row * run, source + pick * run, run)
    for row in range(rows if repeats else 0):
        if (pick := latest[row]) >= 0 and earlier[pick] >= 0:
            sum_picks(job, target + row * run, source, earlier, pick, earlier + job.picks)
    return 0


cdef int reshape_quantized_scatter(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Scatter* job = <Scatter*>parameters
    cdef Py_ssize_t rows = table_rows(job)
    return cut(blocking, 1, (rows + job.picks) * (10 + job.run / 16.0), 4 * (rows + job.picks + job.run))


cdef int run_slices(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Slices* job = <const Slices*>parameters
    cdef combine_function combine = combiner_of(<const Combining*>parameters)
    cdef Py_ssize_t position[MOST_AXES]
    cdef Py_ssize_t unit, axis, place, vector, rest, first, stop, extent, size = job.run * job.itemsize
    cdef int64_t start
    if not job.gathers:
        begin, end = 0, job.spans
    rest = begin
    for axis in range(job.rank - 1, -1, -1):
        position[axis], rest = rest % job.extents[axis], rest // job.extents[axis]
    for unit in range(begin, end):
        vector, place, first, stop = 0, 0, 0, 1
        for axis in range(job.rank):
            vector += position[axis] * job.index_strides[axis]
        for axis in range(job.table_rank):
            start = 0
            if job.starts[axis] >= 0:
                start = index_at(operands[INDICES], job.index_bytes, vector + job.starts[axis])
                start = min(max(start, job.lowest[axis]), job.highest[axis])
            if job.windows[axis] >= 0:
                start += position[job.windows[axis]]
            extent = job.span if axis == job.table_rank - 1 else 1
            first, stop = max(-start, 0), min(job.bounds[axis] - start, extent)
            if first >= stop:
                break
            place = place * job.bounds[axis] + start + first
        else:
            if job.gathers:
                combine(operands[TARGET] + unit * job.span * size, operands[SOURCE] + place * size, stop * job.run, 1)
            else:
                combine(
                    operands[TARGET] + place * size, operands[SOURCE] + (unit * job.span + first) * size,
                    (stop - first) * job.run, 1
                )
        for axis in range(job.rank - 1, -1, -1):
            position[axis] += 1
            if position[axis] < job.extents[axis]:
                break
            position[axis] = 0
    return 0


cdef int reshape_slices(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Slices* job = <Slices*>parameters
    return cut(blocking, job.spans if job.gathers else 1, job.spans * (30 + job.span * job.run / 2.0), 0)


cdef int run_window(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef WindowFold job = (<const WindowFold*>parameters)[0]
    cdef combine_function combine = combiner_of(<const Combining*>parameters), copy = copier_of(job.itemsize)
    cdef Py_ssize_t tap, count, line = begin // job.positions, position = begin % job.positions
    cdef Py_ssize_t size = job.inner * job.itemsize, step = job.stride if job.inner == 1 else 1
    cdef Py_ssize_t together = max(BLOCK_ELEMENTS // job.inner, 1) if job.inner == 1 or job.stride == 1 else 1
    cdef char* target
    cdef const char* source
    while begin < end:
        count = min(together, job.positions - position, end - begin)
        target = operands[TARGET] + begin * size
        source = operands[SOURCE] + (line * job.count + position * job.stride) * size
        copy(target, source, count * job.inner, step)
        for tap in range(1, job.taps):
            combine(target, source + tap * job.dilation * size, count * job.inner, step)
        if operands[INITIAL]:
            combine(target, operands[INITIAL], count * job.inner, 0)
        begin, position = begin + count, position + count
        if position == job.positions:
            line, position = line + 1, 0
    return 0


cdef int reshape_window(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef WindowFold* job = <WindowFold*>parameters
    if job.count == job.positions * job.stride:  # the lines join into one
        job.outer, job.count, job.positions = 1, job.outer * job.count, job.outer * job.positions
    return cut(blocking, job.outer * job.positions, <double>job.outer * job.positions * job.inner * job.taps, 0)


cdef int run_reversal(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef Reversal job = (<const Reversal*>parameters)[0]
    cdef combine_function copy = copier_of(job.itemsize)
    cdef Py_ssize_t unit, index, step, size = job.run * job.itemsize, row = job.second * size
    cdef Py_ssize_t steps = job.second if job.batch_first else job.first
    cdef int64_t length
    cdef char* target
    cdef const char* source
    for unit in range(begin, end):
        target, source = operands[TARGET] + unit * row, operands[SOURCE] + unit * row
        step = unit // job.middle % job.first
        for index in range(1 if job.batch_first else job.second):
            length = max(index_at(operands[INDICES], job.index_bytes, step if job.batch_first else index), 0)
            if length > steps:
                return 1
            if job.batch_first:
                reverse_row(copy, target, source, length, job.run, size)
                memcpy(target + length * size, source + length * size, row - length * size)
            else:
                length = length - 1 - 2 * step if step < length else 0
                copy(target + index * size, source + length * job.middle * row + index * size, job.run, 1)
    return 0


cdef inline void reverse_row(
    combine_function copy, char* target, const char* source, Py_ssize_t length, Py_ssize_t run, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t step
    if run == 1:
        copy(target, source + (length - 1) * size, length, -1)
        return
    for step in range(length):
        memcpy(target + step * size, source + (length - 1 - step) * size, size)


cdef int reshape_reversal(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Reversal* job = <Reversal*>parameters
    cdef Py_ssize_t rows = job.outer * job.first * job.middle
    return cut(blocking, rows, rows * job.second * (4 + job.run / 4.0), 0)


KERNELS = {
    "Scatter": kernel(reshape_scatter, run_scatter, sizeof(Scatter)),
    "QuantizedScatter": kernel(reshape_quantized_scatter, run_quantized_scatter, sizeof(QuantizedScatter)),
    "Slices": kernel(reshape_slices, run_slices, sizeof(Slices)),
    "WindowFold": kernel(reshape_window, run_window, sizeof(WindowFold)),
    "Reversal": kernel(reshape_reversal, run_reversal, sizeof(Reversal)),
}
