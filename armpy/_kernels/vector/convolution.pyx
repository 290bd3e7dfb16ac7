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
    ROW_ENCODINGS  # for DEQUANTIZED: each input row's scale, and its zero point as int32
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


cdef inline void convolve_block(
    const Convolution* convolution, char** operands, const Block* block, const Panel* panel, const Panel* last,
    char* scratch
) noexcept nogil:
    cdef const Layout* layout = &convolution.layout
    cdef const Finish* finish = &convolution.finish
    cdef const Image* image = <const Image*>operands[IMAGES] + block.image
    cdef Py_ssize_t pixel = block.row * layout.columns + block.column, pitch = convolution.target_pitch
    cdef Py_ssize_t place, column, columns, element = 1 if convolution.result == REQUANTIZED else 4
    cdef Encoder encoder = make_encoder(&finish.encoding)
    cdef const Panel* chunk_end
    cdef Product product
    product.source = stage(layout, block, operands[SOURCE] + image.source, scratch)
    if convolution.widened.staged_bytes:
        stage(&convolution.widened, block, operands[SOURCE] + image.source, scratch + layout.staged_bytes)
    product.pixels, product.rows = <const int32_t*>operands[PIXELS], block.rows * block.columns
    product.low, product.high, product.residual, product.pitch = finish.low, finish.high, NULL, pitch
    product.clamps = finish.low > -INFINITY or finish.high < INFINITY
    product.result, product.encoder = convolution.result, &encoder
    while panel < last:
        column, columns, chunk_end = panel.column, panel.columns, panel + 1
        while chunk_end < last and columns + chunk_end.columns <= convolution.chunk_columns:
            columns, chunk_end = columns + chunk_end.columns, chunk_end + 1
        while panel < chunk_end:
            place = image.target + pixel * pitch + panel.column * element
            product.offsets, product.steps = <const int32_t*>operands[OFFSETS] + panel.offsets, panel.steps
            product.weights, product.columns = operands[WEIGHTS] + image.weights + panel.weights, panel.columns
            product.bias, product.quad_steps = operands[BIAS] + 4 * panel.column, panel.quad_steps
            product.target = operands[TARGET] + place
            if operands[RESIDUAL] and convolution.result != REQUANTIZED:
                product.residual = operands[RESIDUAL] + place
            if convolution.result != REAL:
                product.scales = <const float*>operands[SCALES] + panel.column
            if convolution.result == DEQUANTIZED:
                product.row_encodings = <const float*>operands[ROW_ENCODINGS] + 2 * pixel
                product.weight_sums = <const int32_t*>operands[COLUMN_TERMS] + panel.column
                product.real_bias = <const float*>product.weight_sums + convolution.channels
            (<multiply_function>convolution.multiply)(&product)
            panel += 1
        place = image.target + pixel * pitch + column * element
        if convolution.result == REQUANTIZED:
            finish_bytes(finish, operands, place, pitch, product.rows, columns)
        else:
            activate_block(finish, operands[TARGET] + place, pitch, product.rows, columns)


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Convolution* convolution = <const Convolution*>parameters
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Cursor at = start_at(begin, end, convolution.panels, convolution.shares)
    while next_block(&convolution.layout, &at):
        convolve_block(convolution, operands, &at.block, panels + at.first_panel, panels + at.end_panel, scratch)
    return 0


def convolution(Convolution parameters):
    return kernel(run, &parameters, sizeof(parameters))
