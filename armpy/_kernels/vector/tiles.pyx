"""Every shape of register tile, compiled once. The kernels that multiply call them through `multiplier`."""

import time

include "simd.pxi"
include "functions.pxi"
include "product.pxi"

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

# Counts as types, whose sizes are the numbers. Cython makes a function for each combination, and the compiler finds
# registers for each tile on its own: in one large function it spills.
cdef extern from *:
    """
    typedef char One[1], Two[2], Three[3], Four[4], Five[5], Six[6], Seven[7], Eight[8];
    """
    ctypedef struct One:
        pass
    ctypedef struct Two:
        pass
    ctypedef struct Three:
        pass
    ctypedef struct Four:
        pass
    ctypedef struct Five:
        pass
    ctypedef struct Six:
        pass
    ctypedef struct Seven:
        pass
    ctypedef struct Eight:
        pass

ctypedef fused Height:
    One
    Two
    Three
    Four
    Five
    Six
    Seven
    Eight

ctypedef fused Width:  # in vectors
    One
    Two
    Three
    Four
    Six
    Eight

ctypedef fused Kind:  # one more than an Arithmetic
    One
    Two
    Three
    Four
    Five
    Six


cdef inline bint is_narrow(Arithmetic arithmetic) noexcept nogil:
    return arithmetic == HALF_WEIGHTS or arithmetic == BYTE_WEIGHTS


cdef inline int step_bytes(Arithmetic arithmetic) noexcept nogil:
    """The weights of one step, for one vector of columns."""
    if arithmetic == QUADS and HAS_MATRIX_DOT:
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


cdef inline void add_halved_step(
    Arithmetic arithmetic, int rows, int vectors, const char** sources, Py_ssize_t offset, const char* place,
    vi32* sums, vf32* float_sums
) noexcept nogil:
    """The last vector is at most half full, so each even row's holds the next row's too."""
    cdef vi32 weights[MOST_VECTORS]
    cdef vi32 word, inputs, even = splat_i32(0)
    cdef int row, vector, index
    for vector in range(vectors - 1):
        weights[vector] = load(place + vector * VECTOR_BYTES)
    weights[vectors - 1] = load_half_twice(place + (vectors - 1) * VECTOR_BYTES)
    for row in range(rows):
        word = splat_word(sources[row] + offset)
        KEEP_IN_REGISTER(word)
        for vector in range(vectors):
            index, inputs = row * vectors + vector, word
            if vector == vectors - 1 and row % 2:
                index, inputs = index - vectors, join_halves(even, word)
            elif vector == vectors - 1 and row < rows - 1:
                even = word
                continue
            if is_float(arithmetic):
                float_sums[index] = add_in_place(float_sums[index], as_f32(inputs), as_f32(weights[vector]))
            else:
                sums[index] = accumulate(arithmetic, sums[index], inputs, weights[vector])


cdef inline void add_step(
    Arithmetic arithmetic, int rows, int vectors, bint halved, const char** sources, Py_ssize_t offset,
    const char* place, vi32* sums, vf32* float_sums
) noexcept nogil:
    cdef vi32 weights[MOST_VECTORS]
    cdef vf32 float_weights[MOST_VECTORS]
    cdef vi32 total
    cdef int row, vector, index
    if halved:
        add_halved_step(arithmetic, rows, vectors, sources, offset, place, sums, float_sums)
        return
    for vector in range(vectors):
        if arithmetic == FLOATS:
            float_weights[vector] = load_f32(place + vector * VECTOR_BYTES, LANES)
        elif arithmetic == HALF_WEIGHTS:
            float_weights[vector] = load_f16(place + vector * step_bytes(arithmetic))
        elif arithmetic == BYTE_WEIGHTS:
            weights[vector] = pairs_as_i32(load_i8_as_i16(place + vector * step_bytes(arithmetic)))
        else:
            weights[vector] = load(place + vector * VECTOR_BYTES)
    for row in range(rows):
        for vector in range(vectors):
            index = row * vectors + vector
            if is_float(arithmetic) and vectors == 1:  # the broadcast becomes part of the instruction
                float_sums[index] = multiply_add(
                    splat((<const float*>(sources[row] + offset))[0]), float_weights[vector], float_sums[index]
                )
            elif is_float(arithmetic):
                float_sums[index] = add_in_place(
                    float_sums[index], splat((<const float*>(sources[row] + offset))[0]), float_weights[vector]
                )
            else:
                if arithmetic == QUADS:
                    total = dot_quad_at(sums[index], sources[row] + offset, weights[vector])
                else:
                    total = dot_pair_at(sums[index], sources[row] + offset, weights[vector])
                KEEP_IN_REGISTER(total)
                sums[index] = total


cdef inline const char* add_steps(
    Arithmetic arithmetic, int rows, int vectors, bint halved, const char** sources, const int32_t* offsets,
    Py_ssize_t steps, const char* place, vi32* sums, vf32* float_sums, const char* ahead, Py_ssize_t ahead_step
) noexcept nogil:
    """Two steps a turn, since the loop's own instructions compete with the arithmetic for the decoder."""
    cdef const int32_t* last = offsets + steps
    cdef int line, size = vectors * step_bytes(arithmetic)
    if steps & 1:
        add_step(arithmetic, rows, vectors, halved, sources, offsets[0], place, sums, float_sums)
        place, offsets = place + size, offsets + 1
    while offsets != last:
        add_step(arithmetic, rows, vectors, halved, sources, offsets[0], place, sums, float_sums)
        add_step(arithmetic, rows, vectors, halved, sources, offsets[1], place + size, sums, float_sums)
        if rows > 2:
            prefetch(ahead)
            ahead += ahead_step
        else:
            for line in range(divide_up(2 * size, 64)):
                prefetch(place + STREAM_DISTANCE + 64 * line)
        place, offsets = place + 2 * size, offsets + 2
    return ahead


cdef inline void sum_words(
    Arithmetic arithmetic, int rows, int vectors, bint halved, const Product* product, Py_ssize_t first_row,
    const char** sources, vi32* totals, const char* ahead, Py_ssize_t ahead_step
) noexcept nogil:
    cdef vi32 sums[MOST_SUMS]  # apart from the totals, which the compiler may keep in memory
    cdef vf32 float_sums[MOST_SUMS]
    cdef Py_ssize_t done = product.quad_steps if arithmetic == MIXED else 0
    cdef int index
    for index in range(rows * vectors):
        sums[index] = load(product.bias + index % vectors * VECTOR_BYTES)
        if halved and index % vectors == vectors - 1:
            sums[index] = load_half_twice(product.bias + index % vectors * VECTOR_BYTES)
        float_sums[index] = as_f32(sums[index])
    if arithmetic == MIXED:
        ahead = add_steps(
            QUADS, rows, vectors, halved, sources, product.offsets, done, product.weights, sums, float_sums, ahead,
            ahead_step
        )
        for index in range(rows):  # widened pixels lie twice as far apart
            sources[index] += product.pixels[first_row + index]
    add_steps(
        PAIRS if arithmetic == MIXED else arithmetic, rows, vectors, halved, sources, product.offsets + done,
        product.steps - done, product.weights + done * vectors * VECTOR_BYTES, sums, float_sums, ahead, ahead_step
    )
    for index in range(rows * vectors):
        totals[index] = as_i32(float_sums[index]) if is_float(arithmetic) else sums[index]
        if halved and index % (2 * vectors) == 2 * vectors - 1:
            totals[index] = as_i32(swap_lanes(as_f32(totals[index - vectors]), LANES // 2))


cdef inline void sum_matrices(
    int rows, int vectors, const Product* product, const char** sources, vi32* sums
) noexcept nogil:
    """Each accumulator holds two rows by two columns until the end."""
    cdef vi32 squares[MOST_SUMS]
    cdef vi32 inputs[MOST_ROWS]
    cdef vi32 weights, left, right
    cdef const char* place = product.weights
    cdef Py_ssize_t step, offset
    cdef int pair, row, half, vector, pairs = (rows + 1) // 2
    for half in range(pairs * 2 * vectors):
        squares[half] = splat_i32(0)
    for step in range(product.steps):
        offset = product.offsets[step]
        for pair in range(pairs):
            inputs[pair] = load_two_rows(sources[2 * pair] + offset, sources[min(2 * pair + 1, rows - 1)] + offset)
        for half in range(2 * vectors):
            weights = load(place + half * VECTOR_BYTES)
            for pair in range(pairs):
                squares[half * pairs + pair] = dot_matrix(squares[half * pairs + pair], inputs[pair], weights)
        place += 2 * vectors * VECTOR_BYTES
    for row in range(rows):
        for vector in range(vectors):
            left, right = squares[2 * vector * pairs + row // 2], squares[(2 * vector + 1) * pairs + row // 2]
            sums[row * vectors + vector] = load(product.bias + vector * VECTOR_BYTES) + (
                high_halves(left, right) if row % 2 else low_halves(left, right)
            )


cdef inline void store_requantized(
    int rows, int vectors, const Product* product, Py_ssize_t first_row, const vi32* sums, Py_ssize_t columns
) noexcept nogil:
    """Four vectors of sums make one of bytes: a row, half of a very wide one, or several narrow ones."""
    cdef vf32 scales[MOST_VECTORS]
    cdef vf32 steps[4]
    cdef vi32 encoded
    cdef const Encoder* encoder = product.encoder
    cdef Py_ssize_t pitch = product.pitch
    cdef char* target = product.target + first_row * pitch
    cdef int group, part, row, vector, slots = vectors if vectors <= 2 else divide_up(vectors, 4) * 4
    for vector in range(vectors):
        scales[vector] = load_f32(product.scales + vector * LANES, LANES)
    for group in range(divide_up(rows * slots, 4)):
        for part in range(4):
            row, vector = min((4 * group + part) // slots, rows - 1), min((4 * group + part) % slots, vectors - 1)
            steps[part] = to_f32(sums[row * vectors + vector]) * scales[vector]
        encoded = in_order(encode(encoder, steps))
        if slots > 4 and not group:
            store(target, encoded)
        elif slots > 4:
            store_piece(target + VECTOR_BYTES, encoded, 0, columns - VECTOR_BYTES)
        elif slots < 4 and pitch == columns == slots * LANES and 4 * (group + 1) <= rows * slots:
            store(target, encoded)
            target += VECTOR_BYTES
        else:
            for part in range(4 // slots):
                if 4 * group // slots + part < rows:
                    store_piece(target, encoded, part * slots * LANES, columns)
                    target += pitch


cdef inline void dequantize(
    int rows, int vectors, const Product* product, Py_ssize_t first_row, vi32* sums
) noexcept nogil:
    cdef const float* encodings = product.row_encodings + 2 * first_row
    cdef vi32 exact
    cdef int row, vector
    for vector in range(vectors):
        for row in range(rows):
            exact = sums[row * vectors + vector] - splat_word(encodings + 2 * row + 1) * load(
                product.weight_sums + vector * LANES
            )
            sums[row * vectors + vector] = as_i32(
                to_f32(exact) * load_f32(product.scales + vector * LANES, LANES) * splat(encodings[2 * row])
                + load_f32(product.real_bias + vector * LANES, LANES)
            )


cdef inline void store_words(
    int rows, int vectors, const Product* product, Py_ssize_t first_row, vi32* sums, Py_ssize_t last_lanes
) noexcept nogil:
    cdef Py_ssize_t pitch = product.pitch
    cdef char* target = product.target + first_row * pitch
    cdef const char* residual = product.residual
    cdef int row, vector, index
    if residual:
        for row in range(rows):
            for vector in range(vectors):
                index = row * vectors + vector
                sums[index] = as_i32(as_f32(sums[index]) + load_f32(
                    residual + (first_row + row) * pitch + vector * VECTOR_BYTES,
                    last_lanes if vector == vectors - 1 else LANES
                ))
    if product.clamps:
        for index in range(rows * vectors):
            sums[index] = as_i32(clamp(as_f32(sums[index]), product.low, product.high))
    for row in range(rows):
        for vector in range(vectors):
            store_bytes(
                target + row * pitch + vector * VECTOR_BYTES, sums[row * vectors + vector],
                4 * last_lanes if vector == vectors - 1 else VECTOR_BYTES
            )


cdef inline void store_tile(
    Arithmetic arithmetic, int rows, int vectors, const Product* product, Py_ssize_t first_row, vi32* sums,
    Py_ssize_t last_lanes
) noexcept nogil:
    if not is_float(arithmetic) and product.result == REQUANTIZED:
        store_requantized(rows, vectors, product, first_row, sums, (vectors - 1) * LANES + last_lanes)
        return
    if not is_float(arithmetic) and product.result == DEQUANTIZED:
        dequantize(rows, vectors, product, first_row, sums)
    store_words(rows, vectors, product, first_row, sums, last_lanes)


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
        if arithmetic == QUADS and HAS_MATRIX_DOT:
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


def multiplier(Arithmetic arithmetic):
    """The address of the function that multiplies rows by one panel."""
    return (
        <size_t>multiply_floats, <size_t>multiply_pairs, <size_t>multiply_quads, <size_t>multiply_half_weights,
        <size_t>multiply_byte_weights, <size_t>multiply_mixed
    )[<int>arithmetic]


def measure_rate(Arithmetic arithmetic):
    """Multiply-adds a second of the usual tile, on operands that stay in the caches."""
    cdef int vectors = 2 if VECTOR_REGISTERS == 16 else 4, _repeat
    cdef multiply_function multiply = <multiply_function><size_t>multiplier(arithmetic)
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
    inputs = 1 if is_float(arithmetic) else SHAPE["quad_step"] if arithmetic == QUADS else 2
    return 5 * product.rows * product.columns * product.steps * inputs / (time.perf_counter() - start)
