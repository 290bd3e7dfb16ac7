"""Float convolutions that skip the inputs which are zero, as most are after a ReLU.

A *chunk* is up to 64 inputs that lie side by side in a window. Its weights for one panel stay in the first cache
while each pixel of a block takes the rows that its mask of nonzero inputs names.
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
    MOST_VECTORS = 24

cdef struct Chunk:
    int32_t offset, count

cdef struct Sparse:
    Layout layout
    Finish finish
    Py_ssize_t channels, image_bytes, chunks, panels, shares
    Py_ssize_t masks_offset, sums_offset


cdef void find_masks(
    const Chunk* chunk, Py_ssize_t chunks, const char* source, const int32_t* pixels, Py_ssize_t count, uint64_t* masks
) noexcept nogil:
    """They lie as [chunk][pixel]."""
    cdef Py_ssize_t pixel, index, done, length
    cdef const float* inputs
    cdef uint64_t mask
    for pixel in range(count):
        for index in range(chunks):
            inputs, length = <const float*>(source + pixels[pixel] + chunk[index].offset), chunk[index].count
            mask, done = 0, 0
            while done < length:
                mask |= <uint64_t>nonzero_lanes(load_f32(inputs + done, length - done)) << done
                done += LANES
            masks[index * count + pixel] = mask


cdef inline void add_chunk(
    int lines, const char* source, const int32_t* pixels, Py_ssize_t count, const uint64_t* masks, const char* weights,
    Py_ssize_t length, const float* start, Py_ssize_t start_pitch, float* sums
) noexcept nogil:
    cdef vf32 totals[MOST_VECTORS]
    cdef vf32 value
    cdef const char* ahead = weights + length * lines * LINE  # the pixels share the work of fetching the next chunk
    cdef const char* row
    cdef const float* inputs
    cdef Py_ssize_t pixel, _line, step, fetched = <int>(length * lines + count - 1) // <int>count
    cdef int vector, vectors = lines * LINE // VECTOR_BYTES
    cdef uint64_t mask
    for pixel in range(count):
        for _line in range(fetched):
            prefetch(ahead)
            ahead += LINE
        for vector in range(vectors):
            totals[vector] = splat(0)
        mask, inputs = masks[pixel], <const float*>(source + pixels[pixel])
        while mask:
            step, mask = lowest_set_bit(mask), mask & (mask - 1)
            value, row = splat(inputs[step]), weights + step * lines * LINE
            for vector in range(vectors):
                totals[vector] = multiply_add(value, load_f32(row + vector * VECTOR_BYTES, LANES), totals[vector])
        for vector in range(vectors):
            store_f32(sums + vector * LANES, totals[vector] + load_f32(start + vector * LANES, LANES), LANES)
        start, sums = start + start_pitch, sums + vectors * LANES


cdef inline void sum_panel(
    int lines, const Sparse* sparse, char** operands, const Panel* panel, const char* source, Py_ssize_t count,
    const uint64_t* masks, float* sums
) noexcept nogil:
    cdef const Chunk* chunks = <const Chunk*>operands[CHUNKS]
    cdef const char* weights = operands[WEIGHTS] + panel.weights
    cdef const float* bias = <const float*>operands[BIAS] + panel.column
    cdef Py_ssize_t index
    for index in range(sparse.chunks):
        add_chunk(
            lines, source + chunks[index].offset, <const int32_t*>operands[PIXELS], count, masks + index * count,
            weights, chunks[index].count, <const float*>sums if index else bias, lines * LINE // 4 if index else 0, sums
        )
        weights += chunks[index].count * lines * LINE


cdef void convolve_block(
    const Sparse* sparse, char** operands, const Block* block, const Panel* panel, const Panel* last, char* scratch
) noexcept nogil:
    cdef const Layout* layout = &sparse.layout
    cdef const char* source = stage(layout, block, operands[SOURCE] + block.image * sparse.image_bytes, scratch)
    cdef uint64_t* masks = <uint64_t*>(scratch + sparse.masks_offset)
    cdef float* sums = <float*>(scratch + sparse.sums_offset)
    cdef Py_ssize_t lines, count = block.rows * block.columns, pitch = 4 * sparse.channels
    cdef Py_ssize_t place = ((block.image * layout.rows + block.row) * layout.columns + block.column) * pitch
    find_masks(<const Chunk*>operands[CHUNKS], sparse.chunks, source, <const int32_t*>operands[PIXELS], count, masks)
    while panel < last:
        lines = divide_up(4 * panel.columns, LINE)
        if lines == 3:
            sum_panel(3, sparse, operands, panel, source, count, masks, sums)
        elif lines == 4:
            sum_panel(4, sparse, operands, panel, source, count, masks, sums)
        elif lines == 5:
            sum_panel(5, sparse, operands, panel, source, count, masks, sums)
        else:
            sum_panel(6, sparse, operands, panel, source, count, masks, sums)
        finish_floats(
            &sparse.finish, operands, place + 4 * panel.column, pitch, sums, lines * LINE // 4, count, panel.columns
        )
        panel += 1


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Sparse* sparse = <const Sparse*>parameters
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Stretch stretch
    cdef Block block
    while begin < end:
        stretch = next_stretch(&sparse.layout, &begin, end)
        while stretch.pixel < stretch.end:
            block = block_at(&sparse.layout, stretch.pixel, stretch.end)
            convolve_block(
                sparse, operands, &block, panels + sparse.panels * stretch.first_share // sparse.shares,
                panels + sparse.panels * stretch.end_share // sparse.shares, scratch
            )
            stretch.pixel += block.rows * block.columns
    return 0


def sparse(Sparse parameters):
    """The units run through the output pixels once for each share of the panels."""
    return kernel(run, &parameters, sizeof(parameters))
