# The Walsh-Hadamard transform, as butterflies: first among a vector's lanes, then between vectors in L1.

from libc.math cimport log2, sqrt


cdef inline vf32 lane_butterflies(vf32 x, Py_ssize_t size) noexcept nogil:
    cdef int level
    for level in range(4):
        if 1 << level < LANES and 1 << level < size:
            x = multiply_add(x, to_f32(1 - 2 * (lane_numbers() >> level & 1)), swap_lanes(x, 1 << level))
    return x


cdef inline void vector_butterflies(float* numbers, Py_ssize_t count, Py_ssize_t distance) noexcept nogil:
    cdef Py_ssize_t done = 0
    cdef vf32 a, b
    while done < count:
        a, b = load_f32(numbers + done, LANES), load_f32(numbers + done + distance, LANES)
        store_f32(numbers + done, a + b, LANES)
        store_f32(numbers + done + distance, a - b, LANES)
        done += LANES
        done += done & distance


cdef int run_hadamard(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef Py_ssize_t count, done, distance, size = (<const Hadamard*>parameters).size, left = (end - begin) * size
    cdef const float* source = <const float*>operands[SOURCE] + begin * size
    cdef float* target = <float*>operands[TARGET] + begin * size
    cdef vf32 scale = splat(1 / sqrt(size))
    while left:
        count, done, distance = min(left, max(size, <Py_ssize_t>STRIP)), 0, LANES
        while done < count:
            store_f32(
                target + done, lane_butterflies(load_f32(source + done, count - done) * scale, size), count - done
            )
            done += LANES
        while distance < size:
            vector_butterflies(target, count, distance)
            distance *= 2
        source, target, left = source + count, target + count, left - count
    return 0


cdef int reshape_hadamard(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef const Hadamard* job = <const Hadamard*>parameters
    return cut(blocking, job.count // job.size, 2 * (1 + log2(job.size)) * job.count / LANES, 0)
