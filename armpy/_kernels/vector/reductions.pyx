"""Kernels that combine the elements along an axis. The operands are the target, then the sources."""

include "simd.pxi"
include "functions.pxi"
include "rows.pxi"
include "../walk.pxi"

cdef enum:
    STRIP_VECTORS = 8
    ROWS_IN_INT16 = 128

cdef struct Reduction:
    # The source is [outer][count][inner]. It holds floats, or bytes in rows shorter than 2**23.
    Py_ssize_t count, inner, source_bytes
    Fold fold
    Element source
    int zero  # what a sum takes from each byte
    Affine target

cdef struct Search:
    Py_ssize_t count, inner
    Element source
    float sign  # -1 to find the lowest
    bint wide_indices

cdef struct Softmax:
    Walk walk  # over the target, the source and a mask to add
    float scale, beta
    bint masked, logarithm

cdef struct Normalization:
    Py_ssize_t count
    bint centers  # subtract the mean first
    float scale, epsilon, least  # divide by sqrt(max(scale * sum of squares + epsilon, least))


cdef inline vf32 fold_with(Fold fold, vf32 total, vf32 x) noexcept nogil:
    if fold == MAX or fold == MIN:
        return choose(equal(total, total), maximum(total, x) if fold == MAX else minimum(total, x), total)
    return total + x if fold == SUM else total * x


cdef inline vf32 neutral(Fold fold) noexcept nogil:
    return splat(0 if fold == SUM else 1 if fold == PRODUCT else -INFINITY if fold == MAX else INFINITY)


cdef inline vf32 fold_lanes(Fold fold, vf32 x) noexcept nogil:
    """Every lane gets the result."""
    cdef int level
    for level in range(4):
        if 1 << level < LANES:
            x = fold_with(fold, x, swap_lanes(x, 1 << level))
    return x


cdef inline vf32 load_padded(const float* place, Py_ssize_t count, vf32 padding) noexcept nogil:
    return load_f32(place, LANES) if count >= LANES else choose(first_lanes(count), load_f32(place, count), padding)


cdef inline vf32 fold_row(Fold fold, const float* row, Py_ssize_t count, bint squares, vf32 center) noexcept nogil:
    """Fold a row, or the squares of its distances from `center`."""
    cdef vf32 totals[4]
    cdef vf32 x, padding = center if squares else neutral(fold)
    cdef int part
    for part in range(4):
        totals[part] = neutral(fold)
    while count >= 4 * LANES:
        for part in range(4):
            x = load_f32(row + part * LANES, LANES)
            totals[part] = fold_with(fold, totals[part], (x - center) * (x - center) if squares else x)
        row, count = row + 4 * LANES, count - 4 * LANES
    while count > 0:
        x = load_padded(row, count, padding)
        totals[0] = fold_with(fold, totals[0], (x - center) * (x - center) if squares else x)
        row, count = row + LANES, count - LANES
    x = fold_with(fold, fold_with(fold, totals[0], totals[1]), fold_with(fold, totals[2], totals[3]))
    return fold_lanes(fold, x)


cdef inline void fold_columns(
    Fold fold, int vectors, float* target, const float* source, Py_ssize_t count, Py_ssize_t pitch, Py_ssize_t lanes
) noexcept nogil:
    cdef vf32 totals[STRIP_VECTORS]
    cdef Py_ssize_t row
    cdef int part
    for part in range(vectors):
        totals[part] = neutral(fold)
    for row in range(count):
        for part in range(vectors):
            totals[part] = fold_with(fold, totals[part], load_f32(source + row * pitch + part * LANES, lanes))
    for part in range(vectors):
        store_f32(target + part * LANES, totals[part], LANES)


cdef inline void sum_byte_columns(
    bint is_signed, int vectors, const Reduction* job, float* target, const char* source, const char* end
) noexcept nogil:
    cdef vi16 totals[STRIP_VECTORS]
    cdef int16_t partial[STRIP_VECTORS * LANES]
    cdef vi32 short_row
    cdef const char* place
    cdef Py_ssize_t _row, rows, count = job.count, pitch = job.inner
    cdef int part
    memset(target, 0, 2 * vectors * VECTOR_BYTES)
    while count:
        rows = min(count, <Py_ssize_t>ROWS_IN_INT16)
        for part in range(vectors):
            totals[part] = splat_i16(-job.zero * rows)
        for _row in range(rows):
            for part in range(vectors):
                place = source + part * 2 * LANES
                if vectors == 1 and unlikely(end - place < 2 * LANES):
                    short_row, place = load_bytes(place, end - place), <const char*>&short_row
                totals[part] = totals[part] + (load_i8_as_i16(place) if is_signed else load_u8_as_i16(place))
            source += pitch
        for part in range(vectors):
            store(partial + part * 2 * LANES, pairs_as_i32(totals[part]))
        for part in range(2 * vectors):
            store_f32(
                target + part * LANES,
                load_f32(target + part * LANES, LANES) + to_f32(load_i16(partial + part * LANES, LANES)), LANES
            )
        count -= rows


cdef inline int byte_flip(Fold fold, Element element) noexcept nogil:
    """What makes bytes ready for `fold_bytes`, which takes signed maxima and the sums that `dot_quads` can."""
    if fold == SUM:
        return 128 if (element == INT8) != (HAS_QUADS and SIGNED_QUAD_INPUTS) else 0
    return (128 if element == UINT8 else 0) ^ (255 if fold == MIN else 0)


cdef inline vi32 fold_bytes(bint sums, vi32 total, vi32 x) noexcept nogil:
    cdef vi32 even = splat_i32(0x00FF00FF)
    if not sums:
        return maximum_i8(total, x)
    if HAS_QUADS:
        return dot_quads(total, x, splat_byte(1))
    return dot_pairs(total, (x & even) + (x >> 8 & even), splat_i32(0x00010001))


cdef inline void fold_byte_rows(
    bint sums, const Reduction* job, float* target, const char* source, Py_ssize_t rows, const char* end
) noexcept nogil:
    """The last vector of a row runs on into the next, and is masked."""
    cdef Py_ssize_t row, done, count = job.count, last = (count - 1) // VECTOR_BYTES * VECTOR_BYTES
    cdef int level, flipped = byte_flip(job.fold, job.source)
    cdef vi32 total, other, flip = splat_byte(flipped), nothing = splat_byte(0 if sums else -128), ones = splat_byte(-1)
    cdef vi32 kept = load_bytes(&ones, count - last)
    cdef int excess = (job.zero + (flipped if job.source == INT8 else -flipped)) * count if sums else 0
    for row in range(rows):
        other = (load_bytes(source + last, end - source - last) ^ flip) & kept | nothing & ~kept
        total, other, done = fold_bytes(sums, nothing, other), nothing, 0
        while done + VECTOR_BYTES < last:
            total = fold_bytes(sums, total, load(source + done) ^ flip)
            other = fold_bytes(sums, other, load(source + done + VECTOR_BYTES) ^ flip)
            done += 2 * VECTOR_BYTES
        if done < last:
            other = fold_bytes(sums, other, load(source + done) ^ flip)
        total = total + other if sums else maximum_i8(total, other)
        for level in range(4):
            if 1 << level < LANES:
                other = as_i32(swap_lanes(as_f32(total), 1 << level))
                total = total + other if sums else maximum_i8(total, other)
        if not sums:
            total = maximum_i8(total, total << 16)
            total = maximum_i8(total, total << 8) ^ flip
            total = total >> 24 if job.source == INT8 else byte_of_lanes(total, 3)
        target[row] = first_lane(to_f32(total - splat_i32(excess)))
        source += count


cdef inline void extreme_byte_columns(
    int vectors, const Reduction* job, float* target, const char* source, const char* end
) noexcept nogil:
    cdef vi32 best[2]
    cdef vi32 x, flip = splat_byte(byte_flip(job.fold, job.source))
    cdef Py_ssize_t _row, pitch = job.inner
    cdef int part
    best[0] = best[1] = splat_byte(-128)
    for _row in range(job.count):
        for part in range(vectors):
            x = load_bytes(source + part * VECTOR_BYTES, end - source - part * VECTOR_BYTES)
            best[part] = maximum_i8(best[part], x ^ flip)
        source += pitch
    best[0], best[1] = best[0] ^ flip, best[1] ^ flip
    read_run(job.source, target, <const char*>best, vectors * VECTOR_BYTES, 0, 1)


cdef inline void fold_strip(
    Fold fold, Element element, const Reduction* job, float* strip, const char* source, Py_ssize_t width,
    const char* end
) noexcept nogil:
    """Bytes are read in whole vectors, past the width, up to the source's `end`."""
    cdef Py_ssize_t done = 0, count = job.count, pitch = job.inner
    if element != FLOAT32 and fold != SUM:
        if width > VECTOR_BYTES:
            extreme_byte_columns(2, job, strip, source, end)
        else:
            extreme_byte_columns(1, job, strip, source, end)
    elif width == STRIP_VECTORS * LANES and element == FLOAT32:
        fold_columns(fold, STRIP_VECTORS, strip, <const float*>source, count, pitch, LANES)
    elif width == STRIP_VECTORS * LANES:
        sum_byte_columns(element == INT8, STRIP_VECTORS // 2, job, strip, source, end)
    else:
        while done < width:
            if element == FLOAT32:
                fold_columns(fold, 1, strip + done, <const float*>source + done, count, pitch, width - done)
                done += LANES
            else:
                sum_byte_columns(element == INT8, 1, job, strip + done, source + done, end)
                done += 2 * LANES


cdef inline void reduce_range(
    Fold fold, Element element, const Reduction* job, char** operands, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    cdef float strip[STRIP_VECTORS * LANES]
    cdef Py_ssize_t outer, column, width, index, count = job.count, inner = job.inner
    cdef const char* source
    cdef const char* source_end = operands[1] + job.source_bytes
    while begin < end:
        outer, column, width = begin // inner, begin % inner, min(end - begin, STRIP_VECTORS * LANES)
        source = operands[1] + (outer * count * inner + column) * element_bytes(element)
        if inner == 1 and element == FLOAT32:
            for index in range(width):
                strip[index] = first_lane(fold_row(fold, <const float*>source + index * count, count, False, splat(0)))
        elif inner == 1:
            fold_byte_rows(fold == SUM, job, strip, source, width, source_end)
        else:
            width = min(width, inner - column)
            fold_strip(fold, element, job, strip, source, width, source_end)
        write_run(&job.target, operands[0] + begin * element_bytes(job.target.element), strip, width)
        begin += width


cdef int run_reduction(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef const Reduction* job = <const Reduction*>parameters
    if job.source != FLOAT32 and job.fold != SUM:  # the job says which extreme, and of which type of byte
        reduce_range(MAX, INT8, job, operands, begin, end)
    elif job.source == INT8:
        reduce_range(SUM, INT8, job, operands, begin, end)
    elif job.source == UINT8:
        reduce_range(SUM, UINT8, job, operands, begin, end)
    elif job.fold == SUM:
        reduce_range(SUM, FLOAT32, job, operands, begin, end)
    else:
        reduce_range(job.fold, FLOAT32, job, operands, begin, end)
    return 0


def reduction(Reduction parameters):
    """A unit is an element of the target."""
    return kernel(run_reduction, &parameters, sizeof(parameters))


cdef inline void search_range(
    Element element, const Search* job, char** operands, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t count = job.count, inner = job.inner, size = element_bytes(element), width, index, lanes
    cdef vf32 best, found, x, position, sign = splat(job.sign)
    cdef vi32 better
    cdef float places[LANES]
    cdef const char* source
    while begin < end:
        best, found, index = splat(-INFINITY), splat(0), 0
        if inner == 1:
            source, width, position = operands[1] + begin * count * size, 1, to_f32(lane_numbers())
            lanes = min(count, <Py_ssize_t>LANES)
            while index < count:
                index = min(index, count - lanes)
                x = load_real(element, source + index * size, lanes) * sign
                better = less(best, x) & first_lanes(lanes)
                best, found = choose(better, x, best), choose(better, position + splat(index), found)
                index += LANES
            found = fold_lanes(MIN, choose(equal(best, fold_lanes(MAX, best)), found, splat(count - 1)))
        else:
            source = operands[1] + (begin // inner * count * inner + begin % inner) * size
            width = min(end - begin, inner - begin % inner, <Py_ssize_t>LANES)
            for index in range(count):
                x = load_real(element, source + index * inner * size, width) * sign
                best, found = keep_highest(x, best), choose(less(best, x), splat(index), found)
        store_f32(places, found, LANES)
        for index in range(width):
            if job.wide_indices:
                (<int64_t*>operands[0])[begin + index] = <int64_t>places[index]
            else:
                (<int32_t*>operands[0])[begin + index] = <int32_t>places[index]
        begin += width


cdef int run_search(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Search* job = <const Search*>parameters
    if job.source == INT8:
        search_range(INT8, job, operands, begin, end)
    elif job.source == UINT8:
        search_range(UINT8, job, operands, begin, end)
    else:
        search_range(job.source, job, operands, begin, end)
    return 0


def search(Search parameters):
    """The index of the first highest element, along an axis shorter than 2**24. A unit is an element of the target."""
    return kernel(run_search, &parameters, sizeof(parameters))


cdef inline void shift_and_scale(
    float* target, const float* source, Py_ssize_t count, vf32 shift, vf32 scale
) noexcept nogil:
    while count > 0:
        store_f32(target, (load_f32(source, count) - shift) * scale, count)
        target, source, count = target + LANES, source + LANES, count - LANES


cdef inline void softmax_row(
    const Softmax* job, float* target, const float* source, const float* mask, Py_ssize_t count, float* row
) noexcept nogil:
    """`row` is scratch, so that every pass but the first and last works on whole vectors."""
    cdef vf32 x, highest = splat(-INFINITY), total = splat(0), scale = splat(job.scale)
    cdef vf32 beta = splat(job.beta) * splat(1.44269504)
    cdef Py_ssize_t done = 0
    while done < count:
        x = load_f32(source + done, count - done) * scale
        if mask:
            x = x + load_f32(mask + done, count - done)
        if count - done < LANES:
            x = choose(first_lanes(count - done), x, splat(-INFINITY))
        store_f32(row + done, x, LANES)
        highest = maximum(x, highest)
        done += LANES
    highest, done = fold_lanes(MAX, highest), 0
    while done < count:
        x = exp2((load_f32(row + done, LANES) - highest) * beta)
        if not job.logarithm:
            store_f32(row + done, x, LANES)
        total = total + x
        done += LANES
    total = fold_lanes(SUM, total)
    if job.logarithm:
        shift_and_scale(row, row, count, highest, splat(job.beta))
        shift_and_scale(target, row, count, logarithm(total), splat(1))
    else:
        shift_and_scale(target, row, count, splat(0), splat(1) / total)


cdef int run_softmax(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Softmax* job = <const Softmax*>parameters
    cdef Py_ssize_t row, count = job.walk.extents[job.walk.rank - 1]
    cdef Patch patch
    while begin < end:
        patch = patch_at(&job.walk, operands, 3, begin * count, end * count)
        for row in range(patch.rows):
            softmax_row(
                job, <float*>(patch.places[0] + row * patch.pitches[0]),
                <float*>(patch.places[1] + row * patch.pitches[1]),
                <float*>(patch.places[2] + row * patch.pitches[2]) if job.masked else NULL, count, <float*>scratch
            )
        begin += patch.rows
    return 0


def softmax(extents, strides, float scale, float beta, bint masked, bint logarithm):
    """Of beta * (scale * source + mask), with beta positive. A unit is a row, and scratch holds one."""
    cdef Softmax parameters = Softmax(make_walk(extents, strides), scale, beta, masked, logarithm)
    return kernel(run_softmax, &parameters, sizeof(parameters))


cdef int run_normalization(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef Normalization job = (<const Normalization*>parameters)[0]
    cdef Py_ssize_t row
    cdef const float* source
    cdef vf32 mean = splat(0), spread
    for row in range(begin, end):
        source = <const float*>operands[1] + row * job.count
        if job.centers:
            mean = fold_row(SUM, source, job.count, False, mean) / splat(job.count)
        spread = fold_row(SUM, source, job.count, True, mean) * splat(job.scale) + splat(job.epsilon)
        spread = square_root(maximum(splat(job.least), spread))
        shift_and_scale(<float*>operands[0] + row * job.count, source, job.count, mean, splat(1) / spread)
    return 0


def normalization(Normalization parameters):
    """A unit is a row."""
    return kernel(run_normalization, &parameters, sizeof(parameters))


cdef struct RowQuantization:
    Py_ssize_t count
    Element element


cdef int run_row_quantization(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef const RowQuantization* job = <const RowQuantization*>parameters
    cdef Py_ssize_t row, done, count = job.count
    cdef const float* source
    cdef float* encodings = <float*>operands[2]
    cdef float low, scale, zero_point
    cdef vf32 x, y, lowest, highest, poison
    cdef Affine affine
    for row in range(begin, end):
        source, poison, done = <const float*>operands[1] + row * count, splat(0), 0
        lowest = highest = splat(0)
        while done < count:
            x = load_f32(source + done, count - done)
            y = load_f32(source + done + LANES, max(count - done - LANES, 0))
            lowest, highest = minimum(minimum(x, y), lowest), maximum(maximum(x, y), highest)
            poison = as_f32(as_i32(poison) | ~equal(x + y, x + y))  # all bits set is a NaN
            done += 2 * LANES
        low = first_lane(fold_lanes(MIN, lowest))
        scale = (first_lane(fold_lanes(MAX, highest + poison)) - low) / 255 + <float>1e-37
        zero_point = (<int>(<float>0.5 - low / scale) if scale < INFINITY else 0) - (128 if job.element == INT8 else 0)
        affine = Affine(job.element, 1 / scale, zero_point)
        write_run(&affine, operands[0] + row * count, source, count)
        encodings[2 * row], (<int32_t*>encodings)[2 * row + 1] = scale, <int32_t>zero_point
    return 0


def row_quantization(RowQuantization parameters):
    """Bytes that span each row's own range. The third operand gets each row's scale and zero point. A unit is a row."""
    return kernel(run_row_quantization, &parameters, sizeof(parameters))
