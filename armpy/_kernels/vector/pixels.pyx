"""From a decoded picture to a model's input, without the GIL.

`resized` gives the bytes that Pillow's bilinear filter does, several times as quickly. That is a triangle filter in
fixed point, along the rows and then down the columns, with a rounding after each. A pixel is a lane of 4 bytes. The
first pass transposes strips of LANES rows, so that both passes sum whole vectors.
"""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdlib cimport free, malloc

include "simd.pxi"
include "squares.pxi"

cdef enum:
    FRACTION_BITS = 22

ctypedef fused element:
    uint8_t
    int16_t
    int32_t
    int64_t

cdef struct ArrowArray:
    # The start of the Arrow C data interface's struct.
    int64_t length, null_count, offset, buffer_count, child_count
    const void** buffers
    ArrowArray** children

cdef struct Axis:
    Py_ssize_t size, results
    double start, step, reach

cdef struct Taps:
    Py_ssize_t first, count
    int32_t* weights


cdef Axis axis_of(Py_ssize_t size, float start, float end, Py_ssize_t results) except *:
    if not (0 <= start <= end <= size and size > 0 and results > 0):
        raise ValueError("the box is not inside the picture")
    cdef double step = <double>(end - start) / results
    return Axis(size, results, start, step, max(step, 1))


cdef inline Py_ssize_t most_taps(const Axis* axis) noexcept nogil:
    return <Py_ssize_t>(2 * axis.reach) + 2


cdef inline double triangle(const Axis* axis, double centre, Py_ssize_t pixel) noexcept nogil:
    return max(1 - abs((pixel - centre + 0.5) * (1 / axis.reach)), 0)


cdef Taps taps_of(const Axis* axis, Py_ssize_t result, int32_t* weights) noexcept nogil:
    cdef double total = 0, centre = axis.start + (result + 0.5) * axis.step
    cdef Py_ssize_t tap, first = max(<Py_ssize_t>(centre - axis.reach + 0.5), 0)
    cdef Py_ssize_t count = min(<Py_ssize_t>(centre + axis.reach + 0.5), axis.size) - first
    for tap in range(count):
        total += triangle(axis, centre, first + tap)
    for tap in range(count):
        weights[tap] = <int32_t>(0.5 + triangle(axis, centre, first + tap) / total * (1 << FRACTION_BITS))
    return Taps(first, count, weights)


cdef inline vi32 filtered(const int32_t* pixels, Py_ssize_t stride, const Taps* taps) noexcept nogil:
    cdef vi32 sums[3]
    cdef vi32 given, byte = splat_i32(255), result = splat_i32(0)
    cdef Py_ssize_t tap
    cdef int channel
    for channel in range(3):
        sums[channel] = splat_i32(1 << FRACTION_BITS - 1)
    for tap in range(taps.count):
        given = load(pixels + (taps.first + tap) * stride)
        for channel in range(3):
            sums[channel] += (given >> 8 * channel & byte) * splat_i32(taps.weights[tap])
    for channel in range(3):
        result |= ((sums[channel] | sums[channel] << 1 >> 31) >> FRACTION_BITS & byte) << 8 * channel  # it saturates
    return result


cdef void along_rows(
    const int32_t* rows, Py_ssize_t count, const Axis* across, const Taps* taps, int32_t* strip, int32_t* target
) noexcept nogil:
    """Up to LANES rows. It writes LANES, each in whole vectors."""
    cdef vi32 square[LANES]
    cdef Py_ssize_t group, done, lane, groups = divide_up(across.results, LANES)
    for group in range(divide_up(across.size, LANES)):
        done = group * LANES
        for lane in range(LANES):
            square[lane] = as_i32(load_f32(rows + min(lane, count - 1) * across.size + done, across.size - done))
        transpose_square(square)
        for lane in range(LANES):
            store(strip + (done + lane) * LANES, square[lane])
    for group in range(groups):
        for lane in range(LANES):
            square[lane] = filtered(strip, LANES, &taps[min(group * LANES + lane, across.results - 1)])
        transpose_square(square)
        for lane in range(LANES):
            store(target + (lane * groups + group) * LANES, square[lane])


cdef void resize_into(
    char* target, const int32_t* pixels, const Axis* across, const Axis* down, char* scratch
) noexcept nogil:
    cdef Py_ssize_t index, row, width = across.results, stride = divide_up(width, LANES) * LANES
    cdef Taps row_taps
    cdef Taps* taps = <Taps*>scratch
    cdef int32_t* narrowed = <int32_t*>(taps + width)
    cdef int32_t* strip = narrowed + (down.size + LANES) * stride
    cdef int32_t* line = strip + (across.size + LANES) * LANES
    cdef int32_t* weights = line + stride
    for index in range(width):
        taps[index] = taps_of(across, index, weights + index * most_taps(across))
    for index in range(divide_up(down.size, LANES)):
        row = index * LANES
        along_rows(pixels + row * across.size, down.size - row, across, taps, strip, narrowed + row * stride)
    for row in range(down.results):
        row_taps = taps_of(down, row, weights)
        for index in range(stride // LANES):
            store(line + index * LANES, filtered(narrowed + index * LANES, stride, &row_taps))
        for index in range(width):
            memcpy(target + 3 * (row * width + index), line + index, 3)


cdef Py_ssize_t scratch_bytes(const Axis* across, const Axis* down) noexcept:
    cdef Py_ssize_t words = (down.size + LANES + 1) * (across.results + LANES) + (across.size + LANES) * LANES
    return across.results * sizeof(Taps) + 4 * (words + across.results * most_taps(across) + most_taps(down))


def resized(capsule, tuple size, tuple box, tuple new_size):
    """`capsule` is Pillow's Arrow array of a picture of this width and height. The result has 3 bytes a pixel."""
    cdef const ArrowArray* array = <const ArrowArray*>PyCapsule_GetPointer(capsule, "arrow_array")
    cdef Axis across = axis_of(size[0], box[0], box[2], new_size[0])
    cdef Axis down = axis_of(size[1], box[1], box[3], new_size[1])
    if array.child_count != 1 or array.children[0].length != 4 * across.size * down.size:
        raise ValueError("the picture does not have 4 bytes for each pixel")
    result = bytearray(3 * new_size[0] * new_size[1])
    cdef char* target = PyByteArray_AS_STRING(result)
    cdef char* scratch = <char*>malloc(scratch_bytes(&across, &down))
    if not scratch:
        raise MemoryError
    with nogil:
        resize_into(target, <const int32_t*>array.children[0].buffers[1], &across, &down, scratch)
    free(scratch)
    return result


cdef void look_up_channels(
    element* target, const element* tables, const uint8_t* pixels, Py_ssize_t count, Py_ssize_t channels, bint planar
) noexcept nogil:
    cdef Py_ssize_t channel, index, start, step = 1 if planar else channels
    for channel in range(channels):
        start = channel * count if planar else channel
        for index in range(count):
            target[start + index * step] = tables[256 * channel + pixels[index * channels + channel]]


cdef void* data_of(array, int flags) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | flags)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data


def look_up_pixels(result, tables, pixels, bint planar):
    """`tables` has 256 elements for each channel of `pixels`. `result` has its channels first if `planar`, or last."""
    cdef Py_ssize_t channels = len(tables), count = pixels.size // channels, size = result.itemsize
    if result.size != count * channels or tables.nbytes != 256 * channels * size or size not in (1, 2, 4, 8):
        raise ValueError("the arrays do not fit each other")
    cdef void* target = data_of(result, PyBUF_WRITABLE)
    cdef void* entries = data_of(tables, 0)
    cdef const uint8_t* source = <const uint8_t*>data_of(pixels, 0)
    with nogil:
        if size == 1:
            look_up_channels(<uint8_t*>target, <uint8_t*>entries, source, count, channels, planar)
        elif size == 2:
            look_up_channels(<int16_t*>target, <int16_t*>entries, source, count, channels, planar)
        elif size == 4:
            look_up_channels(<int32_t*>target, <int32_t*>entries, source, count, channels, planar)
        else:
            look_up_channels(<int64_t*>target, <int64_t*>entries, source, count, channels, planar)
