# Many queries: lanes hold queries, so the softmax needs no shuffles, and the GEMM tiles broadcast keys and values from
# where they lie, in any layout. The scratch holds the queries, a block's logits and the sums, each as [row][query].

cdef enum:
    BLOCK_KEYS = 96
    MOST_VECTORS = VECTOR_REGISTERS >> 3

cdef struct Tables:
    int32_t* key_rows
    int32_t* key_words
    int32_t* value_rows
    int32_t* value_words
    char* zeros


cdef struct Operand:
    # The keys or the values of a block, as the rows of a product. The sizes are in bytes.
    Py_ssize_t rows, depth, row_pitch, depth_pitch


cdef inline Operand key_operand(const Attending* job, Py_ssize_t keys) noexcept nogil:
    return Operand(keys, job.depth, job.key_pitch, job.key_step)


cdef inline Operand value_operand(const Attending* job, Py_ssize_t keys) noexcept nogil:
    return Operand(job.value_depth, keys, job.value_step, job.value_pitch)


cdef inline bint rounds(const Attending* job) noexcept nogil:
    """Whether each block is first copied as bfloat16, which takes a dense axis and enough queries to pay."""
    cdef bint is_dense = (job.key_pitch == 4 or job.key_step == 4) and (job.value_pitch == 4 or job.value_step == 4)
    return HAS_DOT_BF16 and job.may_round and is_dense and query_count(job) > LANES


cdef inline Py_ssize_t rounded_pitch(Operand whole) noexcept nogil:
    """The copy keeps the dense axis, and has pairs along the depth."""
    return round_up(2 * whole.depth if whole.depth_pitch == 4 else 4 * whole.rows, VECTOR_BYTES)


cdef void round_operand(Operand operand, const char* source, char* target, Py_ssize_t pitch) noexcept nogil:
    cdef Py_ssize_t line, done
    cdef vf32 second
    if operand.depth_pitch == 4:
        for line in range(operand.rows):
            round_run(target + line * pitch, <const float*>(source + line * operand.row_pitch), operand.depth)
        return
    for line in range(divide_up(operand.depth, 2)):
        done = 0
        while done < operand.rows:
            second = splat(0)
            if 2 * line + 1 < operand.depth:
                second = load_f32(source + operand.depth_pitch + 4 * done, operand.rows - done)
            store(target + 4 * done, round_to_bf16_pairs(load_f32(source + 4 * done, operand.rows - done), second))
            done += LANES
        source, target = source + 2 * operand.depth_pitch, target + pitch


cdef void round_panel(vf32* panel, Py_ssize_t rows, int vectors) noexcept nogil:
    """In place, to half as many rows of pairs."""
    cdef Operand operand = Operand(vectors * LANES, rows, 4, vectors * VECTOR_BYTES)
    round_operand(operand, <char*>panel, <char*>panel, vectors * VECTOR_BYTES)


cdef inline Py_ssize_t table_bytes(const Attending* job) noexcept nogil:
    return 4 * (2 * BLOCK_KEYS + job.depth + job.value_depth) + MOST_VECTORS * VECTOR_BYTES


cdef inline Tables tables_in(const Attending* job, char* memory) noexcept nogil:
    cdef int32_t* words = <int32_t*>(memory + MOST_VECTORS * VECTOR_BYTES)
    return Tables(words, words + 2 * BLOCK_KEYS, words + 2 * BLOCK_KEYS + job.depth, words + BLOCK_KEYS, memory)


cdef void list_offsets(Operand whole, bint is_rounded, int32_t* rows, int32_t* words) noexcept nogil:
    cdef Py_ssize_t index, row_pitch = whole.row_pitch, word_pitch = whole.depth_pitch
    if is_rounded and whole.depth_pitch == 4:
        row_pitch = rounded_pitch(whole)
    elif is_rounded:
        word_pitch = rounded_pitch(whole)
    for index in range(whole.rows):
        rows[index] = index * row_pitch
    for index in range(whole.depth):
        words[index] = index * word_pitch


cdef void fill_tables(const Attending* job, char* memory) noexcept nogil:
    cdef Tables tables = tables_in(job, memory)
    memset(tables.zeros, 0, MOST_VECTORS * VECTOR_BYTES)
    list_offsets(key_operand(job, BLOCK_KEYS), rounds(job), tables.key_rows, tables.key_words)
    list_offsets(value_operand(job, BLOCK_KEYS), rounds(job), tables.value_rows, tables.value_words)


cdef inline Py_ssize_t rounded_bytes(const Attending* job) noexcept nogil:
    return 2 * round_up(BLOCK_KEYS, 2 * LANES) * round_up(max(job.depth, job.value_depth), 2 * LANES) * rounds(job)


cdef inline Py_ssize_t tile_scratch(const Attending* job) noexcept nogil:
    cdef Py_ssize_t rows = round_up(job.depth, LANES) + BLOCK_KEYS + round_up(job.value_depth, LANES)
    return rows * MOST_VECTORS * VECTOR_BYTES + rounded_bytes(job)


cdef inline void multiply_block(
    GemmArgs* args, Operand operand, Operand whole, const char* source, char* rounded
) noexcept nogil:
    """`rounded` is scratch for fast math, or NULL."""
    args.source, args.rows, args.depth = source, operand.rows, operand.depth
    if HAS_DOT_BF16 and rounded:
        round_operand(operand, source, rounded, rounded_pitch(whole))
        args.source, args.depth = rounded, divide_up(operand.depth, 2)
    (<multiply_function>multipliers[<int>(DOT_BF16 if rounded else FMA_F32)])(args)


cdef void pack_queries(const Attending* job, const Query* queries, int vectors, vf32* packed) noexcept nogil:
    cdef vi32 square[LANES]
    cdef Py_ssize_t done
    cdef int vector, lane
    for vector in range(vectors):
        done = 0
        while done < job.depth:
            for lane in range(LANES):
                square[lane] = as_i32(load_f32(queries[vector * LANES + lane].source + done, job.depth - done))
            transpose_square(square)
            for lane in range(LANES):
                packed[(done + lane) * vectors + vector] = as_f32(square[lane]) * splat(job.scale)
            done += LANES


cdef void add_mask(const Query* queries, int vectors, vf32* logits, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """For up to LANES keys. It may write that many rows of logits."""
    cdef vi32 square[LANES]
    cdef int lane
    if queries.mask == queries[1].mask and shares_mask(queries):
        for lane in range(count):
            logits[lane * vectors] += splat(queries.mask[first + lane])
        return
    for lane in range(LANES):
        square[lane] = as_i32(load_f32(queries[lane].mask + first, count))
    transpose_square(square)
    for lane in range(LANES):
        logits[lane * vectors] += as_f32(square[lane])


cdef inline bint shares_mask(const Query* queries) noexcept nogil:
    cdef int lane
    for lane in range(LANES - 1, 0, -1):
        if queries[lane].mask != queries.mask:
            return False
    return True


cdef void limit_keys(const Query* queries, int vectors, vf32* logits, Py_ssize_t first, int count) noexcept nogil:
    cdef float starts[LANES]
    cdef float ends[LANES]
    cdef int index
    for index in range(LANES):
        starts[index], ends[index] = queries[index].first - first, queries[index].end - first
    for index in range(count):
        logits[index * vectors] = within(
            logits[index * vectors], splat(index), load_f32(starts, LANES), load_f32(ends, LANES)
        )


cdef void adjust_logits(
    const Attending* job, const Query* queries, const uint8_t* chunks, int vectors, vf32* logits, Py_ssize_t first,
    Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t index, done = 0
    cdef int vector, taken, flags
    for index in range(count * vectors if job.cap else 0):
        logits[index] = capped(logits[index], job.cap)
    while done < count:
        flags, taken = chunks[(first + done) // CHUNK], min(count - done, <Py_ssize_t>LANES)
        for vector in range(vectors if flags & BIASED else 0):
            add_mask(queries + vector * LANES, vectors, logits + done * vectors + vector, first + done, taken)
        for vector in range(vectors if flags & LIMITED else 0):
            limit_keys(queries + vector * LANES, vectors, logits + done * vectors + vector, first + done, taken)
        done += LANES


cdef void weigh_logits(
    Width* width, vf32* logits, Py_ssize_t count, vf32* highest, vf32* totals, vf32* sums, Py_ssize_t sum_rows,
    const float* ahead
) noexcept nogil:
    """Logits become weights, relative to the highest so far. The earlier sums and totals shrink to match.

    It fetches a float from `ahead` for each logit.
    """
    cdef int vector, vectors = min(<int>sizeof(Width), <int>MOST_VECTORS)
    cdef vf32 peaks[MOST_VECTORS]
    cdef vf32 kept[MOST_VECTORS]
    cdef vf32 added[MOST_VECTORS]
    cdef vf32 weight
    cdef Py_ssize_t row
    for vector in range(vectors):
        peaks[vector], added[vector] = highest[vector], splat(0)
    for row in range(count):
        for vector in range(vectors):
            peaks[vector] = keep_highest(logits[row * vectors + vector], peaks[vector])
    for row in range(count):
        for vector in range(vectors):
            weight = weight_of(logits[row * vectors + vector], peaks[vector])
            logits[row * vectors + vector], added[vector] = weight, added[vector] + weight
            prefetch(ahead + (row * vectors + vector) * LANES)
    for vector in range(vectors):
        kept[vector] = weight_of(highest[vector], peaks[vector])
        highest[vector], totals[vector] = peaks[vector], totals[vector] * kept[vector] + added[vector]
    for row in range(sum_rows):
        for vector in range(vectors):
            sums[row * vectors + vector] = sums[row * vectors + vector] * kept[vector]


cdef inline void weigh(
    int vectors, vf32* logits, Py_ssize_t count, vf32* highest, vf32* totals, vf32* sums, Py_ssize_t sum_rows,
    const float* ahead
) noexcept nogil:
    if vectors == 1:
        weigh_logits(<One*>NULL, logits, count, highest, totals, sums, sum_rows, ahead)
    elif vectors == 2:
        weigh_logits(<Two*>NULL, logits, count, highest, totals, sums, sum_rows, ahead)
    elif vectors == 3:
        weigh_logits(<Three*>NULL, logits, count, highest, totals, sums, sum_rows, ahead)
    else:
        weigh_logits(<Four*>NULL, logits, count, highest, totals, sums, sum_rows, ahead)


cdef unsigned store_results(
    const Attending* job, const Query* queries, Py_ssize_t count, int vectors, const vf32* sums, vf32 total
) noexcept nogil:
    """For one vector of queries. Returns a bit for each whose result is not finite, though it sees a key."""
    cdef vi32 square[LANES]
    cdef vi32 sees_none = equal(total, splat(0))
    cdef vf32 result, poison = splat(0), factor = splat(1) / total, blank = splat(0 if job.zero_hidden_rows else NAN)
    cdef Py_ssize_t done = 0
    cdef int lane
    while done < job.value_depth:
        for lane in range(LANES):
            result = sums[min(done + lane, job.value_depth - 1) * vectors] * factor
            square[lane], poison = as_i32(choose(sees_none, blank, result)), multiply_add(result, splat(0), poison)
        transpose_square(square)
        for lane in range(LANES):
            if lane < count:
                store_f32(queries[lane].target + done, as_f32(square[lane]), job.value_depth - done)
        done += LANES
    return nonzero_lanes(~(sees_none | equal(poison, poison)) & first_lanes(count))


cdef inline vf32 sum_squares(const char* row, Py_ssize_t count) noexcept nogil:
    cdef vf32 total = splat(0)
    while count > 0:
        total = multiply_add(load_f32(row, count), load_f32(row, count), total)
        row, count = row + VECTOR_BYTES, count - LANES
    return total


cdef bint faint_keys_count(
    const Attending* job, const QueryGroup* group, const Query* queries, Py_ssize_t count, uint8_t* chunks,
    Py_ssize_t end, const float* highest
) noexcept nogil:
    """After the strong chunks, it leaves only the others as seen. Returns whether a logit there could have weight."""
    cdef Py_ssize_t index, keys, first = 0
    cdef vf32 of_keys = splat(0), of_queries = splat(0)  # each lane's highest sum of squares
    cdef float lowest = INFINITY, bound
    cdef bint is_any_left = False
    for index in range(divide_up(end, CHUNK)):
        chunks[index] &= ~SEEN if chunks[index] & STRONG else -1
        is_any_left |= chunks[index] & SEEN
    if not is_any_left or job.key_step != 4:
        return is_any_left
    while keys := next_run(chunks, SEEN, &first, end, end):
        for index in range(first, first + keys):
            of_keys = extreme(True, of_keys, sum_squares(group.keys + index * job.key_pitch, job.depth))
        first += keys
    for index in range(count):
        of_queries = extreme(True, of_queries, sum_squares(<const char*>queries[index].source, job.depth))
        lowest = min(lowest, highest[index])
    bound = first_lane(fold_lanes(FLOAT_SUM, square_root(of_keys * of_queries))) * abs(job.scale) * <float>1.01
    return not bound + <float>FAINT + <float>NEGLIGIBLE < lowest


cdef void attend_in_tiles(
    const Attending* job, char** operands, const QueryGroup* group, Py_ssize_t first_query, Py_ssize_t count,
    char* scratch
) noexcept nogil:
    cdef Query queries[MOST_VECTORS * LANES]
    cdef vf32 highest[MOST_VECTORS]
    cdef vf32 totals[MOST_VECTORS]
    cdef int index, turn, vectors = divide_up(count, LANES)
    cdef vf32* packed = <vf32*>scratch
    cdef vf32* logits = packed + round_up(job.depth, LANES) * vectors
    cdef vf32* sums = logits + BLOCK_KEYS * vectors
    cdef uint8_t* chunks = <uint8_t*>scratch + tile_scratch(job)
    cdef Tables tables = tables_in(job, operands[OFFSETS])
    cdef char* rounded = <char*>chunks - rounded_bytes(job) if rounds(job) else NULL
    cdef Operand whole_keys = key_operand(job, BLOCK_KEYS), whole_values = value_operand(job, BLOCK_KEYS)
    cdef GemmArgs scoring, summing
    cdef Py_ssize_t keys, end, first
    cdef unsigned spoiled
    cdef const float* ahead
    find_queries(job, operands, group, first_query, count, queries)
    end = survey_keys(queries, count, chunks)
    for index in range(count, vectors * LANES):
        queries[index] = queries[count - 1]
    # A bias for each head, query and key comes from memory, as weights do. The next tile's follows this one's.
    cdef bint has_own_masks = queries[1].mask - queries.mask == job.key_count
    for index in range(vectors):
        highest[index], totals[index] = splat(-FLT_MAX), splat(0)
    pack_queries(job, queries, vectors, packed)
    if rounded:
        round_panel(packed, job.depth, vectors)
    memset(&scoring, 0, sizeof(GemmArgs))
    scoring.columns, scoring.pitch, scoring.bias = vectors * LANES, vectors * VECTOR_BYTES, tables.zeros
    summing = scoring
    scoring.pixels, scoring.offsets = tables.key_rows, tables.key_words
    summing.pixels, summing.offsets = tables.value_rows, tables.value_words
    scoring.weights, scoring.target = <char*>packed, <char*>logits
    summing.weights, summing.target = <char*>logits, <char*>sums
    for turn in range(2):
        if turn and not faint_keys_count(job, group, queries, count, chunks, end, <float*>highest):
            break
        first = 0
        while keys := next_run(chunks, SEEN if turn else STRONG, &first, end, BLOCK_KEYS):
            multiply_block(&scoring, key_operand(job, keys), whole_keys, group.keys + first * job.key_pitch, rounded)
            adjust_logits(job, queries, chunks, vectors, logits, first, keys)
            ahead = queries.mask + count * job.key_count + first * vectors * LANES if has_own_masks else <float*>logits
            weigh(vectors, logits, keys, highest, totals, sums, job.value_depth if summing.residual else 0, ahead)
            if rounded:
                round_panel(logits, keys, vectors)
            multiply_block(
                &summing, value_operand(job, keys), whole_values, group.values + first * job.value_pitch, rounded
            )
            summing.residual, first = summing.target, first + keys
    for index in range(vectors):
        spoiled = store_results(
            job, queries + index * LANES, count - index * LANES, vectors, sums + index, totals[index]
        )
        for keys in range(LANES if spoiled and hides_keys(job, operands) else 0):
            if spoiled >> keys & 1:
                attend_plainly(job, group, &queries[index * LANES + keys])
