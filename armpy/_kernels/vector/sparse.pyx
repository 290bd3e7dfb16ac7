"""Float convolutions that skip the words of input which are zero, as most are after a ReLU.

A *chunk* is up to 64 words that lie side by side in a window. Its weights for one panel stay in L1
while each pixel of a block takes the rows that its mask of nonzero words names. That needs a load for each product, so
neighbours whose masks are much alike take all of their rows together, as a register tile. Either way each sum takes
its words in order, so the choice changes no bit.
"""

from libc.stdint cimport uint64_t

include "simd.pxi"
include "sparse.signatures.pxi"
include "gemm.pxi"
include "finish.pxi"
include "blocks.pxi"
include "counts.pxi"

cdef extern from * nogil:
    int lowest_set_bit "__builtin_ctzll"(uint64_t)
    int count_bits "__builtin_popcountll"(uint64_t)

cdef enum:
    LINE = 64
    MOST_VECTORS = 12  # narrower vectors than eight lanes have no use for this kernel
    CHUNK_BYTES = 24 << 10  # of weights, in L1
    LONGEST_CHUNK = 64
    BLOCK_PIXELS = 200
    TILE_PIXELS = 4
    MOST_SUMS = 24
    LOOP_LOADS = 60  # what the end of a loop costs, since its length cannot be predicted

# Only the counts that occur, since Cython translates every combination.
ctypedef fused Lines:
    Three
    Four
    Five
    Six
    Seven
    Eight

ctypedef fused Part:
    One
    Two
    Three
    Four

cdef struct Chunk:
    int32_t offset, count

cdef struct Group:
    # Some pixels, for one chunk of one panel.
    const char* source
    const int32_t* pixels
    const char* weights
    const char* start  # the bias, or the sums so far
    Py_ssize_t start_pitch
    char* sums


cdef void find_masks(
    const Chunk* chunk, Py_ssize_t chunks, const char* source, const int32_t* pixels, Py_ssize_t count, uint64_t* masks
) noexcept nogil:
    """They lie as [chunk][pixel]."""
    cdef Py_ssize_t pixel, index, done, length
    cdef const int32_t* inputs
    cdef uint64_t mask
    for pixel in range(count):
        for index in range(chunks):
            inputs, length = <const int32_t*>(source + pixels[pixel] + chunk[index].offset), chunk[index].count
            mask, done = 0, 0
            while done < length:
                mask |= <uint64_t>nonzero_lanes(load_bytes(inputs + done, 4 * (length - done))) << done
                done += LANES
            masks[index * count + pixel] = mask


cdef inline void add_tile(
    int lines, int rows, int first, int end, const Group* group, Py_ssize_t pixel, uint64_t mask
) noexcept nogil:
    """The words of the mask, for some pixels and a range of the panel's vectors."""
    cdef vf32 totals[MOST_SUMS]
    cdef vf32 held[MOST_VECTORS]
    cdef const char* inputs[TILE_PIXELS]
    cdef vf32 word
    cdef int row, vector, index, vectors = end - first
    cdef size_t k
    cdef const char* weights = group.weights + first * VECTOR_BYTES
    cdef const char* start = group.start + pixel * group.start_pitch + first * VECTOR_BYTES
    cdef char* sums = group.sums + pixel * lines * LINE + first * VECTOR_BYTES
    if not 0 < vectors <= MOST_VECTORS:
        return
    for row in range(rows):
        inputs[row] = group.source + group.pixels[pixel + row]
    for index in range(rows * vectors):
        totals[index] = load_f32(start + index // vectors * group.start_pitch + index % vectors * VECTOR_BYTES, LANES)
    while mask:
        k, mask = lowest_set_bit(mask), mask & (mask - 1)
        for vector in range(vectors):
            held[vector] = load_f32(weights + k * lines * LINE + vector * VECTOR_BYTES, LANES)
        for row in range(rows):
            word = as_f32(splat_word(inputs[row] + 4 * k))
            for vector in range(vectors):
                index = row * vectors + vector
                if rows == 1:
                    totals[index] = multiply_add(word, held[vector], totals[index])
                else:
                    totals[index] = add_in_place(totals[index], word, held[vector])
    for index in range(rows * vectors):
        store_f32(sums + index // vectors * lines * LINE + index % vectors * VECTOR_BYTES, totals[index], LANES)


cdef inline int tiles_across(int vectors) noexcept nogil:
    return divide_up(vectors, (VECTOR_REGISTERS - 1) // (TILE_PIXELS + 1))


cdef void add_together(Lines* lines, Part* part, const Group* group, Py_ssize_t pixel, uint64_t mask) noexcept nogil:
    cdef int vectors = sizeof(Lines) * LINE // VECTOR_BYTES, parts = tiles_across(vectors)
    add_tile(
        sizeof(Lines), TILE_PIXELS, vectors * (sizeof(Part) - 1) // parts,
        min(vectors * <int>sizeof(Part) // parts, vectors), group, pixel, mask
    )


cdef inline const char* fetch_lines(const char* ahead, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(count):
        prefetch(ahead + line * LINE)
    return ahead + count * LINE


cdef void add_chunk(
    Lines* lines, Group group, Py_ssize_t count, const uint64_t* masks, Py_ssize_t length
) noexcept nogil:
    cdef int row, vectors = sizeof(Lines) * LINE // VECTOR_BYTES, parts = tiles_across(vectors)
    cdef Group shared = group  # only this copy has to be in memory
    cdef const char* ahead = group.weights + length * sizeof(Lines) * LINE  # the pixels share fetching the next chunk
    cdef Py_ssize_t loads_apart, end, pixel = 0, fetched = <int>(length * sizeof(Lines) + count - 1) // <int>count
    cdef uint64_t together
    if count < TILE_PIXELS:  # so few leave many rows unread
        fetched = 0
    while pixel < count:
        end, together, loads_apart = min(pixel + TILE_PIXELS, count), 0, 0
        for row in range(TILE_PIXELS if end == pixel + TILE_PIXELS else 0):
            together |= masks[pixel + row]
            loads_apart += count_bits(masks[pixel + row]) * max(vectors + 1, 7) + LOOP_LOADS
        if count_bits(together) * TILE_PIXELS * vectors + parts * LOOP_LOADS < loads_apart:
            ahead = fetch_lines(ahead, TILE_PIXELS * fetched)
            add_together(lines, <One*>NULL, &shared, pixel, together)
            if parts > 1:
                add_together(lines, <Two*>NULL, &shared, pixel, together)
            if parts > 2:
                add_together(lines, <Three*>NULL, &shared, pixel, together)
            if parts > 3:
                add_together(lines, <Four*>NULL, &shared, pixel, together)
            pixel = end
        while pixel < end:
            ahead = fetch_lines(ahead, fetched)
            add_tile(sizeof(Lines), 1, 0, vectors, &group, pixel, masks[pixel])
            pixel += 1


cdef inline void sum_panel(
    const SparseGemm* sparse, char** operands, const Panel* panel, const char* source, Py_ssize_t count, char* scratch
) noexcept nogil:
    cdef const Chunk* chunks = <const Chunk*>operands[CHUNKS]
    cdef const uint64_t* masks = <const uint64_t*>(scratch + sparse.masks_offset)
    cdef Py_ssize_t index, length, lines = divide_up(4 * panel.columns, LINE)
    cdef Group group = Group(
        NULL, <const int32_t*>operands[PIXELS], operands[WEIGHTS] + panel.weights, operands[BIAS] + 4 * panel.column, 0,
        scratch + sparse.sums_offset
    )
    for index in range(sparse.chunk_count if LANES >= 8 else 0):
        group.source, length = source + chunks[index].offset, chunks[index].count
        if lines == 3:
            add_chunk(<Three*>NULL, group, count, masks, length)
        elif lines == 4:
            add_chunk(<Four*>NULL, group, count, masks, length)
        elif lines == 5:
            add_chunk(<Five*>NULL, group, count, masks, length)
        elif lines == 6 or LANES < 16:
            add_chunk(<Six*>NULL, group, count, masks, length)
        elif lines == 7:
            add_chunk(<Seven*>NULL, group, count, masks, length)
        else:
            add_chunk(<Eight*>NULL, group, count, masks, length)
        group.weights, masks = group.weights + length * lines * LINE, masks + count
        group.start, group.start_pitch = group.sums, lines * LINE


cdef void convolve_block(
    const SparseGemm* sparse, char** operands, const Block* block, const Panel* panel, const Panel* last, char* scratch
) noexcept nogil:
    cdef const Layout* layout = &sparse.layout
    cdef const char* source = stage(layout, block, operands[SOURCE] + block.image * sparse.image_bytes, scratch)
    cdef uint64_t* masks = <uint64_t*>(scratch + sparse.masks_offset)
    cdef char* sums = scratch + sparse.sums_offset
    cdef Py_ssize_t place, padded, count = block.rows * block.columns, channels = sparse.outputs
    cdef Py_ssize_t first = (block.image * layout.rows + block.row) * layout.columns + block.column
    find_masks(
        <const Chunk*>operands[CHUNKS], sparse.chunk_count, source, <const int32_t*>operands[PIXELS], count, masks
    )
    while panel < last:
        place, padded = first * channels + panel.column, divide_up(4 * panel.columns, LINE) * LINE // 4
        sum_panel(sparse, operands, panel, source, count, scratch)
        finish_floats(&sparse.finish, operands, 4 * place, 4 * channels, <float*>sums, padded, count, panel.columns)
        panel += 1


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const SparseGemm* sparse = <const SparseGemm*>parameters
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Cursor at = start_at(begin, end, sparse.panel_count, sparse.shares)
    while next_block(&sparse.layout, &at):
        convolve_block(sparse, operands, &at.block, panels + at.first_panel, panels + at.end_panel, scratch)
    return 0


cdef int reshape(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef SparseGemm* sparse = <SparseGemm*>parameters
    cdef const Sliding* window = <const Sliding*>sparse
    cdef Py_ssize_t index, run = run_bytes(<Blocked*>sparse, 1) // 4, pixels = output_pixels(window)
    cdef Py_ssize_t row_bytes = round_up(4 * (<const Panel*>operands[PANELS]).columns, LINE)
    cdef Py_ssize_t longest = min(CHUNK_BYTES // row_bytes // 16 * 16, <Py_ssize_t>LONGEST_CHUNK)
    cdef Py_ssize_t in_a_run = divide_up(run, longest)
    cdef double work = <double>pixels * sparse.runs * run * sparse.outputs / LANES / 2
    sparse.layout = cut_blocks(window, &sparse.form, BLOCK_PIXELS, not reads_padding(window), 0)
    sparse.chunk_count, sparse.image_bytes = sparse.runs * in_a_run, sparse.height * sparse.layout.row_bytes
    cdef Chunk* chunks = <Chunk*>reserve_tables(
        blocking, sparse.chunk_count * sizeof(Chunk) + 4 * block_pixels(&sparse.layout)
    )
    if not chunks or sparse.layout.staged_bytes > FARTHEST_OFFSET:
        return -1
    operands[CHUNKS], operands[PIXELS] = <char*>chunks, <char*>(chunks + sparse.chunk_count)
    list_pixels(&sparse.layout, <int32_t*>operands[PIXELS])
    list_words(<Blocked*>sparse, 1, 4 * longest, &chunks.offset, 2)
    for index in range(sparse.chunk_count):
        chunks[index].count = min(run - index % in_a_run * longest, longest)
    sparse.shares = panel_shares(blocking, work, pixels, sparse.panel_count, sparse.weight_bytes)
    sparse.masks_offset = sparse.layout.staged_bytes
    sparse.sums_offset = sparse.masks_offset + round_up(8 * sparse.chunk_count * block_pixels(&sparse.layout), LINE)
    return cut_shares(blocking, <Blocked*>sparse, work, sparse.sums_offset + block_pixels(&sparse.layout) * row_bytes)


KERNELS = {"SparseGemm": kernel(reshape, run, sizeof(SparseGemm))}
