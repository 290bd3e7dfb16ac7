"""Convolutions that skip the words of input which are zero, as most are after a ReLU.

A *chunk* is up to 64 words that lie side by side in a window. Its weights for one panel stay in L1
while each pixel of a block takes the rows that its mask of nonzero words names.
"""

from libc.stdint cimport uint64_t

include "simd.pxi"
include "sparse.signatures.pxi"
include "gemm.pxi"
include "finish.pxi"
include "blocks.pxi"

cdef extern from * nogil:
    int lowest_set_bit "__builtin_ctzll"(uint64_t)

cdef enum:
    LINE = 64
    MOST_VECTORS = 12  # narrower vectors than eight lanes have no use for this kernel
    CHUNK_BYTES = 20 << 10  # of weights, in L1
    LONGEST_CHUNK = 64
    BLOCK_PIXELS = 200

cdef struct Chunk:
    int32_t offset, count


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


cdef inline void add_chunk(
    Arithmetic arithmetic, int lines, const char* source, const int32_t* pixels, Py_ssize_t count,
    const uint64_t* masks, const char* weights, Py_ssize_t length, const char* start, Py_ssize_t start_pitch, char* sums
) noexcept nogil:
    cdef vi32 totals[MOST_VECTORS]
    cdef vi32 word
    cdef const char* ahead = weights + length * lines * LINE  # the pixels share the work of fetching the next chunk
    cdef const char* row
    cdef const char* inputs
    cdef Py_ssize_t pixel, _line, k, fetched = <int>(length * lines + count - 1) // <int>count
    cdef int vector, vectors = lines * LINE // VECTOR_BYTES
    cdef uint64_t mask
    for pixel in range(count):
        for _line in range(fetched):
            prefetch(ahead)
            ahead += LINE
        for vector in range(vectors):
            totals[vector] = splat_i32(0)
        mask, inputs = masks[pixel], source + pixels[pixel]
        while mask:
            k, mask = lowest_set_bit(mask), mask & (mask - 1)
            word, row = splat_word(inputs + 4 * k), weights + k * lines * LINE
            for vector in range(vectors):
                totals[vector] = accumulate(arithmetic, totals[vector], word, load(row + vector * VECTOR_BYTES))
        for vector in range(vectors):
            word = load(start + vector * VECTOR_BYTES)
            word = as_i32(as_f32(word) + as_f32(totals[vector])) if arithmetic == FMA_F32 else word + totals[vector]
            store(sums + vector * VECTOR_BYTES, word)
        start, sums = start + start_pitch, sums + lines * LINE


cdef inline void sum_lines(
    Arithmetic arithmetic, int lines, const SparseGemm* sparse, char** operands, const Panel* panel, const char* source,
    Py_ssize_t count, char* scratch
) noexcept nogil:
    cdef const Chunk* chunks = <const Chunk*>operands[CHUNKS]
    cdef const char* weights = operands[WEIGHTS] + panel.weights
    cdef const char* start = operands[BIAS] + 4 * panel.column
    cdef Py_ssize_t index
    for index in range(sparse.chunk_count):
        add_chunk(
            arithmetic, lines, source + chunks[index].offset, <const int32_t*>operands[PIXELS], count,
            <const uint64_t*>(scratch + sparse.masks_offset) + index * count, weights, chunks[index].count, start,
            lines * LINE if index else 0, scratch + sparse.sums_offset
        )
        weights, start = weights + chunks[index].count * lines * LINE, scratch + sparse.sums_offset


cdef inline void sum_panel(
    Arithmetic arithmetic, const SparseGemm* sparse, char** operands, const Panel* panel, const char* source,
    Py_ssize_t count, char* scratch
) noexcept nogil:
    cdef Py_ssize_t lines = divide_up(4 * panel.columns, LINE)
    if lines == 3:
        sum_lines(arithmetic, 3, sparse, operands, panel, source, count, scratch)
    elif lines == 4:
        sum_lines(arithmetic, 4, sparse, operands, panel, source, count, scratch)
    elif lines == 5:
        sum_lines(arithmetic, 5, sparse, operands, panel, source, count, scratch)
    else:
        sum_lines(arithmetic, 6, sparse, operands, panel, source, count, scratch)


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
    while LANES >= 8 and panel < last:
        place, padded = first * channels + panel.column, divide_up(4 * panel.columns, LINE) * LINE // 4
        if EXACT_DOT_I8 and sparse.arithmetic == DOT_I8:
            sum_panel(DOT_I8, sparse, operands, panel, source, count, scratch)
            requantize(
                &sparse.finish, operands, place, channels, <int32_t*>sums, padded, count, panel.column, panel.columns
            )
        else:
            sum_panel(FMA_F32, sparse, operands, panel, source, count, scratch)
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
