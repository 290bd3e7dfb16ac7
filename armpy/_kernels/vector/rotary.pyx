"""Rotary position embeddings: each element of a row's first half turns with its partner in the second."""

include "simd.pxi"
include "rotary.signatures.pxi"
include "../walk.pxi"


cdef inline void turn(const Rotary* job, char** places, Py_ssize_t done, Py_ssize_t count) noexcept nogil:
    cdef vf32 halves[2]
    cdef vf32 cosine, sine
    cdef int half
    for half in range(2):
        halves[half] = load_f32(places[SOURCE] + half * job.second_halves[SOURCE] + 4 * done, count)
    for half in range(2):
        cosine = load_f32(places[COSINES] + half * job.second_halves[COSINES] + 4 * done, count)
        sine = load_f32(places[SINES] + half * job.second_halves[SINES] + 4 * done, count)
        store_f32(
            places[TARGET] + half * job.second_halves[TARGET] + 4 * done,
            multiply_add(
                halves[half], cosine * splat(job.factors[2 * half]),
                halves[1 - half] * (sine * splat(job.factors[2 * half + 1]))
            ),
            count
        )


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Rotary* job = <const Rotary*>parameters
    cdef Py_ssize_t row, column, done, last = job.walk.rank - 1
    cdef char* places[4]
    cdef Patch patch
    cdef int array
    while begin < end:
        patch = patch_at(&job.walk, operands, 4, begin, end)
        for row in range(patch.rows):
            for column in range(patch.columns):
                for array in range(4):
                    places[array] = patch.places[array] + row * patch.pitches[array]
                    places[array] += column * job.walk.strides[array][last]
                done = 0
                while done < job.count:
                    turn(job, places, done, job.count - done)
                    done += LANES
        begin += patch.rows * patch.columns
    return 0


cdef int reshape(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Rotary* job = <Rotary*>parameters
    return cut(blocking, walk_length(&job.walk), walk_length(&job.walk) * (10.0 * job.count / LANES + 8), 0)


KERNELS = {"Rotary": kernel(reshape, run, sizeof(Rotary))}
