"""Kernels that rescale each row by its own statistics. The operands are the target, then the sources."""

include "simd.pxi"
include "normalization.signatures.pxi"
include "functions.pxi"
include "rows.pxi"
include "folds.pxi"
include "peaks.pxi"
include "../walk.pxi"

cdef enum:
    TOGETHER_BYTES = 12 << 10  # of the rows that go through each pass together
    SHORT_ROW = (LANES + 4) // 3
    SUMMED_PIXELS = 64  # in float32, before their sum joins the total in float64


cdef inline void shift_and_scale(
    float* target, const float* source, Py_ssize_t count, vf32 shift, vf32 scale
) noexcept nogil:
    while count >= LANES:
        store_f32(target, (load_f32(source, LANES) - shift) * scale, LANES)
        target, source, count = target + LANES, source + LANES, count - LANES
    if count:
        store_f32(target, (load_f32(source, count) - shift) * scale, count)


cdef inline vf32 gather_logits(
    float* row, const float* source, const float* mask, Py_ssize_t count, vf32 scale, Py_ssize_t in_place
) noexcept nogil:
    """Into whole vectors, but for the first `in_place`, which are a multiple of four. Returns each lane's highest."""
    cdef vf32 highests[4]
    cdef vf32 x, highest = splat(-INFINITY)
    cdef Py_ssize_t done = 0
    cdef int part
    if in_place:
        for part in range(4):
            highests[part] = highest
        while done < in_place:
            for part in range(4):
                highests[part] = maximum(highests[part], load_f32(source + done + part * LANES, LANES))
            done += 4 * LANES
        highest = maximum(maximum(highests[0], highests[1]), maximum(highests[2], highests[3]))
    while done < count:
        x = load_f32(source + done, count - done) * scale
        if mask:
            x = x + load_f32(mask + done, count - done)
        if count - done < LANES:
            x = choose(first_lanes(count - done), x, splat(-INFINITY))
        store_f32(row + done, x, LANES)
        highest = maximum(x, highest)
        done += LANES
    return highest


cdef inline vf32 exponentiate(
    float* row, const float* source, Py_ssize_t count, vf32 highest, vf32 beta, bint keeps, Py_ssize_t in_place
) noexcept nogil:
    cdef vf32 powers[4]
    cdef vf32 x, total = splat(0)
    cdef Py_ssize_t done = 0
    cdef int part
    while done < in_place:
        for part in range(4):
            powers[part] = exp2((load_f32(source + done + part * LANES, LANES) - highest) * beta)
        for part in range(4):
            store_f32(row + done + part * LANES, powers[part], LANES)
        total, done = total + (powers[0] + powers[1] + (powers[2] + powers[3])), done + 4 * LANES
    while done < count:
        x = exp2((load_f32(row + done, LANES) - highest) * beta)
        if keeps:
            store_f32(row + done, x, LANES)
        total = total + x
        done += LANES
    return total


cdef inline void softmax_rows(const Softmax* shared, Patch patch, Py_ssize_t count, float* rows) noexcept nogil:
    cdef vi32 partial[LANES]
    cdef float highest[LANES]
    cdef float factors[LANES]
    cdef vf32 totals, scale = splat(shared.scale), beta = splat(shared.beta) * splat(1.44269504)
    cdef bint masked = shared.masked, in_logarithms = shared.logarithm
    cdef Py_ssize_t row, pitch = divide_up(count, LANES) * LANES
    cdef Py_ssize_t in_place = 0 if masked or in_logarithms or shared.scale != 1 else count & -4 * LANES
    cdef float* target
    for row in range(patch.rows, LANES):
        partial[row] = as_i32(splat(1))
    for row in range(patch.rows):
        partial[row] = as_i32(gather_logits(
            rows + row * pitch, <float*>(patch.places[1] + row * patch.pitches[1]),
            <float*>(patch.places[2] + row * patch.pitches[2]) if masked else NULL, count, scale, in_place
        ))
    store(highest, fold_each(FLOAT_MAX, partial))
    for row in range(patch.rows):
        partial[row] = as_i32(exponentiate(
            rows + row * pitch, <float*>(patch.places[1] + row * patch.pitches[1]), count, splat(highest[row]), beta,
            not in_logarithms, in_place
        ))
    totals = as_f32(fold_each(FLOAT_SUM, partial))
    store_f32(factors, logarithm(totals) if in_logarithms else splat(1) / totals, LANES)
    for row in range(patch.rows):
        target = <float*>(patch.places[0] + row * patch.pitches[0])
        if in_logarithms:
            shift_and_scale(rows + row * pitch, rows + row * pitch, count, splat(highest[row]), splat(shared.beta))
            shift_and_scale(target, rows + row * pitch, count, splat(factors[row]), splat(1))
        else:
            shift_and_scale(target, rows + row * pitch, count, splat(0), splat(factors[row]))


cdef inline vf32 fold_groups(Combining how, vf32 x, vi32 first, Py_ssize_t count) noexcept nogil:
    """Each lane gets the fold of the `count` lanes from its `first` on."""
    cdef vi32 total = as_i32(pick_lanes(x, x, first))
    cdef int index
    for index in range(1, count):
        total = fold_with(how, total, as_i32(pick_lanes(x, x, first + index)))
    return as_f32(total)


cdef inline void softmax_short_rows(
    const Softmax* job, float* target, const float* source, Py_ssize_t rows, int count
) noexcept nogil:
    """Several rows share a vector."""
    cdef vf32 x, total, scale = splat(job.scale), beta = splat(job.beta) * splat(1.44269504)
    cdef vi32 first = round_to_i32(round_down((to_f32(lane_numbers()) + splat(0.5)) / splat(count))) * count
    cdef Py_ssize_t remaining = rows * count, taken = LANES // count * count
    while remaining > 0:
        x = load_f32(source, remaining) * scale
        x = exp2((x - fold_groups(FLOAT_MAX, x, first, count)) * beta)
        total = fold_groups(FLOAT_SUM, x, first, count)
        store_f32(target, x / total, remaining)  # the next rows overwrite the spare lanes
        target, source, remaining = target + taken, source + taken, remaining - taken


cdef int run_softmax(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Softmax* job = <const Softmax*>parameters
    cdef Py_ssize_t remaining, count = job.walk.extents[job.walk.rank - 1]
    cdef Patch patch
    cdef int array
    if count <= SHORT_ROW and not (job.masked or job.logarithm):
        softmax_short_rows(
            job, <float*>operands[TARGET] + begin * count, <float*>operands[SOURCE] + begin * count, end - begin, count
        )
        return 0
    while begin < end:
        patch = patch_at(&job.walk, operands, 3, begin * count, end * count)
        begin, remaining = begin + patch.rows, patch.rows
        while remaining:
            patch.rows = min(remaining, job.together)
            if count < LANES:
                softmax_rows(job, patch, count & (LANES - 1), <float*>scratch)  # the compiler drops the loops
            else:
                softmax_rows(job, patch, count, <float*>scratch)
            remaining -= patch.rows
            for array in range(3):
                patch.places[array] += patch.rows * patch.pitches[array]
    return 0


cdef int reshape_softmax(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Softmax* job = <Softmax*>parameters
    cdef Py_ssize_t count = job.walk.extents[job.walk.rank - 1], rows = walk_length(&job.walk) // count
    cdef Py_ssize_t row_bytes = round_up(4 * count, VECTOR_BYTES)
    job.together = min(max(TOGETHER_BYTES // row_bytes, 1), <Py_ssize_t>LANES)
    return cut(blocking, rows, rows * (14.0 * count / LANES + 20), job.together * row_bytes)


cdef inline void row_statistics(
    const Normalization* job, const float* source, Py_ssize_t rows, float* means, float* factors
) noexcept nogil:
    """Of up to LANES rows, which share the shuffles, the root and the division."""
    cdef vi32 partial[LANES]
    cdef vf32 spread
    cdef Py_ssize_t row, count = job.count
    for row in range(LANES):
        partial[row] = as_i32(splat(0))
    if job.centers:
        for row in range(rows):
            partial[row] = fold_row(FLOAT_SUM, source + row * count, count, False, splat(0))
    store_f32(means, as_f32(fold_each(FLOAT_SUM, partial)) / splat(count), LANES)
    for row in range(rows):
        partial[row] = fold_row(FLOAT_SUM, source + row * count, count, True, splat(means[row]))
    spread = as_f32(fold_each(FLOAT_SUM, partial)) * splat(job.scale) + splat(job.epsilon)
    store_f32(factors, splat(1) / square_root(maximum(splat(job.least), spread)), LANES)


cdef inline void normalize_row(
    float* target, const float* source, const float* gamma, const float* beta, Py_ssize_t count, vf32 mean, vf32 factor
) noexcept nogil:
    cdef Py_ssize_t done = 0
    cdef vf32 x
    while done + LANES <= count:
        x = (load_f32(source + done, LANES) - mean) * factor
        store_f32(target + done, x * load_f32(gamma + done, LANES) + load_f32(beta + done, LANES), LANES)
        done += LANES
    count -= done
    if count:
        x = (load_f32(source + done, count) - mean) * factor
        store_f32(target + done, x * load_f32(gamma + done, count) + load_f32(beta + done, count), count)


cdef int run_normalization(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef Normalization job = (<const Normalization*>parameters)[0]
    cdef Py_ssize_t row, rows, together = min(max(TOGETHER_BYTES // (4 * job.count), 1), <Py_ssize_t>LANES)
    cdef const float* source = <const float*>operands[SOURCE] + begin * job.count
    cdef float* target = <float*>operands[TARGET] + begin * job.count
    cdef float means[LANES]
    cdef float factors[LANES]
    while begin < end:
        rows = min(together, end - begin)
        row_statistics(&job, source, rows, means, factors)
        for row in range(rows):
            if job.affine:
                normalize_row(
                    target, source, <const float*>operands[GAMMA], <const float*>operands[BETA], job.count,
                    splat(means[row]), splat(factors[row])
                )
            else:
                shift_and_scale(target, source, job.count, splat(means[row]), splat(factors[row]))
            source, target = source + job.count, target + job.count
        begin += rows
    return 0


cdef int reshape_normalization(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Normalization* job = <Normalization*>parameters
    job.scale = 1.0 / job.count if job.averages else 1
    return cut(blocking, job.outer, 6.0 * job.outer * job.count / LANES, 0)


cdef inline vf32 column_sum(
    const float* source, Py_ssize_t pixels, Py_ssize_t pitch, Py_ssize_t lanes, bint squares, vf32 center
) noexcept nogil:
    cdef vf32 x, y, even = splat(0), odd = splat(0)
    while pixels > 1:
        x, y = load_f32(source, lanes) - center, load_f32(source + pitch, lanes) - center
        even, odd = even + (x * x if squares else x), odd + (y * y if squares else y)
        source, pixels = source + 2 * pitch, pixels - 2
    if pixels:
        x = load_f32(source, lanes) - center
        even = even + (x * x if squares else x)
    return even + odd


cdef inline void group_means(
    const GroupNormalization* job, const float* source, Py_ssize_t channels, bint squares, const float* centers,
    double* totals, float* means
) noexcept nogil:
    """Each channel gets its group's mean distance from `centers`, or the mean of its square."""
    cdef float sums[LANES]
    cdef Py_ssize_t block, first, channel, pixels, lanes, group
    cdef double total
    for channel in range(round_up(channels, LANES)):
        totals[channel] = 0
    for block in range(divide_up(job.count, SUMMED_PIXELS)):
        pixels, first = min(job.count - block * SUMMED_PIXELS, <Py_ssize_t>SUMMED_PIXELS), 0
        while first < channels:
            lanes = channels - first
            store_f32(
                sums, column_sum(source + first, pixels, job.inner, lanes, squares, load_f32(centers + first, lanes)),
                LANES
            )
            for channel in range(LANES):
                totals[first + channel] += sums[channel]
            first += LANES
        source += pixels * job.inner
    for group in range(channels // job.width):
        total = 0
        for channel in range(group * job.width, (group + 1) * job.width):
            total += totals[channel]
        for channel in range(group * job.width, (group + 1) * job.width):
            means[channel] = total / (job.count * job.width)


cdef int run_group_normalization(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef GroupNormalization job = (<const GroupNormalization*>parameters)[0]
    cdef Py_ssize_t unit, first, channels, done, lanes, _pixel
    cdef Py_ssize_t spans = divide_up(job.inner, job.span), room = round_up(job.span, LANES)
    cdef double* totals = <double*>scratch
    cdef float* means = <float*>(totals + room)
    cdef float* factors = means + room
    cdef const float* source
    cdef float* beta = factors + room
    cdef float* target
    cdef vf32 x, gamma = splat(1)
    for unit in range(begin, end):
        first = unit % spans * job.span
        channels = min(job.span, job.inner - first)
        source = <const float*>operands[SOURCE] + unit // spans * job.count * job.inner + first
        target = <float*>operands[TARGET] + unit // spans * job.count * job.inner + first
        for done in range(room):
            means[done] = factors[done] = beta[done] = 0
        if job.centers:
            group_means(&job, source, channels, False, factors, totals, means)
        group_means(&job, source, channels, True, means, totals, factors)
        done = 0
        while done < channels:
            if job.affine:
                gamma = load_f32(<float*>operands[GAMMA] + first + done, channels - done)
                store_f32(beta + done, load_f32(<float*>operands[BETA] + first + done, channels - done), LANES)
            store_f32(factors + done, gamma / square_root(load_f32(factors + done, LANES) + splat(job.epsilon)), LANES)
            done += LANES
        for _pixel in range(job.count):
            done = 0
            while done < channels:
                lanes = channels - done
                x = load_f32(source + done, lanes) - load_f32(means + done, LANES)
                x = x * load_f32(factors + done, LANES) + load_f32(beta + done, LANES)
                store_f32(target + done, minimum(splat(job.highest), maximum(splat(job.lowest), x)), lanes)
                done += LANES
            source, target = source + job.inner, target + job.inner
    return 0


cdef int reshape_group_normalization(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef GroupNormalization* job = <GroupNormalization*>parameters
    cdef double work = 8.0 * job.outer * job.count * job.inner / LANES
    return cut(blocking, job.outer * divide_up(job.inner, job.span), work, 20 * round_up(job.span, LANES))


include "row_quantization.pxi"


KERNELS = {
    "Softmax": kernel(reshape_softmax, run_softmax, sizeof(Softmax)),
    "Normalization": kernel(reshape_normalization, run_normalization, sizeof(Normalization)),
    "GroupNormalization": kernel(reshape_group_normalization, run_group_normalization, sizeof(GroupNormalization)),
    "RowQuantization": kernel(reshape_row_quantization, run_row_quantization, sizeof(RowQuantization)),
}
