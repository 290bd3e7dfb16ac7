"""Every shape of register tile, compiled once. The kernels that multiply call them through `multipliers.pxi`."""

import time

include "simd.pxi"
include "functions.pxi"
include "product.pxi"
include "counts.pxi"

SHAPE = {
    "lanes": LANES,
    "registers": VECTOR_REGISTERS,
    "has_quads": bool(HAS_QUADS),
    "exact_quads": bool(EXACT_QUADS),
    "signed_quad_inputs": bool(SIGNED_QUAD_INPUTS),
    "quad_step": 8 if HAS_MATRIX_DOT else 4,
}

cdef enum:
    MOST_ROWS = 8  # each takes a general register
    MOST_VECTORS = 8
    MOST_SUMS = 32
    STREAM_DISTANCE = 2048  # how far ahead a tile of few rows, which waits on memory, fetches its own weights


cdef inline bint is_narrow(Arithmetic arithmetic) noexcept nogil:
    return arithmetic == FMA_F16_WEIGHTS or arithmetic == DOT_I16_I8_WEIGHTS


cdef inline int step_bytes(Arithmetic arithmetic) noexcept nogil:
    """The weights of one step, for one vector of columns."""
    if arithmetic == DOT_I8 and HAS_MATRIX_DOT:
        return 2 * VECTOR_BYTES
    return VECTOR_BYTES // 2 if is_narrow(arithmetic) else VECTOR_BYTES


cdef inline int tile_rows(Arithmetic arithmetic, int vectors) noexcept nogil:
    """As many rows as leave registers for the weights, one input and the products in flight."""
    cdef bint fused = (VECTOR_BYTES > 16 or VECTOR_REGISTERS > 16) and (is_float(arithmetic) or EXACT_QUADS)
    if vectors > 4:
        return 1
    if is_narrow(arithmetic):
        return 2
    return min(<int>MOST_ROWS, (VECTOR_REGISTERS - vectors - (1 if fused else 3)) // vectors)


include "tile_sums.pxi"
include "tile_stores.pxi"


cdef inline void multiply_tiles(
    Arithmetic arithmetic, int rows, int vectors, const Product* product, Py_ssize_t first_row, Py_ssize_t tiles
) noexcept nogil:
    if rows > tile_rows(arithmetic, vectors):
        return
    cdef vi32 sums[MOST_SUMS]
    cdef vi32 parked[MOST_SUMS]
    cdef const char* sources[MOST_ROWS]
    cdef Py_ssize_t _tile, last_lanes = product.columns - (vectors - 1) * LANES
    cdef int row
    # The tiles share the work of fetching the next panel, which follows this one in memory.
    cdef Py_ssize_t ahead_step = min(<int>(2 * vectors * step_bytes(arithmetic) * rows) // <int>product.rows + 1, 64)
    cdef const char* ahead = product.weights + product.steps * vectors * step_bytes(arithmetic)
    if first_row:
        ahead += product.steps * vectors * step_bytes(arithmetic) - product.steps // 2 * tiles * ahead_step
    for _tile in range(tiles):
        for row in range(rows):
            sources[row] = product.source + product.pixels[first_row + row]
        if arithmetic == DOT_I8 and HAS_MATRIX_DOT:
            sum_matrices(rows, vectors, product, sources, sums)
        elif LANES > 8 and 2 <= vectors <= 3 and rows > 5 and last_lanes <= LANES // 2:
            sum_words(arithmetic, rows, vectors, True, product, first_row, sources, sums, ahead, ahead_step)
        else:
            sum_words(arithmetic, rows, vectors, False, product, first_row, sources, sums, ahead, ahead_step)
        if last_lanes == LANES:
            store_tile(arithmetic, rows, vectors, product, first_row, sums, LANES)
        elif HAS_MASKS:
            store_tile(arithmetic, rows, vectors, product, first_row, sums, last_lanes)
        else:  # partial stores are calls, and sums that lived across those would never get registers
            for row in range(rows * vectors):
                parked[row] = sums[row]
            KEEP_IN_MEMORY(parked)
            store_tile(arithmetic, rows, vectors, product, first_row, parked, last_lanes)
        first_row += rows
        ahead += product.steps // 2 * ahead_step


cdef void multiply_shape(
    Kind* kind, Width* width, Height* height, const Product* product, Py_ssize_t first_row, Py_ssize_t tiles
) noexcept nogil:
    multiply_tiles(<Arithmetic>(sizeof(Kind) - 1), sizeof(Height), sizeof(Width), product, first_row, tiles)


cdef inline void multiply_rows(Kind* kind, Width* width, const Product* product) noexcept nogil:
    """Cut the rows into tiles of at most two heights, so that no thin one is left over."""
    cdef int tallest = tile_rows(<Arithmetic>(sizeof(Kind) - 1), sizeof(Width))
    cdef int remaining = product.rows, tiles = divide_up(remaining, tallest), rows, count
    cdef Py_ssize_t first_row = 0
    while remaining:
        rows = (remaining + tiles - 1) // tiles
        count = remaining - tiles * (rows - 1)
        if rows == 1:
            multiply_shape(kind, width, <One*>NULL, product, first_row, count)
        elif rows == 2:
            multiply_shape(kind, width, <Two*>NULL, product, first_row, count)
        elif rows == 3:
            multiply_shape(kind, width, <Three*>NULL, product, first_row, count)
        elif rows == 4:
            multiply_shape(kind, width, <Four*>NULL, product, first_row, count)
        elif rows == 5:
            multiply_shape(kind, width, <Five*>NULL, product, first_row, count)
        elif rows == 6:
            multiply_shape(kind, width, <Six*>NULL, product, first_row, count)
        elif rows == 7:
            multiply_shape(kind, width, <Seven*>NULL, product, first_row, count)
        else:
            multiply_shape(kind, width, <Eight*>NULL, product, first_row, count)
        first_row, remaining, tiles = first_row + count * rows, remaining - count * rows, tiles - count


cdef inline void multiply_panel(Kind* kind, const Product* product) noexcept nogil:
    cdef int vectors = divide_up(product.columns, LANES)
    if vectors == 1:
        multiply_rows(kind, <One*>NULL, product)
    elif vectors == 2:
        multiply_rows(kind, <Two*>NULL, product)
    elif vectors == 3:
        multiply_rows(kind, <Three*>NULL, product)
    elif vectors == 4:
        multiply_rows(kind, <Four*>NULL, product)
    elif vectors == 6:
        multiply_rows(kind, <Six*>NULL, product)
    else:
        multiply_rows(kind, <Eight*>NULL, product)


cdef void multiply_floats(const Product* product) noexcept nogil:
    multiply_panel(<One*>NULL, product)


cdef void multiply_pairs(const Product* product) noexcept nogil:
    multiply_panel(<Two*>NULL, product)


cdef void multiply_quads(const Product* product) noexcept nogil:
    if HAS_QUADS:
        multiply_panel(<Three*>NULL, product)


cdef void multiply_half_weights(const Product* product) noexcept nogil:
    multiply_panel(<Four*>NULL, product)


cdef void multiply_byte_weights(const Product* product) noexcept nogil:
    multiply_panel(<Five*>NULL, product)


cdef void multiply_mixed(const Product* product) noexcept nogil:
    if HAS_QUADS and not EXACT_QUADS:
        multiply_panel(<Six*>NULL, product)


# For each Arithmetic, the function that multiplies rows by one panel.
MULTIPLIERS = (
    <size_t>multiply_floats, <size_t>multiply_pairs, <size_t>multiply_quads, <size_t>multiply_half_weights,
    <size_t>multiply_byte_weights, <size_t>multiply_mixed
)


def measure_rate(Arithmetic arithmetic):
    """Multiply-adds a second of the usual tile, on operands that stay in the caches."""
    cdef int vectors = 2 if VECTOR_REGISTERS == 16 else 4, _repeat
    cdef multiply_function multiply = <multiply_function><size_t>MULTIPLIERS[<int>arithmetic]
    cdef Product product
    memset(&product, 0, sizeof(product))
    product.rows, product.columns = 10 * tile_rows(arithmetic, vectors), vectors * LANES
    product.steps = 65536 // (vectors * step_bytes(arithmetic))
    zeros, results = bytearray(3 * 65536), bytearray(4 * product.columns)
    product.source = zeros
    product.weights = product.bias = product.source + (-<size_t>product.source & 63)
    product.pixels = product.offsets = <const int32_t*>product.source
    product.target = results
    start = time.perf_counter()
    for _repeat in range(5):
        multiply(&product)
    inputs = 1 if is_float(arithmetic) else SHAPE["quad_step"] if arithmetic == DOT_I8 else 2
    return 5 * product.rows * product.columns * product.steps * inputs / (time.perf_counter() - start)
