# Integer convolutions of small images leave out the kernel rows that read only padding, where that is zeros.

cdef enum:
    MOST_TRIMMED_ROWS = 32  # of an image. With more, the edges are too small a part.
    FEWEST_TRIMMED_WORDS = 32  # in a row of the kernel


cdef bint may_skip_padding(const Gemm* gemm, const Panel* panels, Py_ssize_t words) noexcept nogil:
    """Each panel must have all the `words` of a window, once and in order."""
    cdef Py_ssize_t index
    if gemm.arithmetic not in (DOT_I8, DOT_I16) or gemm.groups > 1 or gemm.outputs <= LANES or gemm.dilation_y > 1:
        return False
    if gemm.size_y == 1 or gemm.runs % gemm.size_y or words < FEWEST_TRIMMED_WORDS * gemm.size_y:
        return False
    for index in range(gemm.panel_count):
        if panels[index].offsets or panels[index].depth != words:
            return False
    return gemm.rows <= MOST_TRIMMED_ROWS and gemm.columns >= 6


cdef void multiply_inside(const Gemm* gemm, const Block* block, const GemmArgs* whole) noexcept nogil:
    """The rows whose windows lie inside the image go together, and each other one goes alone."""
    cdef GemmArgs args = whole[0]
    cdef Py_ssize_t top, first, end, rows, pixel, row = 0, words = whole.depth // gemm.size_y
    cdef Py_ssize_t word_bytes = round_up(4 * whole.columns, VECTOR_BYTES)
    word_bytes *= 2 if HAS_MATRIX_DOT and gemm.arithmetic == DOT_I8 else 1
    while row < block.rows:
        top, rows, pixel = (block.row + row) * gemm.stride_y - gemm.top, 1, row * block.columns
        first = min(max(-top, 0), gemm.size_y - 1)
        end = max(min(gemm.height - top, gemm.size_y), first + 1)
        if end - first == gemm.size_y:
            rows = min((gemm.height - gemm.size_y - top) // gemm.stride_y + 1, block.rows - row)
        args.rows, args.pixels = rows * block.columns, whole.pixels + pixel
        args.target = whole.target + pixel * args.pitch
        args.residual = whole.residual + pixel * args.pitch if whole.residual else NULL
        args.row_encodings = whole.row_encodings + 2 * pixel if whole.row_encodings else NULL
        args.offsets, args.weights = whole.offsets + first * words, whole.weights + first * words * word_bytes
        args.depth, args.fetches_next = (end - first) * words, whole.fetches_next and end - first == gemm.size_y
        (<multiply_function>gemm.multiply)(&args)
        row += rows
