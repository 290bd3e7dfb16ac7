"""Weighted sums of a table's slices: what resampling, grid sampling and the leaves of a forest come to."""

include "simd.pxi"
include "blends.signatures.pxi"


cdef inline void blend(
    const Blend* job, float* target, const float* table, const int32_t* indices, const float* weights, int vectors,
    Py_ssize_t count
) noexcept nogil:
    """Some vectors of one result, each of `count` lanes."""
    cdef vf32 sums[4]
    cdef Py_ssize_t tap
    cdef int part
    cdef float weight
    for part in range(vectors):
        sums[part] = splat(0)
    for tap in range(job.taps):
        weight = weights[tap] if weights else 1
        if <size_t><Py_ssize_t>indices[tap] < <size_t>job.bound and weight != 0:
            for part in range(vectors):
                sums[part] = multiply_add(
                    load_f32(table + indices[tap] * job.inner + part * LANES, count), splat(weight), sums[part]
                )
    for part in range(vectors):
        store_f32(target + part * LANES, sums[part], count)


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef Blend job = (<const Blend*>parameters)[0]
    cdef Py_ssize_t unit, done, first, line = begin // job.picks, pick = begin % job.picks, batch = line // job.outer
    cdef const float* table
    cdef const float* weights = NULL
    cdef const int32_t* indices
    cdef float* target
    for unit in range(begin, end):
        if pick == job.picks:
            line, pick = line + 1, 0
            batch = line // job.outer
        first, pick, done = (batch * job.picks + pick) * job.taps, pick + 1, 0
        target = <float*>operands[TARGET] + unit * job.inner
        table = <const float*>operands[SOURCE] + line * job.bound * job.inner
        indices = <const int32_t*>operands[INDICES] + first
        if operands[WEIGHTS]:
            weights = <const float*>operands[WEIGHTS] + first
        while done + 4 * LANES <= job.inner:
            blend(&job, target + done, table + done, indices, weights, 4, LANES)
            done += 4 * LANES
        while done < job.inner:
            blend(&job, target + done, table + done, indices, weights, 1, job.inner - done)
            done += LANES
    return 0


cdef int reshape(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Blend* job = <Blend*>parameters
    cdef Py_ssize_t units = job.batches * job.outer * job.picks
    return cut(blocking, units, <double>units * job.taps * (2 + 2 * divide_up(job.inner, LANES)), 0)


KERNELS = {"Blend": kernel(reshape, run, sizeof(Blend))}
