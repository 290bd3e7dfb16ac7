# The GEMM microkernel's arguments. Every matrix multiplication and convolution goes through it.
#
# The depth, K, counts *words*: 32 bits of a row (a float, two of 16 bits or four int8; eight int8 with a
# matrix instruction), which are multiplied by their weights for all columns. Row r's word k is at source +
# pixels[r] + offsets[k], so a convolution needs no im2col copy, and words whose weights are all zero can be left out.
# Paired int16 has words of four inputs, which take 64 bits.
# A *panel* holds the weights of up to four vectors of columns (eight for a single row) as [k][column][word].

include "encoding.pxi"

cdef enum:
    HAS_PAIRED_TILES = LANES == 16  # they need 32 registers, and broadcasts from memory
    HAS_PAIRED_I16 = (LANES == 8) > EXACT_DOT_I8  # AVX2 without VNNI
    HAS_PAIRED_WORDS = HAS_PAIRED_TILES * EXACT_DOT_I8
    HAS_WORD_PAIR_TILES = LANES >= 8  # NEON multiplies by a lane, and needs no broadcast
    STREAM_DISTANCE = 2048  # how far ahead a tile of few rows, which waits on memory, fetches its own weights
    LARGE_PANEL = 128 << 10  # bytes

cdef struct Panel:
    int64_t column, columns, weights, offsets, depth, depth_i8

cdef struct GemmArgs:
    const char* source
    const int32_t* pixels
    const int32_t* offsets
    Py_ssize_t rows, depth, columns
    Py_ssize_t depth_i8  # for DOT_MIXED
    const int32_t* row_terms  # for paired integers: what each row's sums start from, beside the bias
    const char* weights
    bint fetches_next  # the panel that follows this one in memory
    const char* bias
    char* target
    const char* residual
    Py_ssize_t pitch
    bint clamps
    float low, high
    Result result  # what integer sums are stored as
    const float* scales  # of the columns
    const Encoder* encoder  # for REQUANTIZED
    # For DEQUANTIZED. A paired GEMM has its scales and its sums of pairs in the first two.
    const float* row_encodings  # each row's scale, and its zero point as int32
    const int32_t* weight_sums
    const float* real_bias

ctypedef void (*multiply_function)(const GemmArgs* args) noexcept nogil


cdef inline bint may_fetch_past(const Panel* panel, bint is_last) noexcept nogil:
    """After a layer come the next one's weights, or untouched pages, where each prefetch walks the page table."""
    return not is_last or 4 * panel.depth * panel.columns < LARGE_PANEL


cdef inline vi32 accumulate(Arithmetic arithmetic, vi32 sums, vi32 inputs, vi32 weights) noexcept nogil:
    if is_float(arithmetic):
        return as_i32(multiply_add(as_f32(inputs), as_f32(weights), as_f32(sums)))
    if arithmetic == DOT_BF16:
        return dot_bf16(sums, inputs, weights)
    sums = dot_i8(sums, inputs, weights) if arithmetic == DOT_I8 else dot_i16(sums, inputs, weights)
    KEEP_IN_REGISTER(sums)
    return sums


cdef inline vf32 dequantized(vi32 sums, vf32 column_scales, float row_scale, vf32 bias) noexcept nogil:
    return to_f32(sums) * column_scales * splat(row_scale) + bias


cdef inline (int, int) tallest_tiles(int rows, int tiles) noexcept nogil:
    """Their height and number, where the rows are cut into tiles of at most two heights, so that none is thin."""
    cdef int height = (rows + tiles - 1) // tiles
    return height, rows - tiles * (height - 1)
