# Pooling, an output row at a time.

cdef enum:
    FEWEST_PICKED = 4  # outputs of a row, for pooling at every pixel to pay

cdef struct Window:
    const char* start
    Py_ssize_t rows, columns, row_bytes, pixel_bytes
    Py_ssize_t repeats, step, target_step  # for a row of windows that are alike


cdef inline void pool_bytes(
    int vectors, const Window* window, Py_ssize_t offset, Py_ssize_t count, vi32 flip, char* target
) noexcept nogil:
    cdef vi32 best[4]
    cdef Py_ssize_t y, x
    cdef const char* place
    cdef int part
    for part in range(vectors):
        best[part] = splat_byte(-128)
    for y in range(window.rows):
        for x in range(window.columns):
            place = window.start + y * window.row_bytes + x * window.pixel_bytes + offset
            for part in range(vectors):
                best[part] = maximum_i8(best[part], load_bytes(place + part * VECTOR_BYTES, count) ^ flip)
    for part in range(vectors):
        store_bytes(target + offset + part * VECTOR_BYTES, best[part] ^ flip, count)


cdef inline vi32 load_integers(Element element, const char* place, Py_ssize_t count) noexcept nogil:
    return load_i8(place, count) if element == INT8 else load_u8(place, count)


cdef inline void pool_vectors(
    Pooling pooling, Element element, int vectors, const Window* window, Py_ssize_t channel, Py_ssize_t lanes,
    float zero, float share, float* target
) noexcept nogil:
    cdef vf32 totals[4]
    cdef vi32 sums[4]
    cdef vf32 value
    cdef Py_ssize_t y, x
    cdef const char* place
    cdef int part, size = element_bytes(element)
    cdef bint in_integers = pooling == AVERAGE and size == 1
    for part in range(vectors):
        totals[part], sums[part] = splat(-INFINITY if pooling == HIGHEST else 0), splat_i32(0)
    for y in range(window.rows):
        for x in range(window.columns):
            place = window.start + y * window.row_bytes + x * window.pixel_bytes + channel * size
            for part in range(vectors):
                if in_integers:
                    sums[part] += load_integers(element, place + part * LANES, lanes)
                    continue
                value = load_real(element, place + part * LANES * size, lanes)
                if element != FLOAT32:
                    value = value - splat(zero)
                if pooling == HIGHEST:
                    totals[part] = keep_highest(value, totals[part])
                else:
                    totals[part] = totals[part] + (value * value if pooling == L2 else value)
    for part in range(vectors):
        if in_integers:
            totals[part] = to_f32(sums[part]) - splat(zero * (window.rows * window.columns))
        value = totals[part] if pooling == HIGHEST else totals[part] * splat(share)
        store_f32(target + channel + part * LANES, square_root(value) if pooling == L2 else value, lanes)


cdef inline void pool_part(
    Pooling pooling, Element element, bint keeps_bytes, int vectors, const Window* window, Py_ssize_t first,
    Py_ssize_t lanes, float zero, float share, char* target
) noexcept nogil:
    if keeps_bytes:
        pool_bytes(vectors, window, first, lanes, splat_byte(128 if element == UINT8 else 0), target)
    else:
        pool_vectors(pooling, element, vectors, window, first, lanes, zero, share, <float*>target)


cdef inline void pool_run(
    Pooling pooling, Element element, bint keeps_bytes, Window window, Py_ssize_t count, float zero, float share,
    char* target
) noexcept nogil:
    cdef Py_ssize_t _repeat, done, lanes = VECTOR_BYTES if keeps_bytes else LANES
    if count <= lanes:
        for _repeat in range(window.repeats):
            pool_part(pooling, element, keeps_bytes, 1, &window, 0, count, zero, share, target)
            window.start, target = window.start + window.step, target + window.target_step
        return
    for _repeat in range(window.repeats):
        done = 0
        while done + 4 * lanes <= count:
            pool_part(pooling, element, keeps_bytes, 4, &window, done, lanes, zero, share, target)
            done += 4 * lanes
        if done + 2 * lanes <= count:
            pool_part(pooling, element, keeps_bytes, 2, &window, done, lanes, zero, share, target)
            done += 2 * lanes
        while done < count:
            pool_part(pooling, element, keeps_bytes, 1, &window, min(done, count - lanes), lanes, zero, share, target)
            done += lanes
        window.start, target = window.start + window.step, target + window.target_step


cdef inline void pool_elements(
    Pooling pooling, Element element, bint keeps_bytes, const Window* window, Py_ssize_t count, float zero,
    float share, char* target
) noexcept nogil:
    """Each of `count` neighbouring elements has a window of its own."""
    if keeps_bytes and element == INT8:
        pool_run(HIGHEST, INT8, True, window[0], count, zero, 1, target)
    elif keeps_bytes:
        pool_run(HIGHEST, UINT8, True, window[0], count, zero, 1, target)
    elif pooling == HIGHEST and element == FLOAT32:
        pool_run(HIGHEST, FLOAT32, False, window[0], count, zero, 1, target)
    elif pooling == AVERAGE and element == FLOAT32:
        pool_run(AVERAGE, FLOAT32, False, window[0], count, zero, share, target)
    elif pooling == AVERAGE and element == INT8:
        pool_run(AVERAGE, INT8, False, window[0], count, zero, share, target)
    elif pooling == AVERAGE and element == UINT8:
        pool_run(AVERAGE, UINT8, False, window[0], count, zero, share, target)
    else:
        pool_run(pooling, element, False, window[0], count, zero, share, target)


cdef inline void pick_runs(
    char* target, const char* source, Py_ssize_t count, Py_ssize_t size, Py_ssize_t step
) noexcept nogil:
    """Every `step`th run. Each is at most half a vector, whose excess the next one overwrites."""
    cdef Py_ssize_t index
    for index in range(count):
        memcpy(target + index * size, source + index * size * step, VECTOR_BYTES // 2)


cdef inline void pool_row(
    const Pool* shared, Element element, bint keeps_bytes, Window window, const float* shares, char* target, char* spare
) noexcept nogil:
    """With a stride of one, the windows that meet no padding make a single run. Narrow pixels are picked from that."""
    cdef Pool pool = shared[0]
    cdef const char* line = window.start
    cdef Py_ssize_t x, pixels, count, column = 0, size = pool.channels * (1 if keeps_bytes else 4)
    cdef Py_ssize_t excess = 0 if not pool.separable else VECTOR_BYTES - 1 if keeps_bytes else LANES - 1
    cdef bint is_narrow = pool.separable and pool.stride_x * size <= VECTOR_BYTES, picks
    window.pixel_bytes = pool.channels * element_bytes(element)
    window.step, window.target_step = pool.stride_x * window.pixel_bytes, size
    while column < pool.columns:
        x, pixels = column * pool.stride_x - pool.left, 1
        window.columns = min(x + pool.size_x, pool.width) - max(x, 0)
        window.start = line + max(x, 0) * window.pixel_bytes
        if window.columns == pool.size_x:
            pixels = pool.end_inside - column
        picks = is_narrow and pool.stride_x > 1 and pixels >= FEWEST_PICKED
        window.repeats = 1 if picks or pool.stride_x == 1 else pixels
        count = ((pixels - window.repeats) * pool.stride_x + 1) * pool.channels
        pool_elements(
            pool.pooling, element, keeps_bytes, &window, (count + excess) & ~excess, pool.zero,
            shares[column] if shares else 1, spare if picks else target + column * size
        )
        if picks:
            pick_runs(target + column * size, spare, pixels, size, pool.stride_x)
        column += pixels


cdef int run_pool(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Pool* pool = <const Pool*>parameters
    cdef bint keeps_bytes = (
        pool.pooling == HIGHEST and element_bytes(pool.element) == 1 and pool.affine.scale == 1
        and pool.affine.offset == pool.zero
    )
    cdef bint in_place = (keeps_bytes or pool.element == FLOAT32) and not pool.separable
    cdef Element element = FLOAT32 if pool.separable and not keeps_bytes else pool.element
    cdef Py_ssize_t unit, y, run = pool.columns * pool.channels, line_run = pool.width * pool.channels
    cdef Py_ssize_t image = begin // pool.rows, row = begin % pool.rows
    cdef Window window
    cdef char* target
    cdef char* line = scratch + (divide_up(run, LANES) + 1) * VECTOR_BYTES
    cdef char* spare = line + (divide_up(line_run, LANES) + 2) * VECTOR_BYTES
    cdef const float* shares
    window.row_bytes, window.columns, window.pixel_bytes = line_run * element_bytes(pool.element), 1, 0
    window.repeats, window.step, window.target_step = 1, 0, 0
    if pool.separable:
        store(line + line_run * element_bytes(element), splat_i32(0))  # stale bytes could be slow, subnormal floats
    for unit in range(begin, end):
        target, y = operands[TARGET] + unit * run * element_bytes(pool.element), row * pool.stride_y - pool.top
        shares = <const float*>operands[SHARES] + row * pool.columns if operands[SHARES] else NULL
        window.rows = min(y + pool.size_y, pool.height) - max(y, 0)
        window.start = operands[SOURCE] + (image * pool.height + max(y, 0)) * window.row_bytes
        if pool.separable:
            pool_elements(pool.pooling, pool.element, keeps_bytes, &window, line_run, pool.zero, 1, line)
            window.start, window.rows = line, 1
        pool_row(pool, element, keeps_bytes, window, shares, target if in_place else scratch, spare)
        if keeps_bytes and not in_place:
            memcpy(target, scratch, run)
        elif not in_place:
            write_run(&pool.affine, target, <float*>scratch, run)
        row += 1
        if row == pool.rows:
            image, row = image + 1, 0
    return 0


cdef inline Py_ssize_t covered(Py_ssize_t start, Py_ssize_t size, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    return min(max(start + size, low), high) - min(max(start, low), high)


cdef void list_shares(const Pool* pool, float* shares) noexcept nogil:
    cdef Py_ssize_t row, column, rows, rows_before = -1, bottom = pool.height + pool.counted_bottom
    cdef Py_ssize_t right = pool.width + pool.counted_right
    for row in range(pool.rows):
        rows = covered(row * pool.stride_y - pool.top, pool.size_y, -pool.counted_top, bottom)
        for column in range(pool.columns):
            shares[column] = shares[column - pool.columns] if rows == rows_before else 1.0 / (
                rows * covered(column * pool.stride_x - pool.left, pool.size_x, -pool.counted_left, right)
            )
        shares, rows_before = shares + pool.columns, rows


cdef int reshape_pool(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    """Scratch holds an output row of floats and, if the pool is separable, two input rows. Each has room to spare."""
    cdef Pool* pool = <Pool*>parameters
    if pool.pooling != HIGHEST:
        operands[SHARES] = reserve_tables(blocking, 4 * pool.rows * pool.columns)
        if not operands[SHARES]:
            return -1
        list_shares(pool, <float*>operands[SHARES])
    if pool.width == pool.columns == pool.size_x == 1 and pool.channels <= NARROW:
        pool.height, pool.width, pool.rows, pool.columns = 1, pool.height, 1, pool.rows
        pool.size_y, pool.size_x, pool.stride_y, pool.stride_x = 1, pool.size_y, pool.stride_x, pool.stride_y
        pool.top, pool.left, blocking.by_rows = pool.left, pool.top, False
    cdef Py_ssize_t size = element_bytes(pool.element), lines = pool.images * pool.rows
    cdef Py_ssize_t run = pool.columns * pool.channels
    pool.end_inside = min((pool.width + pool.left - pool.size_x) // pool.stride_x + 1, pool.columns)
    cdef Py_ssize_t taps = pool.size_y * pool.size_x
    cdef Py_ssize_t lanes = VECTOR_BYTES if pool.pooling == HIGHEST and size == 1 else LANES
    cdef bint partial = pool.stride_x + pool.size_x > 2 and pool.channels < lanes
    pool.separable = pool.pooling != L2 and (partial or 2 * taps > 3 * (pool.size_y * pool.stride_x + pool.size_x + 2))
    return cut(
        blocking, lines, 2.0 * taps * lines * run * size / VECTOR_BYTES,
        4 * (run + 2 * pool.width * pool.channels * pool.separable) + 8 * VECTOR_BYTES
    )
