"""Attention with a running softmax, so that only a block of logits exists at a time. Hidden keys are not read."""

include "simd.pxi"
include "attention.signatures.pxi"
include "functions.pxi"
include "folds.pxi"
include "counts.pxi"
include "gemm.pxi"
include "multipliers.pxi"
include "squares.pxi"
include "rounding.pxi"
include "attention_rows.pxi"
include "attention_tiles.pxi"
include "attention_decoding.pxi"


cdef inline Py_ssize_t query_blocks(const Attending* job) noexcept nogil:
    return divide_up(query_count(job), MOST_VECTORS * LANES)


cdef inline float* partials_of(
    const Attending* job, char** operands, Py_ssize_t group, Py_ssize_t piece
) noexcept nogil:
    return <float*>operands[PARTIALS] + (group * job.pieces + piece) * query_count(job) * partial_floats(job)


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Attending* job = <const Attending*>parameters
    cdef Py_ssize_t unit, first, last, rows = query_count(job), groups = group_count(job)
    cdef Py_ssize_t blocks = query_blocks(job), vectors = divide_up(rows, LANES)
    cdef QueryGroup group
    cdef Query queries[MOST_QUERIES]
    cdef float* partials
    for unit in range(begin, end):
        if not job.pieces:
            first, last = unit % blocks * vectors // blocks * LANES, (unit % blocks + 1) * vectors // blocks * LANES
            find_group(job, operands, unit // blocks, &group)
            attend_in_tiles(job, operands, &group, first, min(last, rows) - first, scratch)
            continue
        # The heads of one piece follow each other, since their keys may share pages.
        find_group(job, operands, unit % groups, &group)
        find_queries(job, operands, &group, 0, rows, queries)
        if job.pieces > 1:
            partials = partials_of(job, operands, unit % groups, unit // groups)
            attend_to_piece(job, &group, queries, unit // groups, partials, scratch)
        else:
            partials = <float*>scratch + rows * (RUN_KEYS + round_up(job.depth, LANES))
            attend_to_piece(job, &group, queries, 0, partials, scratch)
            merge_pieces(job, operands, &group, queries, partials)
    return 0


cdef int reshape(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef Attending* job = <Attending*>parameters
    cdef Py_ssize_t groups = group_count(job), chunks = divide_up(job.key_count, CHUNK) + VECTOR_BYTES
    cdef double work = <double>groups * (query_count(job) + 4) * job.key_count * (job.depth + job.value_depth + 16)
    if job.pieces:
        return cut(blocking, groups * job.pieces, work / LANES, decoding_scratch(job) + chunks)
    operands[OFFSETS] = reserve_tables(blocking, table_bytes(job))
    if not operands[OFFSETS]:
        return -1
    fill_tables(job, operands[OFFSETS])
    return cut(blocking, groups * query_blocks(job), work / LANES, tile_scratch(job) + chunks)


cdef int run_merge(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Attending* job = <const Attending*>parameters
    cdef QueryGroup group
    cdef Query queries[MOST_QUERIES]
    cdef Py_ssize_t unit
    for unit in range(begin, end):
        find_group(job, operands, unit, &group)
        find_queries(job, operands, &group, 0, query_count(job), queries)
        merge_pieces(job, operands, &group, queries, partials_of(job, operands, unit, 0))
    return 0


cdef int reshape_merge(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Attending* job = <Attending*>parameters
    cdef double work = <double>group_count(job) * query_count(job) * job.pieces * job.value_depth / LANES
    return cut(blocking, group_count(job), work, 0)


cdef int run_scan(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const MaskScan* job = <const MaskScan*>parameters
    cdef Py_ssize_t row, chunk, part, left, count = job.key_count, chunks = divide_up(count, CHUNK)
    cdef const float* mask
    cdef uint8_t* target
    cdef vf32 bias, lowest
    cdef unsigned seen, strong, biased
    cdef vi32 shown
    for row in range(begin, end):
        mask, target = <const float*>operands[SOURCE] + row * count, <uint8_t*>operands[TARGET] + row * chunks
        lowest = fold_lanes(FLOAT_MAX, as_f32(fold_row(FLOAT_MAX, mask, count, False, splat(0))))
        lowest -= splat(job.hiding_gap)
        for chunk in range(chunks):
            seen = strong = biased = 0
            for part in range(CHUNK // LANES):
                if (left := count - chunk * CHUNK - part * LANES) > 0:
                    bias = load_f32(mask + count - left, left)
                    shown = ~(less(bias, lowest) | equal(bias, splat(-INFINITY))) & first_lanes(left)
                    seen |= nonzero_lanes(shown)
                    strong |= nonzero_lanes(shown & ~less(bias, splat(FAINT)))
                    biased |= nonzero_lanes(~equal(bias, splat(0)))
            target[chunk] = SEEN * (seen != 0) | STRONG * (strong != 0) | BIASED * (biased != 0)
    return 0


cdef int reshape_scan(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef MaskScan* job = <MaskScan*>parameters
    return cut(blocking, job.rows, 8.0 * job.rows * job.key_count / LANES, 0)


KERNELS = {
    "Attention": kernel(reshape, run, sizeof(Attention)),
    "AttentionMerge": kernel(reshape_merge, run_merge, sizeof(AttentionMerge)),
    "MaskScan": kernel(reshape_scan, run_scan, sizeof(MaskScan)),
}
