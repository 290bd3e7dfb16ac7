"""Convolutions that skip the words of input which are zero, as most are after a ReLU.

A *chunk* is up to 64 words that lie side by side in a window. Its weights for one panel stay in the first cache
while each pixel of a block takes the rows that its mask of nonzero words names.
"""

from libc.stdint cimport uint64_t

include "simd.pxi"
include "product.pxi"
include "finish.pxi"
include "blocks.pxi"

cdef extern from * nogil:
    int lowest_set_bit "__builtin_ctzll"(uint64_t)

cdef enum:
    PANELS = OWN_OPERANDS  # three to six cache lines wide, with every step
    CHUNKS
    PIXELS  # where each pixel of a block starts, from the first

cdef enum:
    LINE = 64
    MOST_VECTORS = 12  # narrower vectors than eight lanes have no use for this kernel

cdef struct Chunk:
    int32_t offset, count

cdef struct Sparse:
    Layout layout
    Finish finish
    bint quads  # and not floats
    Py_ssize_t channels, image_bytes, chunks, panels, shares
    Py_ssize_t masks_offset, sums_offset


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
    cdef Py_ssize_t pixel, _line, step, fetched = <int>(length * lines + count - 1) // <int>count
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
            step, mask = lowest_set_bit(mask), mask & (mask - 1)
            word, row = splat_word(inputs + 4 * step), weights + step * lines * LINE
            for vector in range(vectors):
                totals[vector] = accumulate(arithmetic, totals[vector], word, load(row + vector * VECTOR_BYTES))
        for vector in range(vectors):
            word = load(start + vector * VECTOR_BYTES)
            word = as_i32(as_f32(word) + as_f32(totals[vector])) if arithmetic == FLOATS else word + totals[vector]
            store(sums + vector * VECTOR_BYTES, word)
        start, sums = start + start_pitch, sums + lines * LINE


cdef inline void sum_lines(
    Arithmetic arithmetic, int lines, const Sparse* sparse, char** operands, const Panel* panel, const char* source,
    Py_ssize_t count, char* scratch
) noexcept nogil:
    cdef const Chunk* chunks = <const Chunk*>operands[CHUNKS]
    cdef const char* weights = operands[WEIGHTS] + panel.weights
    cdef const char* start = operands[BIAS] + 4 * panel.column
    cdef Py_ssize_t index
    for index in range(sparse.chunks):
        add_chunk(
            arithmetic, lines, source + chunks[index].offset, <const int32_t*>operands[PIXELS], count,
            <const uint64_t*>(scratch + sparse.masks_offset) + index * count, weights, chunks[index].count, start,
            lines * LINE if index else 0, scratch + sparse.sums_offset
        )
        weights, start = weights + chunks[index].count * lines * LINE, scratch + sparse.sums_offset


cdef inline void sum_panel(
    Arithmetic arithmetic, const Sparse* sparse, char** operands, const Panel* panel, const char* source,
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
    const Sparse* sparse, char** operands, const Block* block, const Panel* panel, const Panel* last, char* scratch
) noexcept nogil:
    cdef const Layout* layout = &sparse.layout
    cdef const char* source = stage(layout, block, operands[SOURCE] + block.image * sparse.image_bytes, scratch)
    cdef uint64_t* masks = <uint64_t*>(scratch + sparse.masks_offset)
    cdef char* sums = scratch + sparse.sums_offset
    cdef Py_ssize_t place, padded, count = block.rows * block.columns, channels = sparse.channels
    cdef Py_ssize_t first = (block.image * layout.rows + block.row) * layout.columns + block.column
    find_masks(<const Chunk*>operands[CHUNKS], sparse.chunks, source, <const int32_t*>operands[PIXELS], count, masks)
    while LANES >= 8 and panel < last:
        place, padded = first * channels + panel.column, divide_up(4 * panel.columns, LINE) * LINE // 4
        if EXACT_QUADS and sparse.quads:
            sum_panel(QUADS, sparse, operands, panel, source, count, scratch)
            requantize(
                &sparse.finish, operands, place, channels, <int32_t*>sums, padded, count, panel.column, panel.columns
            )
        else:
            sum_panel(FLOATS, sparse, operands, panel, source, count, scratch)
            finish_floats(&sparse.finish, operands, 4 * place, 4 * channels, <float*>sums, padded, count, panel.columns)
        panel += 1


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Sparse* sparse = <const Sparse*>parameters
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Cursor at = start_at(begin, end, sparse.panels, sparse.shares)
    while next_block(&sparse.layout, &at):
        convolve_block(sparse, operands, &at.block, panels + at.first_panel, panels + at.end_panel, scratch)
    return 0


def sparse(Sparse parameters):
    return kernel(run, &parameters, sizeof(parameters))
