"""FFTs whose length is a power of two: radix 4, with a line of its own in each lane.

The arithmetic is float64, as LiteRT's is. In float32 the rounding of a loud bin buries the quiet ones, which a
logarithm then magnifies. For the same reason the rows of a 2D transform reach the columns as two complex64 tensors:
the rounded values, and what rounding left over.
"""

from libc.math cimport log2, sqrt

include "simd.pxi"
include "fourier.signatures.pxi"

cdef extern from "simd/doubles.h" nogil:
    ctypedef double vf64
    vf64 splat_f64(double)
    vf64 widen_complex(vi32 numbers, int which)
    vi32 narrow_to_complex(vf64, vf64)

cdef enum:
    LINES = LANES // 2

cdef struct Point:
    vf64 real, imaginary

cdef struct Root:
    double cosine, sine


cdef inline Point point(vf64 real, vf64 imaginary) noexcept nogil:
    cdef Point made
    made.real, made.imaginary = real, imaginary
    return made


cdef inline Point widened(vi32 numbers) noexcept nogil:
    return point(widen_complex(numbers, 0), widen_complex(numbers, 1))


cdef inline Point plus(Point a, Point b) noexcept nogil:
    return point(a.real + b.real, a.imaginary + b.imaginary)


cdef inline Point minus(Point a, Point b) noexcept nogil:
    return point(a.real - b.real, a.imaginary - b.imaginary)


cdef inline Point over_i(Point a) noexcept nogil:
    return point(a.imaginary, -a.real)


cdef inline Point times(Point a, Root root) noexcept nogil:
    cdef vf64 cosine = splat_f64(root.cosine), sine = splat_f64(root.sine)
    return point(a.real * cosine - a.imaginary * sine, a.real * sine + a.imaginary * cosine)


cdef inline void butterfly(Point* points, Py_ssize_t quarter, Point a, Point b, Point c, Point d) noexcept nogil:
    points[0], points[2 * quarter] = plus(plus(a, b), plus(c, d)), minus(plus(a, b), plus(c, d))
    points[quarter] = plus(minus(a, b), over_i(minus(c, d)))
    points[3 * quarter] = minus(minus(a, b), over_i(minus(c, d)))


cdef void transform(Point* points, Py_ssize_t length, const Root* roots, Py_ssize_t stride) noexcept nogil:
    """In place, from bit-reversed order. Depth first, so that most passes stay in L1."""
    cdef Py_ssize_t index, quarter = length // 4
    cdef Point* first
    if length == 2:
        points[0], points[1] = plus(points[0], points[1]), minus(points[0], points[1])
    if length < 4:
        return
    for index in range(4 if quarter > 1 else 0):
        first = points + index * quarter
        if quarter == 2:
            first[0], first[1] = plus(first[0], first[1]), minus(first[0], first[1])
        elif quarter == 4:
            butterfly(first, 1, first[0], first[1], first[2], first[3])
        else:
            transform(first, quarter, roots, 4 * stride)
    butterfly(points, quarter, points[0], points[quarter], points[2 * quarter], points[3 * quarter])
    for index in range(1, quarter):
        first = points + index
        butterfly(
            first, quarter, first[0], times(first[quarter], roots[2 * index * stride]),
            times(first[2 * quarter], roots[index * stride]), times(first[3 * quarter], roots[3 * index * stride])
        )


cdef inline void transpose_complex(vi32* square) noexcept nogil:
    cdef int level, index
    for level in range(3):
        for index in range(LINES):
            if index + (1 << level) < LINES and not index & 1 << level:
                trade_lanes(&square[index], &square[index + (1 << level)], 2 << level)


cdef inline void load_rows(
    Point* points, const int32_t* reversal, Py_ssize_t count, const float* source, Py_ssize_t pitch, Py_ssize_t lines,
    Py_ssize_t floats
) noexcept nogil:
    """`count` points of two neighbouring reals each. Past `floats` they are zeros."""
    cdef vi32 square[LINES]
    cdef int index
    for index in range(LINES):
        square[index] = load_bytes(source + min(index, lines - 1) * pitch, 4 * floats)
    transpose_complex(square)
    for index in range(LINES):
        if index < count:
            points[reversal[index]] = widened(square[index])


cdef inline void untangle(Point* points, Py_ssize_t half, const Root* roots) noexcept nogil:
    """From the transform of even + i * odd to bins 0 to `half` of the real line."""
    cdef Py_ssize_t index
    cdef Point a, b, even, odd
    cdef vf64 one_half = splat_f64(0.5)
    points[half] = points[0]
    for index in range(half // 2 + 1):
        a, b = points[index], points[half - index]
        even = point((a.real + b.real) * one_half, (a.imaginary - b.imaginary) * one_half)
        odd = times(point((a.imaginary + b.imaginary) * one_half, (b.real - a.real) * one_half), roots[index])
        points[half - index] = point(even.real - odd.real, odd.imaginary - even.imaginary)
        points[index] = plus(even, odd)


cdef inline void store_rows(
    float* target, Py_ssize_t pitch, Py_ssize_t lines, const Point* points, Py_ssize_t floats, bint remainders
) noexcept nogil:
    cdef vi32 square[LINES]
    cdef Point value
    cdef int index
    for index in range(LINES):
        value = points[min(index, (floats - 1) // 2)]
        if remainders:
            value = minus(value, widened(narrow_to_complex(value.real, value.imaginary)))
        square[index] = narrow_to_complex(value.real, value.imaginary)
    transpose_complex(square)
    for index in range(LINES):
        if index < lines:
            store_bytes(target + index * pitch, square[index], 4 * floats)


cdef void store_bins(
    float* target, Py_ssize_t lines, const Point* points, Py_ssize_t floats, bint remainders
) noexcept nogil:
    """Each line has so many floats, of which a point holds two."""
    cdef Py_ssize_t done = 0
    while done + LANES <= floats:
        store_rows(target + done, floats, lines, points + done // 2, LANES, remainders)
        done += LANES
    if done < floats:
        store_rows(target + done, floats, lines, points + done // 2, floats - done, remainders)


cdef void transform_reals(
    const Fourier* job, char** operands, Point* points, const float* source, Py_ssize_t pitch, Py_ssize_t lines,
    const double* window
) noexcept nogil:
    cdef const int32_t* reversal = <const int32_t*>operands[REVERSAL]
    cdef Py_ssize_t index, done = 0, half = max(job.length // 2, 1), used = min(job.held, job.length)
    cdef Point* pair
    while 2 * done + LANES <= used:
        load_rows(points, reversal + done, LINES, source + 2 * done, pitch, lines, LANES)
        done += LINES
    if 2 * done < used:
        load_rows(points, reversal + done, half - done, source + 2 * done, pitch, lines, used - 2 * done)
        done += LINES
    for index in range(done, half):
        points[reversal[index]] = point(splat_f64(0), splat_f64(0))
    for index in range(half if window else 0):
        pair = points + reversal[index]
        pair[0] = point(pair.real * splat_f64(window[2 * index]), pair.imaginary * splat_f64(window[2 * index + 1]))
    transform(points, half, <const Root*>operands[ROOTS], 2)
    untangle(points, half, <const Root*>operands[ROOTS])


cdef int run_rows(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef Fourier job = (<const Fourier*>parameters)[0]
    cdef Point* points = <Point*>scratch
    cdef Py_ssize_t unit, lines, first, floats = 2 * job.kept
    for unit in range(begin, end):
        first, lines = unit * LINES, min(job.lines - unit * LINES, <Py_ssize_t>LINES)
        transform_reals(&job, operands, points, <float*>operands[SOURCE] + first * job.held, job.held, lines, NULL)
        store_bins(<float*>operands[TARGET] + first * floats, lines, points, floats, False)
        if operands[REMAINDERS]:
            store_bins(<float*>operands[REMAINDERS] + first * floats, lines, points, floats, True)
    return 0


cdef int run_spectrogram(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Spectrogram* job = <const Spectrogram*>parameters
    cdef Point* points = <Point*>scratch
    cdef Py_ssize_t unit, channel, first, lines, index, kept = job.kept, across = divide_up(job.lines, LINES)
    cdef const float* source
    for unit in range(begin, end):
        channel, first = unit // across, unit % across * LINES
        lines = min(job.lines - first, <Py_ssize_t>LINES)
        source = <const float*>operands[SOURCE] + channel * job.samples + first * job.stride
        transform_reals(<const Fourier*>job, operands, points, source, job.stride, lines, <double*>operands[WINDOW])
        for index in range(kept):
            (<vf64*>scratch)[index] = points[index].real * points[index].real + (
                points[index].imaginary * points[index].imaginary
            )
        for index in range(0 if job.squared else kept * LINES):
            (<double*>scratch)[index] = sqrt((<double*>scratch)[index])
        store_bins(<float*>operands[TARGET] + (channel * job.lines + first) * kept, lines, points, kept, False)
    return 0


cdef int run_columns(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef Fourier job = (<const Fourier*>parameters)[0]
    cdef const int32_t* reversal = <const int32_t*>operands[REVERSAL]
    cdef Point* points = <Point*>scratch
    cdef Py_ssize_t unit, matrix, column, size, place, index, across = divide_up(job.lines, LINES)
    for unit in range(begin, end):
        matrix, column = unit // across, unit % across * LINES
        size = 8 * (job.lines - column)
        for index in range(min(job.held, job.length)):
            place = 8 * ((matrix * job.held + index) * job.lines + column)
            points[reversal[index]] = plus(
                widened(load_bytes(operands[SOURCE] + place, size)),
                widened(load_bytes(operands[REMAINDERS] + place, size))
            )
        for index in range(job.held, job.length):
            points[reversal[index]] = point(splat_f64(0), splat_f64(0))
        transform(points, job.length, <const Root*>operands[ROOTS], 1)
        for index in range(job.kept):
            place = 8 * ((matrix * job.kept + index) * job.lines + column)
            store_bytes(operands[TARGET] + place, narrow_to_complex(points[index].real, points[index].imaginary), size)
    return 0


cdef inline int cut_lines(const Fourier* job, Py_ssize_t points, Blocking* blocking) noexcept nogil:
    """Scratch holds two vectors for each point, and for one more."""
    cdef Py_ssize_t units = job.matrices * divide_up(job.lines, LINES)
    return cut(blocking, units, units * points * (4 * log2(points) + 28), 2 * (points + 1) * VECTOR_BYTES)


cdef int reshape_rows(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Fourier* job = <Fourier*>parameters
    return cut_lines(job, max(job.length // 2, 1), blocking)


cdef int reshape_columns(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Fourier* job = <Fourier*>parameters
    return cut_lines(job, job.length, blocking)


KERNELS = {
    "FourierRows": kernel(reshape_rows, run_rows, sizeof(FourierRows)),
    "Spectrogram": kernel(reshape_rows, run_spectrogram, sizeof(Spectrogram)),
    "FourierColumns": kernel(reshape_columns, run_columns, sizeof(FourierColumns)),
}
