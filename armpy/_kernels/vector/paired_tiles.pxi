# Register tiles for Winograd's inner product, which trades a multiplication for two additions:
#
#     x w + y v = (x + v) (y + w) - x y - w v
#
# The sum of x y is found once for a row, and that of w v once for a column. Inputs go in triples: a pair, and a third
# that is multiplied as usual. That keeps two FMA pipes and two adders busy, where a core has them. A panel is
# [triple][member][column], and `paired_rows.pxi` lays out the rows.

include "counts.pxi"
include "tile_stores.pxi"

cdef enum:
    MOST_VECTORS = 3
    MOST_PAIRED_SUMS = 18


cdef inline int paired_tile_rows(int vectors) noexcept nogil:
    return min(MOST_PAIRED_SUMS // vectors, 8)


cdef inline void add_triple(
    bint pairs, int rows, int vectors, const char** sources, Py_ssize_t offset, const char* place, vf32* sums
) noexcept nogil:
    cdef vi32 weights[3 * MOST_VECTORS]
    cdef vi32 inputs[3]
    cdef vf32 x, y, w, v
    cdef int row, vector, index
    for index in range(3 * vectors):
        weights[index] = load(place + index * VECTOR_BYTES)
        KEEP_IN_REGISTER(weights[index])
    for row in range(rows):
        for index in range(2):
            inputs[index] = splat_word(sources[row] + offset + index * VECTOR_BYTES)
            KEEP_IN_REGISTER(inputs[index])
        for vector in range(vectors):
            x, y = as_f32(inputs[0]), as_f32(inputs[1])
            w, v = as_f32(weights[vector]), as_f32(weights[vectors + vector])
            index = row * vectors + vector
            if pairs:
                sums[index] = add_in_place(sums[index], x + v, y + w)
            else:  # each member has its own sums, or the row would wait for one chain of them
                sums[vectors + index] = multiply_add(x, w, sums[vectors + index])
                sums[2 * vectors + index] = multiply_add(y, v, sums[2 * vectors + index])
        inputs[2] = splat_word(sources[row] + offset + 2 * VECTOR_BYTES)
        for vector in range(vectors):
            index = row * vectors + vector
            sums[index] = add_in_place(sums[index], as_f32(inputs[2]), as_f32(weights[2 * vectors + vector]))


cdef inline void multiply_triples(
    bint pairs, int rows, int vectors, const GemmArgs* args, Py_ssize_t first_row, Py_ssize_t tiles
) noexcept nogil:
    cdef vf32 sums[MOST_PAIRED_SUMS]
    cdef vi32 results[MOST_PAIRED_SUMS]
    cdef const char* sources[8]
    cdef const char* place
    cdef const int32_t* offsets
    cdef const int32_t* last = args.offsets + args.depth
    cdef const float* encodings
    cdef Py_ssize_t _tile, size = 3 * vectors * VECTOR_BYTES
    cdef int row, vector, index, line
    # The tiles share the work of fetching the next panel, which follows this one in memory.
    cdef Py_ssize_t ahead_stride = min(<int>(size * rows) // <int>args.rows + 1, 128)
    cdef const char* ahead = args.weights + args.depth * (size + size * first_row // args.rows)
    if rows > paired_tile_rows(vectors):
        return
    for _tile in range(tiles):
        encodings = args.row_encodings + 2 * first_row
        for row in range(rows):
            sources[row] = args.source + args.pixels[first_row + row]
            for vector in range(vectors if pairs else 0):
                sums[row * vectors + vector] = load_f32(args.weight_sums + vector * LANES, LANES) - splat(
                    encodings[2 * row + 1]
                )
        for index in range(0 if pairs else 3 * vectors):
            sums[index] = splat(0)
        place, offsets = args.weights, args.offsets
        while True:  # there is always a triple, and Clang would copy every sum in a loop that it might skip
            add_triple(pairs, rows, vectors, sources, offsets[0], place, sums)
            if rows > 2:
                prefetch(ahead)
                prefetch(ahead + 64)
                ahead += ahead_stride
            else:
                for line in range(divide_up(size, 64)):
                    prefetch_to_l1(place + STREAM_DISTANCE + 64 * line)
            place, offsets = place + size, offsets + 1
            if offsets == last:
                break
        for vector in range(vectors):
            if not pairs:
                sums[vector] = sums[vector] + sums[vectors + vector] + sums[2 * vectors + vector]
            for row in range(rows):
                index = row * vectors + vector
                results[index] = as_i32(multiply_add(
                    sums[index], load_f32(args.scales + vector * LANES, LANES) * splat(encodings[2 * row]),
                    load_f32(args.bias + vector * VECTOR_BYTES, LANES)
                ))
        store_words(rows, vectors, args, first_row, results, args.columns - (vectors - 1) * LANES)
        first_row += rows


cdef void multiply_pairs(
    Width* width, Height* height, const GemmArgs* args, Py_ssize_t first_row, Py_ssize_t tiles
) noexcept nogil:
    if sizeof(Width) <= MOST_VECTORS:
        multiply_triples(True, sizeof(Height), sizeof(Width), args, first_row, tiles)


cdef void multiply_paired_rows(Width* width, const GemmArgs* args, Py_ssize_t first_row, int remaining) noexcept nogil:
    cdef int tiles = divide_up(remaining, paired_tile_rows(sizeof(Width))), rows, count
    while remaining:
        rows, count = tallest_tiles(remaining, tiles)
        if rows == 1:
            multiply_pairs(width, <One*>NULL, args, first_row, count)
        elif rows == 2:
            multiply_pairs(width, <Two*>NULL, args, first_row, count)
        elif rows == 3:
            multiply_pairs(width, <Three*>NULL, args, first_row, count)
        elif rows == 4:
            multiply_pairs(width, <Four*>NULL, args, first_row, count)
        elif rows == 5:
            multiply_pairs(width, <Five*>NULL, args, first_row, count)
        elif rows == 6:
            multiply_pairs(width, <Six*>NULL, args, first_row, count)
        elif rows == 7:
            multiply_pairs(width, <Seven*>NULL, args, first_row, count)
        else:
            multiply_pairs(width, <Eight*>NULL, args, first_row, count)
        first_row, remaining, tiles = first_row + count * rows, remaining - count * rows, tiles - count


cdef inline void multiply_paired_panel(Width* width, const GemmArgs* args) noexcept nogil:
    cdef Py_ssize_t first = 0, end
    while first < args.rows:
        end = first
        while end < args.rows and args.row_encodings[2 * end + 1] != UNPAIRED:
            end += 1
        multiply_paired_rows(width, args, first, end - first)
        if end < args.rows:
            multiply_triples(False, 1, sizeof(Width), args, end, 1)
        first = end + 1


cdef void multiply_paired(const GemmArgs* args) noexcept nogil:
    if not HAS_PAIRED_TILES:
        return
    if args.columns <= LANES:
        multiply_paired_panel(<One*>NULL, args)
    elif args.columns <= 2 * LANES:
        multiply_paired_panel(<Two*>NULL, args)
    else:
        multiply_paired_panel(<Three*>NULL, args)
