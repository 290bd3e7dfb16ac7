"""Fourier transforms whose length is a power of two. Each lane takes a line of its own, so nothing is shuffled."""

include "simd.pxi"

cdef struct Fourier:
    # The source is [line / inner][held][inner] and the target [line / inner][kept][inner], of complex numbers.
    Py_ssize_t lines, inner, length, held, kept
    bint real_source


cdef inline void butterflies(float* points, const float* roots, Py_ssize_t length) noexcept nogil:
    """A point is a vector of real parts, then one of imaginary parts. They start in bit-reversed order."""
    cdef Py_ssize_t half = 1, turn, group, groups
    cdef vf32 cosine, sine, real, imaginary, turned_real, turned_imaginary
    cdef float* a
    cdef float* b
    while half < length:
        groups = length // (2 * half)
        for turn in range(half):
            cosine, sine = splat(roots[2 * turn * groups]), splat(roots[2 * turn * groups + 1])
            for group in range(groups):
                a = points + (2 * half * group + turn) * 2 * LANES
                b = a + half * 2 * LANES
                real, imaginary = load_f32(b, LANES), load_f32(b + LANES, LANES)
                turned_real, turned_imaginary = real * cosine - imaginary * sine, real * sine + imaginary * cosine
                real, imaginary = load_f32(a, LANES), load_f32(a + LANES, LANES)
                store_f32(a, real + turned_real, LANES)
                store_f32(a + LANES, imaginary + turned_imaginary, LANES)
                store_f32(b, real - turned_real, LANES)
                store_f32(b + LANES, imaginary - turned_imaginary, LANES)
        half *= 2


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef Fourier job = (<const Fourier*>parameters)[0]
    cdef const int32_t* reversal = <const int32_t*>operands[3]
    cdef float* points = <float*>scratch
    cdef const float* source
    cdef float* target
    cdef Py_ssize_t unit, lane, lanes, line, index, parts = 1 if job.real_source else 2
    for unit in range(begin, end):
        lanes = min(job.lines - unit * LANES, <Py_ssize_t>LANES)
        memset(points, 0, 2 * VECTOR_BYTES * job.length)
        for lane in range(lanes):
            line = unit * LANES + lane
            source = <const float*>operands[1] + parts * (line // job.inner * job.held * job.inner + line % job.inner)
            for index in range(min(job.held, job.length)):
                points[reversal[index] * 2 * LANES + lane] = source[parts * index * job.inner]
                if not job.real_source:
                    points[(reversal[index] * 2 + 1) * LANES + lane] = source[2 * index * job.inner + 1]
        butterflies(points, <const float*>operands[2], job.length)
        for lane in range(lanes):
            line = unit * LANES + lane
            target = <float*>operands[0] + 2 * (line // job.inner * job.kept * job.inner + line % job.inner)
            for index in range(job.kept):
                target[2 * index * job.inner] = points[index * 2 * LANES + lane]
                target[2 * index * job.inner + 1] = points[(index * 2 + 1) * LANES + lane]
    return 0


def transform(Fourier parameters):
    """Operands: target, source, the roots of unity, the bit reversal. A unit is a vector of lines."""
    return kernel(run, &parameters, sizeof(parameters))
