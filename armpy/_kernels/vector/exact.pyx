"""Kernels for 16-bit tensors, and for sums that need more than 32 bits."""

from libc.math cimport copysign
from libc.stdint cimport uint16_t

include "simd.pxi"
include "exact.signatures.pxi"


cdef inline void rescale_run(
    const Rescaling* job, int target_bytes, char* target, const int32_t* sums, const int32_t* high_sums,
    const double* bias, const double* multipliers, Py_ssize_t count
) noexcept nogil:
    """Doubles hold the sums exactly, and the clamp keeps the product from fusing: the bits are the same anywhere."""
    cdef double total, low = job.low - job.zero, high = job.high - job.zero, shift = job.zero - job.low + 0.5
    cdef int32_t whole, lowest = <int32_t>job.low
    cdef Py_ssize_t index
    for index in range(count):
        total = sums[index] + bias[index]
        if high_sums:
            total += 256.0 * high_sums[index]
        total *= multipliers[index]
        total = total if total > low else low
        whole = <int32_t>((total if total < high else high) + shift) + lowest
        if target_bytes == 1:
            target[index] = <char>whole
        else:
            (<int16_t*>target)[index] = <int16_t>whole


cdef int run_rescaling(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef const Rescaling* job = <const Rescaling*>parameters
    cdef Py_ssize_t count, phase = begin % job.period
    cdef const int32_t* sums
    cdef const double* bias
    cdef const double* multipliers
    cdef char* target
    while begin < end:
        count = min(end - begin, job.period - phase)
        target, sums = operands[TARGET] + begin * job.target_bytes, <const int32_t*>operands[SOURCE] + begin
        bias, multipliers = <const double*>operands[BIAS] + phase, <const double*>operands[MULTIPLIERS] + phase
        if job.target_bytes == 1:
            rescale_run(job, 1, target, sums, NULL, bias, multipliers, count)
        elif operands[HIGH_SUMS]:
            rescale_run(job, 2, target, sums, <const int32_t*>operands[HIGH_SUMS] + begin, bias, multipliers, count)
        else:
            rescale_run(job, 2, target, sums, NULL, bias, multipliers, count)
        begin, phase = begin + count, 0
    return 0


cdef int reshape_rescaling(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Rescaling* job = <Rescaling*>parameters
    return cut(blocking, job.count, 16.0 * job.count / LANES, 0)


cdef inline void sum_taps(
    const Int16Depthwise* job, int vectors, int32_t* target, const int16_t* image, const int32_t* weights,
    Py_ssize_t top, Py_ssize_t left, Py_ssize_t lanes
) noexcept nogil:
    cdef vi32 sums[4]
    cdef Py_ssize_t tap_y, tap_x, y, x
    cdef int part
    for part in range(vectors):
        sums[part] = splat_i32(0)
    for tap_y in range(job.size_y):
        y = top + tap_y * job.dilation_y
        for tap_x in range(job.size_x):
            x = left + tap_x * job.dilation_x
            if 0 <= y < job.height and 0 <= x < job.width:
                for part in range(vectors):
                    sums[part] = dot_i16(
                        sums[part], load_i16(image + (y * job.width + x) * job.channels + part * LANES, lanes),
                        load(weights + (tap_y * job.size_x + tap_x) * job.channels + part * LANES)
                    )
    for part in range(vectors):
        store_bytes(target + part * LANES, sums[part], 4 * lanes)


cdef int run_depthwise(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef Int16Depthwise job = (<const Int16Depthwise*>parameters)[0]
    cdef Py_ssize_t unit, column, done, top, left
    cdef const int32_t* weights = <const int32_t*>operands[WEIGHTS]
    cdef const int16_t* image
    cdef int32_t* target
    for unit in range(begin, end):
        image = <const int16_t*>operands[SOURCE] + unit // job.rows * job.height * job.width * job.channels
        top = unit % job.rows * job.stride_y - job.top
        for column in range(job.columns):
            target = <int32_t*>operands[TARGET] + (unit * job.columns + column) * job.channels
            left, done = column * job.stride_x - job.left, 0
            while done + 4 * LANES <= job.channels:
                sum_taps(&job, 4, target + done, image + done, weights + done, top, left, LANES)
                done += 4 * LANES
            while done < job.channels:
                sum_taps(&job, 1, target + done, image + done, weights + done, top, left, job.channels - done)
                done += LANES
    return 0


cdef int reshape_depthwise(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Int16Depthwise* job = <Int16Depthwise*>parameters
    cdef Py_ssize_t lines = job.images * job.rows
    return cut(blocking, lines, 4.0 * lines * job.columns * job.channels * job.size_y * job.size_x / LANES, 0)


cdef int run_lookup(const void* _, char** operands, Py_ssize_t begin, Py_ssize_t end, char* __) noexcept nogil:
    cdef uint16_t* target = <uint16_t*>operands[TARGET]
    cdef const uint16_t* source = <const uint16_t*>operands[SOURCE]
    cdef const uint16_t* table = <const uint16_t*>operands[LOOKUP_TABLE]
    cdef Py_ssize_t index
    for index in range(begin, end):
        target[index] = table[source[index]]
    return 0


cdef int reshape_lookup(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Int16Lookup* job = <Int16Lookup*>parameters
    return cut(blocking, job.count, 4 * job.count, 0)


cdef int run_addition(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef const ExactAddition* job = <const ExactAddition*>parameters
    cdef ByteType a = job.left_type, b = job.right_type, result = job.target_type
    cdef uint8_t* target = <uint8_t*>operands[TARGET]
    cdef const uint8_t* first = <const uint8_t*>operands[LEFT]
    cdef const uint8_t* second = <const uint8_t*>operands[RIGHT]
    cdef Py_ssize_t index
    cdef double scaled
    for index in range(begin, end):
        scaled = ((first[index] ^ a.flip) - a.zero) * a.scale
        scaled = (scaled + ((second[index] ^ b.flip) - b.zero) * b.scale) / result.scale
        target[index] = min(max(<int32_t>(scaled + copysign(0.5, scaled)) + result.zero, 0), 255) ^ result.flip
    return 0


cdef int reshape_addition(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef ExactAddition* job = <ExactAddition*>parameters
    return cut(blocking, job.count, 4 * job.count, 0)


cdef int run_dots(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef Int16Dots job = (<const Int16Dots*>parameters)[0]
    cdef Py_ssize_t unit, column, index
    cdef const int16_t* row
    cdef const int16_t* weights
    cdef int64_t total
    cdef double scaled
    for unit in range(begin, end):
        column = unit % job.columns
        row = <const int16_t*>operands[SOURCE] + unit // job.columns * job.depth
        weights = <const int16_t*>operands[FILTERS] + column * job.depth
        total = (<const int64_t*>operands[WIDE_BIAS])[column] if operands[WIDE_BIAS] else 0
        for index in range(job.depth):
            total += <int32_t>row[index] * weights[index]
        scaled = min(max(total * (<const double*>operands[FACTORS])[column], -1e6), 1e6)
        total = <int64_t>(scaled + copysign(0.5, scaled)) + job.zero
        (<int16_t*>operands[TARGET])[unit] = min(max(total, -32768), 32767)
    return 0


cdef int reshape_dots(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Int16Dots* job = <Int16Dots*>parameters
    return cut(blocking, job.rows * job.columns, job.rows * job.columns * (30 + 4.0 * job.depth / LANES), 0)


KERNELS = {
    "Int16Dots": kernel(reshape_dots, run_dots, sizeof(Int16Dots)),
    "Rescaling": kernel(reshape_rescaling, run_rescaling, sizeof(Rescaling)),
    "Int16Depthwise": kernel(reshape_depthwise, run_depthwise, sizeof(Int16Depthwise)),
    "Int16Lookup": kernel(reshape_lookup, run_lookup, sizeof(Int16Lookup)),
    "ExactAddition": kernel(reshape_addition, run_addition, sizeof(ExactAddition)),
}
