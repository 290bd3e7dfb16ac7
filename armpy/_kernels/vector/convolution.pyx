"""Convolutions and matrix products, directly on the register tiles."""

include "simd.pxi"
include "product.pxi"
include "finish.pxi"
include "blocks.pxi"
include "folds.pxi"
include "outliers.pxi"

cdef enum:
    PANELS = OWN_OPERANDS
    OFFSETS
    PIXELS  # where each pixel of a block starts, from the first
    IMAGES  # an Image for each
    ROW_ENCODINGS  # for DEQUANTIZED: each input row's scale, and its zero point as int32
    COLUMN_TERMS  # for DEQUANTIZED: each column's sum of weights as int32, then each column's bias
    PLAIN_FILTERS  # if they are zero-filled

cdef struct Image:
    int64_t source, target, weights

cdef struct Convolution:
    Layout layout
    Layout widened  # for MIXED: a second staging, after the first
    Finish finish
    PlainFilters plain
    Result result
    size_t multiply
    Py_ssize_t channels, target_pitch
    Py_ssize_t panels, shares
    Py_ssize_t chunk_columns  # how many are summed before they are finished


cdef bint is_finite(const char* source, Py_ssize_t rows, Py_ssize_t row_bytes, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(rows):
        if peak_bits(source + row * row_bytes, count) >= INFINITY_BITS:
            return False
    return True


cdef void redo_non_finite(
    const Convolution* convolution, char** operands, const Block* block, const char* source, Py_ssize_t place,
    Py_ssize_t column, Py_ssize_t columns, float* sums
) noexcept nogil:
    """Zero-filled weights have turned a NaN or an infinity into NaN in all columns. The stride and dilation are 1."""
    cdef const Layout* layout = &convolution.layout
    cdef const PlainFilters* plain = &convolution.plain
    cdef const float* filters = <const float*>operands[PLAIN_FILTERS] + column * plain.runs * plain.run
    cdef const char* window
    cdef Py_ssize_t pixel, row_bytes = layout.staged_row_bytes, pitch = convolution.target_pitch
    cdef Py_ssize_t width = (block.columns - 1) * layout.pixel_bytes // 4 + plain.run
    if is_finite(source, block.rows - 1 + plain.runs, row_bytes, width):
        return
    for pixel in range(block.rows * block.columns):
        window = source + (<const int32_t*>operands[PIXELS])[pixel]
        if not is_finite(window, plain.runs, row_bytes, plain.run):
            sum_plainly(plain, filters, <const float*>operands[BIAS] + column, columns, &window, row_bytes, &sums, 1)
            finish_floats(&convolution.finish, operands, place + pixel * pitch, pitch, sums, columns, 1, columns)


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
        if convolution.plain.zero_filled:
            redo_non_finite(
                convolution, operands, block, product.source, place, column, columns,
                <float*>(scratch + layout.staged_bytes)
            )


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Convolution* convolution = <const Convolution*>parameters
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Cursor at = start_at(begin, end, convolution.panels, convolution.shares)
    while next_block(&convolution.layout, &at):
        convolve_block(convolution, operands, &at.block, panels + at.first_panel, panels + at.end_panel, scratch)
    return 0


def convolution(Convolution parameters):
    return kernel(run, &parameters, sizeof(parameters))
