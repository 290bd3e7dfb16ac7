# The terms of every matrix product and convolution.
#
# A *step* multiplies one 32-bit word of each row (a float, two int16 or four bytes; eight bytes with a matrix
# instruction) by that word's weights for all columns. Row r's word for step k is at source + pixels[r] + offsets[k],
# so a convolution needs no copy of its windows, and steps whose weights are all zero can be left out.
# A *panel* holds the weights of up to four vectors of columns (eight for a single row) as [step][column][word].

include "encoding.pxi"

cdef struct Panel:
    int64_t column, columns, weights, offsets, steps, quad_steps

cdef struct Product:
    const char* source
    const int32_t* pixels
    const int32_t* offsets
    Py_ssize_t rows, steps, columns
    Py_ssize_t quad_steps  # for DOT_MIXED
    const char* weights
    const char* bias
    char* target
    const char* residual
    Py_ssize_t pitch
    bint clamps
    float low, high
    Result result  # what integer sums are stored as
    const float* scales  # of the columns
    const Encoder* encoder  # for REQUANTIZED
    # For DEQUANTIZED:
    const float* row_encodings  # each row's scale, and its zero point as int32
    const int32_t* weight_sums
    const float* real_bias

ctypedef void (*multiply_function)(const Product* product) noexcept nogil


cdef inline bint is_float(Arithmetic arithmetic) noexcept nogil:
    return arithmetic == FMA_F32 or arithmetic == FMA_F16_WEIGHTS


cdef inline vi32 accumulate(Arithmetic arithmetic, vi32 sums, vi32 inputs, vi32 weights) noexcept nogil:
    if is_float(arithmetic):
        return as_i32(multiply_add(as_f32(inputs), as_f32(weights), as_f32(sums)))
    sums = dot_quads(sums, inputs, weights) if arithmetic == DOT_I8 else dot_pairs(sums, inputs, weights)
    KEEP_IN_REGISTER(sums)
    return sums
