"""Kernels that reduce an axis to one element, or rows to segments. The operands are the target, then the source."""

include "simd.pxi"
include "reductions.signatures.pxi"
include "functions.pxi"
include "rows.pxi"
include "folds.pxi"
include "float_scatter.pxi"

cdef enum:
    STRIP_VECTORS = 128  # of floats, which wait in L1
    NARROW_VECTORS = 8  # shorter rows are taken several at a time
    FEW_ROWS = 16
    STREAMS = 4  # rows that are read side by side
    SUMMED_ROWS = 64  # of bytes, where they are short enough to stay in L1
    KEYED_PLACES = 1 << 14  # times a byte, it is exact for `round_to_i32`

cdef struct Columns:
    char* totals  # floats, or for BYTE_MAX flipped bytes
    const char* end  # of the source: loads run on past a row, but not past this
    int flip, zero

cdef inline int byte_flip(Fold fold, Element element) noexcept nogil:
    """What makes bytes ready for signed maxima, or for the sums of `add_bytes`."""
    if fold == SUM:
        return 128 if (element == INT8) != (HAS_DOT_I8 and SIGNED_DOT_I8) else 0
    return (128 if element == UINT8 else 0) ^ (255 if fold == MIN else 0)


cdef inline vi32 fold_bytes(Combining how, vi32 total, vi32 x) noexcept nogil:
    return maximum_i8(total, x) if how == BYTE_MAX else add_bytes(total, x)


cdef inline vi32 fold_byte_row(
    Combining how, const char* row, Py_ssize_t count, const char* end, vi32 flip, vi32 kept
) noexcept nogil:
    """The last vector runs on into the next row, and is masked by `kept`."""
    cdef Py_ssize_t done = 0, last = (count - 1) // VECTOR_BYTES * VECTOR_BYTES
    cdef vi32 other = (load_bytes(row + last, end - row - last) ^ flip) & kept | neutral(how) & ~kept
    cdef vi32 total = fold_bytes(how, neutral(how), other)
    other = neutral(how)
    while done + VECTOR_BYTES < last:
        total = fold_bytes(how, total, load(row + done) ^ flip)
        other = fold_bytes(how, other, load(row + done + VECTOR_BYTES) ^ flip)
        done += 2 * VECTOR_BYTES
    if done < last:
        other = fold_bytes(how, other, load(row + done) ^ flip)
    return fold_with(how, total, other)


cdef inline vi32 fold_short_rows(Combining how, const float* source, Py_ssize_t count) noexcept nogil:
    """A row for each lane. Each load runs on into the next rows."""
    cdef vi32 rows[LANES]
    cdef int row
    for row in range(LANES):
        rows[row] = as_i32(choose(first_lanes(count), load_f32(source + row * count, LANES), as_f32(neutral(how))))
        if how == NUMBER_MAX:
            rows[row] = fold_with(how, neutral(how), rows[row])
    return fold_each(how, rows)


cdef inline void fold_rows(
    Combining how, const Reduction* job, float* target, const char* source, Py_ssize_t rows, const char* end
) noexcept nogil:
    cdef vi32 totals[LANES]
    cdef Py_ssize_t row, first = 0, count = job.count
    cdef int flip = byte_flip(job.fold, job.element)
    cdef int excess = (job.zero + (flip if job.element == INT8 else -flip)) * count
    cdef vi32 total, ones = splat_byte(-1), kept = load_bytes(&ones, (count - 1) % VECTOR_BYTES + 1)
    cdef const float* floats
    for row in range(LANES):
        totals[row] = neutral(how)
    while first < rows:
        floats = <const float*>source + first * count
        if how < BYTE_MAX and count < LANES and <const float*>end - floats >= LANES * (count + 1):
            total = fold_short_rows(how, floats, count)
        else:
            for row in range(min(rows - first, <Py_ssize_t>LANES)):
                if how >= BYTE_MAX:
                    totals[row] = fold_byte_row(how, source + (first + row) * count, count, end, splat_byte(flip), kept)
                else:
                    totals[row] = fold_row(how, floats + row * count, count, False, splat(0))
            total = fold_each(how, totals)
        if how == BYTE_MAX:
            total = maximum_i8(total, total << 16)
            total = maximum_i8(total, total << 8) ^ splat_byte(flip)
            total = as_i32(to_f32(total >> 24 if job.element == INT8 else byte_of_lanes(total, 3)))
        elif how == INTEGER_SUM:
            total = as_i32(to_f32(total - splat_i32(excess)))
        store(target + first, total)
        first += LANES


cdef inline void add_byte_sums(char* totals, vi32 whole, vi32 odd, int excess, bint starts) noexcept nogil:
    """From the 16-bit sums of pairs of bytes, and of each pair's upper one."""
    cdef vi32 even = add_i16(whole, i16_as_i32(-(<vi16>odd << 8)))
    cdef vi32 lower = zip_elements(even, odd, 2, False), upper = zip_elements(even, odd, 2, True)
    cdef vi32 picks = (lane_numbers() >> 3) * 4 + (lane_numbers() & 4) * <int>(LANES // 4) + (lane_numbers() & 3)
    cdef int16_t sums[VECTOR_BYTES]
    cdef vf32 x
    cdef int part
    for part in range(2):
        x = pick_lanes(as_f32(lower), as_f32(upper), picks + splat_i32(part * (LANES // 2 if LANES > 4 else LANES)))
        store_f32(sums + part * 2 * LANES, x, LANES)
    for part in range(4):
        x = to_f32(load_i16(sums + part * LANES, LANES) - splat_i32(excess))
        store_f32(totals, x if starts else x + load_f32(totals, LANES), LANES)
        totals += VECTOR_BYTES


cdef inline vi32 load_column(
    Combining how, Element element, const Columns* columns, const char* place, bint near_end
) noexcept nogil:
    cdef vi32 x = load_bytes(place, columns.end - place) if near_end else load(place)
    if how == BYTE_MAX:
        return x ^ splat_byte(columns.flip)
    return x ^ splat_byte(128) if element == INT8 else x


cdef inline void fold_vector(
    Combining how, Element element, const Columns* columns, char* totals, const char* source, Py_ssize_t rows,
    Py_ssize_t pitch, bint near_end, bint starts=False
) noexcept nogil:
    """With `starts` it overwrites the totals. Bytes are summed in at most 128 rows, with no shuffle in any."""
    cdef vi32 x, odd = splat_i32(0), total = neutral(how) if starts or how == INTEGER_SUM else load(totals)
    cdef Py_ssize_t row, pairs = rows // 2 if how in (FLOAT_MAX, FLOAT_MIN) else 0
    for row in range(pairs):
        x = load_column(how, element, columns, source + 2 * row * pitch, near_end)
        total = fold_two(how, total, x, load_column(how, element, columns, source + (2 * row + 1) * pitch, near_end))
    for row in range(2 * pairs, rows):
        x = load_column(how, element, columns, source + row * pitch, near_end)
        if how == INTEGER_SUM:
            total, odd = add_i16(total, x), add_i16(odd, byte_of_halves(x, True))
        else:
            total = fold_with(how, total, x)
    if how == INTEGER_SUM:
        add_byte_sums(totals, total, odd, (columns.zero + 128 * (element == INT8)) * rows, starts)
    else:
        store(totals, total)


cdef inline void fold_block(
    Combining how, Element element, Columns columns, const char* source, Py_ssize_t rows, Py_ssize_t pitch,
    Py_ssize_t size
) noexcept nogil:
    """Into the totals, a few rows at a time.

    Where L2 sets the pace, those rows lie far apart, since it is fastest for a few long streams. An odd distance
    keeps them in different cache sets.
    """
    cdef int most = 16 if how == INTEGER_SUM else STREAMS
    cdef Py_ssize_t _turn, done, taken, turns = 0 if how == INTEGER_SUM else (rows - 1) // most
    cdef char* totals
    cdef bint near_end
    turns -= turns > 0 and turns % 2 == 0
    if turns and pitch >= VECTOR_BYTES:  # a further row follows, into which the last loads may run on
        for _turn in range(turns):
            done = 0
            while done < size:
                fold_vector(how, element, &columns, columns.totals + done, source + done, most, turns * pitch, False)
                done += VECTOR_BYTES
            source += pitch
        source, rows = source + (most - 1) * turns * pitch, rows - most * turns
    while rows:
        taken, done = min(rows, most), 0
        if how == INTEGER_SUM and pitch <= NARROW_VECTORS * VECTOR_BYTES and rows >= SUMMED_ROWS:
            taken = SUMMED_ROWS
        near_end = columns.end - source - (taken - 1) * pitch < size + VECTOR_BYTES
        while done < size:
            totals = columns.totals + (4 * done if how == INTEGER_SUM else done)
            if near_end and columns.end - source - (taken - 1) * pitch < done + VECTOR_BYTES:
                fold_vector(how, element, &columns, totals, source + done, taken, pitch, True)
            elif taken == most:
                fold_vector(how, element, &columns, totals, source + done, most, pitch, False)
            elif how == INTEGER_SUM and taken == SUMMED_ROWS:
                fold_vector(how, element, &columns, totals, source + done, SUMMED_ROWS, pitch, False)
            else:
                fold_vector(how, element, &columns, totals, source + done, taken, pitch, False)
            done += VECTOR_BYTES
        source, rows = source + taken * pitch, rows - taken


cdef inline void fold_small_planes(
    Combining how, Element element, const Reduction* job, Columns columns, const char* source, Py_ssize_t planes
) noexcept nogil:
    """Each has so few rows that `fold_block` takes them in order. The next plane overwrites its excess."""
    cdef Py_ssize_t _plane, done, count = job.count, pitch = job.inner * element_bytes(element)
    cdef int growth = 4 if how == INTEGER_SUM else 1
    cdef char* totals
    for _plane in range(planes):
        done = 0
        while done < pitch:
            totals = columns.totals + growth * done
            if columns.end - source < count * pitch + VECTOR_BYTES:
                fold_vector(how, element, &columns, totals, source + done, count, pitch, True, True)
            else:
                fold_vector(how, element, &columns, totals, source + done, count, pitch, False, True)
            done += VECTOR_BYTES
        source, columns.totals = source + count * pitch, columns.totals + growth * pitch


cdef inline Py_ssize_t rows_together(const Reduction* job) noexcept nogil:
    cdef Py_ssize_t together = 1, size = job.inner * element_bytes(job.element)
    while 2 * together * size <= NARROW_VECTORS * VECTOR_BYTES and FEW_ROWS * together <= job.count:
        together *= 2
    return together


cdef inline void fold_columns(
    Combining how, Element element, const Reduction* job, Columns columns, const char* source, Py_ssize_t width,
    Py_ssize_t together
) noexcept nogil:
    """Some rows together pass for one. Halving that number folds the totals' second half onto their first."""
    cdef Py_ssize_t done = 0, count = job.count, pitch = job.inner * element_bytes(element), rows
    cdef Py_ssize_t size = together * width * (1 if how == BYTE_MAX else 4)
    cdef Combining of_totals = FLOAT_SUM if how == INTEGER_SUM else how
    while done < size + (4 if how == INTEGER_SUM else 1) * VECTOR_BYTES:
        store(columns.totals + done, neutral(how))
        done += VECTOR_BYTES
    while True:
        rows = count // together
        fold_block(how, element, columns, source, rows, together * pitch, together * width * element_bytes(element))
        if together == 1:
            return
        source, count = source + rows * together * pitch, count - rows * together
        together, size, done = together // 2, size // 2, 0
        while done < size:
            store(
                columns.totals + done,
                fold_with(of_totals, load(columns.totals + done), load(columns.totals + size + done))
            )
            done += VECTOR_BYTES


cdef inline void reduce_range(
    Combining how, Element element, const Reduction* job, char** operands, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    cdef vf32 strip[STRIP_VECTORS + 4]
    cdef vi32 best[STRIP_VECTORS]
    cdef Py_ssize_t column, skipped, width, done, count = job.count, inner = job.inner, together = rows_together(job)
    cdef void* totals = <void*>best if how == BYTE_MAX else <void*>strip
    cdef Columns columns = Columns(
        <char*>totals, operands[SOURCE] + job.source_bytes, byte_flip(job.fold, job.element), job.zero
    )
    cdef bint has_small_planes = count < FEW_ROWS if inner * element_bytes(element) < VECTOR_BYTES else count <= STREAMS
    cdef const char* source
    cdef char* target
    while begin < end:
        column, width = begin % inner, min(end - begin, STRIP_VECTORS * LANES)
        skipped = column if together > 1 else 0
        source = operands[SOURCE] + ((begin - column) * count + column - skipped) * element_bytes(element)
        target = operands[TARGET] + begin * element_bytes(job.affine.element)
        if inner == 1:
            fold_rows(how, job, <float*>strip, source, width, columns.end)
        elif not column and width >= inner and has_small_planes:
            fold_small_planes(how, element, job, columns, source, width // inner)
            width -= width % inner
        else:
            width = min(width, inner - column)
            fold_columns(how, element, job, columns, source, inner if together > 1 else width, together)
        begin += width
        if inner > 1 and how == BYTE_MAX:
            for done in range(divide_up(skipped + width, VECTOR_BYTES)):
                best[done] = best[done] ^ splat_byte(columns.flip)
            if job.keeps_bytes:
                memcpy(target, <char*>best + skipped, width)
                continue
            read_run(job.element, <float*>strip, <const char*>best, skipped + width, 0, 1)
        write_run(&job.affine, target, <float*>strip + skipped, width)


cdef int run_reduction(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef const Reduction* job = <const Reduction*>parameters
    if job.element != FLOAT32 and job.fold != SUM:  # the job says which extreme, and of which type of byte
        reduce_range(BYTE_MAX, INT8, job, operands, begin, end)
    elif job.element == INT8:
        reduce_range(INTEGER_SUM, INT8, job, operands, begin, end)
    elif job.element == UINT8:
        reduce_range(INTEGER_SUM, UINT8, job, operands, begin, end)
    elif job.fold == SUM:
        reduce_range(FLOAT_SUM, FLOAT32, job, operands, begin, end)
    elif job.skips_nan:
        reduce_range(NUMBER_MAX, FLOAT32, job, operands, begin, end)
    elif job.fold == MAX:
        reduce_range(FLOAT_MAX, FLOAT32, job, operands, begin, end)
    elif job.fold == MIN:
        reduce_range(FLOAT_MIN, FLOAT32, job, operands, begin, end)
    else:
        reduce_range(FLOAT_PRODUCT, FLOAT32, job, operands, begin, end)
    return 0


cdef int reshape_reduction(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Reduction* job = <Reduction*>parameters
    job.source_bytes = job.outer * job.count * job.inner * element_bytes(job.element)
    job.affine.scale = job.scale / job.divisor
    if job.inner > 1 and rows_together(job) > 1:  # a part of a target row costs as much as all of it
        blocking.most_tasks = job.outer
    return cut(blocking, job.outer * job.inner, job.source_bytes / 2.0 / LANES, 0)


cdef inline void store_places(
    const Search* job, char* target, Py_ssize_t begin, vf32 found, Py_ssize_t count
) noexcept nogil:
    cdef float places[LANES]
    cdef Py_ssize_t index
    store_f32(places, found, LANES)
    for index in range(count):
        if job.int64_indices:
            (<int64_t*>target)[begin + index] = <int64_t>places[index]
        else:
            (<int32_t*>target)[begin + index] = <int32_t>places[index]


cdef inline void search_byte_rows(
    Element element, const Search* job, char** operands, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    """A byte and its place make one key, so that a row needs only a maximum, and several rows share its shuffles."""
    cdef vi32 keys[LANES]
    cdef Py_ssize_t row, rows, index, count = job.count, lanes = min(count, <Py_ssize_t>LANES)
    cdef vf32 best, weight = splat(job.sign * KEYED_PLACES), first = -to_f32(lane_numbers()), places, last
    cdef const char* source
    first = choose(first_lanes(lanes), first, splat(-INFINITY))
    last = first - splat(count - lanes)
    for row in range(LANES):
        keys[row] = splat_i32(0)
    while begin < end:
        rows = min(end - begin, <Py_ssize_t>LANES)
        for row in range(rows):
            source, index, places = operands[SOURCE] + (begin + row) * count, 0, first
            best = load_real(element, source + count - lanes, lanes) * weight + last
            while index < count - LANES:
                best = maximum(best, load_real(element, source + index, LANES) * weight + places)
                index, places = index + LANES, places - splat(LANES)
            keys[row] = as_i32(best)
        best = to_f32(-round_to_i32(as_f32(fold_each(FLOAT_MAX, keys))) & splat_i32(KEYED_PLACES - 1))
        store_places(job, operands[TARGET], begin, best, rows)
        begin += rows


cdef inline vf32 search_rows(Element element, const Search* job, const char* source, Py_ssize_t rows) noexcept nogil:
    """A row for each lane of the result, so that they share their shuffles."""
    cdef vi32 bests[LANES]
    cdef vi32 places[LANES]
    cdef float highest[LANES]
    cdef Py_ssize_t row, index, count = job.count, lanes = min(count, <Py_ssize_t>LANES), size = element_bytes(element)
    cdef vf32 best, found, x, position, sign = splat(job.sign), first = to_f32(lane_numbers())
    cdef vf32 lowest = splat(-INFINITY), last = first + splat(count - lanes)
    for row in range(LANES):
        bests[row] = places[row] = splat_i32(0)
    for row in range(rows):
        best, found, position, index = lowest, splat(0), first, 0
        while index < count - LANES:
            x = load_real(element, source + index * size, LANES) * sign
            best, found = keep_highest(x, best), choose(less(best, x), position, found)
            position, index = position + splat(LANES), index + LANES
        x = choose(first_lanes(lanes), load_real(element, source + (count - lanes) * size, lanes) * sign, lowest)
        bests[row], places[row] = as_i32(keep_highest(x, best)), as_i32(choose(less(best, x), last, found))
        source += count * size
    store(highest, fold_each(FLOAT_MAX, bests))
    for row in range(rows):
        found = choose(equal(as_f32(bests[row]), splat(highest[row])), as_f32(places[row]), splat(count - 1))
        places[row] = as_i32(found)
    return as_f32(fold_each(FLOAT_MIN, places))


cdef inline void search_range(
    Element element, const Search* job, char** operands, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t count = job.count, inner = job.inner, size = element_bytes(element), width, index
    cdef vf32 best, found, x, sign = splat(job.sign)
    cdef const char* source
    while begin < end:
        if inner == 1:
            width = min(end - begin, <Py_ssize_t>LANES)
            found = search_rows(element, job, operands[SOURCE] + begin * count * size, width)
        else:
            source = operands[SOURCE] + (begin // inner * count * inner + begin % inner) * size
            width = min(end - begin, inner - begin % inner, <Py_ssize_t>LANES)
            best, found = splat(-INFINITY), splat(0)
            for index in range(count):
                x = load_real(element, source + index * inner * size, width) * sign
                best, found = keep_highest(x, best), choose(less(best, x), splat(index), found)
        store_places(job, operands[TARGET], begin, found, width)
        begin += width


cdef int run_search(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Search* job = <const Search*>parameters
    cdef bint has_keys = job.inner == 1 and job.count <= KEYED_PLACES
    if job.element == INT8 and has_keys:
        search_byte_rows(INT8, job, operands, begin, end)
    elif job.element == UINT8 and has_keys:
        search_byte_rows(UINT8, job, operands, begin, end)
    elif job.element == INT8:
        search_range(INT8, job, operands, begin, end)
    elif job.element == UINT8:
        search_range(UINT8, job, operands, begin, end)
    elif job.element == FLOAT32:
        search_range(FLOAT32, job, operands, begin, end)
    else:
        search_range(job.element, job, operands, begin, end)
    return 0


cdef int reshape_search(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Search* job = <Search*>parameters
    return cut(blocking, job.outer * job.inner, job.outer * job.inner * (6.0 * job.count / LANES + 20), 0)


KERNELS = {
    "FloatScatter": kernel(reshape_scatter, run_scatter, sizeof(FloatScatter)),
    "Reduction": kernel(reshape_reduction, run_reduction, sizeof(Reduction)),
    "Search": kernel(reshape_search, run_search, sizeof(Search)),
}
