"""Convolutions and matrix products, directly on the register tiles."""

include "simd.pxi"
include "product.pxi"
include "finish.pxi"
include "blocks.pxi"

cdef enum:
    PANELS = OWN_OPERANDS
    OFFSETS
    PIXELS  # where each pixel of a block starts, from the first
    IMAGES  # an Image for each
    ROW_ENCODINGS  # for DEQUANTIZED: each input row's scale and zero point, as two floats
    COLUMN_TERMS  # for DEQUANTIZED: each column's sum of weights as int32, then each column's bias

cdef struct Image:
    int64_t source, target, weights

cdef struct Convolution:
    Layout layout
    Layout widened  # for MIXED: a second staging, after the first
    Finish finish
    Result result
    size_t multiply
    Py_ssize_t channels, target_pitch
    Py_ssize_t panels, shares
    Py_ssize_t chunk_columns  # how many are summed before they are finished


cdef void dequantize(
    const Convolution* convolution, char** operands, Py_ssize_t place, const int32_t* sums, Py_ssize_t first_row,
    Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns
) noexcept nogil:
    cdef const float* scales = <const float*>operands[SCALES] + column
    cdef const int32_t* weight_sums = <const int32_t*>operands[COLUMN_TERMS] + column
    cdef const float* bias = <const float*>weight_sums + convolution.channels
    cdef const float* encoding = <const float*>operands[ROW_ENCODINGS] + 2 * first_row
    cdef char* target = operands[TARGET]
    cdef const char* residual = operands[RESIDUAL]
    cdef float low = convolution.finish.low, high = convolution.finish.high
    cdef Py_ssize_t row, done
    cdef vf32 value, scale
    cdef vi32 zero_point
    for row in range(rows):
        scale, zero_point = splat(encoding[2 * row]), splat_i32(<int>encoding[2 * row + 1])
        done = 0
        while done < columns:
            value = to_f32(load(sums + row * columns + done) - zero_point * load(weight_sums + done))
            value = value * (scale * load_f32(scales + done, LANES)) + load_f32(bias + done, LANES)
            if residual:
                value = value + load_f32(residual + place + 4 * done, columns - done)
            store_f32(target + place + 4 * done, clamp(value, low, high), columns - done)
            done += LANES
        place += convolution.target_pitch


cdef inline void convolve_block(
    const Convolution* convolution, char** operands, const Block* block, const Panel* panel, const Panel* last,
    char* scratch
) noexcept nogil:
    cdef const Layout* layout = &convolution.layout
    cdef const Finish* finish = &convolution.finish
    cdef const Image* image = <const Image*>operands[IMAGES] + block.image
    cdef Py_ssize_t pixel = block.row * layout.columns + block.column, pitch = convolution.target_pitch
    cdef Py_ssize_t place, column, columns, element = 1 if convolution.result == REQUANTIZED else 4
    cdef char* sums = scratch + layout.staged_bytes + convolution.widened.staged_bytes
    cdef const Panel* chunk_end
    cdef Product product
    product.source = stage(layout, block, operands[SOURCE] + image.source, scratch)
    if convolution.widened.staged_bytes:
        stage(&convolution.widened, block, operands[SOURCE] + image.source, scratch + layout.staged_bytes)
    product.pixels, product.rows = <const int32_t*>operands[PIXELS], block.rows * block.columns
    product.low, product.high, product.residual = finish.low, finish.high, NULL
    product.clamps = finish.low > -INFINITY or finish.high < INFINITY
    while panel < last:
        column, columns, chunk_end = panel.column, panel.columns, panel + 1
        while chunk_end < last and columns + chunk_end.columns <= convolution.chunk_columns:
            columns, chunk_end = columns + chunk_end.columns, chunk_end + 1
        place = image.target + pixel * pitch + column * element
        while panel < chunk_end:
            product.offsets, product.steps = <const int32_t*>operands[OFFSETS] + panel.offsets, panel.steps
            product.weights, product.columns = operands[WEIGHTS] + image.weights + panel.weights, panel.columns
            product.bias, product.quad_steps = operands[BIAS] + 4 * panel.column, panel.quad_steps
            if convolution.result == REAL:
                product.target, product.pitch = operands[TARGET] + place + 4 * (panel.column - column), pitch
                if operands[RESIDUAL]:
                    product.residual = operands[RESIDUAL] + place + 4 * (panel.column - column)
            else:
                product.target, product.pitch = sums + 4 * (panel.column - column), 4 * columns
            (<multiply_function>convolution.multiply)(&product)
            panel += 1
        if convolution.result == REQUANTIZED:
            requantize(finish, operands, place, pitch, <int32_t*>sums, columns, product.rows, column, columns)
            continue
        if convolution.result == DEQUANTIZED:
            dequantize(convolution, operands, place, <int32_t*>sums, pixel, product.rows, column, columns)
        activate_block(finish, operands[TARGET] + place, pitch, product.rows, columns)


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Convolution* convolution = <const Convolution*>parameters
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Stretch stretch
    cdef Block block
    while begin < end:
        stretch = next_stretch(&convolution.layout, &begin, end)
        while stretch.pixel < stretch.end:
            block = block_at(&convolution.layout, stretch.pixel, stretch.end)
            convolve_block(
                convolution, operands, &block, panels + convolution.panels * stretch.first_share // convolution.shares,
                panels + convolution.panels * stretch.end_share // convolution.shares, scratch
            )
            stretch.pixel += block.rows * block.columns
    return 0


def convolution(Convolution parameters):
    """The units run through the output pixels once for each share of the panels."""
    return kernel(run, &parameters, sizeof(parameters))
