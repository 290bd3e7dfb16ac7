"""Every shape of register tile, compiled once. The kernels that multiply call them through `multipliers.pxi`."""

import time

include "simd.pxi"
include "functions.pxi"
include "gemm.pxi"
include "counts.pxi"

SHAPE = {
    "lanes": LANES,
    "registers": VECTOR_REGISTERS,
    "has_dot_i8": bool(HAS_DOT_I8),
    "exact_dot_i8": bool(EXACT_DOT_I8),
    "has_dot_bf16": bool(HAS_DOT_BF16),
    "has_paired_tiles": bool(HAS_PAIRED_TILES),
    "has_paired_i16": bool(HAS_PAIRED_I16),
    "has_paired_words": bool(HAS_PAIRED_WORDS),
    "signed_dot_i8": bool(SIGNED_DOT_I8),
    "dot_i8_length": 8 if HAS_MATRIX_DOT else 4,
}

cdef enum:
    MOST_ROWS = 8  # each takes a general register
    MOST_VECTORS = 8
    MOST_SUMS = 32


cdef inline int word_weight_bytes(Arithmetic arithmetic) noexcept nogil:
    """The weights of one word, for one vector of columns."""
    if arithmetic == DOT_I8 and HAS_MATRIX_DOT:
        return 2 * VECTOR_BYTES
    return VECTOR_BYTES // 2 if has_narrow_weights(arithmetic) else VECTOR_BYTES


cdef inline int tile_rows(Arithmetic arithmetic, int vectors) noexcept nogil:
    """As many rows as leave registers for the weights, one input and the products in flight."""
    cdef bint fused = (VECTOR_BYTES > 16 or VECTOR_REGISTERS > 16) and (is_float(arithmetic) or EXACT_DOT_I8)
    if vectors > 4:
        return 1
    if has_narrow_weights(arithmetic):
        return 2
    if arithmetic == DOT_PAIRED_I16:  # inputs, weights and sums in flight take two registers each
        return 8 // vectors
    if arithmetic == DOT_PAIRED_WORDS:  # likewise
        return min(<int>MOST_ROWS, (VECTOR_REGISTERS - 2 * vectors - 4) // vectors)
    if HAS_BY_LANE and not (arithmetic == DOT_I8 and HAS_MATRIX_DOT):  # each row's inputs take a register too
        return min(<int>MOST_ROWS, (VECTOR_REGISTERS - vectors - 1) // (vectors + 1))
    return min(<int>MOST_ROWS, (VECTOR_REGISTERS - vectors - (1 if fused else 3)) // vectors)


cdef inline bint may_halve(Arithmetic arithmetic, int rows, int vectors) noexcept nogil:
    return LANES > 8 and 2 <= vectors <= 3 and rows > 5 and arithmetic != DOT_PAIRED_WORDS


cdef inline int lines_ahead(int vectors) noexcept nogil:
    """Of the next panel, the most that a tile fetches for two words. With under three tiles, one does better."""
    return divide_up(vectors * VECTOR_BYTES, 64)


include "tile_sums.pxi"
include "tile_stores.pxi"
include "tile_word_pairs.pxi"


cdef inline void multiply_tiles(
    Arithmetic arithmetic, int rows, int vectors, const GemmArgs* args, Py_ssize_t first_row, Py_ssize_t tiles
) noexcept nogil:
    if rows > tile_rows(arithmetic, vectors):
        return
    cdef vi32 sums[MOST_SUMS]
    cdef vi32 parked[MOST_SUMS]
    cdef const char* sources[MOST_ROWS]
    cdef Py_ssize_t _tile, last_lanes = args.columns - (vectors - 1) * LANES
    cdef Py_ssize_t adjacent = adjacent_words(arithmetic, rows, args)
    cdef int row
    # The tiles share the work of fetching the next panel.
    cdef Py_ssize_t ahead_stride = min(
        <int>(2 * vectors * word_weight_bytes(arithmetic) * rows) // <int>args.rows + 1,
        64 * lines_ahead(vectors) if args.rows > 2 * rows else 64
    )
    cdef const char* ahead = args.weights + args.depth * vectors * word_weight_bytes(arithmetic)
    if not args.fetches_next:
        ahead, ahead_stride = args.weights, 0
    elif first_row:
        ahead += args.depth * vectors * word_weight_bytes(arithmetic) - args.depth // 2 * tiles * ahead_stride
    for _tile in range(tiles):
        for row in range(rows):
            sources[row] = args.source + args.pixels[first_row + row]
        if arithmetic == DOT_I8 and HAS_MATRIX_DOT:
            sum_matrices(rows, vectors, args, sources, sums)
        elif may_halve(arithmetic, rows, vectors) and last_lanes <= LANES // 2:
            sum_words(arithmetic, rows, vectors, True, args, first_row, adjacent, sources, sums, ahead, ahead_stride)
        else:
            sum_words(arithmetic, rows, vectors, False, args, first_row, adjacent, sources, sums, ahead, ahead_stride)
        if last_lanes == LANES or arithmetic == DOT_PAIRED_WORDS:
            store_tile(arithmetic, rows, vectors, args, first_row, sums, LANES)
        elif HAS_MASKS:
            store_tile(arithmetic, rows, vectors, args, first_row, sums, last_lanes & (LANES - 1))
        else:  # partial stores are calls, and sums that lived across those would never get registers
            for row in range(rows * vectors):
                parked[row] = sums[row]
            KEEP_IN_MEMORY(parked)
            store_tile(arithmetic, rows, vectors, args, first_row, parked, last_lanes)
        first_row += rows
        ahead += args.depth // 2 * ahead_stride


cdef void multiply_shape(
    Kind* kind, Width* width, Height* height, const GemmArgs* args, Py_ssize_t first_row, Py_ssize_t tiles
) noexcept nogil:
    multiply_tiles(<Arithmetic>(sizeof(Kind) - 1), sizeof(Height), sizeof(Width), args, first_row, tiles)


cdef inline void multiply_rows(Kind* kind, Width* width, const GemmArgs* args) noexcept nogil:
    cdef int tallest = tile_rows(<Arithmetic>(sizeof(Kind) - 1), sizeof(Width))
    cdef int remaining = args.rows, tiles = divide_up(remaining, tallest), rows, count
    cdef Py_ssize_t first_row = 0
    while remaining:
        rows, count = tallest_tiles(remaining, tiles)
        if rows == 1:
            multiply_shape(kind, width, <One*>NULL, args, first_row, count)
        elif rows == 2:
            multiply_shape(kind, width, <Two*>NULL, args, first_row, count)
        elif rows == 3:
            multiply_shape(kind, width, <Three*>NULL, args, first_row, count)
        elif rows == 4:
            multiply_shape(kind, width, <Four*>NULL, args, first_row, count)
        elif rows == 5:
            multiply_shape(kind, width, <Five*>NULL, args, first_row, count)
        elif rows == 6:
            multiply_shape(kind, width, <Six*>NULL, args, first_row, count)
        elif rows == 7:
            multiply_shape(kind, width, <Seven*>NULL, args, first_row, count)
        else:
            multiply_shape(kind, width, <Eight*>NULL, args, first_row, count)
        first_row, remaining, tiles = first_row + count * rows, remaining - count * rows, tiles - count


cdef inline void multiply_panel(Kind* kind, const GemmArgs* args) noexcept nogil:
    cdef int vectors = divide_up(args.columns, LANES)
    if vectors == 1:
        multiply_rows(kind, <One*>NULL, args)
    elif vectors == 2:
        multiply_rows(kind, <Two*>NULL, args)
    elif vectors == 3:
        multiply_rows(kind, <Three*>NULL, args)
    elif vectors == 4:
        multiply_rows(kind, <Four*>NULL, args)
    elif vectors == 6:
        multiply_rows(kind, <Six*>NULL, args)
    else:
        multiply_rows(kind, <Eight*>NULL, args)


cdef void multiply_floats(const GemmArgs* args) noexcept nogil:
    multiply_panel(<One*>NULL, args)


cdef void multiply_twin_panels(const GemmArgs* args) noexcept nogil:
    """One row of floats by two full panels of two vectors. The sums of one alone would wait on the FMA's latency."""
    cdef vf32 sums[4]
    cdef vi32 totals[4]
    cdef vf32 word
    cdef const char* source = args.source + args.pixels[0]
    cdef const char* weights = args.weights
    cdef const int32_t* offsets = args.offsets
    cdef const char* place
    cdef Py_ssize_t k, depth = args.depth
    cdef int vector
    for vector in range(4):
        sums[vector] = load_f32(args.bias + vector * VECTOR_BYTES, LANES)
    for k in range(depth):
        word = splat((<const float*>(source + offsets[k]))[0])
        for vector in range(4):
            place = weights + ((vector // 2 * depth + k) * 2 + vector % 2) * VECTOR_BYTES
            sums[vector] = multiply_add(word, load_f32(place, LANES), sums[vector])
            if vector % 2:
                prefetch_to_l1(place + STREAM_DISTANCE)
    for vector in range(4):
        totals[vector] = as_i32(sums[vector])
    store_words(1, 4, args, 0, totals, LANES)


cdef void multiply_i16(const GemmArgs* args) noexcept nogil:
    multiply_panel(<Two*>NULL, args)


cdef void multiply_i8(const GemmArgs* args) noexcept nogil:
    if HAS_DOT_I8:
        multiply_panel(<Three*>NULL, args)


cdef void multiply_f16_weights(const GemmArgs* args) noexcept nogil:
    multiply_panel(<Four*>NULL, args)


cdef void multiply_i8_weights(const GemmArgs* args) noexcept nogil:
    multiply_panel(<Five*>NULL, args)


cdef void multiply_mixed(const GemmArgs* args) noexcept nogil:
    if HAS_DOT_I8 and not EXACT_DOT_I8:
        multiply_panel(<Six*>NULL, args)


cdef void multiply_bf16(const GemmArgs* args) noexcept nogil:
    if HAS_DOT_BF16:
        multiply_panel(<Seven*>NULL, args)


cdef void multiply_paired_i16(const GemmArgs* args) noexcept nogil:
    if HAS_PAIRED_I16 and args.columns <= LANES:
        multiply_rows(<Eight*>NULL, <One*>NULL, args)
    elif HAS_PAIRED_I16:
        multiply_rows(<Eight*>NULL, <Two*>NULL, args)


cdef void multiply_paired_words(const GemmArgs* args) noexcept nogil:
    """An even depth and whole vectors of columns, to plain sums."""
    if HAS_PAIRED_WORDS:
        multiply_panel(<Nine*>NULL, args)


# For each Arithmetic, the function that multiplies rows by one panel.
MULTIPLIERS = (
    <size_t>multiply_floats, <size_t>multiply_i16, <size_t>multiply_i8, <size_t>multiply_f16_weights,
    <size_t>multiply_i8_weights, <size_t>multiply_mixed, <size_t>multiply_bf16, <size_t>multiply_paired_i16,
    <size_t>multiply_paired_words
)
TWIN_MULTIPLIER = <size_t>multiply_twin_panels
WORD_PAIR_MULTIPLIERS = <size_t>multiply_float_word_pairs, <size_t>multiply_i8_word_pairs


def measure_rate(Arithmetic arithmetic):
    """Multiply-adds a second of the usual tile, on operands that stay in the caches."""
    cdef int vectors = 2 if VECTOR_REGISTERS == 16 else 4, _repeat
    cdef multiply_function multiply = <multiply_function><size_t>MULTIPLIERS[<int>arithmetic]
    cdef GemmArgs args
    memset(&args, 0, sizeof(args))
    args.rows, args.columns = 10 * tile_rows(arithmetic, vectors), vectors * LANES
    args.depth = 65536 // (vectors * word_weight_bytes(arithmetic))
    zeros, results = bytearray(3 * 65536), bytearray(4 * args.columns)
    args.source = zeros
    args.weights = args.bias = args.source + (-<size_t>args.source & 63)
    args.pixels = args.offsets = args.row_terms = <const int32_t*>args.source
    args.target, args.fetches_next = results, True
    start = time.perf_counter()
    for _repeat in range(5):
        multiply(&args)
    inputs = SHAPE["dot_i8_length"] if arithmetic == DOT_I8 else inputs_per_lane(arithmetic)
    return 5 * args.rows * args.columns * args.depth * inputs / (time.perf_counter() - start)
