"""Rotary position embeddings: each element turns with its partner in the row's other half, or with its neighbour."""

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


cdef inline vf32 table_entries(
    const Rotary* job, char** places, int table, Py_ssize_t done, Py_ssize_t count
) noexcept nogil:
    """For a vector of pairs."""
    if job.second_halves[table]:
        return load_f32(places[table] + 8 * done, 2 * count)
    cdef vf32 entries = load_f32(places[table] + 4 * done, count)
    return pick_lanes(entries, entries, lane_numbers() >> 1)


cdef inline void turn_pairs(const Rotary* job, char** places, Py_ssize_t done, Py_ssize_t count) noexcept nogil:
    cdef vi32 is_y = -(lane_numbers() & 1)
    cdef vf32 pairs = load_f32(places[SOURCE] + 8 * done, 2 * count)
    cdef vf32 cosine = table_entries(job, places, COSINES, done, count)
    cdef vf32 sine = table_entries(job, places, SINES, done, count)
    cosine *= choose(is_y, splat(job.factors[2]), splat(job.factors[0]))
    sine *= choose(is_y, splat(job.factors[3]), splat(job.factors[1]))
    store_f32(places[TARGET] + 8 * done, multiply_add(pairs, cosine, swap_lanes(pairs, 1) * sine), 2 * count)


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
                    if job.interleaved:
                        turn_pairs(job, places, done, job.count - done)
                        done += LANES // 2
                    else:
                        turn(job, places, done, job.count - done)
                        done += LANES
        begin += patch.rows * patch.columns
    return 0


cdef int reshape(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Rotary* job = <Rotary*>parameters
    return cut(blocking, walk_length(&job.walk), walk_length(&job.walk) * (10.0 * job.count / LANES + 8), 0)


KERNELS = {"Rotary": kernel(reshape, run, sizeof(Rotary))}
