# What both forms of attention share: where a query's operands lie, and which keys it sees.

from libc.float cimport FLT_MAX

cdef enum:
    POSITION = 7  # the last of the strides
    CHUNK = 16  # keys, for which a byte of visibility stands
    SEEN = 1  # its bits: some key is seen
    BIASED = 2  # some key has a mask that is not zero
    LIMITED = 4  # some key is out of a query's reach
    STRONG = 8  # some key's mask is not as low as FAINT
    FAINT = -9000  # BERT's padding is below it. Such a key is not hidden, but seldom has any weight.
    NEGLIGIBLE = 90  # a logit this far below the highest has a weight of exactly zero

cdef struct QueryGroup:
    # Queries that share their keys and values. The first is at these offsets.
    Py_ssize_t offsets[8]
    const char* keys
    const char* values
    Py_ssize_t filled

cdef struct Query:
    const float* source
    float* target
    const float* mask
    const uint8_t* visibility
    Py_ssize_t first, end  # the keys in its reach


cdef inline Py_ssize_t group_count(const Attending* job) noexcept nogil:
    cdef Py_ssize_t axis, count = 1
    for axis in range(job.rank):
        count *= job.extents[axis]
    return count


cdef inline Py_ssize_t query_count(const Attending* job) noexcept nogil:
    return job.extents[job.rank] * job.extents[job.rank + 1]


cdef void find_group(const Attending* job, char** operands, Py_ssize_t number, QueryGroup* group) noexcept nogil:
    cdef Py_ssize_t axis, index
    cdef int array
    memset(group.offsets, 0, sizeof(group.offsets))
    for axis in range(job.rank - 1, -1, -1):
        index, number = number % job.extents[axis], number // job.extents[axis]
        for array in range(8):
            group.offsets[array] += index * job.strides[array][axis]
    group.keys, group.values = operands[KEYS] + group.offsets[KEYS], operands[VALUES] + group.offsets[VALUES]
    group.filled = job.key_count
    if operands[LENGTHS]:
        index = (<const int32_t*>(operands[LENGTHS] + group.offsets[LENGTHS]))[0]
        group.filled = min(max(index, 0), job.key_count)


cdef void find_queries(
    const Attending* job, char** operands, const QueryGroup* group, Py_ssize_t first, Py_ssize_t count, Query* query
) noexcept nogil:
    cdef Py_ssize_t offsets[8]
    cdef Py_ssize_t inner_steps[8]
    cdef Py_ssize_t outer_steps[8]
    cdef Py_ssize_t position, inners = job.extents[job.rank + 1], outer = first // inners, inner = first % inners
    cdef Py_ssize_t filled = group.filled, origin = job.first_position + (filled if job.counts_from_end else 0)
    cdef bint has_limits = job.causal or job.window
    cdef int array
    for array in range(8):
        inner_steps[array], outer_steps[array] = job.strides[array][job.rank + 1], job.strides[array][job.rank]
        offsets[array] = group.offsets[array] + outer * outer_steps[array] + inner * inner_steps[array]
        offsets[array] += <Py_ssize_t>operands[array] if array < POSITION else origin
        outer_steps[array] -= (inners - 1) * inner_steps[array]
    for _ in range(count):
        query.source, query.target = <const float*>offsets[QUERIES], <float*>offsets[TARGET]
        query.mask, query.visibility = <const float*>offsets[MASK], <const uint8_t*>offsets[VISIBILITY]
        query.first, query.end, position = 0, filled, offsets[POSITION]
        if has_limits:
            query.end = max(min(position + 1, filled), 0) if job.causal else filled
            query.first = min(max(position + 1 - job.window, 0), query.end) if job.window else 0
        query, inner = query + 1, inner + 1 if inner + 1 < inners else 0
        for array in range(8):
            offsets[array] += inner_steps[array] if inner else outer_steps[array]


cdef Py_ssize_t survey_keys(const Query* queries, Py_ssize_t count, uint8_t* chunks) noexcept nogil:
    """The visibility of each chunk to all of these queries. Returns the end of the keys that any can reach."""
    cdef Py_ssize_t row, chunk, total, first = queries.first, end = 0, common_first = 0, common_end = queries.end
    for row in range(count):
        first, common_first = min(first, queries[row].first), max(common_first, queries[row].first)
        end, common_end = max(end, queries[row].end), min(common_end, queries[row].end)
    total = divide_up(end, CHUNK)
    memset(chunks, 0 if queries.visibility else SEEN | STRONG | (BIASED if queries.mask else 0), total)
    for row in range(count if queries.visibility else 0):
        if not row or queries[row].visibility != queries[row - 1].visibility:
            chunk = 0
            while chunk < total:
                store(chunks + chunk, load(chunks + chunk) | load_bytes(queries[row].visibility + chunk, total - chunk))
                chunk += VECTOR_BYTES
    for chunk in range(divide_up(common_first, CHUNK)):
        chunks[chunk] = chunks[chunk] | LIMITED if chunk >= first // CHUNK else 0
    for chunk in range(common_end // CHUNK, total if common_end < end else 0):
        chunks[chunk] |= LIMITED
    return end


cdef inline Py_ssize_t next_run(
    const uint8_t* chunks, int flag, Py_ssize_t* first, Py_ssize_t end, Py_ssize_t most
) noexcept nogil:
    """Moves `first`, the start of a chunk, on to the next with the flag. Returns how many keys to take from there."""
    cdef Py_ssize_t count = 0
    while first[0] < end and not chunks[first[0] // CHUNK] & flag:
        first[0] += CHUNK
    while first[0] + count < end and count < most and chunks[(first[0] + count) // CHUNK] & flag:
        count += CHUNK
    return max(min(count, end - first[0]), 0)


cdef inline vf32 weight_of(vf32 logit, vf32 highest) noexcept nogil:
    return exp2((logit - highest) * splat(1.44269504))


cdef inline vf32 capped(vf32 logit, float cap) noexcept nogil:
    return splat(cap) * tanh(logit * splat(1 / cap))


cdef inline vf32 within(vf32 logit, vf32 key, vf32 first, vf32 end) noexcept nogil:
    return choose(less(key, end) & ~less(key, first), logit, splat(-INFINITY))


cdef inline bint hides_keys(const Attending* job, char** operands) noexcept nogil:
    return operands[MASK] or job.causal or job.window


cdef void attend_plainly(const Attending* job, const QueryGroup* group, const Query* query) noexcept nogil:
    """For a result that is not finite. In a tile, a key that is hidden passes on its NaN through a weight of zero."""
    cdef Py_ssize_t key, index
    cdef float logit, weight, kept, bias, highest = -FLT_MAX, total = 0, lowest_bias = -INFINITY
    cdef const char* place
    for key in range(query.first, query.end if query.mask else 0):
        lowest_bias = max(lowest_bias, query.mask[key] - job.hiding_gap)
    memset(query.target, 0, 4 * job.value_depth)
    for key in range(query.first, query.end):
        bias, logit, place = query.mask[key] if query.mask else 0, 0, group.keys + key * job.key_pitch
        if bias < lowest_bias or bias == -INFINITY:
            continue
        for index in range(job.depth):
            logit += query.source[index] * job.scale * (<const float*>(place + index * job.key_step))[0]
        logit = (first_lane(capped(splat(logit), job.cap)) if job.cap else logit) + bias
        kept = first_lane(weight_of(splat(highest), splat(max(highest, logit))))
        highest, place = max(highest, logit), group.values + key * job.value_pitch
        weight = first_lane(weight_of(splat(logit), splat(highest)))
        total = total * kept + weight
        if total != total:
            break
        for index in range(job.value_depth):
            query.target[index] *= kept
            query.target[index] += weight * (<const float*>(place + index * job.value_step))[0]
    if total or not job.zero_hidden_rows:
        for index in range(job.value_depth):
            query.target[index] /= total
