"""Kernels for 16-bit tensors, and for sums that need more than 32 bits."""

from libc.math cimport copysign
from libc.stdint cimport uint16_t

include "simd.pxi"

cdef struct Rescaling:
    Py_ssize_t period  # of the biases and multipliers: a multiple of the channels
    int target_bytes
    double zero, low, high

cdef struct Depthwise:
    Py_ssize_t height, width, channels, rows, columns
    Py_ssize_t size_y, size_x, stride_y, stride_x, dilation_y, dilation_x, top, left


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
        target, sums = operands[0] + begin * job.target_bytes, <const int32_t*>operands[1] + begin
        bias, multipliers = <const double*>operands[3] + phase, <const double*>operands[4] + phase
        if job.target_bytes == 1:
            rescale_run(job, 1, target, sums, NULL, bias, multipliers, count)
        elif operands[2]:
            rescale_run(job, 2, target, sums, <const int32_t*>operands[2] + begin, bias, multipliers, count)
        else:
            rescale_run(job, 2, target, sums, NULL, bias, multipliers, count)
        begin, phase = begin + count, 0
    return 0


def rescaling(Rescaling parameters):
    """Operands: target, sums, sums that count 256 times (for a 16-bit target, or NULL), biases, multipliers.

    A unit is an element. Halves round up.
    """
    return kernel(run_rescaling, &parameters, sizeof(parameters))


cdef inline void sum_taps(
    const Depthwise* job, int vectors, int32_t* target, const int16_t* image, const int32_t* weights, Py_ssize_t top,
    Py_ssize_t left, Py_ssize_t lanes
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
                    sums[part] = dot_pairs(
                        sums[part], load_i16(image + (y * job.width + x) * job.channels + part * LANES, lanes),
                        load(weights + (tap_y * job.size_x + tap_x) * job.channels + part * LANES)
                    )
    for part in range(vectors):
        store_bytes(target + part * LANES, sums[part], 4 * lanes)


cdef int run_depthwise(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef Depthwise job = (<const Depthwise*>parameters)[0]
    cdef Py_ssize_t unit, column, done, top, left
    cdef const int32_t* weights = <const int32_t*>operands[2]
    cdef const int16_t* image
    cdef int32_t* target
    for unit in range(begin, end):
        image = <const int16_t*>operands[1] + unit // job.rows * job.height * job.width * job.channels
        top = unit % job.rows * job.stride_y - job.top
        for column in range(job.columns):
            target = <int32_t*>operands[0] + (unit * job.columns + column) * job.channels
            left, done = column * job.stride_x - job.left, 0
            while done + 4 * LANES <= job.channels:
                sum_taps(&job, 4, target + done, image + done, weights + done, top, left, LANES)
                done += 4 * LANES
            while done < job.channels:
                sum_taps(&job, 1, target + done, image + done, weights + done, top, left, job.channels - done)
                done += LANES
    return 0


def depthwise(Depthwise parameters):
    """Operands: int32 sums, int16 source, weights. A unit is an output row.

    The weights are [tap][channel] and a vector more, each in the low half of 32 bits whose high half is zero.
    """
    return kernel(run_depthwise, &parameters, sizeof(parameters))


cdef int run_lookup(const void* _, char** operands, Py_ssize_t begin, Py_ssize_t end, char* __) noexcept nogil:
    cdef uint16_t* target = <uint16_t*>operands[0]
    cdef const uint16_t* source = <const uint16_t*>operands[1]
    cdef const uint16_t* table = <const uint16_t*>operands[2]
    cdef Py_ssize_t index
    for index in range(begin, end):
        target[index] = table[source[index]]
    return 0


def lookup():
    """Operands: target, source, a table of 65536. A unit is an element."""
    return kernel(run_lookup, <const char*>b"", 0)


cdef struct Addition:
    double first_scale, second_scale, target_scale
    int first_zero, second_zero, target_zero  # of the bytes as unsigned, which XOR with their flips makes them
    int first_flip, second_flip, target_flip


cdef int run_addition(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef Addition job = (<const Addition*>parameters)[0]
    cdef uint8_t* target = <uint8_t*>operands[0]
    cdef const uint8_t* first = <const uint8_t*>operands[1]
    cdef const uint8_t* second = <const uint8_t*>operands[2]
    cdef Py_ssize_t index
    cdef double steps
    for index in range(begin, end):
        steps = ((first[index] ^ job.first_flip) - job.first_zero) * job.first_scale
        steps = (steps + ((second[index] ^ job.second_flip) - job.second_zero) * job.second_scale) / job.target_scale
        target[index] = min(max(<int32_t>(steps + copysign(0.5, steps)) + job.target_zero, 0), 255) ^ job.target_flip
    return 0


def addition(Addition parameters):
    """Of two 8-bit tensors, in doubles. Operands: target, first, second. A unit is an element."""
    return kernel(run_addition, &parameters, sizeof(parameters))
