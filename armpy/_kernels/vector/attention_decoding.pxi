# With few queries, lanes run along whichever axis of the keys and the values is dense, and each is read once.
# A query's *partial* is its sums, its highest logit and its total weight.

cdef enum:
    MOST_QUERIES = 8
    RUN_KEYS = 256
    FETCHED_AHEAD = 32  # rows of the cache
    FEWEST_PIECE_CHUNKS = 8

cdef struct Product:
    # target[row][column] += the sum over k of source[row][k] * cached[k][column]. The first two are scratch.
    float* target
    const float* source
    Py_ssize_t target_pitch, source_pitch, rows
    const char* cached
    Py_ssize_t columns, depth, column_pitch, depth_pitch


cdef inline void add_dots(const Product* product, Py_ssize_t first, Py_ssize_t columns) noexcept nogil:
    """For up to LANES columns, each of which is dense."""
    cdef vi32 sums[LANES]
    cdef vi32 source
    cdef Py_ssize_t row, done, size, later, fetched, next_fetched = 0, pitch = product.column_pitch
    cdef const char* place
    cdef float* target
    cdef int column
    for row in range(product.rows):
        for column in range(LANES):
            sums[column] = splat_i32(0)
        # The rows share the fetching of later columns, so that memory is never idle.
        fetched, next_fetched = next_fetched, LANES * (row + 1) // product.rows
        done = 0
        while done < product.depth:
            size = 4 * (product.depth - done)
            source = load_bytes(product.source + row * product.source_pitch + done, size)
            place = product.cached + first * pitch + 4 * done
            for column in range(LANES):
                if column < columns:
                    sums[column] = accumulate(FMA_F32, sums[column], source, load_bytes(place, size))
                    place += pitch
            for later in range(first + FETCHED_AHEAD + fetched, first + FETCHED_AHEAD + next_fetched):
                prefetch(product.cached + later * pitch + 4 * done)
            done += LANES
        target = product.target + row * product.target_pitch + first
        store_f32(target, load_f32(target, LANES) + as_f32(fold_each(FLOAT_SUM, sums)), LANES)


cdef inline void add_rows(
    const Product* product, int rows, int vectors, Py_ssize_t first_row, Py_ssize_t first, Py_ssize_t lanes
) noexcept nogil:
    """Where the columns lie side by side."""
    cdef vf32 sums[3 * 4]
    cdef vf32 cached
    cdef float* target = product.target + first_row * product.target_pitch + first
    cdef const float* source = product.source + first_row * product.source_pitch
    cdef const char* place = product.cached + 4 * first
    cdef Py_ssize_t k
    cdef int row, vector
    for row in range(rows):
        for vector in range(vectors):
            sums[row * vectors + vector] = load_f32(target + row * product.target_pitch + vector * LANES, LANES)
    for k in range(product.depth):
        for vector in range(vectors):
            cached = load_f32(place + vector * VECTOR_BYTES, lanes)
            prefetch(place + FETCHED_AHEAD * product.depth_pitch + vector * VECTOR_BYTES)
            for row in range(rows):
                sums[row * vectors + vector] = multiply_add(
                    splat(source[row * product.source_pitch + k]), cached, sums[row * vectors + vector]
                )
        place += product.depth_pitch
    for row in range(rows):
        for vector in range(vectors):
            store_f32(target + row * product.target_pitch + vector * LANES, sums[row * vectors + vector], LANES)


cdef inline void add_strip(const Product* product, int vectors, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil:
    cdef Py_ssize_t rows, row = 0
    while row < product.rows:
        rows = even_share(product.rows - row, 3 if VECTOR_REGISTERS > 16 else 2)
        if rows == 1:
            add_rows(product, 1, vectors, row, first, lanes)
        elif rows == 2:
            add_rows(product, 2, vectors, row, first, lanes)
        else:
            add_rows(product, 3, vectors, row, first, lanes)
        row += rows


cdef void add_product(const Product* shared) noexcept nogil:
    """It may write a vector past the last column."""
    cdef Product product = shared[0]
    cdef Py_ssize_t left, first = 0
    while first < product.columns:
        left = product.columns - first
        if product.column_pitch == 4 and left >= 4 * LANES:
            add_strip(&product, 4, first, LANES)
            first += 3 * LANES
        elif product.column_pitch == 4:
            add_strip(&product, 1, first, left)
        elif left >= LANES:
            add_dots(&product, first, LANES)
        else:
            add_dots(&product, first, left)
        first += LANES


cdef inline Py_ssize_t partial_floats(const Attending* job) noexcept nogil:
    return round_up(job.value_depth, LANES) + 2


cdef inline Py_ssize_t decoding_scratch(const Attending* job) noexcept nogil:
    return round_up(4 * query_count(job) * (RUN_KEYS + round_up(job.depth, LANES) + partial_floats(job)), 64)


cdef void weigh_keys(
    const Attending* job, const Query* query, float* logits, Py_ssize_t first, Py_ssize_t count, float* partial
) noexcept nogil:
    """Logits become weights, relative to the highest so far. The partial shrinks to match."""
    cdef float* statistics = partial + partial_floats(job) - 2
    cdef vf32 logit, kept, highest = splat(statistics[0]), total = splat(0), key = to_f32(lane_numbers())
    cdef vf32 start = splat(query.first - first), end = splat(min(query.end - first, count))
    cdef Py_ssize_t vector, vectors = divide_up(count, LANES)
    for vector in range(vectors):
        logit = load_f32(logits + vector * LANES, LANES)
        if job.cap:
            logit = capped(logit, job.cap)
        if query.mask:
            logit += load_f32(query.mask + first + vector * LANES, count - vector * LANES)
        logit, key = within(logit, key, start, end), key + splat(LANES)
        store_f32(logits + vector * LANES, logit, LANES)
        highest = keep_highest(logit, highest)
    highest = fold_lanes(FLOAT_MAX, highest)
    for vector in range(vectors):
        logit = weight_of(load_f32(logits + vector * LANES, LANES), highest)
        store_f32(logits + vector * LANES, logit, LANES)
        total += logit
    kept = weight_of(splat(statistics[0]), highest)
    statistics[0] = first_lane(highest)
    statistics[1] = statistics[1] * first_lane(kept) + first_lane(fold_lanes(FLOAT_SUM, total))
    for vector in range(divide_up(job.value_depth, LANES)):
        store_f32(partial + vector * LANES, load_f32(partial + vector * LANES, LANES) * kept, LANES)


cdef void keep_piece(uint8_t* chunks, Py_ssize_t count, Py_ssize_t piece, Py_ssize_t pieces) noexcept nogil:
    """Hide all but one piece's share of the chunks that are seen. If those are few, so are the pieces that get any."""
    cdef Py_ssize_t chunk, first, end, seen = 0, stride = 1
    for chunk in range(count):
        seen += chunks[chunk] & SEEN
    while stride < pieces and seen * stride < FEWEST_PIECE_CHUNKS * pieces:
        stride *= 2
    first, end = seen * piece // pieces, 0 if piece % stride else seen * (piece + stride) // pieces
    seen = 0
    for chunk in range(count):
        seen += chunks[chunk] & SEEN
        if not first < seen <= end:
            chunks[chunk] = 0


cdef void attend_to_piece(
    const Attending* job, const QueryGroup* group, const Query* queries, Py_ssize_t piece, float* partials,
    char* scratch
) noexcept nogil:
    cdef Py_ssize_t rows = query_count(job), depth = round_up(job.depth, LANES), size = partial_floats(job)
    cdef float* logits = <float*>scratch
    cdef float* scaled = logits + rows * RUN_KEYS
    cdef uint8_t* chunks = <uint8_t*>scratch + decoding_scratch(job)
    cdef Py_ssize_t row, done, keys, first = 0, end = survey_keys(queries, rows, chunks)
    cdef Product scoring = Product(
        logits, scaled, RUN_KEYS, depth, rows, NULL, 0, job.depth, job.key_pitch, job.key_step
    )
    cdef Product summing = Product(
        partials, logits, size, RUN_KEYS, rows, NULL, job.value_depth, 0, job.value_step, job.value_pitch
    )
    if job.pieces > 1:
        keep_piece(chunks, divide_up(end, CHUNK), piece, job.pieces)
    memset(partials, 0, 4 * rows * size)
    for row in range(rows):
        partials[row * size + size - 2], done = -FLT_MAX, 0
        while done < depth:
            store_f32(
                scaled + row * depth + done, load_f32(queries[row].source + done, job.depth - done) * splat(job.scale),
                LANES
            )
            done += LANES
    while keys := next_run(chunks, SEEN, &first, end, RUN_KEYS):
        scoring.cached, scoring.columns = group.keys + first * job.key_pitch, keys
        summing.cached, summing.depth = group.values + first * job.value_pitch, keys
        for row in range(rows):
            memset(logits + row * RUN_KEYS, 0, 4 * round_up(keys, LANES))
        add_product(&scoring)
        for row in range(rows):
            weigh_keys(job, &queries[row], logits + row * RUN_KEYS, first, keys, partials + row * size)
        add_product(&summing)
        first += keys


cdef void merge_pieces(
    const Attending* job, char** operands, const QueryGroup* group, const Query* queries, float* partials
) noexcept nogil:
    """`partials` is [piece][query]. Each piece's weight replaces its highest logit."""
    cdef Py_ssize_t row, piece, done, size = partial_floats(job), pitch = query_count(job) * size
    cdef float highest, total
    cdef float* statistics
    cdef vf32 result, poison
    for row in range(query_count(job)):
        statistics, highest, total, poison, done = partials + size - 2, -FLT_MAX, 0, splat(0), 0
        for piece in range(job.pieces):
            highest = max(highest, statistics[piece * pitch])
        for piece in range(job.pieces):
            statistics[piece * pitch] = first_lane(weight_of(splat(statistics[piece * pitch]), splat(highest)))
            total += statistics[piece * pitch] * statistics[piece * pitch + 1]
        while done < job.value_depth:
            result = splat(0)
            for piece in range(job.pieces):
                result += splat(statistics[piece * pitch]) * load_f32(partials + piece * pitch + done, LANES)
            result = result / splat(total) if total or not job.zero_hidden_rows else splat(0)
            store_f32(queries[row].target + done, result, job.value_depth - done)
            poison, done = multiply_add(result, splat(0), poison), done + LANES
        if total and nonzero_lanes(~equal(poison, poison)) and hides_keys(job, operands):
            attend_plainly(job, group, &queries[row])
        partials += size
