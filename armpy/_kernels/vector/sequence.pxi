# What recurrent kernels share: the order of a sequence's rows, and the product of rows with packed weights.

include "gemm.pxi"
include "multipliers.pxi"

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


cdef inline Py_ssize_t row_at(const Order* sequence, Py_ssize_t member, Py_ssize_t time_step) noexcept nogil:
    return sequence.first_row + member * sequence.batch_rows + time_step * sequence.time_rows


cdef inline void multiply_row(
    const Matrix* matrix, char** operands, void* target, const void* row, const void* start
) noexcept nogil:
    """target = start + row * matrix. `start` must hold whole vectors, and may be the target."""
    cdef int32_t origin = 0
    multiply_rows(matrix, operands, target, row, start, &origin, 1, 0)


cdef inline void multiply_rows(
    const Matrix* matrix, char** operands, void* target, const void* source, const void* start,
    const int32_t* origins, Py_ssize_t rows, Py_ssize_t pitch
) noexcept nogil:
    """The same for several rows, with one start. Their origins in the source, and the target's pitch, are in bytes."""
    cdef const Panel* panel = <const Panel*>operands[PANELS]
    cdef Py_ssize_t index
    cdef GemmArgs args
    memset(&args, 0, sizeof(args))
    args.source, args.pixels, args.rows, args.pitch = <const char*>source, origins, rows, pitch
    for index in range(matrix.panels):
        args.fetches_next = may_fetch_past(panel, index == matrix.panels - 1)
        args.offsets, args.depth = <const int32_t*>operands[OFFSETS] + panel.offsets, panel.depth
        args.weights, args.columns = operands[PACKED] + panel.weights, panel.columns
        args.bias, args.target = <const char*>start + 4 * panel.column, <char*>target + 4 * panel.column
        (<multiply_function>matrix.multiply)(&args)
        panel += 1


cdef int reshape_recurrence(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Recurrence* job = <Recurrence*>parameters
    cdef const Order* order = &job.sequence
    cdef double products = order.outputs * (order.gates + (job.projection.panels > 0))
    job.recurrent.multiply = multipliers[<int>job.recurrent.arithmetic]
    job.projection.multiply = multipliers[<int>job.projection.arithmetic]
    return cut(
        blocking, order.batch, order.time_steps * order.batch * order.units * (2 * products / LANES + 20),
        32 * job.stride
    )
