# What recurrent kernels share: the order of a sequence's rows, and the product of one row with packed weights.
#
# The products of the inputs do not depend on the state, so an earlier step has made them for all of the sequence.
# A unit is one member of the batch. Each gate's columns are padded to whole vectors, which is its `pitch`.

include "product.pxi"

cdef enum:
    RESULT = 0
    LAST_OUTPUT
    LAST_CELL
    INPUT_SUMS
    FIRST_OUTPUT
    FIRST_CELL
    RECURRENT  # a matrix
    PROJECTION = 10  # a matrix
    PROJECTION_BIAS = 14
    PEEPHOLE_WEIGHTS  # these three have an entry for each column of the gates, or are NULL
    NORM_WEIGHTS
    NORM_BIAS
    OWN_OPERANDS

cdef enum:  # the operands of a matrix
    PACKED
    PANELS
    OFFSETS
    COLUMN_SCALES

cdef enum:  # a coupled LSTM has no INPUT_GATE
    FORGET_GATE
    CELL_GATE
    OUTPUT_GATE
    INPUT_GATE

cdef struct Sequence:
    Py_ssize_t steps, first_row, step_rows, batch_rows
    Py_ssize_t gates, units, pitch, outputs

cdef struct Matrix:
    size_t multiply
    Py_ssize_t panels, depth, columns
    float reach  # for 8-bit weights and float rows: the largest integer input whose sums fit 32 bits


cdef inline Py_ssize_t row_at(const Sequence* sequence, Py_ssize_t member, Py_ssize_t step) noexcept nogil:
    return sequence.first_row + member * sequence.batch_rows + step * sequence.step_rows


cdef inline void multiply_row(
    const Matrix* matrix, char** operands, void* target, const void* row, const void* start
) noexcept nogil:
    """target = start + row * matrix. `start` must hold whole vectors, and may be the target."""
    cdef const Panel* panel = <const Panel*>operands[PANELS]
    cdef int32_t origin = 0
    cdef Py_ssize_t _index
    cdef Product product
    memset(&product, 0, sizeof(product))
    product.source, product.pixels, product.rows = <const char*>row, &origin, 1
    for _index in range(matrix.panels):
        product.offsets, product.steps = <const int32_t*>operands[OFFSETS] + panel.offsets, panel.steps
        product.weights, product.columns = operands[PACKED] + panel.weights, panel.columns
        product.bias, product.target = <const char*>start + 4 * panel.column, <char*>target + 4 * panel.column
        (<multiply_function>matrix.multiply)(&product)
        panel += 1
