# Folding rows of floats into the rows of a table that indices name.

ctypedef FloatScatter Scattering

include "../picks.pxi"


cdef inline void fold_into(Combining how, float* target, const float* source, Py_ssize_t count) noexcept nogil:
    cdef vi32 folded = fold_with(how, as_i32(load_f32(target, count)), as_i32(load_f32(source, count)))
    store_f32(target, as_f32(folded), count)


cdef inline int scatter_rows(
    Combining how, const FloatScatter* shared, char** operands, Py_ssize_t depth, Py_ssize_t run
) noexcept nogil:
    cdef FloatScatter job = shared[0]
    cdef float* table = <float*>operands[TARGET]
    cdef const float* updates = <const float*>operands[SOURCE]
    cdef const char* rows = operands[ROWS]
    cdef const char* indices = operands[INDICES]
    cdef float* target
    cdef const float* source
    cdef Py_ssize_t pick, row, place, left
    for pick in range(job.picks):
        row, place = source_row(&job, rows, pick), target_row(&job, indices, depth, pick)
        if unlikely(row < 0 or place < 0):
            if row == STRAY or place == STRAY:
                return 1
            continue
        target, source, left = table + place * run, updates + row * run, run
        while left >= LANES:
            fold_into(how, target, source, LANES)
            target, source, left = target + LANES, source + LANES, left - LANES
        if left >= LANES // 2:
            fold_into(how, target, source, left)
            continue
        while left:  # a masked store would stall the next load from the same row, or from one beside it
            left -= 1
            target[left] = (
                target[left] + source[left] if how == FLOAT_SUM
                else first_lane(as_f32(fold_with(how, as_i32(splat(target[left])), as_i32(splat(source[left])))))
            )
    return 0


cdef int run_scatter(const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* ___) noexcept nogil:
    cdef const FloatScatter* job = <const FloatScatter*>parameters
    if job.fold == MAX:
        return scatter_rows(FLOAT_MAX, job, operands, job.depth, job.run)
    if job.fold == MIN:
        return scatter_rows(FLOAT_MIN, job, operands, job.depth, job.run)
    if job.fold == PRODUCT:
        return scatter_rows(FLOAT_PRODUCT, job, operands, job.depth, job.run)
    if job.depth != 1:
        return scatter_rows(FLOAT_SUM, job, operands, job.depth, job.run)
    if job.run == 1:
        return scatter_rows(FLOAT_SUM, job, operands, 1, 1)
    return scatter_rows(FLOAT_SUM, job, operands, 1, job.run)


cdef int reshape_scatter(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef FloatScatter* job = <FloatScatter*>parameters
    return cut(blocking, 1, job.picks * (8 + 3.0 * job.run / LANES), 0)
